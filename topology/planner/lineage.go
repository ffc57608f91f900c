package planner

import (
	"cmp"
	"maps"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/row"
)

// Lineage says what a view is made from.
type Lineage struct {
	// Tables and Views are those that its own SQL names, in that order.
	Tables []Table
	Views  []*View
	// Columns has, for each of the view's, the tables' columns that give it its values.
	Columns [][]Origin
	// Rows has the columns that decide which rows there are, and any other that the SQL names,
	// itself or through a view. A table of which no column appears anywhere is here without one.
	Rows []Origin
}

// Table is one that a view reads.
type Table struct {
	Connection string
	// Source names its reader.
	Source string
	Schema *row.Table
}

// Origin is a table's column. Column is empty where only the table's rows count, as in COUNT(*).
type Origin struct{ Connection, Table, Column string }

// mentions is what a view's SQL names, whether or not its plan reads it.
type mentions struct {
	tables  []*relation
	views   []*View
	columns []place
}

// place is a column of a relation.
type place struct {
	*relation
	column int
}

// Lineage traces the view down to the tables.
func (v *View) Lineage() Lineage {
	t := tracer{values: map[place]origins{}, deciding: map[*relation]origins{}, counted: map[*relation]origins{}}
	var lineage Lineage
	for _, r := range distinct(v.mentions.tables) {
		lineage.Tables = append(lineage.Tables, Table{r.connection, r.source, r.described()})
	}
	lineage.Views = distinct(v.mentions.views)

	rows, giving := t.decidersOf(v.query), origins{}
	for _, value := range v.query.selects {
		found := t.valuesOf(v.query, value)
		maps.DeleteFunc(found, func(origin Origin, _ bool) bool { return origin.Column == "" && found.hasColumnOf(origin) })
		lineage.Columns = append(lineage.Columns, found.sorted())
		giving.add(found)
	}
	for origin := range t.mentioned(v, map[*View]bool{}) {
		if !giving[origin] {
			rows[origin] = true
		}
	}
	maps.DeleteFunc(rows, func(origin Origin, _ bool) bool {
		return origin.Column == "" && (giving[origin] || giving.hasColumnOf(origin) || rows.hasColumnOf(origin))
	})
	lineage.Rows = rows.sorted()
	return lineage
}

func distinct[T comparable](all []T) (kept []T) {
	for _, each := range all {
		if !slices.Contains(kept, each) {
			kept = append(kept, each)
		}
	}
	return kept
}

type origins map[Origin]bool

func (o origins) add(more origins) { maps.Copy(o, more) }

func (o origins) hasColumnOf(table Origin) bool {
	for origin := range o {
		if origin.Column != "" && origin.Connection == table.Connection && origin.Table == table.Table {
			return true
		}
	}
	return false
}

func (o origins) sorted() []Origin {
	return slices.SortedFunc(maps.Keys(o), func(a, b Origin) int {
		return cmp.Or(cmp.Compare(a.Connection, b.Connection), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Column, b.Column))
	})
}

// tracer remembers each answer, since views on views can reach one relation in exponentially many ways.
type tracer struct {
	values            map[place]origins
	deciding, counted map[*relation]origins
}

// valuesOf returns what some expressions over a query's slots are computed from.
func (t tracer) valuesOf(q *query, values ...*expr.Expr) origins {
	found := origins{}
	for _, value := range values {
		for _, slot := range value.Slots() {
			found.add(t.valuesAt(place{q.inputOf(slot).relation, columnOf(slot)}))
		}
	}
	return found
}

func (t tracer) valuesAt(p place) origins {
	if known := t.values[p]; known != nil {
		return known
	}
	found := origins{}
	switch {
	case p.described() != nil:
		found[Origin{p.connection, p.described().Name, p.columns[p.column].Name}] = true
	case p.rank != nil && p.rank.column == p.column:
		found = t.rowsOf(p.relation)
	case p.grouped && p.parts[p.column].role == termRole:
		if found = t.valuesOf(p.feeds[0], p.parts[p.column].args...); len(found) == 0 {
			found = t.rowsOf(p.relation)
		}
	case p.grouped:
		found = t.valuesOf(p.feeds[0], p.parts[p.column].value)
	default:
		for _, feed := range p.feeds {
			found.add(t.valuesOf(feed, feed.selects[p.column]))
		}
	}
	t.values[p] = found
	return found
}

// rowsOf returns the tables whose rows make a relation's.
func (t tracer) rowsOf(r *relation) origins {
	if known := t.counted[r]; known != nil {
		return known
	}
	found := origins{}
	if r.described() != nil {
		return origins{r.origin(): true}
	}
	for _, feed := range r.feeds {
		for _, in := range feed.inputs {
			if !in.helper {
				found.add(t.rowsOf(in.relation))
			}
		}
	}
	t.counted[r] = found
	return found
}

func (r *relation) origin() Origin {
	return Origin{Connection: r.connection, Table: r.described().Name}
}

// decidersOf returns what decides which rows a query has.
func (t tracer) decidersOf(q *query) origins {
	found := t.valuesOf(q, q.filters...)
	for _, in := range q.inputs {
		found.add(t.valuesOf(q, in.on...))
		found.add(t.decidersAt(in.relation))
	}
	return found
}

func (t tracer) decidersAt(r *relation) origins {
	if known := t.deciding[r]; known != nil {
		return known
	}
	found := origins{}
	for _, feed := range r.feeds {
		found.add(t.decidersOf(feed))
	}
	for i, p := range r.parts {
		if p.role == keyRole {
			found.add(t.valuesAt(place{r, i}))
		}
	}
	if r.rank != nil {
		found.add(t.valuesOf(r.feeds[0], append(slices.Clone(r.rank.partition), r.rank.sortKey)...))
	}
	t.deciding[r] = found
	return found
}

// mentioned returns what a view and those below it name, but for the views that are seen.
func (t tracer) mentioned(v *View, seen map[*View]bool) origins {
	found := origins{}
	if seen[v] {
		return found
	}
	seen[v] = true
	for _, r := range v.mentions.tables {
		found[r.origin()] = true
	}
	for _, p := range v.mentions.columns {
		found.add(t.valuesAt(p))
	}
	for _, below := range v.mentions.views {
		found.add(t.mentioned(below, seen))
	}
	return found
}
