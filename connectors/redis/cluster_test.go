//go:build servers

package redis

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"millrace/connectors"
	"millrace/internal/testenv"
)

const clusterItems = 300

// TestCluster forms one, which takes seconds, for all its cases.
func TestCluster(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisCluster(t, "--user", testenv.RedisUser, "on", ">"+testenv.RedisPassword, "~*", "+@all")
	testEveryUse(t, g, []string{anyOnCluster}, []string{sinkOnCluster})
	g.Grant(t, documented(t, "a sink", anyOnCluster, sinkOnCluster))
	for _, c := range []struct {
		name string
		test func(*testing.T, *testenv.RedisGroup)
	}{
		{"stored format 1", storedCluster},
		{"discovery", discovery},
		{"a write that breaks off", brokenWrite},
		{"a flush of each node", flushOfEachNode},
		{"a slot on the move", movingSlot},
		{"a failover to a replica that lags", laggingReplica},
		{"a restart from an older dump", olderDump},
	} {
		for _, node := range g.Primaries {
			node.Do(t, "flushall")
		}
		t.Run(c.name, func(t *testing.T) { c.test(t, g) })
	}
	wantNothingDenied(t, g.Nodes()...)
}

func loadedCluster(t *testing.T, g *testenv.RedisGroup) tester {
	s := claimed(t, Config{URL: urlOf(g)}, itemLayout)
	s.apply(0, 1, s.items(clusterItems, "old")...)
	return s
}

func (s tester) wantAll(name string) {
	s.t.Helper()
	rows := s.scan()
	equal(s.t, "keys", clusterItems, len(rows))
	for key, row := range rows {
		equal(s.t, key, name, row["name"])
	}
}

// wantResync wants the writer to have noticed a loss, and to be able to make up for it.
func (s tester) wantResync() {
	s.t.Helper()
	equal(s.t, "the cursor", epoch(0), s.claimAgain())
	s.apply(0, 1, s.items(clusterItems, "mended")...)
	s.wantAll("mended")
	equal(s.t, "the cursor after the resync", epoch(1), s.claimAgain())
}

func storedCluster(t *testing.T, g *testenv.RedisGroup) {
	var stored struct {
		Strings map[string]string
		Hashes  map[string]map[string]string
	}
	must(0, json.Unmarshal(must(os.ReadFile("testdata/cluster-v1.json")), &stored))
	s := openTester(t, Config{URL: urlOf(g)}, itemLayout)
	for key, value := range stored.Strings {
		must(s.client.Set(t.Context(), key, value, 0).Result())
	}
	for key, fields := range stored.Hashes {
		must(s.client.HSet(t.Context(), key, fields).Result())
	}
	equal(t, "the cursor", epoch(7), must(s.Claim(t.Context(), 6)))
	s.apply(7, 8, s.items(2, "b")...)
	must(0, s.Erase(t.Context()))
	for _, node := range g.Primaries {
		equal(t, "the keys that Erase leaves", []string{}, must(node.Admin.Keys(t.Context(), "*").Result()))
	}
}

func discovery(t *testing.T, g *testenv.RedisGroup) {
	loadedCluster(t, g)
	g.Grant(t, "~* "+discoverCommands+" "+routingCommands)
	defer g.Grant(t, documented(t, "a sink", anyOnCluster, sinkOnCluster))
	families := must(Discover(t.Context(), urlOf(g), nil))
	equal(t, "the families", 1, len(families))
	equal(t, "the keys of "+families[0].Name, clusterItems, *families[0].Rows)
}

func brokenWrite(t *testing.T, g *testenv.RedisGroup) {
	s, full := loadedCluster(t, g), g.Primaries[1]
	full.Do(t, "config", "set", "maxmemory", 1)
	wantRetry(t, s.tryApply(1, 2, s.items(clusterItems, "new")...), "OOM")
	full.Do(t, "config", "set", "maxmemory", 0)
	seen := map[string]bool{}
	for _, row := range s.scan() {
		seen[row["name"]] = true
	}
	equal(t, "the names in between", map[string]bool{"old": true, "new": true}, seen)

	next := openTester(t, Config{URL: urlOf(g)}, itemLayout)
	equal(t, "the cursor", epoch(1), must(next.Claim(t.Context(), 2)))
	next.apply(1, 2, next.items(clusterItems, "new")...)
	next.wantAll("new")
}

