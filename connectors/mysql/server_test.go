//go:build servers

package mysql

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

// These tests change whole servers, so they have their own.
func TestServerEvents(t *testing.T) {
	t.Parallel()
	plain := testenv.StartMySQL(t, testenv.MySQLOptions{Flags: []string{"--binlog-ignore-db=ignored"}})
	gtid := testenv.StartMySQL(t, testenv.MySQLOptions{GTID: true})
	for name, server := range map[string]*testenv.MySQL{"without GTID": plain, "with GTID": gtid} {
		t.Run(name, func(t *testing.T) {
			t.Run("logged but not committed", func(t *testing.T) { testLoggedNotCommitted(t, server) })
			if serverIs(t, server, "8") {
				t.Run("backlog", func(t *testing.T) { testBacklog(t, server) })
			}
			t.Run("purged", func(t *testing.T) { testPurged(t, server) })
			t.Run("reset", func(t *testing.T) { testReset(t, server) })
		})
	}
	t.Run("idle", func(t *testing.T) { testIdle(t, gtid) })
	t.Run("crash", func(t *testing.T) { testCrash(t, plain) })
	t.Run("named zones", func(t *testing.T) { testNamedZones(t, plain) })
	// These are set up with what 5.7 lacks.
	if serverIs(t, plain, "8") {
		t.Run("settings", func(t *testing.T) { testSettings(t, plain) })
		t.Run("failover", func(t *testing.T) { testFailover(t, gtid, plain) })
	}
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testenv.MySQLOptions{"MySQL": {GTID: true}, "MariaDB": {MariaDB: true}} {
		t.Run(name, func(t *testing.T) { testReplicas(t, testenv.StartMySQL(t, options), testenv.StartMySQL(t, options)) })
	}
}

func testReplicas(t *testing.T, primary, replica *testenv.MySQL) {
	f := newFixture(t, primary, plainTable, fill("t", 9, "n, n")).request()
	replica.Follow(t, primary)
	direct := f.open()
	caughtUp := func() {
		head := must[connectors.Position](t)(direct.Head(t.Context()))
		source := Open(must[Config](t)(ParseURL(replica.URL(f.database))))
		defer source.Close()
		testenv.Eventually(t, "the replica to catch up", func() bool { return source.Reached(must[connectors.Position](t)(source.Head(t.Context())), head) })
	}
	caughtUp()

	// A copy from a replica that lags waits for it.
	replica.Unfollow(t)
	f.exec("UPDATE t SET n = -n")
	f.config.SnapshotFrom = new(must[Config](t)(ParseURL(replica.URL(f.database))))
	if err := f.check(); err != nil {
		t.Fatal(err)
	}
	r := f.start(checkpoint{}, nil)
	r.until("it to wait", func() bool { return len(r.troubles) > 0 && strings.Contains(r.troubles[0].Error(), "snapshot.url") })
	replica.Follow(t, primary)
	r.matches().end()

	// The reader moves to the replica and back, while both have the same.
	f.config.SnapshotFrom = nil
	proxy := f.behindProxy()
	r = f.start(r.last(), nil).matches()
	for i, addr := range []string{replica.Addr, primary.Addr} {
		proxy.failOver(addr)
		f.exec("UPDATE t SET n = n + 1")
		caughtUp()
		r.matches()
		f.exec(fmt.Sprintf("ALTER TABLE t ADD c%d INT FIRST", i), "UPDATE t SET n = n + 1")
		caughtUp()
		if causes := r.matches().causes(); causes != nil {
			t.Errorf("copied again: %q", causes)
		}
	}

	// The replica is altered behind the log's back, and then promoted.
	replica.Exec(t, f.database, "SET sql_log_bin = OFF", "ALTER TABLE t MODIFY n INT FIRST")
	replica.Unfollow(t)
	proxy.failOver(replica.Addr)
	f.server = replica
	f.exec("UPDATE t SET n = n + 1")
	r.matches()
	proxy.failOver(primary.Addr)
	f.server = primary
	r.end()
	r = f.start(checkpoint{}, nil).matches()

	// The promoted replica lacks what was delivered, and then goes its own way.
	f.exec("DELETE FROM t WHERE id = 1", "UPDATE t SET n = 0", "UPDATE t SET n = 1", "UPDATE t SET n = 2")
	stored := r.matches().end()
	proxy.failOver(replica.Addr)
	f.server = replica
	for range 2 {
		again := f.start(stored, nil)
		if <-again.done; connectors.FailureOf(again.err) != status.PositionLost {
			t.Errorf("got %v, want a lost position", again.err)
		}
		f.exec("UPDATE t SET n = n + 1", "UPDATE t SET n = n + 1")
	}
	f.config.SnapshotIfLost = true
	r = f.start(stored, nil)
	r.until("the new copy", func() bool { return len(r.batches) > 0 && r.model.exact })
	r.matches()
}

