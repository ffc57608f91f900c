package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"millrace/bench/internal/console"
	"millrace/bench/internal/meter"
)

const (
	idleTime     = time.Minute
	mostIdleMB   = 10
	mostIdleCore = 0.05
)

func (f *fleet) countConnections() (binlog, all int64, _ error) {
	result, err := f.shop.Conn.Execute("SELECT COUNT(IF(command LIKE 'Binlog Dump%', 1, NULL)), COUNT(*) FROM information_schema.processlist WHERE user = 'millrace'")
	if err != nil {
		return 0, 0, err
	}
	defer result.Close()
	if binlog, err = result.GetInt(0, 0); err == nil {
		all, err = result.GetInt(0, 1)
	}
	return binlog, all, err
}

// measureIdle gives one worker many topologies, each a small join with the default budget.
func (f *fleet) measureIdle(ctx context.Context) error {
	log.Printf("applying %d topologies", f.topologies)
	for _, statement := range []string{
		"CREATE TABLE shelves (id INT PRIMARY KEY, title VARCHAR(60) NOT NULL) SELECT id, title FROM products WHERE id <= 10",
		"CREATE TABLE items (id INT PRIMARY KEY, shelf_id INT NOT NULL, units INT NOT NULL) SELECT id, 1 + id % 10 AS shelf_id, 0 AS units FROM products WHERE id <= 100",
	} {
		if _, err := f.shop.Execute(statement); err != nil {
			return err
		}
	}
	workers, err := f.hire(ctx, "idle", 1, "--memory", fmt.Sprint(128*f.topologies, "MiB"))
	for i := 0; i < f.topologies && err == nil; i++ {
		err = f.apply(ctx, fmt.Sprintf("version: 1\nname: idle%d\nsinks: {kept: {from: v, to: cache, key: \"idle%[1]d:{id}\"}}\n"+
			"views: {v: 'SELECT i.id, i.units + %[1]d AS units, s.title FROM shop.items i JOIN shop.shelves s ON s.id = i.shelf_id'}\n", i))
	}
	if err == nil {
		err = f.wakeAll(ctx, 1000)
	}
	if err == nil {
		// First checkpoints, and the garbage of starting, are not idleness.
		err = meter.Sleep(ctx, idleTime)
	}
	if err != nil {
		return err
	}
	before, err := workers[0].Spent()
	if err = errors.Join(err, workers[0].ResetPeakMemory(), meter.Sleep(ctx, idleTime)); err != nil {
		return err
	}
	after, err := workers[0].Spent()
	binlog, all, failure := f.countConnections()
	if err = errors.Join(err, failure, f.wakeAll(ctx, 2000), dismiss(workers)); err != nil {
		return err
	}
	each, core := float64(after.PeakMemory)/1e6/float64(f.topologies), (after.CPU-before.CPU).Seconds()/idleTime.Seconds()
	f.figures.WriteString(console.Table([][]string{{fmt.Sprint(f.topologies), fmt.Sprintf("%.1f", each), fmt.Sprintf("%.1f%%", 100*core), fmt.Sprint(binlog), fmt.Sprint(all)}},
		"Idle topologies", "MB each", "Of a core, together", "Binlog connections", "All MySQL connections"))
	f.want(each < mostIdleMB, "an idle topology takes %.1f MB", each)
	f.want(core < mostIdleCore, "the idle topologies take %.1f%% of a core", 100*core)
	f.want(binlog == 1, "MySQL has %d binlog connections", binlog)
	return nil
}

// wakeAll returns once every topology has delivered a change.
func (f *fleet) wakeAll(ctx context.Context, units int) error {
	_, err := f.shop.Execute(fmt.Sprint("UPDATE items SET units = ", units, " WHERE id = 1"))
	for i := 0; i < f.topologies && err == nil; i++ {
		err = f.awaitField(ctx, fmt.Sprint("idle", i, ":1"), "units", units+i)
	}
	return err
}

func (f *fleet) awaitField(ctx context.Context, key, field string, value int) error {
	ctx, cancel := context.WithTimeout(ctx, meter.Deadline)
	defer cancel()
	if err := meter.Poll(ctx, func() (bool, error) { return f.cache.HGet(ctx, key, field).Val() == fmt.Sprint(value), nil }); err != nil {
		return fmt.Errorf("waiting for %s of %s to be %d: %w", field, key, value, err)
	}
	return nil
}
