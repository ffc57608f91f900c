package merge

import (
	"cmp"
	"context"
	"reflect"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/client"
)

// The kinds that are no definitions.
const (
	kindTeam    = "team"
	kindGrant   = "grant"
	kindDataset = "dataset"
	kindAlias   = "alias"
	kindJob     = "job"
)

// kinds lists each after those that it may need.
func (s *Service) kinds() []kind {
	return []kind{
		s.teams(), s.definitions(client.KindConnection), s.grants(), s.datasets(), s.aliases(), s.definitions(client.KindTopology), s.jobs(),
		s.resourceKinds(), s.resources(), s.rules(), s.clearances(),
	}
}

// reading adapts a list that needs only a session.
func reading[T any](db *store.DB, list func(store.Session, client.Paging) (client.Page[T], error)) func(context.Context, client.Paging) (client.Page[T], error) {
	return func(ctx context.Context, paging client.Paging) (client.Page[T], error) {
		return list(db.Read(ctx), paging)
	}
}

func needsConnectionOf(name string) string {
	return client.KindConnection + " " + datasets.ConnectionOf(name)
}

// teams takes two of one name for the same people only if their settings agree.
func (s *Service) teams() kind {
	return kindOf(kindTeam, func(t client.Team) string { return t.Name }, s.Access.Teams, func(read store.Session, theirs client.Team) (v verdict, err error) {
		var places []client.Notify
		var quota client.Capacity
		v.has, err = read.Scan("SELECT notify, COALESCE(memory, 0), COALESCE(tasks, 0) FROM teams LEFT JOIN quotas ON team = name WHERE name = ?",
			store.Args{theirs.Name}, store.JSON(&places), &quota.MemoryBytes, &quota.Tasks)
		if v.has && (len(places)+len(theirs.Notify) > 0 && !reflect.DeepEqual(places, theirs.Notify) || quota != *cmp.Or(theirs.Quota, &client.Capacity{})) {
			v.clash = "its alerts go elsewhere here, or its quota is another; if they are one team, give both the same settings"
		}
		return v, err
	}, func(tx store.Session, team client.Team) error {
		err := cmp.Or(access.CheckNotify(team.Notify), tx.Exec("INSERT INTO teams VALUES (?, ?)", team.Name, store.JSON(team.Notify)))
		if err != nil || team.Quota == nil {
			return err
		}
		return tx.Exec("REPLACE INTO quotas VALUES (?, ?, ?)", team.Name, team.Quota.MemoryBytes, team.Quota.Tasks)
	})
}

type grant struct{ Connection, Team, Access string }

func (g grant) name() string { return g.Connection + "/" + g.Team }

// grants never lowers one.
func (s *Service) grants() kind {
	return kindOf(kindGrant, grant.name, reading(s.DB, func(read store.Session, paging client.Paging) (client.Page[grant], error) {
		connection, team, _ := strings.Cut(paging.Cursor, "/")
		return store.Paged(read, paging, "SELECT connection, team, access FROM grants WHERE (connection, team) > (?, ?) ORDER BY connection, team", store.Args{connection, team},
			func(g *grant) []any { return []any{&g.Connection, &g.Team, &g.Access} }, grant.name)
	}), func(read store.Session, g grant) (v verdict, err error) {
		v.needs = []string{client.KindConnection + " " + g.Connection, kindTeam + " " + g.Team}
		v.has, err = read.Scan("SELECT 1 FROM grants WHERE connection = ? AND team = ? AND access IN (?, ?)", store.Args{g.Connection, g.Team, g.Access, client.Write}, new(int))
		return v, err
	}, func(tx store.Session, g grant) error {
		return tx.Exec("REPLACE INTO grants VALUES (?, ?, ?)", g.Connection, g.Team, g.Access)
	})
}

