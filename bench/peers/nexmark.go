package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/bench/internal/broker"
	"millrace/bench/internal/meter"
	"millrace/bench/internal/nexmark"
	"millrace/bench/internal/tally"
)

// eventRate is how many events fall in a second of event time.
const eventRate = 10_000

// warmUpQueries pass through Flink's Kafka connector, JSON, joins, aggregates and rankings.
var warmUpQueries = []string{"q0", "q17", "q9"}

// meet is all runs of Nexmark, on one broker.
type meet struct {
	settings
	workload
	figures *figures
	dir     string
	broker  broker.Broker
	history *nexmark.History
	flinks  map[contender]*jvm
	// starts has what each job of millrace's takes to start and stop, by its folder.
	starts map[string]start
}

type start struct {
	cpu, wall time.Duration
}

func (s settings) runNexmark(ctx context.Context, w workload, into *figures) error {
	return s.inFolder(w.name, func(dir string) error {
		kafka, err := startKafka(ctx, dir)
		if err != nil {
			return err
		}
		defer kafka.Kill()
		m := &meet{settings: s, workload: w, figures: into, dir: dir, broker: broker.Broker(kafka.Addr), flinks: map[contender]*jvm{}, starts: map[string]start{}}
		defer func() {
			for _, f := range m.flinks {
				f.Kill()
			}
		}()
		err = m.prepare(ctx)
		for i := 0; i < len(s.queries) && err == nil; i++ {
			err = m.runQuery(ctx, s.queries[i])
		}
		return err
	})
}

// job gives a contender's run of a query its folder and its topic.
func (m *meet) job(c contender, query string, run int) nexmark.Job {
	prefix := fmt.Sprint(strings.ReplaceAll(string(c), "+", "-"), ".", run, ".")
	return nexmark.Job{
		Dir: filepath.Join(m.dir, prefix+query), Broker: m.broker, Queries: []string{query}, Prefix: prefix,
		Binary: m.millrace, Flags: m.millraceFlags(m.workload, query),
	}
}

func (m *meet) open(ctx context.Context, job nexmark.Job) error {
	return errors.Join(os.Mkdir(job.Dir, 0o700), m.broker.Create(ctx, 1, job.Prefix+job.Queries[0]))
}

func (m *meet) prepare(ctx context.Context) (err error) {
	field := m.field(m.workload)
	err = nexmark.CreateTopics(ctx, m.broker)
	for run := 0; run < m.runs && slices.Contains(field, millrace); run++ {
		for i := 0; i < len(m.queries) && err == nil; i++ {
			err = m.prime(ctx, m.job(millrace, m.queries[i], run))
		}
	}
	if err == nil {
		m.history, err = nexmark.Produce(ctx, m.broker, nexmark.Stream{Seed: 1, Events: m.events, Rate: eventRate})
	}
	for i := 0; i < len(field) && err == nil; i++ {
		if field[i].isFlink() {
			err = m.warmUp(ctx, field[i])
		}
	}
	return err
}

// prime runs a job on the empty topics: once to make its state, and once to see what a start costs.
func (m *meet) prime(ctx context.Context, job nexmark.Job) error {
	err := m.open(ctx, job)
	for i := 0; i < 2 && err == nil; i++ {
		var spent meter.Usage
		began := time.Now()
		spent, err = job.Run(ctx)
		m.starts[job.Dir] = start{spent.CPU, time.Since(began)}
	}
	return err
}

func (m *meet) warmUp(ctx context.Context, c contender) error {
	dir := filepath.Join(m.dir, string(c))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	f, _, err := launchFlink(ctx, c, dir)
	if err == nil {
		m.flinks[c] = f
	}
	for i := 0; i < len(warmUpQueries) && err == nil; i++ {
		_, _, err = m.runFlink(ctx, c, m.job(c, warmUpQueries[i], -1))
	}
	return err
}

func (m *meet) runQuery(ctx context.Context, query string) error {
	answer := m.history.Answer(query)
	for run := range m.runs {
		for _, c := range m.field(m.workload) {
			if err := m.measure(ctx, c, m.job(c, query, run), answer); err != nil {
				return fmt.Errorf("%s on %s: %w", query, c, err)
			}
		}
	}
	return nil
}

func (m *meet) measure(ctx context.Context, c contender, job nexmark.Job, answer tally.Tally) (err error) {
	// Otherwise collecting what the last check left would compete for the cores.
	debug.FreeOSMemory()
	query, began := job.Queries[0], time.Now()
	var spent meter.Usage
	var wall time.Duration
	switch c {
	case floor:
		return m.measureFloor(ctx, job, answer)
	case millrace:
		spent, err = job.Run(ctx)
		spent.CPU, wall = spent.CPU-m.starts[job.Dir].cpu, time.Since(began)-m.starts[job.Dir].wall
	default:
		spent, wall, err = m.runFlink(ctx, c, job)
	}
	if err != nil {
		return err
	}
	sent, err := m.broker.Bytes(ctx, job.Prefix+query)
	taken := sample{Rows: m.events}
	taken.take(spent, wall, sent+folderBytes(job.Table()), query == nexmark.LakeQuery)
	m.figures.add(query, c, taken)
	got, failure := job.Result(ctx, query)
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	return errors.Join(m.figures.judge(query, c, got.MustEqual(answer)), m.broker.Delete(ctx, job.Prefix+query))
}

// runFlink measures from when all of the job's tasks run.
func (m *meet) runFlink(ctx context.Context, c contender, job nexmark.Job) (spent meter.Usage, wall time.Duration, _ error) {
	if err := m.open(ctx, job); err != nil {
		return spent, wall, err
	}
	script, err := job.FlinkScript(m.history)
	if err != nil {
		return spent, wall, err
	}
	file, err := c.writeFlinkJob(job.Dir, script, 30*time.Second)
	if err != nil {
		return spent, wall, err
	}
	f := m.flinks[c]
	err = f.Turn(ctx, func(ctx context.Context) error {
		if err := f.run(ctx, file); err != nil {
			return err
		}
		began := time.Now()
		before, err := f.Spent()
		if err = errors.Join(err, f.AwaitLine(ctx, "finished "+file)); err != nil {
			return err
		}
		after, err := f.Spent()
		spent, wall = after.Since(before), time.Since(began)
		return err
	})
	return spent, wall, err
}

// measureFloor takes the records without looking into them, and writes the answer.
func (m *meet) measureFloor(ctx context.Context, job nexmark.Job, answer tally.Tally) error {
	query, rows := job.Queries[0], answer.Beyond(nil)
	var records []*kgo.Record
	write, err := func(ctx context.Context) error { return m.broker.Produce(ctx, records) }, m.open(ctx, job)
	if query == nexmark.LakeQuery && err == nil {
		write, err = lakeOutput(job.Table()).bare(nil, rows)
		rows = nil
	}
	if err != nil {
		return err
	}
	for _, row := range rows {
		records = append(records, &kgo.Record{Topic: job.Prefix + query, Value: row.AppendJSON(nil)})
	}
	err = m.figures.addFloor(query, m.events, func() (err error) {
		for _, topic := range nexmark.TopicsOf(query) {
			err = errors.Join(err, m.broker.Read(ctx, topic, 0, func(*kgo.Record) error { return nil }))
		}
		return errors.Join(err, write(ctx))
	})
	return errors.Join(err, m.broker.Delete(ctx, job.Prefix+query))
}
