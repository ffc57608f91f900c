package catalogtest

import (
	"encoding/json"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// Worker is one of a fleet. It says only what a test has it say.
type Worker struct {
	client.Worker
	// Flow goes with every pulse.
	Flow client.Flow
	c    *Catalog
}

// Worker returns a pipeline worker that has just started.
func (c *Catalog) Worker(name, address string) *Worker {
	return &Worker{Worker: client.Worker{Name: name, Address: address, Role: client.PipelineRole, StartedAt: time.Now()}, c: c}
}

// AsTask makes a report that of one task.
func AsTask(report status.Report, name string, shards int, fence uint64) status.Report {
	report.Task = &status.Task{Name: name, Shards: shards, Fence: fence, MemoryBytes: 64 << 20}
	return report
}

// Beat reports tasks.
func (w *Worker) Beat(reports ...status.Report) client.Receipt {
	w.c.t.Helper()
	return w.send(false, reports)
}

// Leave gives tasks up.
func (w *Worker) Leave(reports ...status.Report) {
	w.c.t.Helper()
	w.send(true, reports)
}

func (w *Worker) send(left bool, reports []status.Report) client.Receipt {
	w.c.t.Helper()
	beat := client.Heartbeat{Worker: w.Worker, EverySeconds: 1}
	for _, report := range reports {
		encoded, err := json.Marshal(report)
		w.c.must(err)
		beat.Topologies = append(beat.Topologies, client.Pulse{Report: encoded, Flow: &w.Flow, FlowDigest: "of " + w.Flow.State, Left: left})
	}
	receipt, err := w.c.Report(w.c.t.Context(), beat)
	w.c.must(err)
	return receipt
}

// SkewedFleet has three workers, the last with no task, report the topology clicks once. Its second
// shard is hot and behind, and its main task has no worker yet. odd is put wherever a worker may write what it likes.
func (c *Catalog) SkewedFleet(odd string) {
	c.t.Helper()
	live := status.Condition{State: status.Live}
	task := func(name string, fence uint64, zone string, rate, lag float64) status.Report {
		report := AsTask(status.Report{
			Topology: "clicks", State: status.Live, StateBytes: int64(rate) << 16, Sources: []status.Source{{Name: "bus.clicks", Condition: live, ChangesPerSecond: rate}},
			Sinks: []status.Sink{{Name: "counts", Condition: live, RecordsPerSecond: rate, LagSeconds: lag, FreshnessSeconds: 10}},
		}, name, 3, fence)
		report.Task.Zone, report.Task.Checkpoint.At = zone, time.Now().Add(-8*time.Second)
		return report
	}
	east, west, idle := c.Worker("pipeline-east", ""), c.Worker(odd, ""), c.Worker("pipeline-spare", "")
	east.MemoryBytes, idle.MemoryBytes, idle.Zone = 512<<20, 512<<20, "east"
	failing := task("shard-3", 3, odd, 1000, 0.1)
	failing.Task.Checkpoint.Error = odd
	east.Beat(task("shard-1", 1, "east", 1000, 0.2), task("shard-2", 2, "east", 8000, 45))
	west.Beat(failing)
	idle.Beat()
}

// PassWith is Pass in which beat stands for the workers.
func (c *Catalog) PassWith(span time.Duration, beat func()) {
	c.t.Helper()
	for ; span > 0; span -= 3 * time.Second {
		c.Skip(min(span, 3*time.Second))
		beat()
		c.Pass(0)
	}
}
