package pipeline

import (
	"math"
	"time"

	"millrace/internal/status"
)

// counts are running totals that bear on one sink, or their growth over some time.
type counts struct {
	seconds, engineSeconds, sinkSeconds float64
	read, writes, records               int64
}

func (c counts) plus(d counts, sign int64) counts {
	by := float64(sign)
	return counts{
		c.seconds + by*d.seconds, c.engineSeconds + by*d.engineSeconds, c.sinkSeconds + by*d.sinkSeconds,
		c.read + sign*d.read, c.writes + sign*d.writes, c.records + sign*d.records,
	}
}

// stretch is what happened over some time.
type stretch struct {
	counts
	behind, resyncing, paused, peakLag, inherited float64
	breached                                      bool
	largest                                       status.Transaction
	joins                                         fanOuts
	outage                                        status.Outage
}

func (s *stretch) add(more stretch) {
	s.counts, s.largest, s.breached = s.plus(more.counts, 1), larger(s.largest, more.largest), s.breached || more.breached
	s.behind, s.resyncing, s.paused = s.behind+more.behind, s.resyncing+more.resyncing, s.paused+more.paused
	s.peakLag, s.inherited = max(s.peakLag, more.peakLag), max(s.inherited, more.inherited)
	for _, fan := range more.joins {
		s.joins.add(fan)
	}
	if more.outage.Seconds > s.outage.Seconds {
		s.outage = more.outage
	}
}

const (
	// leadIn is how far a journal reaches back beyond the oldest change that its sink lacks.
	leadIn = 4 * time.Second
	// usualTime halves the weight of what went before it.
	usualTime = 10 * time.Minute
)

// journal keeps the evidence for one sink's lag. It forgets only while the sink is within its
// freshness, and what it forgets goes into what is usual.
type journal struct {
	last         counts
	older, newer stretch
	usual        struct{ seconds, read, sinkSeconds, writes float64 }
}

// note takes what has happened since the last call. age is that of the oldest change that the sink lacks.
func (j *journal) note(latest stretch, age time.Duration) {
	if j.newer.breached && !latest.breached {
		// An incident that is over explains no later one.
		j.older, j.newer = stretch{}, stretch{}
	}
	if j.newer.add(latest); latest.breached || j.newer.seconds < (age+leadIn).Seconds() {
		return
	}
	u, gone := &j.usual, j.older
	fade := math.Exp2(-gone.seconds / usualTime.Seconds())
	u.seconds, u.read = u.seconds*fade+gone.seconds, u.read*fade+float64(gone.read)
	u.sinkSeconds, u.writes = u.sinkSeconds*fade+gone.sinkSeconds, u.writes*fade+float64(gone.writes)
	j.older, j.newer = j.newer, stretch{}
}

func (j *journal) spell(unread int64) *status.Spell {
	var all stretch
	all.add(j.older)
	all.add(j.newer)
	spell := &status.Spell{
		Seconds: all.seconds, BehindSeconds: all.behind, PeakLagSeconds: all.peakLag, InheritedSeconds: all.inherited,
		Read: all.read, Unread: unread, Transaction: all.largest, EngineSeconds: all.engineSeconds, SinkSeconds: all.sinkSeconds,
		Writes: all.writes, Records: all.records, ResyncSeconds: all.resyncing, PausedSeconds: all.paused, Outage: all.outage,
	}
	for _, fan := range all.joins {
		if fan.Rows > spell.FanOut.Rows {
			spell.FanOut = fan
		}
	}
	if u := j.usual; u.seconds > 0 {
		spell.Usual = &status.Usual{ChangesPerSecond: u.read / u.seconds}
		if u.writes >= 1 {
			spell.Usual.WriteSeconds = u.sinkSeconds / u.writes
		}
	}
	return spell
}
