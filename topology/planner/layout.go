package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
)

// layout decides what is stored for some views, and completes their plans.
type layout struct {
	*demand
	plan *plan.Plan
	// oneOff allows what would be too slow to keep up for ever.
	oneOff bool
	placed map[*relation]placement
	// stores holds each by its id, so that relations with one meaning share one.
	stores          map[string]*store
	notes, warnings []string
}

// placement is where a relation's columns lie.
type placement struct {
	*store
	fields map[int]int
}

// store is a table or a derived relation of the plan.
type store struct {
	traits
	id, name string
	// shape is what each copy starts as.
	shape   plan.Relation
	copies  *[]*plan.Relation
	table   *plan.Table
	derived *plan.Derived
	feeds   []*laidJoin
	// names and types describe the fields. One that the SQL cannot name has an empty name.
	names []string
	types []row.Type
	// spellings marks the terms that only choose how a group's key is spelled.
	spellings []bool
	reading   *reading
	oneRow    bool
	// horizons holds, for some fields of dates, what no future change has an earlier date than.
	horizons map[int][]plan.Horizon
}

// traits are what can be said of all the changes to a relation, or to a join.
type traits struct {
	// constant says that there are none. appendOnly says that it starts empty and only gains rows.
	constant, appendOnly bool
	// forgets says that its rows cannot all be had from the state below it. They come from a stream, and have no end.
	forgets bool
	sources []string
}

// layOut lays out the views of a result, and adds its notes and warnings. It returns a test for the
// relations that they read.
func (p *planner) layOut(result *Result, oneOff bool) (computed func(*relation) bool) {
	views := result.views
	result.Plan = &plan.Plan{Zone: p.topology.Zone}
	l := &layout{demand: newDemand(views, &p.problems), plan: result.Plan, oneOff: oneOff, placed: map[*relation]placement{}, stores: map[string]*store{}}
	var relays []*relation
	if !oneOff {
		relays = p.needRelays(l.demand)
	}
	for _, view := range views {
		l.view(view)
	}
	for _, relay := range relays {
		l.place(relay)
	}
	slices.SortFunc(l.plan.Tables, func(a, b *plan.Table) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Schema.Database, b.Schema.Database), cmp.Compare(a.Schema.Name, b.Schema.Name))
	})
	l.settleEventTimes(views)
	result.Notes, result.Warnings = append(result.Notes, unrepeated(l.notes)...), unrepeated(l.warnings)
	return func(r *relation) bool { return l.columns[r] != nil }
}

func unrepeated(lines []string) (kept []string) {
	for _, line := range lines {
		if !slices.Contains(kept, line) {
			kept = append(kept, line)
		}
	}
	return kept
}

func (l *layout) view(v *View) {
	v.laid = l.join(v.Name, v.at, v.query, v.query.selects)
	meaning := []any{l.plan.Zone, v.laid.id}
	for _, column := range v.Columns {
		meaning = append(meaning, column.Name, column.Type.Identity())
	}
	v.Join, v.ID, v.Sources = v.laid.Join, plan.Fingerprint(meaning...), v.laid.sources
	// A sink that only appends cannot be mended by comparing it with the view.
	v.Append, v.Forgets = v.laid.appendOnly, v.laid.appendOnly || v.laid.forgets
	v.laid.noteLasting(v.View, map[*store]bool{})
	l.plan.Views = append(l.plan.Views, v.View)
}

// filler stands for a field that is there only because a row must have one.
const filler = -1

func (l *layout) place(r *relation) placement {
	if found, known := l.placed[r]; known {
		return found
	}
	needed := slices.Sorted(maps.Keys(l.columns[r]))
	var s *store
	switch {
	case r.table != nil:
		s, needed = l.table(r, needed)
	case r.grouped:
		s, needed = l.groups(r, needed)
	case r.rank != nil:
		s, needed = l.ranking(r, needed)
	default:
		s = l.union(r, needed)
	}
	p := placement{s, map[int]int{}}
	for field, column := range needed {
		if column == filler {
			s.names, s.types = append(s.names, ""), append(s.types, countType)
			continue
		}
		p.fields[column] = field
		s.names, s.types = append(s.names, (&input{relation: r}).nameOf(column)), append(s.types, r.columns[column].Type)
	}
	if known := l.stores[s.id]; known != nil {
		p.store = known
	} else if l.stores[s.id] = s; s.derived != nil {
		l.plan.Derived = append(l.plan.Derived, s.derived)
	}
	l.placed[r] = p
	return p
}

