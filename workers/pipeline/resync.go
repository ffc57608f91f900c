package pipeline

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/internal/status"
	"millrace/workers/reconcile"
)

// frozenView is the state at one epoch, after which the asking sink's outbox has everything.
type frozenView struct {
	// sets is nil where the view is not to be evaluated.
	sets   *state.Frozen
	cursor connectors.Cursor
	// partial says that a log was not read from its first record, and the view might still have rows from those.
	partial bool
	// For a view that forgets, the sink lacks the epochs after one up to last, and unless located, more.
	after, last uint64
	located     bool
}

func (t *Task) freeze(box *outbox, found connectors.Cursor) (frozen frozenView, err error) {
	if err := t.seal(); err != nil {
		return frozen, err
	}
	if box.View.Forgets {
		if frozen.after, frozen.located, err = t.locate(box, found); err != nil {
			return frozen, err
		}
		if !frozen.located {
			found = connectors.Cursor{}
		}
		t.shared.look(func() { box.holds, box.delivered = found, frozen.after })
	} else {
		box.next.Floor = t.epochs.current
	}
	frozen.cursor, frozen.last = t.cursorNow(box), box.sealed
	frozen.cursor.Plan = box.plan
	frozen.partial = box.partial()
	// A sink that has all that these streams gave can learn nothing from the state, whose oldest
	// windows may lack records that the sink has counted.
	knowsBetter := frozen.partial && found.Plan == box.plan && len(box.streams) == len(box.feeds)
	if !box.View.Forgets || !box.View.Append && !knowsBetter {
		if frozen.sets, err = t.store.Freeze(); err != nil {
			return frozen, err
		}
	}
	return frozen, t.commit()
}

// partial is frozenView's. It is for the state's goroutine.
func (o *outbox) partial() bool {
	return slices.ContainsFunc(o.feeds, func(f *feed) bool {
		// Nothing would ever delete a spared row of a stream whose rows age out.
		return f.mark.Partial && (o.View.Forgets || f.report.Exchange || slices.Contains(o.View.Lasting, f.name))
	})
}

// resync brings a sink into our history, whatever it holds, and returns its new cursor.
func (c *courier) resync(ctx context.Context, found connectors.Cursor) (_ connectors.Cursor, err error) {
	t, box := c.task, c.box
	var asked, waited uint64
	t.shared.update(func() {
		asked, waited = box.levers.resyncAsked, box.asked
		box.owe(time.Now())
		if box.report.Error == "" {
			box.report.State = status.Syncing
		}
	})
	if err := c.awaitView(ctx); err != nil {
		return found, err
	}
	var frozen frozenView
	err = c.ask(ctx, func() (err error) {
		frozen, err = t.freeze(box, found)
		return err
	})
	if frozen.sets != nil {
		defer func() { err = errors.Join(err, frozen.sets.Close()) }()
	}
	if err != nil {
		return found, err
	}
	release, err := takeTurn(ctx, frozen.sets != nil && frozen.sets.HoldsHuge())
	if err != nil {
		return found, err
	}
	defer release()
	if frozen.sets == nil && frozen.after < frozen.last {
		// With only the outbox to give, the first write need be no larger than the next.
		if frozen.cursor, err = box.reach(frozen.after, frozen.last); err != nil {
			return found, err
		}
		frozen.cursor.History = t.epochs.history
	}
	var before, written int64
	t.shared.look(func() { before = box.report.Records })
	var tally reconcile.Tally
	if c.resyncedAt = time.Now(); box.View.Forgets {
		err = c.carryOn(ctx, found, frozen)
	} else {
		tally, err = c.compare(ctx, found, frozen, waited)
	}
	if errors.Is(err, errHeld) {
		t.shared.update(func() { box.levers.resyncAnswered = asked })
	}
	if err != nil {
		return found, err
	}
	t.shared.update(func() {
		box.levers.resyncAnswered, box.levers.tally, box.levers.consent = asked, tally, false
		box.seenAt(frozen.cursor, frozen.cursor.Epoch)
		written, box.owedSince, box.dropped = box.report.Records-before, time.Time{}, 0
		box.report.Resyncs++
	})
	t.config.Log.Info("sink holds its view", "sink", box.Name, "written", written, "took", time.Since(c.resyncedAt).Round(time.Millisecond))
	return frozen.cursor, nil
}

// awaitView returns once the view is as far on as the sink may be. Streams are not copied first,
// so a new state that was compared at once would empty the sink, and one from a checkpoint would take it back in time.
func (c *courier) awaitView(ctx context.Context) error {
	t, box := c.task, c.box
	if box.View.Forgets {
		return t.shared.await(ctx, func() (bool, error) {
			begun := !slices.ContainsFunc(box.streams, func(f *feed) bool { return f.stored == "" })
			return t.shared.live && !box.mark.Muted && begun, nil
		})
	}
	var behind []*feed
	t.shared.look(func() {
		behind = slices.DeleteFunc(slices.Clone(box.feeds), func(f *feed) bool { return !f.stream && !f.report.Exchange && (f.level || t.config.Fence == 0) })
	})
	if err := t.awaitHeads(ctx, behind, func() error { return nil }); err != nil {
		// The fault is a source's, which says for itself whether it must stop.
		return connectors.Retry(err)
	}
	return t.shared.await(ctx, func() (bool, error) {
		return !slices.ContainsFunc(box.feeds, func(f *feed) bool { return f.recopying }), nil
	})
}

