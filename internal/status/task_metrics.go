package status

import "time"

// ofCheckpoint leaves out all but the tasks that a worker runs, and those for which value has none.
func ofCheckpoint(name, help string, counter bool, value func(Checkpoint) (float64, bool)) Metric {
	return Metric{name, help, counter, []string{"topology"}, func(r Report, sample func(float64, ...string)) {
		if r.Task == nil || r.Task.Unplaced != "" {
			return
		}
		if number, has := value(r.Task.Checkpoint); has {
			sample(number)
		}
	}}
}

var taskMetrics = []Metric{
	ofCheckpoint("millrace_checkpoint_age_seconds", "Age of the checkpoint that another worker would go on from, once a fleet's task has one. It also grows while nothing changes.", false, func(c Checkpoint) (float64, bool) {
		return max(time.Since(c.At).Seconds(), 0), !c.At.IsZero()
	}),
	ofCheckpoint("millrace_checkpoint_bytes", "Size of that checkpoint.", false, func(c Checkpoint) (float64, bool) { return float64(c.Bytes), !c.At.IsZero() }),
	ofCheckpoint("millrace_checkpoint_uploaded_bytes_total", "What a task's checkpoints have uploaded since it came to this worker.", true, func(c Checkpoint) (float64, bool) {
		return float64(c.UploadedBytes), true
	}),
	ofCheckpoint("millrace_checkpoint_failing", "1 while a task's last checkpoint has failed.", false, func(c Checkpoint) (float64, bool) { return one(c.Error != ""), true }),
}

// oneForEachTask keeps the report with the highest fence, since one series that comes twice fails a whole
// scrape. A worker may tell of a task twice while it takes it, or takes it back.
func oneForEachTask(reports []Report) (kept []Report) {
	places := map[[2]string]int{}
	for _, r := range reports {
		if r.Task != nil {
			key := [2]string{r.Topology, r.Task.Name}
			if at, found := places[key]; found {
				if had := kept[at].Task; r.Task.Fence > had.Fence || had.Unplaced != "" {
					kept[at] = r
				}
				continue
			}
			places[key] = len(kept)
		}
		kept = append(kept, r)
	}
	return kept
}
