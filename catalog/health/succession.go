package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"millrace/catalog/openlineage"
	"millrace/client"
	"millrace/internal/status"
	file "millrace/topology"
)

// takeTask takes the pulse of a fleet's worker, unless another's counts for that task.
func (in *intake) takeTask(t *topology) error {
	told, now := in.report.Task, in.Now()
	if told.Shards > file.MaxShards || !slices.Contains(status.TasksOf(told.Shards), told.Name) {
		in.refuse(fmt.Errorf("a topology with %d shards has no task %q", told.Shards, told.Name))
		return nil
	}
	if told.Unplaced == "" {
		told.Worker = cmp.Or(told.Worker, in.beat.Worker.Name)
	}
	// Whoever still speaks has not crashed.
	t.Ousted = slices.DeleteFunc(t.Ousted, func(one restart) bool { return one.Process == process(in.beat.Worker) })
	held := t.task(told.Name)
	switch {
	case held == nil:
		t.Tasks = append(t.Tasks, task{worker: worker{FirstAt: now}})
		held = &t.Tasks[len(t.Tasks)-1]
	case !in.counts(*held, now):
		return nil
	default:
		in.succeed(t, held, now)
	}
	if in.copyTo(&held.worker); told.Fence > 0 {
		held.Fence, held.FencedAt = told.Fence, now
	}
	// Every task has the whole flow, so one speaks for all.
	if told.Name != status.MainTask || held.vacant() {
		return nil
	}
	if in.Flow != nil {
		held.Planned = len(in.Flow.Nodes) > 0
	}
	return in.takeFlow(t, &held.worker)
}

// counts reports whether the pulse comes in place of what is held.
func (in *intake) counts(held task, now time.Time) bool {
	told, same := in.report.Task, process(held.Worker) == process(in.beat.Worker)
	switch {
	case told.Fence > held.Fence:
		return true
	case in.Left:
		return same && told.Fence >= held.Report.Task.Fence && (told.Unplaced == "" || held.unplaced())
	case told.Fence > 0:
		return told.Fence == held.Fence || now.Sub(held.FencedAt) > max(fenceMemory, held.patience())
	case told.Unplaced != "":
		return !held.running()
	}
	return same || !held.running() || held.Report.Task.Fence == 0
}

// succeed notes how the task's last owner has ended, if the pulse is another's.
func (in *intake) succeed(t *topology, held *task, now time.Time) {
	before := process(held.Worker)
	if before == process(in.beat.Worker) {
		return
	}
	switch held.FirstAt = now; {
	case held.vacant():
	case held.failed():
		t.Restarts = append(t.Restarts, restart{At: now, Error: held.Report.Error, Tasks: []string{held.name()}})
	case held.Report.Task.Fence > 0:
		if at := slices.IndexFunc(t.Ousted, func(one restart) bool { return one.Process == before }); at >= 0 {
			t.Ousted[at].Tasks = append(t.Ousted[at].Tasks, held.name())
		} else {
			t.Ousted = append(t.Ousted, restart{At: now, Tasks: []string{held.name()}, Process: before})
		}
	}
}

// followRun gives all of a fleet's tasks one run, which a new plan, a failure or a removal ends.
func (in *intake) followRun(t *topology) error {
	failed, main := slices.ContainsFunc(t.tasks(), func(one task) bool { return one.failed() && !one.vacant() }), t.task(status.MainTask)
	id := t.RunID
	var event string
	switch {
	case id != "" && failed:
		t.RunID, event = "", openlineage.Fail
	case id != "" && t.Withdrawn && !slices.ContainsFunc(t.Tasks, task.running):
		t.RunID, event = "", openlineage.Complete
	case failed, t.Withdrawn, main == nil, !main.running(), !main.Planned, main.FlowDigest == "", main.Role != client.PipelineRole:
		return nil
	case id != "" && t.RunDigest == main.FlowDigest:
		return nil
	default:
		id, event = fmt.Sprint(in.Now().UnixMilli(), main.FlowDigest), openlineage.Start
		t.RunID, t.RunDigest = id, main.FlowDigest
	}
	return in.announce(t, event, id)
}