func (frozen frozenView) rows(ctx context.Context, view *plan.View) reconcile.Rows {
	return func(yield func([]byte, int64) error) error {
		if frozen.sets == nil {
			return nil
		}
		return engine.Evaluate(view, frozen.sets, func(packed []byte, weight int64) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return yield(packed, weight)
		})
	}
}

// compare makes the sink equal to a view that the state holds whole. ticket is for admit.
func (c *courier) compare(ctx context.Context, found connectors.Cursor, frozen frozenView, ticket uint64) (reconcile.Tally, error) {
	box, log, unknown := c.box, c.task.config.Log, connectors.Cursor{}
	if !found.Same(unknown) {
		log.Info("comparing the sink with its view", "sink", box.Name)
		// A resync that breaks off, or is held, must not leave the old cursor vouching for the rows.
		if err := box.Sink.Sink.Apply(ctx, func(func(connectors.Chunk, error) bool) {}, found, unknown); err != nil {
			return reconcile.Tally{}, err
		}
	}
	tally, err := reconcile.Resync(ctx, box.Target, frozen.rows(ctx, box.View), frozen.partial || box.Layout.Append, c.task.store,
		func(tally reconcile.Tally, records reconcile.Records) error {
			if err := c.admit(tally, ticket); err != nil {
				return err
			}
			return c.apply(ctx, records, unknown, frozen.cursor)
		})
	if tally.Spared > 0 {
		log.Warn("the sink keeps rows that the view lacks, since they may come from records that a topic no longer has. "+
			"To be rid of them, stop, empty the sink, and run again", "sink", box.Name, "rows", tally.Spared)
	}
	return tally, err
}

// carryOn gives the sink of a view that forgets its whole outbox, and the rows that the state
// still has. The old cursor stays until the end, as it alone says what the sink holds.
func (c *courier) carryOn(ctx context.Context, found connectors.Cursor, frozen frozenView) (err error) {
	t, box, empty := c.task, c.box, found.Same(connectors.Cursor{})
	keyed := box.Layout.Keyed()
	switch {
	case frozen.located:
	case keyed || empty || box.View.Append && t.ours(found):
		t.config.Log.Warn("the sink is not as it was left, and the state no longer has what it may have lost; it goes on from here. "+
			"To fill it from what the topics still have, stop, empty it, and run with --resnapshot", "sink", box.Name)
	default:
		return errors.New("it was written by another run, as when the state folder is restored from a backup, and this one has read past what it holds; " +
			"run with --resnapshot to go on from the offsets stored in it")
	}
	defer func() { err = errors.Join(err, c.scratch.Reset()) }()
	write := func(records reconcile.Records) error { return c.apply(ctx, records, found, frozen.cursor) }
	if !keyed && !box.View.Append && empty {
		// An adopted sink may have some of them.
		_, err := reconcile.Resync(ctx, box.Target, c.knownRows(ctx, frozen), true, t.store,
			func(_ reconcile.Tally, records reconcile.Records) error { return write(records) })
		return err
	}
	records := c.encoder.Stream(func() error {
		if _, err := box.each(frozen.after, frozen.cursor.Epoch, c.merger.add); err != nil {
			return err
		}
		if keyed {
			if err := box.Widened(frozen.rows(ctx, box.View))(c.addKeyed); err != nil {
				return err
			}
		}
		return c.merger.drain(false)
	})
	if keyed && box.traits.Before && !box.View.Append {
		return reconcile.Amend(ctx, box.Target, records, t.store.Scratch(), write)
	}
	return write(records)
}

func (c *courier) addKeyed(packed []byte, _ int64) error {
	fields := make([][]byte, len(c.box.Layout.Columns))
	row.Split(fields, packed)
	return c.merger.add(record{weight: 1, key: c.box.appendKey(nil, fields), packed: packed})
}

// knownRows yields each row of a bag that the outbox adds or the state has, counting once those
// that both know of. What the outbox takes away an empty sink does not have.
func (c *courier) knownRows(ctx context.Context, frozen frozenView) reconcile.Rows {
	fromOutbox, fromState := []byte{0}, []byte{1}
	return func(yield func([]byte, int64) error) error {
		_, err := c.box.each(frozen.after, frozen.cursor.Epoch, func(r record) error {
			c.scratch.Add(r.packed, fromOutbox, r.weight)
			return nil
		})
		if err == nil {
			err = frozen.rows(ctx, c.box.View)(func(packed []byte, weight int64) error {
				c.scratch.Add(packed, fromState, weight)
				return nil
			})
		}
		if err != nil {
			return err
		}
		var previous []byte
		var given int64
		return c.scratch.Drain(func(item []byte, weight int64) error {
			packed := item[:len(item)-1]
			if !bytes.Equal(packed, previous) {
				previous, given = append(previous[:0], packed...), 0
			}
			if weight -= given; weight <= 0 {
				return nil
			}
			given += weight
			return yield(packed, weight)
		})
	}
}
