package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/topology"
)

// inputSet has bit i set for input i.
type inputSet uint64

func only(input int) inputSet { return 1 << input }

func (s inputSet) within(other inputSet) bool { return s&^other == 0 }

// laidJoin is a query in its final slots.
type laidJoin struct {
	*plan.Join
	traits
	id      string
	inputs  []joinInput
	filters []*expr.Expr
	// gaps is what its conditions say of dates: the one in the second slot is at least so long after the first.
	gaps gaps
}

type joinInput struct {
	*store
	alias         string
	at            topology.Pos
	outer, lookup bool
	on            []*expr.Expr
}

// label also places an input that the SQL gives no name, such as a GROUP BY.
func (in joinInput) label() string {
	if in.derived == nil || in.reading != nil {
		return in.alias
	}
	return fmt.Sprintf("%s (line %d)", in.alias, in.at.Line)
}

// changes reports whether the input's changes reach the join.
func (in joinInput) changes() bool { return !in.constant && !in.lookup }

func (j *laidJoin) inputAt(slot int) int {
	next, _ := slices.BinarySearchFunc(j.Inputs, slot+1, func(in plan.Input, s int) int { return cmp.Compare(in.Offset, s) })
	return next - 1
}

func (j *laidJoin) reads(list ...*expr.Expr) (set inputSet) {
	for _, e := range list {
		for _, slot := range e.Slots() {
			set |= only(j.inputAt(slot))
		}
	}
	return set
}

// within turns an expression of one input's slots into one of its relation's fields.
func (j *laidJoin) within(input int, e *expr.Expr) *expr.Expr {
	return e.Remap(func(slot int) int { return slot - j.Inputs[input].Offset })
}

// named gives expressions slots that stand for which column each reads, wherever that is stored.
func (j *laidJoin) named(list []*expr.Expr) (named []*expr.Expr) {
	for _, e := range list {
		named = append(named, e.Remap(func(slot int) int {
			input := j.inputAt(slot)
			var field any = slot - j.Inputs[input].Offset
			if table := j.inputs[input].table; table != nil {
				field = table.Fields[slot-j.Inputs[input].Offset]
			}
			return int(xxhash.Sum64String(fmt.Sprint(input, " ", field)) >> 1)
		}))
	}
	return named
}

func (l *layout) join(name string, at topology.Pos, q *query, selects []*expr.Expr) *laidJoin {
	j := &laidJoin{Join: &plan.Join{Name: name}}
	inputs := l.inputs(q, selects)
	slots := map[int]int{}
	for _, in := range inputs {
		placed := l.place(in.relation)
		for column, field := range placed.fields {
			slots[in.slot(column)] = j.Slots + field
		}
		j.Inputs, j.Slots = append(j.Inputs, plan.Input{Offset: j.Slots}), j.Slots+placed.shape.Width
		j.inputs = append(j.inputs, joinInput{store: placed.store, alias: in.alias, at: in.at, outer: in.outer, lookup: in.lookup})
	}
	remap := func(list []*expr.Expr) (moved []*expr.Expr) {
		for _, e := range list {
			moved = append(moved, e.Remap(func(slot int) int { return slots[slot] }))
		}
		return moved
	}
	j.Select, j.filters = remap(selects), remap(l.conditions(q, nil))
	meaning := []any{j.named(j.Select), j.named(j.filters)}
	for i, in := range inputs {
		j.inputs[i].on = remap(l.conditions(q, in))
		meaning = append(meaning, j.inputs[i].id, in.outer, in.lookup, j.named(j.inputs[i].on))
	}
	j.id = plan.Fingerprint(meaning...)
	j.tighten()
	uses := map[*store]int{}
	for i, in := range j.inputs {
		// What a join keeps of a stream expires by that join's conditions, so it is not shared.
		if in.forgets {
			j.Inputs[i].Relation = in.copy(j.id, i)
		} else {
			j.Inputs[i].Relation = in.copy(uses[in.store])
			uses[in.store]++
		}
	}
	j.settleTraits()
	l.route(j, at)
	l.expire(j)
	return j
}

