//go:build servers

package redis

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/connectors"
	"millrace/internal/testenv"
)

func wantRetry(t *testing.T, err error, part string) {
	t.Helper()
	if !connectors.IsRetry(err) || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want a retry with %q", err, part)
	}
}

func TestFlushAndRestart(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	startsAgain := func() {
		t.Helper()
		for _, from := range []uint64{1, 0} {
			equal(t, "ErrCursorMoved", true, errors.Is(s.tryApply(from, 2, s.items(1, "b")...), connectors.ErrCursorMoved))
		}
		equal(t, "the cursor", epoch(0), must(s.Claim(ctx, 1)))
		equal(t, "keys", 0, len(s.scan()))
		s.apply(0, 1, s.items(1, "a")...)
	}
	s.apply(0, 1, s.items(1, "a")...)
	must(server.Client(t).FlushAll(ctx).Result())
	startsAgain()

	server.Stop(t)
	wantRetry(t, s.tryApply(1, 2), server.Addr)
	wantRetry(t, s.Check(ctx), server.Addr)
	server.Start(t)
	testenv.Eventually(t, "the sink connects again", func() bool { return s.Check(ctx) == nil })
	startsAgain()
}

func TestScanFailsAcrossARestart(t *testing.T) {
	server := testenv.StartRedis(t)
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	s.apply(0, 1, s.items(3*scanPage, "a")...)
	var last error
	for _, last = range s.Scan(t.Context(), nil) {
		if last == nil {
			server.Stop(t)
			server.Start(t)
		}
	}
	wantRetry(t, last, server.Addr)
}

func TestRefusalsThatPass(t *testing.T) {
	_, deadPort, _ := net.SplitHostPort(testenv.FreeAddr(t))
	for reply, c := range map[string]struct{ fault, cure []any }{
		"OOM":        {[]any{"config", "set", "maxmemory", 1}, []any{"config", "set", "maxmemory", 0}},
		"READONLY":   {[]any{"replicaof", "127.0.0.1", deadPort}, []any{"replicaof", "no", "one"}},
		"NOREPLICAS": {[]any{"config", "set", "min-replicas-to-write", 1}, []any{"config", "set", "min-replicas-to-write", 0}},
	} {
		t.Run(reply, func(t *testing.T) {
			ctx, server := t.Context(), testenv.StartRedis(t)
			client := server.Client(t)
			s := claimed(t, Config{URL: server.URL()}, itemLayout)
			s.apply(0, 1, s.items(2, "a")...)
			before := s.scan()
			changes := append(s.items(1, "b"), connectors.Record{Key: []byte("item:1"), Weight: -1})

			must(client.Do(ctx, c.fault...).Result())
			wantRetry(t, s.tryApply(1, 2, changes...), reply)
			equal(t, "the rows", before, s.scan())
			equal(t, "the cursor", epoch(1), must(s.Claim(ctx, 1)))
			must(client.Do(ctx, c.cure...).Result())
			s.apply(1, 2, changes...)
		})
	}
}

func TestBusyServer(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t, "--busy-reply-threshold", "10")
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	client, hog := server.Client(t), server.Client(t)
	must(client.Ping(ctx).Result())
	var script errgroup.Group
	script.Go(func() error { return hog.Eval(ctx, "while true do end", nil).Err() })
	testenv.Eventually(t, "the script runs", func() bool { return client.Ping(ctx).Err() != nil })
	wantRetry(t, s.tryApply(0, 1), "BUSY")
	wantRetry(t, openTester(t, Config{URL: server.URL()}, itemLayout).Check(ctx), "BUSY")
	must(client.ScriptKill(ctx).Result())
	equal(t, "the script is killed", true, script.Wait() != nil)
	s.apply(0, 1)
}

