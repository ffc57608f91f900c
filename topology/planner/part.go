package planner

import (
	"cmp"
	"fmt"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
)

// Part is the work of one task of a division.
type Part struct {
	Plan *plan.Plan
	// Sinks has those of the outputs that the task writes, by name.
	Sinks     map[string]PartSink
	Exchanges []Exchange
}

// PartSink is a task's way to an output.
type PartSink struct {
	View *plan.View
	// Split is set where shards share the sink.
	Split *plan.Split
}

// Exchange is a bag of rows of which each shard has some, and the main task reads all.
type Exchange struct {
	// ID is the fingerprint of what it carries.
	ID, Name string
	// View is the shard's, and nil in the main task.
	View *plan.View
	// Sinks names the outputs that are computed from it.
	Sinks []string
}

// Source names the main task's source for what a shard sends.
func (x Exchange) Source(shard int) string { return fmt.Sprint(x.Name, "/", shard+1) }

// Shard returns the work of the one of that index.
func (d *Division) Shard(index int) Part { return d.buildShard(index).finish() }

// Main returns the work that the shards leave.
func (d *Division) Main() Part { return d.buildMain().finish() }

func (d *Division) buildShard(index int) *excerpt {
	e := newExcerpt(d, &plan.Shard{Index: index, Count: d.shards})
	for i, o := range d.outputs {
		if w := d.ways[i]; w.shared {
			split := &plan.Split{Shard: *e.shard, Field: w.column, Key: selfKey(expr.Column(0, o.View.Columns[w.column].Type))}
			e.part.Sinks[o.Sink] = PartSink{e.view(o.View.View), split}
		}
	}
	for _, x := range d.exchanges {
		described := d.describe(x)
		described.View = e.sent(x)
		e.part.Exchanges = append(e.part.Exchanges, described)
	}
	return e
}

func (d *Division) buildMain() *excerpt {
	e := newExcerpt(d, nil)
	for i, o := range d.outputs {
		switch w := d.ways[i]; {
		case w.unsteady:
			e.part.Sinks[o.Sink] = PartSink{View: e.steadied(o)}
		case !w.shared:
			e.part.Sinks[o.Sink] = PartSink{View: e.view(o.View.View)}
		}
	}
	for _, x := range d.exchanges {
		e.part.Exchanges = append(e.part.Exchanges, d.describe(x))
	}
	return e
}

func (d *Division) describe(x *exchange) Exchange {
	meaning := []any{"exchange", d.shards, d.whole.Zone, x.join.id}
	if x.partial {
		meaning = append(meaning, x.into.id)
	}
	x.join.eachStore(map[*store]bool{}, func(s *store) {
		if s.table != nil {
			meaning = append(meaning, d.splitName(s.table))
		}
	})
	described := Exchange{ID: plan.Fingerprint(meaning...), Name: x.name}
	for i, w := range d.ways {
		if slices.Contains(w.exchanges, x) {
			described.Sinks = append(described.Sinks, d.outputs[i].Sink)
		}
	}
	return described
}

// splitName is empty for a table that is not split.
func (d *Division) splitName(table *plan.Table) string {
	switch field, split := d.splits[table]; {
	case !split:
		return ""
	case field == byPartition:
		return fmt.Sprint(d.shards, " by partition")
	default:
		return fmt.Sprint(d.shards, " by ", table.Fields[field])
	}
}

// excerpt copies from the whole plan what one task needs.
type excerpt struct {
	*Division
	// shard is nil for the main task.
	shard *plan.Shard
	part  Part

	tables    map[*plan.Table]*plan.Table
	derived   map[*plan.Derived]*plan.Derived
	relations map[*plan.Relation]*plan.Relation
	indexes   map[*plan.Index]*plan.Index
	views     map[*plan.View]*plan.View
	// tableOf is of the whole plan's relations.
	tableOf  map[*plan.Relation]*plan.Table
	received map[*exchange][]*plan.Table
	// origins is of the part's relations.
	origins map[*plan.Relation]origin
	derives map[*plan.Derived]origin
}

// origin is where rows come from in a part.
type origin struct {
	sources []string
	// marks name the splits and exchanges that make them other than in the whole plan.
	marks []string
}

func (o origin) with(other origin) origin {
	return origin{merge(o.sources, other.sources), merge(o.marks, other.marks)}
}