// table puts the key first, and adds what is needed to follow a cascade. Its id leaves the other columns out,
// so that what one view needs of it changes no other.
func (l *layout) table(r *relation, needed []int) (*store, []int) {
	schema := r.table
	for _, cascade := range schema.Cascades {
		needed = append(needed, cascade.Columns...)
	}
	slices.Sort(needed)
	needed = slices.DeleteFunc(slices.Compact(needed), func(column int) bool { return slices.Contains(schema.Key, column) })
	if needed = slices.Concat(schema.Key, needed); len(needed) == 0 {
		// Only the number of rows matters, but a row must have a field.
		needed = []int{max(slices.IndexFunc(schema.Columns, func(c row.TableColumn) bool { return c.Unreadable == "" }), 0)}
	}
	table := &plan.Table{Source: r.source, Declared: r.declared, Schema: *schema, Columns: needed, Fields: describeColumns(schema, needed)}
	l.plan.Tables = append(l.plan.Tables, table)
	s := &store{
		id: plan.Fingerprint(r.source, schema.Database, schema.Name, describeColumns(schema, schema.Key), schema.Stream), name: r.name,
		shape: plan.Relation{Width: len(needed), KeyWidth: len(schema.Key), Stored: !schema.Stream && !schema.Remote}, copies: &table.Copies, table: table,
		traits: traits{appendOnly: schema.Stream, forgets: schema.Stream, sources: []string{r.source}},
	}
	if schema.Identity != "" {
		s.id = plan.Fingerprint(schema.Identity, describeColumns(schema, schema.Key))
	}
	if schema.Remote {
		s.shape.Remote, s.sources = table, nil
	}
	if timed := slices.IndexFunc(needed, func(column int) bool { return schema.Columns[column].Name == schema.Time }); timed >= 0 && schema.Stream {
		s.id, s.horizons = plan.Fingerprint(s.id, schema.Time), map[int][]plan.Horizon{timed: {{Table: table}}}
	}
	table.ID = s.id
	for _, cascade := range schema.Cascades {
		var key []*expr.Expr
		for _, column := range cascade.Columns {
			key = append(key, selfKey(expr.Column(slices.Index(needed, column), schema.Columns[column].Type)))
		}
		table.Referrers = append(table.Referrers, indexOf(s.copy(0), key, false))
	}
	return s, needed
}

// selfKey is the key under which a column equals itself; its bytes, where its collation is unknown.
func selfKey(column *expr.Expr) *expr.Expr {
	if condition, err := expr.Equal(column, column); err == nil {
		if key, _, ok := condition.Equality(); ok {
			return key
		}
	}
	return column
}

func describeColumns(table *row.Table, columns []int) []string {
	var described []string
	for _, column := range columns {
		described = append(described, plan.Fingerprint(table.Columns[column].Name, table.Columns[column].Type.Identity()))
	}
	return described
}

// copy returns the copy with that label, adding it if it is new.
func (s *store) copy(label ...any) *plan.Relation {
	if s.table != nil {
		label = append(label, s.table.Fields)
	}
	id := plan.Fingerprint(s.id, label)
	if found := slices.IndexFunc(*s.copies, func(r *plan.Relation) bool { return r.ID == id }); found >= 0 {
		return (*s.copies)[found]
	}
	added := s.shape
	added.ID, added.Forgets = id, s.forgets
	*s.copies = append(*s.copies, &added)
	return &added
}

// indexOf returns the relation's index by key, adding it if it is new.
func indexOf(relation *plan.Relation, key []*expr.Expr, ordered bool) *plan.Index {
	parts := []any{relation.ID, ordered}
	for _, part := range key {
		// A bare column is one key whether or not a join makes it nullable.
		if slot, bare := part.Slot(); bare {
			parts = append(parts, slot)
		} else {
			parts = append(parts, part)
		}
	}
	id := plan.Fingerprint(parts...)
	if found := slices.IndexFunc(relation.Indexes, func(ix *plan.Index) bool { return ix.ID == id }); found >= 0 {
		return relation.Indexes[found]
	}
	index := &plan.Index{ID: id, Key: key, Ordered: ordered}
	relation.Indexes = append(relation.Indexes, index)
	return index
}

func (l *layout) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}
