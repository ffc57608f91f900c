package engine

import (
	"bytes"
	"cmp"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// ranker keeps each partition's leading entries in one set and the others in another, which is read
// only to fill a gap. It has no such set if rows never leave.
type ranker struct {
	plan       *plan.Rank
	kept, rest *state.Set
	cursor     *state.Cursor
	others     *state.Cursor

	group
	// old is what was kept, and next what will be. merged counts those of old that have been passed.
	old, next entries
	merged    int
	// full says that old reached the limit, so rest may have entries, all after it.
	full, changed bool
	places        places
	item          []byte
}

// entries is a sorted list of what appendSorted makes.
type entries struct {
	data    []byte
	ends    []int
	weights []int64
}

func (e *entries) reset() {
	e.data, e.ends, e.weights = e.data[:0], append(e.ends[:0], 0), e.weights[:0]
}

func (e *entries) add(entry []byte, weight int64) {
	e.data = append(e.data, entry...)
	e.ends, e.weights = append(e.ends, len(e.data)), append(e.weights, weight)
}

func (e *entries) at(i int) ([]byte, int64) { return e.data[e.ends[i]:e.ends[i+1]], e.weights[i] }

// places gives out ranks to a partition's entries, in order.
type places struct {
	plan *plan.Rank
	// rows counts those ranked so far. The last of them has sortKey and rank.
	rows, rank int64
	sortKey    []byte
	packed     []byte
}

func (p *places) reset() { p.rows, p.rank = 0, 0 }

// following is the rank of an entry that ties with none so far.
func (p *places) following() int64 {
	if p.plan.Kind == plan.DenseRank {
		return p.rank + 1
	}
	return p.rows + 1
}

func (p *places) full() bool { return p.following() > p.plan.Limit }

// admit ranks an entry, and reports whether its first row is within the limit.
func (p *places) admit(entry []byte, weight int64) bool {
	sortKey, _ := splitSorted(entry)
	if p.plan.Kind == plan.RowNumber || p.rows == 0 || !bytes.Equal(sortKey, p.sortKey) {
		if p.full() {
			return false
		}
		p.rank, p.sortKey = p.following(), append(p.sortKey[:0], sortKey...)
	}
	p.rows += weight
	return true
}

// show admits a kept entry, and emits its rows.
func (p *places) show(entry []byte, weight int64, emit Emit) error {
	p.admit(entry, weight)
	_, fields := splitSorted(entry)
	numbered := p.plan.Kind == plan.RowNumber
	if numbered {
		weight = min(weight, p.plan.Limit-p.rank+1)
	}
	if !p.plan.Shown {
		return emit(fields, weight)
	}
	ranks := int64(1)
	if numbered {
		ranks, weight = weight, 1
	}
	for i := range ranks {
		p.packed = row.AppendInt(append(p.packed[:0], fields...), p.rank+i)
		if err := emit(p.packed, weight); err != nil {
			return err
		}
	}
	return nil
}

func newRanker(planned *plan.Derived, sets Sets) *ranker {
	r := &ranker{plan: planned.Rank, kept: sets.Set(planned.ID), places: places{plan: planned.Rank}}
	r.cursor = r.kept.Cursor()
	if !planned.Append {
		r.rest = sets.Set(planned.ID + "/rest")
		r.others = r.rest.Cursor()
	}
	return r
}

func (r *ranker) sets() []*state.Set {
	if r.rest == nil {
		return []*state.Set{r.kept}
	}
	return []*state.Set{r.kept, r.rest}
}

func (r *ranker) sortable(dst, packed []byte) []byte {
	key := row.Prefix(packed, r.plan.PartitionWidth)
	sortKey, fields := row.Next(packed[len(key):])
	return appendSorted(append(dst, key...), sortKey, fields)
}

func (r *ranker) begin(key []byte, date int64) error {
	r.group, r.merged, r.changed = group{key: key, date: date}, 0, false
	r.old.reset()
	r.next.reset()
	r.places.reset()
	for r.cursor.Seek(key); r.cursor.Next(); {
		entry := r.cursor.Item()[len(key):]
		r.old.add(entry, r.cursor.Weight())
		r.places.admit(entry, r.cursor.Weight())
	}
	r.full = r.places.full()
	r.places.reset()
	return r.cursor.Err()
}

// beyond reports whether an entry lies where rest's do.
func (r *ranker) beyond(entry []byte) bool {
	if !r.full {
		return false
	}
	last, _ := r.old.at(len(r.old.weights) - 1)
	if r.plan.Kind != plan.RowNumber {
		entry, _ = splitSorted(entry)
		last, _ = splitSorted(last)
	}
	return bytes.Compare(entry, last) > 0
}

func (r *ranker) take(entry []byte, weight int64) error {
	if r.beyond(entry) {
		r.setAside(entry, weight)
		return nil
	}
	for r.changed = true; r.merged < len(r.old.weights); r.merged++ {
		held, had := r.old.at(r.merged)
		if order := bytes.Compare(held, entry); order > 0 {
			break
		} else if order == 0 {
			weight += had
		} else {
			r.place(held, had)
		}
	}
	if weight != 0 {
		r.place(entry, weight)
	}
	return nil
}

func (r *ranker) place(entry []byte, weight int64) {
	if r.places.admit(entry, weight) {
		r.next.add(entry, weight)
	} else {
		r.setAside(entry, weight)
	}
}

func (r *ranker) setAside(entry []byte, weight int64) {
	if r.rest != nil {
		r.rest.AddAt(r.date, r.key, entry, weight)
	}
}

func (r *ranker) end(out *state.Delta) error {
	if !r.changed {
		return nil
	}
	for ; r.merged < len(r.old.weights); r.merged++ {
		r.place(r.old.at(r.merged))
	}
	if r.full && !r.places.full() {
		if err := r.refill(); err != nil {
			return err
		}
	}
	r.store()
	return cmp.Or(r.show(&r.old, -1, out), r.show(&r.next, 1, out))
}

func (r *ranker) show(side *entries, sign int64, out *state.Delta) (err error) {
	r.places.reset()
	for i := 0; i < len(side.weights) && err == nil; i++ {
		entry, weight := side.at(i)
		err = r.places.show(entry, weight, func(packed []byte, weight int64) error {
			out.Add(packed, nil, sign*weight)
			return nil
		})
	}
	return err
}

func (r *ranker) refill() error {
	last, _ := r.old.at(len(r.old.weights) - 1)
	r.item = append(append(r.item[:0], r.key...), last...)
	first := len(r.next.weights)
	for r.others.SeekFrom(r.key, r.item); r.others.Next(); {
		entry := r.others.Item()[len(r.key):]
		if !r.places.admit(entry, r.others.Weight()) {
			break
		}
		r.next.add(entry, r.others.Weight())
	}
	for i := first; i < len(r.next.weights); i++ {
		entry, weight := r.next.at(i)
		r.setAside(entry, -weight)
	}
	return r.others.Err()
}

// store writes the difference between old and next.
func (r *ranker) store() {
	j := 0
	for i := range r.old.weights {
		entry, weight := r.old.at(i)
		for ; j < len(r.next.weights); j++ {
			other, gained := r.next.at(j)
			if order := bytes.Compare(other, entry); order > 0 {
				break
			} else if order == 0 {
				weight -= gained
			} else {
				r.kept.AddAt(r.date, r.key, other, gained)
			}
		}
		if weight != 0 {
			r.kept.AddAt(r.date, r.key, entry, -weight)
		}
	}
	for ; j < len(r.next.weights); j++ {
		entry, weight := r.next.at(j)
		r.kept.AddAt(r.date, r.key, entry, weight)
	}
}

func rankedRows(planned *plan.Derived, sets Sets, emit Emit) error {
	p := places{plan: planned.Rank}
	var key []byte
	return scan(sets.Set(planned.ID), func(item []byte, weight int64) error {
		if partition := row.Prefix(item, planned.Rank.PartitionWidth); !bytes.Equal(partition, key) {
			key = append(key[:0], partition...)
			p.reset()
		}
		return p.show(item[len(key):], weight, emit)
	})
}
