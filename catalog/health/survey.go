package health

import (
	"millrace/catalog/store"
	"millrace/client"
)

// Surveyed is a topology as a patrol reads it, in bulk.
type Surveyed struct {
	client.Summary
	// Version is that which is applied, or 0.
	Version int
}

func (t *topology) surveyed(summary client.Summary) *Surveyed {
	summary.Name, summary.Owner = t.name, t.owner
	return &Surveyed{Summary: summary, Version: t.Version}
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
