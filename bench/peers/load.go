package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"millrace/bench/internal/meter"
)

func (r *race) loadAll(ctx context.Context) error {
	for _, c := range r.field(r.workload) {
		e, err := r.enter(ctx, c)
		if err == nil && c != floor {
			err = r.load(ctx, e)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c, err)
		}
	}
	return r.measureFloor(ctx, partLoad, r.orders, nil, func() error { return r.shop.ReadRows(ctx, r.reads) })
}

func (r *race) load(ctx context.Context, e *entry) error {
	start := r.startMillrace
	if e.isFlink() {
		start = r.startFlink
	} else if e.contender == debezium {
		start = r.startDebezium
	}
	began, err := start(ctx, e)
	if err != nil {
		return err
	}
	return e.process.Turn(ctx, func(ctx context.Context) error {
		if err := r.timeLoad(ctx, e, began); err != nil {
			return err
		}
		return r.awaitBinlog(ctx, e)
	})
}

// awaitBinlog keeps a contender from being frozen while it turns to the binlog. Flink CDC may do that
// only after a checkpoint that follows the report of its last chunk.
func (r *race) awaitBinlog(ctx context.Context, e *entry) error {
	markers, err := r.shop.WriteMarkers()
	if err != nil {
		return err
	}
	due := time.Now().Add(2 * time.Second)
	err = meter.Poll(ctx, func() (bool, error) {
		if e.isFlink() && time.Now().After(due) {
			due = time.Now().Add(30 * time.Second)
			return false, e.jvm.tell("checkpoint")
		}
		return e.output.holds(ctx, markers)
	})
	if err != nil {
		return err
	}
	return e.settled(ctx)
}

func (r *race) timeLoad(ctx context.Context, e *entry, began time.Time) (err error) {
	var before meter.Usage
	var coldFirst time.Time
	from := began
	if e.isPeer() {
		if coldFirst, err = r.rehearse(ctx, e); err == nil {
			err = e.runJob(ctx, e.dir, e.output)
		}
		if from = time.Now(); err == nil {
			before, err = e.process.Spent()
		}
		if err != nil {
			return err
		}
	}
	first, err := awaitOrders(ctx, e.output, r.orders)
	if err == nil {
		err = e.settled(ctx)
	}
	if err != nil {
		return err
	}
	return r.note(ctx, e, partLoad, sample{Rows: r.orders, First: seconds(cmp.Or(coldFirst, first).Sub(began))}, from, before, 0)
}

// rehearse gives the JIT compiler a part of the load, into a sink that is thrown away. It returns when the first result came.
func (r *race) rehearse(ctx context.Context, e *entry) (first time.Time, _ error) {
	dir := e.dir + "-rehearsal"
	out, err := r.openOutput(ctx, dir)
	if err != nil {
		return first, err
	}
	defer out.close()
	if err = e.runJob(ctx, dir, out); err == nil {
		first, err = awaitOrders(ctx, out, r.orders*warmUpPercent/100)
	}
	if err == nil {
		err = e.jvm.cancel(ctx)
	}
	return first, errors.Join(err, e.process.ResetPeakMemory())
}

func (e *entry) runJob(ctx context.Context, dir string, to output) error {
	file, err := e.job(dir, to)
	if err != nil {
		return err
	}
	return e.jvm.run(ctx, file)
}

// awaitOrders returns when it saw the first of them.
func awaitOrders(ctx context.Context, out output, count int) (first time.Time, _ error) {
	err := meter.Poll(ctx, func() (bool, error) {
		orders, err := out.orders(ctx)
		if orders > 0 && first.IsZero() {
			first = time.Now()
		}
		return orders >= count, err
	})
	return first, err
}
