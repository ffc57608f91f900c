// Package capture keeps one server's log copied into a journal.
package capture

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/connectors"
	"millrace/internal/status"
)

// freshness is how far behind a capture may be before that is a breach.
const freshness = 30 * time.Second

// Task is the capture of one server. It keeps no state but the journal.
type Task struct {
	// Sources reach it by different accounts. After a failure the next is tried, so that no one topology's stops all.
	Sources []connectors.Capturer
	Journal connectors.Journal
	// Name is the source's in status.
	Name string
	// Confirm returns nil while the task is this worker's.
	Confirm func(context.Context) error
	Log     *slog.Logger

	mu      sync.Mutex
	report  status.Source
	through time.Time
	commits int64
	judge   status.Judge
}

// Run rides out every failure, until ctx ends or the task is another worker's.
func (t *Task) Run(ctx context.Context) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	// A worker that has been replaced must not take the journal back.
	for turn := 0; t.Confirm(ctx) == nil; turn++ {
		err := t.Sources[turn%len(t.Sources)].Capture(ctx, t.Journal, func(batch *connectors.Batch) {
			pauses.Reset()
			t.note(batch)
		})
		if ctx.Err() != nil {
			return
		}
		t.fail(err)
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
		}
	}
}

func (t *Task) note(batch *connectors.Batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.report.State != status.Live {
		t.Log.Info("capturing", "into", t.Journal.String())
	}
	t.report.Condition, t.report.Position = status.Condition{State: status.Live}, string(batch.Position)
	if t.commits, t.through = t.commits+1, batch.Through; batch.CaughtUp {
		t.through = time.Now()
	}
}

func (t *Task) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &t.report.Condition
	if c.Error != err.Error() {
		t.Log.Warn("the capture is failing; retrying", "error", err)
	}
	if c.FailingSince.IsZero() {
		c.FailingSince = time.Now()
	}
	c.State, c.Error, c.Kind = status.Retrying, err.Error(), connectors.FailureOf(err)
}

// heartbeatGap is how long an idle server may say nothing.
const heartbeatGap = 3 * time.Second

// Report describes the server as a source.
func (t *Task) Report() status.Source {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, source := time.Now(), t.report
	if t.through.IsZero() {
		t.through = now
	}
	if source.Name = t.Name; source.State == "" {
		source.State = status.Starting
	}
	lag := max(now.Sub(t.through)-heartbeatGap, 0)
	source.LagSeconds = lag.Seconds()
	source.Standing, source.CatchUpSeconds = t.judge.See(now, status.Sight{
		Part: source.Part(), Condition: source.Condition, Lag: lag, Freshness: freshness, Busy: lag > 0, Progress: t.commits,
	})
	return source
}
