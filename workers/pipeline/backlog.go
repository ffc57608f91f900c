package pipeline

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/workers/reconcile"
)

var errEnough = errors.New("enough has been read")

// headerAfter returns the header of the first of the epochs after one, up to last, or the zero one.
func (o *outbox) headerAfter(epoch, last uint64) (header epochHeader, err error) {
	err = o.queue.Read(epoch+1, last, func(_ uint64, value []byte) error {
		if value[0] != headerValue {
			return nil
		}
		return cmp.Or(json.Unmarshal(value, &header), errEnough)
	})
	return header, readFailure(err)
}

func readFailure(err error) error {
	if err == nil || errors.Is(err, errEnough) {
		return nil
	}
	return fmt.Errorf("reading the outbox: %w", err)
}

// oldestAfter returns the commit time of the first transaction in the epochs after one, up to last.
func (o *outbox) oldestAfter(epoch, last uint64) time.Time {
	// A queue that cannot be read stops the sink, which says more than its lag would.
	header, _ := o.headerAfter(epoch, last)
	return header.Oldest
}

// reach returns the cursor after as many of the epochs after one, up to last, as the sink can take at once.
func (o *outbox) reach(after, last uint64) (to connectors.Cursor, err error) {
	if !o.bounded() {
		after = last - 1
	}
	var header []byte
	var records, size int
	err = o.queue.Read(after+1, last, func(_ uint64, value []byte) error {
		if size += len(value); value[0] != headerValue {
			records += countRecords(value)
			return nil
		}
		if header = append(header[:0], value...); o.loadOf(records, size) >= epochLoad/2 {
			return errEnough
		}
		return nil
	})
	if err = readFailure(err); err == nil && header != nil {
		err = json.Unmarshal(header, &to)
	}
	to.Plan = o.plan
	return to, err
}

// each visits the records of the epochs after one, up to last, and returns their size in the queue.
func (o *outbox) each(after, last uint64, visit func(record) error) (size int, err error) {
	err = o.queue.Read(after+1, last, func(_ uint64, value []byte) error {
		if size += len(value); value[0] == headerValue {
			return nil
		}
		for rest := value[1:]; len(rest) > 0; {
			var r record
			r, rest = nextRecord(rest)
			if err := visit(r); err != nil {
				return err
			}
		}
		return nil
	})
	return size, err
}

// merger turns the records of any number of epochs into those of one write.
type merger struct {
	box     *outbox
	scratch *state.Scratch
	encoder *reconcile.Encoder
	prefix  []byte
	value   []byte
}

// add takes the next record. An append view's rows need no merging, and go straight on.
func (m *merger) add(r record) error {
	switch {
	case m.box.Layout.Keyed():
		// A key's latest record sorts first.
		m.prefix = binary.BigEndian.AppendUint64(append(m.prefix[:0], r.key...), math.MaxUint64-uint64(m.scratch.Added()))
		m.value = append(row.AppendField(m.value[:0], r.before), r.packed...)
		m.scratch.Add(m.prefix, m.value, r.weight)
		m.value = row.Reuse(m.value)
	case m.box.View.Append:
		return m.encoder.Row(r.packed, r.weight)
	default:
		m.scratch.Add(nil, r.packed, r.weight)
	}
	return nil
}

// drain encodes what add has held back. Without before, a key that came and went is still
// deleted, since an earlier write that broke off may have left it in the sink.
func (m *merger) drain(before bool) error {
	if !m.box.Layout.Keyed() {
		return m.scratch.Drain(m.encoder.Row)
	}
	var current keyChange
	finish := func() error {
		switch {
		case !current.started || before && bytes.Equal(current.before, current.packed):
			return nil
		case before:
			return m.encoder.Change(current.before, current.packed)
		case current.weight < 0:
			return m.encoder.Delete(current.key)
		}
		return m.encoder.Row(current.packed, 1)
	}
	err := m.scratch.Drain(func(item []byte, weight int64) error {
		key := row.Prefix(item, len(m.box.Layout.Key))
		earlier, packed := row.Next(item[len(key)+8:])
		if !current.isOf(key) {
			if err := finish(); err != nil {
				return err
			}
			if current.start(key); weight > 0 {
				current.put(packed)
			}
		}
		current.setBefore(earlier)
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}
