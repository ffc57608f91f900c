package health

import (
	"slices"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// activeDays is how many whole days of activity are kept, besides today.
const activeDays = 7

// Activity is a stored format. It sums heartbeats up by day, since a patrol cannot read every topology's readings.
type Activity struct {
	// Since is when a worker first reported, and At when one last did.
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
	// Retrying has the IDs of the parts that were then trying again.
	Retrying []string `json:"retrying,omitempty"`
	Days     []Day    `json:"days"`
}

// Day is one in UTC.
type Day struct {
	Start time.Time `json:"start"`
	// Seconds is for how long workers reported.
	Seconds float64 `json:"seconds"`
	// PeakRate is the most changes that it read in a second.
	PeakRate float64 `json:"peak_rate,omitempty"`
	// Behind says that a sink was staler than its freshness allows, with nothing failing.
	Behind bool `json:"behind,omitempty"`
	// Retries is by part's ID, and Indexes by name.
	Retries map[string]Retries   `json:"retries,omitempty"`
	Indexes map[string]IndexLoad `json:"indexes,omitempty"`
}

// Retries is for how long a part was trying again, and in how many spells.
type Retries struct {
	Seconds float64 `json:"seconds"`
	Spells  int     `json:"spells"`
}

// IndexLoad is the most that one worker of an index did.
type IndexLoad struct {
	PeakRate float64 `json:"peak_rate,omitempty"`
	// Grew says that it had more than its least threads.
	Grew bool `json:"grew,omitempty"`
}

// Recent returns today and some days before it.
func (a Activity) Recent(now time.Time, days int) []Day {
	first := now.Truncate(keep).Add(-time.Duration(days) * keep)
	return slices.DeleteFunc(slices.Clone(a.Days), func(d Day) bool { return d.Start.Before(first) })
}

// observe takes the verdict for true of the time since the last one, as far as a worker may be silent.
func (r *record) observe(v verdict, now time.Time) {
	workers := slices.DeleteFunc(r.everyone(), isOver)
	if len(workers) == 0 {
		return
	}
	a := &r.Activity
	if a.Since.IsZero() {
		a.Since, a.At = now, now
	}
	if start := now.Truncate(keep).UTC(); len(a.Days) == 0 || a.Days[len(a.Days)-1].Start.Before(start) {
		a.Days = append(a.Recent(now, activeDays), Day{Start: start})
	}
	day, seconds := &a.Days[len(a.Days)-1], min(max(now.Sub(a.At), 0), workers[0].patience()).Seconds()
	day.Seconds, a.At = day.Seconds+seconds, now
	var rate float64
	var retrying []string
	for _, part := range v.parts {
		if part.Kind == client.SourceNode && !part.Exchange {
			rate += part.RecordsPerSecond
		}
		if part.State == string(status.Retrying) && part.Health != client.Down {
			retrying = append(retrying, part.ID)
		}
	}
	for _, w := range workers {
		for _, x := range w.Report.Indexes {
			if x.Retrying > 0 && !slices.Contains(retrying, x.Part()) {
				retrying = append(retrying, x.Part())
			}
			had := day.Indexes[x.Name]
			put(&day.Indexes, x.Name, IndexLoad{max(had.PeakRate, x.RecordsPerSecond), had.Grew || x.Threads > x.Limits.Min})
		}
	}
	for _, id := range retrying {
		retries := day.Retries[id]
		if retries.Seconds += seconds; !slices.Contains(a.Retrying, id) {
			retries.Spells++
		}
		put(&day.Retries, id, retries)
	}
	day.PeakRate, a.Retrying = max(day.PeakRate, rate), retrying
	day.Behind = day.Behind || v.Health == client.Behind && v.LagSeconds > v.FreshnessSeconds
}

func put[T any](in *map[string]T, key string, value T) {
	if *in == nil {
		*in = map[string]T{}
	}
	(*in)[key] = value
}
