package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/killpoint"
	"millrace/workers/dead"
)

// epochs is the bookkeeping of the goroutine that owns the state.
type epochs struct {
	// These are fixed once the task is open.
	history string
	past    []history

	current uint64
	// live says that every table is exact, and every view follows them. Until then, those that were built before still do.
	live bool
	// changes counts those applied since the last commit, and oldest is the first one's commit time.
	changes int
	oldest  time.Time
	// moved says that some position has changed since the last commit, and due that
	// something besides changes is not to wait for a lazy commit.
	moved, due             bool
	committedAt, trimmedAt time.Time
}

const (
	// While input is waiting, a commit is made after so many changes or so much time, whatever the views emit.
	commitChanges = 64 << 10
	busyCommit    = 200 * time.Millisecond
	// lazyCommit spaces the commits that no sink waits for: a snapshot's, and bare positions.
	lazyCommit = time.Second
)

// errand is work for the state's goroutine. An error from it ends the task.
type errand struct {
	run  func() error
	done chan error
}

// ask runs an errand between transactions.
func (t *Task) ask(ctx context.Context, run func() error) error {
	e := errand{run, make(chan error, 1)}
	select {
	case t.errands <- e:
		return <-e.done
	case <-t.processed:
		return t.shared.await(ctx, func() (bool, error) { return false, nil })
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// process applies arrivals until ctx ends or one is an error.
func (t *Task) process(ctx context.Context) error {
	clock := time.NewTimer(untilTick())
	defer clock.Stop()
	if !t.config.Plan.Clocked() {
		clock.Stop()
	}
	for ctx.Err() == nil {
		var errands chan errand
		var ticks <-chan time.Time
		if t.between() {
			errands, ticks = t.errands, clock.C
		}
		var err error
		select {
		case <-ctx.Done():
		case e := <-errands:
			err = e.run()
			e.done <- err
		case <-ticks:
			if err = t.awaitRoom(ctx); err == nil {
				err = t.takeTick()
			}
			clock.Reset(untilTick())
		case in := <-t.intake:
			if in.err != nil {
				return errors.Join(in.err, t.finish())
			}
			if err = t.awaitRoom(ctx); err == nil {
				err = t.take(ctx, in)
			}
		}
		if err != nil {
			return err
		}
	}
	return t.finish()
}

func (t *Task) take(ctx context.Context, in arrival) error {
	release, err := takeTurn(ctx, in.taken != nil)
	if err != nil {
		return errInterrupted
	}
	defer release()
	t.noteArrival(in.feed, in.batch)
	defer t.noteBusy(false)
	if in.taken != nil {
		defer close(in.taken)
	}
	switch err := t.apply(in.feed, in.batch); {
	case errors.As(err, new(*dead.FullError)):
		return errors.Join(err, t.finish())
	case err != nil || !t.between():
		return err
	}
	return t.settle()
}

func (t *Task) takeTick() error {
	t.noteBusy(true)
	defer t.noteBusy(false)
	if err := t.tick(); err != nil {
		return err
	}
	return t.settle()
}

// between reports whether no source is inside a transaction.
func (t *Task) between() bool {
	return !slices.ContainsFunc(t.feeds, func(f *feed) bool { return f.open })
}

// finish commits what is whole. Part of a transaction is left to be read again.
func (t *Task) finish() error {
	if !t.between() {
		return nil
	}
	return t.commit()
}

// settle commits if that is due. An epoch ends as soon as the input runs dry, so it is small
// when the source is quiet and large when it is busy.
func (t *Task) settle() error {
	t.endTransaction()
	e := &t.epochs
	overdue, changed := time.Since(e.committedAt) > lazyCommit, e.changes > 0 || e.due || t.load() > 0
	switch {
	case e.live != t.exact(), !e.live && overdue:
	case (e.live || t.load() > 0) && changed && (len(t.intake) == 0 || e.changes >= commitChanges || time.Since(e.committedAt) > busyCommit):
	case slices.ContainsFunc(t.boxes, (*outbox).atStops), !e.live && t.load() >= epochLoad:
	case t.load() >= epochLoad:
		e.due = true
		return t.seal()
	case overdue && (e.moved || t.trimmable()):
	case !changed:
		t.shared.update(t.publishMarks)
		return nil
	default:
		return nil
	}
	return t.commit()
}

func (t *Task) exact() bool {
	return !slices.ContainsFunc(t.feeds, func(f *feed) bool { return !f.mark.Exact })
}

// seal ends the epoch, moving the views' changes into the outboxes.
func (t *Task) seal() error {
	if t.load() == 0 {
		return nil
	}
	t.epochs.current++
	for _, box := range t.boxes {
		if err := box.seal(epochHeader{t.cursorNow(box), t.epochs.oldest}); err != nil {
			return fmt.Errorf("sink %s: %w", box.Name, err)
		}
	}
	return nil
}

func (t *Task) commit() error {
	e := &t.epochs
	if !e.live && t.exact() {
		if err := t.goLive(); err != nil {
			return err
		}
	}
	if err := t.seal(); err != nil {
		return err
	}
	if err := t.unmute(); err != nil {
		return err
	}
	if err := t.settleHistories(); err != nil {
		return err
	}
	t.raiseFloors()
	meta, err := t.checkpoint()
	if err != nil {
		return err
	}
	crucial := e.live && e.changes > 0
	if crucial {
		killpoint.Reach("before-state-commit")
	}
	if err := t.store.Commit(meta); err != nil {
		return err
	}
	if crucial {
		killpoint.Reach("after-state-commit")
	}
	if t.commits.Add(1); e.changes > 0 || e.due || e.live != t.exact() {
		t.edits.Add(1)
	}
	e.live, e.changes, e.oldest, e.moved, e.due, e.committedAt = t.exact(), 0, time.Time{}, false, false, time.Now()
	t.shared.update(func() {
		t.shared.live, t.shared.loaded, t.shared.epoch = e.live, t.shared.loaded || e.live, e.current
		t.publishMarks()
		for _, f := range t.feeds {
			f.stored, f.report.Dead = f.mark.Position, int64(t.dead.Count(f.name))
			f.swapped, f.recopying = false, f.recopying && (!e.live || len(f.owed) > 0)
		}
		for _, box := range t.boxes {
			box.publish()
		}
	})
	for _, box := range t.boxes {
		if err := box.trim(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Task) publishMarks() {
	for _, f := range t.feeds {
		f.published, f.heard, f.pending = f.mark, time.Time{}, time.Time{}
		f.gauge.published, f.unsealed = f.gauge.applied, 0
		if f.caughtUp {
			f.heard, f.level = f.appliedAt, true
		}
	}
}

func (t *Task) trimmable() (found bool) {
	t.shared.look(func() {
		found = slices.ContainsFunc(t.boxes, func(box *outbox) bool { return box.delivered > box.mark.Floor })
	})
	return found
}

// raiseFloors gives up what sinks have taken, and all of an outbox that has outgrown its limit
// or is suspect, if a resync can make up for it.
func (t *Task) raiseFloors() {
	// Each trim leaves a tombstone that reads must step over, so they are spaced out.
	due := time.Since(t.epochs.trimmedAt) > lazyCommit
	if due {
		t.epochs.trimmedAt = time.Now()
	}
	t.shared.look(func() {
		for _, box := range t.boxes {
			switch {
			case box.levers.removed:
				// No cursor is the same as this base, so none is taken to have all that is dropped.
				box.next.Floor, box.next.Base = t.epochs.current, connectors.Cursor{History: "removed"}
			case !box.View.Forgets && (t.full(box) || box.suspect()):
				if box.owedSince.IsZero() && t.full(box) {
					t.config.Log.Warn("the sink's backlog is past its limit and is dropped; the sink will be compared with its view instead", "sink", box.Name)
				}
				box.owe(box.oldestAfter(max(box.delivered, box.mark.Floor), box.last))
				box.next.Floor = t.epochs.current
			case due && box.holds.History != "" && box.delivered >= box.next.Floor:
				box.next.Floor, box.next.Base = box.delivered, identity(box.holds)
			}
		}
	})
}

// full needs the shared lock.
func (t *Task) full(box *outbox) bool { return box.report.BacklogBytes > t.config.OutboxLimit }
