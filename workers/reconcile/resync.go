package reconcile

import (
	"context"
	"errors"
	"time"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
)

// Tally counts the rows of a resync.
type Tally struct {
	// Held is what the sink had, without the deleted rows that it keeps.
	Held    int64 `json:"held"`
	Written int64 `json:"written"`
	// Deleted includes those that are only marked as such.
	Deleted int64 `json:"deleted"`
	// Spared are left although the view lacks them.
	Spared int64 `json:"spared,omitempty"`
}

// DeleteLimit is passed by deleting both over Rows and over this Share of the sink.
type DeleteLimit struct {
	Rows  int64
	Share float64
}

// PassedBy reports whether a resync deletes too much. A nil limit allows everything.
func (l *DeleteLimit) PassedBy(tally Tally) bool {
	return l != nil && tally.Deleted > l.Rows && float64(tally.Deleted) > l.Share*float64(tally.Held)
}

// Resync gives write the records that make the sink hold exactly these rows, and a tally in which
// all deletes are counted already. With spare it takes no row away.
func Resync(ctx context.Context, t Target, rows Rows, spare bool, store *state.Store, write func(Tally, Records) error) (tally Tally, err error) {
	c, found := t.compare(store.Scratch()), store.Scratch()
	defer func() { err = errors.Join(err, c.scratch.Reset(), found.Reset()) }()
	if err := c.add(held, t.Sink.Scan(ctx, nil), nil); err != nil {
		return tally, err
	}
	if c.scratch.Added() == 0 {
		err := write(tally, t.records(func(yield func([]byte, int64) error) error {
			return rows(func(packed []byte, weight int64) error {
				tally.Written += weight
				return yield(packed, weight)
			})
		}))
		return tally, err
	}
	if err := c.add(wanted, t.records(rows), nil); err != nil {
		return tally, err
	}
	if tally, err = t.setAside(c, spare, found); err != nil {
		return tally, err
	}
	out := NewEncoder(t.Sink, t.Layout)
	return tally, write(tally, out.Stream(func() error {
		return found.Drain(func(item []byte, weight int64) error {
			key, rest := row.Next(item)
			before, value := row.Next(rest)
			return out.Record(connectors.Record{Key: key, Value: value, Weight: weight, Before: before})
		})
	}))
}

// setAside counts the differences and keeps them in found, so that none is written before all are known.
func (t Target) setAside(c *comparison, spare bool, found *state.Scratch) (tally Tally, err error) {
	mark, before := t.marker(time.Now()), t.Sink.Traits().Before
	var head []byte
	err = c.drain(func(key []byte, want, have holding) error {
		if c.isHistory(want, have) {
			return nil
		}
		if tally.Held += have.count; want.equal(have) {
			return nil
		}
		r := t.difference(key, want, have, before)
		switch {
		case r.Weight > 0:
			tally.Written += r.Weight
		case spare:
			tally.Spared -= r.Weight
			return nil
		default:
			tally.Deleted -= r.Weight
			r = mark(r)
		}
		head = row.AppendField(row.AppendBytes(head[:0], r.Key), r.Before)
		found.Add(head, r.Value, r.Weight)
		return nil
	})
	return tally, err
}

// Amend gives write those of a keyed sink's records that would change it, with what each replaces.
func Amend(ctx context.Context, t Target, records Records, scratch *state.Scratch, write func(Records) error) (err error) {
	defer func() { err = errors.Join(err, scratch.Reset()) }()
	c := t.compare(scratch)
	if err := c.add(held, t.Sink.Scan(ctx, nil), nil); err != nil {
		return err
	}
	if err := c.add(wanted, records, nil); err != nil {
		return err
	}
	out, before := NewEncoder(t.Sink, t.Layout), t.Sink.Traits().Before
	return write(out.Stream(func() error {
		return c.drain(func(key []byte, want, have holding) error {
			if want.equal(have) || want.count == 0 || want.count < 0 && have.count == 0 {
				return nil
			}
			return out.Record(t.difference(key, want, have, before))
		})
	}))
}

// difference returns the record that takes a key from have to want, and shares their memory.
func (t Target) difference(key []byte, want, have holding, before bool) connectors.Record {
	r := connectors.Record{Key: key, Value: want.value, Weight: 1}
	switch {
	case want.count <= 0:
		r.Value, r.Weight = have.value, -have.count
	case !t.Layout.Keyed():
		r.Weight = want.count - have.count
	}
	if before && t.Layout.Keyed() && have.count > 0 {
		r.Before = append([]byte{}, have.value...)
	}
	return r
}
