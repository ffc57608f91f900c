package pipeline

import (
	"context"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/status"
)

const (
	// silence is how long a caught-up source may say nothing before that counts as lag.
	// An idle one speaks about every second.
	silence = 3 * time.Second
	// lookInterval is the most time between looks, whether or not anyone asks for a report.
	lookInterval = 500 * time.Millisecond
	// loadPatience is how long the lag after a first load may fail to shrink before it is a breach.
	loadPatience = 30 * time.Second
)

// feedSighting and sinkSighting are what one look leaves for the next.
type feedSighting struct {
	judge     status.Judge
	freshness time.Duration
	expiring  status.Latch
	dead      status.Growth
}

type sinkSighting struct {
	judge   status.Judge
	journal journal
	// loaded says that its first load is behind it, and loading that there is one to wait for.
	loaded, loading bool
	shrinking       status.Latch
	// oldest is of the first epoch after oldestAfter. It is kept, since the epoch is read whole to find it.
	oldest      time.Time
	oldestAfter uint64
}

// firstLook comes before any goroutine, so that what is there already does not count as news.
func (t *Task) firstLook() {
	least := func(wanted func(*outbox) bool) time.Duration {
		freshness := 24 * time.Hour
		for _, box := range t.boxes {
			if wanted(box) {
				freshness = min(freshness, box.Freshness)
			}
		}
		return freshness
	}
	for _, f := range t.feeds {
		f.sighting.freshness = least(func(box *outbox) bool { return slices.Contains(box.feeds, f) })
		for _, r := range t.reports {
			if slices.Contains(r.feeds, f) {
				f.sighting.freshness = min(f.sighting.freshness, r.Freshness)
			}
		}
	}
	for _, l := range t.lookups {
		if l != nil {
			l.sighting.freshness = least(func(*outbox) bool { return true })
		}
	}
	for _, box := range t.boxes {
		box.sighting.loading = !t.shared.live || box.mark.Since == t.epochs.current
	}
	t.look()
}

func (t *Task) watch(ctx context.Context) {
	timer := time.NewTimer(untilNext(lookInterval))
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			t.look()
			timer.Reset(untilNext(lookInterval))
		}
	}
}

// Report describes the task as it is now.
func (t *Task) Report() status.Report {
	report := t.look()
	report.StateBytes = t.store.DiskBytes()
	for i, box := range t.boxes {
		report.Sinks[i].Counters = box.Sink.Sink.Counters()
		if maintained, ok := box.Sink.Sink.(connectors.Maintained); ok {
			report.Sinks[i].Upkeep = new(maintained.Upkeep())
		}
	}
	return report
}

// backlogView is what a look takes from an outbox under the shared lock.
type backlogView struct {
	// The sink lacks the epochs after one up to last.
	after, last uint64
	// unread is the age of the oldest change that the queue does not have for it.
	unread time.Duration
	waited time.Duration
}

// look describes the task, and moves on all that depends on its past.
func (t *Task) look() status.Report {
	t.looking.Lock()
	defer t.looking.Unlock()
	now := time.Now()
	report := status.Report{Topology: t.config.Name, Owner: t.config.Owner, State: status.Snapshot}
	var backlogs []backlogView
	var latest stretch
	t.shared.look(func() {
		report.Epoch = t.shared.epoch
		switch {
		case t.shared.failure != nil:
			report.State, report.Error, report.Kind = status.Stopped, t.shared.failure.Error(), connectors.FailureOf(t.shared.failure)
		case t.shared.live:
			report.State = status.Live
		}
		for _, f := range t.feeds {
			report.Sources = append(report.Sources, t.describeFeed(f, now))
		}
		for _, l := range t.lookups {
			if l != nil {
				source := l.report
				source.Standing, source.CatchUpSeconds = l.sighting.judge.See(now, status.Sight{Part: source.Part(), Condition: source.Condition, Freshness: l.sighting.freshness})
				report.Sources = append(report.Sources, source)
			}
		}
		for _, box := range t.boxes {
			sink, backlog := t.describeBox(box, report.Sources, now)
			report.Sinks, backlogs = append(report.Sinks, sink), append(backlogs, backlog)
		}
		for _, r := range t.reports {
			report.LiveReports = append(report.LiveReports, t.describeReport(r, now))
		}
		work := &t.shared.activity
		latest.engineSeconds, latest.largest, latest.joins = work.busy.read(now).Seconds(), work.largest, work.joins
		work.largest, work.joins = status.Transaction{}, nil
	})
	latest.seconds = now.Sub(t.openedAt).Seconds()
	var unread int64
	for _, source := range report.Sources {
		latest.read, unread = latest.read+source.Changes, unread+source.LagRecords
	}
	for i, box := range t.boxes {
		sink := &report.Sinks[i]
		box.judge(sink, backlogs[i], now)
		if t.record(box, report, i, latest, backlogs[i].waited); sink.Breached {
			sink.Spell = box.sighting.journal.spell(unread)
		}
	}
	return report
}

