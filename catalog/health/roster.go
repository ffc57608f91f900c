package health

import (
	"cmp"
	"context"
	"slices"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
)

// enrol notes a worker of a fleet, since one that has no task is in no topology's record.
func (s *Service) enrol(ctx context.Context, actor access.Actor, beat client.Heartbeat) error {
	w := worker{Worker: beat.Worker, EverySeconds: beat.EverySeconds}
	if w.Role != client.PipelineRole && w.Role != client.CaptureRole {
		return nil
	}
	w.ReportedAt = s.Now()
	due := w.ReportedAt.Add(w.patience())
	if w.Left {
		due = w.ReportedAt
	}
	return s.DB.WriteRows(ctx, func(tx store.Session) error {
		return tx.Exec("REPLACE INTO workers VALUES (?, ?, ?, ?, ?)", w.Name, w.Role, actor.Team, store.Millis(due), store.JSON(w.Worker))
	})
}

// PruneWorkers forgets those that are long gone.
func (s *Service) PruneWorkers(ctx context.Context) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		return tx.Exec("DELETE FROM workers WHERE due_at < ?", store.Millis(s.Now().Add(-keep)))
	})
}

// hasPipelineWorker reports whether one that may run a team's topologies is reporting.
func (s *Service) hasPipelineWorker(read store.Session, team string) (bool, error) {
	return read.Scan("SELECT 1 FROM workers WHERE role = ? AND team IN (?, '') AND due_at > ? LIMIT 1", store.Args{client.PipelineRole, team, store.Millis(s.Now())}, new(int))
}

// Fleet lists the workers that have a role, and either report or have left work behind.
func (s *Service) Fleet(ctx context.Context) ([]client.FleetWorker, error) {
	enrolled, err := store.List(s.DB.Read(ctx), "SELECT worker FROM workers WHERE due_at > ?", store.Args{store.Millis(s.Now())}, func(w *client.Worker) []any { return []any{store.JSON(w)} })
	if err != nil {
		return nil, err
	}
	fleet, places := []client.FleetWorker{}, map[string]int{}
	entryOf := func(w client.Worker) *client.FleetWorker {
		at, found := places[process(w)]
		if !found {
			at, places[process(w)], fleet = len(fleet), len(fleet), append(fleet, client.FleetWorker{Worker: w, Duties: []client.Duty{}})
		}
		return &fleet[at]
	}
	for _, w := range enrolled {
		entryOf(w)
	}
	err = s.each(ctx, func(t *topology) {
		for _, w := range t.everyone() {
			if w.Role == "" || w.Left {
				continue
			}
			entry, duty := entryOf(w.Worker), client.Duty{Topology: t.name, Health: healthOfReport(w.shown())}
			if task := w.Report.Task; task != nil {
				duty.Task, entry.Zone, entry.ReservedBytes = task.Name, cmp.Or(entry.Zone, task.Zone), entry.ReservedBytes+task.MemoryBytes
			}
			entry.Duties = append(entry.Duties, duty)
		}
	})
	slices.SortStableFunc(fleet, func(a, b client.FleetWorker) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Name, b.Name))
	})
	return fleet, err
}
