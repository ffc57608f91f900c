// Command patrol plants faults and their look-alikes in a catalog, at full size and at a tenth of it. It checks that a
// patrol finds just the faults, and prints what that took as Markdown. docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"millrace/bench/internal/console"
)

// mostGrowth is how much more processor time a patrol may take at ten times the size.
const mostGrowth = 12

type settings struct {
	topologies int
	seed       uint64
	mysql      bool
	profiles   string
}

func main() { console.Main("patrol", parseFlags, run) }

func parseFlags(arguments []string) (s settings, err error) {
	flags := flag.NewFlagSet("patrol", flag.ExitOnError)
	flags.IntVar(&s.topologies, "topologies", 8500, "topologies at full size, with 10,000 datasets for each 850")
	flags.Uint64Var(&s.seed, "seed", 1, "decides the names, the healthy resources and the order of events")
	flags.BoolVar(&s.mysql, "mysql", false, "keep the catalog in MySQL")
	flags.StringVar(&s.profiles, "profiles", "", "a folder for CPU profiles of the filling and of the patrols")
	if err = flags.Parse(arguments); err == nil && (flags.NArg() > 0 || s.topologies < 1 || s.topologies%(10*teamTopologies) != 0) {
		err = fmt.Errorf("-topologies must be a multiple of %d", 10*teamTopologies)
	}
	return s, err
}

func run(ctx context.Context, s settings) error {
	var results []result
	for _, part := range []int{10, 1} {
		teams := s.topologies / teamTopologies / part
		dir, err := os.MkdirTemp("", "millrace-patrol-")
		if err != nil {
			return err
		}
		log.Printf("filling a catalog with %d topologies and %d datasets", teams*teamTopologies, teams*teamDatasets)
		measured, err := measure(ctx, s, teams, dir)
		if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
			return err
		}
		results = append(results, measured)
	}
	return report(results[0], results[1])
}

func report(tenth, full result) (missed error) {
	fmt.Printf("%d cores, %s/%s. At both sizes the findings and the unknowns were exactly those that were planted.\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	var rows [][]string
	for _, rule := range slices.Sorted(maps.Keys(full.planted)) {
		counts := full.planted[rule]
		rows = append(rows, []string{"`" + rule + "`", console.Thousands(counts[found]), console.Thousands(counts[passes]), console.Thousands(counts[unknown])})
	}
	fmt.Print(console.Table(rows, "Rule, at full size", "Faults", "Look-alikes", "Unknowns"))

	rows = [][]string{
		{"topologies", console.Thousands(tenth.teams * teamTopologies), console.Thousands(full.teams * teamTopologies), ""},
		{"datasets", console.Thousands(tenth.teams * teamDatasets), console.Thousands(full.teams * teamDatasets), ""},
	}
	timed := func(what string, small, large time.Duration) (growth float64) {
		growth = float64(large) / float64(small)
		rows = append(rows, []string{what, fmt.Sprintf("%.2f", small.Seconds()), fmt.Sprintf("%.2f", large.Seconds()), fmt.Sprintf("%.1f", growth)})
		return growth
	}
	patrolled := func(which string, small, large cost) {
		if growth := timed(which+" patrol: processor s", small.processor, large.processor); growth > mostGrowth {
			missed = errors.Join(missed, fmt.Errorf("missed the target: the %s patrol takes %.1f times the processor time", which, growth))
		}
		timed(which+" patrol: clock s", small.clock, large.clock)
	}
	patrolled("first", tenth.first, full.first)
	patrolled("second", tenth.second, full.second)
	rows = append(rows,
		[]string{"memory before: MiB", fmt.Sprint(tenth.memoryBefore >> 20), fmt.Sprint(full.memoryBefore >> 20), ""},
		[]string{"peak memory: MiB", fmt.Sprint(tenth.peakMemory >> 20), fmt.Sprint(full.peakMemory >> 20), ""},
		[]string{"slowest heartbeat: ms", fmt.Sprint(tenth.slowestBeat.Milliseconds()), fmt.Sprint(full.slowestBeat.Milliseconds()), ""})
	timed("filling the catalog: processor s", tenth.filling.processor, full.filling.processor)
	fmt.Print(console.Table(rows, "", "A tenth", "Full", "Ratio"))
	return missed
}
