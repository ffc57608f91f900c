package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"millrace/internal/status"
)

const (
	// Fewer changes or joined rows than many take well under a second, so they explain no lag. While
	// the engine is seen to be busy with them, several do, and so do rows of bulkyBytes in all.
	many       = 10_000
	several    = 1000
	bulkyBytes = 32 << 20
	// A burst is burstFactor times the usual input, and a fan-out fanFactor joined rows for each change.
	burstFactor = 3
	fanFactor   = 20
	// slowPace is a number of records a second that any sound sink exceeds.
	slowPace = 1000
)

// checkLag explains each stale sink and index, and reports whether there is one.
func (q *inquiry) checkLag(r status.Report) (lagging bool) {
	heldUp := slices.ContainsFunc(r.Sources, func(s status.Source) bool { return s.Error != "" || s.SilentSeconds > 0 && s.LagSeconds > 0 })
	for _, s := range r.Sinks {
		if !s.Stale() || s.Error != "" || s.State == status.Paused {
			continue
		}
		// A source that is down explains the lag of a sink that has taken all that it was given.
		if heldUp && s.BacklogBytes == 0 {
			continue
		}
		if lagging = true; s.Spell == nil || !q.explainSpell(r, s, *s.Spell) {
			q.explainNothing(r, s, heldUp)
		}
	}
	for _, x := range r.Indexes {
		if x.Error == "" && (x.Stale() || x.Outrun()) {
			lagging = true
			q.explainIndex(x)
		}
	}
	return lagging
}

// explainSpell looks first at what was out of action, then at what was unusual in the input, and
// last at where the time went: a sink or an engine that is busy with unusual input is not at fault.
func (q *inquiry) explainSpell(r status.Report, s status.Sink, spell status.Spell) bool {
	behind := max(spell.BehindSeconds, spell.PeakLagSeconds, 0.001)
	sinkShare, engineShare := spell.SinkSeconds/behind, spell.EngineSeconds/behind
	where := fmt.Sprintf("since the lag began, the engine has been busy %s of the time, and sink %s %s", percent(engineShare), s.Name, percent(sinkShare))
	paused := q.explainPause(s, spell)
	// What has piled up during a pause is no burst.
	unusual := q.explainBulk(s, spell, where, engineShare >= 0.5) || !paused && q.explainBurst(r, s, spell, where)
	switch crawling := float64(spell.Records) < slowPace*spell.SinkSeconds; {
	case !paused && sinkShare >= 0.5 && (crawling || !unusual && sinkShare >= engineShare):
		q.explainSlowSink(s, spell, where, crawling && unusual && spell.SinkSeconds > 2*spell.EngineSeconds)
	case paused || unusual:
	case engineShare >= 0.5:
		q.add(BusyEngine, "", "computing the views takes longer than their input allows",
			"See whether the machine is short of processor time or its disk is slow. A larger --memory spares reads of the state, "+
				"and views that are moved to a topology of their own get another processor.", where, inputLine(spell), sinkLag(s))
	default:
		return false
	}
	return true
}

// explainPause finds a time without work that is over, and that accounts for half of the lag.
func (q *inquiry) explainPause(s status.Sink, spell status.Spell) bool {
	enough, outage := max(spell.PeakLagSeconds/2, 0.001), spell.Outage
	f := finding{weak: true}
	f.Cause, f.Part, f.Remedy, f.Evidence = CatchingUp, s.Part(), q.patience(), []string{"the lag rose to " + status.Span(spell.PeakLagSeconds), sinkLag(s)}
	switch {
	case outage.Seconds >= enough:
		q.explainOutage(outage, f.Evidence...)
		return true
	case spell.InheritedSeconds >= enough:
		f.Part, f.Summary = "", "the topology was "+status.Span(spell.InheritedSeconds)+" behind when it started, and has that to make up"
	case spell.PausedSeconds >= enough:
		f.Summary = label(s.Part()) + " was paused for " + status.Span(spell.PausedSeconds) + ", and has that to make up"
	case spell.ResyncSeconds >= enough:
		f.Summary = label(s.Part()) + " was not as it had been left, and has had to be compared with its view"
	default:
		return false
	}
	q.keep(f)
	return true
}

func (q *inquiry) patience() string {
	return "Nothing, while the lag shrinks; `millrace wait " + q.Topology + "` returns once it has caught up."
}

