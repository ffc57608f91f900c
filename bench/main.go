// Command bench races millrace against Flink CDC on one MySQL, checks every contender's result and
// prints the figures as Markdown. docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"millrace/bench/internal/console"
	"millrace/internal/servers"
)

// The contenders.
const (
	millraceRedis   = "millrace"
	millraceIceberg = "millrace-iceberg"
	flinkHeap       = "flink-heap"
	flinkRocksDB    = "flink-rocksdb"
)

// The parts of a run. Every run has the load.
const (
	partLoad    = "load"
	partBacklog = "backlog"
	partLatency = "latency"
	partScale   = "scale"
)

const scaleFactor = 10

type settings struct {
	contenders, parts []string
	orders, changes   int
	steadyRate        int
	steadyTime        time.Duration
	millrace          string
	millraceArgs      string
	memoryMiB         int
	flinkHeapSize     string
	keep              bool

	// With fleetParts, a fleet is measured instead.
	fleetParts         []string
	events, topologies int
}

func (s settings) has(part string) bool { return slices.Contains(s.parts, part) }

func main() { console.Main("bench", parseFlags, run) }

func parseFlags(arguments []string) (settings, error) {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	console.ListFlag(flags, &s.contenders, "contenders", millraceRedis, millraceIceberg, flinkHeap, flinkRocksDB)
	console.ListFlag(flags, &s.parts, "parts", partLoad, partBacklog, partLatency, partScale)
	flags.IntVar(&s.orders, "orders", 1_000_000, "orders in the first load")
	flags.IntVar(&s.changes, "changes", 1_000_000, "row changes in the backlog")
	flags.IntVar(&s.steadyRate, "steady-rate", 2000, "row changes a second while latency is measured")
	flags.DurationVar(&s.steadyTime, "steady-time", 15*time.Second, "how long latency is measured")
	flags.StringVar(&s.millrace, "millrace", "bin/millrace", "the millrace binary")
	flags.StringVar(&s.millraceArgs, "millrace-args", "", "more arguments for millrace run; {run} becomes a name for each process")
	flags.IntVar(&s.memoryMiB, "memory", 256, "millrace's memory budget, in MiB")
	flags.StringVar(&s.flinkHeapSize, "flink-heap", "8g", "the JVM's heap when Flink keeps its state there")
	flags.BoolVar(&s.keep, "keep", false, "keep the folder of logs and state")
	fleet := flags.Bool("fleet", false, "measure a fleet's workers, and race no one")
	console.ListFlag(flags, &s.fleetParts, "fleet-parts", partShards, partTakeover, partIdle)
	flags.IntVar(&s.events, "events", 5_000_000, "events that a fleet aggregates")
	flags.IntVar(&s.topologies, "topologies", 200, "idle topologies in one of its workers")
	if err := flags.Parse(arguments); err != nil {
		return s, err
	}
	if !*fleet {
		s.fleetParts = nil
	}
	switch {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case min(s.orders, s.changes, s.events) < 1000 || s.topologies < 1:
		return s, errors.New("-orders, -changes and -events must be at least 1000, and -topologies at least 1")
	case s.steadyRate < 100 || s.steadyTime < time.Second:
		return s, errors.New("-steady-rate must be at least 100, and -steady-time at least 1s")
	}
	return s, nil
}

func run(ctx context.Context, s settings) error {
	if s.fleetParts != nil {
		return runFleet(ctx, s)
	}
	// Flink CDC cannot read MySQL 8.4.
	mysqld, err := servers.Program{Name: "mysqld", Package: "mysql-8.0"}.Cached()
	if err != nil {
		return err
	}
	figures := report{memoryBudget: uint64(s.memoryMiB) << 20}
	if figures.race, err = runRace(ctx, s, mysqld); err != nil {
		return err
	}
	if s.has(partScale) && slices.Contains(s.contenders, millraceRedis) {
		s.orders *= scaleFactor
		s.contenders = []string{millraceRedis}
		s.parts = slices.DeleteFunc(slices.Clone(s.parts), func(part string) bool { return part == partLatency })
		// The race's figures took minutes to get, so they are printed even if this fails.
		figures.scaled, err = runRace(ctx, s, mysqld)
	}
	fmt.Print(figures.markdown())
	return err
}
