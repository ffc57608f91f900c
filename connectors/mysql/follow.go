package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

const (
	// maxPatience is the longest that a backlog's batch waits for the next bytes.
	maxPatience = 20 * time.Millisecond
	// maxHold is the longest that anything waits for its batch to fill, and the least time
	// between batches that hold no change.
	maxHold = 100 * time.Millisecond
)

// input is the connection beneath a binlog.Reader.
type input interface {
	Buffered() bool
	Await(patience time.Duration) (bool, error)
	relayed() bool
	// level reports whether the server had no more to send, and how long ago that was.
	level() (age time.Duration, level bool)
}

func (*session) relayed() bool                { return false }
func (*session) level() (time.Duration, bool) { return 0, true }

// follower turns one connection's log into batches.
type follower struct {
	*reading
	input  input
	log    *binlog.Reader
	server string
	now    func() time.Time
	// head is where the log ended when the server's time was headTime.
	head     binlog.Point
	headTime time.Time
	pastHead bool
	// relaySoughtAt is when the journal last lacked the position.
	relaySoughtAt time.Time

	// due says that there is news, if only of the position, and dueSince when that was first noticed.
	due                bool
	dueSince, lastEmit time.Time
	// through is the server's time, in microseconds, up to which commits are complete in the batch or emitted.
	through int64
	// idle says that the last event was a heartbeat.
	idle   bool
	packed []byte
	cells  [][]byte
}

// follow reads the log until something fails.
func (r *reading) follow(ctx context.Context) error {
	var f *follower
	var start *relayStart
	err := r.source.withOwn(ctx, func(conn *session) (err error) {
		if f, err = r.newFollower(ctx, conn); err == nil {
			start, err = r.findRelay(ctx, conn)
		}
		if err != nil || start != nil {
			return err
		}
		if f.log, err = conn.dump(r.serverID, r.at.Point, r.at.gtids, r.watch.number); err != nil {
			return err
		}
		f.input, f.relaySoughtAt = conn, time.Now()
		return conn.explainDump(f.drain(ctx))
	})
	if err != nil || start == nil {
		return err
	}
	fetching, stop := context.WithCancel(ctx)
	defer stop()
	in := r.openRelay(fetching, start, f.server)
	f.input, f.log = in, in.log
	return r.source.explain(ctx, explainLog(f.drain(ctx)))
}

func (r *reading) newFollower(ctx context.Context, conn *session) (*follower, error) {
	now, err := conn.clock()
	if err != nil {
		return nil, err
	}
	f := &follower{reading: r, server: conn.server, now: now, headTime: now()}
	status, err := r.admit(ctx, conn)
	if err != nil || !r.at.started() {
		return nil, cmp.Or(err, errReadAgain)
	}
	if r.goal.File == "" || slices.ContainsFunc(r.at.Copy, func(c tableCopy) bool { return !c.Exact && !c.Pinned }) {
		r.goal = status.end
	}
	if f.head = status.end; !r.txn.emitted || !r.txn.open {
		r.counted = r.at.Point
	}
	return f, nil
}

// drain runs until something fails, and emits what came before that.
func (f *follower) drain(ctx context.Context) error {
	defer f.log.Close()
	err := f.run(ctx)
	if isFinal(err) || ctx.Err() != nil {
		return err
	}
	// Whatever went wrong, the transactions before it are sound.
	if f.due {
		err = cmp.Or(f.flush(false), err)
	}
	f.interrupt()
	return err
}

func (f *follower) run(ctx context.Context) error {
	for {
		if f.due && f.at.exact() && !f.log.Ready() && !f.input.Buffered() {
			if err := f.lull(); err != nil {
				return err
			}
		}
		step, err := f.log.Next()
		if err != nil {
			return err
		}
		if f.idle = step.Kind == binlog.Idle; step.Kind != binlog.Other {
			if err := f.apply(ctx, step); err != nil {
				return err
			}
		}
		if !f.log.Open && f.log.Created != 0 {
			if err := f.arrive(); err != nil {
				return err
			}
			if f.at.exact() && !f.txn.open && f.relayIsBack(ctx) {
				return errReadAgain
			}
		}
	}
}

// arrive moves the position to where the log now is, between two transactions.
func (f *follower) arrive() error {
	at, log := f.at, f.log
	if at.File == log.At.File && at.Created != 0 && at.Created != log.Created {
		return lost(fmt.Sprintf("the server's %s is not the file of that name that we were reading: its binary log was reset", at.File), "")
	}
	if f.txn.open || log.At.Before(at.Point) {
		return nil
	}
	if !f.pastHead && !log.At.Before(f.head) {
		f.pastHead, f.through = true, max(f.through, f.headTime.UnixMicro())
	}
	// Until a new server's log has passed all that we may have had from the old one, only GTIDs say where we are.
	if at.File != "" || f.pastHead {
		at.Server, at.Point, at.Created = f.server, log.At, log.Created
	}
	f.due = true
	switch {
	case !at.exact() && !log.At.Before(f.goal):
		return f.conclude()
	case at.exact() && len(f.request.Again) > 0:
		if tables, asked := receiveNow(f.request.Again); asked {
			return f.copyAgain("a resync was asked for", tables)
		}
	case len(f.stops) > 0 && at.covers(f.stops[0]):
		f.stops = slices.DeleteFunc(f.stops, at.covers)
		return f.flush(false)
	case f.batch.full():
		return f.flush(false)
	}
	return nil
}

// lull runs when there is news and the next event has not arrived. Waiting for it adds at most
// a tenth to the lag that the news already has: nothing to a fresh commit, and enough for a
// backlog to fill its batches.
func (f *follower) lull() error {
	now := f.now()
	if f.dueSince.IsZero() {
		f.dueSince = now
	}
	if now.Sub(f.dueSince) > maxHold {
		return f.flush(false)
	}
	patience := min(now.Sub(time.UnixMicro(f.through))/10, maxPatience)
	if len(f.batch.ends) == 0 {
		patience = max(patience, maxHold-now.Sub(f.lastEmit))
	}
	// Timers are no finer than this.
	if patience >= time.Millisecond {
		if more, err := f.input.Await(patience); more || err != nil {
			return err
		}
	}
	age, level := f.input.level()
	caughtUp := level && f.pastHead && !f.log.Open
	if caughtUp && f.idle {
		f.through = max(f.through, now.Add(-age).UnixMicro())
	}
	return f.flush(caughtUp)
}

// flush emits the complete transactions, with their position.
func (f *follower) flush(caughtUp bool) error {
	batch := f.batch.take(f.batch.complete)
	if batch.CaughtUp, batch.Position = caughtUp, f.resumable(); caughtUp {
		f.rounds = 0
	}
	f.due, f.dueSince, f.lastEmit = false, time.Time{}, f.now()
	return f.send(batch)
}

// makeRoom emits a full batch in the middle of a transaction, splitting that only if it fills one alone.
func (f *follower) makeRoom() error {
	if f.due {
		if err := f.flush(false); err != nil || !f.batch.full() {
			return err
		}
	}
	f.txn.emitted = true
	batch := f.batch.take(f.batch.all())
	batch.Oldest = time.UnixMicro(f.txn.committed)
	return f.send(batch)
}

func (f *follower) send(batch *connectors.Batch) error {
	if !f.at.exact() {
		batch.Mode, batch.Ends = connectors.Overlay, nil
	} else if f.through != 0 {
		batch.Through = time.UnixMicro(f.through)
	}
	batch.LogBytes = f.uncounted()
	return f.emit(batch)
}
