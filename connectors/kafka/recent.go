package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/internal/row"
)

// tails is a topic as far as a reader of committed records can see it.
type tails struct {
	name       string
	id         topicID
	partitions []tail
}

type tail struct {
	partition, leader int32
	start, end        int64
}

// reach bounds a look at a topic. Its records and bytes are shared among the partitions.
type reach struct{ partitions, records, bytes int }

// recent fetches the last records of the first partitions that have any, oldest first. It joins no group.
func (t tails) recent(ctx context.Context, client *kgo.Client, most reach) (records []*kgo.Record, _ error) {
	filled := slices.DeleteFunc(slices.Clone(t.partitions), func(p tail) bool { return p.end <= p.start || p.leader < 0 })
	filled = filled[:min(len(filled), most.partitions)]
	for _, p := range filled {
		count, bytes := (most.records+len(filled)-1)/len(filled), most.bytes/len(filled)
		from := max(p.start, p.end-int64(count))
		found, err := t.fetch(ctx, client, p, from, bytes)
		if err == nil && from > p.start && !slices.ContainsFunc(found, func(r *kgo.Record) bool { return r.Value != nil }) {
			// The end may be all deletes, or transactions that were aborted.
			found, err = t.fetch(ctx, client, p, p.start, bytes)
		}
		if err != nil {
			return nil, fmt.Errorf("topic %s, partition %d: %w", t.name, p.partition, err)
		}
		records = append(records, found[:min(len(found), count)]...)
	}
	return records, nil
}

// fetch gives at least one batch, whatever its size.
func (t tails) fetch(ctx context.Context, client *kgo.Client, p tail, from int64, most int) ([]*kgo.Record, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.partition, from, int32(most)
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes = ReadCommitted, int32(most)
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, client.Broker(int(p.leader)))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.Join(kerr.ErrorForCode(response.ErrorCode), kerr.LeaderNotAvailable)
	}
	reply := &response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(reply.ErrorCode); err != nil {
		return nil, err
	}
	fetched := partition{id: p.partition, next: place{from, noEpoch}, fetched: place{from, noEpoch}, limit: p.end}
	fetched.accept(reply, time.Time{}, time.Time{})
	var records []*kgo.Record
	// A small fetch may decompress to far more.
	for size := 0; size < 16*most; fetched.take() {
		record, err := fetched.head(client.OptValue(kgo.WithDecompressor).(kgo.Decompressor))
		if record == nil {
			return records, err
		}
		records, size = append(records, cloneRecord(record)), size+len(record.Key)+len(record.Value)
	}
	return records, nil
}

func cloneRecord(record *kgo.Record) *kgo.Record {
	clone := *record
	clone.Key, clone.Value, clone.Context = bytes.Clone(record.Key), bytes.Clone(record.Value), nil
	for i, header := range clone.Headers {
		clone.Headers[i].Value = bytes.Clone(header.Value)
	}
	return &clone
}

func (s *Source) recent(ctx context.Context, most reach) ([]*kgo.Record, error) {
	l, err := s.describeExisting(ctx)
	if err != nil {
		return nil, BlameSettings(err)
	}
	starts, err := s.offsets(ctx, l, LogStart, ReadCommitted)
	if err != nil {
		return nil, err
	}
	ends, err := s.offsets(ctx, l, LogEnd, ReadCommitted)
	if err != nil {
		return nil, err
	}
	t := tails{name: s.topic, id: l.topic}
	for i, leader := range l.leaders {
		t.partitions = append(t.partitions, tail{int32(i), leader.broker, starts[i], ends[i]})
	}
	records, err := t.recent(ctx, s.client, most)
	return records, s.config.Explain(ctx, err)
}

// Recent decodes about count of the topic's last records, and says why it left out the first that it could not.
func (s *Source) Recent(ctx context.Context, read connectors.TableRead, count int) (changes connectors.Changes, note string, _ error) {
	records, err := s.recent(ctx, reach{partitions: 16, records: count, bytes: 4 << 20})
	if err != nil {
		return nil, "", err
	}
	d := s.newDecoder(read)
	for _, record := range records {
		switch more, err := d.decode(ctx, changes, record); {
		case err == nil:
			changes = more
		case errors.As(err, new(registryError)):
			return nil, "", err
		case note == "":
			note = fmt.Sprintf("the record %s of %s is left out: %v", recordID(record), s.topic, err)
		}
	}
	return changes, note, nil
}

// Sample returns some of the last rows that the topic adds, the newest first within a partition.
func (s *Source) Sample(ctx context.Context) (discover.Sample, error) {
	read := connectors.TableRead{Table: s.schema}
	// Rows that are deleted or picked out by Only leave fewer than there are records.
	const records = 5 * discover.SampleRows
	if !s.schema.Stream {
		read.Columns = slices.Clone(s.schema.Key)
	}
	var columns []row.Column
	for i, c := range s.schema.Columns {
		if columns = append(columns, row.Column{Name: c.Name, Type: c.Type}); !slices.Contains(read.Columns, i) {
			read.Columns = append(read.Columns, i)
		}
	}
	// A sample shows late records too.
	read.Table.Time = ""
	changes, note, err := s.Recent(ctx, read, records)
	sample, fields := discover.NewSample(columns), make([][]byte, len(columns))
	for _, change := range slices.Backward(slices.Collect(changes.All())) {
		if change.Weight < 0 {
			continue
		}
		row.Split(fields, change.Row)
		var declared []byte
		for i := range columns {
			declared = row.AppendField(declared, fields[slices.Index(read.Columns, i)])
		}
		sample.Add(columns, declared, s.table.zone())
	}
	sample.Note = note
	return sample, err
}
