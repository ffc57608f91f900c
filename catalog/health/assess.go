package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"millrace/catalog/diagnose"
	"millrace/client"
	"millrace/internal/status"
)

// healths is from worst to best. An index into it is stored.
var healths = []string{client.Down, client.Failing, client.Behind, client.Loading, client.Idle, client.Healthy}

func severityOf(health string) int { return slices.Index(healths, health) }

func worse(a, b string) string { return healths[min(severityOf(a), severityOf(b))] }

// IsUnhealthy reports whether a health calls for someone to look.
func IsUnhealthy(health string) bool { return severityOf(health) < severityOf(client.Loading) }

// verdict is how a topology is doing at one moment.
type verdict struct {
	client.Summary
	parts    []client.Part
	alarms   []status.Alarm
	findings []client.Finding
	tasks    []client.Task
	// final says that waiting will not mend it.
	final bool
	// crossings are the reports' alerts that fire. unjudged says that there may be more.
	crossings []status.Alarm
	unjudged  bool
}

// slack orders topologies of one health: the nearer to its freshness, the lower. It is coarse, so that
// lines of the overview do not trade places for nothing.
func (v verdict) slack() int64 { return -int64(10 * strain(v.LagSeconds, v.FreshnessSeconds)) }

func strain(lag, freshness float64) float64 { return min(lag/max(freshness, 0.001), 1e9) }

func (t *topology) assess(now time.Time) verdict {
	v := verdict{Summary: client.Summary{Name: t.name, Owner: t.owner, Health: client.Idle, Restarts: len(t.Restarts)}, parts: []client.Part{}}
	told := diagnose.Case{Now: now, Topology: t.name, Applied: t.Version > 0}
	for _, one := range t.Restarts {
		told.Restarts = append(told.Restarts, diagnose.Restart{At: one.At, Error: one.Error, Tasks: one.Tasks})
	}
	workers := t.everyone()
	if slices.ContainsFunc(workers, worker.reporting) {
		v.Health = client.Healthy
	}
	for _, w := range workers {
		if w.ReportedAt.After(v.ReportedAt) {
			v.ReportedAt = w.ReportedAt
		}
		if w.Left {
			continue
		}
		if w.Silent {
			w.Report = w.Report.Aged(now.Sub(w.ReportedAt))
		}
		// What a silent worker last complained of is not known to be over.
		v.alarm(w.Report.Alarms()...)
		if w.Silent && !w.failed() {
			told.AddSilent(w.Worker, w.Report.Task)
			v.alarm(status.Alarm{Name: status.WorkerDown, Part: "worker:" + w.Name, Summary: fmt.Sprintf("Worker %s has stopped reporting.", w.Name)})
		} else {
			told.Reports = append(told.Reports, w.Report)
		}
		v.final = v.final || w.failed()
		v.add(w, now)
	}
	told.Vacant = v.addTasks(t, now)
	v.findings = append([]client.Finding{}, diagnose.Findings(told)...)
	looping := slices.IndexFunc(v.findings, func(f client.Finding) bool { return f.Cause == diagnose.CrashLoop })
	if looping >= 0 && v.Health != client.Idle {
		v.alarm(status.Alarm{Name: status.PipelineStalled, Summary: v.findings[looping].Summary})
		v.Health, v.final = worse(v.Health, client.Failing), true
	}
	v.summarise()
	return v
}

func (v *verdict) alarm(alarms ...status.Alarm) {
	for _, alarm := range alarms {
		if !slices.ContainsFunc(v.alarms, func(had status.Alarm) bool { return had.Name == alarm.Name && had.Part == alarm.Part }) {
			v.alarms = append(v.alarms, alarm)
		}
	}
}

func (v *verdict) summarise() {
	if len(v.alarms) > 0 {
		v.Health = worse(v.Health, client.Behind)
	}
	for i := range v.parts {
		part := &v.parts[i]
		if slices.ContainsFunc(v.alarms, func(alarm status.Alarm) bool { return alarm.Part == part.ID }) {
			part.Health = worse(part.Health, client.Behind)
		}
		if v.Health = worse(v.Health, part.Health); part.Kind == client.SourceNode {
			continue
		}
		if !part.Exchange {
			v.RecordsPerSecond += part.RecordsPerSecond
		}
		if strain(part.LagSeconds, part.FreshnessSeconds) >= strain(v.LagSeconds, v.FreshnessSeconds) {
			v.LagSeconds, v.FreshnessSeconds = part.LagSeconds, part.FreshnessSeconds
		}
	}
	if len(v.findings) > 0 {
		v.Cause = v.findings[0].Summary
	}
}

