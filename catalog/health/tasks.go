package health

import (
	"cmp"
	"slices"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

const (
	// moveGrace is how long a task may be without a worker, or a farewell be on its way, before that means something.
	moveGrace = 15 * time.Second
	// fenceMemory is how long a fence outlasts its owner's last report. After that a lower one is not
	// a former owner's: the fleet has been given another Kafka.
	fenceMemory = time.Minute
)

// fleet is the part of a record that follows a topology task by task.
type fleet struct {
	Tasks []task `json:"tasks,omitempty"`
	// Ousted has the owners that were replaced before their farewell came. Without one, each becomes a restart.
	Ousted []restart `json:"ousted,omitempty"`
	// AppliedShards is what the version that was applied at AppliedAt asks for.
	AppliedShards int       `json:"applied_shards,omitempty"`
	AppliedAt     time.Time `json:"applied_at,omitzero"`
	// RunID is that of the open OpenLineage run, which outlasts moves, and RunDigest names its flow.
	RunID     string `json:"run_id,omitempty"`
	RunDigest string `json:"run_digest,omitempty"`
}

// task is the report that counts for one task, and its worker. Report.Task is never nil. A task that no
// one has reported yet has Left, and a worker without a name.
type task struct {
	worker
	// Fence is the highest that was seen, last at FencedAt. The report's own is 0 while a new owner claims it.
	Fence    uint64    `json:"fence,omitempty"`
	FencedAt time.Time `json:"fenced_at,omitzero"`
	// VacantSince is set while it has no worker, and Overdue once that is more than a move.
	VacantSince time.Time `json:"vacant_since,omitzero"`
	Overdue     bool      `json:"overdue,omitempty"`
	// Planned says that FlowDigest is that of a flow with nodes.
	Planned bool `json:"planned,omitempty"`
}

func (t task) name() string   { return t.Report.Task.Name }
func (t task) shards() int    { return max(t.Report.Task.Shards, 1) }
func (t task) unplaced() bool { return t.Report.Task.Unplaced != "" }
func (t task) vacant() bool   { return t.Left || t.unplaced() }
func (t task) running() bool  { return t.reporting() && !t.unplaced() }
func (t task) isOver() bool   { return !t.reporting() }

func (f *fleet) task(name string) *task {
	if at := slices.IndexFunc(f.Tasks, func(t task) bool { return t.name() == name }); at >= 0 {
		return &f.Tasks[at]
	}
	return nil
}

// shards is what the latest claim says, or 0 if no fleet runs the topology.
func (f *fleet) shards() int {
	if len(f.Tasks) == 0 {
		return 0
	}
	return slices.MaxFunc(f.Tasks, func(a, b task) int {
		return cmp.Or(trueFirst(a.Left, b.Left), cmp.Compare(a.Report.Task.Fence, b.Report.Task.Fence), a.ReportedAt.Compare(b.ReportedAt))
	}).shards()
}

// tasks returns those that exist now, each after those that feed it.
func (f *fleet) tasks() (all []task) {
	for _, name := range status.TasksOf(f.shards()) {
		if t := f.task(name); t != nil {
			all = append(all, *t)
		}
	}
	return all
}

// inFlux reports whether time alone may change how its tasks are doing.
func (f *fleet) inFlux() bool {
	return len(f.Ousted) > 0 || slices.ContainsFunc(f.Tasks, func(t task) bool { return t.vacant() && !t.Overdue })
}

// wanted reports whether a task without a worker is a fault.
func (r *record) wanted() bool {
	return r.Version > 0 || !r.Withdrawn && slices.ContainsFunc(r.Tasks, func(t task) bool { return !t.Left })
}

// ageTasks is age's part for a fleet.
func (r *record) ageTasks(now, listeningSince time.Time) {
	past := func(then time.Time) bool { return now.Sub(then) > moveGrace && now.Sub(listeningSince) > moveGrace }
	for i := range r.Tasks {
		r.Tasks[i].noteSilence(now, listeningSince)
	}
	// A topology that has gone from one process to a fleet, or back, leaves nothing behind.
	if slices.ContainsFunc(r.Tasks, task.running) {
		r.Workers = slices.DeleteFunc(r.Workers, func(w worker) bool { return w.Role == "" && isOver(w) })
	} else if slices.ContainsFunc(r.Workers, func(w worker) bool { return w.Role == "" && w.reporting() }) {
		r.Tasks = slices.DeleteFunc(r.Tasks, task.isOver)
	}
	if shards := r.shards(); shards > 0 {
		names := status.TasksOf(shards)
		r.Tasks = slices.DeleteFunc(r.Tasks, func(t task) bool { return t.isOver() && !slices.Contains(names, t.name()) })
		for _, name := range names {
			if r.task(name) == nil && !r.Withdrawn {
				unreported := status.Report{Task: &status.Task{Name: name, Shards: shards}}
				r.Tasks = append(r.Tasks, task{worker: worker{Worker: client.Worker{Left: true}, Report: unreported}})
			}
		}
	}
	for i := range r.Tasks {
		t := &r.Tasks[i]
		if !t.vacant() {
			t.VacantSince, t.Overdue = time.Time{}, false
			continue
		}
		t.VacantSince = cmp.Or(t.VacantSince, now)
		t.Overdue = t.Overdue || past(t.VacantSince)
	}
	r.Ousted = slices.DeleteFunc(r.Ousted, func(one restart) bool {
		if past(one.At) {
			r.Restarts = append(r.Restarts, one)
		}
		return past(one.At)
	})
}
