// Package registry stores connections, topologies and policies, each with its versions.
package registry

import (
	"context"
	"net/http"
	"slices"

	"millrace/catalog/health"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
	"millrace/topology"
)

// Planned is a topology as its sources allow it.
type Planned struct {
	Flow client.Flow
	// Effects says what it would copy or compute again.
	Effects, Warnings []string
}

// Planner plans topologies against their real sources.
type Planner interface {
	// Plan's error is topology.Problems for mistakes. Any other says that a source could not be asked.
	Plan(ctx context.Context, source topology.Source, before client.Flow) (Planned, error)
	Preview(ctx context.Context, source topology.Source, view string) (client.Sample, error)
	// Address is where a connection leads, with no secret.
	Address(c *topology.Connection) string
}

// Service keeps the definitions.
type Service struct {
	DB      *store.DB
	Health  *health.Service
	Planner Planner
	Advisor Advisor
	// Lookup gives the variables of the catalog's process.
	Lookup func(string) (string, bool)
	// last is nil but in a copy that Within has made.
	last func(store.Session, client.Plan) error
}

var kinds = []string{client.KindConnection, client.KindTopology, client.KindPolicy}

func checkKind(kind string) error {
	if !slices.Contains(kinds, kind) {
		return web.Problemf(http.StatusNotFound, "unknown kind %q%s", kind, suggest.Clause(kind, kinds))
	}
	return nil
}

// version is one row.
type version struct {
	client.Definition
	needs needs
}

// needs is a stored format. It has, by name, the connections that a topology uses.
type needs map[string]need

type need struct {
	// Topics are the tables that were declared for it, as they were when it was applied.
	Topics map[string]topology.Topic `json:"topics,omitempty"`
	// Aliases has the target of each alias that leads to the connection.
	Aliases map[string]string `json:"aliases,omitempty"`
}

const (
	summaryColumns = "v.kind, v.name, v.version, v.owner, v.removed, v.author, v.at, v.note"
	selectVersion  = "SELECT " + summaryColumns + ", v.text, v.needs FROM versions v "
	areCurrent     = "JOIN definitions d ON d.kind = v.kind AND d.name = v.name AND d.version = v.version "
)

func summaryFields(d *client.Definition) []any {
	return []any{&d.Kind, &d.Name, &d.Version, &d.Owner, &d.Removed, &d.Author, store.Time(&d.At), &d.Note}
}

func (v *version) fields() []any {
	return append(summaryFields(&v.Definition), &v.Text, store.JSON(&v.needs))
}

func (v version) exists() bool { return v.Version > 0 && !v.Removed }

// latest returns version 0 if there has never been one.
func latest(s store.Session, kind, name string) (v version, err error) {
	v.Kind, v.Name = kind, name
	_, err = s.Scan(selectVersion+"WHERE kind = ? AND name = ? ORDER BY version DESC LIMIT 1", store.Args{kind, name}, v.fields()...)
	return v, err
}

// numbered returns one version, or with 0 the current one.
func numbered(s store.Session, kind, name string, number int) (version, error) {
	if err := checkKind(kind); err != nil {
		return version{}, err
	}
	v, err := latest(s, kind, name)
	switch {
	case err != nil:
	case v.Version == 0, number == 0 && v.Removed:
		err = web.Problemf(http.StatusNotFound, "the catalog has no %s %q; `millrace apply` stores one", kind, name)
	case number < 0 || number > v.Version:
		err = web.Problemf(http.StatusNotFound, "%s %s has the versions 1 to %d", kind, name, v.Version)
	case number > 0:
		v = version{}
		_, err = s.Scan(selectVersion+"WHERE kind = ? AND name = ? AND version = ?", store.Args{kind, name, number}, v.fields()...)
	}
	return v, err
}

// Current returns a definition, or a problem with the status 404.
func Current(s store.Session, kind, name string) (client.Definition, error) {
	v, err := numbered(s, kind, name, 0)
	return v.Definition, err
}

// Get returns one version, or with 0 the current one.
func (s *Service) Get(ctx context.Context, kind, name string, number int) (client.Definition, error) {
	v, err := numbered(s.DB.Read(ctx), kind, name, number)
	return v.Definition, err
}

// List returns the current definitions of a kind.
func (s *Service) List(ctx context.Context, kind string, paging client.Paging) (client.Page[client.Definition], error) {
	if err := checkKind(kind); err != nil {
		return client.Page[client.Definition]{}, err
	}
	return store.ByName(s.DB.Read(ctx), paging, "SELECT "+summaryColumns+" FROM versions v "+areCurrent+"WHERE d.kind = ? AND d.name > ? ORDER BY d.name", store.Args{kind},
		summaryFields, func(d client.Definition) string { return d.Name })
}

// Versions lists a definition's.
func (s *Service) Versions(ctx context.Context, kind, name string, paging client.Paging) (client.Page[client.Definition], error) {
	if _, err := numbered(s.DB.Read(ctx), kind, name, 1); err != nil {
		return client.Page[client.Definition]{}, err
	}
	return store.NewestFirst(s.DB.Read(ctx), paging, "SELECT "+summaryColumns+" FROM versions v WHERE kind = ? AND name = ? AND version < ? ORDER BY version DESC", store.Args{kind, name},
		summaryFields, func(d client.Definition) int64 { return int64(d.Version) })
}

// usersOf lists the applied topologies that use a connection.
func usersOf(s store.Session, connection string) ([]string, error) {
	return store.Values[string](s, "SELECT topology FROM uses WHERE connection = ? ORDER BY topology", connection)
}
