//go:build servers

package redis

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/testenv"
)

type failure = connectors.Failure

func minute(n int) time.Time { return time.Date(2026, 1, 1, 0, n, 0, 0, time.UTC) }

func openFailures(t *testing.T, url, name string) *Failures {
	f := must(OpenFailures(url, name))
	f.patience = time.Minute
	t.Cleanup(func() { f.Close() })
	return f
}

func newFailures(t *testing.T) *Failures {
	return openFailures(t, testenv.SharedRedis(t).URL(), rand.Text())
}

func add(t *testing.T, f *Failures, failures ...failure) {
	t.Helper()
	if err := f.Add(t.Context(), failures); err != nil {
		t.Fatal(err)
	}
}

func wantCounts(t *testing.T, f *Failures, want ...int64) {
	t.Helper()
	retrying, dead, err := f.Count(t.Context())
	equal(t, "the error", nil, err)
	equal(t, "retrying and dead", want, []int64{retrying, dead})
}

func rowKeys(failures []failure) (keys []string) {
	for _, f := range failures {
		keys = append(keys, string(f.Key))
	}
	return keys
}

func TestFailuresAreListedInOrder(t *testing.T) {
	f, ctx := newFailures(t), t.Context()
	add(t, f, failure{Key: []byte("late"), Due: minute(3)}, failure{Key: []byte("\xff\x00 a"), Due: minute(1)}, failure{Key: []byte("b"), Due: minute(2)})
	for _, key := range []string{"\xff", "(", "\x00", "\x00\x00", "+"} {
		add(t, f, failure{Key: []byte(key), Dead: true})
	}
	wantCounts(t, f, 3, 5)
	equal(t, "due", []string{"\xff\x00 a", "b"}, rowKeys(must(f.Due(ctx, minute(2), 10))))
	equal(t, "the first due", []string{"\xff\x00 a"}, rowKeys(must(f.Due(ctx, minute(9), 1))))
	equal(t, "the first dead", []string{"\x00", "\x00\x00", "("}, rowKeys(must(f.Dead(ctx, nil, 3))))
	equal(t, "the next dead", []string{"+", "\xff"}, rowKeys(must(f.Dead(ctx, []byte("("), 3))))
	equal(t, "found", []string{"b", "\x00"}, rowKeys(must(f.Find(ctx, [][]byte{[]byte("b"), []byte("none"), {0}}))))
	wantCounts(t, newFailures(t), 0, 0)
	equal(t, "Drop", nil, f.Drop(ctx))
	equal(t, "keys left", 0, must(f.client.Exists(ctx, f.entries, f.retry, f.dead).Result()))
}

func TestFailuresOfOneKeyMerge(t *testing.T) {
	const large = 1 << 62
	for name, c := range map[string]struct{ old, added, want failure }{
		"a tie goes to the new one": {
			failure{Reason: "old", Attempts: 10, Since: minute(1), Due: minute(2)},
			failure{Reason: "new \x00\n", Attempts: 9, Since: minute(3), Due: minute(4)},
			failure{Reason: "new \x00\n", Attempts: 10, Since: minute(1), Due: minute(4)},
		},
		"the higher version stays": {
			failure{Reason: "old", Version: large + 1, Attempts: 1, Since: minute(3), Due: minute(4)},
			failure{Reason: "new", Version: large, Attempts: 2, Since: minute(1), Due: minute(2), Dead: true},
			failure{Reason: "old", Version: large + 1, Attempts: 2, Since: minute(1), Due: minute(4)},
		},
		"generation comes before version": {
			failure{Generation: 9, Version: 50}, failure{Generation: 10, Version: 1}, failure{Generation: 10, Version: 1},
		},
		"a key dies":            {failure{}, failure{Dead: true}, failure{Dead: true}},
		"a dead key stays dead": {failure{Dead: true}, failure{Version: 1}, failure{Version: 1, Dead: true}},
	} {
		t.Run(name, func(t *testing.T) {
			f, key := newFailures(t), []byte("k")
			c.old.Key, c.added.Key, c.want.Key = key, key, key
			add(t, f, c.old)
			before := must(f.Find(t.Context(), [][]byte{key}))
			add(t, f, c.added)
			equal(t, "removed by an earlier reading", 0, must(f.Remove(t.Context(), before)))
			after := must(f.Find(t.Context(), [][]byte{key}))
			c.want.Revision = after[0].Revision
			equal(t, "the failure", []failure{c.want}, after)
			if c.want.Dead {
				wantCounts(t, f, 0, 1)
			} else {
				wantCounts(t, f, 1, 0)
			}
			equal(t, "removed", 1, must(f.Remove(t.Context(), after)))
			wantCounts(t, f, 0, 0)
		})
	}
}

func TestManyFailures(t *testing.T) {
	f := newFailures(t)
	var failures []failure
	var keys [][]byte
	for i := range 10_001 {
		keys = append(keys, fmt.Append(nil, i))
		failures = append(failures, failure{Key: keys[i]})
	}
	add(t, f, failures...)
	equal(t, "found", len(keys), len(must(f.Find(t.Context(), keys))))
	equal(t, "removed", len(keys), must(f.Remove(t.Context(), must(f.Due(t.Context(), minute(0), 20_000)))))
}

