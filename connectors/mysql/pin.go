package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/statement"
)

// pin starts a transaction on conn that sees some tables as they were at one moment, which is in the returned
// span of the log. Whatever is in that span can be laid over them, so a table without a key has no change there.
func (c *copier) pin(ctx context.Context, conn *session, scans []*scan) (span, error) {
	begin := func() error { return conn.Exec("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY") }
	var keyless *table
	pinned, err := c.source.bracket(ctx, conn, c.watch, begin, func(step *binlog.Step) bool {
		return slices.ContainsFunc(scans, func(s *scan) bool {
			if !c.disturbs(step, s) {
				return false
			}
			if len(s.table.Key) == 0 {
				keyless = s.table
			}
			return true
		})
	})
	switch {
	case !errors.Is(err, errOverlapped):
		return pinned, err
	case keyless != nil:
		err = &connectors.SetupError{
			Cause:  fmt.Sprintf("it has no key, so it can be copied only from a moment when nobody is writing to it, and %d tries found none", bracketAttempts),
			Remedy: fmt.Sprintf("pause its writers, or run ALTER TABLE %s ADD COLUMN my_row_id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY", quoteTable(keyless.Database, keyless.Name)),
		}
	default:
		err = fmt.Errorf("%d tries found no moment without a change to it that the log does not spell out", bracketAttempts)
	}
	return pinned, connectors.Retry(err)
}

// disturbs reports whether a step could not be laid over a table that may already show it.
func (c *copier) disturbs(step *binlog.Step, s *scan) bool {
	switch step.Kind {
	case binlog.CommitPrepared:
		return len(s.table.Key) == 0
	case binlog.Statement:
		return statement.Analyse(&step.Query).On(nameOf(&s.table.Table), c.watch.foldCase) != statement.None
	case binlog.Insert, binlog.Update, binlog.Delete, binlog.Omitted:
	default:
		return false
	}
	if step.Table.Watched == s.index && (len(s.table.Key) == 0 || !step.Before.Whole() || !step.After.Whole()) {
		return true
	}
	return !step.NoCascades && slices.ContainsFunc(c.watch.tables[step.Table.Watched].links, func(l *link) bool {
		if step.Kind == binlog.Update {
			// A parent's key seldom changes, and for a table with a key the overlay then asks for another copy.
			return len(s.table.Key) == 0 && slices.Contains(l.onUpdate.tables, s.index)
		}
		return step.Kind == binlog.Delete && !l.onDelete.repeatable && slices.Contains(l.onDelete.tables, s.index)
	})
}
