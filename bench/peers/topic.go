package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/bench/internal/broker"
	"millrace/bench/internal/tally"
)

// topicOutput is a topic of one partition, with Debezium's events.
type topicOutput struct {
	broker broker.Broker
	name   string
	client *kgo.Client
	// end is where the topic ended when it was last asked.
	end int
}

func openTopic(ctx context.Context, b broker.Broker, name string) (output, error) {
	if err := b.Create(ctx, 1, name); err != nil {
		return nil, err
	}
	client, err := b.Client()
	return &topicOutput{broker: b, name: name, client: client}, err
}

func (t *topicOutput) close() { t.client.Close() }

func (t *topicOutput) orders(ctx context.Context) (int, error) {
	ends, err := kadm.NewClient(t.client).ListCommittedOffsets(ctx, t.name)
	if err = errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	return int(ends[t.name][0].Offset), nil
}

// holds reads the topic's last records, once no more are coming.
func (t *topicOutput) holds(ctx context.Context, markers []int) (found bool, err error) {
	before := t.end
	if t.end, err = t.orders(ctx); err != nil || t.end != before {
		return false, err
	}
	last := strconv.Itoa(markers[len(markers)-1])
	err = t.broker.Read(ctx, t.name, int64(4*len(markers)), func(record *kgo.Record) error {
		key, err := tally.FromJSON(record.Key)
		found = found || key.Value("id") == last
		return err
	})
	return found, err
}

func (t *topicOutput) received(ctx context.Context) (uint64, error) {
	return t.broker.Bytes(ctx, t.name)
}

func (t *topicOutput) rows(ctx context.Context) (tally.Tally, error) {
	return t.broker.Fold(ctx, t.name)
}

// bare leaves out the row before an update.
func (t *topicOutput) bare(gone, added []tally.Row) (func(context.Context) error, error) {
	const event = `{"before":%s,"after":%s,"source":{"connector":"mysql","db":"shop","table":"orders","ts_ms":1767225600000},"ts_ms":1767225600000,"op":"%c"}`
	var records []*kgo.Record
	add := func(row tally.Row, value []byte) {
		records = append(records, &kgo.Record{Topic: t.name, Key: fmt.Appendf(nil, `{"id":%s}`, row.Value("id")), Value: value})
	}
	for _, row := range gone {
		add(row, fmt.Appendf(nil, event, row.AppendJSON(nil), "null", 'd'))
	}
	for _, row := range added {
		add(row, fmt.Appendf(nil, event, "null", row.AppendJSON(nil), 'c'))
	}
	return func(ctx context.Context) error { return t.broker.Produce(ctx, records) }, nil
}