// tighten makes inner the outer inputs whose row of NULLs a filter would drop, so that routes from
// them can use the filters to look rows up. It goes backward, as an ON reads only earlier inputs.
func (j *laidJoin) tighten() {
	for i, in := range slices.Backward(j.inputs) {
		if in.outer && needValueIn(j.filters, func(slot int) bool { return j.inputAt(slot) == i }) {
			j.filters, j.inputs[i].outer, j.inputs[i].on = append(j.filters, in.on...), false, nil
		}
	}
}

func (j *laidJoin) settleTraits() {
	j.constant = true
	adds, removes := false, false
	for _, in := range j.inputs {
		if j.sources = merge(j.sources, in.sources); in.changes() {
			j.constant, adds, removes = false, adds || in.appendOnly, removes || in.outer || !in.appendOnly
		}
	}
	j.appendOnly = adds && !removes
}

// route plans a route from each input that changes, and chooses the driver.
func (l *layout) route(j *laidJoin, at topology.Pos) {
	j.Routes, j.Driver = make([]*plan.Route, len(j.inputs)), -1
	if looked := slices.IndexFunc(j.inputs, func(in joinInput) bool { return in.lookup }); looked >= 0 && !j.appendOnly {
		l.problems.Add(at, "%s is looked up as rows arrive, so all else in its SELECT must be a stream that only gains rows; "+
			"look it up in a view of the stream alone, and join, filter by time or use subqueries in another", j.inputs[looked].alias)
		return
	}
	cheapest := 0
	consider := func(start int) {
		j.Routes[start] = newRouter(j, start).plan()
		cost := l.checkRoute(j, start, at)
		if !j.inputs[start].outer && j.Routes[start].Sweep == nil && (j.Driver < 0 || cost < cheapest) {
			j.Driver, cheapest = start, cost
		}
	}
	for start, in := range j.inputs {
		if in.changes() {
			consider(start)
		}
	}
	for start, in := range j.inputs {
		if j.Driver < 0 && j.Routes[start] == nil && !in.outer {
			consider(start)
		}
	}
	if j.Driver < 0 {
		// Every inner input is a threshold, and one must also give the rows.
		j.Driver = slices.IndexFunc(j.inputs, func(in joinInput) bool { return !in.outer })
		whole := newRouter(j, j.Driver)
		whole.noSweep = true
		j.Routes[j.Driver] = whole.plan()
		l.checkRoute(j, j.Driver, at)
	}
}

// checkRoute has what a route reads stored, reports what is slow or impossible, and returns its cost.
func (l *layout) checkRoute(j *laidJoin, start int, at topology.Pos) (cost int) {
	from := j.inputs[start]
	for _, step := range j.Routes[start].Steps() {
		to, relation := j.inputs[step.Input], j.Inputs[step.Input].Relation
		relation.Stored = relation.Remote == nil
		switch {
		case relation.Remote != nil && (step.Index != nil || len(step.Key) == 0):
			l.problems.Add(at, "%s can only be looked up by its whole key; equate each key column with a value of the same type", to.alias)
		case step.Index != nil:
			cost++
		case len(step.Key) > 0 || relation.Small || to.constant:
		case from.reading != nil && from.reading.brisk && j.Routes[start].Sweep == nil && !l.oneOff:
			l.problems.Add(from.at, "%s changes all the time, and each change would compute all of %s again; "+
				"compare it with a value of one table or derived table, as in WHERE at > NOW() - INTERVAL 1 DAY, or use CURDATE()", from.alias, to.label())
		default:
			if cost += len(j.inputs); from.changes() && !l.oneOff {
				l.note("view %s: each change to %s reads all of %s, since no equality joins them; that is quick only while those rows are few", j.Name, from.label(), to.label())
			}
		}
	}
	return cost
}