// rename keeps the IDs of what is as in the whole plan, so that a change of shards rebuilds nothing else.
func (o origin) rename(id string) string {
	if len(o.marks) == 0 {
		return id
	}
	return plan.Fingerprint(id, o.marks)
}

func newExcerpt(d *Division, shard *plan.Shard) *excerpt {
	e := &excerpt{
		Division: d, shard: shard, part: Part{Plan: &plan.Plan{Zone: d.whole.Zone}, Sinks: map[string]PartSink{}},
		tables: map[*plan.Table]*plan.Table{}, derived: map[*plan.Derived]*plan.Derived{}, relations: map[*plan.Relation]*plan.Relation{},
		indexes: map[*plan.Index]*plan.Index{}, views: map[*plan.View]*plan.View{}, tableOf: map[*plan.Relation]*plan.Table{},
		received: map[*exchange][]*plan.Table{}, origins: map[*plan.Relation]origin{}, derives: map[*plan.Derived]origin{},
	}
	for _, table := range d.whole.Tables {
		for _, relation := range table.Copies {
			e.tableOf[relation] = table
		}
	}
	return e
}

func (e *excerpt) finish() Part {
	slices.SortStableFunc(e.part.Plan.Tables, func(a, b *plan.Table) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Schema.Database, b.Schema.Database), cmp.Compare(a.Schema.Name, b.Schema.Name))
	})
	return e.part
}

func (e *excerpt) originOf(table *plan.Table) (from origin) {
	if !table.Schema.Remote {
		from.sources = []string{table.Source}
	}
	if name := e.splitName(table); name != "" && e.shard != nil {
		from.marks = []string{table.ID + " " + name}
	}
	return from
}

func (e *excerpt) table(whole *plan.Table) *plan.Table {
	if e.tables[whole] != nil {
		return e.tables[whole]
	}
	t := new(*whole)
	t.ID, t.Copies, t.Referrers = e.originOf(whole).rename(t.ID), nil, nil
	e.tables[whole], e.part.Plan.Tables = t, append(e.part.Plan.Tables, t)
	if field, split := e.splits[whole]; split && e.shard != nil {
		if t.Split = (&plan.Split{Shard: *e.shard}); field != byPartition {
			t.Split.Field, t.Split.Key = field, selfKey(expr.Column(0, t.Schema.Columns[t.Columns[field]].Type))
		}
	}
	for _, index := range whole.Referrers {
		t.Referrers = append(t.Referrers, e.index(index, whole.Copies[0]))
	}
	for _, parent := range e.whole.Tables {
		if len(parent.Schema.Cascades) > 0 && isParent(parent, whole) {
			e.table(parent)
		}
	}
	return t
}

func (e *excerpt) relation(whole *plan.Relation) *plan.Relation {
	var copies *[]*plan.Relation
	var from origin
	r := new(*whole)
	if table := e.tableOf[whole]; table != nil {
		if copies, from = &e.table(table).Copies, e.originOf(table); r.Remote != nil {
			r.Remote = e.table(table)
		}
	} else {
		r.Of = e.derive(whole.Of)
		copies, from = &r.Of.Copies, e.derives[r.Of]
	}
	if e.relations[whole] == nil {
		r.ID, r.Indexes, r.Expiry = from.rename(r.ID), nil, e.expiry(r.Expiry)
		e.relations[whole], e.origins[r], *copies = r, from, append(*copies, r)
	}
	return e.relations[whole]
}

func (e *excerpt) index(whole *plan.Index, of *plan.Relation) *plan.Index {
	if whole != nil && e.indexes[whole] == nil {
		r, index := e.relation(of), new(*whole)
		index.ID = e.origins[r].rename(index.ID)
		e.indexes[whole], r.Indexes = index, append(r.Indexes, index)
	}
	return e.indexes[whole]
}

func (e *excerpt) expiry(whole *plan.Expiry) *plan.Expiry {
	if whole == nil {
		return nil
	}
	expiry := &plan.Expiry{Date: whole.Date, Horizons: slices.Clone(whole.Horizons)}
	for i, horizon := range expiry.Horizons {
		expiry.Horizons[i].Table = e.table(horizon.Table)
	}
	return expiry
}

