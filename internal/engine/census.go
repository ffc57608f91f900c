package engine

import (
	"errors"

	"millrace/internal/state"
)

// A census finds the rows that have left a table whose source cannot say so: the source lists
// those that are there, and the rest have gone.

const censusPrefix = "census:"

func (e *Engine) counted(table int) *state.Set {
	return e.store.Set(censusPrefix + e.tables[table].copies[0].plan.ID)
}

// BeginCensus forgets which of a table's rows have been counted.
func (e *Engine) BeginCensus(table int) { e.counted(table).Clear() }

// Count notes that the table's source has a row with this one's key.
func (e *Engine) Count(table int, packed []byte) {
	e.counted(table).Add(e.tables[table].copies[0].identity(packed), nil, 1)
}

// EndCensus calls gone, which may change the table, for each of its rows that was not counted.
func (e *Engine) EndCensus(table int, gone func(packed []byte) error) (err error) {
	stored, counted := e.tables[table].copies[0], e.counted(table)
	missing, marks := e.store.Scratch(), counted.Cursor()
	defer func() { err = errors.Join(err, missing.Reset()) }()
	err = scan(stored.rows, func(packed []byte, _ int64) error {
		if marks.Seek(stored.identity(packed)); !marks.Next() {
			missing.Add(packed, nil, 1)
		}
		return marks.Err()
	})
	if err != nil {
		return err
	}
	counted.Clear()
	return missing.Drain(func(packed []byte, _ int64) error { return gone(packed) })
}
