package trials

import (
	"fmt"
	"slices"
	"time"

	"millrace/catalog/health"
	"millrace/client"
	"millrace/internal/status"
)

// probation is a stored format.
type probation struct {
	client.Canary
	// Excused has the troubles that the version before had when it was replaced.
	Excused []string `json:"excused,omitempty"`
	// Troubles says for how many seconds each has lasted, and Idle for how many no worker has run the topology.
	Troubles  map[string]float64 `json:"troubles,omitempty"`
	Idle      float64            `json:"idle,omitempty"`
	CheckedAt time.Time          `json:"checked_at"`
	turn      int64
}

const (
	// A longer gap between two looks is the catalog's own outage, in which nothing was seen.
	longestGap = 5 * time.Second
	// A trouble that may pass is borne for half the watch, within these bounds.
	leastPatience, mostPatience = 5 * time.Second, 30 * time.Second
	// startPatience is for a worker to take the version up, which in a fleet follows the last one's checkpoint.
	startPatience = 2 * time.Minute
	mostRestarts  = 3

	waitingForWorker = "no worker runs it yet"
)

// judge counts one look in. It leaves State as it should now be, where FellBack is yet to be carried out.
func (p *probation) judge(seen health.Sighting, now time.Time) {
	step := min(max(now.Sub(p.CheckedAt), 0), longestGap).Seconds()
	patience := min(max(p.WatchSeconds/2, leastPatience.Seconds()), mostPatience.Seconds())
	lasted := p.Troubles
	p.CheckedAt, p.Troubles, p.Reason, p.Error = now, map[string]float64{}, "", ""
	if seen.Restarts >= mostRestarts {
		p.State, p.Reason = client.CanaryFellBack, fmt.Sprintf("its worker has crashed %d times", seen.Restarts)
		return
	}
	for _, trouble := range seen.Troubles {
		if slices.Contains(p.Excused, trouble.Key()) {
			continue
		}
		limit := patience
		switch trouble.Outlook {
		case health.Final:
			limit = 0
		case health.Mending:
			limit = max(p.WatchSeconds, startPatience.Seconds())
		}
		seconds, known := lasted[trouble.Key()]
		if known {
			seconds += step
		}
		p.Troubles[trouble.Key()], p.Reason, p.Error = seconds, trouble.Summary, trouble.Error
		if seconds >= limit {
			if p.State = client.CanaryFellBack; limit > 0 {
				p.Reason += ", and has been for " + status.Span(seconds)
			}
			return
		}
	}
	switch {
	case len(p.Troubles) > 0:
	case !seen.Running:
		if p.Idle, p.Reason = p.Idle+step, waitingForWorker; p.Idle >= max(p.WatchSeconds, patience) {
			p.State, p.Reason = client.CanaryUnproven, "no worker has run it for "+status.Span(p.Idle)
		}
	case seen.Loading:
		p.Idle, p.Reason = 0, "it is still loading"
	case seen.Restarts > 0 && now.Sub(seen.RestartedAt).Seconds() < patience:
		p.Idle, p.Reason = 0, "its worker has just restarted"
	default:
		if p.Idle, p.WatchedSeconds = 0, min(p.WatchedSeconds+step, p.WatchSeconds); p.WatchedSeconds == p.WatchSeconds {
			p.State, p.Reason = client.CanaryPassed, "it ran well for "+status.Span(p.WatchSeconds)
		}
	}
}
