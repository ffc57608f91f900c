package engine

import (
	"errors"
	"slices"

	"millrace/internal/plan"
)

// A table's first copy goes where it will stay. A later one is gathered beside it, while the views go on showing
// the old rows, and the difference between the two is then applied like any other change.

const freshPrefix = "fresh:"

// freshCopy has only the indexes that cascades need.
func (e *Engine) freshCopy(t *table) *relation {
	planned := *t.plan.Copies[0]
	planned.ID, planned.Indexes = freshPrefix+planned.ID, nil
	for _, index := range t.plan.Referrers {
		if id := freshPrefix + index.ID; !slices.ContainsFunc(planned.Indexes, func(ix *plan.Index) bool { return ix.ID == id }) {
			planned.Indexes = append(planned.Indexes, &plan.Index{ID: id, Key: index.Key})
		}
	}
	return newRelation(&planned, e.store)
}

// Copying reports whether a table takes Load, and not Stage.
func (e *Engine) Copying(table int) bool { return e.tables[table].copying() }

func (t *table) copying() bool { return !t.held.Whole || t.fresh != nil }

// Stale reports whether a table needs a copy that has yet to begin.
func (e *Engine) Stale(table int) bool { return e.tables[table].held.Stale }

// Clear begins a new copy of some tables.
func (e *Engine) Clear(tables ...int) error {
	for _, table := range tables {
		t := e.tables[table]
		if t.held.Stale, t.held.Fresh = false, t.held.Whole; t.held.Fresh {
			t.fresh = e.freshCopy(t)
			t.fresh.empty()
		} else {
			t.empty()
		}
	}
	return e.saveInventory()
}

// Load adds a row to a table that is being copied, and emits nothing. With replace,
// any row that has its key goes first, and a negative weight means only that.
func (e *Engine) Load(table int, packed []byte, weight int64, replace bool) error {
	t := e.tables[table]
	if replace {
		weight = t.replacing(packed, weight)
	}
	if weight == 0 || !replace && t.foreign(packed) {
		return nil
	}
	copies := t.copies
	if t.fresh != nil {
		copies = []*relation{t.fresh}
	}
	for _, stored := range copies {
		load := stored.add
		if replace && stored.plan.KeyWidth > 0 {
			load = stored.replace
		}
		if err := load(packed, weight); err != nil {
			return t.explain(err)
		}
	}
	return nil
}

// Adopt ends the copying of some tables, and emits what differs from their earlier copies.
func (e *Engine) Adopt(tables ...int) error {
	for _, table := range tables {
		t := e.tables[table]
		if t.fresh != nil {
			if err := e.swap(t); err != nil {
				return err
			}
		} else if !t.held.Whole {
			if err := t.checkCopy(); err != nil {
				return err
			}
		}
		t.held = t.plan.Holding()
	}
	return e.saveInventory()
}

func (e *Engine) swap(t *table) (err error) {
	fresh := t.fresh
	t.fresh = nil
	defer fresh.empty()
	// No view reads a field that was lacking, so a row that has only gained those has not changed.
	known := slices.Clone(t.held.Fields)
	for _, field := range t.held.Lacks {
		known[slices.Index(known, field)] = ""
	}
	masked := reshaper(t.held.Fields, known)
	differences, err := e.spool(func(emit Emit) error {
		return errors.Join(
			scan(t.copies[0].rows, func(packed []byte, weight int64) error { return emit(packed, -weight) }),
			scan(fresh.rows, func(packed []byte, weight int64) error { return emit(masked(packed), weight) }))
	})
	if err != nil {
		return t.explain(err)
	}
	// Rows leave before any comes, so that no two ever share a unique value.
	additions := e.store.Scratch()
	defer func() { err = errors.Join(err, additions.Reset()) }()
	err = differences.Drain(func(packed []byte, weight int64) error {
		if weight > 0 {
			additions.Add(packed, nil, weight)
			return nil
		}
		return e.stageMany(t, packed, weight)
	})
	if err == nil {
		err = additions.Drain(func(packed []byte, weight int64) error { return e.stageMany(t, packed, weight) })
	}
	if err == nil {
		err = e.Step()
	}
	if err != nil || len(t.held.Lacks) == 0 {
		return err
	}
	return e.reload(t.copies, func(emit Emit) error { return scan(fresh.rows, emit) })
}

// stageMany is Stage for more changes than fit in memory. A Step must follow the last.
func (e *Engine) stageMany(t *table, packed []byte, weight int64) error {
	t.staged.Add(packed, nil, weight)
	return e.stepIfFull(t)
}

func (e *Engine) stepIfFull(t *table) error {
	if t.staged.Size() < chunkBytes {
		return nil
	}
	if err := e.Step(); err != nil {
		return err
	}
	return e.store.Spill()
}
