package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"millrace/bench/internal/broker"
	"millrace/bench/internal/meter"
	"millrace/bench/internal/shop"
	"millrace/bench/internal/tally"
	"millrace/internal/servers"
)

const (
	warmUpPercent = 30
	// serverIDs is room for a contender's readers of the binlog. Flink has one for each table and parallel part.
	serverIDs = 100
)

// output is where one contender writes, seen from outside.
type output interface {
	// orders returns how many the rows so far stand for, or at least.
	orders(ctx context.Context) (int, error)
	holds(ctx context.Context, markers []int) (bool, error)
	// received counts the bytes that it has been given.
	received(ctx context.Context) (uint64, error)
	rows(ctx context.Context) (tally.Tally, error)
	// bare encodes some changes, and returns what only writes them.
	bare(gone, added []tally.Row) (func(context.Context) error, error)
	close()
}

// entry is a contender in a race. Its process is frozen except during its turns.
type entry struct {
	contender
	dir      string
	serverID int
	output   output
	process  *meter.Process
	// jvm is nil unless it is a peer. Its job writes what that runs, with its files in a folder.
	jvm *jvm
	job func(dir string, to output) (file string, _ error)
	// settled returns once it says itself that it has delivered all, since a large write may put the markers first.
	settled func(context.Context) error
}

// race is one MySQL and the contenders that read it, one at a time.
type race struct {
	settings
	workload
	figures *figures
	dir     string
	shop    *shop.Shop
	broker  broker.Broker
	entered []*entry
	// bare is the floor's, if that is measured.
	bare *entry
}

func (s settings) runRaces(ctx context.Context, w workload, into *figures) (err error) {
	for run := 1; run <= s.runs && err == nil; run++ {
		err = s.inFolder(fmt.Sprintf("%s, run %d", w.name, run), func(dir string) error {
			return (&race{settings: s, workload: w, figures: into, dir: dir}).run(ctx)
		})
	}
	return err
}

