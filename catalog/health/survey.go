package health

import (
	"cmp"
	"time"

	"millrace/catalog/store"
	"millrace/client"
)

// Surveyed is a topology as a patrol reads it, in bulk.
type Surveyed struct {
	client.Summary
	// Version is that which is applied, or 0.
	Version int
	Shards  int
	// Capture says that it is no one's file, but a fleet's copying of a binary log.
	Capture bool
	// Failures has the time of each start that followed a crash or a failure, in about the last day.
	Failures []time.Time
	// StateBytes is that of all its tasks, and LeastThreads has each index's limit for one worker.
	StateBytes   int64
	LeastThreads map[string]int
	Activity     Activity
	// Draft is set for a version that is not stored yet. It has no nodes if that could not be planned.
	Draft *client.Flow
}

func (t *topology) surveyed(summary client.Summary) *Surveyed {
	summary.Name, summary.Owner = t.name, t.owner
	s := &Surveyed{Summary: summary, Version: t.Version, Shards: max(cmp.Or(t.AppliedShards, t.shards()), 1), Activity: t.Activity}
	for _, one := range t.Restarts {
		s.Failures = append(s.Failures, one.At)
	}
	for _, w := range t.everyone() {
		s.StateBytes, s.Capture = s.StateBytes+w.Report.StateBytes, w.Role == client.CaptureRole
		for _, x := range w.Report.Indexes {
			put(&s.LeastThreads, x.Name, x.Limits.Min)
		}
	}
	return s
}

// Survey returns up to limit topologies as they were last stored, in order of their names, from the one after a name.
func Survey(s store.Session, after string, limit int) ([]*Surveyed, error) {
	type row struct {
		topology
		summary client.Summary
	}
	rows, err := store.List(s, "SELECT name, owner, summary, record FROM topologies WHERE name > ? ORDER BY name LIMIT ?", store.Args{after, limit},
		func(r *row) []any { return []any{&r.name, &r.owner, store.JSON(&r.summary), store.JSON(&r.record)} })
	all := make([]*Surveyed, len(rows))
	for i := range rows {
		all[i] = rows[i].surveyed(rows[i].summary)
	}
	return all, err
}

// SurveyNamed returns one as it is now, or a problem with the status 404.
func (s *Service) SurveyNamed(read store.Session, name string) (*Surveyed, error) {
	t, err := s.current(read, name)
	if err != nil {
		return nil, err
	}
	return t.surveyed(t.assess(s.Now()).Summary), nil
}

// Flows returns those of some topologies, by name.
func Flows(s store.Session, names []string) (map[string]*client.Flow, error) {
	type row struct {
		name string
		flow *client.Flow
	}
	list, args := store.In(names)
	rows, err := store.List(s, "SELECT topology, flow FROM flows WHERE topology IN "+list, args, func(r *row) []any { return []any{&r.name, store.JSON(&r.flow)} })
	flows := map[string]*client.Flow{}
	for _, r := range rows {
		flows[r.name] = r.flow
	}
	return flows, err
}
