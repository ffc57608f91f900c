package mysql

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
)

var errNoGTIDs = &connectors.SetupError{
	Cause:  "without GTIDs it cannot be told whether the server in snapshot.url has caught up",
	Remedy: "set gtid_mode = ON on both servers, or remove snapshot.url",
}

// awaitApplied waits for a replica to have these transactions, so that its rows are as new as the source's were.
func (c *session) awaitApplied(gtids mysql.GTIDSet) error {
	if gtids == nil {
		return errNoGTIDs
	}
	wait := "WAIT_FOR_EXECUTED_GTID_SET"
	if c.maria {
		wait = "MASTER_GTID_WAIT"
	}
	outcome, err := c.Row(fmt.Sprintf("SELECT %s(%s, 1)", wait, quoteText(gtids.String())))
	if err == nil && outcome[0] != "0" {
		return connectors.Retry(errors.New("waiting for the server in snapshot.url to catch up with its source; see SHOW REPLICA STATUS there"))
	}
	return err
}

// checkReplica is given a session of the source itself.
func (s *Source) checkReplica(ctx context.Context, conn *session) error {
	status, err := conn.logStatus()
	if err != nil {
		return err
	}
	err = s.replica.with(ctx, func(replica *session) error {
		if err := replica.awaitApplied(status.executed); err != nil && !connectors.IsRetry(err) {
			return err
		}
		if s.config.Database == "" {
			return nil
		}
		return replica.checkDatabase(s.config.Database)
	})
	if err != nil {
		return fmt.Errorf("snapshot.url: %w", err)
	}
	return nil
}
