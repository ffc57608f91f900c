package kafka

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// partition is what a reader has fetched of one partition, and how much of that it has taken.
type partition struct {
	id     int32
	leader leader
	// foreign says that another shard reads it.
	foreign bool

	// next is where the position stands, and fetched where the next fetch begins. Between them lie
	// batches, of which the first has been opened into records if it has a room.
	next, fetched place
	batches       []recordBatch
	records       []*kgo.Record
	room          *room
	buffered      int
	// limit is the offset that a stop keeps next from passing.
	limit int64

	// stable and high are the ends that the leader last gave, without and with open transactions.
	stable, high int64
	heard        bool
	// drainedAt is when the leader last had nothing beyond fetched.
	drainedAt time.Time
	// asked is set while a fetch is open, which after a change of leader may be another broker's.
	asked bool
	// err is why the last fetch failed.
	err     error
	retryAt time.Time

	// activeAt is when records last came, or reading began.
	activeAt time.Time
	// arrival is that of the record that head returned last.
	arrival time.Time
	// seen is the greatest event time taken.
	seen time.Time
}

// recordBatch is one batch as its producer wrote it. It stays compressed until it is needed.
type recordBatch struct {
	// raw is nil for an aborted batch and for a transaction's marker.
	raw []byte
	end place
	// The records were committed after notBefore, and by fetchedAt.
	notBefore, fetchedAt time.Time
}

// Where a batch's header has its fields. Message sets from before Kafka 0.11 share those up to magicAt.
const (
	lengthAt     = 8
	epochAt      = 12
	magicAt      = 16
	attributesAt = 22
	lastDeltaAt  = 23
	producerAt   = 43
	headerBytes  = 61

	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

// accept adds what a leader had at the time asOf.
func (p *partition) accept(reply *kmsg.FetchResponseTopicPartition, asOf, now time.Time) {
	aborts := reply.AbortedTransactions
	slices.SortFunc(aborts, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{}
	// Without the copy, one slow partition would keep the whole response in memory.
	for rest := bytes.Clone(reply.RecordBatches); len(rest) > magicAt; {
		size := epochAt + int64(binary.BigEndian.Uint32(rest[lengthAt:]))
		if size > int64(len(rest)) || size <= magicAt {
			break
		}
		last := int64(binary.BigEndian.Uint64(rest))
		batch := recordBatch{raw: rest[:size], end: place{last + 1, noEpoch}, notBefore: p.drainedAt, fetchedAt: now}
		if rest[magicAt] >= 2 && size >= headerBytes {
			last += int64(binary.BigEndian.Uint32(rest[lastDeltaAt:]))
			batch.end = place{last + 1, max(noEpoch, int32(binary.BigEndian.Uint32(rest[epochAt:])))}
			for ; len(aborts) > 0 && aborts[0].FirstOffset <= last; aborts = aborts[1:] {
				aborting[aborts[0].ProducerID] = true
			}
			switch producer := int64(binary.BigEndian.Uint64(rest[producerAt:])); {
			case rest[attributesAt]&controlBit != 0:
				delete(aborting, producer)
				batch.raw = nil
			case rest[attributesAt]&transactionalBit != 0 && aborting[producer]:
				batch.raw = nil
			}
		}
		if rest = rest[size:]; batch.end.offset > p.fetched.offset {
			p.batches, p.fetched, p.activeAt = append(p.batches, batch), batch.end, now
			p.buffered += batch.bytes()
		}
	}
	p.stable, p.high, p.heard, p.err = reply.LastStableOffset, reply.HighWatermark, true, nil
	if p.stable < 0 {
		p.stable = p.high
	}
	if p.fetched.offset >= p.stable {
		p.drainedAt = asOf
	}
}

func (b *recordBatch) bytes() int {
	const overhead = 96
	return len(b.raw) + overhead
}

// head returns the next record below the limit, or nil, and moves next past what holds no record.
// A record that has been taken is valid until then.
func (p *partition) head(decompressor kgo.Decompressor) (*kgo.Record, error) {
	for len(p.records) == 0 && len(p.batches) > 0 {
		batch := &p.batches[0]
		switch {
		case p.room == nil && batch.raw != nil:
			if err := p.open(batch.raw, decompressor); err != nil {
				return nil, err
			}
		case batch.end.offset > p.limit:
			p.reachLimit()
			return nil, nil
		default:
			p.next, p.buffered = batch.end, p.buffered-batch.bytes()
			*batch = recordBatch{}
			if p.room != nil {
				p.room.leave()
			}
			p.batches, p.records, p.room = p.batches[1:], nil, nil
		}
	}
	if len(p.records) == 0 {
		return nil, nil
	}
	record := p.records[0]
	if p.arrival = p.batches[0].arrival(record); record.Offset >= p.limit {
		p.reachLimit()
		return nil, nil
	}
	return record, nil
}

func (p *partition) open(batch []byte, decompressor kgo.Decompressor) error {
	lent := rooms.Get().(*room)
	lent.decompressor = decompressor
	part := &kmsg.FetchResponseTopicPartition{Partition: p.id, RecordBatches: batch}
	opened, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: p.next.offset, Pools: []kgo.Pool{lent}}, part, lent, nil)
	if opened.Err == nil {
		p.records, p.room = opened.Records, lent
	}
	return opened.Err
}

// reachLimit crosses offsets that hold no record.
func (p *partition) reachLimit() {
	if p.next.offset < p.limit {
		p.next = place{p.limit, noEpoch}
	}
}

// take moves past the record that head returned.
func (p *partition) take() {
	record := p.records[0]
	p.next, p.records = place{record.Offset + 1, p.batches[0].end.epoch}, p.records[1:]
}

// oldestTimestamp lies after a timestamp that is missing, or that is in seconds by mistake.
var oldestTimestamp = time.UnixMilli(1e11)

// arrival is when a record reached the topic: its timestamp, which is whatever the producer
// said, held to what the reader has itself observed.
func (b *recordBatch) arrival(record *kgo.Record) time.Time {
	switch at := record.Timestamp; {
	case at.After(b.fetchedAt), at.Before(oldestTimestamp):
		return b.fetchedAt
	case at.Before(b.notBefore):
		return b.notBefore
	default:
		return at
	}
}

// unfetched reports whether the leader may have committed records that are not here yet.
func (p *partition) unfetched() bool { return !p.foreign && (!p.heard || p.fetched.offset < p.stable) }

func (p *partition) unread() bool { return p.unfetched() || p.next.offset < p.fetched.offset }

// through is the time up to which the partition's records have been taken.
func (p *partition) through() time.Time {
	if p.unread() {
		return p.arrival
	}
	return p.drainedAt
}

// queue is a heap of the partitions that have a head, the earliest to arrive first.
type queue []*partition

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(p any)   { *q = append(*q, p.(*partition)) }

func (q queue) Less(i, j int) bool {
	if order := q[i].arrival.Compare(q[j].arrival); order != 0 {
		return order < 0
	}
	return q[i].records[0].Timestamp.Before(q[j].records[0].Timestamp)
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