func (e *excerpt) copyJoin(whole *plan.Join) *plan.Join {
	j := new(*whole)
	j.Inputs, j.Routes = slices.Clone(j.Inputs), slices.Clone(j.Routes)
	for i, in := range whole.Inputs {
		j.Inputs[i].Relation = e.relation(in.Relation)
	}
	redirect := func(step *plan.Step) { step.Index = e.index(step.Index, whole.Inputs[step.Input].Relation) }
	for i, route := range j.Routes {
		if route == nil {
			continue
		}
		route = new(*route)
		j.Routes[i], route.Before, route.After = route, slices.Clone(route.Before), slices.Clone(route.After)
		for _, steps := range [][]plan.Step{route.Before, route.After} {
			for i := range steps {
				redirect(&steps[i])
			}
		}
		if route.Sweep != nil {
			route.Sweep = new(*route.Sweep)
			redirect(&route.Sweep.Step)
		}
		if route.Outer != nil {
			route.Outer = new(*route.Outer)
			redirect(route.Outer)
		}
	}
	return j
}

// join is copyJoin, but for one that the main task has from the shards.
func (e *excerpt) join(whole *plan.Join) *plan.Join {
	if x := e.cuts[whole]; x != nil && e.shard == nil {
		return e.receive(x)
	}
	return e.copyJoin(whole)
}

func (e *excerpt) originOfJoins(joins ...*plan.Join) (from origin) {
	for _, j := range joins {
		for _, in := range j.Inputs {
			from = from.with(e.origins[in.Relation])
		}
	}
	return from
}

func (e *excerpt) derive(whole *plan.Derived) *plan.Derived {
	if e.derived[whole] != nil {
		return e.derived[whole]
	}
	d := new(*whole)
	d.Copies, d.Feeds, d.Expiry = nil, nil, e.expiry(d.Expiry)
	for _, feed := range whole.Feeds {
		d.Feeds = append(d.Feeds, e.join(feed))
		if x := e.cuts[feed]; x != nil && x.partial && e.shard == nil {
			mergeShares(d)
		}
	}
	if from := e.originOfJoins(d.Feeds...); len(from.marks) > 0 && e.shard == nil && d.Aggregate != nil {
		steadyGroups(d, whole.Copies[0].KeyWidth)
	}
	e.derived[whole] = e.add(d)
	return d
}

// add completes a derived relation whose feeds are the part's.
func (e *excerpt) add(d *plan.Derived) *plan.Derived {
	from := e.originOfJoins(d.Feeds...)
	d.ID, d.Sources, e.derives[d] = from.rename(d.ID), from.sources, from
	e.part.Plan.Derived = append(e.part.Plan.Derived, d)
	return d
}

// rowsOf adds a derived relation that nothing else reads, and returns its rows.
func (e *excerpt) rowsOf(d *plan.Derived, width int) *plan.Join {
	if at := slices.IndexFunc(e.part.Plan.Derived, func(known *plan.Derived) bool { return known.ID == e.originOfJoins(d.Feeds...).rename(d.ID) }); at >= 0 {
		return passing(d.Name, e.part.Plan.Derived[at].Copies[0])
	}
	r := &plan.Relation{ID: plan.Fingerprint(e.add(d).ID, "rows"), Width: width, Of: d}
	d.Copies, e.origins[r] = []*plan.Relation{r}, e.derives[d]
	return passing(d.Name, r)
}

// anyField is the type of a field that is only passed on.
var anyField = row.Type{Kind: row.Bytes, Nullable: true}

// passing gives a relation's rows as they are.
func passing(name string, r *plan.Relation) *plan.Join {
	j := &plan.Join{Name: name, Inputs: []plan.Input{{Relation: r}}, Slots: r.Width, Routes: []*plan.Route{{}}}
	for field := range r.Width {
		j.Select = append(j.Select, expr.Column(field, anyField))
	}
	return j
}

func (e *excerpt) view(whole *plan.View) *plan.View {
	if e.views[whole] == nil {
		e.views[whole] = e.addView(*whole, e.join(whole.Join))
	}
	return e.views[whole]
}

func (e *excerpt) addView(view plan.View, rows *plan.Join) *plan.View {
	from := e.originOfJoins(rows)
	view.Join, view.ID, view.Sources = rows, from.rename(view.ID), from.sources
	e.part.Plan.Views = append(e.part.Plan.Views, &view)
	return &view
}
