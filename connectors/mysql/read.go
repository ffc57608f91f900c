package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

// reading is the state of one Read, which outlives its connections.
//   - at is past every transaction that has been emitted or is complete in batch, and no other.
//   - Until at is exact, its place in the log was committed before any stored row was read.
type reading struct {
	source   *Source
	request  connectors.ReadRequest
	serverID uint32
	charsets charsets
	// watch was made on that server and version, and is to be made again while outdated.
	preparedOn string
	version    version
	watch      *watchList
	outdated   bool
	notes      connectors.Notes

	at    *position
	batch batcher
	txn   transaction
	// goal is how far the log must be laid over the copy, if that is known.
	goal binlog.Point
	// stops are those of the request that are still to come.
	stops []*position
	// torn says that a kept table has had changes that the others have yet to match, so there is nowhere to resume.
	torn bool
	// counted is how far the log's bytes have been counted into batches.
	counted binlog.Point
	// reviewed is a point in the log of the server reviewedOn whose DDL the request is known to fit.
	reviewed   binlog.Point
	reviewedOn string
	// misfits counts the looks in a row at which a table was not as it was asked for.
	misfits int

	// rounds counts the copies since the log was last caught up with. The last took copyTime, and was made for cause.
	rounds   int
	copyTime time.Duration
	cause    string
	troubled bool
	pause    *backoff.ExponentialBackOff
}

// Read implements connectors.Source.
func (s *Source) Read(ctx context.Context, request connectors.ReadRequest) error {
	r := &reading{source: s, request: request, serverID: s.config.ServerID, pause: backoff.NewExponentialBackOff()}
	r.charsets, r.outdated, r.notes = newCharsets(), true, connectors.Notes{}
	maps.Copy(r.notes, request.Notes)
	r.pause.InitialInterval, r.pause.MaxInterval = 50*time.Millisecond, 5*time.Second
	if r.serverID == 0 {
		// People number their servers from the bottom.
		r.serverID = 1<<31 | rand.Uint32()
	}
	r.at = &position{Copy: make([]tableCopy, len(request.Tables))}
	if request.From != "" {
		var err error
		if r.at, err = parsePosition(request.From); err != nil {
			return lost("the stored position cannot be used: "+err.Error(), "")
		}
	}
	for _, text := range request.Stops {
		stop, err := parsePosition(text)
		if err != nil {
			return fmt.Errorf("a position to stop at cannot be used: %w", err)
		}
		r.stops = append(r.stops, stop)
	}
	for {
		err := r.attempt(ctx)
		if gone, ok := errors.AsType[lostError](err); ok && s.config.SnapshotIfLost {
			r.startOver(gone.cause)
		} else if errors.Is(err, errReadAgain) {
			continue
		} else if isFinal(err) || !connectors.IsRetry(err) {
			return released(err)
		}
		r.report(err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(r.pause.NextBackOff()):
		}
	}
}

// report tells of trouble, or with nil, that any is over.
func (r *reading) report(err error) {
	if err == nil {
		r.pause.Reset()
	}
	if (err != nil || r.troubled) && r.request.Trouble != nil {
		r.request.Trouble(err)
	}
	r.troubled = err != nil
}

func (r *reading) emit(batch *connectors.Batch) error {
	if r.troubled {
		r.report(nil)
	}
	if err := r.request.Emit(batch); err != nil {
		return finalError{err}
	}
	return nil
}

// resumable returns the position, if a Read could go on from it.
func (r *reading) resumable() connectors.Position {
	if r.torn || !r.at.started() {
		return ""
	}
	return r.at.text()
}

// attempt reads until something fails.
func (r *reading) attempt(ctx context.Context) error {
	if r.outdated {
		if err := r.source.with(ctx, func(conn *session) error { return r.prepare(ctx, conn) }); err != nil {
			return err
		}
	}
	// A transaction that is partly emitted must be finished first.
	if r.at.copying() && !r.txn.open || !r.at.started() {
		if err := r.source.config.Commons.inTurn(ctx, r.copyTables); err != nil {
			return err
		}
	}
	return r.follow(ctx)
}