// explainOutage is for one that is over.
func (q *inquiry) explainOutage(outage status.Outage, evidence ...string) {
	f := finding{weak: true}
	f.Cause, f.Part, f.Remedy, f.Evidence = DeadSink, outage.Part, q.patience(), evidence
	f.Summary = fmt.Sprintf("%s was out of action for %s, and is back", label(outage.Part), status.Span(outage.Seconds))
	switch {
	case outage.Kind == status.DiskFull:
		f.Cause, f.Part, f.Summary = FullDisk, "", "a disk was full for "+status.Span(outage.Seconds)+", and has room again"
	case outage.Kind == status.Credentials:
		f.Cause = LostCredentials
	case strings.HasPrefix(outage.Part, "source:"):
		f.Cause = DeadSource
	}
	q.keep(f)
}

// explainBulk finds a few changes, or a single transaction, that bring much work.
func (q *inquiry) explainBulk(s status.Sink, spell status.Spell, where string, engineBusy bool) bool {
	txn, fan, enough := spell.Transaction, spell.FanOut, int64(many)
	if engineBusy {
		enough = several
	}
	fans := fan.Rows >= enough && fan.Rows >= fanFactor*max(fan.Changes, 1) && fan.Rows >= 2*spell.Read
	huge := (txn.Changes >= enough || txn.Open && txn.Changes >= several || txn.Bytes >= bulkyBytes) && 2*txn.Changes >= spell.Read
	if fans {
		summary := fmt.Sprintf("changes to %s fan out in a join, each to about %s rows", fan.Input, count(fan.Rows/max(fan.Changes, 1)))
		if 2*fan.Hottest >= fan.Rows || fan.Hottest >= many {
			summary = fmt.Sprintf("%s has a hot key: a change to it is joined to %s rows", fan.Input, count(fan.Hottest))
		}
		q.add(FanOut, "", summary,
			"It clears by itself unless those rows keep changing. If they do, leave the columns that change out of the view, or give them a sink of their own. "+
				"`millrace plan FILE` shows the joins; counting the other table's rows by the join's columns finds the key.",
			fmt.Sprintf("%s led to %s joined rows, of which one key had %s", counted(fan.Changes, "change"), count(fan.Rows), count(fan.Hottest)), where, sinkLag(s))
	}
	if huge {
		extent := counted(txn.Changes, "change") + " and " + size(txn.Bytes)
		if txn.Open {
			extent += " so far"
		}
		q.add(HugeTransaction, "source:"+txn.Source, fmt.Sprintf("one transaction on %s, of %s, holds up all that follows it", txn.Table, extent),
			"Let it finish, since a restart would read it again from its start. Have its writer commit every few thousand rows in future.",
			"it is "+percent(float64(txn.Changes)/float64(max(spell.Read, 1)))+" of what has been read since the lag began; an update counts as two changes",
			where, sinkLag(s))
	}
	return fans || huge
}

func (q *inquiry) explainBurst(r status.Report, s status.Sink, spell status.Spell, where string) bool {
	arrived := spell.Read + spell.Unread
	if arrived < many || spell.Usual != nil && float64(arrived) < burstFactor*spell.Usual.ChangesPerSecond*spell.Seconds {
		return false
	}
	var busiest status.Source
	for _, source := range r.Sources {
		if busiest.Name == "" || source.ChangesPerSecond+float64(source.LagRecords) > busiest.ChangesPerSecond+float64(busiest.LagRecords) {
			busiest = source
		}
	}
	part := ""
	if busiest.Name != "" {
		part = busiest.Part()
	}
	q.add(SourceBurst, part, fmt.Sprintf("%s has had a burst of about %s changes", label(part), count(arrived)),
		"It clears by itself once the burst ends. If it is a backfill or a batch job, slow that down; if it is the new level, split the topology or raise its freshness.",
		inputLine(spell), where, sinkLag(s))
	return true
}

func inputLine(spell status.Spell) string {
	arrived, usual := spell.Read+spell.Unread, "the usual rate is not known yet"
	if spell.Usual != nil {
		usual = "the usual rate is " + perSecond(spell.Usual.ChangesPerSecond)
	}
	return fmt.Sprintf("%s came in %s, which is %s; %s", counted(arrived, "change"), status.Span(spell.Seconds), perSecond(float64(arrived)/max(spell.Seconds, 1)), usual)
}

