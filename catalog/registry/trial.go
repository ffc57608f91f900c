package registry

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
)

// Within returns the service with a last step in each transaction that stores a plan. Its error undoes the plan.
func (s *Service) Within(last func(store.Session, client.Plan) error) *Service {
	copied := *s
	copied.last = last
	return &copied
}

// Bundle returns a version, or with 0 the current one, as it would run now. The actor must be allowed to read
// the connections that it names, which leaves out those behind an alias.
func (s *Service) Bundle(ctx context.Context, actor access.Actor, name string, number int) (client.Bundle, error) {
	read := s.DB.Read(ctx)
	v, err := numbered(read, client.KindTopology, name, number)
	if err == nil && v.Removed {
		err = web.Problemf(http.StatusBadRequest, "version %d of %s is a removal; name another", v.Version, name)
	}
	if err != nil {
		return client.Bundle{}, err
	}
	d := &draft{Service: s, read: read, actor: access.Root, old: v}
	d.source = topology.Source{File: client.KindTopology + "/" + name, Content: []byte(v.Text), Registered: map[string]string{}, Stored: true}
	if d.doc, err = topology.ReadDocument(d.source.File, d.source.Content); err == nil {
		err = d.resolve(v.needs)
	}
	if err != nil {
		return client.Bundle{}, refusing(err)
	}
	for _, connection := range slices.Sorted(maps.Keys(d.doc.Uses(s.Lookup, planner.TablesIn))) {
		if _, registered := d.next.needs[connection]; err == nil && registered {
			err = actor.NeedsGrant(read, connection, client.Read)
		}
	}
	return client.Bundle{Name: name, Version: v.Version, Owner: v.Owner, Text: string(d.source.Content), Connections: d.source.Registered}, err
}

// Draft returns a file that the actor may apply, as it would run.
func (s *Service) Draft(ctx context.Context, actor access.Actor, file, text string) (*topology.Source, error) {
	d, err := s.readDraft(ctx, actor, file, text, nil)
	if err != nil {
		return nil, refusing(err)
	}
	return &d.source, nil
}

func refusing(err error) error {
	if errors.As(err, new(topology.Problems)) {
		return web.NewProblem(http.StatusBadRequest, err.Error())
	}
	return err
}
