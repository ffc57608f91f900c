package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/bench/internal/console"
	"millrace/bench/internal/meter"
	"millrace/bench/internal/shop"
)

const (
	shards       = 4
	mostShare    = 0.4
	clickSlots   = 10_000
	clickViewSQL = "SELECT slot, COUNT(*) AS clicks, SUM(cost) AS cost, MAX(at) AS last FROM bus.clicks GROUP BY slot"
)

// team is the workers of one topology, one for each shard.
type team struct {
	name    string
	workers []*meter.Process
}

func (t team) topology(view, keyColumn string) string {
	return keeping(t.name, len(t.workers), view, keyColumn) + "zone: " + t.name + "\n"
}

func cpuOf(workers []*meter.Process) (spent []time.Duration, _ error) {
	for _, worker := range workers {
		used, err := worker.Spent()
		if err != nil {
			return nil, err
		}
		spent = append(spent, used.CPU)
	}
	return spent, nil
}

func signalAll(workers []*meter.Process, signal syscall.Signal) (err error) {
	for _, worker := range workers {
		err = errors.Join(err, worker.Signal(signal))
	}
	return err
}

// compare has each team do the same work in turn, and returns a row of the table.
func (f *fleet) compare(ctx context.Context, work string, rows int, teams []team, begin func(team) error) ([]string, error) {
	log.Print(work)
	var spent [][]time.Duration
	for _, t := range teams {
		before, err := cpuOf(t.workers)
		if err == nil {
			err = begin(t)
		}
		if err == nil {
			err = f.ask(ctx, "wait", t.name)
		}
		after, failure := cpuOf(t.workers)
		if err := errors.Join(err, failure); err != nil {
			return nil, err
		}
		for i := range after {
			after[i] -= before[i]
		}
		spent = append(spent, after)
	}
	var total time.Duration
	for _, one := range spent[1] {
		total += one
	}
	alone, busiest := spent[0][0].Seconds(), slices.Max(spent[1]).Seconds()
	f.want(busiest <= mostShare*alone, "%s: the busiest of %d workers takes %.0f%%", work, shards, 100*busiest/alone)
	return []string{work, console.Thousands(rows), fmt.Sprintf("%.1f", alone), fmt.Sprintf("%.1f", busiest), fmt.Sprintf("%.1f", total.Seconds()), fmt.Sprintf("%.0f%%", 100*busiest/alone)}, nil
}

func (f *fleet) hireTeams(ctx context.Context, name string) (teams []team, _ error) {
	for _, size := range []int{1, shards} {
		t := team{name: fmt.Sprint(name, size)}
		var err error
		// They are frozen while a backlog is written.
		if t.workers, err = f.hire(ctx, t.name, size, "--session-timeout", "20m"); err != nil {
			return nil, err
		}
		teams = append(teams, t)
	}
	return teams, nil
}

func (f *fleet) dismissTeams(ctx context.Context, teams []team) (err error) {
	for _, t := range teams {
		err = errors.Join(err, f.ask(ctx, "remove", t.name, "--yes"), dismiss(t.workers))
	}
	return errors.Join(err, f.cache.FlushAll(ctx).Err())
}

func (f *fleet) measureShards(ctx context.Context) error {
	aggregate, err := f.measureAggregate(ctx)
	if err != nil {
		return err
	}
	join, err := f.measureJoin(ctx)
	f.figures.WriteString(console.Table(append(join, aggregate), "Work", "Input", "One worker: CPU-s", "Busiest of 4", "All 4", "Busiest to one"))
	return err
}

func (f *fleet) measureJoin(ctx context.Context) ([][]string, error) {
	teams, err := f.hireTeams(ctx, "join")
	if err != nil {
		return nil, err
	}
	load, err := f.compare(ctx, "MySQL join, first load", f.orders, teams, func(t team) error { return f.apply(ctx, t.topology(shop.JoinSQL, "id")) })
	if err == nil {
		err = signalAll(slices.Concat(teams[0].workers, teams[1].workers), syscall.SIGSTOP)
	}
	if err != nil {
		return nil, err
	}
	changes, err := f.shop.WriteBacklog(ctx, f.changes)
	if err != nil {
		return nil, err
	}
	backlog, err := f.compare(ctx, "MySQL join, backlog", changes, teams, func(t team) error { return signalAll(t.workers, syscall.SIGCONT) })
	for i := 0; i < len(teams) && err == nil; i++ {
		err = f.ask(ctx, "verify", teams[i].name)
	}
	if err != nil {
		return nil, err
	}
	return [][]string{load, backlog}, f.dismissTeams(ctx, teams)
}

func (f *fleet) measureAggregate(ctx context.Context) ([]string, error) {
	clicks, err := f.produceClicks(ctx)
	if err != nil {
		return nil, err
	}
	teams, err := f.hireTeams(ctx, "clicks")
	if err != nil {
		return nil, err
	}
	row, err := f.compare(ctx, "Kafka aggregate", f.events, teams, func(t team) error { return f.apply(ctx, t.topology(clickViewSQL, "slot")) })
	if err != nil {
		return nil, err
	}
	for database, t := range teams {
		cache := redis.NewClient(&redis.Options{Addr: f.redis.Addr, DB: database})
		defer cache.Close()
		for slot, want := range clicks {
			if got := cache.HGet(ctx, fmt.Sprint(t.name, ":", slot), "clicks").Val(); got != strconv.Itoa(want) {
				return nil, fmt.Errorf("%s counts %q clicks of slot %d, and there were %d", t.name, got, slot, want)
			}
		}
	}
	return row, f.dismissTeams(ctx, teams)
}

// produceClicks returns how many each slot has had.
func (f *fleet) produceClicks(ctx context.Context) (map[int]int, error) {
	const topic, partitions = "clicks", 8
	log.Printf("producing %d events", f.events)
	producer, err := kgo.NewClient(kgo.SeedBrokers(f.broker.Addr), kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	if _, err := kadm.NewClient(producer).CreateTopic(ctx, partitions, 1, nil, topic); err != nil {
		return nil, err
	}
	random, clicks, sent := rand.New(rand.NewPCG(1, 1)), map[int]int{}, kgo.AbortingFirstErrPromise(producer)
	for i := range f.events {
		slot, at := random.IntN(clickSlots), time.UnixMilli(1_767_225_600_000+int64(i)).UTC().Format("2006-01-02 15:04:05.000")
		clicks[slot]++
		value := fmt.Appendf(nil, `{"slot":%d,"visitor":%d,"cost":%d.%02d,"at":%q,"page":"/articles/%d"}`, slot, random.Int64N(1e9), random.IntN(5), random.IntN(100), at, random.IntN(1e6))
		producer.Produce(ctx, &kgo.Record{Value: value}, sent.Promise())
	}
	return clicks, sent.Err()
}
