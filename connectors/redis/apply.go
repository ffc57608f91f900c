package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"iter"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"millrace/connectors"
)

var (
	//go:embed store.lua
	storeSource string
	//go:embed write.lua
	writeSource string
	writeScript = goredis.NewScript(storeSource + writeSource)
)

// A block is full at either bound. The script passes all of a block's keys and JSON texts to
// one command, so blockRecords must stay under half of Lua's 8,000 arguments.
const (
	blockRecords = 2000
	blockBytes   = 1 << 20
)

// block is the records that the script unpacks at one time.
type block struct {
	deletes, puts array
	records       int
}

var blockPool = sync.Pool{New: func() any { return new(block) }}

func newBlock() *block { return blockPool.Get().(*block).reset() }

func (b *block) reset() *block {
	b.deletes.reset()
	b.puts.reset()
	b.records = 0
	return b
}

// add returns the bytes of the record that count towards a write's size.
func (b *block) add(f format, record *connectors.Record) int {
	b.records++
	switch {
	case record.Weight > 0:
		b.puts.add(record.Key)
		f.pack(&b.puts, record.Value)
		return len(record.Key) + len(record.Value)
	case record.Weight < 0:
		b.deletes.add(record.Key)
	}
	return len(record.Key)
}

func (b *block) full() bool {
	return b.records >= blockRecords || len(b.deletes.packed)+len(b.puts.packed) >= blockBytes
}

// batch is one Apply under way on a single primary.
//   - While it may still be atomic, its full blocks wait for the final call.
//   - After that each is a call of its own, in flight while the next is filled.
//   - At most one call is in flight, and only that call touches the sink's held record.
type batch struct {
	sink           *Sink
	atomic         bool
	records, bytes int
	waiting        []*block
	filling        *block
	inFlight       errgroup.Group
}

// Apply implements connectors.Sink.
func (s *Sink) Apply(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	// A resync has read the keys by now, so an eviction must be left for the next to notice.
	if !from.Same(connectors.Cursor{}) && from.Same(s.held.cursor) && time.Since(s.evictions.askedAt) >= evictionPoll {
		if err := s.noticeEvictions(ctx); err != nil {
			return err
		}
	}
	if !from.Same(s.held.cursor) {
		return s.explainRefusal(ctx)
	}
	var large largest
	if s.mode == cluster {
		return large.explain(s.applyInSlots(ctx, large.among(chunks), from, to))
	}
	return large.explain(s.applyOnPrimary(ctx, large.among(chunks), from, to))
}

// applyOnPrimary is Apply where one server has all keys. From the zero cursor the sink's rows are
// unknown anyway, so it goes in small calls that never hold Redis up for long.
func (s *Sink) applyOnPrimary(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	cursor, err := encodeCursor(to)
	if err != nil {
		return err
	}
	b := &batch{sink: s, atomic: !from.Same(connectors.Cursor{}), filling: newBlock()}
	fillErr := b.fill(ctx, chunks)
	if err := cmp.Or(fillErr, b.inFlight.Wait()); err != nil {
		return err
	}
	if err := s.write(ctx, cursor, append(b.waiting, b.filling)...); err != nil {
		return err
	}
	s.held.cursor = to
	return nil
}

func (b *batch) fill(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error]) error {
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		for i := range chunk {
			b.add(&chunk[i])
			if b.atomic || len(b.waiting) == 0 {
				continue
			}
			if err := b.sendWaiting(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) add(record *connectors.Record) {
	if b.filling.full() {
		b.waiting, b.filling = append(b.waiting, b.filling), newBlock()
	}
	b.bytes += b.filling.add(b.sink.format, record)
	b.records++
	b.atomic = b.atomic && b.records <= atomicRecords && b.bytes <= atomicBytes
}

func (b *batch) sendWaiting(ctx context.Context) error {
	for _, full := range b.waiting {
		if err := b.inFlight.Wait(); err != nil {
			return err
		}
		b.inFlight.Go(func() error { return b.sink.write(ctx, nil, full) })
	}
	b.waiting = nil
	return nil
}

// write stores blocks, and then cursor unless it is nil, in one call. It uses the blocks up.
func (s *Sink) write(ctx context.Context, cursor []byte, blocks ...*block) error {
	stamp := rand.Text()
	arguments := make([]any, 0, 6+2*len(blocks))
	arguments = append(arguments, uint64(s.held.fence), s.held.stamp, s.ttl.Milliseconds(), s.format.fields(), stamp, cursor)
	for _, b := range blocks {
		arguments = append(arguments, b.deletes.bytes(), b.puts.bytes())
	}
	written, err := writeScript.Run(ctx, s.client, []string{s.recordKey}, arguments...).Bool()
	if err != nil {
		return s.classify(err)
	}
	for _, b := range blocks {
		if cap(b.puts.packed) <= 4*blockBytes {
			blockPool.Put(b)
		}
	}
	if !written {
		return s.explainRefusal(ctx)
	}
	s.held.stamp = stamp
	return nil
}
