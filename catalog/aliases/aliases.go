// Package aliases gives datasets further names, and takes names away. It renames nothing on any server.
package aliases

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/discover"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/prose"
	"millrace/internal/web"
	"millrace/topology"
)

// maxNames is the most that one dataset may have, dropped ones included.
const maxNames = 50

// Service keeps the aliases.
type Service struct {
	DB        *store.DB
	Registry  *registry.Service
	Discovery *discover.Service
	Now       func() time.Time
}

// List returns the names of all datasets that have several.
func (s *Service) List(ctx context.Context, paging client.Paging) (client.Page[client.Alias], error) {
	return store.ByName(s.DB.Read(ctx), paging, datasets.SelectAlias+"WHERE name > ? ORDER BY name", nil, datasets.AliasFields, func(a client.Alias) string { return a.Name })
}

// edit is one change, within its transaction.
type edit struct {
	*Service
	tx    store.Session
	actor access.Actor
	force bool
}

// Change returns all names of the dataset.
func (s *Service) Change(ctx context.Context, actor access.Actor, name string, change client.AliasChange) ([]client.Alias, error) {
	if (change.Target == "") == (change.State == "") || change.Move && change.Target == "" {
		return nil, web.NewProblem(http.StatusBadRequest, "give either a target, or a state: open, closed or dropped")
	}
	if err := s.awaitListing(ctx, actor, change.Target); err != nil {
		return nil, err
	}
	err := s.DB.Write(ctx, func(tx store.Session) error {
		switch e := (edit{s, tx, actor, change.Force}); {
		case change.Move:
			return e.move(name, change.Target)
		case change.Target != "":
			return e.add(name, change.Target)
		default:
			return e.setState(name, change.State)
		}
	})
	if err != nil {
		return nil, err
	}
	return s.Names(ctx, name)
}

// awaitListing lists a connection out of turn if it may have a table that is newer than its last listing.
func (s *Service) awaitListing(ctx context.Context, actor access.Actor, name string) error {
	read, connection := s.DB.Read(ctx), datasets.ConnectionOf(name)
	if d, err := datasets.Describe(read, name); name == "" || err == nil && !d.Gone {
		return nil
	}
	if registered, err := read.Scan("SELECT 1 FROM connections WHERE name = ? AND version > 0", store.Args{connection}, new(int)); !registered {
		return err
	}
	_, err := s.Discovery.Now(ctx, actor, connection)
	return err
}

func targetOf(d client.Dataset) string { return d.Connection + "." + d.Table }

// dataset returns one whose names the actor may change.
func (e edit) dataset(name string) (client.Dataset, error) {
	d, err := datasets.Describe(e.tx, name)
	if err != nil {
		return d, err
	}
	if d.Type == topology.Redis {
		return d, web.Problemf(http.StatusBadRequest, "%s is a family of Redis keys, which has no name but its template; add a sink with the new `key` beside the old one", name)
	}
	if _, err := registry.Current(e.tx, client.KindConnection, d.Connection); err != nil {
		return d, web.Problemf(http.StatusBadRequest, "%s is in no registered connection; register its server with `millrace apply`", name)
	}
	return d, e.actor.NeedsTeam(client.Editor, d.Owner, "change the names of "+name)
}

// reach refuses to let a name in one connection stand for a dataset in another, unless the actor may write to both.
func (e edit) reach(name string, d client.Dataset) error {
	connection := datasets.ConnectionOf(name)
	if d.Gone {
		return web.Problemf(http.StatusConflict, "the server of %s no longer has it", d.Name)
	}
	if connection == d.Connection {
		return nil
	}
	var kind string
	if _, err := e.tx.Scan("SELECT type FROM connections WHERE name = ? AND version > 0", store.Args{connection}, &kind); err != nil {
		return err
	}
	if kind != d.Type {
		return web.Problemf(http.StatusBadRequest, "%s must start with a registered %s connection, such as %s", name, d.Type, d.Connection)
	}
	return cmp.Or(e.actor.NeedsGrant(e.tx, connection, client.Write), e.actor.NeedsGrant(e.tx, d.Connection, client.Write))
}

func (e edit) put(name, target, state string) error {
	return e.tx.Exec("REPLACE INTO aliases VALUES (?, ?, ?, ?, ?)", name, target, state, e.actor.Name, store.Millis(e.Now()))
}

// enrol gives a dataset's own name a row, and counts its readers so far as readers of that name.
func (e edit) enrol(target string) error {
	own, err := datasets.AliasOf(e.tx, target)
	if err != nil || own.Author != "" {
		return err
	}
	err = e.tx.Exec("REPLACE INTO alias_readers SELECT d.name, r.name, r.team, r.agent, r.last_at FROM readers r JOIN datasets d ON d.id = r.dataset WHERE d.name = ?", target)
	// It is older than any other name.
	return cmp.Or(err, e.tx.Exec("INSERT INTO aliases VALUES (?, ?, ?, ?, ?)", target, target, client.NameOpen, e.actor.Name, store.Millis(e.Now())-1))
}

