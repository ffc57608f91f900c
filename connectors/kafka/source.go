package kafka

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/internal/row"
)

// maxBatchBytes bounds what one producer's batch may decompress to.
const maxBatchBytes = 256 << 20

// Source reads one topic as one table.
type Source struct {
	config   Config
	table    Table
	schema   row.Table
	topic    string
	client   *kgo.Client
	registry *registry
	// shard of shards reads each partition whose number leaves that remainder.
	shard, shards int
	// current is the topic's id as it was last seen.
	current atomic.Pointer[topicID]
}

var _ connectors.Topic = (*Source)(nil)

// Open checks the settings and reads the TLS files, but connects only when the source is used.
func Open(config Config, table Table) (*Source, error) {
	schema, err := table.Schema()
	if err != nil {
		return nil, err
	}
	s := &Source{config: config, table: table, schema: schema, topic: table.topic(), shards: 1}
	if s.registry, err = openRegistry(config, table); err != nil {
		return nil, err
	}
	// The reader retries by itself, and says that it does.
	s.client, err = config.NewClient(kgo.RequestRetries(2), kgo.MaxDecompressBatchBytes(maxBatchBytes), kgo.WithPools(recycling))
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Deal has the source read only one shard's partitions. It precedes any other use. Its positions
// stay at the start of the others.
func (s *Source) Deal(shard, shards int) { s.shard, s.shards = shard, shards }

func (s *Source) reads(partition int) bool { return partition%s.shards == s.shard }

// ownEnds makes 0 of the ends of other shards' partitions.
func (s *Source) ownEnds(ends []int64) []int64 {
	for partition := range ends {
		if !s.reads(partition) {
			ends[partition] = 0
		}
	}
	return ends
}

// Close ends the source's connections.
func (s *Source) Close() error {
	s.client.Close()
	if s.registry != nil {
		s.registry.close()
	}
	return nil
}

// Head returns the end of each partition, or the start of a transaction that stays open in it.
func (s *Source) Head(ctx context.Context) (connectors.Position, error) {
	l, err := s.describeExisting(ctx)
	if err != nil {
		return "", err
	}
	ends, err := s.ends(ctx, l)
	if err != nil {
		return "", err
	}
	return position{topic: l.topic, next: placesAt(s.ownEnds(ends))}.encode(), nil
}

// Retains compares a position with the start of each partition, so it does not see what compaction has removed.
func (s *Source) Retains(ctx context.Context, from connectors.Position) (bool, error) {
	at, err := parsePosition(from)
	if err != nil {
		return false, err
	}
	l, err := s.describeExisting(ctx)
	if err != nil {
		return false, err
	}
	earliest, err := s.offsets(ctx, l, LogStart, ReadCommitted)
	if err != nil {
		return false, err
	}
	return !at.topic.differs(l.topic) && at.covers(position{next: placesAt(earliest)}), nil
}

// Backlog implements connectors.Gauge. It counts offsets, as Batch.Behind does.
func (s *Source) Backlog(ctx context.Context, from connectors.Position) (backlog connectors.Backlog, _ error) {
	if from == "" {
		return backlog, nil
	}
	at, err := parsePosition(from)
	if err != nil {
		return backlog, err
	}
	l, err := s.describeExisting(ctx)
	if err != nil || at.topic.differs(l.topic) {
		return backlog, err
	}
	ends, err := s.offsets(ctx, l, LogEnd, ReadCommitted)
	for partition, end := range s.ownEnds(ends) {
		backlog.Records += max(end-at.offset(partition), 0)
	}
	backlog.None = err == nil && backlog.Records == 0
	return backlog, err
}

// Reached compares offsets. A position in the topic that exists now covers any in one that it replaced.
func (s *Source) Reached(have, want connectors.Position) bool {
	had, err := parsePosition(have)
	if err != nil {
		return false
	}
	wanted, err := parsePosition(want)
	switch {
	case err != nil:
		return want == ""
	case had.topic.differs(wanted.topic):
		current := s.current.Load()
		return current != nil && *current == had.topic
	}
	return had.covers(wanted) && (had.copyEnds == nil || wanted.copyEnds != nil)
}

// Decode reads a rejected record again. Its error is a Retry while the schema registry is down.
func (s *Source) Decode(ctx context.Context, read connectors.TableRead, rejected connectors.Rejected, watermark time.Time) (connectors.Changes, error) {
	record := &kgo.Record{Key: rejected.Key, Value: rejected.Value, Timestamp: rejected.At}
	if _, err := fmt.Sscanf(rejected.ID, recordIDFormat, &record.Partition, &record.Offset); err != nil {
		return nil, fmt.Errorf("%q is not a record's PARTITION@OFFSET", rejected.ID)
	}
	for _, header := range rejected.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Name, Value: header.Value})
	}
	d := s.newDecoder(read)
	changes, err := d.decode(ctx, nil, record)
	if err != nil {
		return nil, err
	}
	if d.timed() && len(changes) > 0 && (d.eventTime.IsZero() || d.eventTime.Before(watermark)) {
		return nil, s.table.lateError(d.eventTime, watermark)
	}
	return changes, nil
}

const recordIDFormat = "%d@%d"

func recordID(record *kgo.Record) string {
	return fmt.Sprintf(recordIDFormat, record.Partition, record.Offset)
}
