package reconcile

import (
	"time"

	"millrace/connectors"
	"millrace/internal/row"
)

// AppendLiving appends a view's packed row as a sink that keeps deleted rows holds it.
func AppendLiving(dst, packed []byte) []byte { return row.AppendNull(append(dst, packed...)) }

// AppendDeleted is AppendLiving for a row that left the view at some time.
func AppendDeleted(dst, packed []byte, at time.Time) []byte {
	return row.AppendInt(append(dst, packed...), int64(row.CivilOf(at.UTC().Truncate(time.Second))))
}

// Widened returns a view's rows with the columns of the target's layout.
func (t Target) Widened(rows Rows) Rows {
	if !t.Layout.KeepDeleted {
		return rows
	}
	return func(yield func([]byte, int64) error) error {
		var wide []byte
		return rows(func(packed []byte, weight int64) error {
			wide = AppendLiving(wide[:0], packed)
			return yield(wide, weight)
		})
	}
}

// isHistory reports whether the sink's side of a key is a deleted row that it is meant to keep.
func (c *comparison) isHistory(want, have holding) bool {
	return c.history != nil && want.count == 0 && have.count > 0 && c.history.ShowValue(have.value)[connectors.DeletedAt.Name] != ""
}

// marker returns a function that turns a delete into the marking of its row, where the target keeps
// such rows. Its result is valid until the next call.
func (t Target) marker(at time.Time) func(connectors.Record) connectors.Record {
	if !t.Layout.KeepDeleted {
		return func(r connectors.Record) connectors.Record { return r }
	}
	codec := t.Sink.NewCodec().(connectors.Marker)
	field, _ := row.Next(AppendDeleted(nil, nil, at))
	var value []byte
	return func(r connectors.Record) connectors.Record {
		var isRow bool
		if value, isRow = codec.AppendMarked(value[:0], r, field); isRow {
			r.Value, r.Weight = value, 1
		}
		return r
	}
}
