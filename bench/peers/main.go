// Command peers races millrace against Flink and Debezium on the same servers and data, checks every result, and
// rewrites the tables and the chart of docs/peers.md, which describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"millrace/bench/internal/console"
	"millrace/bench/internal/nexmark"
)

type settings struct {
	workloads, parts, queries     []string
	contenders                    []contender
	tune                          bool
	runs, orders, changes, events int
	steadyRate                    int
	steadyTime                    time.Duration
	millrace, profiles, docs      string
	memoryMiB                     int
	keep                          bool
}

func main() { console.Main("peers", parseFlags, run) }

func parseFlags(arguments []string) (settings, error) {
	var s settings
	flags := flag.NewFlagSet("peers", flag.ExitOnError)
	console.ListFlag(flags, &s.workloads, "workloads", workloadNames()...)
	console.ListFlag(flags, &s.parts, "parts", partLoad, partBacklog, partLatency)
	console.ListFlag(flags, &s.queries, "queries", nexmark.Queries()...)
	flags.Func("contenders", "such as millrace,floor,debezium,flink-heap,flink-rocksdb+minibatch+parallel+prompt (default each workload's own)", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if s.contenders = append(s.contenders, contender(name)); !contender(name).valid() {
				return fmt.Errorf("there is no contender %q", name)
			}
		}
		return nil
	})
	flags.BoolVar(&s.tune, "tune", false, "race Flink's configurations against each other")
	flags.IntVar(&s.runs, "runs", 3, "how often each workload is run")
	flags.IntVar(&s.orders, "orders", 500_000, "orders in the first load")
	flags.IntVar(&s.changes, "changes", 500_000, "row changes in the backlog")
	flags.IntVar(&s.events, "events", 1_000_000, "Nexmark's people, auctions and bids in all")
	flags.IntVar(&s.steadyRate, "steady-rate", 2000, "row changes a second while latency is measured")
	flags.DurationVar(&s.steadyTime, "steady-time", 15*time.Second, "how long latency is measured")
	flags.StringVar(&s.millrace, "millrace", "bin/millrace", "the millrace binary")
	flags.IntVar(&s.memoryMiB, "memory", 0, "millrace's budget, in MiB (default each workload's own)")
	flags.StringVar(&s.profiles, "profiles", "", "an existing folder for millrace's CPU profiles")
	flags.StringVar(&s.docs, "docs", "", "the folder of peers.md, in which to replace the figures of the workloads that ran")
	flags.BoolVar(&s.keep, "keep", false, "keep the folders of logs and state")
	switch err := flags.Parse(arguments); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case min(s.orders, s.changes, s.events) < 1000 || s.runs < 1:
		return s, errors.New("-orders, -changes and -events must be at least 1000, and -runs at least 1")
	case s.steadyRate < 100 || s.steadyTime < time.Second:
		return s, errors.New("-steady-rate must be at least 100, and -steady-time at least 1s")
	}
	return s, nil
}

// ownMemory holds two answers of the largest workload. Left alone, the heap would grow to twice that, beside the servers.
const ownMemory = 5 << 30

func run(ctx context.Context, s settings) error {
	debug.SetMemoryLimit(ownMemory)
	var all results
	var failure error
	for _, w := range workloads {
		if !slices.Contains(s.workloads, w.name) {
			continue
		}
		figures := s.newFigures(w)
		measure := s.runRaces
		if w.name == nexmarkName {
			measure = s.runNexmark
		}
		// The figures so far took long to get, so they are reported all the same.
		if failure = measure(ctx, w, figures); failure != nil {
			break
		}
		all = append(all, figures)
	}
	fmt.Print(all.markdown())
	if s.docs != "" && len(all) > 0 {
		failure = errors.Join(failure, all.publish(s.docs))
	}
	return errors.Join(failure, all.missed())
}

// inFolder lends a new one.
func (s settings) inFolder(what string, use func(dir string) error) error {
	dir, err := os.MkdirTemp("", "millrace-peers-")
	if err != nil {
		return err
	}
	log.Printf("%s, in %s", what, dir)
	if err = use(dir); s.keep {
		return err
	}
	return errors.Join(err, os.RemoveAll(dir))
}
