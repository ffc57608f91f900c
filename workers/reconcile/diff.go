// Package reconcile compares a sink with what it should hold, in bounded memory. Resync writes
// the differences, and verify reports them.
package reconcile

import (
	"bytes"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
)

// Target is a sink with the layout it was opened with.
type Target struct {
	Sink   connectors.Sink
	Layout connectors.Layout
}

// Rows calls yield with each packed row of a view.
type Rows func(yield func(packed []byte, weight int64) error) error

func (t Target) records(rows Rows) Records {
	encoder := NewEncoder(t.Sink, t.Layout)
	return encoder.Stream(func() error { return t.Widened(rows)(encoder.Row) })
}

// holding is what one side has under a key: count copies of value. Where it has several values,
// which no keyed sink should, they are counted together under the last.
type holding struct {
	value []byte
	count int64
}

func (h holding) equal(other holding) bool {
	return h.count == other.count && (h.count == 0 || bytes.Equal(h.value, other.value))
}

// The sides of a comparison.
const (
	wanted = iota
	held
)

// comparison sorts the records of both sides together by key.
type comparison struct {
	scratch *state.Scratch
	// repeats says that the sink's scan may give one record twice.
	repeats bool
	// history, unless nil, is the codec of a sink that keeps deleted rows.
	history connectors.Codec
	item    []byte
}

func (t Target) compare(scratch *state.Scratch) *comparison {
	c := &comparison{scratch: scratch, repeats: t.Sink.Traits().ScanRepeats}
	if t.Layout.KeepDeleted {
		c.history = t.Sink.NewCodec()
	}
	return c
}

// add takes one side's records, or only those whose key passes keep.
func (c *comparison) add(side byte, records Records, keep func(key []byte) bool) error {
	for chunk, err := range records {
		if err != nil {
			return err
		}
		for _, r := range chunk {
			if keep == nil || keep(r.Key) {
				c.item = append(row.AppendBytes(c.item[:0], r.Key), side)
				c.scratch.Add(c.item, r.Value, r.Weight)
			}
		}
	}
	return nil
}

// drain visits every key of either side. What it passes is valid only during the visit.
func (c *comparison) drain(visit func(key []byte, want, have holding) error) error {
	var key []byte
	var sides [2]holding
	finish := func() error {
		if sides[wanted].count == 0 && sides[held].count == 0 {
			return nil
		}
		if c.repeats {
			sides[held].count = min(sides[held].count, 1)
		}
		err := visit(key, sides[wanted], sides[held])
		sides[wanted].count, sides[held].count = 0, 0
		return err
	}
	err := c.scratch.Drain(func(item []byte, weight int64) error {
		itemKey, rest := row.Next(item)
		if !bytes.Equal(itemKey, key) {
			if err := finish(); err != nil {
				return err
			}
			key = append(key[:0], itemKey...)
		}
		side := &sides[rest[0]]
		side.value, side.count = append(side.value[:0], rest[1:]...), side.count+weight
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}