// describeFeed needs both locks.
func (t *Task) describeFeed(f *feed, now time.Time) status.Source {
	source, lag, seen := f.report, f.lag(now, t.openedAt), &f.sighting
	source.Position, source.LagSeconds = string(f.published.Position), lag.Seconds()
	source.ChangesPerSecond = f.rate.of(source.Changes, now)
	source.Topic, source.Watermark = f.topic != nil, f.published.Watermark
	if t.shared.failure != nil {
		source.State = status.Stopped
	} else if source.Pause = t.obstacle(f); t.shared.held.Error != "" {
		source.Condition = t.shared.held
	} else if source.Pause != "" && source.Error == "" {
		source.State = status.Paused
	}
	if source.LagRecords = source.Behind; lag > 0 {
		var estimate int64
		source.LagBytes, estimate = f.gauge.unread()
		source.LagRecords, source.Unanswered = source.LagRecords+estimate, f.gauge.unanswered(now)
	}
	for _, table := range source.Snapshot {
		if !table.Done {
			source.LagRecords += max(table.Estimate-table.Rows, 0)
		}
	}
	sight := status.Sight{
		Part: source.Part(), Condition: source.Condition, Lag: lag, LagRecords: source.LagRecords, Freshness: seen.freshness,
		Loading: !t.shared.loaded, Busy: t.shared.live && lag > 0, Progress: f.batches,
	}
	if quiet := now.Sub(f.quietSince); !f.quietSince.IsZero() && quiet > silence && t.shared.live && t.shared.failure == nil {
		sight.Silent, source.SilentSeconds = quiet, quiet.Seconds()
	} else if source.Pause == "" {
		// It may be waiting for its turn behind another source's transaction.
		sight.Progress += t.shared.activity.steps
	}
	source.Standing, source.CatchUpSeconds = seen.judge.See(now, sight)
	source.NewlyDead = seen.dead.See(now, source.Dead)
	source.RetentionSeconds = f.gauge.retention.Seconds()
	source.AtRisk = seen.expiring.Set(now, source.Expiring(), min(f.gauge.retention/2, time.Minute))
	return source
}

// lag is the age of the oldest commit that may not have been published. It needs the shared lock.
func (f *feed) lag(now, openedAt time.Time) (lag time.Duration) {
	running := now.Sub(openedAt)
	switch {
	case f.published.Through.IsZero():
		return running
	case !f.published.Exact:
		return max(now.Sub(f.published.Through), 0)
	case now.Sub(f.heard) < silence, now.Sub(f.gauge.levelAt) < silence:
	case f.batches == 0 && running < silence:
		// The stored time says nothing yet, since an idle source is not committed for its time alone.
		lag = running
	case !f.heard.IsZero():
		lag = min(now.Sub(f.heard), now.Sub(f.gauge.levelAt))
	default:
		lag = min(now.Sub(f.published.Through), now.Sub(f.gauge.levelAt))
	}
	if !f.pending.IsZero() {
		lag = max(lag, now.Sub(f.pending))
	}
	return max(lag, 0)
}

