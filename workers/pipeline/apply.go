package pipeline

import (
	"slices"
	"time"

	"millrace/connectors"
)

// An outbox's load is its open epoch's share of what the sink can write at once. An epoch ends
// at epochLoad, and only a single transaction may take it past splitLoad. A write adds less than
// another epochLoad of earlier epochs, so a transaction of up to 0.4 is always seen whole.
const (
	epochLoad = 0.1
	splitLoad = 0.5
)

func (t *Task) load() (highest float64) {
	for _, box := range t.boxes {
		highest = max(highest, box.load())
	}
	return highest
}

func (t *Task) apply(f *feed, batch *connectors.Batch) error {
	e := &t.epochs
	if err := t.reject(f, batch.Rejected); err != nil {
		return err
	}
	if e.changes == 0 && !e.due && t.load() == 0 {
		// Rows that were read again and found unchanged leave no commit to clear this.
		e.oldest = time.Time{}
	}
	if e.oldest.IsZero() && len(batch.Changes)+len(batch.Orphans)+len(batch.Clear) > 0 {
		e.oldest = batch.Oldest
	}
	t.keepNotes(f, batch.Notes)
	if err := t.turnCopies(f, batch); err != nil {
		return err
	}
	before, from := e.changes, 0
	for _, orphan := range batch.Orphans {
		if err := t.advance(f, batch, from, orphan.At); err != nil {
			return err
		}
		if err := t.cascade(f, orphan); err != nil {
			return err
		}
		from = orphan.At
	}
	if err := t.advance(f, batch, from, len(batch.Changes)); err != nil {
		return err
	}
	if err := t.count(f, batch); err != nil {
		return err
	}
	if f.open = batch.Position == ""; !f.open {
		e.moved = e.moved || batch.Position != f.mark.Position || batch.Watermark.After(f.mark.Watermark)
		if f.topic != nil && f.mark.Position == "" {
			// The start may depend on when it is asked for.
			if e.due = true; len(batch.Changes) == 0 {
				f.mark.Origin = batch.Position
			}
		}
		if f.mark.advance(batch); f.stream {
			t.engine.Advance(f.tables[0], f.mark.Watermark)
		}
		if batch.CaughtUp || f.covers(batch.Position, f.mark.Reread) {
			f.mark.Reread = ""
		}
	}
	f.caughtUp, f.appliedAt = batch.CaughtUp, time.Now()
	t.noteBatch(f, batch, e.changes-before)
	return t.store.Spill()
}

func (m *sourceMark) advance(batch *connectors.Batch) {
	m.Position, m.Exact, m.Partial = batch.Position, batch.Mode.Live(), m.Partial || batch.Partial
	if !batch.Through.IsZero() {
		m.Through = batch.Through
	}
	if batch.Watermark.After(m.Watermark) {
		m.Watermark = batch.Watermark
	}
}

// advance applies Changes[from:to], as one step unless that would make an epoch too large.
func (t *Task) advance(f *feed, batch *connectors.Batch, from, to int) error {
	if from == to {
		return nil
	}
	changes := batch.Changes[from:to]
	if !batch.Mode.Live() {
		return t.gather(f, changes, batch.Mode == connectors.Overlay)
	}
	if batch.Mode == connectors.Upsert {
		return t.upsert(f, changes)
	}
	if t.spansTransactions(batch, from, to) {
		return t.advanceSingly(f, batch, from, to)
	}
	count, err := t.step(f, changes, 1)
	if err != nil {
		return err
	}
	t.epochs.changes += count
	first, _ := slices.BinarySearch(batch.Ends, from+1)
	last, endsWhole := slices.BinarySearch(batch.Ends, to)
	if first < last && slices.ContainsFunc(t.boxes, (*outbox).overfull) {
		// How far a change fans out is known only once it is tried. Take the step back, and
		// go one transaction at a time.
		if _, err := t.step(f, changes, -1); err != nil {
			return err
		}
		for _, end := range append(slices.Clone(batch.Ends[first:last]), to) {
			if t.between() && t.load() >= epochLoad {
				if err := t.seal(); err != nil {
					return err
				}
			}
			if _, err := t.step(f, batch.Changes[from:end], 1); err != nil {
				return err
			}
			from, f.open = end, false
		}
	}
	f.open = !endsWhole
	return nil
}

func (t *Task) step(f *feed, changes connectors.Changes, sign int64) (count int, err error) {
	for change := range changes.All() {
		t.engine.Stage(f.tables[change.Table], change.Row, sign*change.Weight)
		count++
	}
	return count, t.engine.Step()
}

// upsert is never taken back, since it does not know the rows that it replaced.
func (t *Task) upsert(f *feed, changes connectors.Changes) error {
	for change := range changes.All() {
		changed, err := t.engine.Upsert(f.tables[change.Table], change.Row, change.Weight)
		if err != nil {
			return err
		}
		// A topic's record is news even if it changes nothing; a row that is read again is not.
		if changed || f.topic != nil {
			t.epochs.changes++
		}
	}
	return t.engine.Step()
}
