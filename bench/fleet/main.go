// Command fleet measures shards, idle topologies and take-overs. docs/benchmarks.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"

	"millrace/bench/internal/console"
)

type settings struct {
	parts                               []string
	orders, changes, events, topologies int
	millrace, millraceArgs              string
	keep                                bool
}

func main() { console.Main("fleet", parseFlags, run) }

func parseFlags(arguments []string) (settings, error) {
	var s settings
	flags := flag.NewFlagSet("fleet", flag.ExitOnError)
	// The idle topologies stay applied, so they come last.
	console.ListFlag(flags, &s.parts, "parts", partShards, partTakeover, partIdle)
	flags.IntVar(&s.orders, "orders", 1_000_000, "orders in the first load")
	flags.IntVar(&s.changes, "changes", 1_000_000, "row changes in the backlog")
	flags.IntVar(&s.events, "events", 5_000_000, "events to aggregate")
	flags.IntVar(&s.topologies, "topologies", 200, "idle topologies in one worker")
	flags.StringVar(&s.millrace, "millrace", "bin/millrace", "the millrace binary")
	flags.StringVar(&s.millraceArgs, "millrace-args", "", "more arguments for pipeline workers; {run} becomes a name for each")
	flags.BoolVar(&s.keep, "keep", false, "keep the folder of logs and state")
	switch err := flags.Parse(arguments); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case min(s.orders, s.changes, s.events) < 1000 || s.topologies < 1:
		return s, errors.New("-orders, -changes and -events must be at least 1000, and -topologies at least 1")
	}
	return s, nil
}
