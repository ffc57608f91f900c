package pipeline

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/workers/reconcile"
)

// This file is `mode: keep_deleted`. An outbox turns a delete into an update of the key's last row,
// so all that follows it sees a view with one more column, from which no row leaves.
//
// Changes to one row cancel within an epoch, which would lose a row that came and went, or its last
// update. So such an outbox keeps each transaction's changes apart until the epoch is sealed.

// transactionBytes is the width of the number that follows the key in an open epoch's items.
const transactionBytes = 8

// spansTransactions reports whether Changes[from:to] must not be applied as one step.
func (t *Task) spansTransactions(batch *connectors.Batch, from, to int) bool {
	next, _ := slices.BinarySearch(batch.Ends, from+1)
	return next < len(batch.Ends) && batch.Ends[next] < to &&
		slices.ContainsFunc(t.boxes, func(box *outbox) bool { return box.Layout.KeepDeleted })
}

// advanceSingly is advance, one transaction at a time.
func (t *Task) advanceSingly(f *feed, batch *connectors.Batch, from, to int) error {
	for from < to {
		if t.between() {
			if t.endTransaction(); t.load() >= epochLoad {
				if err := t.seal(); err != nil {
					return err
				}
			}
		}
		end := to
		if next, _ := slices.BinarySearch(batch.Ends, from+1); next < len(batch.Ends) {
			end = min(batch.Ends[next], to)
		}
		if err := t.advance(f, batch, from, end); err != nil {
			return err
		}
		from = end
	}
	return nil
}

func (t *Task) endTransaction() {
	for _, box := range t.boxes {
		box.transaction++
	}
}

// addApart takes a change, whose key is in o.key.
func (o *outbox) addApart(packed []byte, weight int64) {
	o.key = binary.BigEndian.AppendUint64(o.key, o.transaction)
	o.open.Add(o.key, packed, weight)
}

// sourceTime is the latest that any of the view's sources has reached.
func (o *outbox) sourceTime() (latest time.Time) {
	for _, f := range o.feeds {
		if f.mark.Through.After(latest) {
			latest = f.mark.Through
		}
	}
	if latest.IsZero() {
		return time.Now()
	}
	return latest
}

// keyStory follows one key through the transactions of an epoch.
type keyStory struct {
	started bool
	key     []byte
	// first and last are the transactions that changed it.
	first, last uint64
	// before is the row that the first took away. left and came are those of the last. An empty row is none.
	before, left, came []byte
}

func (s *keyStory) add(key []byte, transaction uint64, packed []byte, weight int64) error {
	if !s.started || transaction != s.last {
		s.last, s.left, s.came = transaction, s.left[:0], s.came[:0]
	}
	if !s.started {
		s.started, s.key, s.first, s.before = true, append(s.key[:0], key...), transaction, s.before[:0]
	}
	switch {
	case weight > 1 || weight > 0 && len(s.came) > 0:
		return errRepeatedKey
	case weight > 0:
		s.came = append(s.came, packed...)
	default:
		if s.left = append(s.left[:0], packed...); transaction == s.first {
			s.before = append(s.before[:0], packed...)
		}
	}
	return nil
}

// sealStories is sealKeys for a sink that keeps deleted rows.
func (o *outbox) sealStories() error {
	var story keyStory
	var r record
	at := o.sourceTime()
	finish := func() error {
		if !story.started || len(story.came) > 0 && bytes.Equal(story.came, story.before) {
			return nil
		}
		if r.weight, r.key, r.before = 1, story.key, nil; len(story.came) > 0 {
			r.packed = reconcile.AppendLiving(r.packed[:0], story.came)
		} else {
			r.packed = reconcile.AppendDeleted(r.packed[:0], story.left, at)
		}
		if o.traits.Before && len(story.before) > 0 {
			r.before = reconcile.AppendLiving(nil, story.before)
		}
		return o.write(r)
	}
	err := o.open.Drain(func(item []byte, weight int64) error {
		key := row.Prefix(item, len(o.Layout.Key))
		if !bytes.Equal(key, story.key) {
			if err := finish(); err != nil {
				return err
			}
			story.started = false
		}
		rest := item[len(key):]
		return story.add(key, binary.BigEndian.Uint64(rest), rest[transactionBytes:], weight)
	})
	if err != nil {
		return err
	}
	return finish()
}
