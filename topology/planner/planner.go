// Package planner turns a topology's SQL into a plan. It is handed the schemas, and opens no socket.
package planner

import (
	"cmp"
	"fmt"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
)

// Schema is what one connection offers.
type Schema struct {
	// Source names the reader that serves the connection. Connections to one server share it.
	Source string
	// Sources overrides Source for the tables that it names, each of which has its own reader.
	Sources map[string]string
	// Lookups names the reader of each table that is asked for rows, and not copied, under a LOOKUP hint.
	Lookups map[string]string
	Tables  []row.Table
	// Shards has the parts of those of Tables that are sharded. Beside has them too, and the other tables of their databases.
	Shards map[string][]Stored
	Beside []Stored
	// DeclaredBy names the part of the file that lists Tables, if no server does.
	DeclaredBy string
	// Lake is set for an Iceberg connection, whose tables are named namespace.table.
	Lake *Lake
}

// whyAbsent ends a message about a table that is not among Tables.
func (s Schema) whyAbsent() string {
	if s.DeclaredBy != "" {
		return "among " + s.DeclaredBy
	}
	return "or the account cannot SELECT it"
}

func (s Schema) sourceOf(table string) string { return cmp.Or(s.Sources[table], s.Source) }

// Result is a planned topology. Plan holds only what its sinks need.
type Result struct {
	Plan  *plan.Plan
	Sinks []Sink
	// Views has each declared view without a mistake, whether or not it feeds a sink.
	Views   []*View
	Reports []Report
	// Readers has, by its source's name, each topic as a report reads it.
	Readers map[string]topology.Table
	// Notes tell of what works but may surprise, and Warnings of state that grows for ever.
	Notes, Warnings []string
	// Awaited has those of the mistakes that are Iceberg tables which do not exist yet.
	Awaited topology.Problems
	views   []*View
}

// Sink is one place to keep one view. A declaration over a glob gives one for each table.
type Sink struct {
	Name     string
	Declared topology.Sink
	// Table is the table's name, if From names tables.
	Table string
	View  *View
}

// View is a planned view.
type View struct {
	*plan.View
	// Key is a smallest set of columns proved unique. It is empty if there is none, or if the view is Single.
	Key []int
	// Single says that there is at most one row.
	Single bool
	// Sorted says that the last column is not the SELECT's own, but bytes in the order of its ORDER BY.
	Sorted bool
	// Clocked says that its rows depend on the time of day.
	Clocked bool
	// Source can compute the view itself by running SQL, if it is a database. It is empty if no
	// one source can, and Unanswerable then says why.
	Source, SQL, Unanswerable string

	at       topology.Pos
	query    *query
	relation *relation
	server   serverSQL
	laid     *laidJoin
	mentions mentions
}

// Unique reports whether no two rows of the view can agree on these columns.
func (v *View) Unique(columns []int) bool { return v.query.unique(columns) }

type planner struct {
	topology          *topology.Topology
	schemas           map[string]Schema
	problems, awaited topology.Problems
	views             map[string]*declaredView
	tables, sharded   map[tableID]*relation
	clock             *relation
	// reports is empty for a one-off query, to which a report is a view like any other.
	reports []topology.Report
	readers map[string]topology.Table
}

// declaredView is bound when it is first needed, so views may be written in any order.
type declaredView struct {
	topology.View
	binding, bound bool
	// planned is nil after a mistake.
	planned *View
	// original is set in a reporter's copy. reporter is the one that it is bound for, if any.
	original *declaredView
	reporter *reporter
}

func newPlanner(t *topology.Topology, schemas map[string]Schema) *planner {
	p := &planner{topology: t, schemas: schemas, views: map[string]*declaredView{}, tables: map[tableID]*relation{}, sharded: map[tableID]*relation{}, clock: newClock()}
	for _, declared := range t.Views {
		p.views[declared.Name.Value] = &declaredView{View: declared}
	}
	return p
}

