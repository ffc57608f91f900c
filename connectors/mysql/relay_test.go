//go:build servers

package mysql

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/journal"
	"millrace/internal/testenv"
)

// relayed is a fixture whose readers share a capture's journal.
type relayed struct {
	*fixture
	topic journal.Config
}

func (f *fixture) withRelay() relayed {
	topic := journal.Config{Cluster: kafka.Config{Brokers: []string{testenv.SharedKafka(f.t).Addr}}, Topic: rand.Text(), Partitions: 1}
	f.config.Commons = NewCommons(must[*journal.Shared](f.t)(journal.OpenShared(topic)))
	f.t.Cleanup(func() { _ = f.config.Commons.Close() })
	return relayed{f, topic}
}

// capture returns once it has committed. With once, it ends at its first failure.
func (f relayed) capture(once bool) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	log, source, begun := must[*journal.Journal](f.t)(journal.Open(f.topic)), f.open(), make(chan struct{})
	var running sync.WaitGroup
	note := sync.OnceFunc(func() { close(begun) })
	running.Go(func() {
		defer log.Close()
		for source.Capture(ctx, log, func(*connectors.Batch) { note() }) != nil && ctx.Err() == nil && !once {
			time.Sleep(50 * time.Millisecond)
		}
	})
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	testenv.Eventually(f.t, "the capture", func() bool { return closed(begun) })
	return stop
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// awaitDumps writes, since a server notices only then that a reader has gone.
func (f relayed) awaitDumps(server *testenv.MySQL, want int64) {
	f.t.Helper()
	conn := server.Root(f.t, f.database)
	testenv.Eventually(f.t, "the binlog connections", func() bool {
		server.Exec(f.t, f.database, "UPDATE t SET n = n + 1 WHERE id = 1")
		result, err := conn.Execute("SELECT COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")
		return err == nil && must[int64](f.t)(result.GetInt(0, 0)) == want
	})
}

// wantNoGap reads the whole journal.
func (f relayed) wantNoGap() {
	log := f.config.Commons.journal
	extent := must[connectors.Extent](f.t)(log.Extent(f.t.Context()))
	var last stretch
	for next := extent.Start; next < extent.End; {
		page := must[connectors.Page](f.t)(log.Read(f.t.Context(), extent.ID, next))
		for _, entry := range page.Entries {
			s := must[stretch](f.t)(parseStretch(log, &entry))
			// MariaDB keeps its annotations to itself.
			whole := s.From.File != s.To.File || strings.Contains(s.Server, "@") || s.To.Offset-s.From.Offset == uint64(len(entry.Body))
			if last.Version != 0 && s.From != last.To || !whole {
				f.t.Fatalf("%+v with %d bytes follows %+v", s, len(entry.Body), last)
			}
			last = s
		}
		next = page.Next
	}
}

func TestReadersShareACapture(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]testenv.MySQLOptions{"MySQL": {GTID: true}, "MariaDB": {MariaDB: true}} {
		t.Run(name, func(t *testing.T) { testCapture(t, testenv.StartMySQL(t, options), testenv.StartMySQL(t, options)) })
	}
}

func testCapture(t *testing.T, primary, replica *testenv.MySQL) {
	plain := newFixture(t, primary, plainTable, fill("t", 9, "n, n"), "CREATE TABLE big (id INT PRIMARY KEY, body LONGBLOB)").request()
	proxy := plain.behindProxy()
	f := plain.withRelay()

	// With no capture they read the server, and go over to one that starts.
	early, late := f.start(checkpoint{}, nil).matches(), f.start(checkpoint{}, nil).matches()
	f.awaitDumps(primary, 2)
	f.capture(true)
	f.awaitDumps(primary, 1)
	behind := late.matches().end()

	// A standby takes over amid large rows, while the first is alive.
	var writing sync.WaitGroup
	writing.Go(func() {
		f.exec(fill("big", 4, "n, REPEAT(UUID(), 80000)"), "FLUSH BINARY LOGS", "ALTER TABLE t ADD other INT FIRST", "UPDATE t SET n = -n", "FLUSH BINARY LOGS", fill("big", 3000, "n + 9, REPEAT('x', 900)"))
	})
	stop := f.capture(false)
	writing.Wait()
	early.matches()
	f.wantNoGap()

	// A reader that was away finds its place in the journal.
	late = f.start(behind, nil).matches()
	f.awaitDumps(primary, 1)

	// Without a capture they wait, and say why.
	stop()
	f.config.Timeout = 2 * time.Second
	impatient := f.start(late.end(), nil)
	impatient.until("the complaint", func() bool {
		return len(impatient.troubles) > 0 && strings.Contains(impatient.troubles[0].Error(), "no capture worker")
	})
	impatient.end()
	f.capture(false)

	// After a failover, the new server fills the gap before the capture's new start.
	replica.Follow(t, primary)
	source := Open(must[Config](t)(ParseURL(replica.URL(f.database))))
	defer source.Close()
	head := must[connectors.Position](t)(early.source.Head(t.Context()))
	testenv.Eventually(t, "the replica", func() bool { return source.Reached(must[connectors.Position](t)(source.Head(t.Context())), head) })
	replica.Unfollow(t)
	replica.Exec(t, f.database, "DELETE FROM big WHERE id % 2")
	proxy.failOver(replica.Addr)
	f.server = replica
	early.matches()
	f.awaitDumps(replica, 1)
	if causes := early.matches().causes(); causes != nil {
		t.Errorf("copied again: %q", causes)
	}
}

func TestAStoredStretchOpens(t *testing.T) {
	text := bytes.TrimSpace(must[[]byte](t)(os.ReadFile("testdata/stretch-v1.json")))
	if again, _ := json.Marshal(must[stretch](t)(parseStretch(nil, &connectors.Entry{Head: text}))); !bytes.Equal(again, text) {
		t.Errorf("it reads as %s", again)
	}
}
