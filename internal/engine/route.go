package engine

import (
	"bytes"
	"fmt"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// route is a plan.Route compiled into nested loops over one array of slots. Joined rows are
// never built, so a fan-out of any size streams through in constant memory.
type route struct {
	view  string
	slots [][]byte
	own   [][]byte

	filter   func([][]byte) (bool, error)
	groupKey func(dst []byte, fields [][]byte) ([]byte, error)
	before   stage
	match    func([][]byte) (bool, error)
	outer    *probe
	after    stage
	probes   []*probe
	foreseen []foreseen
	// tally is nil unless the route is live.
	tally *tally

	// sweep is the probe of the plan's Sweep, if any, and expiring the sets whose floor follows it.
	sweep     *probe
	threshold *integer
	expiring  []*state.Set
	// While rehearsing for remotes, nothing is emitted.
	remotes    []*remote
	rehearsing bool

	// group holds the changed rows that share key, and bound is the one now in own, if any.
	group      []change
	bound      []byte
	key, next  []byte
	regrouped  state.Delta
	groupWidth int
}

const hugeChanges = 16 << 20

type change struct {
	packed []byte
	weight int64
}

func newRoute(view *plan.Join, input int, sets Sets, emit Emit) *route {
	planned, from := view.Routes[input], view.Inputs[input]
	slots := make([][]byte, view.Slots)
	r := &route{
		view: view.Name, slots: slots, own: slots[from.Offset : from.Offset+from.Relation.Width],
		filter: expr.CompileTest(planned.Filter), match: expr.CompileTest(planned.Match),
		groupKey: expr.CompileRow(planned.Group), groupWidth: len(planned.Group),
	}
	if planned.Outer != nil {
		r.outer = newProbe(view, *planned.Outer, slots, sets)
	}
	chain := func(steps []plan.Step, last stage) stage {
		for _, step := range slices.Backward(steps) {
			p := newProbe(view, step, slots, sets)
			r.foresee(step, p, from.Offset)
			r.probes, last = append(r.probes, p), p.join(step.Pad, filtered(step.Where, slots, last))
		}
		return last
	}
	project := expr.CompileRow(view.Select)
	var packed []byte
	r.after = filtered(planned.Where, slots, chain(planned.After, func(weight int64) (err error) {
		if r.rehearsing {
			return nil
		}
		if packed, err = project(packed[:0], slots); err != nil {
			return err
		}
		err = emit(packed, weight)
		packed = row.Reuse(packed)
		return err
	}))
	r.before = chain(planned.Before, r.takeTurns)
	if planned.Sweep != nil {
		r.before = chain([]plan.Step{planned.Sweep.Step}, r.before)
		r.sweep, r.threshold = r.probes[len(r.probes)-1], newInteger(planned.Sweep.Bound)
	}
	return r
}

// run sends a sorted batch of changes along the route. The input's stored rows must not include them yet.
func (r *route) run(changes *state.Delta) error {
	err := r.prefetch(changes)
	if err == nil {
		err = r.pass(changes)
	}
	if changes.Size() > hugeChanges {
		// They would keep the batch's memory until the next.
		clear(r.slots)
		r.group, r.bound = nil, nil
	}
	if err != nil {
		return fmt.Errorf("view %s: %w", r.view, err)
	}
	return nil
}

func (r *route) pass(changes *state.Delta) error {
	r.group, r.bound = r.group[:0], nil
	err := r.gather(changes)
	if err == nil && r.outer != nil {
		err = r.gatherSorted()
	}
	if err != nil {
		return err
	}
	return r.sendGroup()
}

// gather groups neighbours, which catches the two halves of an update. Padding is decided once
// for all the changes that join a row, so an outer join needs whole groups, and sorts first.
func (r *route) gather(changes *state.Delta) error {
	r.regrouped.Reset()
	for i := range changes.Len() {
		if i%state.WarmKeys == 0 {
			r.lookAhead(changes, i)
		}
		packed, weight := changes.At(i)
		r.bind(packed)
		passes, err := r.filter(r.slots)
		if err == nil && passes {
			r.next, err = r.groupKey(r.next[:0], r.slots)
		}
		switch {
		case err != nil || !passes:
		case r.outer != nil:
			r.regrouped.Add(r.next, packed, weight)
		default:
			err = r.enqueue(r.next, change{packed, weight})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *route) gatherSorted() error {
	r.regrouped.Sort()
	for i := range r.regrouped.Len() {
		item, weight := r.regrouped.At(i)
		key := row.Prefix(item, r.groupWidth)
		if err := r.enqueue(key, change{item[len(key):], weight}); err != nil {
			return err
		}
	}
	return nil
}

func (r *route) enqueue(key []byte, c change) error {
	if !bytes.Equal(key, r.key) {
		if err := r.sendGroup(); err != nil {
			return err
		}
		r.key = append(r.key[:0], key...)
	}
	r.group = append(r.group, c)
	return nil
}

func (r *route) sendGroup() error {
	if len(r.group) == 0 {
		return nil
	}
	floor, err := r.aim()
	if err != nil {
		return err
	}
	if r.tally != nil {
		r.tally.nextKey()
	}
	r.bind(r.group[0].packed)
	err = r.before(1)
	r.group = r.group[:0]
	expire(r.expiring, floor)
	return err
}

// aim narrows the sweep to what lies between the group's thresholds, and returns the new one.
func (r *route) aim() (floor int64, err error) {
	if r.sweep == nil {
		return state.Always, nil
	}
	floor, r.sweep.low, r.sweep.high = state.Always, state.Never, state.Always
	for _, c := range r.group {
		r.bind(c.packed)
		bound, known, err := r.threshold.of(r.slots)
		// A threshold that comes or goes, and is not replaced, reaches every row.
		if !known || len(r.group) == 1 {
			r.sweep.low, r.sweep.high = state.Always, state.Never
			return state.Always, err
		}
		if r.sweep.low, r.sweep.high = min(r.sweep.low, bound), max(r.sweep.high, bound); c.weight > 0 {
			floor = bound
		}
	}
	return floor, nil
}

func (r *route) bind(packed []byte) {
	if r.bound == nil || &r.bound[0] != &packed[0] {
		row.Split(r.own, packed)
		r.bound = packed
	}
}

// takeTurns joins each row of the group to the rows that Before has bound. It leaves a row of
// the group bound, since the look-ups still to come read their keys from it.
func (r *route) takeTurns(weight int64) error {
	gained := int64(0)
	for _, c := range r.group {
		r.bind(c.packed)
		joins, err := r.match(r.slots)
		if err == nil && joins {
			gained += c.weight
			err = r.after(weight * c.weight)
		}
		if err != nil {
			return err
		}
	}
	if r.outer == nil || gained == 0 {
		return nil
	}
	err := r.pad(weight, gained)
	r.bound = nil
	r.bind(r.group[0].packed)
	return err
}

// pad takes back the row of NULLs when the first match comes, and gives it when the last goes.
func (r *route) pad(weight, gained int64) error {
	had, err := r.outer.countUpTo(max(-gained, 0))
	clear(r.own)
	switch {
	case err != nil:
		return err
	case had == 0:
		return r.after(-weight)
	case had+gained == 0:
		return r.after(weight)
	}
	return nil
}
