package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors"
)

// The reader sends its own fetches, because kgo's consumer cannot hold one partition back without
// dropping what it fetched, decompresses whole responses, and does not say when a partition was empty.

const (
	// fetchMemory is shared out among the partitions. Each may hold two shares, with a third on its way.
	fetchMemory   = 16 << 20
	largestShare  = 2 << 20
	smallestShare = 4 << 10

	longPoll   = 500 * time.Millisecond
	retryPause = 500 * time.Millisecond
)

// broker is the state of the one fetch that a reader may have open with a broker.
type broker struct {
	busy    bool
	askedAt time.Time
}

// reply is the outcome of a fetch.
type reply struct {
	broker   *broker
	asked    []*partition
	response *kmsg.FetchResponse
	err      error
	// asOf is when the broker had what the response says.
	asOf time.Time
}

// ask starts a fetch from each broker that has none open, and leads a partition with room for more.
func (r *reader) ask(ctx context.Context) {
	now := time.Now()
	share := min(max(fetchMemory/3/len(r.partitions), smallestShare), largestShare)
	hungry, hasFull := map[int32][]*partition{}, map[int32]bool{}
	for _, p := range r.partitions {
		switch {
		case p.foreign, p.asked, p.err != nil && (!connectors.IsRetry(p.err) || now.Before(p.retryAt)):
		case p.leader.broker < 0:
			r.fail(ctx, p, kerr.LeaderNotAvailable)
		case p.buffered >= share:
			hasFull[p.leader.broker] = true
		default:
			hungry[p.leader.broker] = append(hungry[p.leader.broker], p)
		}
	}
	for id, asked := range hungry {
		if r.brokers[id] == nil {
			r.brokers[id] = &broker{}
		}
		b, wait := r.brokers[id], longPoll
		// A long poll of the quiet partitions would hold up the next fetch of the full ones.
		if hasFull[id] && !slices.ContainsFunc(asked, (*partition).unfetched) {
			wait = 0
		}
		if b.busy || wait == 0 && now.Sub(b.askedAt) < longPoll {
			continue
		}
		b.busy, b.askedAt = true, now
		for _, p := range asked {
			p.asked = true
		}
		request := r.fetchRequest(asked, share, wait)
		r.helpers.Go(func() {
			answer := reply{broker: b, asked: asked}
			answer.response, answer.err = request.RequestWith(ctx, r.client.Broker(int(id)))
			answer.asOf = now.Add(min(time.Since(now), wait)).Round(0)
			send(ctx, r.replies, answer)
		})
	}
}

func (r *reader) fetchRequest(asked []*partition, share int, wait time.Duration) *kmsg.FetchRequest {
	// Only the first partition with data is given a batch that is larger than its share.
	slices.SortFunc(asked, func(a, b *partition) int { return cmp.Compare(a.buffered, b.buffered) })
	topic := kmsg.FetchRequestTopic{Topic: r.topic, TopicID: r.id}
	for _, p := range asked {
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.PartitionMaxBytes, wanted.CurrentLeaderEpoch = p.id, int32(share), p.leader.epoch
		wanted.FetchOffset, wanted.LastFetchedEpoch = p.fetched.offset, p.fetched.epoch
		topic.Partitions = append(topic.Partitions, wanted)
		if !p.heard || p.err != nil {
			wait = 0
		}
	}
	request := kmsg.NewPtrFetchRequest()
	request.Topics, request.IsolationLevel = []kmsg.FetchRequestTopic{topic}, ReadCommitted
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, fetchMemory/3, int32(wait.Milliseconds())
	return request
}

func (r *reader) receive(ctx context.Context, answer reply) {
	answer.broker.busy = false
	if answer.err == nil {
		answer.err = kerr.ErrorForCode(answer.response.ErrorCode)
	}
	parts := map[int32]*kmsg.FetchResponseTopicPartition{}
	if answer.err == nil {
		for _, topic := range answer.response.Topics {
			for i := range topic.Partitions {
				parts[topic.Partitions[i].Partition] = &topic.Partitions[i]
			}
		}
	}
	now := time.Now().Round(0)
	for _, p := range answer.asked {
		p.asked = false
		switch part := parts[p.id]; {
		case part == nil:
			r.fail(ctx, p, cmp.Or(answer.err, error(kerr.LeaderNotAvailable)))
		case part.ErrorCode == kerr.OffsetOutOfRange.Code:
			p.err, p.retryAt = r.outOfRange(ctx, p), now.Add(retryPause)
		case part.ErrorCode != 0:
			r.fail(ctx, p, kerr.ErrorForCode(part.ErrorCode))
		case part.DivergingEpoch.EndOffset >= 0:
			p.err = r.truncated(p, part.DivergingEpoch.EndOffset)
		default:
			p.accept(part, answer.asOf, now)
		}
	}
}

func (r *reader) fail(ctx context.Context, p *partition, err error) {
	p.err, p.retryAt = r.explain(ctx, fmt.Errorf("partition %d: %w", p.id, err)), time.Now().Add(retryPause)
	// Whatever kept a broker from answering, its partitions may have another leader soon.
	_, refused := errors.AsType[*kerr.Error](err)
	if _, wrong := errors.AsType[*connectors.SetupError](p.err); !refused && !wrong {
		p.err = connectors.Retry(p.err)
	}
}

const resnapshot = "run `millrace run --resnapshot`, which reads the topic again from the table's start"

func (r *reader) outOfRange(ctx context.Context, p *partition) error {
	l, err := r.describe(ctx)
	if err != nil {
		return err
	}
	if err := r.adopt(l); err != nil {
		return err
	}
	starts, err := r.offsets(ctx, l, LogStart, ReadUncommitted)
	if err != nil {
		return err
	}
	ends, err := r.offsets(ctx, l, LogEnd, ReadUncommitted)
	if err != nil {
		return err
	}
	if p.fetched.offset < starts[p.id] {
		return positionLost("topic %s, partition %d: offsets %d to %d were deleted before they were read; raise the topic's retention, then %s",
			r.topic, p.id, p.fetched.offset, starts[p.id]-1, resnapshot)
	}
	return r.truncated(p, ends[p.id])
}

// truncated is the error for a log that has lost what was read of it from an offset on.
func (r *reader) truncated(p *partition, from int64) error {
	lost := fmt.Sprintf("offsets %d to %d", from, p.fetched.offset-1)
	if from >= p.fetched.offset {
		lost = fmt.Sprintf("some offsets up to %d", p.fetched.offset-1)
	}
	return positionLost("topic %s, partition %d: the log was truncated, as by an unclean leader election, and no longer has %s as they were read; %s",
		r.topic, p.id, lost, resnapshot)
}

func send[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}
