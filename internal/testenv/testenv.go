// Package testenv gives tests real servers, and a Python that reads Iceberg.
//
// Tests that use a server carry the build tag "servers". A missing server fails the test with the
// remedy; nothing skips.
package testenv

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"millrace/internal/servers"
)

const eventuallyDeadline = 4 * time.Minute

// shared owns what outlives single tests. Its folder is empty unless Main is running.
var shared struct {
	sync.Mutex
	dir   string
	mysql *MySQL
	redis *Redis
	kafka *Kafka
	s3    *S3

	elasticsearch, openSearch *Search
	hbase                     *HBase
}

// Main runs a package's tests, stops the shared servers and exits. Call it from TestMain.
func Main(m *testing.M) {
	os.Exit(Run(m))
}

// Run is Main without the exit, for a TestMain that has more to clean up.
func Run(m *testing.M) int {
	// The AWS SDK under iceberg-go would otherwise ask the network for credentials.
	err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	if err == nil {
		shared.dir, err = os.MkdirTemp("", "millrace-test-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code := m.Run()
	if shared.mysql != nil {
		shared.mysql.server.Kill()
	}
	if shared.redis != nil {
		shared.redis.server.Kill()
	}
	if shared.kafka != nil {
		shared.kafka.close()
	}
	if shared.s3 != nil {
		shared.s3.server.Close()
	}
	if shared.hbase != nil {
		shared.hbase.close()
	}
	shared.elasticsearch.closeShared()
	shared.openSearch.closeShared()
	if err := os.RemoveAll(shared.dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// share returns *server, which the first call starts in a folder that lasts until Main ends.
func share[T any](t testing.TB, server **T, start func(dir string) *T) *T {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.dir == "" {
		t.Fatal("a shared server needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
	if *server == nil {
		dir, err := os.MkdirTemp(shared.dir, "")
		must(t, err)
		*server = start(dir)
	}
	return *server
}

// Python returns the path of an interpreter that has PyIceberg.
func Python(t testing.TB) string {
	t.Helper()
	path, err := servers.Program{Name: "python", Package: "pyiceberg"}.Cached()
	must(t, err)
	return path
}

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, err := servers.FreeAddr()
	must(t, err)
	return addr
}

// Size is how much a long test does: short under -short, as in `./task test`, and otherwise full.
func Size[T any](short, full T) T {
	if testing.Short() {
		return short
	}
	return full
}

// Eventually waits until condition holds, and fails the test if that takes two minutes.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(eventuallyDeadline)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s of waiting for: %s", eventuallyDeadline, what)
		}
		time.Sleep(pause)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
