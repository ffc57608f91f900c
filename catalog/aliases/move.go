package aliases

import (
	"cmp"
	"net/http"
	"slices"

	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// move has the names of one dataset stand for another. If its own goes, it is then listed with ~old after that.
func (e edit) move(name, to string) error {
	old, err := e.dataset(name)
	if err != nil {
		return err
	}
	heir, err := datasets.Describe(e.tx, to)
	if err != nil || heir.Location == old.Location {
		return err
	}
	from, target := targetOf(old), targetOf(heir)
	names, err := e.names(e.tx, old)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(names, func(a client.Alias) bool { return a.Name == target }) && name != from {
		// This undoes a move, before which the table had its own name, and perhaps a sink under that.
		names = slices.DeleteFunc(names, func(a client.Alias) bool { return a.Name == from })
	}
	if err := e.checkHeir(names, heir); err != nil {
		return err
	}
	err = cmp.Or(e.checkFollowers(names), e.checkOneWriter(names, heir), datasets.Bequeath(e.tx, name, to), e.enrol(from), e.enrol(target), e.passReaders(name, to))
	var moved []string
	for i := 0; i < len(names) && err == nil; i++ {
		moved, err = append(moved, names[i].Name), e.tx.Exec("UPDATE aliases SET target = ? WHERE name = ?", target, names[i].Name)
	}
	if err != nil {
		return err
	}
	return cmp.Or(e.relist(from), e.relist(target),
		e.Registry.Follow(e.tx, e.actor, moved, name+" has moved to "+target), e.actor.Did(e.tx, "move", "dataset", from, "its names stand for %s", target))
}

// relist follows a move, and opens a dataset's own name if that has left it no open one.
func (e edit) relist(target string) error {
	names, err := datasets.AliasesOf(e.tx, target)
	if err == nil && len(names) > 0 && !slices.ContainsFunc(names, func(a client.Alias) bool { return a.State == client.NameOpen }) {
		err = e.put(target, target, client.NameOpen)
	}
	return cmp.Or(err, datasets.Relabel(e.tx, target))
}

func usersOf(names []client.Alias, wanted func(client.NameUser) bool) (users []client.NameUser) {
	for _, alias := range names {
		users = append(users, slices.DeleteFunc(slices.Clone(alias.Users), func(u client.NameUser) bool { return !wanted(u) })...)
	}
	return users
}

// checkOneWriter refuses a move that would send a sink to a table that has one.
func (e edit) checkOneWriter(names []client.Alias, heir client.Dataset) error {
	theirs, err := e.names(e.tx, heir)
	writes := func(u client.NameUser) bool { return u.Writes }
	if coming, there := usersOf(names, writes), usersOf(theirs, writes); coming != nil && there != nil {
		return web.Problemf(http.StatusConflict, "the sink of %s would follow the name to %s, which %s writes; take one of the two sinks out first", listOf(coming), heir.Name, listOf(there))
	}
	return err
}

// passReaders has a table's readers at the Iceberg endpoint count for its heir, which is where they will come next.
// So that may not be one that is to be deleted.
func (e edit) passReaders(name, to string) error {
	old, _, err := datasets.Identify(e.tx, name)
	heir, described, failure := datasets.Identify(e.tx, to)
	retired, unread := e.tx.Scan("SELECT 1 FROM retired WHERE dataset = ?", store.Args{heir}, new(int))
	if err = cmp.Or(err, failure, unread); err != nil || retired {
		return cmp.Or[error](err, web.Problemf(http.StatusConflict, "%s is retired; bring it back first, with `millrace restore %[1]s`", described.Name))
	}
	return e.tx.Exec(`REPLACE INTO readers SELECT ?, r.name, r.team, r.agent, r.loads, r.last_at FROM readers r
		LEFT JOIN readers later ON later.dataset = ? AND later.name = r.name AND later.last_at >= r.last_at WHERE r.dataset = ? AND later.name IS NULL`, heir, heir, old)
}

// checkHeir needs the names that are to move.
func (e edit) checkHeir(names []client.Alias, heir client.Dataset) error {
	if len(names) == 0 {
		return web.NewProblem(http.StatusConflict, "that dataset's names have moved already; give one of the names that are in use")
	}
	own, err := datasets.AliasOf(e.tx, targetOf(heir))
	if err != nil {
		return err
	}
	if own.Target != own.Name && own.Target != names[0].Target {
		return web.Problemf(http.StatusConflict, "the name %s has moved to %s; choose another table", own.Name, own.Target)
	}
	if heir.Owner != "" {
		err = e.actor.NeedsTeam(client.Editor, heir.Owner, "move a name to "+heir.Name)
	}
	err = cmp.Or(err, e.actor.NeedsGrant(e.tx, heir.Connection, client.Write))
	for _, alias := range names {
		err = cmp.Or(err, e.reach(alias.Name, heir))
	}
	return err
}

// checkFollowers refuses a move that would leave a topology behind on the old table.
func (e edit) checkFollowers(names []client.Alias) error {
	staying := usersOf(names, func(u client.NameUser) bool { return u.Way == client.ByFile || u.Way == client.ByPattern })
	if len(staying) == 0 || e.force {
		return nil
	}
	return web.Problemf(http.StatusConflict, "%s would go on with the old table, being run from a file or reaching it through a glob or {table}; "+
		"apply each with the name spelled out, or move with --force and then see to them", listOf(staying))
}
