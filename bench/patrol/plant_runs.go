package main

import (
	"context"
	"errors"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// The ways in which a worker's run ends.
const (
	crashes = iota
	stopsOnError
	shutsDown
)

func (t team) failures() {
	// The last run goes on until the patrol.
	ending := func(what string, how, times int, from time.Duration) *pipeline {
		p := t.topology(what)
		for run := 0; run <= times; run++ {
			started, report := from-time.Duration(2*run)*step, live(p.name)
			p.send(beat{started, started, p.name}, report, false)
			switch next := (beat{started - step, started, p.name}); {
			case run == times:
				p.send(beat{0, started, p.name}, report, false)
			case how == stopsOnError:
				report.State, report.Error = status.Stopped, "the binary log was purged"
				p.send(next, report, false)
			case how == shutsDown:
				p.send(next, report, true)
			}
		}
		return p
	}
	ending("crashing", crashes, 3, 23*time.Hour).wants(repeatedFailures, found)
	ending("stopping on errors", stopsOnError, 4, 4*time.Hour).wants(repeatedFailures, found)
	ending("crashed twice", crashes, 2, 4*time.Hour).wants(repeatedFailures, passes)
	ending("crashing last week", crashes, 4, 6*day).wants(repeatedFailures, passes)
	ending("often deployed", shutsDown, 4, 4*time.Hour).wants(repeatedFailures, passes)
}

func (t team) retries() {
	retrying := func(what string, watched time.Duration, does func(stepsAgo int) bool) *pipeline {
		return t.topology(what).reports(func(ago time.Duration, r *status.Report) {
			if does(int(ago / step)) {
				r.Sinks[0].Condition = status.Condition{State: status.Retrying, Error: "too many requests"}
			}
		}, since(watched)...)
	}
	retrying("coming and going", 4*time.Hour, func(n int) bool { return n%3 == 1 }).wants(highRetries, found)
	retrying("never getting through", 2*time.Hour, func(int) bool { return true }).wants(highRetries, found)
	retrying("after one outage", 4*time.Hour, func(n int) bool { return n > 2 && n < 9 }).wants(highRetries, passes)
	retrying("with rare hiccups", 16*time.Hour, func(n int) bool { return n%16 == 8 }).wants(highRetries, passes)
}

func fallBehind(r *status.Report) { r.Sinks[0].LagSeconds, r.Sinks[0].Breached = 600, true }

func (t team) alerts() {
	// Each spell is from one time ago to another, and is still on if that is 0.
	behind := func(what string, spells ...[2]time.Duration) *pipeline {
		p := t.topology(what)
		for _, spell := range spells {
			p.reports(func(_ time.Duration, r *status.Report) { fallBehind(r) }, spell[0], spell[1])
			if spell[1] > 0 {
				p.reports(func(time.Duration, *status.Report) {}, spell[1]-time.Minute, spell[1]-2*time.Minute)
			}
		}
		return p
	}
	nightly := func(length time.Duration) (spells [][2]time.Duration) {
		for ago := 6 * day; ago > 0; ago -= day {
			spells = append(spells, [2]time.Duration{ago, ago - length})
		}
		return spells
	}
	standing := [2]time.Duration{25 * time.Hour, 0}
	behind("behind since yesterday", standing).wants(ignored, found)
	behind("behind for hours each night", nightly(3*time.Hour)...).running().wants(ignored, found)
	behind("behind for minutes each night", nightly(5*time.Minute)...).running().wants(ignored, passes)
	behind("behind for 23 hours", [2]time.Duration{23 * time.Hour, 0}).wants(ignored, passes)
	behind("long behind and mended", [2]time.Duration{4 * day, day}).running().wants(ignored, passes)

	acknowledged, silenced := behind("acknowledged", standing).wants(ignored, passes), behind("silenced", standing).wants(ignored, passes)
	t.at(20*time.Hour, func(ctx context.Context, r *rig) error {
		alerts, err := r.Alerts(ctx, client.AlertQuery{Topology: acknowledged.name}, client.Paging{})
		for _, alert := range alerts.Items {
			err = errors.Join(err, errOf(r.Acknowledge(ctx, alert.ID)))
		}
		return errors.Join(err, errOf(r.Silence(ctx, client.Silence{Topology: silenced.name, Until: t.ago(-day)})))
	})
}

func (t team) capacity() {
	const watched, peak = 25 * time.Hour, 20 * time.Hour
	sharded := func(what string, watched time.Duration, change func(time.Duration, *status.Report)) *pipeline {
		p := t.topology(what).reports(change, since(watched)...)
		p.shards = 8
		return p
	}
	atPeak := func(change func(*status.Report)) func(time.Duration, *status.Report) {
		return func(ago time.Duration, r *status.Report) {
			if ago == peak {
				change(r)
			}
		}
	}
	trickle := func(time.Duration, *status.Report) {}
	sharded("with idle shards", watched, trickle).wants(overProvisioned, found)
	sharded(unsure+"with new shards", time.Hour, trickle).wants(overProvisioned, unknown)
	sharded("with shards for a peak", watched, atPeak(func(r *status.Report) { r.Sources[0].ChangesPerSecond = 150_000 })).wants(overProvisioned, passes)
	sharded("with shards that fell behind", watched, atPeak(fallBehind)).wants(overProvisioned, passes)
	sharded("with shards for its state", watched, func(_ time.Duration, r *status.Report) { r.StateBytes = 30 << 30 }).wants(overProvisioned, passes)

	indexing := func(what string, peakRate float64, peakThreads int) *pipeline {
		return t.topology(what).reports(func(ago time.Duration, r *status.Report) {
			r.Indexes = []status.Index{{Name: "articles", Condition: up, Threads: 16, Limits: status.Limits{Min: 16, Max: 64}, RecordsPerSecond: 10}}
			if ago == peak {
				r.Indexes[0].RecordsPerSecond, r.Indexes[0].Threads = peakRate, peakThreads
			}
		}, since(watched)...)
	}
	indexing("with idle threads", 10, 16).wants(overProvisioned, found)
	indexing("with threads for a peak", 4000, 16).wants(overProvisioned, passes)
	indexing("with threads that grew", 10, 40).wants(overProvisioned, passes)
}