func (r *race) run(ctx context.Context) error {
	// Flink CDC cannot read MySQL 8.4.
	mysqld, err := servers.Program{Name: "mysqld", Package: "mysql-8.0"}.Cached()
	if err != nil {
		return err
	}
	if r.shop, err = shop.Open(ctx, mysqld, filepath.Join(r.dir, "mysql"), shop.Stock{Orders: r.orders, Skewed: r.skewed, NoteBytes: r.noteBytes}); err != nil {
		return err
	}
	defer r.shop.Close()
	if r.sink == toTopic {
		kafka, err := startKafka(ctx, r.dir)
		if err != nil {
			return err
		}
		defer kafka.Kill()
		r.broker = broker.Broker(kafka.Addr)
	}
	defer r.dismiss()
	steps := []func(context.Context) error{r.loadAll}
	if slices.Contains(r.parts, partBacklog) {
		steps = append(steps, r.warmUp, r.backlog)
	}
	if slices.Contains(r.parts, partLatency) && r.sink == toRedis {
		steps = append(steps, r.latency)
	}
	for _, step := range append(steps, r.check) {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func startKafka(ctx context.Context, parent string) (*servers.Kafka, error) {
	options := servers.KafkaOptions{Dir: filepath.Join(parent, "kafka")}
	if err := os.Mkdir(options.Dir, 0o700); err != nil {
		return nil, err
	}
	return servers.StartKafka(ctx, options)
}

func (r *race) dismiss() {
	for _, e := range append(r.entered, r.bare) {
		switch {
		case e == nil:
			continue
		case e.process == nil:
		case e.isPeer():
			e.process.Kill()
		case e.process.End() != nil:
			log.Print("millrace did not end well")
		}
		e.output.close()
	}
}

func (r *race) enter(ctx context.Context, c contender) (e *entry, err error) {
	e = &entry{contender: c, dir: filepath.Join(r.dir, string(c)), serverID: (len(r.entered) + 1) * serverIDs, settled: func(context.Context) error { return nil }}
	if e.output, err = r.openOutput(ctx, e.dir); err != nil {
		return nil, err
	}
	if c == floor {
		r.bare = e
	} else {
		r.entered = append(r.entered, e)
	}
	return e, nil
}

// openOutput makes the folder, whose name a topic takes.
func (r *race) openOutput(ctx context.Context, dir string) (output, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	switch r.sink {
	case toLake:
		return lakeOutput(filepath.Join(dir, "lake", "shop", "orders")), nil
	case toTopic:
		return openTopic(ctx, r.broker, filepath.Base(dir))
	}
	return openRedis(ctx, dir, r.workload)
}

// note completes a sample with what was spent since.
func (r *race) note(ctx context.Context, e *entry, part string, taken sample, from time.Time, before meter.Usage, received uint64) error {
	wall := time.Since(from)
	after, err := e.process.Spent()
	sent, failure := e.output.received(ctx)
	taken.take(after.Since(before), wall, sent-received, r.sink == toLake)
	if e.contender == millrace {
		taken.Held = mebibytes(folderBytes(filepath.Join(e.dir, "state")))
	}
	r.figures.add(part, e.contender, taken)
	return errors.Join(err, failure)
}

// inTurns gives each contender its turn, and ends that with all of the shop delivered.
func (r *race) inTurns(ctx context.Context, step func(ctx context.Context, e *entry, catchUp func() error) error) error {
	markers, err := r.shop.WriteMarkers()
	for i := 0; i < len(r.entered) && err == nil; i++ {
		e := r.entered[i]
		err = e.process.Turn(ctx, func(ctx context.Context) error {
			return step(ctx, e, func() error { return e.await(ctx, markers) })
		})
		if err != nil {
			return fmt.Errorf("%s: %w", e.contender, err)
		}
	}
	return err
}

func (e *entry) await(ctx context.Context, markers []int) error {
	if err := meter.Poll(ctx, func() (bool, error) { return e.output.holds(ctx, markers) }); err != nil {
		return err
	}
	return e.settled(ctx)
}

// warmUp gives the JIT compiler and the caches a backlog that is not timed.
func (r *race) warmUp(ctx context.Context) error {
	if _, err := r.shop.WriteBacklog(ctx, r.changes*warmUpPercent/100); err != nil {
		return err
	}
	return r.inTurns(ctx, func(_ context.Context, e *entry, catchUp func() error) error {
		return errors.Join(e.process.ResetPeakMemory(), catchUp())
	})
}

func (r *race) backlog(ctx context.Context) error {
	var before tally.Tally
	logEnd, err := r.shop.LogEnd()
	if err == nil && r.bare != nil {
		before, err = r.shop.Answer(r.view)
	}
	if err != nil {
		return err
	}
	changes, err := r.shop.WriteBacklog(ctx, r.changes)
	if err != nil {
		return err
	}
	// The readings of a frozen process stay as they are.
	spent, received := map[*entry]meter.Usage{}, map[*entry]uint64{}
	for _, e := range r.entered {
		var failure error
		spent[e], err = e.process.Spent()
		if received[e], failure = e.output.received(ctx); err != nil || failure != nil {
			return errors.Join(err, failure)
		}
	}
	err = r.inTurns(ctx, func(ctx context.Context, e *entry, catchUp func() error) error {
		began := time.Now()
		if err := catchUp(); err != nil {
			return err
		}
		return r.note(ctx, e, partBacklog, sample{Rows: changes}, began, spent[e], received[e])
	})
	if err != nil {
		return err
	}
	return r.measureFloor(ctx, partBacklog, changes, before, func() error { return r.shop.ReadLog(ctx, logEnd) })
}

// measureFloor reads the input, and writes the rows by which the answer differs from an earlier one.
func (r *race) measureFloor(ctx context.Context, part string, rows int, earlier tally.Tally, read func() error) error {
	if r.bare == nil {
		return nil
	}
	now, err := r.shop.Answer(r.view)
	if err != nil {
		return err
	}
	added, stays := now.Beyond(earlier), map[string]bool{}
	for _, row := range added {
		stays[row.Value(r.key)] = true
	}
	write, err := r.bare.output.bare(slices.DeleteFunc(earlier.Beyond(now), func(row tally.Row) bool { return stays[row.Value(r.key)] }), added)
	if err != nil {
		return err
	}
	return r.figures.addFloor(part, rows, func() error { return errors.Join(read(), write(ctx)) })
}

// check fails the run only for a wrong result of millrace's. A peer's is marked, and counts for no target.
func (r *race) check(ctx context.Context) error {
	if err := r.inTurns(ctx, func(_ context.Context, _ *entry, catchUp func() error) error { return catchUp() }); err != nil {
		return err
	}
	want, err := r.shop.Answer(r.view)
	for i := 0; i < len(r.entered) && err == nil; i++ {
		var got tally.Tally
		if got, err = r.entered[i].output.rows(ctx); err == nil {
			err = r.figures.judge("", r.entered[i].contender, got.MustEqual(want))
		}
	}
	return err
}
