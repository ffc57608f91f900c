package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors"
	"millrace/connectors/kafka"
)

const (
	pageBytes = 1 << 20
	// peekBytes is enough for some small entries. A broker sends a larger first one whole.
	peekBytes = 16 << 10
	longPoll  = 1500 * time.Millisecond
)

var decompressor = kgo.DefaultDecompressor()

// fetched is the committed records before next. stable is where those end.
type fetched struct {
	records      []*kgo.Record
	next, stable int64
}

func (j *Journal) fetch(ctx context.Context, id string, from int64, size int32, wait time.Duration) (fetched, error) {
	at := j.place.Load()
	if at == nil || at.id.String() != id {
		var err error
		if at, err = j.locate(ctx); err != nil {
			return fetched{}, err
		} else if at == nil || at.id.String() != id {
			return fetched{}, connectors.ErrJournalGone
		}
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = int32(j.Partition), from, size
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MinBytes, request.MaxBytes, request.MaxWaitMillis = kafka.ReadCommitted, 1, size, int32(wait.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: j.Topic, TopicID: at.id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, j.client.Broker(int(at.leader)))
	if err != nil {
		return fetched{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return fetched{}, cmp.Or(kerr.ErrorForCode(response.ErrorCode), error(kerr.LeaderNotAvailable))
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: j.Topic, Partition: int32(j.Partition)}
	got, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], decompressor, nil)
	if errors.Is(got.Err, kerr.OffsetOutOfRange) {
		return fetched{}, connectors.ErrJournalGone
	}
	return fetched{got.Records, next, got.LastStableOffset}, got.Err
}

func entryOf(first *kgo.Record) connectors.Entry {
	return connectors.Entry{Offset: first.Offset, Head: first.Key, At: first.Timestamp}
}

func isFirst(record *kgo.Record) bool { return len(record.Key) > 0 }

// Read implements connectors.Journal.
func (j *Journal) Read(ctx context.Context, id string, from int64) (connectors.Page, error) {
	page := connectors.Page{Next: from}
	var open *connectors.Entry
	for {
		got, err := j.fetch(ctx, id, page.Next, pageBytes, longPoll)
		if err != nil {
			return connectors.Page{}, j.explain(ctx, err)
		}
		// Only the rest of a large entry is fetched past the first response.
		finishing := open != nil
		page.Next, page.Level = got.next, got.next >= got.stable
		for _, record := range got.records {
			switch {
			case isFirst(record):
				open = new(entryOf(record))
				open.Body = slices.Clip(record.Value)
			case open == nil:
				continue
			default:
				open.Body = append(open.Body, record.Value...)
			}
			if len(record.Headers) > 0 {
				continue
			}
			open.Next = record.Offset + 1
			if page.Entries = append(page.Entries, *open); finishing {
				page.Next, page.Level = open.Next, false
				return page, nil
			}
			open = nil
		}
		if open == nil {
			return page, nil
		}
	}
}

// heads shows visit the entries that begin in a range of offsets, until it returns false.
func (j *Journal) heads(ctx context.Context, id string, from, to int64, visit func(connectors.Entry) bool) error {
	for from < to {
		got, err := j.fetch(ctx, id, from, peekBytes, 0)
		if err != nil || got.next == from {
			return j.explain(ctx, err)
		}
		for _, record := range got.records {
			if isFirst(record) && record.Offset < to && !visit(entryOf(record)) {
				return nil
			}
		}
		from = got.next
	}
	return nil
}

// First implements connectors.Journal.
func (j *Journal) First(ctx context.Context, id string, from int64) (first *connectors.Entry, _ error) {
	err := j.heads(ctx, id, from, 1<<62, func(entry connectors.Entry) bool {
		first = &entry
		return false
	})
	return first, err
}

// Last implements connectors.Journal. Aborted records, however many, may follow the entry.
func (j *Journal) Last(ctx context.Context, of connectors.Extent) (last *connectors.Entry, err error) {
	for to, span := of.End, int64(4); to > of.Start && last == nil && err == nil; to, span = to-span, span*2 {
		err = j.heads(ctx, of.ID, max(to-span, of.Start), to, func(entry connectors.Entry) bool {
			last = &entry
			return true
		})
	}
	return last, err
}
