package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// maxBuffer keeps the pause for sorting one set's buffer to tens of milliseconds.
const maxBuffer = 4 << 20

// Set maps items to weights. An item of weight zero is not in it.
type Set struct {
	store  *Store
	name   string
	buffer buffer
	runs   []*run
	// logged counts the bytes of the buffer that are in its log, and logRecords the log's length.
	logged     int
	logRecords uint64
	logStale   bool
	// wasted is the cost of the seeks that one merged run would have saved.
	wasted              int64
	dating              dating
	filtered, discarded bool
}

// Add adds weight to the item key+rest. No key of a set may be a proper prefix of another.
// A Cursor's results are undefined after an Add, until its next Seek or Scan.
func (s *Set) Add(key, rest []byte, weight int64) { s.buffer.add(key, rest, weight) }

// Cursor returns a reusable reader. The store's Spill and Commit end its current pass.
func (s *Set) Cursor() *Cursor { return &Cursor{set: s} }

// Clear empties the set.
func (s *Set) Clear() {
	s.store.retired = append(s.store.retired, s.runs...)
	s.runs, s.dating.floor = nil, Always
	s.dropBuffer()
}

var sortingRooms = sync.Pool{New: func() any { return new([]entry) }}

// flush turns the buffer into a run.
func (s *Set) flush() error {
	if s.buffer.size() == 0 {
		return nil
	}
	cursor, entries := Cursor{set: s}, sortingRooms.Get().(*[]entry)
	defer sortingRooms.Put(entries)
	*entries = s.buffer.sorted((*entries)[:0])
	cursor.scan(nil, *entries, s.dating)
	written, err := s.store.writeRun(s.store.merging, &cursor, s.filtered)
	if written != nil {
		s.runs = append(s.runs, written)
	}
	s.buffer.reset()
	s.logged = 0
	return err
}

func (s *Set) flushDurable() error {
	err := s.flush()
	s.logStale, s.store.reshaped = true, true
	return err
}

func (s *Set) dropBuffer() {
	s.buffer = buffer{}
	s.logged, s.logStale, s.store.reshaped = 0, true, true
}

// namedKey is the key of record number n under a name.
func namedKey(space byte, name string, n uint64) []byte {
	key := append(binary.AppendUvarint([]byte{space}, uint64(len(name))), name...)
	return binary.BigEndian.AppendUint64(key, n)
}

// log adds to batch what makes the buffer durable.
func (s *Set) log(batch *pebble.Batch) error {
	// A tail this large is cheaper to write once, as a run.
	if s.buffer.size()-s.logged > maxBuffer/2 {
		if err := s.flushDurable(); err != nil {
			return err
		}
	}
	if s.logStale && s.logRecords > 0 {
		stale := pebble.KeyRange{Start: namedKey(spaceLog, s.name, 0), End: namedKey(spaceLog, s.name, s.logRecords)}
		if err := batch.DeleteRange(stale.Start, stale.End, nil); err != nil {
			return err
		}
		s.store.staleLogs = append(s.store.staleLogs, stale)
	}
	s.logStale = false
	tail := s.buffer.data[s.logged:]
	if len(tail) == 0 {
		return nil
	}
	key := namedKey(spaceLog, s.name, s.logRecords)
	s.logged, s.logRecords = s.buffer.size(), s.logRecords+1
	stored, err := s.store.large.put(key, tail)
	if err != nil {
		return fmt.Errorf("writing state: %w", err)
	}
	return batch.Set(key, stored, nil)
}

func (s *Set) recover(ids []uint64) error {
	for _, id := range ids {
		r, err := s.store.openRun(id)
		if err != nil {
			return err
		}
		s.runs = append(s.runs, r)
	}
	return s.store.each(namedKey(spaceLog, s.name, 0), namedKey(spaceLog, s.name, math.MaxUint64), func(key, stored []byte) error {
		value, err := s.store.large.get(nil, key, stored)
		s.buffer.data = append(s.buffer.data, value...)
		s.logged, s.logRecords = s.buffer.size(), binary.BigEndian.Uint64(key[len(key)-8:])+1
		return err
	})
}

// Frozen is the store's sets as they were at one moment. It serves one goroutine, which need
// not be the store's.
type Frozen struct{ sets map[string]*Set }

// Freeze captures the sets as they are. The result must be closed.
func (s *Store) Freeze() (*Frozen, error) {
	for _, set := range s.sets {
		if err := set.flushDurable(); err != nil {
			return nil, err
		}
	}
	frozen := &Frozen{sets: map[string]*Set{}}
	for name, set := range s.sets {
		frozen.sets[name] = &Set{store: s, runs: retain(slices.Clone(set.runs)), dating: set.dating}
	}
	return frozen, nil
}

// Set returns a set for reading only.
func (f *Frozen) Set(name string) *Set {
	if f.sets[name] == nil {
		f.sets[name] = &Set{}
	}
	return f.sets[name]
}

// Close lets go of the files.
func (f *Frozen) Close() error {
	var errs []error
	for _, set := range f.sets {
		errs = append(errs, release(set.runs))
	}
	f.sets = nil
	return errors.Join(errs...)
}