// Plan plans every sink that it can, and returns the mistakes in the rest. A connection that has
// no schema is taken to have been reported already, and what depends on it is left out.
func Plan(t *topology.Topology, schemas map[string]Schema) (*Result, topology.Problems) {
	p := newPlanner(t, schemas)
	result := &Result{}
	p.reports, p.readers = t.Reports, map[string]topology.Table{}
	for _, declared := range t.Views {
		if view := p.declaredView(p.views[declared.Name.Value]); view != nil {
			result.Views = append(result.Views, view)
		}
	}
	for _, declared := range t.Sinks {
		result.Sinks = append(result.Sinks, p.sinks(declared)...)
	}
	for _, sink := range result.Sinks {
		if !slices.Contains(result.views, sink.View) {
			result.views = append(result.views, sink.View)
		}
	}
	p.planReports(result)
	computed := p.layOut(result, false)
	p.boundReports(result)
	for _, declared := range t.Views {
		view := p.views[declared.Name.Value].planned
		if view != nil && len(p.problems)+len(p.awaited) == 0 && view.laid == nil && !computed(view.relation) && !p.isReported(view.Name) {
			result.Notes = append(result.Notes, fmt.Sprintf("view %s feeds no sink, so it is checked but not computed", view.Name))
		}
	}
	result.Awaited = p.awaited
	return result, append(p.problems, p.awaited...)
}

// Query plans one SELECT over the topology's connections and views, as the view of the only sink.
func Query(t *topology.Topology, schemas map[string]Schema, sql topology.Text) (*Result, topology.Problems) {
	p, result := newPlanner(t, schemas), &Result{}
	if view := p.view("query", sql, true); view != nil {
		result.Sinks, result.views = []Sink{{Name: view.Name, View: view}}, []*View{view}
	}
	p.layOut(result, true)
	return result, append(p.problems, p.awaited...)
}

func (p *planner) declaredView(declared *declaredView) *View {
	if !declared.bound {
		declared.first().binding, declared.reporter = true, p.reporterOf(declared.Name.Value, declared.reporter)
		declared.planned = p.viewFor(declared.reporter, declared.Name.Value, declared.SQL, false)
		declared.first().binding, declared.bound = false, true
	}
	return declared.planned
}

// view returns nil if the SQL has mistakes, or reads a connection without a schema.
func (p *planner) view(name string, sql topology.Text, sorted bool) *View {
	return p.viewFor(nil, name, sql, sorted)
}

func (p *planner) viewFor(r *reporter, name string, sql topology.Text, sorted bool) *View {
	b := &binder{planner: p, reporter: r, name: name, sql: sql, server: newServerSQL()}
	defer func() { p.problems = append(p.problems, b.mistakes...) }()
	statement := b.parse()
	if statement == nil {
		return nil
	}
	result, near := b.statement(statement, environment{sorted: sorted, naming: true}), b.placeOf(statement)
	if result == nil {
		return nil
	}
	if len(b.server.sources) == 0 {
		b.fail(near.find(), "a view must read a table; add FROM connection.table")
		return nil
	}
	v := &View{
		View: &plan.View{Join: &plan.Join{Name: name}, Columns: result.columns()}, Key: result.smallestKey(), Single: result.unique(nil),
		Clocked: b.clocked || b.server.clocked, SQL: b.server.print(statement), Unanswerable: b.server.obstacle,
		at: sql.At(near.find()), query: result.query, relation: b.asRelation(result, name, near.find()), server: b.server, mentions: b.mentions,
	}
	if len(b.server.sources) != 1 {
		v.Unanswerable = "it reads Kafka, Redis, HBase, or several servers or accounts"
	}
	for source := range b.server.sources {
		if v.Unanswerable == "" {
			v.Source = source
		}
	}
	if v.Sorted = len(result.order) > 0; v.Sorted {
		key := expr.SortKey(result.order...)
		v.Columns, v.query.selects = append(v.Columns, row.Column{Type: key.Type, Computed: true}), append(v.query.selects, key)
	}
	return v
}

func (p *planner) sourceNames() []string {
	var names []string
	for _, connection := range p.topology.Connections {
		if connection.Type == topology.MySQL || len(connection.Tables) > 0 {
			names = append(names, connection.Name.Value)
		}
	}
	return names
}

func (p *planner) schema(connection string, at topology.Pos, problems *topology.Problems) (Schema, bool) {
	schema, ok := p.schemas[connection]
	if c := p.topology.Connection(connection); c != nil && c.Type == topology.Iceberg {
		return schema, ok
	}
	if sources := p.sourceNames(); !ok && !slices.Contains(sources, connection) && !p.topology.Broken[connection] {
		problems.Add(at, "no connection %q has tables%s", connection, topology.Suggest(connection, sources))
	}
	return schema, ok
}
