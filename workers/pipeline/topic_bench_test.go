package pipeline

import (
	"context"
	"iter"
	"testing"

	"millrace/connectors"
	"millrace/internal/row"
)

// repeater emits one batch of events again and again.
type repeater struct {
	*logTopic
	changes connectors.Changes
	batches int
}

func (r repeater) Head(context.Context) (connectors.Position, error) { return offset(r.batches), nil }

func (r repeater) Read(ctx context.Context, request connectors.ReadRequest) error {
	for i := range r.batches {
		if err := request.Emit(&connectors.Batch{Changes: r.changes, Position: offset(i + 1)}); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return ctx.Err()
}

// discard encodes its records, and keeps only the cursor.
type discard struct{ *logSink }

func (d discard) Apply(_ context.Context, chunks iter.Seq2[connectors.Chunk, error], _, to connectors.Cursor) error {
	for _, err := range chunks {
		if err != nil {
			return err
		}
	}
	d.with(func() { d.cursor = to })
	return nil
}

// BenchmarkAppend takes events from a source's batches, through the state's commits, to a sink's records.
func BenchmarkAppend(b *testing.B) {
	bus := newBus(b)
	source := repeater{logTopic: bus.a, batches: b.N/connectors.BatchChanges + 1}
	for i := range connectors.BatchChanges {
		source.changes.Add(0, 1, row.AppendBytes(row.AppendInt(nil, int64(i*7919%10007)), []byte("a name of about forty bytes, as in a log")))
	}
	out := bus.outlet("out", allOfA)
	bus.config.Sources["a"], bus.config.Memory = source, 96<<20
	bus.plan()
	bus.config.Sinks[0].Sink = discard{out.logSink}
	b.ReportAllocs()
	b.ResetTimer()
	bus.run()
	must(b, bus.wait("out"))
}
