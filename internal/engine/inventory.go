package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// inventorySet has one item, the JSON of a plan.Inventory.
const inventorySet = "inventory"

// Held returns what a store holds, for whichever plan it last served.
func Held(store *state.Store) (plan.Inventory, error) {
	held := plan.Inventory{Tables: map[string]plan.Holding{}, Parts: map[string]bool{}}
	err := scan(store.Set(inventorySet), func(item []byte, _ int64) error { return json.Unmarshal(item, &held) })
	return held, err
}

func (e *Engine) saveInventory() error {
	held := plan.Inventory{Tables: map[string]plan.Holding{}, Parts: e.parts}
	for _, t := range e.tables {
		held.Tables[t.plan.ID] = t.held
	}
	encoded, err := json.Marshal(held)
	set := e.store.Set(inventorySet)
	set.Clear()
	set.Add(nil, encoded, 1)
	return err
}

// ownSet matches the names of the engine's sets, and captures the ID that each belongs to.
var ownSet = regexp.MustCompile(`^(?:` + censusPrefix + `|` + freshPrefix + `)?([0-9a-f]{16})`)

// Resume takes over what the store holds, but for what has come from the rewound sources, which must
// include the plan's Rewinds. Whatever it keeps goes on following its tables; the rest waits for Build.
func (e *Engine) Resume(rewound []string) error {
	held, err := Held(e.store)
	if err != nil {
		return err
	}
	e.parts = map[string]bool{}
	for _, t := range e.tables {
		if slices.Contains(rewound, t.plan.Source) {
			delete(held.Tables, t.plan.ID)
		}
		if err := e.resumeTable(t, held); err != nil {
			return t.explain(err)
		}
	}
	for _, d := range e.derived {
		if !held.Parts[d.plan.ID] || plan.Reads(d.plan.Sources, rewound) {
			d.empty()
			continue
		}
		if err := e.refill(&d.node, held, d.heldRows(held)); err != nil {
			return d.explain(err)
		}
		e.parts[d.plan.ID] = true
	}
	for _, view := range e.plan.Views {
		if held.Parts[view.ID] && !plan.Reads(view.Sources, rewound) {
			e.parts[view.ID] = true
		}
	}
	wanted := e.plan.Inventory().Parts
	e.store.Discard(func(name string) bool {
		id := ownSet.FindStringSubmatch(name)
		return id != nil && !wanted[id[1]]
	})
	e.connect()
	return e.saveInventory()
}

func (e *Engine) resumeTable(t *table, held plan.Inventory) error {
	was, known := held.Tables[t.plan.ID]
	t.held = t.plan.Holding()
	relaid := !slices.Equal(was.Fields, t.held.Fields)
	switch schema := &t.plan.Schema; {
	case !known || relaid && !was.Whole:
		t.empty()
		t.held.Whole, t.held.Stale = schema.Stream || schema.Remote, !schema.Stream && !schema.Remote
		return e.refill(&t.node, held, nil)
	case schema.Stream || schema.Remote:
		return e.refill(&t.node, held, nil)
	}
	t.held.Lacks, t.held.Whole, t.held.Fresh, t.held.Stale = held.Missing(t.plan), was.Whole, was.Fresh, was.Stale
	if relaid || was.Rows != t.held.Rows || !held.Has(t.copies[0].plan) {
		// A copy that is under way has the old fields and indexes.
		t.held.Fresh, t.held.Stale = false, was.Stale || was.Fresh || len(t.held.Lacks) > 0
	}
	if t.held.Fresh {
		t.fresh = e.freshCopy(t)
	}
	reshape := reshaper(was.Fields, t.held.Fields)
	return e.refill(&t.node, held, func(emit Emit) error {
		return scan(e.store.Set(was.Rows), func(packed []byte, weight int64) error { return emit(reshape(packed), weight) })
	})
}

// reshaper turns rows of some fields into rows of others, with NULL for those that are new.
func reshaper(from, to []string) func(packed []byte) []byte {
	places, fields := make([]int, len(to)), make([][]byte, len(from)+1)
	for i, field := range to {
		places[i] = slices.Index(from, field) + 1
	}
	var reshaped []byte
	return func(packed []byte) []byte {
		row.Split(fields[1:], packed)
		reshaped = reshaped[:0]
		for _, place := range places {
			reshaped = row.AppendField(reshaped, fields[place])
		}
		return reshaped
	}
}

// heldRows gives the rows of a derived relation that the store has kept up to date.
func (d *derived) heldRows(held plan.Inventory) func(Emit) error {
	from := *d.plan.Copies[0]
	from.Stored = false
	if at := slices.IndexFunc(d.plan.Copies, func(r *plan.Relation) bool { return r.Stored && held.Parts[r.ID] }); at >= 0 {
		from = *d.plan.Copies[at]
	}
	return func(emit Emit) error { return rowsOf(&from, d.store, emit) }
}

// refill stores rows, if there are any, in those of a node's copies that are new or have a new index.
func (e *Engine) refill(n *node, held plan.Inventory, rows func(Emit) error) error {
	lacking := slices.DeleteFunc(slices.Clone(n.copies), func(r *relation) bool { return held.Has(r.plan) })
	n.note(e.parts)
	if len(lacking) == 0 || rows == nil {
		return nil
	}
	return e.reload(lacking, rows)
}

// reload replaces the rows of some relations, which may be where the new ones come from.
func (e *Engine) reload(relations []*relation, rows func(Emit) error) error {
	spool, err := e.spool(rows)
	if err != nil {
		return err
	}
	for _, stored := range relations {
		stored.empty()
	}
	count := 0
	return spool.Drain(func(packed []byte, weight int64) error {
		for _, stored := range relations {
			if err := stored.add(packed, weight); err != nil {
				return err
			}
		}
		if count++; count%spillItems != 0 {
			return nil
		}
		return e.store.Spill()
	})
}

// spool sums some rows in a Scratch, since no set can be written while it is being read.
func (e *Engine) spool(rows func(Emit) error) (*state.Scratch, error) {
	spool := e.store.Scratch()
	err := rows(func(packed []byte, weight int64) error {
		spool.Add(packed, nil, weight)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, spool.Reset())
	}
	return spool, nil
}

// Build computes from the tables, all of which must have been copied, the derived relations that the store
// lacks, and emits nothing. From then on every view follows its tables.
func (e *Engine) Build() error {
	if e.parts == nil {
		held, err := Held(e.store)
		if err != nil {
			return err
		}
		e.parts = held.Parts
	}
	complete := e.plan.Inventory()
	for _, d := range e.derived {
		if !e.parts[d.plan.ID] {
			if err := d.build(); err != nil {
				return err
			}
		}
	}
	for _, t := range e.tables {
		if t.fresh != nil || len(t.held.Lacks) > 0 {
			return fmt.Errorf("%s is still being copied; this is a fault of millrace", t.name)
		}
		t.held = t.plan.Holding()
	}
	e.parts = complete.Parts
	e.connect()
	return e.saveInventory()
}