const plainTable = "CREATE TABLE t (id INT PRIMARY KEY, n INT)"

func testLoggedNotCommitted(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable, "CREATE TABLE keyless (n INT)", "INSERT INTO t VALUES (900, 1)").request()
	source, writer := f.open(), server.Root(t, f.database)
	before := must[connectors.Position](t)(source.Head(t.Context()))
	f.exec("SET GLOBAL sync_binlog = 1, GLOBAL binlog_group_commit_sync_delay = 1000000")
	defer f.exec("SET GLOBAL binlog_group_commit_sync_delay = 0")
	for _, statement := range []string{"BEGIN", "UPDATE t SET n = 2", "INSERT INTO keyless VALUES (1)"} {
		texts(t, writer, statement)
	}
	var committing sync.WaitGroup
	committing.Go(func() {
		if _, err := writer.Execute("COMMIT"); err != nil {
			t.Error(err)
		}
	})
	testenv.Eventually(t, "the commit to be logged", func() bool { return must[connectors.Position](t)(source.Head(t.Context())) != before })
	r := f.start(checkpoint{}, nil)
	committing.Wait()
	r.matches()
}

func testBacklog(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable).request()
	source := f.open()
	backlog := func(from connectors.Position) connectors.Backlog {
		return must[connectors.Backlog](t)(source.Backlog(t.Context(), from))
	}
	logged := func() (bytes int64) {
		for _, file := range texts(t, server.Root(t, ""), "SHOW BINARY LOGS") {
			bytes += number(file[1])
		}
		return bytes
	}
	head, before := must[connectors.Position](t)(source.Head(t.Context())), logged()
	if got, want := backlog(head), (connectors.Backlog{None: true, Retention: 30 * 24 * time.Hour}); got != want {
		t.Errorf("at the head: %+v, want %+v", got, want)
	}
	for i := range 3 {
		f.exec(fill("t", 100, fmt.Sprintf("n + %d, n", 100*i)))
		if got, want := backlog(head), logged()-before; got.None || got.Bytes != want {
			t.Errorf("over %d files: %+v, want %d bytes", i+1, got, want)
		}
		f.exec("FLUSH BINARY LOGS")
	}
	f.exec("SET GLOBAL binlog_expire_logs_auto_purge = OFF")
	defer f.exec("SET GLOBAL binlog_expire_logs_auto_purge = ON")
	if got := backlog(""); got != (connectors.Backlog{}) {
		t.Errorf("without purging: %+v", got)
	}
}

func purge(t *testing.T, server *testenv.MySQL) {
	conn := server.Root(t, "")
	texts(t, conn, "FLUSH BINARY LOGS")
	testenv.Eventually(t, "the old files to be purged", func() bool {
		files := texts(t, conn, "SHOW BINARY LOGS")
		// A dump that has lost its reader holds on to its file until it next writes.
		for _, dump := range texts(t, conn, "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'") {
			_, _ = conn.Execute("KILL " + dump[0])
		}
		_, err := conn.Execute("PURGE BINARY LOGS TO '" + files[len(files)-1][0] + "'")
		return err == nil && len(files) == 1
	})
}

func testPurged(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable, fill("t", 2, "n, n")).request()
	stored := f.start(checkpoint{}, nil).matches().end()
	if strings.Contains(string(stored.position), "gtids") {
		// GTIDs show that nothing was in the part of the file that we had not read.
		purge(t, server)
		f.exec("INSERT INTO t VALUES (3, 3)")
		stored = f.start(stored, nil).matches().end()
	}
	f.exec("DELETE FROM t WHERE id = 1")
	purge(t, server)
	r := f.start(stored, nil)
	if r.stops("purged", "millrace resync"); connectors.FailureOf(r.err) != status.PositionLost {
		t.Errorf("its kind is %q", connectors.FailureOf(r.err))
	}
	f.config.SnapshotIfLost = true
	wantError(t, errors.New(strings.Join(f.start(stored, nil).matches().causes(), "")), "purged")
}

