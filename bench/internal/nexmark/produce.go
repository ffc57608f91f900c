package nexmark

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/bench/internal/broker"
)

const partitions = 4

// CreateTopics makes those of the events.
func CreateTopics(ctx context.Context, b broker.Broker) error {
	return b.Create(ctx, partitions, personTopic, auctionTopic, bidTopic, sideTopic)
}

// Produce writes a stream's events, and returns them.
func Produce(ctx context.Context, b broker.Broker, stream Stream) (*History, error) {
	client, err := b.Client(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	h, sent := &History{}, kgo.AbortingFirstErrPromise(client)
	for e := range stream.all() {
		value, err := json.Marshal(e.value)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		h.add(e)
		client.Produce(ctx, &kgo.Record{Topic: e.topic, Value: value, Timestamp: e.arrived.time()}, sent.Promise())
	}
	return h, errors.Join(client.Flush(ctx), sent.Err())
}

// TopicsOf lists those that a query reads.
func TopicsOf(query string) []string {
	switch query {
	case "q3", "q8":
		return []string{personTopic, auctionTopic}
	case "q4", "q6", "q9", "q20":
		return []string{auctionTopic, bidTopic}
	case "q13":
		return []string{sideTopic, bidTopic}
	}
	return []string{bidTopic}
}
