package engine

import (
	"bytes"
	"fmt"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// aggregator stores an item for each group: its output row, how many rows it has, and a memo for
// each term. A term that needs the values themselves has a set of its own.
type aggregator struct {
	groups    *state.Set
	cursor    *state.Cursor
	terms     []term
	distincts []*distinct
	own       []*state.Set
	// starts has where each term's arguments begin in args.
	starts       []int
	args, fields [][]byte

	group
	rows           int64
	old, item      []byte
	results, memos []byte
}

// group is the one being worked on.
type group struct {
	key  []byte
	date int64
	// stored says that the group had an item when its turn began.
	stored bool
}

// term is one aggregate function's work on one group at a time.
type term interface {
	// load takes what save last gave for the group, or nils for a new one. They stay valid until save.
	load(result, memo []byte)
	// add takes arguments of which the first is not NULL.
	add(args [][]byte, weight int64) error
	// save appends a field to each.
	save(results, memos []byte) ([]byte, []byte, error)
}

// members is a term's own set, whose items start with their group's key.
type members struct {
	*group
	set    *state.Set
	cursor *state.Cursor
}

func newAggregator(planned *plan.Derived, sets Sets) *aggregator {
	terms := planned.Aggregate.Terms
	a := &aggregator{groups: sets.Set(planned.ID), fields: make([][]byte, 2*len(terms)+1)}
	a.cursor = a.groups.Cursor()
	width := 0
	for i, t := range terms {
		a.terms = append(a.terms, newTerm(t, planned.Append, func() members {
			set := sets.Set(fmt.Sprint(planned.ID, "/", i))
			a.own = append(a.own, set)
			return members{&a.group, set, set.Cursor()}
		}))
		if d, is := a.terms[i].(*distinct); is {
			a.distincts = append(a.distincts, d)
		}
		a.starts, width = append(a.starts, width), width+t.Arguments()
	}
	a.args = make([][]byte, width)
	return a
}

func newTerm(planned plan.Term, appendOnly bool, own func() members) (t term) {
	switch planned.Kind {
	case plan.Count, plan.Present:
		t = &count{presence: planned.Kind == plan.Present}
	case plan.Sum:
		t = &sum{}
	case plan.Total:
		t = &total{}
	case plan.FloatSum:
		t = &floatSum{}
	case plan.Least:
		if appendOnly {
			return &least{}
		}
		return &least{members: own()}
	case plan.List:
		return &list{members: own(), Term: planned, seen: map[string]bool{}}
	case plan.Estimate:
		return &estimate{members: own()}
	}
	if planned.Distinct {
		values := own()
		values.set.Filter()
		return &distinct{term: t, members: values, appendOnly: appendOnly}
	}
	return t
}

func (a *aggregator) sets() []*state.Set { return append(a.own, a.groups) }

func (a *aggregator) sortable(dst, packed []byte) []byte { return append(dst, packed...) }

func (a *aggregator) begin(key []byte, date int64) error {
	a.group, a.rows, a.old = group{key: key, date: date}, 0, a.old[:0]
	clear(a.fields)
	if a.cursor.Seek(key); a.cursor.Next() {
		a.old, a.stored = append(a.old, a.cursor.Item()...), true
		row.Split(a.fields, a.old[len(key):])
		a.rows = row.Int64(a.fields[len(a.terms)])
	}
	for i, t := range a.terms {
		t.load(a.fields[i], a.fields[len(a.terms)+1+i])
	}
	return a.cursor.Err()
}

func (a *aggregator) take(rest []byte, weight int64) error {
	a.rows += weight
	row.Split(a.args, rest)
	for i, t := range a.terms {
		if args := a.args[a.starts[i]:]; args[0] != nil {
			if err := t.add(args, weight); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *aggregator) end(out *state.Delta) (err error) {
	for _, d := range a.distincts {
		if err := d.settle(); err != nil {
			return err
		}
	}
	a.results, a.memos, a.item = a.results[:0], a.memos[:0], a.item[:0]
	if a.rows > 0 || len(a.key) == 0 {
		for _, t := range a.terms {
			if a.results, a.memos, err = t.save(a.results, a.memos); err != nil {
				return err
			}
		}
		a.item = append(row.AppendInt(append(append(a.item, a.key...), a.results...), a.rows), a.memos...)
	}
	if bytes.Equal(a.item, a.old) {
		return nil
	}
	a.write(a.old, -1, out)
	a.write(a.item, 1, out)
	return nil
}

func (a *aggregator) write(item []byte, weight int64, out *state.Delta) {
	if len(item) > 0 {
		rest := item[len(a.key):]
		a.groups.AddAt(a.date, a.key, rest, weight)
		out.Add(a.key, row.Prefix(rest, len(a.terms)), weight)
	}
}
