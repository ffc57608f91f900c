package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

// A range may be read queuedPieces batches ahead of its turn, each of up to pieceRows.
const queuedPieces, pieceRows = 4, 4096

// keyRange is one SELECT. Ranges are read in parallel but emitted in order, so that one key per
// table says what is stored, and a copy that fails anywhere goes on from its position.
type keyRange struct {
	scan           *scan
	after, through cursor
	// pieces is closed once the whole range is in it.
	pieces chan piece
}

func newKeyRange(s *scan, after cursor) *keyRange {
	return &keyRange{scan: s, after: after, pieces: make(chan piece, queuedPieces)}
}

// piece is a batch's worth of a range.
type piece struct {
	changes connectors.Changes
	rows    int64
	through cursor
	// last ends the table, and has the span of a pinned read.
	last   bool
	pinned span
	// emitted, if not nil, is to be closed when the piece has been.
	emitted chan struct{}
}

// copier is what the goroutines of a copy share, and do not change.
type copier struct {
	source *Source
	server string
	watch  *watchList
	// planned is the point of the definitions, and executed has at least the transactions before it.
	planned  binlog.Point
	executed mysql.GTIDSet
}

// with lends a session of the replica, if there is one and the read is not pinned to the source's log.
func (c *copier) with(ctx context.Context, s *scan, use func(*session) error) error {
	from := c.source
	if from.replica != nil && !s.pinned {
		from = from.replica
	}
	err := from.with(ctx, func(conn *session) (err error) {
		if from != c.source {
			err = conn.awaitApplied(c.executed)
		} else if conn.server != c.server {
			err = connectors.Retry(errors.New("another server has taken over"))
		}
		if err != nil {
			return err
		}
		return connectors.Contained(func() error { return use(conn) })
	})
	if err != nil {
		return fmt.Errorf("copying %s: %w", nameOf(&s.table.Table), err)
	}
	return nil
}

// split starts a reader for each range in turn. The capacity of ranges limits how many run.
func (c *copier) split(ctx context.Context, group *errgroup.Group, scans []*scan, ranges chan<- *keyRange) (err error) {
	var together []*scan
	for _, s := range scans {
		switch {
		case s == nil:
		case s.together:
			together = append(together, s)
		case s.pinned:
			err = c.startPinned(ctx, group, []*scan{s}, ranges)
		default:
			err = c.startRanges(ctx, group, s, ranges)
		}
		if err != nil {
			return err
		}
	}
	if len(together) > 0 {
		err = c.startPinned(ctx, group, together, ranges)
	}
	if err == nil {
		close(ranges)
	}
	return err
}

func (c *copier) startRanges(ctx context.Context, group *errgroup.Group, s *scan, ranges chan<- *keyRange) error {
	for after, done := s.after, false; !done; {
		keys := newKeyRange(s, after)
		if len(s.key) > 0 {
			err := c.with(ctx, s, func(conn *session) (err error) {
				keys.through, err = s.rangeEnd(conn, after)
				return err
			})
			if err != nil {
				return err
			}
		}
		if err := send(ctx, ranges, keys); err != nil {
			return err
		}
		read := func() error {
			return c.with(ctx, s, func(conn *session) error { return c.read(ctx, conn, keys, span{}) })
		}
		// Ranges that wait for their turn would each hold a huge row.
		if s.table.averageBytes < connectors.BatchBytes {
			group.Go(read)
		} else if err := read(); err != nil {
			return err
		}
		after, done = keys.through, len(keys.through) == 0
	}
	return nil
}

// startPinned reads whole tables in one transaction.
func (c *copier) startPinned(ctx context.Context, group *errgroup.Group, scans []*scan, ranges chan<- *keyRange) error {
	wholes := make([]*keyRange, len(scans))
	for i, s := range scans {
		wholes[i] = newKeyRange(s, nil)
	}
	for i, keys := range wholes {
		if err := send(ctx, ranges, keys); err != nil {
			return err
		}
		if i == 0 {
			group.Go(func() error {
				return c.with(ctx, scans[0], func(conn *session) error { return c.readPinned(ctx, conn, scans, wholes) })
			})
		}
	}
	return nil
}

func (c *copier) readPinned(ctx context.Context, conn *session, scans []*scan, wholes []*keyRange) error {
	pinned, err := c.pin(ctx, conn, scans)
	if err != nil {
		return err
	}
	for _, keys := range wholes {
		if err := c.read(ctx, conn, keys, pinned); err != nil {
			return err
		}
	}
	return conn.Exec("COMMIT")
}

func (c *copier) read(ctx context.Context, conn *session, keys *keyRange, pinned span) error {
	s, pace := keys.scan, c.source.pace
	var next piece
	var packed []byte
	err := conn.Stream(s.query(s.selected, s.share, keys.after, keys.through), func(fields []wire.Field, values [][]byte) (err error) {
		for i := 0; pace != nil && i < s.thinning; i++ {
			if pace.Wait(ctx) != nil {
				<-ctx.Done()
				return ctx.Err()
			}
		}
		if packed, err = appendRow(packed[:0], s.columns, fields, values, time.UTC); err != nil {
			return err
		}
		if next.rows == 0 {
			next.changes = make(connectors.Changes, 0, min(min(s.rangeRows, pieceRows)*(len(packed)*5/4+4), connectors.BatchBytes*9/8))
		}
		next.changes.Add(s.index, 1, packed)
		packed = row.Reuse(packed)
		if next.rows++; next.rows < pieceRows && len(next.changes) < connectors.BatchBytes {
			return nil
		}
		if next.through, err = s.cursorOf(fields[s.keyAt:], values[s.keyAt:]); err != nil {
			return err
		}
		full := next
		next = piece{}
		return keys.hand(ctx, full)
	})
	next.through, next.last, next.pinned = keys.through, len(keys.through) == 0, pinned
	if err == nil && (next.rows > 0 || next.last) {
		err = keys.hand(ctx, next)
	}
	if err == nil {
		close(keys.pieces)
	}
	return err
}

// hand queues a piece. After one that a large row has swollen, it reads no more until that is gone.
func (k *keyRange) hand(ctx context.Context, p piece) error {
	if len(p.changes) > 2*connectors.BatchBytes {
		p.emitted = make(chan struct{})
	}
	if err := send(ctx, k.pieces, p); err != nil || p.emitted == nil {
		return err
	}
	receive(ctx, p.emitted)
	return ctx.Err()
}

// receive gives nothing once ctx has ended, so nothing follows a range that failed.
func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value, ok = <-from:
	case <-ctx.Done():
	}
	return value, ok && ctx.Err() == nil
}

func receiveNow[T any](from <-chan T) (value T, ok bool) {
	select {
	case value, ok = <-from:
	default:
	}
	return value, ok
}

func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
