package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"millrace/bench/internal/console"
	"millrace/bench/internal/meter"
	"millrace/bench/internal/shop"
	"millrace/client"
)

// measureTakeover keeps the join of all orders, and of a tenth of them.
func (f *fleet) measureTakeover(ctx context.Context) error {
	var rows [][]string
	for _, orders := range []int{f.orders / 10, f.orders} {
		name := fmt.Sprint("orders", orders)
		for _, statement := range []string{"CREATE TABLE %s LIKE orders", "INSERT INTO %s SELECT * FROM orders ORDER BY id LIMIT " + fmt.Sprint(orders)} {
			if _, err := f.shop.Execute(fmt.Sprintf(statement, name)); err != nil {
				return err
			}
		}
		row, err := f.takeOver(ctx, name)
		if err != nil {
			return err
		}
		rows = append(rows, append([]string{console.Thousands(orders)}, row...))
	}
	f.figures.WriteString(console.Table(rows, "Orders", "Checkpoint, MiB", "After SIGKILL, s", "After SIGTERM, s"))
	return nil
}

func (f *fleet) takeOver(ctx context.Context, name string) (row []string, _ error) {
	log.Printf("taking %s over", name)
	workers, err := f.hire(ctx, name, 1)
	if err == nil {
		err = errors.Join(f.apply(ctx, keeping(name, 1, strings.Replace(shop.JoinSQL, "shop.orders", "shop."+name, 1), "id")), f.ask(ctx, "wait", name))
	}
	var bytes int64
	if err == nil {
		bytes, err = f.awaitCheckpoint(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	result, err := f.shop.Conn.Execute("SELECT MIN(id) FROM " + name)
	if err != nil {
		return nil, err
	}
	id, err := result.GetInt(0, 0)
	quantity := 100
	// change returns once Redis has it.
	change := func() error {
		quantity++
		_, err := f.shop.Execute(fmt.Sprintf("UPDATE %s SET qty = %d WHERE id = %d", name, quantity, id))
		return errors.Join(err, f.awaitField(ctx, fmt.Sprint(name, ":", id), "qty", quantity))
	}
	row = []string{fmt.Sprint(bytes >> 20)}
	for _, end := range []func(*meter.Process) error{func(c *meter.Process) error { c.Kill(); return nil }, (*meter.Process).End} {
		// The successor has an empty disk, and Redis a change that the checkpoint lacks.
		successor, failure := f.hire(ctx, name, 1)
		if err = errors.Join(err, failure, change()); err != nil {
			return nil, err
		}
		began := time.Now()
		err = errors.Join(end(workers[0]), change())
		workers, row = successor, append(row, fmt.Sprintf("%.1f", time.Since(began).Seconds()))
	}
	return row, errors.Join(err, f.ask(ctx, "verify", name), f.dismissTeams(ctx, []team{{name, workers}}))
}

// awaitCheckpoint returns the size of one that has the first load.
func (f *fleet) awaitCheckpoint(ctx context.Context, name string) (bytes int64, _ error) {
	const interval = 30 * time.Second
	catalog, err := client.New(f.catalog, client.Options{})
	if err != nil {
		return 0, err
	}
	defer catalog.Close()
	if err := meter.Sleep(ctx, interval+interval/6); err != nil {
		return 0, err
	}
	known, err := catalog.Catalog().Topology(ctx, name)
	if err != nil || known.Tasks[0].CheckpointBytes == 0 {
		return 0, errors.Join(err, errors.New("there is no checkpoint"))
	}
	return known.Tasks[0].CheckpointBytes, nil
}
