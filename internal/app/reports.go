package app

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"millrace/client"
	"millrace/connectors/kafka"
	"millrace/internal/app/api"
	"millrace/internal/plan"
	"millrace/internal/rollup"
	"millrace/internal/status"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
)

// liveReport is one of a job's reports.
type liveReport struct {
	*rollup.Report
	kept   pipeline.Report
	judges []*rollup.Judge

	// mu guards the verdict.
	mu        sync.Mutex
	judged    bool
	crossings []status.Crossing
}

// openReports gives the reports their readers, and checks what only the plan can tell of their alerts.
func (j *Job) openReports(problems *topology.Problems) {
	for _, name := range slices.Sorted(maps.Keys(j.Planned.Readers)) {
		table := j.Planned.Readers[name]
		// What would fail here has failed for the table itself.
		if source, err := kafka.Open(clusterOf(j.Topology.Connection(table.Schema.Database)), topicOf(j.Topology, table)); err == nil {
			j.sources[name] = source
		}
	}
	for _, planned := range j.Planned.Reports {
		r := &liveReport{Report: RollupOf(planned, j.Topology.Zone), kept: j.keptOf(planned)}
		for _, declared := range planned.Declared.Thresholds {
			threshold := rollup.Threshold{
				Name: declared.Name.Value, Measure: declared.Measure, Above: declared.Above, Below: declared.Below,
				Over: rollup.Minute(declared.Over / time.Minute), ForEach: declared.ForEach,
			}
			for _, condition := range declared.Where {
				filter := filterOf(condition, condition.Value.Value)
				if threshold.Filters = append(threshold.Filters, filter); r.CheckFilter(filter) != nil {
					problems.Add(condition.Pos, "this is no value of the dimension %s; `millrace plan` shows its type", condition.Dimension)
				}
			}
			r.judges = append(r.judges, &rollup.Judge{Report: r.Report, Threshold: threshold})
		}
		j.reports = append(j.reports, r)
	}
}

func filterOf(condition topology.Condition, value string) string {
	if condition.Null {
		return condition.Dimension + " is null"
	}
	return condition.Dimension + "=" + value
}

// RollupOf says how a planned report's parts are read.
func RollupOf(planned planner.Report, zone *time.Location) *rollup.Report {
	declared := planned.Declared
	keys := 1 + len(declared.Dimensions)
	r := &rollup.Report{Name: declared.Name.Value, Zone: zone, Dimensions: planned.View.Columns[1:keys]}
	for i, view := range planned.Parts {
		part := rollup.Part{Kind: declared.Parts[i].Kind}
		for _, column := range view.Columns[keys:] {
			part.Values = append(part.Values, column.Type)
		}
		r.Parts = append(r.Parts, part)
	}
	for _, m := range declared.Measures {
		r.Measures = append(r.Measures, rollup.Measure{Name: m.Name.Value, Part: m.Part, Divisor: m.Divisor, Factor: m.Factor})
	}
	return r
}

// quietSlack lets a partition be found idle, or a table's writer commit, before their silence is taken for the lack of events.
const quietSlack = 2 * time.Second

func (j *Job) keptOf(planned planner.Report) pipeline.Report {
	declared := planned.Declared
	kept := pipeline.Report{Name: declared.Name.Value, Horizons: planned.Horizons, Retention: declared.Retention, Freshness: declared.Freshness}
	for _, part := range planned.Parts {
		kept.Parts = append(kept.Parts, part.View)
	}
	if len(planned.Horizons) == 0 {
		// A table's time is known only to the minute.
		kept.Lateness = declared.LatenessOr(topology.Table{})
		kept.Quiet = kept.Lateness + time.Minute + quietSlack
	}
	for _, horizon := range planned.Horizons {
		stream := j.Planned.Readers[horizon.Table.Source]
		kept.Lateness = max(kept.Lateness, stream.Lateness)
		kept.Quiet = max(kept.Quiet, kept.Lateness, cmp.Or(stream.Idle, kafka.DefaultIdle)+quietSlack)
	}
	return kept
}

// partName stands for a report's part among a division's outputs. No sink's name has a colon.
func partName(report string, part *plan.View) string { return report + ":" + part.ID }