func TestLoadingServer(t *testing.T) {
	ctx := t.Context()
	server := testenv.StartRedis(t, "--enable-debug-command", "local", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no")
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	s.apply(0, 1, s.items(1000, strings.Repeat("x", 1024))...)
	client, loader := server.Client(t), server.Client(t)
	must(client.ConfigSet(ctx, "key-load-delay", "50000").Result())
	var reload errgroup.Group
	reload.Go(func() error { return loader.Do(ctx, "debug", "reload").Err() })
	var err error
	testenv.Eventually(t, "the server loads", func() bool {
		_, err = s.Cursor(ctx)
		return err != nil
	})
	wantRetry(t, err, "LOADING")
	must(client.ConfigSet(ctx, "key-load-delay", "0").Result())
	must(0, reload.Wait())
	s.apply(1, 2)
}

func TestHungServer(t *testing.T) {
	// The kernel completes connections that are never accepted.
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	url := "redis://" + silent.Addr().String()

	_, err := openTester(t, Config{URL: url + "?read_timeout=20ms"}, itemLayout).Claim(t.Context(), 1)
	wantRetry(t, err, "timeout")

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = openTester(t, Config{URL: url + "?read_timeout=1h"}, itemLayout).Claim(ctx, 1)
	wantRetry(t, err, "no answer")
}

func TestWrongPasswordOrDatabase(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	refuses := func(url, part string) {
		t.Helper()
		s := openTester(t, Config{URL: url}, itemLayout)
		wantSetup(t, s.Check(ctx), part)
		_, err := s.Claim(ctx, 1)
		wantSetup(t, err, part)
	}
	refuses("redis://"+server.Addr+"/99", "database that exists")
	must(server.Client(t).ConfigSet(ctx, "requirepass", "right").Result())
	refuses("redis://"+server.Addr, "password in the URL")
	refuses("redis://:hunter2@"+server.Addr, "password in the URL")
	refuses("redis://nobody:hunter2@"+server.Addr, "password in the URL")
}

func TestTheRemedyGrantsAllThatIsNeeded(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client := server.Client(t)
	url := "redis://app:hunter2@" + server.Addr
	for _, lack := range []string{"-@all", "-del", "-scan", "-hset", "-eval", "resetkeys"} {
		must(client.ACLSetUser(ctx, "app", "reset", "on", ">hunter2", "~*", "+@all", lack).Result())
		wantSetup(t, openTester(t, Config{URL: url}, itemLayout).Check(ctx), `ACL SETUSER "app" "~item:*" "~millrace:*"`)
	}

	must(client.ACLSetUser(ctx, "app", "reset", "on", ">hunter2").Result())
	_, err := openTester(t, Config{URL: url}, itemLayout).Claim(ctx, 1)
	wantSetup(t, err, "NOPERM")
	_, statement, _ := strings.Cut(err.Error(), "; run ")
	var grant []any
	for word := range strings.FieldsSeq(statement) {
		grant = append(grant, strings.Trim(word, `"`))
	}
	must(client.Do(ctx, grant...).Result())
	for _, config := range []Config{{}, {TTL: time.Hour}, {Format: "json"}, {Format: "json", TTL: time.Hour}} {
		config.URL = url + "/1"
		s := claimed(t, config, itemLayout)
		must(0, s.Check(ctx))
		s.apply(0, 0, s.items(2, "a")...)
		equal(t, "keys", 2, len(s.scan()))
	}

	s := claimed(t, Config{URL: url}, itemLayout)
	must(client.ACLSetUser(ctx, "app", "-del").Result())
	wantSetup(t, s.tryApply(0, 1, s.items(1, "a")...), "ACL SETUSER")
}

func TestEvictionPolicies(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client := server.Client(t)
	must(client.ACLSetUser(ctx, "hosted", "on", ">x", "~*", "+@all", "-config").Result())
	must(client.ACLSetUser(ctx, "blind", "on", ">x", "~*", "+@all", "-config", "-info").Result())
	for _, c := range []struct {
		user, policy, limit string
		ttl                 time.Duration
		refused             bool
	}{
		{"hosted", "allkeys-lru", "1gb", 0, true},
		{"hosted", "volatile-lru", "1gb", time.Hour, true},
		{"hosted", "volatile-lru", "1gb", 0, false},
		{"hosted", "noeviction", "1gb", time.Hour, false},
		{"hosted", "allkeys-lru", "0", 0, false},
		{"blind", "allkeys-lru", "1gb", 0, false},
	} {
		must(client.Do(ctx, "config", "set", "maxmemory-policy", c.policy, "maxmemory", c.limit).Result())
		err := openTester(t, Config{URL: "redis://" + c.user + ":x@" + server.Addr, TTL: c.ttl}, itemLayout).Check(ctx)
		if c.refused {
			wantSetup(t, err, c.policy, "CONFIG SET maxmemory-policy noeviction")
		} else if err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAClusterNodeInAPlainURLIsRefusedWithTheRightURL(t *testing.T) {
	_, busPort, _ := net.SplitHostPort(testenv.FreeAddr(t))
	server := testenv.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", busPort)
	client := server.Client(t)
	must(client.ClusterAddSlotsRange(t.Context(), 0, slotCount-1).Result())
	testenv.Eventually(t, "the cluster", func() bool { return strings.Contains(client.ClusterInfo(t.Context()).Val(), "state:ok") })
	s := openTester(t, Config{URL: server.URL()}, itemLayout)
	wantSetup(t, s.Check(t.Context()), "redis://"+server.Addr+"?cluster=true")
	_, err := s.Claim(t.Context(), 1)
	wantSetup(t, err, "cluster=true")
}

func TestTLS(t *testing.T) {
	// httptest has a self-signed certificate for the loopback address.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	pair, file := lender.TLS.Certificates[0], t.TempDir()+"/server.pem"
	must(0, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))})...), 0o600))
	address := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(address)
	testenv.StartRedis(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")

	wantSetup(t, openTester(t, Config{URL: "rediss://" + address}, itemLayout).Check(t.Context()), "certificate")
	s := claimed(t, Config{URL: "rediss://" + address + "?skip_verify=true"}, itemLayout)
	s.apply(0, 1, s.items(2, "a")...)
	equal(t, "keys", 2, len(s.scan()))
}

