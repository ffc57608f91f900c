package sink

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/connectors/kafka"
)

// A piece is as many records as are sent at once. It is full at either bound.
const (
	pieceRecords = 32 << 10
	pieceBytes   = 8 << 20
)

// A piece's bytes lie in arenas. One that grew by copying would leave all its earlier copies held by the records in them.
const arenaBytes = 256 << 10

// room is the memory of a piece, which serves write after write.
type room struct {
	piece []kgo.Record
	// arenas[:filled] are in use.
	arenas [][]byte
	filled int
}

var rooms = sync.Pool{New: func() any { return new(room) }}

func (r *room) nextArena(need int) []byte {
	if need > arenaBytes {
		return make([]byte, 0, need)
	}
	if r.filled++; r.filled > len(r.arenas) {
		r.arenas = append(r.arenas, make([]byte, 0, arenaBytes))
	}
	return r.arenas[r.filled-1]
}

func (r *room) empty() {
	clear(r.piece)
	r.piece, r.filled = r.piece[:0], 0
}

// batchOverhead is at least what a batch adds to its one record's key and value.
const batchOverhead = 100

// write is one Apply under way.
//
// Where the layout is Comparable, a write that might outlast a transaction is cut into several.
// All but the last store the zero cursor, so if it breaks off, a resync finds what is missing and
// nothing is sent twice.
type write struct {
	*Sink
	// eager commits each piece, so that no transaction is open while rows are being computed.
	eager       bool
	envelope    envelope
	partitionOf partitionOf
	*room
	pieceSize int
	arena     []byte
}

// Apply implements connectors.Sink.
func (s *Sink) Apply(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	if s.writer == nil || !from.Same(s.writer.held.Cursor) {
		return s.explainFailure(ctx, connectors.ErrCursorMoved)
	}
	w := &write{Sink: s, eager: from.Same(connectors.Cursor{}), partitionOf: newPartitionOf(s.writer.held.Partitions)}
	w.room = rooms.Get().(*room)
	if s.config.Format == kafka.Debezium {
		w.envelope = newEnvelope(s.layout.Owner, to, time.Now())
	}
	if err := w.run(ctx, chunks, to); err != nil {
		// The client may still hold the records.
		s.dropWriter()
		return err
	}
	w.empty()
	rooms.Put(w.room)
	return nil
}

func (w *write) run(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], to connectors.Cursor) error {
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		for i := range chunk {
			if err := w.add(ctx, &chunk[i]); err != nil {
				return err
			}
		}
	}
	return w.explainWrite(ctx, w.commit(ctx, to))
}

func (w *write) add(ctx context.Context, r *connectors.Record) error {
	copies := max(r.Weight, -r.Weight)
	if w.layout.Keyed() {
		copies = min(copies, 1)
	}
	for range copies {
		if err := w.addOnce(r); err != nil {
			return err
		}
		if len(w.piece) < pieceRecords && w.pieceSize < pieceBytes {
			continue
		}
		if err := w.sendPiece(ctx); err != nil {
			return w.explainWrite(ctx, err)
		}
	}
	return nil
}

func (w *write) addOnce(r *connectors.Record) error {
	switch {
	case w.layout.Keyed():
		return w.addKeyed(r)
	case !w.appends() && r.Weight > 0:
		return w.addRecord(w.partitionOf(r.Key), nil, nil, r.Key)
	case !w.appends():
		return w.addRecord(w.partitionOf(r.Key), nil, r.Key, nil)
	case r.Weight < 0:
		return fmt.Errorf("the topic %s holds %.200s, which the view does not, and an appended record cannot be taken back; give the sink a new topic", w.config.Topic, w.codec.ShowKey(r.Key))
	case len(r.Key) == len(r.Value):
		return w.addRecord(0, nil, nil, r.Value)
	}
	return w.addRecord(0, r.Key[:len(r.Key)-len(r.Value)], nil, r.Value)
}

func (w *write) addKeyed(r *connectors.Record) error {
	partition, key, stray := cutStray(r.Key)
	if !stray {
		partition, key = w.partitionOf(r.Key), r.Key
	}
	before := rowOrNil(r.Before)
	if r.Weight > 0 {
		return w.addRecord(partition, key, before, r.Value)
	}
	if w.envelope != nil && before != nil {
		if err := w.addRecord(partition, key, before, nil); err != nil {
			return err
		}
	}
	return w.addRecord(partition, key, nil, nil)
}

// addRecord copies the change from one row to another into the piece. With neither it is a tombstone.
func (w *write) addRecord(partition int32, key, before, after []byte) error {
	if need := len(key) + len(before) + len(after) + len(w.envelope) + eventOverhead; need > cap(w.arena)-len(w.arena) {
		w.arena = w.nextArena(need)
	}
	keyAt := len(w.arena)
	w.arena = append(w.arena, key...)
	valueAt := len(w.arena)
	if w.envelope == nil {
		w.arena = append(w.arena, after...)
	} else if before != nil || after != nil {
		w.arena = w.envelope.appendEvent(w.arena, before, after)
	}
	record := kgo.Record{Topic: w.config.Topic, Partition: partition}
	if key != nil {
		record.Key = w.arena[keyAt:valueAt]
	}
	if len(w.arena) > valueAt {
		record.Value = w.arena[valueAt:]
	}
	if sizeOf(&record)+batchOverhead > w.writer.batchBytes {
		return w.tooLarge(&record)
	}
	w.piece, w.pieceSize = append(w.piece, record), w.pieceSize+sizeOf(&record)
	return nil
}

func (w *write) sendPiece(ctx context.Context) (err error) {
	began := w.writer.began
	if aging := !began.IsZero() && time.Since(began) > w.writer.timeout/3; w.layout.Comparable && (w.eager || aging) {
		err = w.commit(ctx, connectors.Cursor{})
	} else {
		err = w.writer.send(ctx, w.piece)
	}
	if err == nil {
		w.empty()
		w.pieceSize, w.arena = 0, nil
	}
	return err
}

func (w *write) commit(ctx context.Context, cursor connectors.Cursor) error {
	next := w.writer.held.checkpoint
	next.Cursor = cursor
	return w.writer.commit(ctx, next, w.piece...)
}

func (w *write) explainWrite(ctx context.Context, err error) error {
	if refused, _ := errors.AsType[*refusal](err); refused != nil && isTooLarge(refused) {
		return w.tooLarge(refused.record)
	}
	if err == nil {
		return nil
	}
	_, answered := errors.AsType[*kerr.Error](err)
	err = w.explainFailure(ctx, err)
	if began := w.writer.began; answered && connectors.IsRetry(err) && !began.IsZero() && time.Since(began) > w.writer.timeout {
		return fmt.Errorf("a transaction outlasted its %s; if that repeats, raise the brokers' transaction.max.timeout.ms: %w", w.writer.timeout, err)
	}
	return err
}

func (w *write) tooLarge(record *kgo.Record) error {
	name := "the key " + w.codec.ShowKey(record.Key)
	if record.Key == nil {
		name = string(record.Value[:min(len(record.Value), 200)])
	}
	size := sizeOf(record)
	remedy := "leave the large column out of the view, or shorten it there"
	if size+batchOverhead <= largestBatch {
		remedy = fmt.Sprintf("run kafka-configs.sh --alter --topic %s --add-config max.message.bytes=%d, or %s",
			record.Topic, min(max(2*size, usualBatchBytes), largestBatch), remedy)
	}
	return &connectors.SetupError{
		Cause:  fmt.Sprintf("the record for %.200s has %d bytes, which the topic %s does not take", name, size, record.Topic),
		Remedy: remedy,
	}
}
