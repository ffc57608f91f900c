// Package mysql is the source for MySQL and MariaDB: a lock-free copy of some tables, and then their
// changes from the binary log.
package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/time/rate"

	"millrace/connectors"
	"millrace/connectors/mysql/wire"
)

// Source is one server, with all its databases.
type Source struct {
	config Config
	// replica, if not nil, is where tables are copied from, and pace bounds the rows that are copied each second.
	replica *Source
	pace    *rate.Limiter
	*pool
}

var _ connectors.Database = (*Source)(nil)

// Open returns a Source that connects when it is first used.
func Open(config Config) *Source {
	config.Timeout = cmp.Or(config.Timeout, 20*time.Second)
	config.SnapshotWorkers = cmp.Or(config.SnapshotWorkers, 4)
	config.SnapshotRangeRows = cmp.Or(config.SnapshotRangeRows, queuedPieces*pieceRows)
	s := &Source{config: config, pool: &pool{}}
	if config.Commons != nil {
		// A topology's tasks would end each other's reads under one server_id.
		s.pool, s.config.ServerID = config.Commons.poolOf(config), 0
	}
	if rows := config.SnapshotRowsPerSecond; rows > 0 {
		s.pace, s.config.SnapshotRangeRows = rate.NewLimiter(rate.Limit(rows), max(rows/10, 1)), min(config.SnapshotRangeRows, rows)
	}
	if config.SnapshotFrom != nil {
		s.replica = Open(*config.SnapshotFrom)
	}
	return s
}

// Close closes the idle connections. Those of running calls close when the calls return.
func (s *Source) Close() error {
	if s.config.Commons == nil {
		s.close()
	}
	if s.replica != nil {
		return s.replica.Close()
	}
	return nil
}

func (s *Source) connect(ctx context.Context) (*session, error) {
	tlsConfig, err := s.config.TLS.load(s.config.Addr)
	if err != nil {
		return nil, err
	}
	link, err := wire.Dial(ctx, wire.Options{
		Addr: s.config.Addr, User: s.config.User, Password: s.config.Password,
		TLS: tlsConfig, TLSOptional: s.config.TLS.mode() == TLSPreferred, Timeout: s.config.Timeout,
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, link.Close)()
	conn := &session{Conn: link}
	if err := conn.start(); err != nil {
		link.Close()
		return nil, err
	}
	return conn, nil
}

// with lends a session to use, which must leave it as it found it unless it fails.
func (s *Source) with(ctx context.Context, use func(*session) error) error {
	conn := s.takeIdle()
	if conn != nil && conn.within(ctx, func(c *session) error { return c.Exec("DO 0") }) != nil {
		// The others have most likely been dropped too.
		s.closeIdle()
		conn = nil
	}
	if conn == nil {
		var err error
		if conn, err = s.connect(ctx); err != nil {
			return s.explain(ctx, err)
		}
	}
	if err := conn.within(ctx, use); err != nil {
		return s.explain(ctx, err)
	}
	s.keep(conn, s.config.SnapshotWorkers)
	return nil
}

// withOwn is with for a use that leaves the session fit for nothing else.
func (s *Source) withOwn(ctx context.Context, use func(*session) error) error {
	conn, err := s.connect(ctx)
	if err == nil {
		defer conn.Close()
		err = conn.within(ctx, use)
	}
	return s.explain(ctx, err)
}

// within closes the session if use fails or ctx ends.
func (c *session) within(ctx context.Context, use func(*session) error) error {
	keep := context.AfterFunc(ctx, c.Close)
	err := use(c)
	if !keep() {
		err = cmp.Or(err, ctx.Err())
	}
	if err != nil {
		c.Close()
	}
	return err
}

// Head implements connectors.Source.
func (s *Source) Head(ctx context.Context) (head connectors.Position, err error) {
	err = s.with(ctx, func(conn *session) error {
		status, err := conn.logStatus()
		if err == nil {
			head = (&position{Server: conn.server, Point: status.end, gtids: status.executed}).text()
		}
		return err
	})
	return head, err
}

// Reached implements connectors.Source.
func (s *Source) Reached(have, want connectors.Position) bool {
	from, haveErr := parsePosition(have)
	to, wantErr := parsePosition(want)
	return errors.Join(haveErr, wantErr) == nil && from.covers(to)
}

// TimeZone returns the server's default zone, as an IANA name or an offset such as +08:00.
// Where the server follows its system's zone, of which it knows no name, that is today's offset.
func (s *Source) TimeZone(ctx context.Context) (zone string, err error) {
	err = s.with(ctx, func(conn *session) error {
		zone, _, err = conn.timeZone()
		return err
	})
	return zone, err
}

func (c *session) timeZone() (name string, offset time.Duration, err error) {
	facts, err := c.Row("SELECT @@global.time_zone, CONCAT(TIMESTAMPDIFF(SECOND, NOW(), CONVERT_TZ(NOW(), '+00:00', @@global.time_zone)), 's')")
	if err != nil {
		return "", 0, err
	}
	if offset, err = time.ParseDuration(facts[1]); err != nil {
		return "", 0, fmt.Errorf("the server cannot convert times to its own zone, %s", facts[0])
	}
	switch name = facts[0]; {
	case name == "+00:00", name == "SYSTEM" && offset == 0:
		name = "UTC"
	case name == "SYSTEM":
		name = offsetName(offset)
	}
	return name, offset, nil
}

func offsetName(offset time.Duration) string {
	return time.Unix(0, 0).In(time.FixedZone("", int(offset.Seconds()))).Format("-07:00")
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteTable(database, table string) string { return quoteName(database) + "." + quoteName(table) }

func quoteText(text string) string { return "'" + mysql.Escape(text) + "'" }
