package state

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Queue is a list of values in numbered groups. An appended value is sure to be stored and
// readable after the next Commit, but may be so before it: the owner keeps the number of its
// last committed group in the commit's meta, and truncates to it after opening.
type Queue struct {
	store *Store
	name  string
	parts uint64
}

// maxPending is how much of a commit's queue writes is held in memory.
const maxPending = 1 << 20

// Queue returns the queue of that name.
func (s *Store) Queue(name string) *Queue { return &Queue{store: s, name: name} }

func (q *Queue) key(group uint64) []byte { return namedKey(spaceQueue, q.name, group) }

// Append adds a value that is not empty to a group, which must be the last one or a later one.
func (q *Queue) Append(group uint64, value []byte) error {
	q.parts++
	key := binary.BigEndian.AppendUint64(q.key(group), q.parts)
	stored, err := q.store.large.put(key, value)
	if err != nil {
		return err
	}
	if err := q.store.pending.Set(key, stored, nil); err != nil {
		return err
	}
	if q.store.pending.Len() > maxPending {
		return q.store.applyPending(pebble.NoSync)
	}
	return nil
}

// Truncate removes the groups after last.
func (q *Queue) Truncate(last uint64) error { return q.remove(q.key(last+1), q.key(math.MaxUint64)) }

// Trim removes the groups up to and including last, at once.
func (q *Queue) Trim(last uint64) error { return q.remove(q.key(0), q.key(last+1)) }

func (q *Queue) remove(lower, upper []byte) error {
	// A crash must not bring back a key whose file is gone.
	if err := q.store.db.DeleteRange(lower, upper, &pebble.WriteOptions{Sync: len(q.store.large.between(lower, upper)) > 0}); err != nil {
		return err
	}
	return q.store.large.remove(lower, upper)
}

var readingRooms = sync.Pool{New: func() any { return new([]byte) }}

// Read visits the values of groups first to last in order, from any goroutine.
// A value is valid only during its visit. One that is trimmed meanwhile may be left out.
func (q *Queue) Read(first, last uint64, visit func(group uint64, value []byte) error) error {
	room := readingRooms.Get().(*[]byte)
	defer readingRooms.Put(room)
	return q.store.each(q.key(first), q.key(last+1), func(key, stored []byte) error {
		value, err := q.store.large.get(*room, key, stored)
		if len(stored) == 0 && cap(value) <= 2*maxPending {
			*room = value
		}
		switch {
		case err != nil && lacks(q.store.db, key):
			return nil
		case err != nil:
			return unreadable(q.store.dir, err)
		}
		return visit(binary.BigEndian.Uint64(key[len(key)-16:]), value)
	})
}
