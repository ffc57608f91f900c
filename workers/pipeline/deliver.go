package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/connectors"
	"millrace/internal/killpoint"
	"millrace/internal/state"
	"millrace/internal/status"
	"millrace/workers/reconcile"
)

// probeInterval is how soon a quiet sink is found to be down, flushed or taken over.
const probeInterval = 3 * time.Second

// probeAfter falls on a look, when the process is awake anyway.
func probeAfter(claimed time.Time) time.Time {
	return claimed.Add(probeInterval - claimed.Sub(claimed.Truncate(lookInterval)))
}

// courier is the goroutine that feeds one sink.
type courier struct {
	task    *Task
	box     *outbox
	scratch *state.Scratch
	encoder *reconcile.Encoder
	merger  merger
	fence   connectors.Fence
	// tried says that a claim has been attempted. Only the first may outbid another writer, and none in a fleet.
	tried bool
	// writtenAt and resyncedAt are when the last of each began.
	writtenAt, resyncedAt time.Time
	pauses                *backoff.ExponentialBackOff
	// progressed says that the sink has worked since its last error.
	progressed bool
}

// deliver feeds a sink until the task has drained. ctx bounds the writes, and reading whatever
// is not worth finishing once the task is ending. An error is a reason to end the task.
func (t *Task) deliver(ctx, reading context.Context, box *outbox) error {
	c := &courier{
		task: t, box: box, scratch: t.store.Scratch(), encoder: reconcile.NewEncoder(box.Sink.Sink, box.Layout),
		fence: cmp.Or(t.config.Fence, connectors.Fence(time.Now().UnixMicro())), tried: t.config.Fence != 0,
	}
	c.merger = merger{box: box, scratch: c.scratch, encoder: c.encoder}
	c.pauses = newBackOff()
	for reading.Err() == nil {
		turn, err := c.awaitTurn(reading)
		if err != nil {
			return nil
		}
		err = c.serve(ctx, turn)
		halted := turn.Err() != nil
		if c.endTurn(); !halted {
			return c.stop(err)
		}
	}
	return nil
}

// serve follows the view, through every error that may pass, until turn ends.
func (c *courier) serve(ctx, turn context.Context) error {
	t, box := c.task, c.box
	for {
		err := c.follow(ctx, turn)
		if turn.Err() != nil {
			return nil
		}
		if c.progressed {
			c.progressed = false
			c.pauses.Reset()
		}
		switch {
		case errors.Is(err, errHeld):
			c.awaitConsent(turn, time.Since(c.resyncedAt))
			continue
		case errors.Is(err, connectors.ErrCursorMoved):
		case connectors.IsRetry(err) || errors.As(err, new(*connectors.SetupError)) || connectors.FailureOf(err) == status.DiskFull:
			t.shared.update(func() {
				if fail(&box.report.Condition, status.Retrying, err) {
					t.config.Log.Warn("sink is failing; retrying", "sink", box.Name, "error", err)
				}
			})
		default:
			return err
		}
		select {
		case <-time.After(c.pauses.NextBackOff()):
		case <-turn.Done():
			return nil
		}
	}
}

// stop gives the sink up. The task goes on for the others, unless another process has replaced
// it, or its streams wait for this sink's cursor.
func (c *courier) stop(err error) error {
	t, others := c.task, false
	t.shared.update(func() {
		fail(&c.box.report.Condition, status.Stopped, err)
		others = !c.box.mark.Unplaced && slices.ContainsFunc(t.boxes, func(box *outbox) bool { return box.report.State != status.Stopped })
	})
	if others && !errors.As(err, new(*connectors.FencedError)) {
		t.config.Log.Error("sink has stopped", "sink", c.box.Name, "error", err)
		return nil
	}
	return fmt.Errorf("sink %s: %w", c.box.Name, err)
}

func (c *courier) claim(ctx context.Context) (connectors.Cursor, error) {
	c.noteWaiting(true)
	defer c.noteWaiting(false)
	cursor, err := c.box.Sink.Sink.Claim(ctx, c.fence)
	var fenced *connectors.FencedError
	if errors.As(err, &fenced) && !c.tried {
		// The last writer's clock was ahead of ours.
		c.fence = fenced.By + 1
		cursor, err = c.box.Sink.Sink.Claim(ctx, c.fence)
	}
	c.tried = true
	return cursor, err
}

func (c *courier) noteWaiting(waiting bool) { c.task.shared.look(func() { c.box.waited.set(waiting) }) }

// arrive claims the sink. Streams wait for the first attempt, in case the state is a backup's.
// They wait for one that succeeds only if the state is new.
func (c *courier) arrive(ctx context.Context) (connectors.Cursor, error) {
	t, box := c.task, c.box
	cursor, err := c.claim(ctx)
	var awaited bool
	t.shared.look(func() { awaited = box.View.Forgets && (box.mark.Unplaced || !box.tried) })
	if awaited && err == nil {
		err = c.ask(ctx, func() error { return t.place(box, cursor) })
	}
	t.shared.update(func() { box.tried = true })
	return cursor, err
}

