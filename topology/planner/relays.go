package planner

import (
	"maps"
	"slices"
	"strings"

	"millrace/internal/row"
)

// needRelays adds the tables through which a foreign key's action can reach one in use, and returns them. MySQL logs
// none of the rows that such an action changes, so they must be found in our own copies.
func (p *planner) needRelays(d *demand) (relays []*relation) {
	var children []*relation
	for _, id := range slices.SortedFunc(maps.Keys(p.tables), compareTables) {
		if d.columns[p.tables[id]] != nil {
			children = append(children, p.tables[id])
		}
	}
	for i := 0; i < len(children); i++ {
		for _, key := range children[i].table.Cascades {
			connection, parent := p.findParent(children[i].source, key)
			referenced, relayed := passesOn(parent, key)
			if !relayed {
				continue
			}
			r := p.tableOf(*parent, children[i].source, connection)
			if d.columns[r] == nil {
				children, relays = append(children, r), append(relays, r)
			}
			d.reach(r)
			for _, column := range referenced {
				d.needColumn(r, column)
			}
		}
	}
	return relays
}

func compareTables(a, b tableID) int {
	return slices.Compare([]string{a.source, a.database, a.name}, []string{b.source, b.database, b.name})
}

// findParent returns no table if no connection has it.
func (p *planner) findParent(source string, key row.Cascade) (connection string, parent *row.Table) {
	for _, connection := range slices.Sorted(maps.Keys(p.schemas)) {
		for _, known := range p.schemas[connection].readable() {
			if known.Source == source && known.Table.Database == key.ParentDatabase && known.Table.Name == key.Parent {
				return connection, known.Table
			}
		}
	}
	return "", nil
}

// passesOn returns the columns of a parent that a key refers to, if the parent's own keys can set that key's action off.
func passesOn(parent *row.Table, key row.Cascade) (referenced []int, passes bool) {
	if parent == nil {
		return nil, false
	}
	for _, name := range key.Referenced {
		referenced = append(referenced, slices.IndexFunc(parent.Columns, func(c row.TableColumn) bool { return strings.EqualFold(c.Name, name) }))
	}
	needed := slices.Concat(referenced, parent.Key)
	for _, own := range parent.Cascades {
		changes := slices.ContainsFunc(own.Columns, func(column int) bool { return slices.Contains(referenced, column) })
		passes = passes || own.OnDelete == row.Follow && key.OnDelete != row.NoAction || changes && key.OnUpdate != row.NoAction
		needed = append(needed, own.Columns...)
	}
	return referenced, passes && !slices.ContainsFunc(needed, func(column int) bool { return column < 0 || parent.Columns[column].Unreadable != "" })
}
