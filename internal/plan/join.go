package plan

import (
	"slices"
	"time"

	"millrace/internal/expr"
)

// Relation is one copy of a table or a derived relation. A join that reads one twice gets two, and
// a change reaches them one after another, so a route never reads what it is changing.
type Relation struct {
	// ID is the fingerprint under which it is stored.
	ID    string
	Width int
	// KeyWidth counts the leading fields that identify a row. With none, rows may repeat.
	KeyWidth int
	// Stored is false where only its changes are needed.
	Stored bool
	// Small says that it has few rows, which are always read together.
	Small bool
	// Forgets says that its rows cannot all be had from the state below it.
	Forgets bool
	Indexes []*Index
	Expiry  *Expiry
	// Of is the derived relation that it copies, and Remote the table that it stands for, if either.
	Of     *Derived
	Remote *Table
}

// Index finds a relation's rows by a key that is not NULL.
type Index struct {
	ID string
	// Key reads the relation's fields as slots from 0.
	Key []*expr.Expr
	// Ordered says that Key ends in an integer, which is sought by range.
	Ordered bool
}

// Expiry frees state that nothing will read again: that whose date is below a rising floor.
type Expiry struct {
	// Date is an integer. It reads the fields of a relation's row, or of an operator's key.
	Date *expr.Expr
	// The floor is the least of Horizons. With none, a Sweep sets it.
	Horizons []Horizon
}

// Horizon is the wall clock at Lag before a table's watermark.
type Horizon struct {
	Table *Table
	Lag   time.Duration
}

// Join is inputs with filters and a projection. Its expressions read slots, in which each input's
// fields lie side by side.
type Join struct {
	// Name is that of the view that it is part of.
	Name   string
	Inputs []Input
	Slots  int
	Select []*expr.Expr
	// Routes has an entry for each input, which is nil if its changes do not matter.
	Routes []*Route
	// Driver is the input whose whole content, sent along its route, gives the result most
	// cheaply. It is negative if the state cannot give right rows.
	Driver int
}

// Input is one relation of a join.
type Input struct {
	Relation *Relation
	// Offset is its first slot.
	Offset int
}

// Route turns changes to one input into changes to the join.
//
// Changed rows that agree on Group share the look-ups of Before. Each then takes its turn, must
// pass Where, and goes on through After.
type Route struct {
	// Filter drops changed rows before anything is looked up.
	Filter []*expr.Expr
	Group  []*expr.Expr
	// Sweep, if set, comes ahead of Before.
	Sweep  *Sweep
	Before []Step
	// Outer is set if the input is the right side of a LEFT JOIN. A changed row joins only where
	// it passes Match, and Outer finds the rows that joined until now, to decide on the row of NULLs.
	Outer *Step
	Match []*expr.Expr
	Where []*expr.Expr
	After []Step
}

// Sweep is the first step from an input that only serves as a threshold, such as NOW() or each group's
// average. Of the rows under Key, it binds just those that Index has between the old and the new Bound.
type Sweep struct {
	Step
	Bound *expr.Expr
	// Expires makes the new Bound the floor of the swept relation.
	Expires bool
}

// Step binds one more input to each of its rows that fit those already bound.
type Step struct {
	Input int
	// Key is looked up in Index, or in the relation's own key if Index is nil. With no Key,
	// every row is read.
	Key   []*expr.Expr
	Index *Index
	// On holds the conditions that Key does not settle. If Pad is set and no row passes them,
	// the input is bound to NULLs.
	On  []*expr.Expr
	Pad bool
	// Where is tested after padding.
	Where []*expr.Expr
}

// Steps lists every step of the route.
func (r *Route) Steps() (steps []Step) {
	if r.Sweep != nil {
		steps = append(steps, r.Sweep.Step)
	}
	if steps = append(steps, r.Before...); r.Outer != nil {
		steps = append(steps, *r.Outer)
	}
	return append(steps, r.After...)
}

// Reads reports whether the join is computed from a table, at any depth.
func (j *Join) Reads(table *Table) bool {
	seen := map[*Derived]bool{}
	var reads func(j *Join) bool
	reads = func(j *Join) bool {
		return slices.ContainsFunc(j.Inputs, func(in Input) bool {
			of := in.Relation.Of
			if of == nil || seen[of] {
				return slices.Contains(table.Copies, in.Relation)
			}
			seen[of] = true
			return slices.ContainsFunc(of.Feeds, reads)
		})
	}
	return reads(j)
}
