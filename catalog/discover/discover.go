// Package discover keeps registered connections' datasets current, and reads samples of them.
package discover

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

const (
	// DefaultEvery is the time between two listings of a connection.
	DefaultEvery  = 10 * time.Minute
	retryAfter    = 30 * time.Second
	listTimeout   = 5 * time.Minute
	sampleTimeout = 20 * time.Second
)

// Servers asks connections' servers.
type Servers interface {
	Discover(ctx context.Context, c *topology.Connection) ([]client.Shape, error)
	Sample(ctx context.Context, c *topology.Connection, shape client.Shape) (client.Sample, error)
	registry.Planner
}

// Service lists connections, each in its turn. Replicas share the work.
type Service struct {
	DB       *store.DB
	Datasets *datasets.Service
	Servers  Servers
	// Lookup gives the variables in connections.
	Lookup func(string) (string, bool)
	Every  time.Duration
	Log    *slog.Logger
	// OnListed is given each listing, once its datasets are stored.
	OnListed func(ctx context.Context, connection string, shapes []client.Shape) error
}

// Due lists the connections whose turn it is, one after another. Calls side by side share them out.
func (s *Service) Due(ctx context.Context) error {
	for now := store.Millis(time.Now()); ; {
		var name string
		found, err := s.DB.Read(ctx).Scan("SELECT name FROM connections WHERE version > 0 AND due_at <= ? ORDER BY due_at LIMIT 1", store.Args{now}, &name)
		if !found {
			return err
		}
		var taken bool
		err = s.DB.Write(ctx, func(tx store.Session) (err error) {
			taken, err = tx.Change("UPDATE connections SET due_at = ? WHERE name = ? AND due_at <= ?", store.Millis(time.Now().Add(listTimeout)), name, now)
			return err
		})
		if err == nil && taken {
			err = s.list(ctx, name)
		}
		if err != nil {
			return err
		}
	}
}

// Now lists a connection out of turn.
func (s *Service) Now(ctx context.Context, actor access.Actor, name string) (client.Connection, error) {
	err := actor.Needs(client.Editor, "list a connection's datasets")
	if err == nil {
		err = actor.NeedsGrant(s.DB.Read(ctx), name, client.Read)
	}
	if err == nil {
		err = s.list(ctx, name)
	}
	if err != nil {
		return client.Connection{}, err
	}
	return s.Datasets.Connection(ctx, name)
}

// list returns only the catalog's own errors. The server's is stored with the connection.
func (s *Service) list(ctx context.Context, name string) error {
	definition, err := registry.Current(s.DB.Read(ctx), client.KindConnection, name)
	if err != nil {
		return err
	}
	settle := func(columns string, args ...any) error {
		// Even a listing that is cut short gives its turn back. A later version has a turn of its own.
		return s.DB.Write(context.WithoutCancel(ctx), func(tx store.Session) error {
			return tx.Exec("UPDATE connections SET "+columns+" WHERE name = ? AND version = ?", append(args, name, definition.Version)...)
		})
	}
	connection, failure := topology.ParseConnection(name, definition.Text, s.Lookup)
	var shapes []client.Shape
	if failure == nil {
		if err := settle("address = ?", s.Servers.Address(connection)); err != nil {
			return err
		}
		listing, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		shapes, failure = s.Servers.Discover(listing, connection)
	}
	switch {
	case ctx.Err() != nil:
		return settle("due_at = 0")
	case failure != nil:
		s.Log.Debug("cannot list a connection's datasets", "connection", name, "error", failure)
		return settle("error = ?, due_at = ?", failure.Error(), store.Millis(time.Now().Add(max(min(retryAfter, s.Every), time.Second))))
	}
	if err := s.Datasets.Sync(ctx, name, definition.Owner, shapes); err != nil {
		return err
	}
	if err := s.OnListed(ctx, name, shapes); err != nil {
		return err
	}
	// Chance spreads connections that were registered together.
	next := time.Now().Add(max(s.Every-rand.N(s.Every/10+1), time.Second))
	return settle("error = '', discovered_at = ?, due_at = ?", store.Millis(time.Now()), store.Millis(next))
}

// Connection reads a registered one for an actor who may see its rows.
func (s *Service) Connection(ctx context.Context, actor access.Actor, name string) (*topology.Connection, error) {
	read := s.DB.Read(ctx)
	definition, err := registry.Current(read, client.KindConnection, name)
	if err == nil {
		err = actor.NeedsGrant(read, name, client.Read)
	}
	if err != nil {
		return nil, err
	}
	connection, err := topology.ParseConnection(name, definition.Text, s.Lookup)
	if err != nil {
		return nil, web.Problemf(http.StatusFailedDependency, "in the catalog's process: %v", err)
	}
	return connection, nil
}

// Sample reads some of a dataset's rows, and logs who asked.
func (s *Service) Sample(ctx context.Context, actor access.Actor, name string) (sample client.Sample, _ error) {
	dataset, err := s.Datasets.Get(ctx, name)
	if err != nil {
		return sample, err
	}
	if dataset.Connection == "" {
		return sample, web.Problemf(http.StatusNotFound, "%s is in no registered connection; register its server with `millrace apply`", name)
	}
	if err := datasets.MayRead(s.DB.Read(ctx), actor, dataset); err != nil {
		return sample, err
	}
	connection, err := s.Connection(ctx, access.Root, dataset.Connection)
	if err == nil {
		err = s.DB.Write(ctx, func(tx store.Session) error { return actor.Did(tx, "sample", "dataset", name, "") })
	}
	if err != nil {
		return sample, err
	}
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	if sample, err = s.Servers.Sample(ctx, connection, dataset.Shape); err != nil {
		return sample, web.Problemf(http.StatusFailedDependency, "connection %s: %v", dataset.Connection, err)
	}
	return sample, nil
}
