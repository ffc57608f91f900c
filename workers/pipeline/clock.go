package pipeline

import (
	"context"
	"time"
)

// now is NOW().
func (t *Task) now() time.Time {
	if t.config.Now != nil {
		return t.config.Now()
	}
	return time.Now()
}

// goLive computes what is derived from the copied tables. After a restart it only moves the clock.
func (t *Task) goLive() error {
	if err := t.engine.Tick(t.now()); err != nil {
		return err
	}
	if err := t.engine.Build(); err != nil {
		return err
	}
	if err := t.engine.Step(); err != nil {
		return err
	}
	return t.buildHistories()
}

// untilNext is the time to the next multiple of a period. Hundreds of idle tasks that wait so wake their process once.
func untilNext(period time.Duration) time.Duration {
	return time.Until(time.Now().Truncate(period).Add(period))
}

// untilTick is the time until NOW() changes.
func untilTick() time.Duration { return untilNext(time.Second) }

// tick applies the passing of time as a transaction of its own.
func (t *Task) tick() error {
	if !t.epochs.live {
		return nil
	}
	now := t.now()
	if err := t.engine.Tick(now); err != nil {
		return err
	}
	if err := t.engine.Step(); err != nil {
		return err
	}
	if t.epochs.oldest.IsZero() && t.load() > 0 {
		t.epochs.oldest = now
	}
	return t.store.Spill()
}

// awaitClock returns once the views that read the clock are committed as of now.
func (t *Task) awaitClock(ctx context.Context) error {
	if !t.config.Plan.Clocked() {
		return nil
	}
	return t.ask(ctx, func() error {
		if err := t.tick(); err != nil {
			return err
		}
		return t.commit()
	})
}
