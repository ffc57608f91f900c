package health

import (
	"cmp"
	"slices"
	"time"

	"millrace/catalog/diagnose"
	"millrace/client"
	"millrace/internal/status"
)

// taskReports has one for each task, in the order of tasks, or none if the fleet is done with the topology.
func (t *topology) taskReports() (reports []status.Report) {
	for _, one := range t.shownTasks() {
		if !one.vacant() {
			reports = append(reports, one.shown())
			continue
		}
		told := one.Report.Task
		r := status.Report{
			Topology: t.name, Owner: t.owner, State: status.Starting, Sources: []status.Source{}, Sinks: []status.Sink{},
			Task: &status.Task{Name: told.Name, Shards: t.shards(), MemoryBytes: told.MemoryBytes, Checkpoint: status.Checkpoint{At: told.Checkpoint.At, Bytes: told.Checkpoint.Bytes}},
		}
		if one.Overdue {
			r.State, r.Task.Unplaced = status.Stopped, cmp.Or(one.whyUnplaced(), "no worker has taken it")
			r.Error = r.Task.Unplaced
		}
		reports = append(reports, r)
	}
	return reports
}

func (t *topology) shownTasks() []task {
	wanted := t.wanted()
	return slices.DeleteFunc(t.tasks(), func(one task) bool { return one.vacant() && t.Withdrawn || one.Overdue && !wanted })
}

// whyUnplaced is empty unless the group's leader still says why.
func (t task) whyUnplaced() string {
	if !t.reporting() {
		return ""
	}
	return t.Report.Task.Unplaced
}

// addTasks describes a fleet's tasks, whose workers have been counted in, and returns those that are overdue for one.
func (v *verdict) addTasks(t *topology, now time.Time) (vacancies []diagnose.Vacancy) {
	reports := t.taskReports()
	loads := status.Loads(reports)
	for i, one := range t.shownTasks() {
		r, load := reports[i], loads[i]
		described := client.Task{
			Name: r.Task.Name, Worker: r.Task.Worker, Zone: r.Task.Zone, Health: healthOfReport(r), State: string(r.State), Error: r.Error,
			LagSeconds: load.LagSeconds, RecordsPerSecond: load.RecordsPerSecond, Share: load.Share, Skewed: load.Skewed,
			StateBytes: r.StateBytes, MemoryBytes: r.Task.MemoryBytes,
			CheckpointAt: r.Task.Checkpoint.At, CheckpointBytes: r.Task.Checkpoint.Bytes, CheckpointError: r.Task.Checkpoint.Error,
		}
		switch {
		case one.Overdue:
			v.alarm(r.Alarms()...)
			vacancy := diagnose.Vacancy{Task: one.name(), Since: one.VacantSince, Why: one.whyUnplaced()}
			if !one.unplaced() {
				vacancy.LastWorker = one.Name
			}
			vacancies = append(vacancies, vacancy)
		case one.Silent && !one.vacant():
			described.RecordsPerSecond, described.LagSeconds = 0, load.LagSeconds+now.Sub(one.ReportedAt).Seconds()
		}
		v.Health, v.tasks = worse(v.Health, described.Health), append(v.tasks, described)
	}
	return vacancies
}

func healthOfReport(r status.Report) string {
	alone := verdict{Summary: client.Summary{Health: client.Healthy}}
	alone.add(worker{Report: r}, time.Time{})
	alone.alarm(r.Alarms()...)
	if alone.summarise(); r.Task != nil && r.Task.Checkpoint.Error != "" {
		return worse(alone.Health, client.Failing)
	}
	return alone.Health
}
