package diagnose

import (
	"cmp"
	"fmt"
	"time"

	"millrace/internal/status"
)

// A crash loop is loopRestarts within loopWindow.
const (
	loopRestarts = 3
	loopWindow   = 10 * time.Minute
)

func (q *inquiry) checkRestarts() (looping bool) {
	recent := q.Restarts
	for len(recent) > 0 && q.Now.Sub(recent[0].At) > loopWindow {
		recent = recent[1:]
	}
	recent, task := ofWorstTask(recent)
	if len(recent) < loopRestarts {
		return false
	}
	who := "the topology"
	if task != "" {
		who = "task " + task
	}
	crashes, failure := 0, ""
	for _, restart := range recent {
		if restart.Error == "" {
			crashes++
		} else {
			failure = "the last error was: " + quote(restart.Error)
		}
	}
	killed, remedy := "", "Do what the error says; a restart alone will meet it again."
	if crashes > 0 {
		killed = fmt.Sprintf("%d of the runs ended without a word, as after a kill or a panic", crashes)
		remedy = "Read the end of the worker's log, and ask its supervisor why it ended. If it was killed for memory, raise its limit or lower --memory; " +
			"if by a probe, point that at /healthz and not /readyz. Each start goes on from the last commit."
	}
	q.add(CrashLoop, "", fmt.Sprintf("%s has restarted %d times in %s", who, len(recent), q.since(recent[0].At)), remedy,
		fmt.Sprintf("the last restart was %s ago, and there have been %d in the last day", q.since(recent[len(recent)-1].At), len(q.Restarts)), killed, failure)
	return true
}

func (q *inquiry) checkWorkers() {
	for _, w := range q.Silent {
		evidence := []string{"it did not say that it was shutting down", "", ""}
		if !w.StartedAt.IsZero() && w.ReportedAt.After(w.StartedAt) {
			evidence[1] = "it had been running for " + status.Span(w.ReportedAt.Sub(w.StartedAt).Seconds())
		}
		if w.Address != "" {
			evidence[2] = "it listened at " + w.Address
		}
		if tasks := q.Stranded[w.Name]; tasks != nil {
			q.explainStranded(w, tasks, evidence)
			continue
		}
		q.add(SilentWorker, "worker:"+w.Name, fmt.Sprintf("worker %s has not reported for %s", w.Name, q.since(cmp.Or(w.ReportedAt, w.StartedAt))),
			"If its process has ended, read the end of its log and start it again. If `millrace status --server URL` gets an answer from it, "+
				"only its route or its token to the catalog is broken, and data still flows.", evidence...)
	}
}

const (
	// A process is about to be killed at nearLimit of its control group's limit.
	nearLimit = 0.95
	// A collector that never rests takes a quarter of the processors.
	thrashing = 0.15
)

// checkMemory finds fault with a full heap only where there is something to explain, since the budget is there to be used.
func (q *inquiry) checkMemory(p *status.Process, lagging, looping bool) {
	if p == nil || !lagging && !looping && (p.LimitBytes == 0 || p.ResidentBytes <= p.BudgetBytes) {
		return
	}
	resident, live := max(p.ResidentBytes, p.PeakResidentBytes), max(p.LiveBytes, p.PeakLiveBytes)
	share := func(part, whole int64) float64 {
		if whole <= 0 {
			return 0
		}
		return float64(part) / float64(whole)
	}
	filled, limit := share(live, p.HeapLimitBytes), ""
	if p.LimitBytes > 0 {
		limit = "its control group allows " + size(p.LimitBytes)
	}
	summary := "the process needs more memory than its budget of " + size(p.BudgetBytes)
	remedy := fmt.Sprintf("Restart it with more, as in `millrace run FILE --memory %dMiB`, or with fewer topologies. "+
		"Each row must fit several times over, so leave very large columns out of the views.", max(2*p.BudgetBytes, resident*3/2)>>20)
	switch {
	case share(p.ResidentBytes, p.LimitBytes) >= nearLimit && p.ResidentBytes > p.BudgetBytes,
		(lagging || looping) && p.LimitBytes > 0 && (share(resident, p.LimitBytes) >= nearLimit || looping && p.BudgetBytes > p.LimitBytes):
		summary = "the process is short of memory under its control group's limit of " + size(p.LimitBytes)
		remedy = "Raise the container's limit, or set --memory to about three quarters of it."
	case (lagging || looping) && (filled >= 0.9 || filled >= 0.5 && p.GCShare >= thrashing || share(resident, p.BudgetBytes) >= 1.5):
	default:
		return
	}
	q.add(MemoryPressure, "", summary, remedy,
		fmt.Sprintf("it has lately had up to %s resident, and --memory is %s", size(resident), size(p.BudgetBytes)),
		fmt.Sprintf("up to %s was in use after a garbage collection, of the %s that the budget leaves for that", size(live), size(p.HeapLimitBytes)),
		"collecting garbage takes "+percent(p.GCShare)+" of its processors' time", limit)
}
