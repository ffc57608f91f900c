package console

import (
	"cmp"
	"math"
	"slices"

	"millrace/client"
)

const (
	tasksShown  = 17
	dutiesShown = 12
)

// taskRow is a task, with what its bar needs.
type taskRow struct {
	client.Task
	// Percent is its share, and Even that of each shard if all were equal. Even is 0 for the main task.
	Percent, Even int
}

// taskRows keeps the tasks' order, unless there are too many to show: then those in trouble and the busiest come first.
func taskRows(tasks []client.Task, all bool) (rows []taskRow) {
	for i, task := range tasks {
		row := taskRow{Task: task}
		if shards := len(tasks) - 1; i < shards {
			row.Percent, row.Even = int(math.Round(100*task.Share)), int(math.Round(100/float64(shards)))
		}
		rows = append(rows, row)
	}
	if all || len(rows) <= tasksShown {
		return rows
	}
	slices.SortStableFunc(rows, func(a, b taskRow) int { return cmp.Or(rank(a.Health)-rank(b.Health), cmp.Compare(b.Share, a.Share)) })
	return rows[:tasksShown]
}

// workerRow is a worker with some of its duties, the worst first.
type workerRow struct {
	client.FleetWorker
	Shown []client.Duty
	More  int
}

func (v *visit) fleet() error {
	workers, err := v.catalog.Workers(v.ctx)
	if err != nil {
		return err
	}
	var rows []workerRow
	tasks, reserved, zones := 0, int64(0), map[string]bool{}
	for _, w := range workers {
		shown := slices.SortedStableFunc(slices.Values(w.Duties), func(a, b client.Duty) int { return rank(a.Health) - rank(b.Health) })
		if v.field("worker") != w.Name {
			shown = shown[:min(len(shown), dutiesShown)]
		}
		rows = append(rows, workerRow{w, shown, len(w.Duties) - len(shown)})
		if w.Role == client.PipelineRole {
			tasks, reserved = tasks+len(w.Duties), reserved+w.ReservedBytes
		}
		if w.Zone != "" {
			zones[w.Zone] = true
		}
	}
	return v.show("fleet", "Fleet", facts{"Workers": rows, "Tasks": tasks, "Reserved": reserved, "Zones": len(zones)})
}
