// Package engine turns changes to tables into changes to views. It reads no clock, opens no
// connection and starts no goroutine.
//
// A change is a row with a weight. What Step emits sums to the exact change of each view, but is
// not consolidated: a row may be emitted and taken back within one call.
package engine

import (
	"bytes"
	"fmt"
	"time"

	"millrace/internal/plan"
	"millrace/internal/state"
)

// Emit receives a change to a view. The row is valid only during the call.
type Emit func(packed []byte, weight int64) error

// Engine runs one plan.
type Engine struct {
	// Fetch must be set if the plan has a Remote table. It returns the row, or nil, for each packed key.
	Fetch func(table int, keys [][]byte) ([][]byte, error)
	// Observe, if set, is told during a Step of the work that joins do.
	Observe func(Effort)
	// Check, if set before Build, is called for each row that a Step's joins look at. Its error ends the Step,
	// after which the state is of no further use.
	Check func() error

	tally   tally
	plan    *plan.Plan
	store   *state.Store
	tables  []*table
	derived []*derived
	// relations holds every copy, and remotes the rows fetched during this Step.
	relations map[*plan.Relation]*relation
	remotes   map[*plan.Table]*remote
	expiries  []expiry
	emits     []Emit
	// parts is that of the inventory, and nil until Resume or Build.
	parts map[string]bool
}

// node is a table or a derived relation: its copies, and the routes that start at each.
type node struct {
	name   string
	copies []*relation
	routes [][]*route
	tally  *tally
	staged state.Delta
	// stream says that its rows keep their order. They are only added, so none would cancel.
	stream bool
}

type table struct {
	node
	plan *plan.Table
	held plan.Holding
	// fresh is a later copy while that is under way.
	fresh *relation
	// upserted holds the row, or nil, that each key will have once staged is applied.
	upserted  map[string][]byte
	watermark time.Time
	// owns is nil unless the table is split by a field.
	owns func(field []byte) bool
}

// New returns an engine that sends each view's changes to the Emit of the same index.
// Resume or Build must come before the first Step.
func New(p *plan.Plan, store *state.Store, emits []Emit) *Engine {
	e := &Engine{plan: p, store: store, emits: emits, relations: map[*plan.Relation]*relation{}, remotes: map[*plan.Table]*remote{}}
	e.tally.engine = e
	for i, planned := range p.Tables {
		name := "table " + planned.Schema.Database + "." + planned.Schema.Name
		e.tables = append(e.tables, &table{node: e.newNode(name, planned.Copies), plan: planned, upserted: map[string][]byte{}})
		e.tables[i].stream = planned.Schema.Stream
		if planned.Split != nil && planned.Split.Key != nil {
			e.tables[i].owns = planned.Split.Owner()
		}
		if planned.Schema.Remote {
			e.remotes[planned] = &remote{
				fetch: func(keys [][]byte) ([][]byte, error) { return e.Fetch(i, keys) },
				rows:  map[string][]byte{}, missing: map[string]bool{},
			}
		}
	}
	for _, planned := range p.Derived {
		e.derived = append(e.derived, e.newDerived(planned))
	}
	return e
}

// connect makes the routes into those derived relations and views that the store holds.
func (e *Engine) connect() {
	routes := map[*plan.Relation][]*route{}
	lead := func(join *plan.Join, emit Emit) {
		for i, input := range join.Inputs {
			if join.Routes[i] != nil {
				routes[input.Relation] = append(routes[input.Relation], e.newLiveRoute(join, i, emit).countWith(&e.tally).checkWith(e.Check))
			}
		}
	}
	for _, d := range e.derived {
		for _, feed := range d.plan.Feeds {
			if e.parts[d.plan.ID] {
				lead(feed, d.receive)
			}
		}
	}
	for i, view := range e.plan.Views {
		if e.parts[view.ID] {
			lead(view.Join, e.emits[i])
		}
	}
	for _, t := range e.tables {
		t.attach(routes)
	}
	for _, d := range e.derived {
		d.attach(routes)
	}
}

func (e *Engine) newNode(name string, copies []*plan.Relation) node {
	n := node{name: name, tally: &e.tally}
	for _, planned := range copies {
		stored := newRelation(planned, e.store)
		e.relations[planned], n.copies = stored, append(n.copies, stored)
		e.watch(planned.Expiry, stored.sets())
	}
	return n
}

// note adds what is stored of the node to the parts of an inventory.
func (n *node) note(parts map[string]bool) {
	for _, stored := range n.copies {
		for _, id := range stored.plan.Parts() {
			parts[id] = true
		}
	}
}

func (n *node) empty() {
	for _, stored := range n.copies {
		stored.empty()
	}
}

func (n *node) attach(routes map[*plan.Relation][]*route) {
	n.routes = nil
	for _, stored := range n.copies {
		n.routes = append(n.routes, routes[stored.plan])
	}
}

// flush stores the staged changes, after sending them along the routes if live.
func (n *node) flush(live bool) error {
	defer n.staged.Reset()
	if n.stream {
		n.staged.List()
	} else {
		n.staged.Sort()
	}
	if n.staged.Len() == 0 {
		return nil
	}
	for i, stored := range n.copies {
		changes, err := stored.current(&n.staged)
		if err != nil {
			return n.explain(err)
		}
		if live {
			if err := n.tally.follow(n.name, n.routes[i], changes); err != nil {
				return err
			}
		}
		if err := stored.apply(changes); err != nil {
			return n.explain(err)
		}
	}
	return nil
}

func (n *node) explain(err error) error { return fmt.Errorf("%s: %w", n.name, err) }

// Stage queues a change for the next Step. A row that leaves must be in the table.
func (e *Engine) Stage(table int, packed []byte, weight int64) {
	if t := e.tables[table]; !t.foreign(packed) {
		t.staged.Add(packed, nil, weight)
	}
}

// Upsert queues for the next Step the removal of whatever row has this one's key, and with a
// positive weight the addition of this one, unless that changes nothing. It must not be mixed with
// Stage for one table.
func (e *Engine) Upsert(table int, packed []byte, weight int64) (changed bool, err error) {
	t := e.tables[table]
	if weight = t.replacing(packed, weight); weight == 0 {
		return false, nil
	}
	stored := t.copies[0]
	key := stored.identity(packed)
	held, staged := t.upserted[string(key)]
	if !staged {
		if stored.cursor.Seek(key); stored.cursor.Next() {
			held = stored.cursor.Item()
		}
	}
	if weight > 0 && bytes.Equal(held, packed) || weight < 0 && held == nil {
		return false, stored.cursor.Err()
	}
	if held != nil {
		t.staged.Add(held, nil, -1)
	}
	if t.upserted[string(key)] = nil; weight > 0 {
		t.staged.Add(packed, nil, 1)
		t.upserted[string(key)] = bytes.Clone(packed)
	}
	return true, stored.cursor.Err()
}

// Step applies the staged changes and emits their effect. Changes to one row are merged first.
func (e *Engine) Step() error {
	for _, t := range e.tables {
		if err := t.checkStaged(); err != nil {
			return err
		}
		if err := t.flush(true); err != nil {
			return err
		}
		clear(t.upserted)
	}
	for _, d := range e.derived {
		if err := d.drain(true); err != nil {
			return err
		}
	}
	for _, r := range e.remotes {
		clear(r.rows)
	}
	return nil
}