func (s *Service) definitions(name string) kind {
	return kindOf(name, func(t registry.Transfer) string { return t.Name }, reading(s.DB, func(read store.Session, paging client.Paging) (client.Page[registry.Transfer], error) {
		return registry.Transfers(read, name, paging)
	}), func(read store.Session, t registry.Transfer) (v verdict, err error) {
		if v.has, v.clash, err = s.Registry.Fits(read, t); name == client.KindTopology {
			v.needs = []string{kindTeam + " " + t.Owner}
			for _, connection := range t.Connections() {
				v.needs = append(v.needs, client.KindConnection+" "+connection)
			}
			for _, dataset := range s.Registry.NamesIn(t) {
				v.needs = append(v.needs, kindAlias+" "+dataset)
			}
		}
		return v, err
	}, s.Registry.Take)
}

func (s *Service) datasets() kind {
	return kindOf(kindDataset, func(t datasets.Transfer) string { return t.Name }, reading(s.DB, datasets.Transfers),
		func(read store.Session, t datasets.Transfer) (v verdict, err error) {
			v.needs = []string{client.KindConnection + " " + t.Connection}
			v.has, v.clash, err = t.Fits(read)
			return v, err
		}, func(tx store.Session, t datasets.Transfer) error { return t.Take(tx) })
}

func (s *Service) aliases() kind {
	return kindOf(kindAlias, func(a client.Alias) string { return a.Name }, reading(s.DB, func(read store.Session, paging client.Paging) (client.Page[client.Alias], error) {
		page, err := store.ByName(read, paging, datasets.SelectAlias+"WHERE name > ? ORDER BY name", nil, datasets.AliasFields, func(a client.Alias) string { return a.Name })
		for i := 0; i < len(page.Items) && err == nil; i++ {
			page.Items[i].Users, err = store.List(read, "SELECT name, team, agent, last_at FROM alias_readers WHERE alias = ?", store.Args{page.Items[i].Name},
				func(u *client.NameUser) []any { return []any{&u.Name, &u.Owner, &u.Agent, store.Time(&u.LastAt)} })
		}
		return page, err
	}), s.judgeAlias, func(tx store.Session, a client.Alias) error {
		err := tx.Exec("INSERT INTO aliases VALUES (?, ?, ?, ?, ?)", a.Name, a.Target, a.State, a.Author, store.Millis(a.At))
		for _, u := range a.Users {
			err = cmp.Or(err, tx.Exec("REPLACE INTO alias_readers VALUES (?, ?, ?, ?, ?)", a.Name, u.Name, u.Owner, u.Agent, store.Millis(u.LastAt)))
		}
		return cmp.Or(err, datasets.Relabel(tx, a.Name), datasets.Relabel(tx, a.Target))
	})
}

func (s *Service) judgeAlias(read store.Session, theirs client.Alias) (v verdict, _ error) {
	v.needs = []string{needsConnectionOf(theirs.Name), needsConnectionOf(theirs.Target), kindDataset + " " + theirs.Target, kindDataset + " " + theirs.Name + client.LeftBehind}
	ours, err := datasets.AliasOf(read, theirs.Name)
	target, failure := datasets.AliasOf(read, theirs.Target)
	if err = cmp.Or(err, failure); err != nil {
		return v, err
	}
	switch v.has = ours.Author != ""; {
	case v.has && ours.Target != theirs.Target:
		v.clash = "it stands for " + ours.Target + " here, and for " + theirs.Target + " there"
	case target.Target != target.Name:
		v.clash = "its target has moved to " + target.Target + " here"
	case !v.has && (theirs.Target != theirs.Name || theirs.State == client.NameDropped):
		var users []client.NameUser
		if users, err = s.Registry.UsersOfName(read, theirs.Name); len(users) > 0 {
			v.clash = "it is an alias or dropped there, and topology " + users[0].Name + " uses it as a table's own name here"
		}
	}
	return v, err
}

// jobs are other engines'. One that both know stays as it is here, until its next event.
func (s *Service) jobs() kind {
	return kindOf(kindJob, datasets.JobTransfer.Name, reading(s.DB, datasets.JobTransfers), func(read store.Session, t datasets.JobTransfer) (v verdict, err error) {
		v.has, err = read.Scan("SELECT 1 FROM edges WHERE namespace = ? AND job = ? LIMIT 1", store.Args{t.Job.Namespace, t.Job.Name}, new(int))
		return v, err
	}, func(tx store.Session, t datasets.JobTransfer) error { return t.Take(tx) })
}