func testReset(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable).request()
	conn, reset := server.Root(t, ""), "RESET BINARY LOGS AND GTIDS"
	if !serverIs(t, server, "8.4") {
		reset = "RESET MASTER"
	}
	f.exec(reset, "INSERT INTO t VALUES (0, 0)")
	stored := f.start(checkpoint{}, nil).matches().end()
	created := must[*position](t)(parsePosition(stored.position)).Created
	testenv.Eventually(t, "the server's clock to move on", func() bool {
		return texts(t, conn, fmt.Sprintf("SELECT UNIX_TIMESTAMP() > %d", created))[0][0] == "1"
	})
	f.exec(reset)
	f.start(stored, nil).stops("restore", "millrace resync")
	// The new file now has a transaction that ends where ours did.
	f.exec("INSERT INTO t VALUES (1, 1)", "INSERT INTO t VALUES (2, 2)")
	f.start(stored, nil).stops("was reset")
}

func testIdle(t *testing.T, server *testenv.MySQL) {
	r := newFixture(t, server, plainTable).request().start(checkpoint{}, nil).matches()
	r.until("two heartbeats to move the time on", func() bool {
		last := r.batches[max(len(r.batches)-3, 0):]
		return len(last) == 3 && last[0].CaughtUp && last[1].Through.After(last[0].Through) && last[2].Through.After(last[1].Through)
	})
	if r.end(); len(r.troubles) > 0 {
		t.Errorf("an idle source had trouble: %v", r.troubles)
	}
}

func testCrash(t *testing.T, server *testenv.MySQL) {
	f := newFixture(t, server, plainTable, "SET GLOBAL binlog_checksum = 'NONE'").request()
	r := f.start(checkpoint{}, nil).matches()
	f.exec("INSERT INTO t VALUES (1, 1)", "SET GLOBAL binlog_checksum = 'CRC32'", "INSERT INTO t VALUES (2, 2)", "FLUSH ENGINE LOGS")
	r.matches()
	server.Kill()
	server.Start(t)
	f.exec("INSERT INTO t VALUES (3, 3)")
	r.matches().recovered()
}

// testFailover makes the second server, which starts without GTIDs, a stand-in for a promoted replica.
func testFailover(t *testing.T, primary, replica *testenv.MySQL) {
	f := newFixture(t, primary, plainTable, "INSERT INTO t VALUES (1, 1)").request()
	replica.Exec(t, "", "CREATE DATABASE IF NOT EXISTS "+f.database, "USE "+f.database, "DROP TABLE IF EXISTS t", plainTable, "INSERT INTO t VALUES (1, 1)")
	proxy := f.behindProxy()
	first := f.start(checkpoint{}, nil).matches()
	lagging := first.end()
	gtids := *must[*position](t)(parsePosition(lagging.position)).GTIDs
	f.exec("SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1'", "INSERT INTO t VALUES (2, 2)")
	stored := f.start(lagging, nil).matches().end()

	proxy.failOver(replica.Addr)
	f.server = replica
	f.start(stored, nil).stops("the server has changed")

	early := f.start(checkpoint{}, nil).matches()
	f.exec("SET GLOBAL enforce_gtid_consistency = ON", "SET GLOBAL gtid_mode = OFF_PERMISSIVE", "SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = ON",
		"SET GLOBAL gtid_purged = '+"+gtids+"'")
	f.start(stored, nil).stops("lacks transactions")

	// It has the transaction that we have after one that we do not.
	f.exec("INSERT INTO t VALUES (5, 5)", "SET gtid_next = 'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa:1'", "INSERT INTO t VALUES (2, 2)")
	r := f.start(stored, nil).matches()
	if at := early.matches().end().position; !strings.Contains(string(at), "aaaaaaaaaaaa:1") {
		t.Errorf("a reader from before the server had GTIDs is at %s", at)
	}
	f.exec("INSERT INTO t VALUES (6, 6)")
	r.matches().end()
	for _, from := range r.checkpoints {
		f.start(from, nil).matches().end()
	}
	if !f.start(first.checkpoints[1], nil).matches().cleared() {
		t.Error("a copy that was begun on the old server was kept")
	}
}
