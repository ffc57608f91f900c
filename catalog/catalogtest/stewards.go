package catalogtest

import (
	"context"
	"errors"
	"slices"

	"millrace/catalog/retire"
	"millrace/client"
	"millrace/topology"
)

// steward answers with the Storage of the tables that were Set, and purges one by taking it from among them.
type steward struct {
	*Servers
	connection *topology.Connection
}

// Steward implements catalog.Servers.
func (s *Servers) Steward(c *topology.Connection) (retire.Steward, error) { return steward{s, c}, nil }

func (steward) Close() error { return nil }

func (s steward) Inspect(_ context.Context, shape client.Shape) (*client.Storage, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	tables, up := s.tables[hostOf(s.connection)]
	switch at := slices.IndexFunc(tables, func(t client.Shape) bool { return t.Table == shape.Table }); {
	case !up:
		return nil, errors.New(hostOf(s.connection) + " does not answer")
	case at < 0:
		return nil, nil
	case tables[at].Storage == nil:
		return &client.Storage{}, nil
	default:
		return new(*tables[at].Storage), nil
	}
}

func (s steward) Purge(_ context.Context, shape client.Shape, seen client.Storage) (int64, string, error) {
	if hook := s.OnPurge; hook != nil {
		if err := hook(shape.Table); err != nil {
			return 0, "", err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	host := hostOf(s.connection)
	s.tables[host] = slices.DeleteFunc(slices.Clone(s.tables[host]), func(t client.Shape) bool { return t.Table == shape.Table })
	return seen.Bytes, "", nil
}
