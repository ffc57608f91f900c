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

// move has every name of one dataset stand for another. The first is then listed with ~old after its name.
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
	if err := e.checkHeir(names, heir); err != nil {
		return err
	}
	if err := cmp.Or(e.checkFollowers(names), datasets.Bequeath(e.tx, name, to), e.passReaders(name, to), e.enrol(from), e.enrol(target)); err != nil {
		return err
	}
	var moved []string
	for _, alias := range names {
		moved = append(moved, alias.Name)
	}
	return cmp.Or(e.tx.Exec("UPDATE aliases SET target = ? WHERE target = ?", target, from), datasets.Relabel(e.tx, from), datasets.Relabel(e.tx, target),
		e.Registry.Follow(e.tx, e.actor, moved, name+" has moved to "+target), e.actor.Did(e.tx, "move", "dataset", from, "its names stand for %s", target))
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
	var staying []client.NameUser
	for _, alias := range names {
		staying = append(staying, slices.DeleteFunc(alias.Users, func(u client.NameUser) bool { return u.Way != client.ByFile && u.Way != client.ByPattern })...)
	}
	if len(staying) == 0 || e.force {
		return nil
	}
	return web.Problemf(http.StatusConflict, "%s would go on with the old table, being run from a file or reaching it through a glob or {table}; "+
		"apply each with the name spelled out, or move with --force and then see to them", listOf(staying))
}
