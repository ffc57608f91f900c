package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"millrace/connectors"
	"millrace/internal/status"
	"millrace/workers/reconcile"
)

// errHeld ends a resync that would delete too much, before it has written a row.
var errHeld = errors.New("the resync waits for consent")

// A resync that waits is tried again by itself, in case the source has its rows back: after
// leastHold, or after holdFactor times as long as the comparison took.
const (
	leastHold  = time.Minute
	holdFactor = 20
)

// admit lets a resync write, or else holds it. ticket is the last Wait's from before it began.
func (c *courier) admit(tally reconcile.Tally, ticket uint64) (err error) {
	t, l := c.task, &c.box.levers
	t.shared.update(func() {
		if l.consent || !c.box.MaxDelete.PassedBy(tally) {
			l.held = nil
			return
		}
		held := &status.Held{Deletes: tally.Deleted, Rows: tally.Held, Since: time.Now()}
		if l.held != nil {
			held.Since = l.held.Since
		} else {
			t.config.Log.Warn(fmt.Sprintf("the sink's resync %s, and waits for `millrace resume --allow-deletes`", held), "sink", c.box.Name)
		}
		l.held, l.tally, l.refused, err = held, tally, ticket, errHeld
		c.box.report.Condition = status.Condition{State: status.Syncing}
	})
	return err
}

// awaitConsent returns once a resync that waits is worth trying again, or ctx ends.
func (c *courier) awaitConsent(ctx context.Context, took time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, max(leastHold, holdFactor*took))
	defer cancel()
	box, l := c.box, &c.box.levers
	// Its only errors are the ends of ctx and of the task.
	_ = c.task.shared.await(ctx, func() (bool, error) {
		return l.consent || box.asked > l.refused || l.resyncAsked > l.resyncAnswered, nil
	})
}

// incomparable says why a sink cannot be compared with its view, if it cannot. It needs the shared lock.
func (o *outbox) incomparable() string {
	switch {
	case o.levers.removed:
		return "it has been removed"
	case o.View.Forgets:
		return "the state does not keep all rows of its view, so the sink is their only copy"
	}
	return ""
}

// unfit is incomparable, and also covers a sink that cannot be written to.
func (o *outbox) unfit() string {
	switch why := o.incomparable(); {
	case why != "":
		return why
	case o.report.State == status.Stopped:
		return "it has stopped: " + o.report.Error
	case o.levers.halted():
		return "it is paused"
	}
	return ""
}

// Resync copies the wanted sinks' tables again, compares the sinks with their views, and writes the
// differences. It returns once each has done so, waits for consent, or is skipped.
func (t *Task) Resync(ctx context.Context, wanted func(sink string) bool) ([]Outcome, error) {
	boxes := t.chosen(wanted)
	tickets, skipped := make([]uint64, len(boxes)), make([]string, len(boxes))
	t.shared.update(func() {
		for i, box := range boxes {
			if skipped[i] = box.unfit(); skipped[i] == "" {
				box.levers.resyncAsked++
				tickets[i] = box.levers.resyncAsked
				t.askForCopies(box)
			}
		}
	})
	tallies := make([]*reconcile.Tally, len(boxes))
	err := t.shared.await(ctx, func() (bool, error) {
		done := true
		for i, box := range boxes {
			switch {
			case skipped[i] != "" || tallies[i] != nil:
			case box.levers.resyncAnswered >= tickets[i]:
				tallies[i] = new(box.levers.tally)
			default:
				skipped[i] = box.unfit()
				done = done && skipped[i] != ""
			}
		}
		return done, nil
	})
	if err != nil {
		return nil, err
	}
	outcomes := t.outcomes(boxes)
	for i := range outcomes {
		outcomes[i].Tally, outcomes[i].Skipped = tallies[i], skipped[i]
	}
	return outcomes, nil
}

// Rehearse counts what a resync of a sink would do, and changes nothing. sides is given the sink
// and the state's rows for it, and returns what to compare.
func (t *Task) Rehearse(ctx context.Context, sink string, sides func(reconcile.Target, reconcile.Rows) (reconcile.Target, reconcile.Rows)) (_ Outcome, err error) {
	boxes := t.chosen(func(name string) bool { return name == sink })
	box, outcome := boxes[0], t.outcomes(boxes)[0]
	if t.shared.look(func() { outcome.Skipped = box.incomparable() }); outcome.Skipped != "" {
		return outcome, nil
	}
	// What is merely on its way is no difference.
	if outcome.State == status.Live {
		err = t.Wait(ctx, func(name string) bool { return name == sink })
	}
	var frozen frozenView
	if err == nil {
		frozen, err = t.glimpse(ctx, box)
	}
	if frozen.sets != nil {
		defer func() { err = errors.Join(err, frozen.sets.Close()) }()
	}
	if err != nil {
		return outcome, err
	}
	target, rows := sides(box.Target, frozen.rows(ctx, box.View))
	tally, err := reconcile.Resync(ctx, target, rows, frozen.partial || box.Layout.Append, t.store, func(_ reconcile.Tally, records reconcile.Records) error {
		for _, err := range records {
			if err != nil {
				return err
			}
		}
		return nil
	})
	if outcome.Tally, outcome.Held = &tally, nil; box.MaxDelete.PassedBy(tally) {
		outcome.Held = &status.Held{Deletes: tally.Deleted, Rows: tally.Held, Since: time.Now()}
	}
	return outcome, err
}

// glimpse is freeze for a reader that leaves the outbox alone.
func (t *Task) glimpse(ctx context.Context, box *outbox) (frozen frozenView, err error) {
	if err := t.awaitHeads(ctx, box.streams, func() error { return nil }); err != nil {
		return frozen, err
	}
	err = t.ask(ctx, func() (err error) {
		if frozen.sets, err = t.store.Freeze(); err != nil {
			return err
		}
		frozen.partial = box.partial()
		return t.commit()
	})
	return frozen, err
}

// Witness completes a verification of a sink, whose view does not forget, with the state in place of the source.
func (t *Task) Witness(ctx context.Context, sink string, v reconcile.Verification) (reconcile.Verification, error) {
	box := t.chosen(func(name string) bool { return name == sink })[0]
	v.Head = func() (head connectors.Position, _ error) {
		t.shared.look(func() { head = connectors.Position(strconv.FormatUint(box.last, 10)) })
		return head, nil
	}
	v.Rows = func(yield func([]byte, int64) error) error {
		frozen, err := t.glimpse(ctx, box)
		if err == nil {
			err = frozen.rows(ctx, box.View)(yield)
		}
		if frozen.sets != nil {
			err = errors.Join(err, frozen.sets.Close())
		}
		return err
	}
	err := t.ask(ctx, func() error {
		v.Spares = box.partial() || box.Layout.Append
		return nil
	})
	return v, err
}
