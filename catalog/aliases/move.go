package aliases

import (
	"cmp"
	"net/http"
	"slices"

	"millrace/catalog/datasets"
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
	if err := cmp.Or(e.checkFollowers(names), datasets.Bequeath(e.tx, name, to), e.enrol(from), e.enrol(target)); err != nil {
		return err
	}
	var moved []string
	for _, alias := range names {
		moved = append(moved, alias.Name)
	}
	return cmp.Or(e.tx.Exec("UPDATE aliases SET target = ? WHERE target = ?", target, from), datasets.Relabel(e.tx, from), datasets.Relabel(e.tx, target),
		e.Registry.Follow(e.tx, e.actor, moved, name+" has moved to "+target), e.actor.Did(e.tx, "move", "dataset", from, "its names stand for %s", target))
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
