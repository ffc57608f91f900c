package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/status"
	"millrace/workers/reconcile"
)

// levers is what people have asked of one sink, and how far its courier has come with that. It is shared.
type levers struct {
	pausedSince time.Time
	removed     bool
	// erasers counts the calls that are deleting its data.
	erasers int
	// interrupt is set during the courier's turn at the sink, and ends all but an ordinary write.
	// interrupted says that the turn must end, even if the sink has been resumed since.
	interrupt   context.CancelFunc
	interrupted bool
	// holdsUp says that its view's topics are not read until it is back.
	holdsUp bool

	// A resync takes a ticket from resyncAsked. Once resyncAnswered reaches it, tally counts its rows.
	resyncAsked, resyncAnswered uint64
	tally                       reconcile.Tally
	// held is set while a resync waits for consent, which lasts until one has ended. The Waits up to
	// the ticket refused began before it was last found to delete too much.
	held    *status.Held
	consent bool
	refused uint64

	verified status.Verification
}

func (l *levers) halted() bool { return l.removed || l.erasers > 0 || !l.pausedSince.IsZero() }

// Outcome is what a lever did to one sink.
type Outcome struct {
	Sink string `json:"sink"`
	// Task is set in a fleet, where a sink may have an outcome from each shard.
	Task  string       `json:"task,omitempty"`
	State status.State `json:"state,omitempty"`
	// Skipped says why it did nothing.
	Skipped string `json:"skipped,omitempty"`
	// Tally is a resync's. Held says that it waits for consent, or in a dry run that it would.
	Tally *reconcile.Tally `json:"rows,omitempty"`
	Held  *status.Held     `json:"held,omitempty"`
	// Data names what a removal deletes, or leaves.
	Data string `json:"data,omitempty"`
}

func (t *Task) covered(target string) []*outbox {
	boxes := t.chosen(func(sink string) bool { return Covers(target, sink) })
	return slices.DeleteFunc(boxes, func(box *outbox) bool { return box.Exchange })
}

func (t *Task) chosen(wanted func(sink string) bool) []*outbox {
	return slices.DeleteFunc(slices.Clone(t.boxes), func(box *outbox) bool { return !wanted(box.Name) })
}

func (t *Task) outcomes(boxes []*outbox) (outcomes []Outcome) {
	t.shared.look(func() {
		for _, box := range boxes {
			sink := box.report
			box.showLevers(&sink)
			outcomes = append(outcomes, Outcome{Sink: box.Name, State: sink.State, Held: sink.Held})
		}
	})
	return outcomes
}

// showLevers completes a sink's description. It needs the shared lock.
func (o *outbox) showLevers(sink *status.Sink) {
	l := &o.levers
	if l.removed {
		sink.Condition = status.Condition{State: status.Removed}
		return
	}
	if sink.PausedSince, sink.Held = l.pausedSince, l.held; o.VerifyEvery > 0 {
		sink.Verification = new(l.verified)
	}
	if sink.State != status.Stopped && (l.halted() || l.held != nil && sink.Error == "") {
		sink.Condition = status.Condition{State: status.Paused}
	}
}

// Pause returns once nothing more is written to the sinks that a target covers. Their output is
// kept, as for a sink that is down.
func (t *Task) Pause(ctx context.Context, target string) ([]Outcome, error) {
	if err := t.order(func(o orders) { o.Paused.set(target, time.Now().UTC()) }); err != nil {
		return nil, err
	}
	t.config.Log.Info("paused", "sink", target)
	boxes := t.covered(target)
	if err := t.awaitHalt(ctx, boxes); err != nil {
		return nil, err
	}
	return t.outcomes(boxes), nil
}

func (t *Task) awaitHalt(ctx context.Context, boxes []*outbox) error {
	return t.shared.await(ctx, func() (bool, error) {
		return !slices.ContainsFunc(boxes, func(box *outbox) bool { return box.levers.halted() && box.levers.interrupt != nil }), nil
	})
}

// Resume undoes Pause, and a Remove of this target or a wider one. With allowDeletes, the resyncs
// that are now waiting go on.
func (t *Task) Resume(target string, allowDeletes bool) ([]Outcome, error) {
	err := t.order(func(o orders) {
		if o.Paused.set(target, time.Time{}); !o.Removed.since(target).IsZero() {
			o.Removed.set(target, time.Time{})
		}
	})
	if err != nil {
		return nil, err
	}
	t.config.Log.Info("resumed", "sink", target)
	boxes := t.covered(target)
	t.shared.update(func() {
		for _, box := range boxes {
			if l := &box.levers; allowDeletes && l.held != nil && !l.removed {
				t.config.Log.Info("the resync's deletes are allowed", "sink", box.Name, "deletes", l.held.Deletes)
				l.held, l.consent = nil, true
			}
		}
	})
	return t.outcomes(boxes), nil
}