// flushOfEachNode meets the record's node among them, and a new process after each.
func flushOfEachNode(t *testing.T, g *testenv.RedisGroup) {
	s := loadedCluster(t, g)
	for _, node := range g.Primaries {
		node.Do(t, "flushall")
		s.wantResync()
		node.Do(t, "flushall")
		s = openTester(t, Config{URL: urlOf(g)}, itemLayout)
		must(0, s.Check(t.Context()))
		s.wantResync()
	}
}

func movingSlot(t *testing.T, g *testenv.RedisGroup) {
	ctx, s := t.Context(), loadedCluster(t, g)
	from, to := g.Primaries[1], g.Primaries[2]
	keys := must(from.Admin.Keys(ctx, "item:*").Result())
	at := int(slotOf(keys[0]))
	equal(t, "the slot", int64(at), must(from.Admin.ClusterKeySlot(ctx, keys[0]).Result()))
	port := must(to.Admin.ConfigGet(ctx, "tls-port").Result())["tls-port"]
	move := func(key string) { from.Do(t, "migrate", "127.0.0.1", port, key, 0, 60_000) }
	to.Do(t, "cluster", "setslot", at, "importing", from.ID(t))
	from.Do(t, "cluster", "setslot", at, "migrating", to.ID(t))
	move(keys[0])

	var writing errgroup.Group
	writing.Go(func() error { return s.tryApply(1, 2, s.items(clusterItems, "new")...) })
	testenv.Eventually(t, "the write to meet the move", func() bool { return strings.Contains(from.Admin.Info(ctx, "errorstats").Val(), "TRYAGAIN") })
	for _, key := range must(from.Admin.ClusterGetKeysInSlot(ctx, at, 100).Result()) {
		move(key)
	}
	for _, node := range slices.Backward(g.Primaries) {
		node.Do(t, "cluster", "setslot", at, "node", to.ID(t))
	}
	if err := writing.Wait(); connectors.IsRetry(err) {
		// On a busy machine the move can outlast the writer's patience.
		equal(t, "the cursor", epoch(1), s.claimAgain())
		s.apply(1, 2, s.items(clusterItems, "new")...)
	} else {
		must(0, err)
	}
	equal(t, "the cursor", epoch(2), s.claimAgain())
	s.wantAll("new")
}

func (s tester) wantRecordOff(node *testenv.RedisNode) {
	s.t.Helper()
	if slices.Contains(must(node.Admin.Keys(s.t.Context(), recordPrefix+"*").Result()), s.recordKey) {
		s.t.Fatal("the record lies on the node that is to lose rows, which would make that easy to see")
	}
}

func laggingReplica(t *testing.T, g *testenv.RedisGroup) {
	s := loadedCluster(t, g)
	s.wantRecordOff(g.Primaries[0])
	g.CutReplica(t)
	s.apply(1, 2, s.items(clusterItems, "lost")...)
	g.Promote(t)
	s.wantResync()
}

func olderDump(t *testing.T, g *testenv.RedisGroup) {
	s := loadedCluster(t, g)
	node := g.Primaries[slices.IndexFunc(g.Primaries[1:], func(node *testenv.RedisNode) bool {
		return len(node.Admin.Keys(t.Context(), recordPrefix+"*").Val()) == 0
	})+1]
	node.Do(t, "save")
	// One key changes, so nearly every guard of the node is as it should be.
	key := must(node.Admin.Keys(t.Context(), "item:*").Result())[0]
	changed := s.items(clusterItems, "lost")
	s.apply(1, 2, changed[slices.IndexFunc(changed, func(r connectors.Record) bool { return string(r.Key) == key })])
	equal(t, "the cursor before", epoch(2), s.claimAgain())
	node.Stop(t)
	node.Start(t)
	s.wantResync()
}
