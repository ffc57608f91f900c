package state

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
)

// run is an immutable sorted list of entries, in a file of its own.
type run struct {
	store *Store
	id    uint64
	refs  atomic.Int32
	// busy says that a merge is reading it. Only the store's goroutine looks.
	busy bool
	file *os.File
	// kept says that the file is durable. It is set under the folder's lock.
	kept bool
	// offsets has where each block starts in the file, and where the last ends.
	offsets []int64

	runTotals
	// Block i's fence is a shortest string above all items before the block and not above any in it.
	fences     []byte
	fenceEnds  []uint32
	fenceLeads []uint64
	blocks     []atomic.Pointer[block]
	filter     filter
}

// runTotals opens a run's summary.
type runTotals struct {
	Bytes, Entries, Negatives int64
	FirstLead, LastLead       uint64
	// Latest is the greatest date of its items.
	Latest int64
}

func (r *run) fence(i int) []byte { return r.fences[r.fenceEnds[i]:r.fenceEnds[i+1]] }

// cached returns a block, indexed for look-ups.
func (r *run) cached(number int) (*block, error) {
	slot := &r.blocks[number]
	if b := slot.Load(); b != nil {
		if !b.used.Load() {
			b.used.Store(true)
		}
		return b, nil
	}
	data, err := r.read(number)
	if err != nil {
		return nil, err
	}
	b := indexBlock(data)
	r.store.cache.admit(slot, b)
	return b, nil
}

// writeRun stores what remains of a cursor's pass. It returns nil for no entries.
func (s *Store) writeRun(ctx context.Context, from *Cursor, filtered bool) (*run, error) {
	if !from.Next() {
		return nil, from.Err()
	}
	var f filter
	if filtered {
		f = s.cache.newFilter(from.entries())
	}
	id := s.runs.nextID()
	err := s.runs.write(id, func(w *runWriter) error { return writeBlocks(ctx, w, from, f) })
	var written *run
	if err == nil {
		written, err = s.openRun(id)
	}
	if err != nil {
		s.cache.freeFilter(f)
		return nil, err
	}
	written.filter = f
	return written, nil
}

func writeBlocks(ctx context.Context, w *runWriter, from *Cursor, f filter) error {
	totals := runTotals{FirstLead: lead(from.item), Latest: Always}
	var fence, next []byte
	for more := true; more; fence, next = next, fence {
		if err := ctx.Err(); err != nil {
			return err
		}
		data, lastStart := w.pending, 0
		for ; more && len(data)-w.start < blockSize; more = from.Next() {
			data = appendEntryHead(data, len(from.item), from.Weight())
			lastStart, data = len(data), append(data, from.item...)
			f.add(from.Item())
			totals.Entries++
			totals.Latest = max(totals.Latest, from.dating.of(from.item))
			if from.Weight() < 0 {
				totals.Negatives++
			}
		}
		last := data[lastStart:]
		if totals.Bytes, totals.LastLead = totals.Bytes+int64(len(data)-w.start), lead(last); more {
			next = append(next[:0], startOf(separator(last, from.item))...)
		}
		w.pending = data
		if err := w.endBlock(fence); err != nil {
			return err
		}
	}
	return errors.Join(from.Err(), w.end(totals))
}

// separator returns the shortest prefix of next that is above the smaller previous.
func separator(previous, next []byte) []byte { return next[:sharedLength(previous, next)+1] }

func retain(runs []*run) []*run {
	for _, r := range runs {
		r.refs.Add(1)
	}
	return runs
}

func release(runs []*run) error {
	var errs []error
	for _, r := range runs {
		if r.refs.Add(-1) == 0 {
			r.store.cache.forget(r.blocks)
			r.store.cache.freeFilter(r.filter)
			errs = append(errs, r.store.runs.remove(r))
		}
	}
	return errors.Join(errs...)
}
