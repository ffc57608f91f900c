package datasets

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
)

// SelectAlias is read with AliasFields.
const SelectAlias = "SELECT name, target, state, author, at FROM aliases "

// AliasFields are the places of a row of SelectAlias.
func AliasFields(a *client.Alias) []any {
	return []any{&a.Name, &a.Target, &a.State, &a.Author, store.Time(&a.At)}
}

// AliasOf returns what a name stands for. One that has never been an alias, or had one, is open, its own target, and has no Author.
func AliasOf(s store.Session, name string) (client.Alias, error) {
	alias := client.Alias{Name: name, Target: name, State: client.NameOpen}
	_, err := s.Scan(SelectAlias+"WHERE name = ?", store.Args{name}, AliasFields(&alias)...)
	return alias, err
}

// AliasesOf lists the names that stand for a target, the latest changed first.
func AliasesOf(s store.Session, target string) ([]client.Alias, error) {
	return store.List(s, SelectAlias+"WHERE target = ? ORDER BY at DESC, name", store.Args{target}, AliasFields)
}

// Successor is the name to use in place of a closed or dropped one.
func Successor(s store.Session, old client.Alias) (string, error) {
	names, err := AliasesOf(s, old.Target)
	if at := slices.IndexFunc(names, func(a client.Alias) bool { return a.State == client.NameOpen && a.Name != old.Name }); at >= 0 {
		return names[at].Name, err
	}
	return old.Target, err
}

// ConnectionOf returns the connection that a dataset's name starts with.
func ConnectionOf(name string) string {
	connection, _, _ := strings.Cut(name, ".")
	return connection
}

// listedAs is the name in the datasets table of a target.
func listedAs(s store.Session, target string) (string, error) {
	alias, err := AliasOf(s, target)
	if alias.Target != target {
		return target + client.LeftBehind, err
	}
	return target, err
}

// shown is the name by which people know the dataset.
func (d *dataset) shown() string { return cmp.Or(d.Shown, d.name) }

// Relabel brings a dataset's listing in line with the aliases, after those of its own name have changed.
func Relabel(tx store.Session, target string) error {
	d, err := find(tx, "name", target)
	if err == nil && d == nil {
		d, err = find(tx, "name", target+client.LeftBehind)
	}
	if err != nil || d == nil {
		return err
	}
	if d.name, err = listedAs(tx, target); err != nil {
		return err
	}
	names, err := AliasesOf(tx, target)
	if err != nil {
		return err
	}
	d.Shown, d.Aliases = "", nil
	for _, alias := range names {
		if alias.State != client.NameDropped {
			d.Aliases = append(d.Aliases, alias.Name)
		}
		if alias.Name == target && alias.State != client.NameOpen {
			if d.Shown, err = Successor(tx, alias); err != nil {
				return err
			}
		}
	}
	d.Aliases = slices.DeleteFunc(slices.Sorted(slices.Values(d.Aliases)), func(name string) bool { return name == d.shown() })
	return d.save(tx)
}

// Bequeath gives a dataset what people have said of the one that it replaces. It keeps its own tags and descriptions too.
func Bequeath(tx store.Session, from, to string) error {
	old, err := named(tx, from)
	if err != nil {
		return err
	}
	heir, err := named(tx, to)
	if err != nil {
		return err
	}
	notes := map[string]note{}
	maps.Copy(notes, heir.Notes)
	for column, said := range old.Notes {
		own := notes[column]
		notes[column] = note{Description: cmp.Or(own.Description, said.Description), Tags: slices.Compact(slices.Sorted(slices.Values(slices.Concat(own.Tags, said.Tags))))}
	}
	heir.Notes, heir.Owner = notes, cmp.Or(old.Owner, heir.Owner)
	if err := heir.save(tx); err != nil {
		return err
	}
	return spreadPersonal(tx, heir.id)
}

// Describe returns a dataset by any of its names.
func Describe(s store.Session, name string) (client.Dataset, error) {
	d, err := named(s, name)
	if err != nil {
		return client.Dataset{}, err
	}
	return d.describe(s)
}

// MayRead refuses an actor who has no grant on the connection that any of a dataset's names starts with.
func MayRead(s store.Session, actor access.Actor, d client.Dataset) error {
	for _, name := range append([]string{d.Name}, d.Aliases...) {
		if connection := ConnectionOf(name); connection != d.Connection && actor.NeedsGrant(s, connection, client.Read) == nil {
			return nil
		}
	}
	return actor.NeedsGrant(s, d.Connection, client.Read)
}

// Toucher is a topology that reads or writes a dataset.
type Toucher struct {
	Topology, Owner string
	Writes          bool
}

// TouchersOf lists them by lineage, given the dataset's target.
func TouchersOf(s store.Session, target string) ([]Toucher, error) {
	const of = " FROM datasets d JOIN edges e ON e.END = d.id WHERE d.name = ? AND e.namespace = ''"
	return store.List(s, "SELECT job, MAX(owner), MAX(writes) FROM (SELECT e.job, e.owner, 0 AS writes"+strings.Replace(of, "END", "source", 1)+
		" UNION ALL SELECT e.job, e.owner, 1"+strings.Replace(of, "END", "target", 1)+") touches GROUP BY job ORDER BY job",
		store.Args{target, target}, func(t *Toucher) []any { return []any{&t.Topology, &t.Owner, &t.Writes} })
}
