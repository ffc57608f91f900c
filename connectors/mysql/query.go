package mysql

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

const defaultSQLMode = "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION"

// wholeLists keeps GROUP_CONCAT from cutting its result short.
const wholeLists = "group_concat_max_len = 16777216"

// Query implements connectors.Database. The server sends a TIMESTAMP as a wall clock, which in the
// hour that a zone repeats is two instants; a Timestamp column selected as UNIX_TIMESTAMP(c) is exact.
func (s *Source) Query(ctx context.Context, sql string, columns []row.Column, zone *time.Location, yield func(packed []byte) error) error {
	zone = cmp.Or(zone, time.UTC)
	return released(s.with(ctx, func(conn *session) error {
		if err := conn.enterZone(zone); err != nil {
			return err
		}
		// The server may work for any length of time before its first row.
		conn.Timeout = 0
		var packed []byte
		err := conn.Stream(conn.bitsAsNumbers(sql, columns), func(fields []wire.Field, values [][]byte) (err error) {
			if len(fields) != len(columns) {
				return fmt.Errorf("the query has %d columns, not %d", len(fields), len(columns))
			}
			if packed, err = appendRow(packed[:0], columns, fields, values, zone); err != nil {
				return err
			}
			if err := yield(packed); err != nil {
				return finalError{err}
			}
			return nil
		})
		if conn.Timeout = s.config.Timeout; err != nil {
			if ctx.Err() != nil {
				s.kill(ctx, conn)
			}
			return err
		}
		return conn.Exec("SET " + ownSettings)
	}))
}

// kill stops an abandoned query. Until it has a row to send, the server does not notice that nobody listens.
func (s *Source) kill(ctx context.Context, abandoned *session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_ = s.withOwn(ctx, func(conn *session) error { return conn.Exec(fmt.Sprint("KILL QUERY ", abandoned.ID())) })
}

// fixedOffset returns the offset of a zone that has only ever had one.
func fixedOffset(zone *time.Location) (time.Duration, bool) {
	now := time.Now().In(zone)
	_, seconds := now.Zone()
	start, end := now.ZoneBounds()
	return time.Duration(seconds) * time.Second, start.IsZero() && end.IsZero()
}

// enterZone gives the session the settings in which views are defined. ownSettings undo it.
func (c *session) enterZone(zone *time.Location) error {
	name := zone.String()
	if offset, fixed := fixedOffset(zone); fixed {
		name = offsetName(offset)
	}
	err := c.Exec("SET time_zone = " + quoteText(name) + ", sql_mode = '" + defaultSQLMode + "', " + wholeLists)
	if wire.Code(err) == mysql.ER_UNKNOWN_TIME_ZONE {
		return connectors.UnknownZoneError{SetupError: &connectors.SetupError{
			Cause:  "the MySQL server does not know the time zone " + name,
			Remedy: "load its zone tables with `mysql_tzinfo_to_sql /usr/share/zoneinfo | mysql -u root mysql`, or give the topology's timezone as an offset such as +08:00",
		}}
	}
	return err
}

// bitsAsNumbers has the server send BIT values as numbers. Left alone, it sends digits or
// bytes as its plan has it, and does not say which.
func (v version) bitsAsNumbers(sql string, columns []row.Column) string {
	renames := v.maria || v.isMySQL(8)
	names, values, needed := make([]string, len(columns)), make([]string, len(columns)), false
	for i, column := range columns {
		if names[i] = fmt.Sprintf("c%d", i); !renames {
			names[i] = quoteName(column.Name)
		}
		if values[i] = names[i]; column.Type.Kind == row.Bit {
			values[i], needed = "CAST("+names[i]+" AS UNSIGNED)", true
		}
	}
	switch inner := strings.TrimRight(sql, "; \t\r\n"); {
	case !needed:
		return sql
	case renames:
		return fmt.Sprintf("WITH millrace_result (%s) AS (%s\n) SELECT %s FROM millrace_result", strings.Join(names, ", "), inner, strings.Join(values, ", "))
	default:
		return fmt.Sprintf("SELECT %s FROM (%s\n) result", strings.Join(values, ", "), inner)
	}
}