func TestEvictionsAskForAResync(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client, layout := server.Client(t), itemLayout
	layout.Comparable = true
	s := claimed(t, Config{URL: server.URL()}, layout)
	rows := s.items(500, strings.Repeat("x", 4000))
	// evict takes some keys that the policy allows, and then gives the server its room back.
	evict := func(policy string) {
		count := func() string { return client.InfoMap(ctx, "stats").Item("Stats", "evicted_keys") }
		before, used := count(), must(strconv.Atoi(client.InfoMap(ctx, "memory").Item("Memory", "used_memory")))
		must(client.Do(ctx, "config", "set", "maxmemory-policy", policy, "maxmemory", used-200_000).Result())
		testenv.Eventually(t, "an eviction", func() bool { return count() != before })
		must(client.ConfigSet(ctx, "maxmemory", "0").Result())
	}
	s.apply(0, 1, rows...)
	must(client.Set(ctx, "theirs", strings.Repeat("x", 1<<20), time.Hour).Result())
	evict("volatile-lru")
	equal(t, "the cursor after others' keys are evicted", epoch(1), must(s.Claim(ctx, 1)))

	evict("allkeys-random")
	s.evictions.askedAt = time.Time{}
	equal(t, "a busy writer notices", true, errors.Is(s.tryApply(1, 2), connectors.ErrCursorMoved))
	equal(t, "the cursor", epoch(0), must(s.Claim(ctx, 1)))
	s.apply(0, 2, rows...)
	equal(t, "the cursor after the resync", epoch(2), must(s.Claim(ctx, 1)))

	t.Log("while no writer runs")
	record := must(client.HGetAll(ctx, s.recordKey).Result())
	evict("allkeys-random")
	must(client.HSet(ctx, s.recordKey, record).Result())
	s = openTester(t, Config{URL: server.URL()}, layout)
	equal(t, "the next writer's cursor", epoch(0), must(s.Claim(ctx, 2)))
	equal(t, "the counters", map[string]int64{"eviction_resyncs": 1}, s.Counters())

	t.Log("of the record itself")
	s.apply(0, 3, rows...)
	must(client.Del(ctx, s.recordKey).Result())
	equal(t, "the cursor without a record", epoch(0), must(s.Claim(ctx, 2)))
}

