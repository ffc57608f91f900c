package engine

import (
	"bytes"
	"encoding/binary"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// relation writes a stored collection of rows. An index item is the index key followed by the
// row's identity: its key, or the whole row where there is none.
type relation struct {
	plan    *plan.Relation
	rows    *state.Set
	cursor  *state.Cursor
	indexes []*index
	dater   *dater
	fields  [][]byte
	held    []byte
	// unexpired is the part of a batch that is not below the floor.
	unexpired state.Delta
}

type index struct {
	plan *plan.Index
	set  *state.Set
	key  *keyMaker
	// previous is the key of the row before, which an update often cancels.
	previous []byte
	item     []byte
}

// An ordered index's items lie under all but the last field of their key, and go on with orderWidth bytes.
const orderWidth = 8

func appendOrder(dst []byte, v int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(v)^1<<63)
}

func orderOf(item []byte) int64 { return int64(binary.BigEndian.Uint64(item) ^ 1<<63) }

// keyMaker computes look-up keys into one reused buffer.
type keyMaker struct {
	pack   func(dst []byte, fields [][]byte) ([]byte, error)
	buffer []byte
}

func newKeyMaker(key []*expr.Expr) *keyMaker { return &keyMaker{pack: expr.CompileRow(key)} }

// of returns the key, or nil if any part of it is NULL, since that equals nothing.
func (k *keyMaker) of(fields [][]byte) (key []byte, err error) {
	if k.buffer, err = k.pack(k.buffer[:0], fields); err != nil {
		return nil, err
	}
	for rest := k.buffer; len(rest) > 0; {
		var field []byte
		if field, rest = row.Next(rest); field == nil {
			return nil, nil
		}
	}
	return k.buffer, nil
}

func newRelation(planned *plan.Relation, sets Sets) *relation {
	r := &relation{plan: planned, rows: sets.Set(planned.ID), dater: newDater(planned.Expiry), fields: make([][]byte, planned.Width)}
	r.cursor = r.rows.Cursor()
	for _, ix := range planned.Indexes {
		r.indexes = append(r.indexes, &index{plan: ix, set: sets.Set(ix.ID), key: newKeyMaker(ix.Key)})
	}
	return r
}

func (r *relation) sets() []*state.Set {
	sets := []*state.Set{r.rows}
	for _, ix := range r.indexes {
		sets = append(sets, ix.set)
	}
	return sets
}

func (r *relation) empty() {
	for _, set := range r.sets() {
		set.Clear()
	}
}

func (r *relation) identity(packed []byte) []byte {
	if r.plan.KeyWidth == 0 {
		return packed
	}
	return row.Prefix(packed, r.plan.KeyWidth)
}

// current leaves out the changes that would be forgotten at once, so that nothing is ever
// computed from a row that cannot be found again.
func (r *relation) current(changes *state.Delta) (*state.Delta, error) {
	if r.dater == nil {
		return changes, nil
	}
	r.unexpired.Reset()
	for i := range changes.Len() {
		packed, weight := changes.At(i)
		date, err := r.dater.of(packed)
		if err != nil {
			return nil, err
		}
		if !r.rows.Expired(date) {
			r.unexpired.Add(packed, nil, weight)
		}
	}
	r.unexpired.List()
	return &r.unexpired, nil
}

func (r *relation) add(packed []byte, weight int64) error {
	date, err := r.dater.of(packed)
	if err != nil || !r.plan.Stored {
		return err
	}
	identity := r.identity(packed)
	if r.plan.Small {
		r.rows.AddAt(date, nil, packed, weight)
	} else {
		r.rows.AddAt(date, identity, packed[len(identity):], weight)
	}
	if len(r.indexes) > 0 {
		row.Split(r.fields, packed)
	}
	for _, ix := range r.indexes {
		key, err := ix.key.of(r.fields)
		if err != nil {
			return err
		}
		ix.add(date, key, identity, weight)
	}
	return nil
}

func (ix *index) add(date int64, key, identity []byte, weight int64) {
	switch {
	case len(key) == 0:
	case ix.plan.Ordered:
		prefix := row.Prefix(key, len(ix.plan.Key)-1)
		field, _ := row.Next(key[len(prefix):])
		ix.item = append(appendOrder(ix.item[:0], row.Int64(field)), identity...)
		ix.set.AddAt(date, prefix, ix.item, weight)
	default:
		ix.set.AddAt(date, key, identity, weight)
	}
}

// update swaps one version of an undated row for another, leaving alone the indexes whose keys stay.
// The first has the given weight and the second its opposite.
func (r *relation) update(identity, first, second []byte, weight int64) error {
	r.rows.Add(identity, first[len(identity):], weight)
	r.rows.Add(identity, second[len(identity):], -weight)
	if len(r.indexes) == 0 {
		return nil
	}
	row.Split(r.fields, first)
	for _, ix := range r.indexes {
		key, err := ix.key.of(r.fields)
		if err != nil {
			return err
		}
		ix.previous = append(ix.previous[:0], key...)
	}
	row.Split(r.fields, second)
	for _, ix := range r.indexes {
		key, err := ix.key.of(r.fields)
		if err != nil {
			return err
		}
		if !bytes.Equal(key, ix.previous) {
			ix.add(state.Never, ix.previous, identity, weight)
			ix.add(state.Never, key, identity, -weight)
		}
	}
	return nil
}

// apply stores a sorted batch, in which the two halves of an update are neighbours.
func (r *relation) apply(changes *state.Delta) error {
	plain := r.dater == nil && !r.plan.Small
	for i := 0; i < changes.Len() && r.plan.Stored; i++ {
		packed, weight := changes.At(i)
		var next []byte
		if plain && i+1 < changes.Len() {
			if following, opposite := changes.At(i + 1); opposite == -weight {
				next = following
			}
		}
		var err error
		if identity := r.identity(packed); bytes.HasPrefix(next, identity) {
			err = r.update(identity, packed, next, weight)
			i++
		} else {
			err = r.add(packed, weight)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *relation) replace(packed []byte, weight int64) error {
	if r.cursor.Seek(r.identity(packed)); r.cursor.Next() {
		r.held = append(r.held[:0], r.cursor.Item()...)
		if err := r.add(r.held, -r.cursor.Weight()); err != nil {
			return err
		}
	}
	if err := r.cursor.Err(); err != nil || weight < 0 {
		return err
	}
	return r.add(packed, weight)
}