func TestFullListsRefuseOnlyNewKeys(t *testing.T) {
	f, a, b, c := newFailures(t), []byte("a"), []byte("b"), []byte("c")
	f.maxRetrying, f.maxDead = 1, 1
	wantRetry(t, f.Add(t.Context(), []failure{{Key: a}, {Key: b}, {Key: c, Dead: true}}), "retry list")
	add(t, f, failure{Key: a, Attempts: 1}, failure{Key: c})
	wantRetry(t, f.Add(t.Context(), []failure{{Key: a, Dead: true}}), "dead list")
	wantCounts(t, f, 1, 1)
	equal(t, "due", []string{"a"}, rowKeys(must(f.Due(t.Context(), minute(0), 10))))
}

func TestStoredFailuresV1(t *testing.T) {
	f, ctx := openFailures(t, testenv.SharedRedis(t).URL(), "shop/orders"), t.Context()
	var fixture map[string]map[string]string
	equal(t, "the fixture's error", nil, json.Unmarshal(must(os.ReadFile("testdata/failures-v1.json")), &fixture))
	for name, members := range fixture {
		for key, value := range members {
			if strings.HasSuffix(name, ":entries") {
				must(f.client.HSet(ctx, name, key, value).Result())
			} else {
				must(f.client.Do(ctx, "ZADD", name, value, key).Result())
			}
		}
	}
	equal(t, "due", []failure{{
		Key: []byte("order-1"), Reason: "Elasticsearch answered 503", Attempts: 3, Generation: 2, Version: 1<<53 + 1, Since: minute(0), Due: minute(1), Revision: "R1",
	}}, must(f.Due(ctx, minute(1), 10)))
	add(t, f, failure{Key: []byte("order-2"), Since: minute(5)})
	dead := must(f.Dead(ctx, nil, 10))
	equal(t, "dead", []failure{{
		Key: []byte("order-2"), Reason: "the field \"total\"\nis not a number", Attempts: 5, Generation: 2, Version: 41, Since: minute(0), Due: minute(60), Dead: true, Revision: dead[0].Revision,
	}}, dead)

	must(f.client.HSet(ctx, f.entries, "order-1", "2 R1 2 1 3 0 0 retry later").Result())
	_, err := f.Due(ctx, minute(1), 10)
	wantSetup(t, err, "order-1", "a later one")
	wantSetup(t, f.Add(ctx, []failure{{Key: []byte("order-1")}}), "order-1", "a later one")
}

func TestFailuresOnATroubledServer(t *testing.T) {
	server, ctx := testenv.StartRedis(t), t.Context()
	admin := server.Client(t)
	must(admin.Do(ctx, "ACL", "SETUSER", "u", "on", ">p", "~*", "+eval", "+evalsha").Result())
	f := openFailures(t, "redis://u:p@"+server.Addr, "n")
	wantSetup(t, f.Check(ctx), "ZADD", failuresCommands)
	must(admin.ACLSetUser(ctx, "u", strings.Fields("resetkeys ~millrace:* "+failuresCommands)...).Result())
	equal(t, "Check", nil, f.Check(ctx))
	add(t, f, failure{Key: []byte("k")})
	equal(t, "removed", 1, must(f.Remove(ctx, must(f.Due(ctx, minute(0), 1)))))

	must(admin.Do(ctx, "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru").Result())
	wantSetup(t, f.Check(ctx), "the dead list", "noeviction")

	server.Pause(t)
	f.patience = 50 * time.Millisecond
	wantRetry(t, f.Add(ctx, []failure{{Key: []byte("k")}}), "no answer")
	server.Resume(t)
	f.patience = time.Minute
	equal(t, "Drop", nil, f.Drop(ctx))
}

func TestLostListsAreNoticedByEveryoneWhoKnewThem(t *testing.T) {
	ctx, url, name := t.Context(), testenv.SharedRedis(t).URL(), rand.Text()
	adder, watcher := openFailures(t, url, name), openFailures(t, url, name)
	wantLost := func(want bool, dead int64) {
		t.Helper()
		for _, f := range []*Failures{adder, watcher} {
			wantCounts(t, f, 0, dead)
			equal(t, "lost", want, f.Lost())
		}
	}
	var stored map[string]string
	must(0, json.Unmarshal(must(os.ReadFile("testdata/failures-mark-v1.json")), &stored))
	wantLost(false, 0)
	must(adder.client.HSet(ctx, adder.mark, stored).Result())
	add(t, adder, failure{Key: []byte("a"), Dead: true})
	wantLost(false, 1)
	equal(t, "the mark", map[string]string{"birth": stored["birth"], "serial": "42"}, must(adder.client.HGetAll(ctx, adder.mark).Result()))

	t.Log("the server goes back to before the last Add")
	must(adder.client.HSet(ctx, adder.mark, stored).Result())
	wantLost(true, 1)
	wantLost(false, 1)

	t.Log("it is flushed, and more is added than it ever had")
	must(adder.client.Del(ctx, adder.entries, adder.dead, adder.mark).Result())
	for range 50 {
		add(t, adder, failure{Key: []byte("b"), Dead: true})
	}
	wantLost(true, 1)
	wantLost(false, 1)
}
