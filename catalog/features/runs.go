package features

import (
	"context"
	"maps"
	"slices"
	"time"

	"millrace/catalog/health"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
)

const (
	day  = 24 * time.Hour
	week = 7
)

var running = resources.Source{
	Features: []client.Feature{
		{Name: "health", Type: client.TextFeature, Description: "One of down, failing, behind, loading, idle and healthy. Live, as of this moment."},
		{Name: "first_ran", Type: client.TimeFeature, Description: "When a worker first reported it, or None."},
		{Name: "failures", Type: client.IntFeature, Description: "Its starts after a crash or a failure, in the last 24 hours. A shutdown, an apply or a planned move is none."},
		{Name: "failed_at", Type: client.ListFeature, Description: "The time of each of those, in UTC."},
		{Name: "state_bytes", Type: client.IntFeature, Description: "The size of its state, over all its tasks."},
		{Name: "hours_watched", Type: client.FloatFeature, Description: "For how long workers reported it, today and in the 7 days before."},
		{Name: "peak_rate", Type: client.FloatFeature, Description: "The most changes that it read in a second, in that time."},
		{Name: "fell_behind", Type: client.BoolFeature, Description: "Whether it was ever staler than its freshness with nothing failing, in that time."},
		{Name: "indexes", Type: client.RecordsFeature, Description: "For each index: name, min_threads, and of one worker in that time peak_rate and whether it grew beyond min_threads."},
		{Name: "retries", Type: client.RecordsFeature, Description: "For each part that has had to try again today or yesterday: part, hours, their share of the hours watched, spells, and whether it does so now."},
	},
	Open: resources.Each(func(reading *resources.Reading, r *resources.Resource) {
		t := topologyOf(r)
		r.Set("health", t.Health)
		r.Set("first_ran", t.Activity.Since)
		failures := slices.DeleteFunc(slices.Clone(t.Failures), func(at time.Time) bool { return reading.Now.Sub(at) > day })
		r.Set("failures", len(failures))
		r.Set("failed_at", each(failures, func(at time.Time) string { return at.UTC().Format(time.DateTime) }))
		r.Set("state_bytes", t.StateBytes)
		days := t.Activity.Recent(reading.Now, week)
		var all health.Day
		for _, d := range days {
			all.Seconds, all.PeakRate, all.Behind = all.Seconds+d.Seconds, max(all.PeakRate, d.PeakRate), all.Behind || d.Behind
		}
		r.Set("hours_watched", all.Seconds/time.Hour.Seconds())
		r.Set("peak_rate", all.PeakRate)
		r.Set("fell_behind", all.Behind)
		r.Set("indexes", indexesOf(t, days))
		r.Set("retries", retriesOf(t, t.Activity.Recent(reading.Now, 1)))
	}),
}

func indexesOf(t *health.Surveyed, days []health.Day) []map[string]any {
	return each(slices.Sorted(maps.Keys(t.LeastThreads)), func(name string) map[string]any {
		var all health.IndexLoad
		for _, d := range days {
			all.PeakRate, all.Grew = max(all.PeakRate, d.Indexes[name].PeakRate), all.Grew || d.Indexes[name].Grew
		}
		return map[string]any{"name": name, "min_threads": t.LeastThreads[name], "peak_rate": all.PeakRate, "grew": all.Grew}
	})
}

func retriesOf(t *health.Surveyed, days []health.Day) []map[string]any {
	var watched float64
	parts := map[string]health.Retries{}
	for _, d := range days {
		watched += d.Seconds
		for id, retries := range d.Retries {
			parts[id] = health.Retries{Seconds: parts[id].Seconds + retries.Seconds, Spells: parts[id].Spells + retries.Spells}
		}
	}
	return each(slices.Sorted(maps.Keys(parts)), func(id string) map[string]any {
		return map[string]any{
			"part": id, "hours": parts[id].Seconds / time.Hour.Seconds(), "share": parts[id].Seconds / max(watched, 1), "spells": max(parts[id].Spells, 1),
			"now": slices.Contains(t.Activity.Retrying, id) && t.Health != client.Idle,
		}
	})
}

// maxAlerts keeps a topology whose alerts flap within a rule's steps.
const maxAlerts = 200

var alerted = resources.Source{
	Features: []client.Feature{
		{Name: "alerts", Type: client.RecordsFeature, Description: "Its open alerts, and those that ended in the last 7 days, the newest first: name, part, since, resolved (a time or None), acknowledged, silenced (at some time since it began) and sent."},
	},
	Open: func(_ context.Context, reading *resources.Reading) (resources.ReadPage, error) {
		return func(page []*resources.Resource) error {
			list, args := store.In(namesOf(page))
			alerts, err := store.List(reading.Session, `SELECT topology, name, part, since, resolved_at, acked_by,
				EXISTS (SELECT 1 FROM silences s WHERE s.topology = a.topology AND s.alert IN ('', a.name) AND s.ends_at > a.since),
				(SELECT COUNT(*) FROM deliveries WHERE alert = a.id AND told > 0)
				FROM alerts a WHERE topology IN `+list+` AND (resolved_at + 0 = 0 OR resolved_at + 0 > ?) ORDER BY resolved_at > 0, id DESC`, append(args, store.Millis(reading.Now.Add(-week*day))),
				func(a *client.Alert) []any {
					return []any{&a.Topology, &a.Name, &a.Part, store.Time(&a.Since), store.Time(&a.ResolvedAt), &a.AckedBy, &a.Silenced, &a.Sent}
				})
			records := map[string][]map[string]any{}
			for _, a := range alerts {
				record := map[string]any{"name": a.Name, "part": health.WithoutValues(a).Part, "since": a.Since, "resolved": nil, "acknowledged": a.AckedBy != "", "silenced": a.Silenced, "sent": a.Sent > 0}
				if !a.ResolvedAt.IsZero() {
					record["resolved"] = a.ResolvedAt
				}
				if len(records[a.Topology]) < maxAlerts {
					records[a.Topology] = append(records[a.Topology], record)
				}
			}
			for _, r := range page {
				r.Set("alerts", records[r.Name])
			}
			return err
		}, nil
	},
}
