package mysql

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/statement"
	"millrace/internal/killpoint"
)

// copyTables copies what the position says is missing.
func (r *reading) copyTables(ctx context.Context) error {
	defer r.source.closeIdle()
	if err := r.rest(ctx); err != nil {
		return err
	}
	began := time.Now()
	c := &copier{source: r.source, watch: r.watch}
	var scans []*scan
	err := r.source.with(ctx, func(conn *session) (err error) {
		if err = r.anchor(ctx, conn); err == nil {
			scans, err = r.planScans(ctx, conn, c)
		}
		return err
	})
	if err != nil {
		return err
	}
	ranges := make(chan *keyRange, r.source.config.SnapshotWorkers-1)
	// Emit is the consumer's, so it is called on the goroutine that called Read.
	readCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, readCtx := errgroup.WithContext(readCtx)
	group.Go(func() error { return c.split(readCtx, group, scans, ranges) })
	if err := r.emitRanges(readCtx, scans, ranges); err != nil {
		cancel()
		_ = group.Wait()
		return err
	}
	if err := group.Wait(); err != nil {
		return r.blameDDL(ctx, err, c.planned)
	}
	r.rounds, r.copyTime = r.rounds+1, time.Since(began)
	return ctx.Err()
}

// blameDDL has a copy that failed tried again if its tables may have been altered under it.
func (r *reading) blameDDL(ctx context.Context, failure error, since binlog.Point) error {
	if connectors.IsRetry(failure) || ctx.Err() != nil {
		return failure
	}
	altered := false
	err := r.source.with(ctx, func(conn *session) error {
		settled, err := r.source.settle(ctx, conn)
		if err == nil && settled != since {
			_, err = r.source.scanLog(ctx, since, settled, watchNothing, func(step *binlog.Step) { altered = altered || r.redefines(step) })
		}
		return err
	})
	if altered || connectors.IsRetry(err) {
		return connectors.Retry(failure)
	}
	return failure
}

// redefines reports whether a step is DDL on a watched table.
func (r *reading) redefines(step *binlog.Step) bool {
	if step.Kind != binlog.Statement {
		return false
	}
	analysis := statement.Analyse(&step.Query)
	return slices.ContainsFunc(r.watch.tables, func(table *watched) bool {
		effect := analysis.On(table.name, r.watch.foldCase)
		return effect != statement.None && effect != statement.Writes
	})
}

// anchor makes sure that the position's place in the log is one that the storage engine has
// committed, so that each change is either in the rows about to be read or after that place.
func (r *reading) anchor(ctx context.Context, conn *session) error {
	if _, err := r.admit(ctx, conn); err != nil || r.at.File != "" {
		return err
	}
	settled, err := r.source.settle(ctx, conn)
	if err != nil {
		return err
	}
	created, err := r.source.scanLog(ctx, settled, settled, watchNothing, func(*binlog.Step) {})
	if err != nil {
		return err
	}
	// These GTIDs may run ahead of the point, but no further than the log is read before the copy is exact.
	status, err := conn.logStatus()
	if err == nil {
		r.at.Server, r.at.Point, r.at.Created, r.at.gtids = conn.server, settled, created, status.executed
	}
	return err
}

// planScans reads the definitions as of a point in the log, which the rows will be at least as new as.
// It returns a scan for each table that is not done, at that table's index.
func (r *reading) planScans(ctx context.Context, conn *session, c *copier) ([]*scan, error) {
	var catalog *catalog
	var now *watchList
	seen, err := r.source.bracket(ctx, conn, r.watch, func() (err error) {
		catalog = newCatalog(conn)
		now, err = r.fitted(ctx, catalog)
		return err
	}, r.redefines)
	switch {
	case errors.Is(err, errOverlapped):
		return nil, connectors.Retry(errors.New("waiting for a pause in the DDL on the tables"))
	case err != nil:
		return nil, err
	case r.watch.differs(now):
		r.outdated = true
		return nil, errReadAgain
	}
	status, err := conn.logStatus()
	if err != nil {
		return nil, err
	}
	c.server, c.planned, c.executed, r.goal = conn.server, seen.from, status.executed, seen.to
	scans := make([]*scan, len(r.request.Tables))
	for i, watched := range r.watch.tables {
		t, err := catalog.find(watched.name)
		if err != nil {
			return nil, err
		}
		watched.columnsAt(r.at.Point)
		fresh := false
		if i < len(scans) && !r.at.Copy[i].Done {
			stored := &r.at.Copy[i]
			scans[i] = newScan(i, t, &r.request.Tables[i], r.source.config.SnapshotRangeRows, stored.Pinned)
			if fresh = len(stored.Through) == 0 || len(stored.Through) != len(scans[i].key); fresh {
				*stored = tableCopy{Stale: stored.Stale || stored.Rows > 0, Pinned: stored.Pinned, AsOf: seen.from}
			}
			scans[i].after = stored.Through
		}
		if t != nil && (fresh || watched.shape.Next == nil) {
			watched.shape.Next, watched.shape.NextAt = t.columnNames(), seen.from
			r.remember(watched.noteName(), watched.note())
		}
	}
	return scans, nil
}

// emitRanges returns nil when all ranges are emitted or ctx has ended.
func (r *reading) emitRanges(ctx context.Context, scans []*scan, ranges <-chan *keyRange) error {
	first := r.batch.take(r.batch.complete)
	for i := range r.at.Copy {
		if stored := &r.at.Copy[i]; stored.Stale {
			first.Clear, first.Cause, stored.Stale = append(first.Clear, i), r.cause, false
		}
	}
	// This also shows the estimates before the first rows arrive.
	if err := r.emitCopy(first, scans); err != nil {
		return err
	}
	for keys, ok := receive(ctx, ranges); ok; keys, ok = receive(ctx, ranges) {
		for piece, ok := receive(ctx, keys.pieces); ok; piece, ok = receive(ctx, keys.pieces) {
			stored := &r.at.Copy[keys.scan.index]
			stored.Rows, stored.Through, stored.Done = stored.Rows+piece.rows, piece.through, piece.last
			if piece.pinned != (span{}) {
				stored.AsOf, stored.Exact = piece.pinned.from, len(keys.scan.table.Key) == 0
				if r.goal.Before(piece.pinned.to) {
					r.goal = piece.pinned.to
				}
			}
			if err := r.emitCopy(&connectors.Batch{Changes: piece.changes}, scans); err != nil {
				return err
			}
			killpoint.Reach("mid-snapshot")
			if piece.emitted != nil {
				close(piece.emitted)
			}
		}
	}
	return nil
}

func (r *reading) emitCopy(batch *connectors.Batch, scans []*scan) error {
	batch.Mode, batch.Position = connectors.Copy, r.resumable()
	for i, stored := range r.at.Copy {
		progress := connectors.CopyProgress{Rows: stored.Rows, Estimate: stored.Rows, Done: stored.Done}
		if !stored.Done {
			progress.Estimate = max(stored.Rows, scans[i].table.estimate/int64(scans[i].thinning))
		}
		batch.Progress = append(batch.Progress, progress)
	}
	return r.emit(batch)
}
