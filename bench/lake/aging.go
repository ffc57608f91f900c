package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"syscall"
	"time"
)

// windows is how many runs of commits are measured apart.
const windows = 8

// window is one run of commits.
type window struct {
	median, longest time.Duration
	// cpu is the whole process's for one commit, and so includes upkeep.
	cpu time.Duration
	end stored
}

// aging is what the commits of updates have cost.
type aging struct {
	windows []window
	// counted is how far each of the sink's counters has risen.
	counted map[string]int64
}

// age commits without a pause, so merges run beside the commits. Only a window's end waits for them.
func (t *table) age(ctx context.Context, s settings, book *orders) (a aging, err error) {
	before := t.sink.Counters()
	for len(a.windows) < windows {
		var w window
		times, spent := make([]time.Duration, s.commits/windows), cpuTime()
		for i := range times {
			ids, began := book.update(s.updates, s.anywhere), time.Now()
			if err := t.commit(ctx, book, slices.Values(ids)); err != nil {
				return a, err
			}
			times[i] = time.Since(began)
		}
		if err := t.sink.Settle(ctx); err != nil {
			return a, err
		}
		w.median, w.longest, w.cpu = median(times), slices.Max(times), (cpuTime()-spent)/time.Duration(len(times))
		if w.end, err = t.describe(ctx); err != nil {
			return a, err
		}
		a.windows = append(a.windows, w)
		log.Printf("%d commits made; %s of CPU each", len(a.windows)*len(times), w.cpu.Round(time.Millisecond))
	}
	a.counted = t.sink.Counters()
	for name, count := range before {
		a.counted[name] -= count
	}
	if a.counted["upkeep_failures"] > 0 {
		return a, errors.New("upkeep has failed; the cause is above")
	}
	return a, nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
