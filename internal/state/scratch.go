package state

import (
	"slices"
	"sync"
)

// scratchFanIn is wider than a durable set's, since a Scratch is read only once.
const scratchFanIn = 64

// Scratch sorts items and sums their weights, in bounded memory however many there are.
// It is never durable. It serves one goroutine, which need not be the store's.
type Scratch struct {
	set Set
	// room is nil while the Scratch is empty.
	room  *scratchRoom
	limit int
	added int
	err   error
}

// scratchRoom is lent from the first Add until Reset, so that an idle Scratch holds nothing and a busy one does not grow anew.
type scratchRoom struct {
	data   []byte
	cursor Cursor
}

var scratchRooms = sync.Pool{New: func() any { return new(scratchRoom) }}

// Scratch returns an empty one. Reset it when done, to free its files.
func (s *Store) Scratch() *Scratch {
	return &Scratch{set: Set{store: s}, limit: min(s.bufferLimit/2, maxBuffer)}
}

// Add adds weight to the item key+rest. A failure to spill is reported by Drain.
func (s *Scratch) Add(key, rest []byte, weight int64) {
	if s.err != nil {
		return
	}
	if s.added++; s.room == nil {
		s.room = scratchRooms.Get().(*scratchRoom)
		s.set.buffer.data = s.room.data
	}
	s.set.Add(key, rest, weight)
	if s.set.buffer.size() > s.limit {
		s.err = s.spill()
	}
}

func (s *Scratch) spill() error {
	if err := s.set.flush(); err != nil {
		return err
	}
	inputs := fullTier(s.set.runs, scratchFanIn)
	if inputs == nil {
		return nil
	}
	output, err := s.set.store.mergeRuns(inputs, dating{}, false)
	if err != nil {
		return err
	}
	s.set.runs = slices.DeleteFunc(s.set.runs, func(r *run) bool { return slices.Contains(inputs, r) })
	if output != nil {
		s.set.runs = append(s.set.runs, output)
	}
	return release(inputs)
}

// Added counts the calls to Add since it was last empty.
func (s *Scratch) Added() int { return s.added }

// Drain visits the items in order and leaves the Scratch empty. An item is valid only during its visit.
func (s *Scratch) Drain(visit func(item []byte, weight int64) error) error {
	err := s.err
	if err == nil && s.added > 0 {
		cursor := &s.room.cursor
		cursor.set = &s.set
		for cursor.Scan(); err == nil && cursor.Next(); {
			err = visit(cursor.Item(), cursor.Weight())
		}
		if err == nil {
			err = cursor.Err()
		}
		cursor.leave()
	}
	if resetErr := s.Reset(); err == nil {
		return resetErr
	}
	return err
}

// Reset empties the Scratch.
func (s *Scratch) Reset() error {
	runs := s.set.runs
	if s.set.buffer.reset(); s.room != nil {
		s.room.data = s.set.buffer.data
		scratchRooms.Put(s.room)
	}
	s.set.buffer, s.set.runs, s.room, s.added, s.err = buffer{}, nil, nil, 0, nil
	return release(runs)
}
