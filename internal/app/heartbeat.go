package app

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/vitals"
)

func digestOf(value any) string {
	text, _ := json.Marshal(value) // All that is given is plain data.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// namedFlow is a flow and its digest.
type namedFlow struct {
	client.Flow
	digest string
}

func nameFlow(flow client.Flow) *namedFlow { return &namedFlow{flow, digestOf(flow)} }

func (s *slot) setFlow(flow client.Flow) { s.flow.Store(nameFlow(flow)) }

// farewell is what is said of a slot once it has been taken away.
type farewell struct {
	flowDigest string
	report     status.Report
}

// unplaced yields the tasks that no worker has and why, if this one leads its group.
func (r *Runner) unplaced() iter.Seq2[duty, string] {
	return func(yield func(duty, string) bool) {
		if r.crew == nil {
			return
		}
		reasons := r.crew.member.Unplaced()
		for _, d := range r.follower.wanted() {
			if why := reasons[d.ID]; why != "" && !yield(d, why) {
				return
			}
		}
	}
}

// heart tells the catalog how the topologies are doing. Nothing waits for it.
type heart struct {
	runner *Runner
	worker client.Worker
	every  time.Duration
	// sent has the digest of the flow that the catalog has from each slot.
	sent map[string]string
	// farewells has one for each slot, until that has gone and it is delivered.
	farewells map[string]farewell
	// complaints has what was last logged, by topology, and under "" of the catalog itself.
	complaints map[string]string
	processor  vitals.Divider
}

func (h *heart) run(ctx context.Context) {
	for {
		h.beat(ctx, false)
		select {
		case <-time.After(h.every):
		case <-ctx.Done():
			return
		}
	}
}

// beat with last says that the process is ending.
func (h *heart) beat(ctx context.Context, last bool) {
	pulses := map[string]client.Pulse{}
	add := func(id string, report status.Report, flow *namedFlow) {
		pulse := client.Pulse{FlowDigest: flow.digest, Left: last && report.State != status.Stopped}
		if pulse.Report, _ = json.Marshal(report); h.sent[id] != flow.digest {
			pulse.Flow = &flow.Flow
		}
		pulses[id] = pulse
		h.farewells[id] = farewell{flow.digest, status.Report{Topology: report.Topology, Owner: report.Owner, State: status.Paused, Task: report.Task}}
	}
	reports, work := map[*slot]status.Report{}, map[string]int64{}
	h.runner.eachSlot(func(s *slot) {
		reports[s] = h.runner.reportOf(s)
		work[s.id] = reports[s].Work()
	})
	shares := h.processor.Divide(time.Now(), vitals.CPUSeconds(), work)
	for s, report := range reports {
		if cores, measured := shares[s.id]; measured {
			report.Process.Cores = &cores
		}
		add(s.id, report, s.flow.Load())
	}
	for d, why := range h.runner.unplaced() {
		if _, runs := pulses[d.ID]; !runs {
			task := &status.Task{Name: d.task, Shards: d.shards, Unplaced: why, MemoryBytes: d.Memory}
			add(d.ID, status.Report{Topology: d.Name, Owner: d.Owner, State: status.Starting, Task: task}, nameFlow(client.Flow{Notify: d.notify}))
		}
	}
	for id, gone := range h.farewells {
		if _, stays := pulses[id]; !stays {
			report, _ := json.Marshal(gone.report)
			pulses[id] = client.Pulse{FlowDigest: gone.flowDigest, Left: true, Report: report}
		}
	}
	if len(pulses) == 0 && h.runner.crew == nil {
		return
	}
	h.worker.Left = last && h.runner.crew != nil
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	receipt, err := h.runner.link.Report(ctx, client.Heartbeat{Worker: h.worker, EverySeconds: h.every.Seconds(), Topologies: slices.Collect(maps.Values(pulses))})
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) {
			h.complain("", "cannot report to the catalog; the topologies go on", err.Error())
		}
		return
	}
	if h.complaints[""] != "" {
		h.runner.options.Log.Info("the catalog is back")
		delete(h.complaints, "")
	}
	h.every = max(time.Duration(receipt.EverySeconds*float64(time.Second)), time.Second)
	for id, pulse := range pulses {
		name := h.farewells[id].report.Topology
		if h.sent[id] = pulse.FlowDigest; pulse.Left || slices.Contains(receipt.WantFlows, name) {
			delete(h.sent, id)
		}
		if pulse.Left {
			delete(h.farewells, id)
		}
		if why := receipt.Refused[name]; why != "" {
			h.complain(name, "the catalog refuses a report of "+name, why)
		}
	}
}

// complain logs the first of a run of failures, and each new refusal.
func (h *heart) complain(about, message, why string) {
	if was := h.complaints[about]; was == "" || about != "" && was != why {
		h.runner.options.Log.Warn(message, "error", why)
	}
	h.complaints[about] = why
}
