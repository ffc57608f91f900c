package diagnose

import (
	"fmt"
	"slices"

	"millrace/internal/status"
)

// checkSkew blames a shard that is behind and bears far more than the others. Skew that costs no freshness is no fault.
func (q *inquiry) checkSkew() {
	loads := status.Loads(q.Reports)
	for i, r := range q.Reports {
		if !loads[i].Skewed || !slices.ContainsFunc(r.Sinks, status.Sink.Stale) {
			continue
		}
		var others, rate, lag float64
		var state int64
		for j, other := range q.Reports {
			if j != i && other.IsShard() {
				others, rate, lag, state = others+1, rate+loads[j].RecordsPerSecond, max(lag, loads[j].LagSeconds), state+other.StateBytes
			}
		}
		// If the others are as far behind, more than its share is at fault.
		if loads[i].LagSeconds < 2*lag {
			continue
		}
		q.addOfTasks([]string{r.Task.Name}, Skew, r.Task.Part(),
			fmt.Sprintf("%s has %s of the shards' work, where an even share is %s", r.Task.Label(), percent(max(loads[i].Share, loads[i].StateShare)), percent(1/(others+1))),
			"A few values of the column that the shards are split by have most of the rows or changes. `millrace plan FILE` names that column, and counting rows by it finds the values. "+
				"More shards do not split one value: key the view by a finer column, or give those values a topology of their own. Meanwhile, raise `memory`.",
			fmt.Sprintf("it writes records at %s, and the others on average at %s", perSecond(loads[i].RecordsPerSecond), perSecond(rate/others)),
			fmt.Sprintf("its state takes %s, and theirs on average %s", size(r.StateBytes), size(state/int64(others))),
			fmt.Sprintf("it is %s behind, and the worst of them %s", status.Span(loads[i].LagSeconds), status.Span(lag)))
	}
}

// isSkewed reports whether checkSkew has blamed a report's task.
func (q *inquiry) isSkewed(r status.Report) bool {
	return r.Task != nil && slices.ContainsFunc(q.found, func(f finding) bool { return f.Cause == Skew && f.Part == r.Task.Part() })
}
