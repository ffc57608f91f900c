package testenv

import (
	"context"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"millrace/internal/servers"
)

// Redis is a running Redis server.
type Redis struct {
	Addr string

	server *servers.Server
}

// StartRedis starts a server of the test's own, with any extra flags, until the test ends.
func StartRedis(t testing.TB, flags ...string) *Redis {
	t.Helper()
	r := startRedis(t, t.TempDir(), flags)
	t.Cleanup(func() { r.server.Kill() })
	return r
}

// SharedRedis returns the test binary's one server. Its users keep to their own keys, and do not
// stop or flush it.
func SharedRedis(t testing.TB) *Redis {
	t.Helper()
	return share(t, &shared.redis, func(dir string) *Redis { return startRedis(t, dir, nil) })
}

func startRedis(t testing.TB, dir string, flags []string) *Redis {
	t.Helper()
	server, err := servers.StartRedis(context.Background(), servers.RedisOptions{Dir: dir, Flags: flags})
	must(t, err)
	return &Redis{Addr: server.Addr, server: server}
}

// URL is the server's address as a topology gives it.
func (r *Redis) URL() string { return "redis://" + r.Addr + "/0" }

// Client returns a client that is closed when the test ends.
func (r *Redis) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.Addr, ReadTimeout: eventuallyDeadline})
	t.Cleanup(func() { _ = client.Close() }) // The test may have closed it.
	return client
}

// Stop shuts the server down.
func (r *Redis) Stop(t testing.TB) {
	t.Helper()
	must(t, r.server.Stop())
}

// Start starts a stopped server on the same port, empty.
func (r *Redis) Start(t testing.TB) {
	t.Helper()
	must(t, r.server.Restart(context.Background()))
}

// Pause freezes the server, with its connections open, until Resume.
func (r *Redis) Pause(t testing.TB) {
	t.Helper()
	freeze(t, r.server.Process)
}

// Resume undoes Pause.
func (r *Redis) Resume(t testing.TB) {
	t.Helper()
	must(t, r.server.Signal(syscall.SIGCONT))
}
