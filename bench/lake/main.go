// Command lake ages an Iceberg table of orders through many commits, and prints as Markdown what
// that has cost its writer and its readers. docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"millrace/bench/internal/console"
)

type settings struct {
	rows, commits, updates int
	// anywhere is the percentage of updates that fall on any order, and not on a recent one.
	anywhere  int
	partition string
	scans     int
	keep      string
}

func main() { console.Main("lake", parseFlags, run) }

func parseFlags(arguments []string) (s settings, err error) {
	flags := flag.NewFlagSet("lake", flag.ExitOnError)
	flags.IntVar(&s.rows, "rows", 10_000_000, "orders in the table")
	flags.IntVar(&s.commits, "commits", 2000, "commits of updates")
	flags.IntVar(&s.updates, "updates", 1000, "updates in each commit")
	flags.IntVar(&s.anywhere, "anywhere", 10, "the percentage of updates that fall on any order; the rest fall on the newest twentieth")
	flags.StringVar(&s.partition, "partition", "month(placed)", "the table's partition_by, or empty")
	flags.IntVar(&s.scans, "scans", 5, "timed scans of each table by each reader")
	flags.StringVar(&s.keep, "keep", "", "an empty folder in which to leave the tables")
	if err = flags.Parse(arguments); err == nil && (flags.NArg() > 0 || s.commits < windows || s.commits%windows != 0 || s.updates < 1 || s.rows < 40*s.updates || s.anywhere < 0 || s.anywhere > 100 || s.scans < 1) {
		err = fmt.Errorf("-commits must be a multiple of %d, -rows at least 40 times -updates, -anywhere from 0 to 100, and the others at least 1", windows)
	}
	return s, err
}

func run(ctx context.Context, s settings) (err error) {
	dir := s.keep
	if dir == "" {
		if dir, err = os.MkdirTemp("", "millrace-lake-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	measured, err := measure(ctx, s, dir)
	if err != nil {
		return err
	}
	fmt.Print(measured.markdown())
	return measured.missed()
}

func measure(ctx context.Context, s settings, dir string) (r report, err error) {
	r.settings = s
	book := newOrders(s.rows)
	aged, err := openTable(ctx, s, dir, "aged")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, aged.sink.Close()) }()
	log.Printf("loading %d orders", s.rows)
	if err := aged.load(ctx, book); err != nil {
		return r, err
	}
	if r.aging, err = aged.age(ctx, s, book); err != nil {
		return r, err
	}

	log.Print("writing a fresh copy")
	fresh, err := openTable(ctx, s, dir, "fresh")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, fresh.sink.Close()) }()
	if err := fresh.load(ctx, book); err != nil {
		return r, err
	}
	if r.aged, err = aged.describe(ctx); err != nil {
		return r, err
	}
	if r.fresh, err = fresh.describe(ctx); err != nil {
		return r, err
	}
	for _, engine := range readers {
		log.Printf("reading with %s", engine.name)
		read, err := engine.read(ctx, s, book, r.aged, r.fresh)
		if err != nil {
			return r, fmt.Errorf("%s: %w", engine.name, err)
		}
		r.readings = append(r.readings, read)
	}
	return r, nil
}
