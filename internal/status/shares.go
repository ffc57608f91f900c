package status

import "slices"

// Load is what one task of a topology has to bear.
type Load struct {
	// LagSeconds is the worst among its sinks and sources, and RecordsPerSecond what its sinks write together.
	LagSeconds, RecordsPerSecond float64
	// Share is a shard's part of what all shards write now or, while they write little, of their state.
	// StateShare is its part of their state. Both are 0 for the main task.
	Share, StateShare float64
	// Skewed says that one of those is far above an even share.
	Skewed bool
}

const (
	// A shard is skewed with skewFactor times the mean of the others.
	skewFactor = 3
	// How fewer records a second than leastSharedRate are shared is chance.
	leastSharedRate = 10
	// Less than these is no burden, however it is shared.
	leastSkewedRate  = 50
	leastSkewedState = 64 << 20
)

// IsShard reports whether a report is that of a shard which a worker runs.
func (r Report) IsShard() bool {
	return r.Task != nil && r.Task.Name != MainTask && r.Task.Unplaced == ""
}

// Loads returns one for each report of a topology.
func Loads(reports []Report) []Load {
	loads := make([]Load, len(reports))
	var shards, rate, state float64
	for i, r := range reports {
		for _, s := range r.Sinks {
			loads[i].LagSeconds = max(loads[i].LagSeconds, s.LagSeconds)
			loads[i].RecordsPerSecond += s.RecordsPerSecond
		}
		for _, s := range r.Sources {
			loads[i].LagSeconds = max(loads[i].LagSeconds, s.LagSeconds)
		}
		if r.IsShard() && r.State != Starting {
			shards, rate, state = shards+1, rate+loads[i].RecordsPerSecond, state+float64(r.StateBytes)
		}
	}
	// A shard that is out of action makes the others look busy.
	allFlow := shards > 1 && !slices.ContainsFunc(reports, func(r Report) bool { return r.Task != nil && r.Task.Name != MainTask && !r.flows() })
	stands := func(own, all, least float64) bool { return own >= least && own*(shards-1) >= skewFactor*(all-own) }
	for i, r := range reports {
		if !r.IsShard() || r.State == Starting {
			continue
		}
		load, own := &loads[i], float64(r.StateBytes)
		load.StateShare = own / max(state, 1)
		if load.Share = load.StateShare; rate >= leastSharedRate {
			load.Share = load.RecordsPerSecond / rate
		}
		load.Skewed = allFlow && (stands(load.RecordsPerSecond, rate, leastSkewedRate) || stands(own, state, leastSkewedState))
	}
	return loads
}

func (r Report) flows() bool {
	return r.State == Live && !slices.ContainsFunc(r.Sinks, func(s Sink) bool { return s.State != Live && s.State != Removed })
}
