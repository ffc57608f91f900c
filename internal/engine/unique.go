package engine

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"millrace/internal/row"
)

// The plan relies on a table's key. Where the source only declares one, it is checked here before any view sees a row.

// checkStaged looks a key up only if it gains a row, so an update costs nothing.
func (t *table) checkStaged() error {
	if !t.plan.Schema.Unenforced {
		return nil
	}
	t.staged.Sort()
	stored := t.copies[0]
	for i := 0; i < t.staged.Len(); {
		first, _ := t.staged.At(i)
		key, rows := stored.identity(first), int64(0)
		for ; i < t.staged.Len(); i++ {
			packed, weight := t.staged.At(i)
			if !bytes.HasPrefix(packed, key) {
				break
			}
			rows += weight
		}
		if rows <= 0 {
			continue
		}
		for stored.cursor.Seek(key); stored.cursor.Next(); {
			rows += stored.cursor.Weight()
		}
		if err := stored.cursor.Err(); err != nil {
			return t.explain(err)
		}
		if rows > 1 {
			return t.repeated(key)
		}
	}
	return nil
}

// checkCopy takes a first copy. The rows of one key are neighbours in it.
func (t *table) checkCopy() error {
	if !t.plan.Schema.Unenforced {
		return nil
	}
	var previous []byte
	return scan(t.copies[0].rows, func(packed []byte, weight int64) error {
		key := t.copies[0].identity(packed)
		if weight > 1 || bytes.Equal(key, previous) {
			return t.repeated(key)
		}
		previous = append(previous[:0], key...)
		return nil
	})
}

func (t *table) repeated(key []byte) error {
	var values []string
	for _, i := range t.plan.Schema.Key {
		column := &t.plan.Schema.Columns[i]
		var field []byte
		field, key = row.Next(key)
		values = append(values, fmt.Sprintf("%s = %.100q", column.Name, row.AppendText(nil, &column.Type, field, time.UTC)))
	}
	return t.explain(fmt.Errorf("two rows have %s, which its identifier fields say cannot be; "+
		"delete the extra rows and run `millrace resync`, or take the identifier fields off the table", strings.Join(values, " and ")))
}
