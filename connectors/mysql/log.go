package mysql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/wire"
)

// logStatus is the state of a server's binary log.
type logStatus struct {
	// end is past every commit that a reader can see, and may be past some that it cannot yet.
	end binlog.Point
	// executed is nil unless every transaction has a GTID.
	executed mysql.GTIDSet
	// only and ignored are the database filters, separated by commas.
	only, ignored string
}

var errNoLog = &connectors.SetupError{
	Cause:  "the MySQL server keeps no binary log (log_bin is OFF)",
	Remedy: "remove skip-log-bin or disable-log-bin from its configuration, and restart it",
}

func (c *session) logStatus() (status logStatus, err error) {
	show := "SHOW MASTER STATUS"
	if c.isMySQL(8, 2) {
		show = "SHOW BINARY LOG STATUS"
	}
	rows, err := c.Texts(show)
	switch {
	case wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return status, c.missingGrant("REPLICATION CLIENT", "*.*")
	case err != nil:
		return status, err
	case len(rows) == 0:
		return status, errNoLog
	}
	shown := rows[0]
	status = logStatus{end: binlog.Point{File: shown[0]}, only: shown[2], ignored: shown[3]}
	if status.end.Offset, err = strconv.ParseUint(shown[1], 10, 64); err != nil {
		return status, err
	}
	if c.maria {
		var executed []string
		if executed, err = c.Row("SELECT @@global.gtid_binlog_pos"); err == nil {
			status.executed, err = parseGTIDs(executed[0], true)
		}
		return status, err
	}
	mode, err := c.Row("SELECT @@global.gtid_mode")
	if err == nil && mode[0] == "ON" {
		status.executed, err = parseGTIDs(shown[4], false)
	}
	return status, err
}

func (c *session) hasLogFile(name string) (bool, error) {
	files, err := c.Texts("SHOW BINARY LOGS")
	return slices.ContainsFunc(files, func(file []string) bool { return file[0] == name }), err
}

// clock returns a function that tells the server's time without asking again.
func (c *session) clock() (func() time.Time, error) {
	now, err := c.Row("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)")
	if err != nil {
		return nil, err
	}
	micros, err := strconv.ParseInt(now[0], 10, 64)
	asked := time.Now()
	return func() time.Time { return time.UnixMicro(micros).Add(time.Since(asked)) }, err
}

// dump starts to read the log at from, or if that is empty, at the first transaction not in gtids.
func (c *session) dump(serverID uint32, from binlog.Point, gtids mysql.GTIDSet, watch func(database, table string) int) (*binlog.Reader, error) {
	request := wire.Dump{ServerID: serverID, File: from.File, Offset: uint32(from.Offset), GTIDs: gtids}
	if from.Offset > math.MaxUint32 {
		// The protocol cannot name the offset, so the reader passes over the file up to it.
		const firstEvent = 4
		request.Offset = firstEvent
	}
	if err := c.StartDump(request); err != nil {
		return nil, err
	}
	return binlog.NewReader(c, from, watch), nil
}

func watchNothing(string, string) int { return -1 }

// scanLog shows visit the steps from one point to another, and returns when the latter's file was started.
func (s *Source) scanLog(ctx context.Context, from, to binlog.Point, watch func(database, table string) int, visit func(*binlog.Step)) (created uint32, err error) {
	err = s.withOwn(ctx, func(conn *session) error {
		// Any id but 0 would end another dump that has the same. The price is that this one ends,
		// with an error to be retried, if it overtakes what the server has synced.
		log, err := conn.dump(0, from, nil, watch)
		if err != nil {
			return conn.explainDump(err)
		}
		defer log.Close()
		for err == nil && (log.Created == 0 || log.At.Before(to) || log.Open) {
			var step *binlog.Step
			if step, err = log.Next(); err == nil {
				visit(step)
			}
		}
		created = log.Created
		return conn.explainDump(err)
	})
	return created, err
}

var errSameID = &connectors.SetupError{Cause: "another replica of the MySQL server has the same server id", Remedy: "give the connection a server_id of its own"}

func (c *session) explainDump(err error) error {
	switch wire.Code(err) {
	case mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return c.missingGrant("REPLICATION SLAVE", "*.*")
	case errMariaSameID:
		return errSameID
	case mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		if strings.Contains(err.Error(), "same server_uuid/server_id") {
			return errSameID
		}
		return lost(fmt.Sprintf("the server cannot send its binary log from our position, which may have been purged: %v", err), "")
	}
	return explainLog(err)
}

func explainLog(err error) error {
	if errors.Is(err, binlog.ErrUnreadable) {
		return lost(err.Error(), "")
	}
	return err
}
