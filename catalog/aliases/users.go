package aliases

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/datasets"
	"millrace/catalog/health"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// quietFor is how long a reader at the Iceberg endpoint keeps a name from being dropped.
const quietFor = 7 * 24 * time.Hour

// Names returns all names of a dataset, the open ones first, each with its users.
func (s *Service) Names(ctx context.Context, name string) ([]client.Alias, error) {
	read := s.DB.Read(ctx)
	d, err := datasets.Describe(read, name)
	if err != nil {
		return nil, err
	}
	return s.names(read, d)
}

func (s *Service) names(read store.Session, d client.Dataset) ([]client.Alias, error) {
	target := targetOf(d)
	names, err := datasets.AliasesOf(read, target)
	if err != nil || d.Connection == "" {
		return names, err
	}
	if len(names) == 0 {
		own, err := datasets.AliasOf(read, target)
		if err != nil || own.Target != target {
			return names, err
		}
		names = append(names, own)
	}
	for i := range names {
		if names[i].Users, err = s.Registry.UsersOfName(read, names[i].Name); err != nil {
			return nil, err
		}
	}
	if err := addUnapplied(read, target, names); err != nil {
		return nil, err
	}
	for i, alias := range names {
		from := "FROM alias_readers r WHERE r.alias = ?"
		if alias.Author == "" {
			from = "FROM readers r JOIN datasets d ON d.id = r.dataset WHERE d.name = ?"
		}
		readers, err := store.List(read, "SELECT r.name, r.team, r.agent, r.last_at "+from+" ORDER BY r.name", store.Args{alias.Name}, func(u *client.NameUser) []any {
			u.Way = client.ByEndpoint
			return []any{&u.Name, &u.Owner, &u.Agent, store.Time(&u.LastAt)}
		})
		if err != nil {
			return nil, err
		}
		names[i].Users = append(alias.Users, readers...)
	}
	order := []string{client.NameOpen, client.NameClosed, client.NameDropped}
	slices.SortStableFunc(names, func(a, b client.Alias) int { return slices.Index(order, a.State) - slices.Index(order, b.State) })
	return names, nil
}

// addUnapplied adds the topologies that lineage shows at the dataset, and that no applied text accounts for.
func addUnapplied(read store.Session, target string, names []client.Alias) error {
	touchers, err := datasets.TouchersOf(read, target)
	if err != nil {
		return err
	}
	for _, t := range touchers {
		known, err := health.Lookup(read, t.Topology)
		if err != nil {
			return err
		}
		user, accounted := client.NameUser{Way: client.ByFile, Name: t.Topology, Owner: t.Owner, Writes: t.Writes}, false
		for i, alias := range names {
			applied := slices.ContainsFunc(alias.Users, func(u client.NameUser) bool { return u.Name == t.Topology })
			inFile := !applied && known != nil && slices.Contains(known.Flow.Names, alias.Name)
			if accounted = accounted || applied || inFile; inFile {
				names[i].Users = append(alias.Users, user)
			}
		}
		if own := slices.IndexFunc(names, func(a client.Alias) bool { return a.Name == target }); !accounted && own >= 0 {
			user.Way = client.ByPattern
			names[own].Users = append(names[own].Users, user)
		}
	}
	return nil
}

func (e edit) checkUnused(alias client.Alias) error {
	var applied, others []client.NameUser
	for _, user := range alias.Users {
		switch {
		case user.Way == client.ByTopology:
			applied = append(applied, user)
		case user.Way == client.ByFile, user.Way == client.ByEndpoint && e.Now().Sub(user.LastAt) < quietFor:
			others = append(others, user)
		}
	}
	switch successor, err := datasets.Successor(e.tx, alias); {
	case err != nil:
		return err
	case len(applied) > 0:
		return web.Problemf(http.StatusConflict, "%s is still used by %s; in their files run `millrace rename %[1]s %[3]s FILE`, and apply them", alias.Name, listOf(applied), successor)
	case len(others) > 0 && !e.force:
		return web.Problemf(http.StatusConflict, "%s is in a running file of, or was read in the last 7 days by, %s; have them use %s, or drop it with --force", alias.Name, listOf(others), successor)
	}
	return nil
}

// Admit refuses a name to a reader at the Iceberg endpoint if it is dropped, or closed and new to that reader.
func (s *Service) Admit(ctx context.Context, reader string, alias client.Alias) error {
	if alias.State == client.NameOpen {
		return nil
	}
	read := s.DB.Read(ctx)
	known, err := read.Scan("SELECT 1 FROM alias_readers WHERE alias = ? AND name = ?", store.Args{alias.Name, reader}, new(int))
	successor, failure := datasets.Successor(read, alias)
	switch err = cmp.Or(err, failure); {
	case err != nil:
		return err
	case alias.State == client.NameDropped:
		return web.Problemf(http.StatusNotFound, "%s is now named %s", alias.Name, successor)
	case !known:
		return web.Problemf(http.StatusForbidden, "%s is closed to new readers, and is now named %s", alias.Name, successor)
	}
	return nil
}

// NoteRead records under which of its names a table was loaded.
func (s *Service) NoteRead(ctx context.Context, reader client.Identity, name, agent string) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		return tx.Exec("REPLACE INTO alias_readers SELECT name, ?, ?, ?, ? FROM aliases WHERE name = ?", reader.Name, reader.Team, agent, store.Millis(s.Now()), name)
	})
}

// Within returns the names that start with a connection's.
func (s *Service) Within(ctx context.Context, connection string) ([]client.Alias, error) {
	return store.List(s.DB.Read(ctx), datasets.SelectAlias+"WHERE name > ? AND name < ?", store.Args{connection + ".", connection + "/"}, datasets.AliasFields)
}
