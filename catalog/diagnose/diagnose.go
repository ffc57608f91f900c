// Package diagnose names what is wrong with a topology, from what its workers report. It reads no
// clock and opens no connection.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// The causes. Each has a section in the runbook.
const (
	FullDisk          = "full_disk"
	LostCredentials   = "lost_credentials"
	SchemaChange      = "schema_change"
	LostPosition      = "lost_position"
	TakenOver         = "taken_over"
	CrashLoop         = "crash_loop"
	Stopped           = "stopped"
	SilentWorker      = "silent_worker"
	VacantTask        = "vacant_task"
	DeadSource        = "dead_source"
	DeadSink          = "dead_sink"
	FailingCheckpoint = "failing_checkpoint"
	HeldResync        = "held_resync"
	PausedSink        = "paused_sink"
	MemoryPressure    = "memory_pressure"
	CatchingUp        = "catching_up"
	Skew              = "skew"
	HugeTransaction   = "huge_transaction"
	FanOut            = "fan_out"
	SourceBurst       = "source_burst"
	SlowSink          = "slow_sink"
	BusyEngine        = "busy_engine"
	SaturatedScaler   = "saturated_scaler"
	BinlogRetention   = "binlog_retention"
	GrowingDeadList   = "growing_dead_list"
	IcebergUpkeep     = "iceberg_upkeep"
	DifferingSink     = "differing_sink"
	Unexplained       = "unexplained"
)

// Causes lists them all, each before those that it could bring about.
var Causes = []string{
	FullDisk, LostCredentials, SchemaChange, LostPosition, TakenOver, CrashLoop, Stopped, SilentWorker, VacantTask, DeadSource, DeadSink,
	FailingCheckpoint, HeldResync, PausedSink, MemoryPressure, CatchingUp, Skew, HugeTransaction, FanOut, SourceBurst, SlowSink, BusyEngine, SaturatedScaler,
	BinlogRetention, GrowingDeadList, IcebergUpkeep, DifferingSink, Unexplained,
}

// Restart is a start that followed a crash, when Error is empty, or a failure.
type Restart struct {
	At    time.Time
	Error string
	// Tasks are those that it befell, in a fleet.
	Tasks []string
}

// Case is all that is known of a topology.
type Case struct {
	Now      time.Time
	Topology string
	// Applied says that it is the catalog's, and so has no file.
	Applied bool
	// Reports are those of the workers that report, and the last of any that ended in a failure.
	Reports []status.Report
	Silent  []client.Worker
	// Stranded has the tasks of each silent worker, by its name.
	Stranded map[string][]string
	Vacant   []Vacancy
	// Restarts are those of the last day, oldest first.
	Restarts []Restart
}

// maxFindings keeps an alert readable when hundreds of sinks fail at once.
const maxFindings = 12

// inquiry gathers the findings of a Case.
type inquiry struct {
	Case
	found []finding
	// task is that of the report in hand, or nil.
	task *status.Task
}

type finding struct {
	client.Finding
	// weak says that no error bears it out: it has passed and left its lag, or is only suspected.
	weak bool
	// places labels each of its Tasks.
	places []string
}

// Findings returns the causes of a topology's trouble, the likeliest first, or none if it is healthy.
// There is at least one whenever a report has an alarm.
func Findings(c Case) []client.Finding {
	q := &inquiry{Case: c}
	looping := q.checkRestarts()
	q.checkWorkers()
	q.checkVacancies()
	q.checkSkew()
	for _, r := range c.Reports {
		q.task = r.Task
		q.checkCheckpoint()
		q.checkFailures(r)
		lagging := r.State != status.Stopped && q.checkLag(r)
		q.checkMemory(r.Process, lagging, looping)
		q.checkChores(r)
		q.checkRepairs(r)
	}
	if len(q.found) == 0 {
		q.checkAlarms()
	}
	slices.SortStableFunc(q.found, func(a, b finding) int { return cmp.Compare(a.rank(), b.rank()) })
	findings := make([]client.Finding, min(len(q.found), maxFindings))
	for i := range findings {
		findings[i] = q.found[i].located()
	}
	return findings
}

// rank puts a weak finding behind all that is failing.
func (f finding) rank() int {
	if f.weak {
		return slices.Index(Causes, CatchingUp)
	}
	return slices.Index(Causes, f.Cause)
}

// add keeps the first finding of each cause and part, as several sinks or workers may show the same.
// Evidence that is empty is left out.
func (q *inquiry) add(cause, part, summary, remedy string, evidence ...string) {
	q.keep(finding{Finding: client.Finding{Cause: cause, Part: part, Summary: summary, Remedy: remedy, Evidence: evidence}})
}

func (q *inquiry) keep(f finding) {
	if q.task != nil {
		f.Tasks, f.places, f.Remedy = []string{q.task.Name}, []string{q.task.Label()}, fleetRemedies.Replace(f.Remedy)
	}
	if q.Applied {
		f.Remedy = strings.NewReplacer(
			"`millrace run FILE --resnapshot`", "its worker again with `--resnapshot`",
			"`millrace check FILE`", "`millrace catalog get "+q.Topology+" > t.yaml && millrace check t.yaml`",
		).Replace(f.Remedy)
	}
	f.Evidence = slices.DeleteFunc(append([]string{}, f.Evidence...), func(line string) bool { return line == "" })
	switch at := slices.IndexFunc(q.found, func(g finding) bool { return g.Cause == f.Cause && g.Part == f.Part }); {
	case at < 0:
		q.found = append(q.found, f)
	case q.found[at].weak && !f.weak:
		q.found[at] = f
	case q.task != nil && f.weak == q.found[at].weak && !slices.Contains(q.found[at].Tasks, q.task.Name):
		q.found[at].Tasks, q.found[at].places = append(q.found[at].Tasks, f.Tasks...), append(q.found[at].places, f.places...)
	}
}

// Text spells findings as plain text, without a final newline.
func Text(findings []client.Finding) string {
	if len(findings) == 0 {
		return "Nothing is wrong."
	}
	var text strings.Builder
	for i, f := range findings {
		label := "Cause"
		if i > 0 {
			label = "\n\nAlso"
		}
		fmt.Fprintf(&text, "%s: %s [%s]\n", label, f.Summary, f.Cause)
		for _, line := range f.Evidence {
			fmt.Fprintf(&text, "  - %s\n", line)
		}
		text.WriteString("  Remedy: " + f.Remedy)
	}
	return text.String()
}