// ask is Task.ask for a sink, which is not at fault if the state fails: the task is then ending.
func (c *courier) ask(ctx context.Context, errand func() error) error {
	if err := c.task.ask(ctx, errand); err != nil {
		<-ctx.Done()
		return ctx.Err()
	}
	return nil
}

func (c *courier) markLive() {
	c.task.shared.look(func() {
		if c.box.report.Error != "" {
			c.task.config.Log.Info("sink is back", "sink", c.box.Name)
		}
		c.box.report.Condition = status.Condition{State: status.Live}
	})
}

// follow claims the sink and keeps it up to date until an error, or until the task has drained.
// reading ends first in that case, and when the sink is halted.
func (c *courier) follow(ctx, reading context.Context) error {
	t, box := c.task, c.box
	cursor, err := c.arrive(reading)
	if err != nil {
		return err
	}
	claimedAt := time.Now()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		var last, ticket uint64
		var follows, hurry, crowded, draining, halted, asked bool
		changed := t.shared.look(func() {
			if follows = t.follows(box, cursor); follows {
				box.seenAt(cursor, cursor.Epoch)
			}
			last, ticket, draining = box.last, box.asked, t.shared.draining
			halted, asked = box.levers.interrupted, box.levers.resyncAsked > box.levers.resyncAnswered
			hurry = ticket > box.answered || draining || asked
			crowded = box.report.BacklogBytes > t.config.OutboxLimit/2
		})
		if halted {
			return errHalted
		}
		if !follows {
			if cursor, err = c.resync(reading, cursor); err != nil {
				return err
			}
			continue
		}
		due := c.writtenAt.Add(box.traits.Interval)
		if hurry || crowded || !time.Now().Before(due) {
			for cursor.Epoch < last {
				if cursor, err = c.write(ctx, cursor, last); err != nil {
					return err
				}
				if err := c.checkHalt(); err != nil {
					return err
				}
				claimedAt = time.Now()
			}
		}
		if draining {
			return nil
		}
		if asked && reading.Err() == nil {
			if cursor, err = c.resync(reading, cursor); err != nil {
				return err
			}
			continue
		}
		if hurry || !time.Now().Before(probeAfter(claimedAt)) {
			stored, err := c.claim(ctx)
			if err != nil {
				return err
			}
			if !stored.Same(cursor) {
				return connectors.ErrCursorMoved
			}
			claimedAt, c.progressed = time.Now(), true
			t.shared.update(func() { box.answered = ticket })
		}
		c.markLive()
		pause := time.Until(probeAfter(claimedAt))
		if cursor.Epoch < last {
			pause = min(pause, time.Until(due))
		}
		timer.Reset(pause)
		select {
		case <-changed:
		case <-timer.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// write delivers some of the epochs up to last, and returns the sink's new cursor.
func (c *courier) write(ctx context.Context, from connectors.Cursor, last uint64) (to connectors.Cursor, err error) {
	t, box := c.task, c.box
	release, err := takeTurn(ctx, box.hugeUntil.Load() > from.Epoch)
	if err != nil {
		return from, err
	}
	defer release()
	defer func() { err = errors.Join(err, c.scratch.Reset()) }()
	// An outbox that is dropped while it is being read may have given only part of itself.
	whole := func() (err error) {
		t.shared.look(func() {
			if !t.follows(box, from) {
				err = connectors.ErrCursorMoved
			}
		})
		return err
	}
	if to, err = box.reach(from.Epoch, last); err == nil {
		err = whole()
	}
	if err != nil {
		return from, err
	}
	// An epoch sealed by an earlier run is as much part of this one's history.
	to.History = t.epochs.history
	var size, count int
	records := c.encoder.Stream(func() (err error) {
		if size, err = box.each(from.Epoch, to.Epoch, func(r record) error { count++; return c.merger.add(r) }); err == nil {
			err = whole()
		}
		if err != nil {
			return err
		}
		return c.merger.drain(box.traits.Before)
	})
	if err := c.apply(ctx, records, from, to); err != nil {
		return from, err
	}
	t.shared.update(func() {
		box.report.BacklogBytes, box.queued = max(box.report.BacklogBytes-int64(size), 0), max(box.queued-int64(count), 0)
		box.seenAt(to, to.Epoch)
	})
	return to, nil
}

func (c *courier) apply(ctx context.Context, records reconcile.Records, from, to connectors.Cursor) error {
	t, box, started := c.task, c.box, time.Now()
	counted := func(yield func(connectors.Chunk, error) bool) {
		// The time that it takes to make the records is not the sink's.
		c.noteWaiting(false)
		defer c.noteWaiting(true)
		for chunk, err := range records {
			t.shared.look(func() {
				box.report.Records += int64(len(chunk))
				box.waited.set(true)
			})
			if !yield(chunk, err) {
				return
			}
			c.noteWaiting(false)
			killpoint.Reach("mid-sink-write", box.Name)
		}
	}
	killpoint.Reach("before-sink-commit", box.Name)
	c.noteWaiting(true)
	err := box.Sink.Sink.Apply(ctx, counted, from, to)
	if c.noteWaiting(false); err != nil {
		return err
	}
	killpoint.Reach("after-sink-commit", box.Name)
	c.writtenAt, c.progressed = started, true
	t.shared.look(func() { box.report.Writes++ })
	c.markLive()
	return nil
}