func TestResyncsForEvictionsGrowRarer(t *testing.T) {
	var w evictionWatch
	var gaps []time.Duration
	start := time.Now()
	for last, now := start, start; now.Sub(start) < 32*time.Minute; now = now.Add(time.Second) {
		if w.mayMend(now) {
			gaps, last = append(gaps, now.Sub(last)/time.Second), now
		}
	}
	equal(t, "the seconds between them", []time.Duration{0, 5, 10, 20, 40, 80, 160, 320, 600, 600}, gaps)
	equal(t, "one after a quiet hour", true, w.mayMend(start.Add(2*time.Hour)) && w.gap == leastMendGap)
}

func TestAValueOf64MBArrivesOrIsNamed(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client, value := server.Client(t), strings.Repeat("0123456789abcdef", 4<<20)
	s := claimed(t, Config{URL: server.URL()}, itemLayout)
	s.apply(0, 1)
	rows := append(s.items(3, "small"), s.put(intField(7), []byte(value)))
	for setting, usual := range map[string]string{"proto-max-bulk-len": "512mb", "client-query-buffer-limit": "1gb"} {
		must(client.ConfigSet(ctx, setting, "8mb").Result())
		wantSetup(t, s.tryApply(1, 2, rows...), `"item:7" was being given 64 MiB`, setting)
		equal(t, "the cursor", epoch(1), s.claimAgain())
		must(client.ConfigSet(ctx, setting, usual).Result())
	}
	s.apply(1, 2, rows...)
	if s.scan()["item:7"]["name"] != value {
		t.Fatal("the value is not whole")
	}
}

// Hazard 51, where a name or a balancer leads to the primary, and open connections stay with the old one.
func TestAWriterLeavesAPrimaryThatAnswersReadOnly(t *testing.T) {
	ctx, old, next := t.Context(), testenv.StartRedis(t), testenv.StartRedis(t)
	var primary atomic.Pointer[testenv.Redis]
	primary.Store(old)
	front := must(net.Listen("tcp", "127.0.0.1:0"))
	var forwarding sync.WaitGroup
	t.Cleanup(func() { _ = front.Close(); forwarding.Wait() })
	forwarding.Go(func() {
		for near, err := front.Accept(); err == nil; near, err = front.Accept() {
			far := must(net.Dial("tcp", primary.Load().Addr))
			for _, ends := range [][2]net.Conn{{near, far}, {far, near}} {
				forwarding.Go(func() { _, _ = io.Copy(ends[0], ends[1]); _ = ends[0].Close() })
			}
		}
	})
	s := claimed(t, Config{URL: "redis://" + front.Addr().String()}, itemLayout)
	s.apply(0, 1, s.items(2, "a")...)

	primary.Store(next)
	_, deadPort, _ := net.SplitHostPort(testenv.FreeAddr(t))
	must(old.Client(t).Do(ctx, "replicaof", "127.0.0.1", deadPort).Result())
	wantRetry(t, s.tryApply(1, 2, s.items(2, "b")...), "READONLY")
	equal(t, "the new primary's cursor", epoch(0), s.claimAgain())
	s.apply(0, 2, s.items(2, "b")...)
	equal(t, "its key", "b", next.Client(t).HGet(ctx, "item:1", "name").Val())
}
