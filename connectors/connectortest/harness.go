// Package connectortest holds the test suites that every connector must pass.
package connectortest

import (
	"bytes"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/internal/row"
)

// Subject is a kind of sink under test.
type Subject struct {
	// NewStore returns an empty place for one sink, which lasts as long as t.
	NewStore func(t *testing.T) Store
	// Bags says that the sink takes a Layout without a Key.
	Bags bool
	// Single and Append say that it takes a Layout with that field set, and no Key.
	Single, Append bool
}

// Store is one place, such as a key prefix or a table. Its functions fail their test on an error.
type Store struct {
	// Open returns a new Sink on the place. The suite closes it.
	Open func(layout connectors.Layout) connectors.Sink
	// Plant stores at least one row that fits layout in the empty place, as another program would.
	Plant func(layout connectors.Layout)
	// Steward returns a new one and its name for the place, as a sink keyed by id has it. The suite closes it.
	Steward func() (connectors.Steward, string)
}

// writer drives one open sink.
type writer struct {
	*testing.T
	connectors.Sink
	layout connectors.Layout
	codec  connectors.Codec
	close  func()
}

func open(t *testing.T, store Store, layout connectors.Layout) *writer {
	t.Helper()
	w := &writer{T: t, Sink: store.Open(layout), layout: layout}
	w.codec = w.NewCodec()
	closed := false
	w.close = func() {
		if closed {
			return
		}
		closed = true
		if err := w.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	}
	t.Cleanup(w.close)
	return w
}

// cursorAt returns a cursor with every field in use, or the zero one for epoch 0.
func cursorAt(epoch uint64) connectors.Cursor {
	if epoch == 0 {
		return connectors.Cursor{}
	}
	return connectors.Cursor{
		History: "history", Epoch: epoch, Plan: "plan", Shard: 2,
		Positions: map[string]connectors.Position{"shop": connectors.Position([]byte{'p', '"', byte('a' + epoch%26)})},
		Through:   time.Date(2024, 1, 31, 8, 0, 0, 123456000, time.UTC).Add(time.Duration(epoch%1000) * time.Second),
	}
}

// record encodes a packed row.
func (w *writer) record(packed []byte, weight int64) connectors.Record {
	w.Helper()
	fields := make([][]byte, len(w.layout.Columns))
	row.Split(fields, packed)
	key, err := w.codec.AppendKey(nil, fields)
	if err != nil {
		w.Fatalf("AppendKey: %v", err)
	}
	value, err := w.codec.AppendValue(nil, fields)
	if err != nil {
		w.Fatalf("AppendValue: %v", err)
	}
	return connectors.Record{Key: key, Value: value, Weight: weight}
}

func (w *writer) put(packed []byte) connectors.Record {
	w.Helper()
	return w.record(packed, 1)
}

// remove is a keyed delete, which carries no value.
func (w *writer) remove(packed []byte) connectors.Record {
	w.Helper()
	return connectors.Record{Key: w.put(packed).Key, Weight: -1}
}

// chunksOf yields records size at a time, and spoils each chunk once the sink has had its turn.
func chunksOf(records []connectors.Record, size int) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		for part := range slices.Chunk(records, size) {
			chunk := make(connectors.Chunk, len(part))
			for i, record := range part {
				chunk[i] = connectors.Record{Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value), Before: bytes.Clone(record.Before), Weight: record.Weight}
			}
			if !yield(chunk, nil) {
				return
			}
			for _, record := range chunk {
				clear(record.Key)
				clear(record.Value)
				clear(record.Before)
			}
			clear(chunk)
		}
	}
}

// withBefore fills in each record's Before from what the sink holds, if its Traits ask for that.
func (w *writer) withBefore(records []connectors.Record) []connectors.Record {
	w.Helper()
	if !w.Traits().Before || !w.layout.Keyed() {
		return records
	}
	held := map[string][]byte{}
	for e := range w.scan(nil) {
		held[e.Key] = []byte(e.Value)
	}
	records = slices.Clone(records)
	for i := range records {
		records[i].Before = held[string(records[i].Key)]
	}
	return records
}

func (w *writer) tryApply(from, to uint64, records ...connectors.Record) error {
	return w.Apply(w.Context(), chunksOf(w.withBefore(records), 3), cursorAt(from), cursorAt(to))
}

func (w *writer) apply(from, to uint64, records ...connectors.Record) {
	w.Helper()
	if err := w.tryApply(from, to, records...); err != nil {
		w.Fatalf("Apply from epoch %d to %d: %v", from, to, err)
	}
}

// claim claims the sink, which must be at epoch.
func (w *writer) claim(fence connectors.Fence, epoch uint64) {
	w.Helper()
	got, err := w.Claim(w.Context(), fence)
	if err != nil {
		w.Fatalf("Claim(%d): %v", fence, err)
	}
	if diff := cmp.Diff(cursorAt(epoch), got); diff != "" {
		w.Fatalf("Claim(%d) (-want +got):\n%s", fence, diff)
	}
}

func (w *writer) wantCursor(epoch uint64) {
	w.Helper()
	got, err := w.Cursor(w.Context())
	if err != nil {
		w.Fatalf("Cursor: %v", err)
	}
	if diff := cmp.Diff(cursorAt(epoch), got); diff != "" {
		w.Fatalf("Cursor (-want +got):\n%s", diff)
	}
}

// entry is a record that can key a map.
type entry struct{ Key, Value string }

func tally(records []connectors.Record) map[entry]int64 {
	counts := map[entry]int64{}
	for _, record := range records {
		e := entry{string(record.Key), string(record.Value)}
		if counts[e] += record.Weight; counts[e] == 0 {
			delete(counts, e)
		}
	}
	return counts
}

func (w *writer) scan(keys [][]byte) map[entry]int64 {
	w.Helper()
	counts := map[entry]int64{}
	repeats := w.Traits().ScanRepeats
	for chunk, err := range w.Scan(w.Context(), keys) {
		if err != nil {
			w.Fatalf("Scan: %v", err)
		}
		for _, record := range chunk {
			if record.Weight != 1 {
				w.Fatalf("Scan gave %s at weight %d", w.codec.ShowKey(record.Key), record.Weight)
			}
			if e := (entry{string(record.Key), string(record.Value)}); !repeats || counts[e] == 0 {
				counts[e]++
			}
		}
	}
	return counts
}

// want checks that the sink is at epoch and holds the sum of records and nothing else.
func (w *writer) want(epoch uint64, records ...connectors.Record) {
	w.Helper()
	w.wantCursor(epoch)
	if diff := cmp.Diff(tally(records), w.scan(nil)); diff != "" {
		w.Fatalf("Scan at epoch %d (-want +got):\n%s", epoch, diff)
	}
}
