// Package broker is a benchmark's own Kafka client.
package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/bench/internal/tally"
	"millrace/internal/jsonscan"
)

// Broker is an address.
type Broker string

// Client must be closed.
func (b Broker) Client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(string(b)), kgo.DisableClientMetrics(), kgo.MetadataMinAge(50*time.Millisecond))...)
}

func (b Broker) admin(use func(*kadm.Client) error) error {
	client, err := b.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return use(kadm.NewClient(client))
}

// Create makes topics that keep their records, however old.
func (b Broker) Create(ctx context.Context, partitions int32, topics ...string) error {
	return b.admin(func(admin *kadm.Client) error {
		created, err := admin.CreateTopics(ctx, partitions, 1, map[string]*string{"retention.ms": new("-1")}, topics...)
		if err = errors.Join(err, created.Error()); err != nil {
			return fmt.Errorf("create the topics: %w", err)
		}
		return nil
	})
}

// Delete gives a topic's disk back.
func (b Broker) Delete(ctx context.Context, topic string) error {
	return b.admin(func(admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, topic)
		return err
	})
}

// Bytes is the size of a topic's log.
func (b Broker) Bytes(ctx context.Context, topic string) (size uint64, _ error) {
	err := b.admin(func(admin *kadm.Client) error {
		brokers, err := admin.DescribeAllLogDirs(ctx, nil)
		for _, folders := range brokers {
			folders.EachPartition(func(partition kadm.DescribedLogDirPartition) {
				if partition.Topic == topic {
					size += uint64(partition.Size)
				}
			})
		}
		return err
	})
	return size, err
}

// Produce returns once the broker has all the records.
func (b Broker) Produce(ctx context.Context, records []*kgo.Record) error {
	client, err := b.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	sent := kgo.AbortingFirstErrPromise(client)
	for _, record := range records {
		client.Produce(ctx, record, sent.Promise())
	}
	return errors.Join(client.Flush(ctx), sent.Err())
}

// Fold returns the rows that a sink's topic stands for: Debezium's events, each key's last value, or values without keys.
func (b Broker) Fold(ctx context.Context, topic string) (tally.Tally, error) {
	rows, latest := tally.Tally{}, map[string][]byte{}
	add := func(object []byte, copies int) error {
		row, err := tally.FromJSON(object)
		if rows[row] += copies; rows[row] == 0 {
			delete(rows, row)
		}
		return err
	}
	err := b.Read(ctx, topic, 0, func(record *kgo.Record) (err error) {
		switch {
		case bytes.HasPrefix(record.Value, []byte(`{"before":`)):
			signs := map[string]int{"before": -1, "after": 1}
			failure := jsonscan.Members(record.Value, nil, func(name []byte, image jsonscan.Value) {
				if sign := signs[string(name)]; sign != 0 && image.IsObject() {
					err = errors.Join(err, add(image.Raw, sign))
				}
			})
			return errors.Join(err, failure)
		case record.Key == nil:
			return add(record.Value, 1)
		case record.Value == nil:
			delete(latest, string(record.Key))
		default:
			latest[string(record.Key)] = record.Value
		}
		return nil
	})
	for _, object := range latest {
		err = errors.Join(err, add(object, 1))
	}
	return rows, err
}

// Read visits a topic's committed records: all, or those among the last so many of each partition.
func (b Broker) Read(ctx context.Context, topic string, last int64, visit func(*kgo.Record) error) error {
	from := kgo.NewOffset().AtStart()
	if last > 0 {
		from = kgo.NewOffset().AtEnd().Relative(-last)
	}
	// A partition may end with a transaction's marker, so only that shows that the end is reached.
	client, err := b.Client(kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(from), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition] = end.Offset
		}
	}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
			if record.Attrs.IsControl() {
				continue
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}
