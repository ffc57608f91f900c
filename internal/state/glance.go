package state

import "slices"

// Glance is Freeze for some sets. It copies their buffers, and so writes nothing however often it is called.
func (s *Store) Glance(names ...string) *Frozen {
	frozen := &Frozen{sets: map[string]*Set{}}
	for _, name := range names {
		if set := s.sets[name]; set != nil && frozen.sets[name] == nil {
			frozen.sets[name] = &Set{store: s, runs: retain(slices.Clone(set.runs)), dating: set.dating, buffer: buffer{data: slices.Clone(set.buffer.data)}}
		}
	}
	return frozen
}

// Floor returns the date below which a dated set has forgotten its items.
func (s *Set) Floor() int64 { return s.dating.floor }
