package health

import (
	"context"
	"slices"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// Reach says where a topology's workers are.
type Reach struct {
	Owner string
	// Tasks is empty unless a fleet runs it. The main task is last.
	Tasks []Holder
	// Reported names the sinks and indexes that its workers tell of.
	Reported []string
	workers  []worker
	// mainIndexes says that the main task works on the topology's indexes.
	mainIndexes bool
}

// Holder is the worker that has a task, or with no Task one that is not a fleet's.
type Holder struct {
	Task string
	// Address is empty while there is none that reports. Process tells one start of a worker from all others.
	Worker, Address, Process string
	ReportedAt               time.Time
	// Failed says that the task has stopped there, and Overdue that it has had no worker for longer than a move takes.
	Failed, Overdue bool
}

// Reach returns where a topology's workers are now.
func (s *Service) Reach(ctx context.Context, name string) (Reach, error) {
	read := s.DB.Read(ctx)
	t, err := s.current(read, name)
	if err != nil {
		return Reach{}, err
	}
	reach, shards := Reach{Owner: t.owner, workers: t.Workers}, t.shards()
	if t.Version > 0 && len(t.Workers)+len(t.Tasks) == 0 {
		// It has just been applied, and a fleet is about to take it up.
		if expected, err := s.hasPipelineWorker(read, t.owner); !expected {
			return reach, err
		}
	} else if len(t.shownTasks()) == 0 {
		return reach, nil
	}
	if s.Now().Sub(t.AppliedAt) < moveGrace {
		// The old shards may answer for a new version before any report tells of the others.
		shards = t.AppliedShards
	}
	for _, w := range t.everyone() {
		for _, sink := range w.Report.Sinks {
			reach.Reported = append(reach.Reported, sink.Name)
		}
		for _, index := range w.Report.Indexes {
			reach.Reported = append(reach.Reported, index.Name)
		}
	}
	for _, name := range status.TasksOf(shards) {
		var holder Holder
		if one := t.task(name); one != nil {
			// A shard from before their number changed holds other keys than its name now stands for.
			if one.running() && one.shards() == shards {
				holder = one.holder()
			}
			holder.Overdue, reach.mainIndexes = one.Overdue, len(one.Report.Indexes) > 0
		}
		holder.Task = name
		reach.Tasks = append(reach.Tasks, holder)
	}
	return reach, nil
}

func (w worker) holder() Holder {
	return Holder{Worker: w.Name, Address: w.Address, Process: process(w.Worker), ReportedAt: w.ReportedAt, Failed: w.failed()}
}

// Any returns a worker outside a fleet that has one of some roles, the first for choice.
func (r Reach) Any(roles ...string) Holder {
	for _, role := range roles {
		if at := slices.IndexFunc(r.workers, func(w worker) bool { return w.reporting() && w.Role == role && w.Address != "" }); at >= 0 {
			return r.workers[at].holder()
		}
	}
	return Holder{}
}

// Indexer returns a worker for the indexes that no task works on, if there is one.
func (r Reach) Indexer() Holder {
	if r.mainIndexes {
		return Holder{}
	}
	return r.Any(client.IndexRole, client.GatewayRole)
}
