package engine

import (
	"errors"
	"slices"
	"strings"

	"millrace/internal/row"
)

// Cascade is a foreign key's action on the rows of a table whose columns have certain values.
type Cascade struct {
	// Key indexes the Cascades of the Table's schema.
	Table, Key int
	// From holds the values, and To the new ones, which are NULLs if it is empty. With Removes the rows leave instead.
	From, To []byte
	Removes  bool
}

// Cascade applies one, to the copy that is being made if there is one. changed is told of each row's fields, and of
// its new ones unless it leaves. Nothing may be staged when it is called.
func (e *Engine) Cascade(c Cascade, changed func(before, after [][]byte)) (err error) {
	t := e.tables[c.Table]
	stored := t.copies[0]
	if t.fresh != nil {
		stored = t.fresh
	}
	columns := t.plan.Schema.Cascades[c.Key].Columns
	assign := func(fields [][]byte, values []byte) {
		for _, column := range columns {
			var field []byte
			if len(values) > 0 {
				field, values = row.Next(values)
			}
			fields[slices.Index(t.plan.Columns, column)] = field
		}
	}
	before, after := make([][]byte, len(stored.fields)), make([][]byte, len(stored.fields))
	assign(before, c.From)
	found, err := e.spool(func(emit Emit) error { return stored.lookUp(t.plan.Referrers[c.Key].ID, before, emit) })
	if err != nil {
		return t.explain(err)
	}
	if found.Added() == 0 {
		return nil
	}
	apply := func(packed []byte, weight int64) error {
		if t.copying() {
			return e.Load(c.Table, packed, weight, true)
		}
		t.staged.Add(packed, nil, weight)
		return nil
	}
	var updated []byte
	err = found.Drain(func(packed []byte, weight int64) error {
		row.Split(before, packed)
		if err := apply(packed, -weight); err != nil || c.Removes {
			changed(before, nil)
			return errors.Join(err, e.stepIfFull(t))
		}
		copy(after, before)
		assign(after, c.To)
		changed(before, after)
		updated = updated[:0]
		for _, field := range after {
			updated = row.AppendField(updated, field)
		}
		return errors.Join(apply(updated, weight), e.stepIfFull(t))
	})
	if err != nil {
		return err
	}
	return e.Step()
}

// lookUp emits the rows that have the same key in an index as these fields.
func (r *relation) lookUp(id string, fields [][]byte, emit Emit) error {
	ix := r.indexes[slices.IndexFunc(r.indexes, func(ix *index) bool { return strings.TrimPrefix(ix.plan.ID, freshPrefix) == id })]
	key, err := ix.key.of(fields)
	if key == nil {
		return err
	}
	items := ix.set.Cursor()
	for items.Seek(key); items.Next() && err == nil; {
		if r.cursor.Seek(items.Item()[len(key):]); r.cursor.Next() {
			err = emit(r.cursor.Item(), r.cursor.Weight())
		}
		err = errors.Join(err, r.cursor.Err())
	}
	return errors.Join(err, items.Err())
}
