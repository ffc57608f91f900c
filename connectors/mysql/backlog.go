package mysql

import (
	"cmp"
	"context"
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
)

var _ connectors.Gauge = (*Source)(nil)

// Backlog implements connectors.Gauge. It knows no size for a position in another server's log.
func (s *Source) Backlog(ctx context.Context, from connectors.Position) (backlog connectors.Backlog, err error) {
	err = s.with(ctx, func(conn *session) error {
		if backlog.Retention, err = conn.retention(); err != nil || from == "" {
			return err
		}
		at, err := parsePosition(from)
		if err != nil {
			return err
		}
		log, err := conn.logStatus()
		if err != nil {
			return err
		}
		backlog.None = at.covers(&position{Server: conn.server, Point: log.end, gtids: log.executed})
		if at.Server == conn.server && at.Before(log.end) {
			backlog.Bytes, err = conn.bytesBetween(at.Point, log.end)
		}
		return err
	})
	return backlog, err
}

// bytesBetween lists the files only if it must, since the server opens each to learn its size.
func (c *session) bytesBetween(from, to binlog.Point) (int64, error) {
	bytes := int64(to.Offset)
	if from.File == to.File {
		return bytes - int64(from.Offset), nil
	}
	files, err := c.Texts("SHOW BINARY LOGS")
	for _, file := range files {
		start := binlog.Point{File: file[0]}
		switch {
		case file[0] == from.File:
			bytes += number(file[1]) - int64(from.Offset)
		case from.Before(start) && start.Before(binlog.Point{File: to.File}):
			bytes += number(file[1])
		}
	}
	return bytes, err
}

// retention is 0 for a server that purges nothing by itself. Not every version has every variable.
func (c *session) retention() (time.Duration, error) {
	shown, err := c.variables("VARIABLES", "binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge")
	if shown["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0, err
	}
	return cmp.Or(time.Duration(number(shown["binlog_expire_logs_seconds"]))*time.Second, time.Duration(number(shown["expire_logs_days"]))*24*time.Hour), err
}

// uncounted returns the bytes of the log that have been read since it was last asked, and not before.
// It leaves out the end of a file that the log has moved on from.
func (f *follower) uncounted() int64 {
	from, to := f.counted, f.log.At
	if !from.Before(to) {
		return 0
	}
	if f.counted = to; from.File != to.File {
		return int64(to.Offset)
	}
	return int64(to.Offset - from.Offset)
}
