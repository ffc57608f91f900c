package mysql

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

var errUnsettled = connectors.Retry(errors.New("waiting for MySQL to commit transactions that it has logged"))

// settle returns the present end of the log, once every transaction before it can be seen by readers.
//
// A transaction is logged first and committed later. From before the one until after the other
// it owns a GTID or counts as anonymous, which any account can see. So all is committed if
// nothing is counted. And since commits keep the log's order, it is also if no more are counted
// than have been logged since: an earlier one that was still open would hold up all of those.
func (s *Source) settle(ctx context.Context, conn *session) (binlog.Point, error) {
	first, err := conn.logStatus()
	if err != nil {
		return binlog.Point{}, err
	}
	later := 0
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = time.Millisecond, 100*time.Millisecond
	return backoff.Retry(ctx, func() (binlog.Point, error) {
		if conn.maria {
			return first.end, conn.awaitCommitted(first.end)
		}
		open, ordered, err := conn.openCommits()
		if err != nil || open == 0 || ordered && open <= later {
			return first.end, backoff.Permanent(err)
		}
		status, err := conn.logStatus()
		if err != nil {
			return first.end, backoff.Permanent(err)
		}
		if ordered && first.end != status.end {
			begun := 0
			_, err = s.scanLog(ctx, first.end, status.end, watchNothing, func(step *binlog.Step) {
				if step.Kind == binlog.Begin {
					begun++
				}
			})
			if later = max(later, begun); err != nil && !connectors.IsRetry(err) {
				return first.end, backoff.Permanent(err)
			}
		}
		return first.end, errUnsettled
	}, backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(s.config.Timeout))
}

// openCommits counts at least the transactions that are logged and not committed, and says
// whether they commit in the log's order.
func (c *session) openCommits() (count int, ordered bool, err error) {
	anonymous, err := c.Row("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
	if err != nil {
		return 0, false, err
	}
	facts, err := c.Row("SELECT @@global.gtid_owned, @@global.binlog_order_commits")
	if err != nil {
		return 0, false, err
	}
	count, err = strconv.Atoi(anonymous[1])
	return count + strings.Count(facts[0], "#"), facts[1] == "1", err
}

// awaitCommitted asks MariaDB, which says how far its log is committed.
func (c *session) awaitCommitted(end binlog.Point) error {
	// Within a transaction it would say how far that sees.
	if err := c.Exec("ROLLBACK"); err != nil {
		return backoff.Permanent(err)
	}
	shown, err := c.variables("STATUS", "binlog_snapshot_file", "binlog_snapshot_position")
	if err == nil && (binlog.Point{File: shown["binlog_snapshot_file"], Offset: uint64(number(shown["binlog_snapshot_position"]))}).Before(end) {
		return errUnsettled
	}
	return backoff.Permanent(err)
}

const bracketAttempts = 12

var errOverlapped = errors.New("each try was overlapped")

// span is a part of a server's log.
type span struct{ from, to binlog.Point }

// bracket runs look, which sees all before the returned span and nothing after it. What lies in the span
// it may or may not see, so it is run again if any of that matters.
func (s *Source) bracket(ctx context.Context, conn *session, watch *watchList, look func() error, matters func(*binlog.Step) bool) (span, error) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval = 20 * time.Millisecond
	return backoff.Retry(ctx, func() (seen span, err error) {
		if seen.from, err = s.settle(ctx, conn); err == nil {
			err = look()
		}
		if err != nil {
			return seen, backoff.Permanent(err)
		}
		status, err := conn.logStatus()
		if seen.to = status.end; err != nil || seen.to == seen.from {
			return seen, backoff.Permanent(err)
		}
		overlapped := false
		_, err = s.scanLog(ctx, seen.from, seen.to, watch.number, func(step *binlog.Step) { overlapped = overlapped || matters(step) })
		switch {
		case overlapped:
			return seen, errOverlapped
		case connectors.IsRetry(err):
			return seen, err
		}
		return seen, backoff.Permanent(err)
	}, backoff.WithBackOff(pause), backoff.WithMaxTries(bracketAttempts))
}