// keptReports returns the reports that the job's task keeps: in a fleet's main task all, and in a shard none.
func (j *Job) keptReports() (kept []pipeline.Report) {
	for _, r := range j.reports {
		own := r.kept
		if j.division != nil {
			own.Parts = nil
			for _, part := range r.kept.Parts {
				own.Parts = append(own.Parts, j.Part.Sinks[partName(r.Name, part)].View)
			}
		}
		if own.Parts[0] != nil {
			kept = append(kept, own)
		}
	}
	return kept
}

func (j *Job) report(name string) *liveReport {
	if at := slices.IndexFunc(j.reports, func(r *liveReport) bool { return r.Name == name }); at >= 0 {
		return j.reports[at]
	}
	return nil
}

// judgeReports looks at the thresholds whenever a minute has become complete, until ctx ends.
func (k keeper) judgeReports(ctx context.Context) {
	judged := map[string]time.Time{}
	for ctx.Err() == nil {
		for _, described := range k.task.LiveReports() {
			r, complete := k.job.report(described.Name), described.CompleteUntil.Truncate(time.Minute)
			if len(r.judges) > 0 && described.Current && complete.After(judged[r.Name]) {
				judged[r.Name] = complete
				r.judge(ctx, k.task, k.log)
			}
		}
		select {
		case <-time.After(time.Until(time.Now().Truncate(time.Second).Add(time.Second))):
		case <-ctx.Done():
		}
	}
}

func (r *liveReport) judge(ctx context.Context, task *pipeline.Task, log *slog.Logger) {
	var crossings []status.Crossing
	err := task.ReadReport(ctx, r.Name, func(h rollup.History, _ status.LiveReport) error {
		for _, judge := range r.judges {
			found, err := judge.Judge(ctx, h)
			if err != nil && ctx.Err() == nil {
				// Silence would pass for all being well.
				found = []status.Crossing{{Alert: judge.Threshold.Name, Summary: "the alert " + judge.Threshold.Name + " of report " + r.Name + " cannot be judged: " + err.Error()}}
			}
			crossings = append(crossings, found...)
		}
		return ctx.Err()
	})
	if err != nil {
		if ctx.Err() == nil {
			log.Warn("cannot judge the report's alerts", "report", r.Name, "error", err)
		}
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judged, r.crossings = true, crossings
}

// addVerdicts completes a task's account of its reports.
func (j *Job) addVerdicts(reports []status.LiveReport) {
	for i := range reports {
		r := j.report(reports[i].Name)
		r.mu.Lock()
		reports[i].Unjudged, reports[i].Crossings = len(r.judges) > 0 && !r.judged, r.crossings
		r.mu.Unlock()
	}
}

// reportReaders bounds the questions that a process works on at once, so that they cannot starve its topologies.
var reportReaders = make(chan struct{}, 4)

func (r *Runner) readReport(ctx context.Context, target api.Target, read func(*rollup.Report, rollup.History, status.LiveReport) error) error {
	starting, cancel := context.WithTimeout(ctx, leverPatience)
	defer cancel()
	found, err := r.find(starting, api.Target{Topology: target.Topology})
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New(target.Topology + " has not started yet; `millrace status` says what it waits for")
	} else if err != nil {
		return err
	}
	var names []string
	if found.views != nil {
		for _, kept := range found.job.keptReports() {
			names = append(names, kept.Name)
		}
	}
	if !slices.Contains(names, target.Sink) {
		return web.Problemf(http.StatusNotFound, "%s has no report %q%s", target.Topology, target.Sink, topology.Suggest(target.Sink, names))
	}
	select {
	case reportReaders <- struct{}{}:
		defer func() { <-reportReaders }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return found.task.ReadReport(ctx, target.Sink, func(h rollup.History, described status.LiveReport) error {
		return read(found.job.report(target.Sink).Report, h, described)
	})
}

// ReportData implements api.LiveReports.
func (r *Runner) ReportData(ctx context.Context, target api.Target, q client.ReportQuery) (data client.ReportData, _ error) {
	err := r.readReport(ctx, target, func(report *rollup.Report, h rollup.History, described status.LiveReport) (err error) {
		data, err = report.Data(ctx, h, q)
		data.Late = described.Late
		return err
	})
	return data, err
}

// ReportValues implements api.LiveReports.
func (r *Runner) ReportValues(ctx context.Context, target api.Target, dimension string, q client.ReportQuery) (values client.ReportValues, _ error) {
	err := r.readReport(ctx, target, func(report *rollup.Report, h rollup.History, _ status.LiveReport) (err error) {
		values, err = report.Values(ctx, h, dimension, q)
		return err
	})
	return values, err
}