// prepare works out what to watch, and gives up the tables that the position was not reached with in that way.
func (r *reading) prepare(ctx context.Context, conn *session) error {
	catalog := newCatalog(conn)
	watch, err := r.fitted(ctx, catalog)
	if err != nil {
		return err
	}
	first, before := r.watch == nil, *r.at
	r.watch, r.preparedOn, r.version, r.outdated, r.at.Tables = watch, conn.server, conn.version, false, watch.digests
	if r.recallShapes(); !before.started() {
		return nil
	}
	if !before.exact() {
		r.at.Copy = make([]tableCopy, len(watch.digests))
	}
	for i, digest := range watch.digests {
		switch stored := slices.Index(before.Tables, digest); {
		case first && slices.Contains(r.request.Stale, i):
			r.giveUp("the views need more of it than is stored", i)
		case stored < 0:
			r.giveUp("it was read with other foreign keys, or from another version of the server", i)
		case !before.exact():
			r.at.Copy[i] = before.Copy[stored]
		}
	}
	if conn.server == before.Server {
		return nil
	}
	// A replica may have been altered behind the log's back before it was promoted.
	for number, table := range watch.tables {
		t, err := catalog.find(table.name)
		if err != nil {
			return err
		}
		if t != nil && !slices.Equal(t.columnNames(), table.shape.Columns) {
			r.giveUp(fmt.Sprintf("table %s has other columns on the server that took over", table.name), watch.affected(number)...)
		}
	}
	return nil
}

// admit checks that a server's log continues ours. Where only GTIDs can say where, it empties
// the position's place in the log; where the copy must start over, its GTIDs too.
func (r *reading) admit(ctx context.Context, conn *session) (logStatus, error) {
	if r.outdated = conn.server != r.preparedOn || conn.version != r.version; r.outdated {
		r.source.closeIdle()
		return logStatus{}, errReadAgain
	}
	at := r.at
	status, err := conn.logStatus()
	if err == nil {
		err = checkFilters(status, r.watch)
	}
	if err != nil || !at.started() {
		return status, err
	}
	if !at.exact() && !at.Again && at.Server != conn.server {
		// Nothing has been delivered.
		r.startOver("another server took over")
		return status, nil
	}
	byGTID := at.gtids != nil && status.executed != nil
	if byGTID && !status.executed.Contain(at.gtids) {
		// We may have been sent a transaction that is still being committed.
		if _, err = r.source.settle(ctx, conn); err == nil {
			status, err = conn.logStatus()
		}
		if err != nil {
			return status, err
		}
		if status.executed == nil || !status.executed.Contain(at.gtids) {
			return status, lost(fmt.Sprintf("the server lacks transactions that were already read, as after a restore or a failover to a lagging replica: it has %q, and we have %q",
				status.executed, at.gtids), "")
		}
	}
	kept, err := conn.hasLogFile(at.File)
	switch {
	case err != nil:
		return status, err
	case at.Server == conn.server && status.end.Before(at.Point):
		return status, lost(fmt.Sprintf("the server's binary log ends at %s, before our position %s: it was reset or restored", status.end, at.Point), "")
	case at.Server == conn.server && kept:
	case byGTID && at.exact():
		at.Server, at.Point, at.Created = "", binlog.Point{}, 0
	case byGTID && at.Server != conn.server:
		// The copy may hold commits that this server never had, and no position tells.
		r.startOver("another server took over")
	case at.Server == conn.server:
		return status, lost(fmt.Sprintf("our position %s has been purged from the server's binary log", at.Point), "raise binlog_expire_logs_seconds")
	default:
		return status, lost(fmt.Sprintf("the server has changed: its UUID is now %s, and without GTIDs our position means nothing there", conn.server), "")
	}
	return status, nil
}
