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

// relation is whatever can stand in a FROM clause: a table, or the rows of its feeds together,
// which may be grouped or ranked.
type relation struct {
	// name is for people, and view and at say where the SQL made it.
	name, view string
	at         topology.Pos
	columns    []column

	table  *row.Table
	source string
	// united takes the place of table in a sharded one, whose feeds are the shards.
	united *row.Table
	// declared says that the file, and no server, describes the table.
	declared bool
	// connection is the first by which the table was named.
	connection string

	feeds []*query
	// side says that it only passes on the columns of a join, which is the optional side of another.
	side bool
	// parts has an entry for each column of a relation that groups its one feed.
	parts   []part
	grouped bool
	rank    *ranking
	// clock is one row with the time, and numbers counts rows from 0.
	clock   bool
	numbers int
	// reading is set for the one row that holds an expression of the clock.
	reading *reading
}

type column struct {
	row.TableColumn
	computed bool
	// written is the SQL of a GROUP BY expression, for people.
	written string
	// shown is the type that the SQL sees, of a column that holds a quotient's hidden digits too.
	shown *row.Type
}

// part is one column of a grouped relation.
type part struct {
	role role
	// value, in the feed's slots, is that of a key or a dependent. Of a term it is nil, unless the
	// term picks one of the spellings of a value on which the whole group agrees.
	value *expr.Expr
	term  plan.Term
	args  []*expr.Expr
}

func (p part) String() string { return fmt.Sprint(p.role, p.value, p.term, p.args) }

type role uint8

const (
	keyRole role = iota
	// A dependent is the same bytes throughout a group, so it is carried along with the key.
	dependentRole
	termRole
)

// ranking numbers the rows of a relation's one feed, whose slots its expressions read.
type ranking struct {
	kind      plan.RankKind
	partition []*expr.Expr
	sortKey   *expr.Expr
	// column is the rank's place among the columns.
	column int
}

// described returns the table that the SQL knows the relation as, if any.
func (r *relation) described() *row.Table { return cmp.Or(r.table, r.united) }

// hasOneRow reports whether there is always exactly one.
func (r *relation) hasOneRow() bool {
	return r.clock || r.reading != nil || r.grouped && !slices.ContainsFunc(r.parts, func(p part) bool { return p.role == keyRole })
}

// query is a join with its names resolved.
//
// Its rows are the ways to choose a row of each input that pass all the filters, where an outer
// input's row must pass its own conditions, and is NULLs only if none does. That holds in any
// order of choosing, which leaves routes free to start anywhere. An outer input's conditions read
// only the inputs before it.
type query struct {
	inputs  []*input
	filters []*expr.Expr
	selects []*expr.Expr
	// lastID is the id of the latest input.
	lastID int
	// superset says that it may give more rows than it is asked for, so its ranks need no bounds of its own.
	superset bool
}

// input is one use of a relation. Until the query is laid out, its id and a column's index make a slot.
type input struct {
	*relation
	alias string
	id    int
	outer bool
	on    []*expr.Expr
	// lookup says that the input is read as rows of the others arrive, and its own changes are ignored.
	lookup bool
	// helper says that it was added for an expression, and joins each row exactly once.
	helper bool
}

// columnBits leaves room for more columns than MySQL allows.
const columnBits = 16

// newInput returns an input that is not yet among the query's.
func (q *query) newInput(r *relation, alias string) *input {
	q.lastID++
	return &input{relation: r, alias: alias, id: q.lastID}
}

// over returns a query of one relation.
func over(r *relation) (*query, *input) {
	q := &query{}
	q.inputs = []*input{q.newInput(r, r.name)}
	return q, q.inputs[0]
}

func (in *input) slot(column int) int { return in.id<<columnBits | column }

func (in *input) holds(slot int) bool { return in != nil && slot>>columnBits == in.id }

func (in *input) readBy(e *expr.Expr) bool { return slices.ContainsFunc(e.Slots(), in.holds) }

// aloneIn reports whether e reads this input and no other.
func (in *input) aloneIn(e *expr.Expr) bool {
	slots := e.Slots()
	return len(slots) > 0 && !slices.ContainsFunc(slots, func(slot int) bool { return !in.holds(slot) })
}

func (in *input) value(column int) *expr.Expr {
	t := in.columns[column].Type
	t.Nullable = t.Nullable || in.outer
	return expr.Column(in.slot(column), t)
}

func columnOf(slot int) int { return slot & (1<<columnBits - 1) }

// inputOf returns nil for an input that is yet to be added.
func (q *query) inputOf(slot int) *input {
	if at := slices.IndexFunc(q.inputs, func(in *input) bool { return in.holds(slot) }); at >= 0 {
		return q.inputs[at]
	}
	return nil
}

// isComputed reports whether e is anything but a table's column passed through.
func (q *query) isComputed(e *expr.Expr) bool {
	slot, bare := e.Slot()
	in := q.inputOf(slot)
	return !bare || in == nil || in.columns[columnOf(slot)].computed
}

// hidden is a column that no name leads to.
func hidden(t row.Type) column {
	return column{TableColumn: row.TableColumn{Type: t, Invisible: true}, computed: true}
}

// call is expr.Call for truth values and counts, which every operator used here takes.
func call(op string, args ...*expr.Expr) *expr.Expr {
	e, err := expr.Call(op, args...)
	if err != nil {
		// Only the limit on an expression's size can fail, and then so does whatever holds the arguments.
		return args[0]
	}
	return e
}