// explainSlowSink may be told that the sink is so slow that unusual input is beside the point.
func (q *inquiry) explainSlowSink(s status.Sink, spell status.Spell, where string, whateverTheInput bool) {
	if whateverTheInput {
		q.found = slices.DeleteFunc(q.found, func(f finding) bool { return f.Cause == SourceBurst })
	}
	writes := "it has been waited for " + status.Span(spell.SinkSeconds) + ", and has finished no write"
	if spell.Writes > 0 {
		writes = fmt.Sprintf("it has been waited for %s, over %s, and takes records at %s",
			status.Span(spell.SinkSeconds), counted(spell.Writes, "write"), perSecond(float64(spell.Records)/spell.SinkSeconds))
	}
	if spell.Usual != nil && spell.Usual.WriteSeconds > 0 {
		writes += "; a write usually takes " + status.Span(spell.Usual.WriteSeconds)
	}
	q.add(SlowSink, s.Part(), label(s.Part())+" takes its writes too slowly", slowRemedy, writes, where, inputLine(spell), sinkLag(s))
}

const slowRemedy = "Look at the load on its server, at its slow log, and at the network on the way. Nothing is lost, and no other sink waits for it."

func (q *inquiry) explainIndex(x status.Index) {
	threads := fmt.Sprintf("this worker has %d of at most %d threads, and indexes keys at %s", x.Threads, x.Limits.Max, perSecond(x.RecordsPerSecond))
	if x.Outage.Seconds > 0 && x.Outage.Seconds >= x.LagSeconds/2 {
		if q.explainOutage(x.Outage, threads, indexLag(x)); !x.Outrun() {
			return
		}
	}
	switch {
	case slices.Contains(x.Conditions, status.Pushback):
		q.add(SlowSink, x.Part(), "Elasticsearch refuses some of the work of "+label(x.Part())+", so threads are held back", slowRemedy, threads, indexLag(x))
	case x.Outrun() || x.Threads >= x.Limits.Max:
		q.add(SaturatedScaler, x.Part(), label(x.Part())+" gets more keys than its threads can index",
			fmt.Sprintf("If HBase and Elasticsearch have room, run `millrace threads %s --max %d`, or start another `millrace worker index FILE`.", q.target(x.Part()), 2*max(x.Limits.Max, 1)),
			threads, "its threshold is "+count(x.Limits.LagRecords)+" keys", indexLag(x))
	case x.LagRecords <= x.Limits.LagRecords && x.LagSeconds > x.FreshnessSeconds && !x.Stalled:
		q.add(SaturatedScaler, x.Part(), label(x.Part())+" is stale, but under the lag at which it would get more threads",
			fmt.Sprintf("Lower the threshold, as in `millrace threads %s --lag-records %d`.", q.target(x.Part()), max(x.LagRecords/2, 1)),
			threads, "its threshold is "+count(x.Limits.LagRecords)+" keys", indexLag(x))
	default:
		q.add(Unexplained, x.Part(), label(x.Part())+" is stale, and its figures do not show why", q.lookAround(), threads, indexLag(x))
	}
}

func (q *inquiry) explainNothing(r status.Report, s status.Sink, heldUp bool) {
	if heldUp || q.isSkewed(r) {
		return
	}
	evidence := []string{sinkLag(s)}
	for _, source := range r.Sources {
		if source.Pause != "" {
			// What it waits for has a finding of its own, if that is at fault.
			evidence = append(evidence, label(source.Part())+" is paused: "+source.Pause)
		}
	}
	if spell := s.Spell; spell != nil {
		evidence = append(evidence, inputLine(*spell), fmt.Sprintf("in that time the engine was busy for %s, and the sink for %s", status.Span(spell.EngineSeconds), status.Span(spell.SinkSeconds)))
	}
	q.add(Unexplained, s.Part(), label(s.Part())+" is stale, and its figures do not show why", q.lookAround(), evidence...)
}

func (q *inquiry) lookAround() string {
	return "Watch `millrace status " + q.Topology + "`. See whether the machine is starved or was suspended, and whether its clock agrees with the source's."
}

// checkAlarms is the last resort, so that no alert goes out without a finding.
func (q *inquiry) checkAlarms() {
	for _, r := range q.Reports {
		q.task = r.Task
		for _, alarm := range r.Alarms() {
			q.add(Unexplained, alarm.Part, "nothing is failing now, and the figures do not show why "+alarm.Name+" holds", q.lookAround(), alarm.Summary)
		}
	}
}