// Remove stops writing to the sinks that a target covers, and keeps no output for them. With
// withData it deletes what they own.
func (t *Task) Remove(ctx context.Context, target string, withData bool) ([]Outcome, error) {
	if err := t.order(func(o orders) { o.Removed.set(target, time.Now().UTC()) }); err != nil {
		return nil, err
	}
	t.config.Log.Info("removed", "sink", target, "with_data", withData)
	boxes := t.covered(target)
	// Whoever resumes meanwhile must not start a writer beside the deletion.
	addErasers := func(count int) {
		t.shared.update(func() {
			for _, box := range boxes {
				box.levers.erasers += count
			}
		})
	}
	addErasers(1)
	defer addErasers(-1)
	if err := t.awaitHalt(ctx, boxes); err != nil {
		return nil, err
	}
	var failures []error
	for _, box := range boxes {
		if withData {
			failures = append(failures, box.erase(ctx))
		}
	}
	return t.outcomes(boxes), errors.Join(failures...)
}

func (o *outbox) erase(ctx context.Context) error {
	o.erasing.Lock()
	defer o.erasing.Unlock()
	return o.Erase(ctx)
}

// Erase deletes what the sink owns. Nothing may be writing to it.
func (s Sink) Erase(ctx context.Context) error {
	if err := s.Sink.(connectors.Erasable).Erase(ctx); err != nil {
		return fmt.Errorf("the data of sink %s is not all deleted: %w", s.Name, err)
	}
	return nil
}

// Removed reports whether a target, as a whole, has been removed.
func (t *Task) Removed(target string) bool {
	t.book.Lock()
	defer t.book.Unlock()
	return !t.book.Removed.since(target).IsZero()
}

// awaitTurn returns once the courier may use its sink, with a context that ends when it no longer
// may. endTurn must follow, unless there is an error.
func (c *courier) awaitTurn(reading context.Context) (context.Context, error) {
	t, box := c.task, c.box
	turn, interrupt := context.WithCancel(reading)
	for waited := false; ; waited = true {
		var free, awaited, removed, holdsUp, known bool
		changed := t.shared.look(func() {
			awaited, removed = box.View.Forgets && !box.tried, box.levers.removed && box.mark.Unplaced
			holdsUp, known = box.View.Forgets && (box.mark.Unplaced || t.full(box)), box.levers.holdsUp
			if free = !box.levers.halted(); free {
				if box.levers.interrupt, box.levers.holdsUp = interrupt, false; waited {
					box.report.Condition = status.Condition{State: status.Starting}
				}
			}
		})
		var err error
		switch {
		case free:
			return turn, nil
		case awaited:
			// Streams go on as they do when the first claim fails.
			t.shared.update(func() { box.tried = true })
		case holdsUp != known:
			t.shared.update(func() { box.levers.holdsUp = holdsUp })
		case removed:
			err = c.ask(reading, func() error { return t.place(box, connectors.Cursor{}) })
		default:
			select {
			case <-changed:
			case <-reading.Done():
				err = reading.Err()
			}
		}
		if err != nil {
			interrupt()
			return nil, err
		}
	}
}

func (c *courier) endTurn() {
	c.task.shared.update(func() {
		c.box.levers.interrupt()
		c.box.levers.interrupt, c.box.levers.interrupted = nil, false
	})
}

var errHalted = errors.New("the sink has been paused or removed")

func (c *courier) checkHalt() (err error) {
	c.task.shared.look(func() {
		if c.box.levers.interrupted {
			err = errHalted
		}
	})
	return err
}

// unanswerable says why the sink will not answer the Wait with this ticket until a person acts. It needs the shared lock.
func (t *Task) unanswerable(box *outbox, ticket uint64) error {
	switch l, target := &box.levers, t.config.Name+"/"+box.Name; {
	case l.removed:
	case l.halted():
		return fmt.Errorf("sink %s is paused; `millrace resume %s` lets it go on", box.Name, target)
	case l.held != nil && l.refused >= ticket:
		return fmt.Errorf("the resync of sink %s %s; `millrace resume %s --allow-deletes` lets it go on", box.Name, l.held, target)
	}
	return nil
}

// flushed reports whether each sink has answered its ticket or will not, and then why not. It needs the shared lock.
func (t *Task) flushed(boxes []*outbox, tickets []uint64) (done bool, _ error) {
	var reasons []error
	for i, box := range boxes {
		if box.answered >= tickets[i] || box.levers.removed {
			continue
		}
		reason := t.unanswerable(box, tickets[i])
		if reason == nil {
			return false, stopped(boxes)
		}
		reasons = append(reasons, reason)
	}
	return true, errors.Join(append(reasons, stopped(boxes))...)
}

// stopped says why the sinks, or the streams that they hold up, will not go on by themselves. It needs the shared lock.
func stopped(boxes []*outbox) error {
	for _, box := range boxes {
		switch {
		case box.levers.removed:
		case box.report.State == status.Stopped:
			return fmt.Errorf("sink %s has stopped: %s", box.Name, box.report.Error)
		case box.levers.halted() && box.levers.holdsUp:
			return fmt.Errorf("sink %s is paused, and its topics wait for it; `millrace resume` lets them go on", box.Name)
		}
	}
	return nil
}
