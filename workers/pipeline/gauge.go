package pipeline

import (
	"context"
	"math"
	"time"

	"millrace/connectors"
)

const (
	// A source is asked where its log ends every gaugeBehind while it may be behind, and otherwise
	// only every gaugeIdle, for its retention.
	gaugeBehind = time.Second
	gaugeIdle   = time.Minute
	gaugeTime   = 10 * time.Second
	// densityBytes is how much of a log halves the weight of what was read before it.
	densityBytes = 4 << 20
	// guessedBytes are taken for one change until some have been read.
	guessedBytes = 200
)

// gauge is what is known of the part of a feed's log that is still to be read. It needs the shared lock.
type gauge struct {
	// These count bytes of the log from where this process began: as far as the engine has come,
	// as far as the published position, and to the end when the server was last asked.
	applied, published, end int64
	// changes came from bytes, both fading.
	changes, bytes float64
	// levelAt is when the server last had nothing beyond the published position.
	levelAt time.Time
	// askedAt is zero unless the last question is open or has failed.
	askedAt   time.Time
	failed    bool
	retention time.Duration
}

func (g *gauge) note(changes int, bytes int64) {
	if bytes > 0 || g.applied > 0 {
		fade := math.Exp2(-float64(bytes) / densityBytes)
		g.applied, g.changes, g.bytes = g.applied+bytes, g.changes*fade+float64(changes), g.bytes*fade+float64(bytes)
	}
}

func (g *gauge) unread() (bytes, changes int64) {
	bytes = max(g.end-g.applied, 0)
	return bytes, int64(float64(bytes) * (g.changes + 1) / (g.bytes + guessedBytes))
}

func (g *gauge) unanswered(now time.Time) bool {
	return g.failed || !g.askedAt.IsZero() && now.Sub(g.askedAt) > silence
}

// measure asks a feed's server how much is still to be read, apart from the reading, which may be stuck.
func (t *Task) measure(ctx context.Context, f *feed, source connectors.Gauge) {
	var answeredAt time.Time
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		now := time.Now()
		var due bool
		var from connectors.Position
		var before int64
		t.shared.look(func() {
			if due = now.Sub(f.heard) >= silence || !f.pending.IsZero() && now.Sub(f.pending) >= gaugeBehind || now.Sub(answeredAt) >= gaugeIdle; due {
				from, before, f.gauge.askedAt = f.published.Position, f.gauge.published, now
			}
		})
		if pause = untilNext(gaugeBehind); !due {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, gaugeTime)
		backlog, err := source.Backlog(asking, from)
		cancel()
		// A server that is slow to answer is asked less often.
		pause = min(max(gaugeBehind, 10*time.Since(now)), gaugeTime/2)
		t.shared.look(func() {
			g := &f.gauge
			if g.askedAt, g.failed = (time.Time{}), err != nil; err != nil {
				return
			}
			g.end, g.retention, answeredAt = before+backlog.Bytes, backlog.Retention, now
			if backlog.None {
				g.levelAt = now
			}
			// A topic's own batches tell sooner, while they come.
			if f.topic != nil && from != "" && from == f.published.Position {
				f.report.Behind = backlog.Records
			}
		})
	}
}
