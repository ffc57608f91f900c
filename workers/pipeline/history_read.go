package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"millrace/internal/plan"
	"millrace/internal/rollup"
	"millrace/internal/state"
	"millrace/internal/status"
)

// keptReport is a Report at work.
type keptReport struct {
	Report
	feeds []*feed
	parts []*series
	// newest is the last minute that has had a row.
	newest atomic.Int64

	// The rest is what one look leaves for the next.

	described status.LiveReport
	judge     status.Judge
	// loaded says that it has caught up since the task was opened, and fresh that it was so at the last look.
	loaded, fresh bool
	// current is as status has it, once it is fresh.
	current  bool
	complete time.Time
	// watermarks has each source's, with when that was first seen.
	watermarks map[*feed]sightedMark
}

type sightedMark struct{ watermark, since time.Time }

// describeReport needs both locks.
func (t *Task) describeReport(r *keptReport, now time.Time) status.LiveReport {
	described := status.LiveReport{Name: r.Name, Condition: status.Condition{State: status.Syncing}, FreshnessSeconds: r.Freshness.Seconds()}
	var lag time.Duration
	var ends []time.Time
	heard, current := t.shared.live, true
	for _, f := range r.feeds {
		end, sure := r.completeBy(f, now, t.config.Plan.Zone)
		ends, current, lag = append(ends, end), current && sure, max(lag, f.lag(now, t.openedAt))
		heard, described.Late = heard && (f.level || f.published.Through.After(t.openedAt)), described.Late+f.report.Late
	}
	if end := slices.MinFunc(ends, time.Time.Compare); heard && end.After(r.complete) {
		r.complete = end
	}
	r.fresh = heard && lag <= r.Freshness
	if r.loaded, r.current = r.loaded || r.fresh, r.current || r.fresh && current; r.loaded {
		described.State = status.Live
	}
	if t.shared.failure != nil {
		described.State = status.Stopped
	}
	described.LagSeconds, described.CompleteUntil, described.Current = lag.Seconds(), r.complete, r.fresh && r.current
	described.Standing, _ = r.judge.See(now, status.Sight{Part: described.Part(), Lag: lag, Freshness: r.Freshness, Loading: !r.loaded})
	r.described = described
	return described
}

// completeBy returns the time before which a source is to give no more rows. That follows the rows' own time while it
// moves, so it stands still while their writer or our reading is behind. It is not sure of what a backlog has left,
// which may be long past.
func (r *keptReport) completeBy(f *feed, now time.Time, zone *time.Location) (_ time.Time, sure bool) {
	through, watermark, lag := f.published.Through, f.published.Watermark, time.Duration(0)
	byClock := through.Add(-r.Lateness)
	switch at := slices.IndexFunc(r.Horizons, func(h plan.Horizon) bool { return h.Table.Source == f.name }); {
	case at >= 0:
		lag = r.Horizons[at].Lag - time.Minute
	case len(r.Horizons) > 0:
		// It is a table that the stream looks up.
		return through, true
	default:
		watermark = slices.MinFunc([]time.Time{rollup.Minute(r.newest.Load()).Time(zone), byClock}, time.Time.Compare)
	}
	seen, known := r.watermarks[f]
	if !known || watermark.After(seen.watermark) {
		seen, sure = sightedMark{watermark, now}, r.fresh
		r.watermarks[f] = seen
	}
	// No row comes to move the watermark of a source that has fallen silent.
	if through.Sub(seen.since) >= r.Quiet && byClock.After(watermark) {
		watermark, sure = byClock, true
	}
	return watermark.Add(-lag), sure
}

// ReadReport lends read a report's minutes, as they are between two transactions. The task goes on meanwhile.
func (t *Task) ReadReport(ctx context.Context, name string, read func(rollup.History, status.LiveReport) error) error {
	at := slices.IndexFunc(t.reports, func(r *keptReport) bool { return r.Name == name })
	// This comes first, so that the rows are at least as far on as it says.
	r, described := t.reports[at], t.look().LiveReports[at]
	h := rollup.History{Complete: described.CompleteUntil, Now: time.Now(), Scratch: t.store.Scratch()}
	var frozen *state.Frozen
	err := t.ask(ctx, func() error {
		if slices.ContainsFunc(r.parts, func(part *series) bool { return !part.Built }) {
			return nil
		}
		var names []string
		for _, part := range r.parts {
			names, h.Since = append(names, part.name), append(h.Since, max(part.Since, r.floor(h.Now, t.config.Plan.Zone)))
		}
		frozen = t.store.Glance(names...)
		return nil
	})
	if err != nil {
		return err
	}
	if frozen == nil {
		return fmt.Errorf("report %s waits for its tables to be copied; `millrace status` says how far that is", name)
	}
	for _, part := range r.parts {
		h.Sets = append(h.Sets, frozen.Set(part.name))
	}
	return errors.Join(read(h, described), frozen.Close())
}

// readsFor reports whether one of the wanted reports reads a source.
func (t *Task) readsFor(f *feed, wanted func(name string) bool) bool {
	return slices.ContainsFunc(t.reports, func(r *keptReport) bool { return wanted(r.Name) && slices.Contains(r.feeds, f) })
}

// joinedInReport reports whether some report reads two sources.
func (t *Task) joinedInReport(f, other *feed) bool {
	return slices.ContainsFunc(t.reports, func(r *keptReport) bool { return slices.Contains(r.feeds, f) && slices.Contains(r.feeds, other) })
}

// LiveReports describes the task's reports as they were at the last look.
func (t *Task) LiveReports() (reports []status.LiveReport) {
	t.looking.Lock()
	defer t.looking.Unlock()
	for _, r := range t.reports {
		reports = append(reports, r.described)
	}
	return reports
}
