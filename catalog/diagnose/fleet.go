package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"millrace/client"
	"millrace/internal/status"
)

// Vacancy is a task that has had no worker for longer than a move takes.
type Vacancy struct {
	Task  string
	Since time.Time
	// Why is what the group's leader says, if it does. LastWorker gave the task up, if one did.
	Why, LastWorker string
}

// AddSilent notes a silent worker, and in a fleet one of its tasks.
func (c *Case) AddSilent(w client.Worker, task *status.Task) {
	if c.Stranded[w.Name] == nil {
		c.Silent = append(c.Silent, w)
	}
	if task == nil {
		return
	}
	if c.Stranded == nil {
		c.Stranded = map[string][]string{}
	}
	c.Stranded[w.Name] = append(c.Stranded[w.Name], task.Name)
}

// fleetRemedies turns advice for a process of its own into that for a task.
var fleetRemedies = strings.NewReplacer(
	"A larger --memory spares reads of the state, and views that are moved to a topology of their own get another processor.",
	"A larger `memory` in the topology spares reads of the state, and more `shards` bring more processors.",
	"split the topology or raise", "give the topology more `shards` or raise",
	"millrace run FILE --memory", "millrace worker pipeline --memory",
	"or with fewer topologies", "or raise the topology's `memory`, so that fewer tasks share a worker",
)

// named is how many tasks a sentence names.
const named = 3

func some(names []string) string {
	if len(names) > named+1 {
		names = append(slices.Clone(names[:named]), fmt.Sprint(len(names)-named, " more"))
	}
	return english.WordSeries(names, "and")
}

func tasksNamed(names []string) string {
	return english.PluralWord(len(names), "task", "") + " " + some(names)
}

// located makes a sentence of the summary, which names the tasks that show the finding.
func (f finding) located() client.Finding {
	if len(f.places) > 0 {
		f.Summary += " (" + some(f.places) + ")"
	}
	if len(f.places) > 1 {
		f.Evidence = append(f.Evidence, "these figures are those of "+f.places[0])
	}
	f.Summary = strings.ToUpper(f.Summary[:1]) + f.Summary[1:] + "."
	return f.Finding
}

// addOfTasks is add for a finding whose summary names its tasks itself.
func (q *inquiry) addOfTasks(tasks []string, cause, part, summary, remedy string, evidence ...string) {
	q.keep(finding{Finding: client.Finding{Cause: cause, Part: part, Tasks: tasks, Summary: summary, Remedy: remedy, Evidence: evidence}})
}

// ofWorstTask keeps the restarts of the task that has most, since losing several workers at once is no loop.
func ofWorstTask(restarts []Restart) (most []Restart, task string) {
	byTask := map[string][]Restart{}
	for _, restart := range restarts {
		if len(restart.Tasks) == 0 {
			byTask[""] = append(byTask[""], restart)
		}
		for _, name := range restart.Tasks {
			byTask[name] = append(byTask[name], restart)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byTask)) {
		if len(byTask[name]) > len(most) {
			most, task = byTask[name], name
		}
	}
	return most, task
}

func (q *inquiry) explainStranded(w client.Worker, tasks, evidence []string) {
	q.addOfTasks(tasks, SilentWorker, "worker:"+w.Name,
		fmt.Sprintf("worker %s has not reported for %s, and no other has taken over %s", w.Name, q.since(w.ReportedAt), tasksNamed(tasks)),
		fmt.Sprintf("Kafka hands a lost worker's tasks to the others. If none is left, start `millrace worker %s`; if some are, see whether they reach Kafka. ", cmp.Or(w.Role, client.PipelineRole))+
			"If `millrace status --server URL` gets an answer from this one, only its route or its token to the catalog is broken, and data still flows.", evidence...)
}

func (q *inquiry) checkVacancies() {
	if len(q.Vacant) == 0 {
		return
	}
	var tasks, evidence []string
	remedy := "Start `millrace worker pipeline`, or see in the workers' logs whether they reach Kafka and the catalog. " +
		"If the fleet was shut down on purpose, `millrace catalog forget " + q.Topology + "` ends the alert."
	for _, v := range q.Vacant {
		line := "no worker has reported " + v.Task
		switch {
		case v.Why != "":
			line = v.Task + " cannot be placed: " + quote(v.Why)
			remedy = "Start another `millrace worker pipeline` with room for it, in the topology's zone if it has one; or apply the topology with less `memory` or fewer `shards`. " +
				"`millrace catalog workers` shows what each worker has reserved."
		case v.LastWorker != "":
			line = "worker " + v.LastWorker + " gave " + v.Task + " up, and no other has taken it"
		}
		if tasks = append(tasks, v.Task); len(evidence) <= named {
			evidence = append(evidence, line)
		}
	}
	q.addOfTasks(tasks, VacantTask, "", fmt.Sprintf("no worker has run %s for %s", tasksNamed(tasks), q.since(q.Vacant[0].Since)), remedy, evidence...)
}

func (q *inquiry) checkCheckpoint() {
	if q.task == nil || q.task.Checkpoint.Error == "" {
		return
	}
	c, failing, last := q.task.Checkpoint, "", "it has no checkpoint, so another worker would start it from nothing"
	if !c.FailingSince.IsZero() {
		failing = "they have been failing for " + q.since(c.FailingSince)
	}
	if !c.At.IsZero() {
		last = "the last one is " + q.since(c.At) + " old, and another worker would go on from there"
	}
	q.add(FailingCheckpoint, "", "checkpoints cannot be stored",
		"Mend what the error names: the place that the worker's `--checkpoints` gives, its permissions or its free space. "+
			"They resume by themselves. Until then, output to append sinks and from shards to the main task waits.", quote(c.Error), failing, last)
}
