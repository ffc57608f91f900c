package testenv

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tsuna/gohbase"

	"millrace/internal/servers"
)

// HBase is a running master, region server and ZooKeeper.
type HBase struct {
	// ZooKeeper is a host and port.
	ZooKeeper string

	// server is nil if MILLRACE_TEST_HBASE named one that was already running.
	server *servers.Server

	connected sync.Once
	client    gohbase.Client
	admin     gohbase.AdminClient
}

// StartHBase starts a server of the test's own, with any extra settings, until the test ends.
func StartHBase(t testing.TB, settings ...string) *HBase {
	t.Helper()
	h := startHBase(t, t.TempDir(), settings)
	t.Cleanup(h.close)
	return h
}

// SharedHBase returns the test binary's one server, or the one whose ZooKeeper is at
// $MILLRACE_TEST_HBASE. Its users keep to their own tables, and do not pause or stop it.
func SharedHBase(t testing.TB) *HBase {
	t.Helper()
	return share(t, &shared.hbase, func(dir string) *HBase {
		if running := os.Getenv("MILLRACE_TEST_HBASE"); running != "" {
			return &HBase{ZooKeeper: running}
		}
		return startHBase(t, dir, nil)
	})
}

func startHBase(t testing.TB, dir string, settings []string) *HBase {
	t.Helper()
	server, err := servers.StartHBase(context.Background(), servers.HBaseOptions{Dir: dir, Settings: settings})
	must(t, err)
	return &HBase{ZooKeeper: server.Addr, server: server}
}

func (h *HBase) close() {
	if h.client != nil {
		h.client.Close() // gohbase's admin client cannot be closed.
	}
	if h.server != nil {
		h.server.Kill()
	}
}

// TableName returns a name that no other test has. It creates nothing.
func (*HBase) TableName() string { return "test_" + strings.ToLower(rand.Text()[:12]) }

// Pause freezes the server with its connections open.
func (h *HBase) Pause(t testing.TB) {
	t.Helper()
	freeze(t, h.server.Process)
}

// Resume ends a Pause.
func (h *HBase) Resume(t testing.TB) {
	t.Helper()
	must(t, h.server.Signal(syscall.SIGCONT))
}

// Kill ends the server as a crash would.
func (h *HBase) Kill() { h.server.Kill() }

// Start starts a killed server on the same ports and data. Its tables come back a little later.
func (h *HBase) Start(t testing.TB) {
	t.Helper()
	must(t, h.server.Restart(context.Background()))
}