func healthOf(c status.Condition) string {
	switch {
	case c.State == status.Stopped:
		return client.Down
	case c.Error != "":
		return client.Failing
	case c.State == status.Live, c.State == status.Paused, c.State == status.Removed:
		return client.Healthy
	}
	return client.Loading
}

// add counts a worker's report in.
func (v *verdict) add(w worker, now time.Time) {
	r := w.Report
	v.Health = worse(v.Health, healthOf(status.Condition{State: r.State, Error: r.Error}))
	if w.Silent {
		v.Health = client.Down
	}
	join := together
	if r.Task != nil {
		join = overShards
	}
	places := map[string]int{}
	for i, part := range v.parts {
		places[part.ID] = i
	}
	add := func(kind, name string, c status.Condition, part client.Part) {
		part.ID, part.Kind, part.Name, part.Health, part.State, part.Error = kind+":"+name, kind, name, healthOf(c), string(c.State), c.Error
		if w.Silent {
			part.Health, part.RecordsPerSecond, part.Threads, part.CatchUpSeconds = client.Down, 0, 0, nil
			// A source's has been aged with the report.
			if kind != client.SourceNode {
				part.LagSeconds += now.Sub(w.ReportedAt).Seconds()
			}
		}
		if at, found := places[part.ID]; found {
			v.parts[at] = join(v.parts[at], part)
		} else {
			places[part.ID], v.parts = len(v.parts), append(v.parts, part)
		}
	}
	for _, s := range r.Sources {
		add(client.SourceNode, s.Name, s.Condition, client.Part{
			Reading: client.Reading{LagSeconds: s.LagSeconds, LagRecords: s.LagRecords, RecordsPerSecond: s.ChangesPerSecond}, CatchUpSeconds: s.CatchUpSeconds, Dead: s.Dead, Exchange: s.Exchange,
		})
	}
	for _, s := range r.Sinks {
		add(client.SinkNode, s.Name, s.Condition, client.Part{
			Reading:          client.Reading{LagSeconds: s.LagSeconds, LagRecords: s.LagRecords, RecordsPerSecond: s.RecordsPerSecond},
			FreshnessSeconds: s.FreshnessSeconds, CatchUpSeconds: s.CatchUpSeconds, Exchange: s.Exchange,
		})
	}
	for _, x := range r.Indexes {
		add(client.IndexNode, x.Name, x.Condition, client.Part{
			Reading:          client.Reading{LagSeconds: x.LagSeconds, LagRecords: x.LagRecords, RecordsPerSecond: x.RecordsPerSecond, Threads: x.Threads},
			FreshnessSeconds: x.FreshnessSeconds, CatchUpSeconds: x.CatchUpSeconds, Dead: x.Dead,
			MinThreads: x.Limits.Min, MaxThreads: x.Limits.Max, LagThreshold: x.Limits.LagRecords,
		})
	}
	v.addReports(r, add)
	for _, announcer := range r.Announcers {
		if announcer.Error != "" {
			v.Health = worse(v.Health, client.Failing)
		}
	}
}

// together joins two workers' accounts of an index. Its lag in records and its dead keys are the group's already.
func together(a, b client.Part) client.Part {
	if a.Health == client.Down || b.Health != client.Down && severityOf(b.Health) < severityOf(a.Health) {
		a, b = b, a
	}
	if b.Health == client.Down {
		// The other has taken its keys over.
		return a
	}
	a.LagSeconds, a.LagRecords, a.Dead = max(a.LagSeconds, b.LagSeconds), max(a.LagRecords, b.LagRecords), max(a.Dead, b.Dead)
	a.RecordsPerSecond, a.CatchUpSeconds = a.RecordsPerSecond+b.RecordsPerSecond, cmp.Or(a.CatchUpSeconds, b.CatchUpSeconds)
	a.Threads, a.MinThreads, a.MaxThreads = a.Threads+b.Threads, a.MinThreads+b.MinThreads, a.MaxThreads+b.MaxThreads
	return a
}

// overShards joins two tasks' accounts of a part. Each reads the whole log, so only what they write adds up.
func overShards(a, b client.Part) client.Part {
	if severityOf(b.Health) < severityOf(a.Health) {
		a, b = b, a
	}
	a.LagSeconds, a.LagRecords, a.Dead = max(a.LagSeconds, b.LagSeconds), max(a.LagRecords, b.LagRecords), max(a.Dead, b.Dead)
	if a.Kind == client.SourceNode {
		a.RecordsPerSecond = max(a.RecordsPerSecond, b.RecordsPerSecond)
	} else {
		a.RecordsPerSecond += b.RecordsPerSecond
	}
	if a.CatchUpSeconds != nil && (b.CatchUpSeconds == nil || *b.CatchUpSeconds > *a.CatchUpSeconds) {
		a.CatchUpSeconds = b.CatchUpSeconds
	}
	return a
}
