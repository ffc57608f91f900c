package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/status"
)

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// byTopology puts the reports of one topology's tasks together. Any other report stands alone.
func byTopology(reports []status.Report) (groups [][]status.Report) {
	places := map[string]int{}
	for _, report := range reports {
		if at, found := places[report.Topology]; found && report.Task != nil {
			groups[at] = append(groups[at], report)
			continue
		}
		if report.Task != nil {
			places[report.Topology] = len(groups)
		}
		groups = append(groups, []status.Report{report})
	}
	return groups
}

// statesByConcern has the state that says most about a topology first.
var statesByConcern = []status.State{status.Stopped, status.Retrying, status.Paused, status.Starting, status.Snapshot, status.Syncing, status.Live, status.Removed}

func byConcern(a, b status.State) int {
	return slices.Index(statesByConcern, a) - slices.Index(statesByConcern, b)
}

// writeTasks writes a topology's heading and a line for each of its tasks.
func writeTasks(text *strings.Builder, reports []status.Report) {
	state, stateBytes := status.Live, int64(0)
	for _, r := range reports {
		if stateBytes += r.StateBytes; byConcern(r.State, state) < 0 {
			state = r.State
		}
	}
	fmt.Fprintf(text, "%s: %s, %s of state", reports[0].Topology, state, size(stateBytes))
	if shards := reports[0].Task.Shards; shards > 1 {
		fmt.Fprintf(text, ", %d shards", shards)
	}
	text.WriteString("\n  TASK\tWORKER\tZONE\tSTATE\tLAG\tROWS/S\tSHARE\tSIZE\tCHECKPOINT\t\n")
	// A single worker knows only its own shards, and so not their shares.
	whole := len(reports) == len(status.TasksOf(reports[0].Task.Shards))
	for i, load := range status.Loads(reports) {
		r, share, checkpoint := reports[i], "-", "-"
		var remarks []string
		if whole && r.IsShard() {
			if share = fmt.Sprintf("%.0f%%", 100*load.Share); load.Skewed {
				remarks = append(remarks, "skewed")
			}
		}
		if at := r.Task.Checkpoint.At; !at.IsZero() {
			checkpoint = status.Span(max(time.Since(at).Round(time.Second).Seconds(), 0)) + " ago"
		}
		if problem := cmp.Or(r.Error, r.Task.Unplaced); problem != "" {
			remarks = append(remarks, problem)
		}
		if problem := r.Task.Checkpoint.Error; problem != "" {
			remarks = append(remarks, "checkpoints fail: "+problem)
		}
		worker := r.Task.Worker
		if r.Task.Unplaced != "" {
			worker = ""
		}
		fmt.Fprintf(text, "  %s\t%s\t%s\t%s\t%.1fs\t%.0f\t%s\t%s\t%s\t%s\n", r.Task.Name, oneLine(cmp.Or(worker, "-")), oneLine(cmp.Or(r.Task.Zone, "-")), r.State,
			load.LagSeconds, load.RecordsPerSecond, share, size(r.StateBytes), checkpoint, oneLine(strings.Join(remarks, "; ")))
	}
	if slices.ContainsFunc(reports, func(r status.Report) bool { return len(r.Sources)+len(r.Sinks)+len(r.Indexes) > 0 }) {
		// An empty line lets the next table have columns of its own.
		text.WriteString("\n")
	}
}

// overTasks gives each source and sink once: as the task that is worst off has it, with what all tasks have written.
// Each reads a source's whole log, so reading does not add up. The exchange is left out while it is in order.
func overTasks(reports []status.Report) (whole status.Report) {
	worse := func(a, b status.Condition, lagA, lagB float64) bool {
		return cmp.Or(byConcern(a.State, b.State), cmp.Compare(lagB, lagA)) < 0
	}
	for _, r := range reports {
		for _, s := range r.Sources {
			at := slices.IndexFunc(whole.Sources, func(had status.Source) bool { return had.Name == s.Name })
			switch {
			case s.Exchange && s.Error == "" && !s.Stalled:
			case at < 0:
				whole.Sources = append(whole.Sources, s)
			default:
				had := &whole.Sources[at]
				if worse(s.Condition, had.Condition, s.LagSeconds, had.LagSeconds) {
					*had, s = s, *had
				}
				had.Changes, had.ChangesPerSecond = max(had.Changes, s.Changes), max(had.ChangesPerSecond, s.ChangesPerSecond)
				had.Late, had.Dead = max(had.Late, s.Late), max(had.Dead, s.Dead)
			}
		}
		for _, s := range r.Sinks {
			at := slices.IndexFunc(whole.Sinks, func(had status.Sink) bool { return had.Name == s.Name })
			switch {
			case s.Exchange && s.Error == "" && !s.Stalled && !s.Stale():
			case at < 0:
				whole.Sinks = append(whole.Sinks, s)
			default:
				had := &whole.Sinks[at]
				if worse(s.Condition, had.Condition, s.LagSeconds, had.LagSeconds) {
					*had, s = s, *had
				}
				had.Records, had.RecordsPerSecond, had.BacklogBytes = had.Records+s.Records, had.RecordsPerSecond+s.RecordsPerSecond, had.BacklogBytes+s.BacklogBytes
			}
		}
		whole.LiveReports = append(whole.LiveReports, r.LiveReports...)
		whole.Indexes, whole.Announcers = append(whole.Indexes, r.Indexes...), append(whole.Announcers, r.Announcers...)
	}
	return whole
}

// sinkIn names a sink, and in a fleet the task that speaks for it.
func sinkIn(topology, sink, task string) string {
	if task == "" {
		return topology + "/" + sink
	}
	return fmt.Sprintf("%s/%s (%s)", topology, sink, harmless(task))
}

func newWorkers() *cobra.Command {
	return asking(&cobra.Command{Use: "workers", Short: "List a fleet's workers, with their tasks and the memory that those reserve", Args: cobra.NoArgs},
		func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.FleetWorker, error) {
			return catalog.Workers(ctx)
		},
		func(cmd *cobra.Command, workers []client.FleetWorker) {
			printTable(cmd, "WORKER\tROLE\tZONE\tSTATE\tTASKS\tRESERVED", "No fleet reports to this catalog.", workers, func(w client.FleetWorker) []any {
				state, reserved := "reporting", size(w.ReservedBytes)
				if w.Silent {
					state = "silent"
				}
				if w.MemoryBytes > 0 {
					reserved += " of " + size(w.MemoryBytes)
				}
				return []any{w.Name, w.Role, cmp.Or(w.Zone, "-"), state, len(w.Duties), reserved}
			})
		})
}
