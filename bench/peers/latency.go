package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"millrace/bench/internal/meter"
	"millrace/bench/internal/shop"
)

const keyspaceChannel = "__keyspace@0__:"

func (r *race) latency(ctx context.Context) error {
	for _, e := range r.entered {
		transactions, err := r.shop.Probing(int(r.steadyTime.Seconds()*float64(r.steadyRate)) / shop.RowsPerTransaction)
		markers, failure := r.shop.WriteMarkers()
		if err = errors.Join(err, failure); err != nil {
			return err
		}
		err = e.process.Turn(ctx, func(ctx context.Context) error {
			// What it was frozen for, such as a checkpoint, is given time to pass.
			if err := errors.Join(e.await(ctx, markers), meter.Sleep(ctx, 3*time.Second)); err != nil {
				return err
			}
			delays, commits, err := timeProbes(ctx, r.shop, e.output.(*redisOutput).client, transactions, r.steadyTime)
			if err == nil {
				r.figures.add(partLatency, e.contender, sample{
					P50: percentile(delays, 50), P99: percentile(delays, 99), CommitP50: percentile(commits, 50), CommitP99: percentile(commits, 99),
				})
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", e.contender, err)
		}
	}
	return nil
}

// timeProbes commits at a steady rate, and returns in order the times from sending each probe until Redis announces its key, and until MySQL answers.
// A new key's first announcement can be for nothing else, which is not true of an update's.
func timeProbes(ctx context.Context, source *shop.Shop, cache *redis.Client, transactions []shop.Transaction, duration time.Duration) (delays, commits []time.Duration, _ error) {
	awaited := map[string]int{}
	for i, transaction := range transactions {
		if transaction.Probe != 0 {
			awaited[keyspaceChannel+keyPrefix+strconv.Itoa(transaction.Probe)] = i
		}
	}
	announcements, err := subscribe(ctx, cache)
	if err != nil {
		return nil, nil, err
	}
	defer announcements.Close()

	sent, arrived := make([]sending, len(transactions)), map[int]time.Time{}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return writeSteadily(ctx, source, transactions, duration, sent) })
	group.Go(func() error {
		// A receive does not watch its context.
		defer context.AfterFunc(ctx, func() { announcements.Close() })()
		for len(awaited) > 0 {
			message, err := announcements.ReceiveMessage(ctx)
			if err != nil {
				return errors.Join(context.Cause(ctx), err)
			}
			if i, ok := awaited[message.Channel]; ok {
				arrived[i] = time.Now()
				delete(awaited, message.Channel)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	for i, at := range arrived {
		delays, commits = append(delays, at.Sub(sent[i].at)), append(commits, sent[i].took)
	}
	slices.Sort(delays)
	slices.Sort(commits)
	return delays, commits, nil
}

// sending is when a transaction went to MySQL, and how long the answer took.
type sending struct {
	at   time.Time
	took time.Duration
}

func subscribe(ctx context.Context, client *redis.Client) (*redis.PubSub, error) {
	const keyspaceEventsOfHashes = "Kh"
	if err := client.ConfigSet(ctx, "notify-keyspace-events", keyspaceEventsOfHashes).Err(); err != nil {
		return nil, err
	}
	subscription := client.PSubscribe(ctx, keyspaceChannel+keyPrefix+"*")
	if _, err := subscription.Receive(ctx); err != nil {
		return nil, errors.Join(err, subscription.Close())
	}
	return subscription, nil
}

// writeSteadily keeps to a timetable, whatever has arrived, and notes when it sent each transaction.
func writeSteadily(ctx context.Context, source *shop.Shop, transactions []shop.Transaction, duration time.Duration, sent []sending) error {
	due := time.Now()
	for i, transaction := range transactions {
		due = due.Add(duration / time.Duration(len(transactions)))
		if err := meter.Sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		began := time.Now()
		if _, err := source.Execute(transaction.SQL); err != nil {
			return err
		}
		sent[i] = sending{began, time.Since(began)}
	}
	return nil
}

// percentile returns, in milliseconds, the least of the sorted values that percent of them do not exceed.
func percentile(sorted []time.Duration, percent int) float64 {
	return milliseconds(sorted[(len(sorted)*percent+99)/100-1])
}
