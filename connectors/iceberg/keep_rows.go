package iceberg

import (
	"context"
	"encoding/binary"
	"iter"
	"time"

	ice "github.com/apache/iceberg-go"

	"millrace/connectors"
	"millrace/internal/row"
)

// A file that also has younger rows is rewritten once its oldest is overdue by one part in
// graceParts of the period. That bounds how often a row is rewritten for its neighbours' sake.
const graceParts = 10

// Retention is keep_rows. Its zero value keeps every row.
type Retention struct {
	// column indexes the view's columns.
	column int
	period time.Duration
}

// ParseRetention keeps the rows of a view for a period after the time in the named column.
// An error gives the cause and the remedy.
func ParseRetention(name string, period time.Duration, columns []row.Column) (Retention, error) {
	column, err := needColumn(columns, name)
	if err != nil {
		return Retention{}, err
	}
	if c := columns[column]; !isDate(c.Type.Kind) {
		return Retention{}, setupError("make it one in the view, as with CAST or FROM_UNIXTIME", "keep_rows needs a DATE, DATETIME or TIMESTAMP, and %s is %s", c.Name, c.Type)
	}
	return Retention{column, period}, nil
}

// horizon tells the rows that had expired at some time. Its zero value knows of none.
type horizon struct {
	applies bool
	column  int
	// least is the lowest value, as the table holds it, that is kept.
	least int64
}

func (s *Sink) horizon() horizon { return s.horizonAt(s.now()) }

func (s *Sink) horizonAt(now time.Time) horizon {
	keep := s.config.KeepRows
	if keep.period == 0 {
		return horizon{}
	}
	oldest, kind := now.Add(-keep.period), s.columns[keep.column].source.Kind
	if kind != row.Timestamp && s.layout.Zone != nil {
		// The others are read off a clock in the topology's zone. Taking the lower of the offsets
		// around a change of it keeps the horizon from ever going back.
		_, offset := oldest.In(s.layout.Zone).Zone()
		_, coming := oldest.Add(24 * time.Hour).In(s.layout.Zone).Zone()
		oldest = oldest.Add(time.Duration(min(offset, coming)) * time.Second)
	}
	if kind == row.Date {
		return horizon{true, keep.column, floorDiv(oldest.Unix(), secondsPerDay)}
	}
	return horizon{true, keep.column, oldest.UnixMicro()}
}

// excludes takes a held row.
func (h horizon) excludes(packed []byte) bool {
	return h.applies && h.excludesField(fieldAt(packed, h.column))
}

func (h horizon) excludesField(held []byte) bool { return held != nil && row.Int64(held) < h.least }

// excludesSome goes by a file's statistics, which count its deleted rows too.
func (h horizon) excludesSome(file *dataFile, schema *ice.Schema) bool {
	return h.applies && h.excludesBound(file.LowerBoundValues()[schema.Field(h.column).ID])
}

func (h horizon) excludesAll(file *dataFile, schema *ice.Schema) bool {
	if !h.applies {
		return false
	}
	id := schema.Field(h.column).ID
	nulls, counted := file.NullValueCounts()[id]
	return counted && nulls == 0 && h.excludesBound(file.UpperBoundValues()[id])
}

func (h horizon) excludesBound(bound []byte) bool {
	switch len(bound) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(bound))) < h.least
	case 8:
		return int64(binary.LittleEndian.Uint64(bound)) < h.least
	}
	return false
}

// overdue returns a test of whether a file is to be rewritten, or dropped, for its expired rows.
func (s *Sink) overdue(schema *ice.Schema) func(*dataFile) bool {
	now := s.now()
	exact, lenient := s.horizonAt(now), s.horizonAt(now.Add(-s.config.KeepRows.period/graceParts))
	return func(file *dataFile) bool {
		return exact.excludesAll(file, schema) || lenient.excludesSome(file, schema)
	}
}

// Unexpired is a sink as it is compared with its source. An expired row may be in the table or
// not, so both sides leave out those that had expired when the last Scan began. It serves one goroutine.
type Unexpired struct {
	*Sink
	codec codec
	held  []byte
	// scanned is taken after the snapshot is, which therefore lacks no row that it keeps.
	scanned horizon
}

// Unexpired returns the sink without its expired rows.
func (s *Sink) Unexpired() *Unexpired { return &Unexpired{Sink: s, codec: codec{sink: s}} }

// Scan implements connectors.Sink.
func (u *Unexpired) Scan(ctx context.Context, keys [][]byte) iter.Seq2[connectors.Chunk, error] {
	return u.scan(ctx, keys, func() horizon {
		u.scanned = u.horizon()
		return u.scanned
	})
}

// Keeps reports whether a packed row of the view is one that the last Scan should have given.
func (u *Unexpired) Keeps(packed []byte) bool {
	// The view lacks the column that marks a deleted row, and has no such row.
	if !u.scanned.applies || u.layout.KeepDeleted && u.scanned.column == len(u.columns)-1 {
		return true
	}
	// A date is always held, if only as NULL.
	u.held, _, _ = u.codec.appendHeld(u.held[:0], &u.columns[u.scanned.column], fieldAt(packed, u.scanned.column))
	held, _ := row.Next(u.held)
	return !u.scanned.excludesField(held)
}