func (e edit) add(name, of string) error {
	if err := topology.CheckDatasetName(name); err != nil {
		return web.NewProblem(http.StatusBadRequest, err.Error())
	}
	d, err := e.dataset(of)
	if err != nil {
		return err
	}
	target := targetOf(d)
	if d.Type == topology.Iceberg && strings.Count(name, ".") < 2 {
		return web.Problemf(http.StatusBadRequest, "an Iceberg table is named CONNECTION.NAMESPACE.TABLE, and %s has no namespace", name)
	}
	alias, err := datasets.AliasOf(e.tx, name)
	switch {
	case err != nil:
		return err
	case alias.Target == target:
		return e.setState(name, client.NameOpen)
	case alias.Author != "":
		return web.Problemf(http.StatusConflict, "%s already stands for %s; choose another name", name, alias.Target)
	}
	if err := cmp.Or(e.reach(name, d), e.checkFree(name), e.checkRoom(target)); err != nil {
		return err
	}
	return cmp.Or(e.enrol(target), e.put(name, target, client.NameOpen), datasets.Relabel(e.tx, target), e.actor.Did(e.tx, "alias", "dataset", target, "added the name %s", name))
}

func (e edit) checkFree(name string) error {
	connection, table, _ := strings.Cut(name, ".")
	shape, err := datasets.ShapeOf(e.tx, connection, table)
	if err != nil || shape != nil {
		return cmp.Or[error](err, web.Problemf(http.StatusConflict, "%s is the name of another dataset; choose another, or see `millrace alias move`", name))
	}
	users, err := e.Registry.UsersOfName(e.tx, name)
	if err != nil || len(users) > 0 {
		return cmp.Or[error](err, web.Problemf(http.StatusConflict, "%s is already used for something else by %s; choose another name", name, listOf(users)))
	}
	return nil
}

func (e edit) checkRoom(target string) error {
	if own, err := datasets.AliasOf(e.tx, target); err != nil || own.Target != target {
		return cmp.Or[error](err, web.Problemf(http.StatusConflict, "the name %s has moved to %s; move it back first", target, own.Target))
	}
	names, err := datasets.AliasesOf(e.tx, target)
	if len(names) >= maxNames {
		return web.Problemf(http.StatusConflict, "a dataset has at most %d names; forget some that are dropped", maxNames)
	}
	return err
}

func (e edit) setState(name, state string) error {
	if !slices.Contains([]string{client.NameOpen, client.NameClosed, client.NameDropped}, state) {
		return web.NewProblem(http.StatusBadRequest, "a name's state is open, closed or dropped")
	}
	d, err := e.dataset(name)
	if err != nil {
		return err
	}
	names, err := e.names(e.tx, d)
	at := slices.IndexFunc(names, func(a client.Alias) bool { return a.Name == name })
	switch {
	case err != nil || at >= 0 && names[at].State == state:
		return err
	case at < 0:
		return web.Problemf(http.StatusNotFound, "%s is not a name that topologies can use", name)
	case state != client.NameOpen && !slices.ContainsFunc(names, func(a client.Alias) bool { return a.Name != name && a.State == client.NameOpen }):
		return web.Problemf(http.StatusConflict, "%s is the dataset's only open name; give it another with `millrace alias add NEW %[1]s`", name)
	case state == client.NameDropped:
		if err := e.checkUnused(names[at]); err != nil {
			return err
		}
	}
	return cmp.Or(e.put(name, targetOf(d), state), datasets.Relabel(e.tx, targetOf(d)), e.actor.Did(e.tx, "alias", "dataset", targetOf(d), "the name %s is %s", name, state))
}

// Forget frees a dropped name.
func (s *Service) Forget(ctx context.Context, actor access.Actor, name string) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		alias, err := datasets.AliasOf(tx, name)
		if err == nil {
			_, err = edit{s, tx, actor, false}.dataset(name)
		}
		switch {
		case err != nil:
			return err
		case alias.Target == name:
			return web.Problemf(http.StatusConflict, "the server knows the dataset as %s, so that name cannot be put to another use", name)
		case alias.State != client.NameDropped:
			return web.Problemf(http.StatusConflict, "%s is still %s; drop it first", name, alias.State)
		}
		return cmp.Or(tx.Exec("DELETE FROM aliases WHERE name = ?", name), tx.Exec("DELETE FROM alias_readers WHERE alias = ?", name),
			datasets.Relabel(tx, name), actor.Did(tx, "alias", "dataset", alias.Target, "forgot the name %s", name))
	})
}

func listOf(users []client.NameUser) string {
	var names []string
	for _, user := range users {
		names = append(names, user.Name+" ("+cmp.Or(user.Owner, "no team")+")")
	}
	return prose.Some(names, 10, ", ")
}
