package journal

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
	"millrace/connectors/kafka"
)

const (
	// transactionTime holds no one up, since a successor aborts at once what is left open.
	transactionTime = 10 * time.Minute
	// stepTime bounds each wait for the brokers, as the client would retry a record for ever.
	stepTime      = 20 * time.Second
	bufferedBytes = 8 << 20
)

// errHanging is of a transaction that its coordinator has forgotten, as can follow a broker's crash.
var errHanging = errors.New("it has a transaction that never ends, so it is deleted and made again")

type appender struct {
	*Journal
	producer *kgo.Client
	open     bool
	failure  atomic.Pointer[error]
}

func (j *Journal) create(ctx context.Context) error {
	settings := map[string]*string{"cleanup.policy": new("delete"), "max.message.bytes": new(fmt.Sprint(4 * partBytes))}
	_, err := kadm.NewClient(j.client).CreateTopic(ctx, int32(j.Partitions), -1, settings, j.Topic)
	if errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidReplicationFactor) {
		return j.Cluster.Refusal(err, "let the account create and delete the topics that start with the fleet's name")
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// Claim implements connectors.Journal.
func (j *Journal) Claim(ctx context.Context) (connectors.Appender, connectors.Extent, error) {
	producer, err := j.Cluster.NewClient(
		kgo.TransactionalID(fmt.Sprint(j.Topic, ".", j.Partition)), kgo.TransactionTimeout(transactionTime),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.MaxBufferedBytes(bufferedBytes))
	if err != nil {
		return nil, connectors.Extent{}, err
	}
	a := &appender{Journal: j, producer: producer}
	extent, err := a.takeOver(ctx)
	if errors.Is(err, errHanging) {
		// No reader would get past it, and any journal can be made again.
		err = errors.Join(err, j.Drop(ctx))
	}
	if err != nil {
		a.Close()
		return nil, extent, j.explain(ctx, err)
	}
	return a, extent, nil
}

func (a *appender) takeOver(ctx context.Context) (connectors.Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	found, err := a.locate(ctx)
	if found == nil && err == nil {
		err = a.create(ctx)
	}
	if err == nil {
		_, _, err = a.producer.ProducerID(ctx)
	}
	if err != nil {
		return connectors.Extent{}, err
	}
	// A new topic takes a moment to be led, and the last writer's transaction to be marked as ended.
	return backoff.Retry(ctx, func() (connectors.Extent, error) {
		extent, err := a.Extent(ctx)
		if err != nil {
			return extent, err
		}
		stable, err := a.offset(ctx, kafka.LogEnd, kafka.ReadCommitted)
		if err == nil && extent.ID == "" {
			err = kerr.LeaderNotAvailable
		} else if err == nil && stable < extent.End {
			err = errHanging
		}
		return extent, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(stepTime/2))
}

func (a *appender) note(_ *kgo.Record, err error) {
	if err != nil {
		a.failure.CompareAndSwap(nil, &err)
	}
}

func (a *appender) failed() error {
	if failure := a.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (a *appender) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	return errors.Join(a.producer.Flush(ctx), a.failed())
}

// Append implements connectors.Appender.
func (a *appender) Append(ctx context.Context, head, body []byte) (err error) {
	if !a.open {
		a.open, err = true, a.producer.BeginTransaction()
	}
	for more := true; more && err == nil; head = nil {
		record := &kgo.Record{Topic: a.Topic, Partition: int32(a.Partition), Key: head, Value: body[:min(len(body), partBytes)]}
		if body = body[len(record.Value):]; len(body) > 0 {
			record.Headers = []kgo.RecordHeader{{Key: moreHeader}}
		}
		// A record's context would end it too, so the wait for room is a flush.
		a.producer.TryProduce(context.WithoutCancel(ctx), record, a.note)
		if more, err = len(body) > 0, a.failed(); a.producer.BufferedProduceBytes() > bufferedBytes/2 || a.producer.BufferedProduceRecords() > 1000 {
			err = a.flush(ctx)
		}
	}
	return a.explain(ctx, err)
}

// Commit implements connectors.Appender.
func (a *appender) Commit(ctx context.Context) error {
	err := a.flush(ctx)
	if err == nil {
		ending, cancel := context.WithTimeout(ctx, stepTime)
		defer cancel()
		a.open, err = false, a.producer.EndTransaction(ending, kgo.TryCommit)
	}
	return a.explain(ctx, err)
}

// Close leaves an open transaction to the next writer.
func (a *appender) Close() { a.producer.Close() }
