package engine

import (
	"bytes"
	"encoding/binary"
	"slices"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// operator turns the sorted, summed changes of a derived relation's feeds into its own, one
// group at a time. It holds no cursor's place between calls.
type operator interface {
	// sortable appends the item that a fed row is sorted as, which starts with its group's key.
	sortable(dst, packed []byte) []byte
	begin(key []byte, date int64) error
	take(rest []byte, weight int64) error
	end(out *state.Delta) error
	sets() []*state.Set
}

// derived is a relation that is computed.
type derived struct {
	node
	plan     *plan.Derived
	store    *state.Store
	pending  *state.Scratch
	operator operator
	// keyWidth counts the fields of a group's key, and wholeWidth those that all the changes of one
	// output row agree on, so that an update is not cut in two.
	keyWidth, wholeWidth int
	dater                *dater
	key, item            []byte
}

// A derived relation passes on its changes, and lets the store spill, at these sizes.
const (
	chunkBytes = 256 << 10
	spillItems = 4096
)

func (e *Engine) newDerived(planned *plan.Derived) *derived {
	d := &derived{
		node: e.newNode("view "+planned.Name, planned.Copies), plan: planned,
		store: e.store, pending: e.store.Scratch(), dater: newDater(planned.Expiry),
	}
	switch {
	case planned.Aggregate != nil:
		d.operator, d.keyWidth, d.wholeWidth = newAggregator(planned, e.store), planned.Aggregate.KeyWidth, planned.Copies[0].KeyWidth
	case planned.Rank != nil:
		d.operator, d.keyWidth = newRanker(planned, e.store), planned.Rank.PartitionWidth
	default:
		return d
	}
	e.watch(planned.Expiry, d.operator.sets())
	return d
}

func (d *derived) empty() {
	if d.node.empty(); d.operator != nil {
		for _, set := range d.operator.sets() {
			set.Clear()
		}
	}
}

func (d *derived) receive(packed []byte, weight int64) error {
	if d.operator != nil {
		d.item = d.operator.sortable(d.item[:0], packed)
		packed = d.item
	}
	d.pending.Add(packed, nil, weight)
	return nil
}

func (d *derived) build() error {
	if d.operator == nil && !slices.ContainsFunc(d.plan.Copies, func(r *plan.Relation) bool { return r.Stored }) {
		return nil
	}
	for n := range d.plan.Numbers {
		d.pending.Add(row.AppendInt(nil, int64(n)), nil, 1)
	}
	for _, feed := range d.plan.Feeds {
		if err := evaluateJoin(feed, d.store, d.receive); err != nil {
			return err
		}
	}
	if d.plan.Aggregate != nil && d.keyWidth == 0 && d.pending.Added() == 0 {
		// Without GROUP BY, even no rows give a row.
		if err := d.operator.begin(nil, state.Never); err != nil {
			return d.explain(err)
		}
		if err := d.operator.end(&d.staged); err != nil {
			return d.explain(err)
		}
		return d.flush(false)
	}
	return d.drain(false)
}

// drain applies what the feeds have sent, in chunks, since there may be more than fits in memory.
func (d *derived) drain(live bool) error {
	if d.pending.Added() == 0 {
		return nil
	}
	open, count := false, 0
	err := d.pending.Drain(func(item []byte, weight int64) (err error) {
		if count++; count%spillItems == 0 {
			if err := d.store.Spill(); err != nil {
				return err
			}
		}
		if d.operator == nil {
			if d.staged.Add(item, nil, weight); d.staged.Size() > chunkBytes && !d.plan.Copies[0].Small {
				return d.flush(live)
			}
			return nil
		}
		if !open || !bytes.HasPrefix(item, d.key) {
			if err := d.nextGroup(open, item, live); err != nil {
				return err
			}
			open = true
		}
		if err := d.operator.take(item[len(d.key):], weight); err != nil {
			return d.explain(err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if open {
		if err := d.operator.end(&d.staged); err != nil {
			return d.explain(err)
		}
	}
	return d.flush(live)
}

func (d *derived) nextGroup(open bool, item []byte, live bool) error {
	if open {
		if err := d.operator.end(&d.staged); err != nil {
			return d.explain(err)
		}
		if d.staged.Size() > chunkBytes && (d.wholeWidth == 0 || !bytes.HasPrefix(item, row.Prefix(d.key, d.wholeWidth))) {
			if err := d.flush(live); err != nil {
				return err
			}
		}
	}
	d.key = append(d.key[:0], row.Prefix(item, d.keyWidth)...)
	date, err := d.dater.of(d.key)
	if err == nil {
		err = d.operator.begin(d.key, date)
	}
	if err != nil {
		return d.explain(err)
	}
	return nil
}

// appendSorted appends an entry that orders by a sort key, and then by a value.
func appendSorted(dst, sortKey, value []byte) []byte {
	return binary.BigEndian.AppendUint32(append(append(dst, sortKey...), value...), uint32(len(sortKey)))
}

func splitSorted(entry []byte) (sortKey, value []byte) {
	end := len(entry) - 4
	length := binary.BigEndian.Uint32(entry[end:])
	return entry[:length], entry[length:end]
}
