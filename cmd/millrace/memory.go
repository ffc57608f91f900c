package main

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"millrace/internal/app"
	"millrace/internal/vitals"
)

const (
	leastMemory = 128 << 20
	// leastUnmanaged is about the code that a running pipeline uses. Past mostCode, the code is shed.
	leastUnmanaged, mostCode = 32 << 20, 40 << 20
	// memorySlack is for what is taken between two looks, and because Go's limit is a soft one.
	memorySlack = 8 << 20
	// runtimeMemory is about what Go's limit counts besides the heap's objects.
	runtimeMemory = 20 << 20
	memoryLook    = 100 * time.Millisecond
	// The resident set is dearer to ask for than the live heap, and the part of it that matters changes slowly.
	looksPerResident = 10
)

// limitMemory holds the process to its --memory until stop is called. Go's limit counts neither
// the program's own code nor what Pebble takes from the C allocator in a build with cgo, and both vary, so they are measured.
func limitMemory(budget int64) (stop func(), err error) {
	if budget < leastMemory {
		return nil, app.Mistake(fmt.Errorf("--memory must be at least %s", humanize.IBytes(leastMemory)))
	}
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		ticker := time.NewTicker(memoryLook)
		defer ticker.Stop()
		for most, looks := int64(0), 0; ; looks++ {
			if looks%looksPerResident == 0 || looks < looksPerResident {
				most = max(most, unmanagedMemory())
			}
			debug.SetMemoryLimit(managedLimit(budget, most, metric("/gc/heap/live:bytes")))
			select {
			case <-ticker.C:
			case <-done:
				return
			}
		}
	})
	return func() { close(done); watcher.Wait() }, nil
}

// managedLimit is Go's part of the budget. It leaves the live heap a third to grow by, even if that
// passes the budget: with less the process would do little but collect.
func managedLimit(budget, unmanaged, live int64) int64 {
	return min(max(budget-unmanaged-memorySlack, live+live/3+runtimeMemory), budget-leastUnmanaged)
}

// unmanagedMemory is the part of the resident set that is not Go's, or 0 if that is unknown.
func unmanagedMemory() int64 {
	if _, code := vitals.Resident(); code > mostCode {
		vitals.ShedCode()
	}
	before := managedMemory()
	resident, _ := vitals.Resident()
	if resident == 0 {
		return 0
	}
	return resident - max(before, managedMemory())
}

func managedMemory() int64 {
	return metric("/memory/classes/total:bytes") - metric("/memory/classes/heap/released:bytes")
}

func metric(name string) int64 {
	samples := []metrics.Sample{{Name: name}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64())
}