// describeBox is given the feeds' descriptions, in their order. It needs the shared lock.
func (t *Task) describeBox(box *outbox, sources []status.Source, now time.Time) (status.Sink, backlogView) {
	sink := box.report
	sink.RecordsPerSecond, sink.LagRecords = box.rate.of(sink.Records, now), box.queued+box.dropped
	if box.showLevers(&sink); t.shared.failure != nil {
		sink.State = status.Stopped
	}
	if box.levers.removed {
		sink.LagRecords, sink.BacklogBytes = 0, 0
		return sink, backlogView{waited: box.waited.read(now)}
	}
	backlog := backlogView{after: max(box.delivered, box.mark.Floor), last: box.last, waited: box.waited.read(now)}
	if !box.owedSince.IsZero() {
		backlog.unread = now.Sub(box.owedSince)
	}
	for _, f := range box.feeds {
		backlog.unread = max(backlog.unread, f.lag(now, t.openedAt))
		sink.LagRecords += sources[slices.Index(t.feeds, f)].LagRecords + f.unsealed
	}
	return sink, backlog
}

// judge completes a sink's lag, which takes a read of the queue, and says what it amounts to.
func (o *outbox) judge(sink *status.Sink, backlog backlogView, now time.Time) {
	var queued time.Duration
	seen := &o.sighting
	if backlog.after < backlog.last {
		if seen.oldest.IsZero() || seen.oldestAfter != backlog.after {
			seen.oldest, seen.oldestAfter = o.oldestAfter(backlog.after, backlog.last), backlog.after
		}
		if !seen.oldest.IsZero() {
			queued = now.Sub(seen.oldest)
		}
	}
	lag := max(max(backlog.unread, queued)-o.traits.Interval, 0)
	switch {
	case sink.State == status.Syncing:
		seen.loading = true
	case sink.State == status.Paused, sink.State == status.Removed, sink.State == status.Live && (!seen.loading || lag <= o.Freshness):
		seen.loaded = true
	}
	sink.LagSeconds, sink.FirstLoad = lag.Seconds(), !seen.loaded && (seen.loading || sink.State == status.Starting)
	sink.Standing, sink.CatchUpSeconds = seen.judge.See(now, status.Sight{
		Part: sink.Part(), Condition: sink.Condition, Lag: lag, LagRecords: sink.LagRecords, Freshness: o.Freshness, Loading: sink.FirstLoad,
		Busy: queued > o.traits.Interval && sink.State == status.Live, Progress: sink.Records + sink.Writes,
	})
	if !seen.shrinking.Set(now, sink.State != status.Live || sink.CatchUpSeconds != nil, loadPatience) {
		seen.loaded = true
	}
}

// record enters a look in a sink's journal. The counts of latest are the topology's running totals.
func (t *Task) record(box *outbox, report status.Report, index int, latest stretch, waited time.Duration) {
	sink, journal := report.Sinks[index], &box.sighting.journal
	totals := latest.counts
	totals.sinkSeconds, totals.writes, totals.records = waited.Seconds(), sink.Writes, sink.Records
	if latest.counts, journal.last = totals.plus(journal.last, -1), totals; sink.FirstLoad {
		return
	}
	latest.peakLag, latest.inherited, latest.breached, latest.outage = sink.LagSeconds, sink.LagSeconds-totals.seconds, sink.Breached, sink.Outage
	if sink.LagSeconds > sink.FreshnessSeconds {
		latest.behind = latest.seconds
	}
	switch sink.State {
	case status.Syncing:
		latest.resyncing = latest.seconds
	case status.Paused:
		latest.paused = latest.seconds
	}
	for i, source := range report.Sources {
		// A look-up that fails holds up all reading.
		if feeds := i >= len(t.feeds) || slices.Contains(box.feeds, t.feeds[i]); feeds && source.Outage.Seconds > latest.outage.Seconds {
			latest.outage = source.Outage
		}
	}
	journal.note(latest, time.Duration(sink.LagSeconds*float64(time.Second))+box.traits.Interval)
}
