package engine

import (
	"bytes"
	"fmt"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// distinct passes a value to its term when the first copy comes and when the last goes. It sums a
// group's changes first, since most updates leave the value alone and so need no look-up.
type distinct struct {
	term
	members
	appendOnly bool
	// fresh says that the set has nothing of the group.
	fresh   bool
	changes state.Delta
	item    []byte
	args    [1][]byte
}

func (d *distinct) load(result, memo []byte) {
	d.fresh = !d.stored
	d.changes.Reset()
	d.term.load(result, memo)
}

func (d *distinct) add(args [][]byte, weight int64) error {
	d.item = row.AppendBytes(d.item[:0], args[0])
	if d.changes.Add(d.item, nil, weight); d.changes.Size() < chunkBytes {
		return nil
	}
	return d.settle()
}

// settle applies the changes so far. It must precede save, and the end of a group that is not saved.
func (d *distinct) settle() error {
	if d.changes.Size() == 0 {
		return nil
	}
	d.changes.Sort()
	for i := range d.changes.Len() {
		if err := d.apply(d.changes.At(i)); err != nil {
			return err
		}
	}
	d.fresh = false
	d.changes.Reset()
	return nil
}

func (d *distinct) apply(value []byte, weight int64) error {
	d.item = append(append(d.item[:0], d.key...), value...)
	had := int64(0)
	if !d.fresh {
		if d.cursor.Seek(d.item); d.cursor.Next() {
			had = d.cursor.Weight()
		}
		if err := d.cursor.Err(); err != nil || had > 0 && d.appendOnly {
			return err
		}
	}
	d.set.AddAt(d.date, d.item, nil, weight)
	d.args[0], _ = row.Next(value)
	switch {
	case had == 0:
		return d.term.add(d.args[:], 1)
	case had+weight == 0:
		return d.term.add(d.args[:], -1)
	}
	return nil
}

// least remembers its best entry, and reads its set only when that one is taken back. It has no
// set if rows never leave.
type least struct {
	members
	// best is empty if there is none. No entry is less, but if doubtful it may itself be gone.
	best, entry []byte
	doubtful    bool
}

func (l *least) load(result, memo []byte) {
	if l.best, l.doubtful = l.best[:0], false; result != nil {
		l.best = appendSorted(l.best, memo, result)
	}
}

func (l *least) add(args [][]byte, weight int64) error {
	l.entry = appendSorted(l.entry[:0], args[1], args[0])
	if l.set != nil {
		l.set.AddAt(l.date, l.key, l.entry, weight)
	}
	if order := bytes.Compare(l.entry, l.best); len(l.best) == 0 || order <= 0 {
		l.best, l.doubtful = append(l.best[:0], l.entry...), weight < 0
	}
	return nil
}

func (l *least) save(results, memos []byte) ([]byte, []byte, error) {
	if l.doubtful {
		// Starting at the old best steps over the entries that went before it, as in a queue.
		l.entry = append(append(l.entry[:0], l.key...), l.best...)
		l.cursor.SeekFrom(l.key, l.entry)
		if l.best = l.best[:0]; l.cursor.Next() {
			l.best = append(l.best, l.cursor.Item()[len(l.key):]...)
		}
		if err := l.cursor.Err(); err != nil {
			return nil, nil, err
		}
	}
	if len(l.best) == 0 {
		return row.AppendNull(results), row.AppendNull(memos), nil
	}
	sortKey, value := splitSorted(l.best)
	return row.AppendBytes(results, value), row.AppendBytes(memos, sortKey), nil
}

// maxListBytes bounds one result of GROUP_CONCAT or a JSON aggregate.
const maxListBytes = 16 << 20

// list joins its group's values anew whenever they change.
type list struct {
	members
	plan.Term
	result             []byte
	changed            bool
	seen               map[string]bool
	entry, value, text []byte
}

func (l *list) load(result, _ []byte) { l.result, l.changed = result, false }

func (l *list) add(args [][]byte, weight int64) error {
	l.value = append(row.AppendField(l.value[:0], args[2]), args[0]...)
	l.entry = appendSorted(l.entry[:0], args[1], l.value)
	l.set.AddAt(l.date, l.key, l.entry, weight)
	l.changed = true
	return nil
}

func (l *list) save(results, memos []byte) ([]byte, []byte, error) {
	if !l.changed {
		return row.AppendField(results, l.result), row.AppendNull(memos), nil
	}
	half := len(l.Brackets) / 2
	l.text = append(l.text[:0], l.Brackets[:half]...)
	clear(l.seen)
	empty := true
	for l.cursor.Seek(l.key); l.cursor.Next(); {
		_, both := splitSorted(l.cursor.Item()[len(l.key):])
		identity, value := row.Next(both)
		copies := l.cursor.Weight()
		if l.Distinct {
			if l.seen[string(identity)] {
				continue
			}
			l.seen[string(identity)], copies = true, 1
		}
		for range copies {
			if !empty {
				l.text = append(l.text, l.Separator...)
			}
			if l.text, empty = append(l.text, value[half:len(value)-half]...), false; len(l.text) > maxListBytes {
				return nil, nil, fmt.Errorf("a GROUP_CONCAT or JSON aggregate is longer than the limit of %d MiB; group more finely, or keep the first rows with ROW_NUMBER", maxListBytes>>20)
			}
		}
	}
	if l.text = append(l.text, l.Brackets[half:]...); empty {
		return row.AppendNull(results), row.AppendNull(memos), l.cursor.Err()
	}
	return row.AppendBytes(results, l.text), row.AppendNull(memos), l.cursor.Err()
}
