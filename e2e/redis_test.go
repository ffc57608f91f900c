//go:build servers

package e2e

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"millrace/internal/testenv"
)

var groupAccount = []string{"--user", testenv.RedisUser, "on", ">" + testenv.RedisPassword, "~*", "+@all"}

// useGroup makes a cluster or a Sentinel's primary the project's Redis.
func (p *project) useGroup(g *testenv.RedisGroup) {
	p.redisURL = g.URL("${REDIS_PASSWORD}", "${SENTINEL_PASSWORD}")
	p.env = append(p.env, "SENTINEL_PASSWORD="+testenv.SentinelPassword)
	p.save()
}

// clusterRows is readRedis for the hashes of a cluster, asking each primary for its own.
func (p *project) clusterRows(g *testenv.RedisGroup, s sink) map[string]record {
	rows, single := map[string]record{}, *p
	for _, node := range g.Primaries {
		single.cache = node.Admin
		maps.Copy(rows, single.readRedis(s))
	}
	return rows
}

// Hazard 50, and the loss of one shard's data.
func TestRedisClusterThroughKillsAndTheLossOfAShard(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisCluster(t, groupAccount...)
	p, writes := newShop(t, 300, salesHashes)
	p.useGroup(g)
	isExact := func() bool {
		want := map[string]record{}
		for _, r := range p.answer(salesHashes) {
			want[keyOf(salesHashes.key, r)] = r
		}
		return len(want) > 0 && cmp.Equal(want, p.clusterRows(g, salesHashes))
	}

	t.Log("a kill when two nodes have their share of a write, and the third has refused its own")
	running, full := p.startLive(), g.Primaries[1]
	before := p.clusterRows(g, salesHashes)
	full.Do(t, "config", "set", "maxmemory", 1)
	p.exec("UPDATE orders SET placed = placed + INTERVAL 1 SECOND")
	testenv.Eventually(t, "a write that is half done", func() bool {
		return running.sink("hashes").Error != "" && !cmp.Equal(before, p.clusterRows(g, salesHashes))
	})
	running.Kill()
	if full.Do(t, "config", "set", "maxmemory", 0); isExact() {
		t.Fatal("the write was whole, which proves nothing")
	}
	p.killAt("redis-rows-written@2", writes)
	writes.write(20)
	running = p.startLive()
	if wantNoResync(running); !isExact() {
		t.Fatal("the cluster differs from MySQL")
	}

	t.Log("with no write and no command to prompt it")
	full.Do(t, "flushall")
	testenv.Eventually(t, "a flushed shard to be mended", isExact)
	g.CutReplica(t)
	p.exec("UPDATE orders SET placed = placed + INTERVAL 1 SECOND")
	p.wait()
	g.Promote(t)
	testenv.Eventually(t, "a shard that has failed over to be mended", isExact)
	p.verify()
}

// Hazard 51.
func TestRedisFailoverToAReplicaThatLags(t *testing.T) {
	t.Parallel()
	g := testenv.StartRedisSentinel(t, groupAccount...)
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE events (id INT PRIMARY KEY)")
	p.views["total"] = "SELECT COUNT(*) AS n FROM shop.events"
	p.sinks = []sink{{name: "total", from: "total", key: "total"}, {name: "events", from: "shop.events", key: "event:{id}"}}
	p.useGroup(g)
	running, inserted := p.startLive(), 0
	insertUpTo := func(count int) {
		var statements []string
		for ; inserted < count; inserted++ {
			statements = append(statements, fmt.Sprintf("INSERT INTO events VALUES (%d)", inserted))
		}
		p.exec(statements...)
	}
	total := func(node *testenv.RedisNode) string { return node.Admin.HGet(t.Context(), "total", "n").Val() }
	insertUpTo(300)
	p.wait()
	g.CutReplica(t)
	insertUpTo(600)
	p.wait()
	if total(g.Primaries[0]) != "600" || total(g.Replica) != "300" {
		t.Fatalf("the primary counts %s and the replica %s", total(g.Primaries[0]), total(g.Replica))
	}
	g.Promote(t)
	insertUpTo(1000)
	p.cache = g.Primaries[0].Admin
	testenv.Eventually(t, "the count on the new primary", func() bool { return total(g.Primaries[0]) == "1000" })
	p.wait()
	p.compare(p.sinks[1])
	if printed := running.stderr.String(); strings.Contains(printed, "sentinel+") || strings.Contains(printed, "sentinel%2B") {
		t.Errorf("the log has the sentinels' password:\n%s", printed)
	}
}

func TestEvictedKeysAreMended(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 3000, salesHashes)
	ctx := t.Context()
	p.startLive()
	used, err := strconv.Atoi(p.cache.InfoMap(ctx, "memory").Item("Memory", "used_memory"))
	must(t, err)
	keys := p.cache.DBSize(ctx).Val()
	var left *redis.IntCmd
	// Sent at once, these leave the writer no time to mend before the keys are counted.
	_, err = p.cache.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Do(ctx, "config", "set", "maxmemory-policy", "allkeys-random", "maxmemory", used-150_000)
		left = pipe.DBSize(ctx)
		return pipe.ConfigSet(ctx, "maxmemory", "0").Err()
	})
	if must(t, err); left.Val() >= keys {
		t.Fatalf("none of %d keys was evicted", keys)
	}
	testenv.Eventually(t, "the sink to be whole again", func() bool {
		lines, _ := p.differences(salesHashes)
		return len(lines) == 0
	})
}

func TestAValueOf64MBReachesRedis(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE files (id INT PRIMARY KEY, content LONGTEXT)")
	p.sinks = []sink{{name: "files", from: "shop.files", key: "file:{id}"}}
	p.save()
	p.startLive()
	const repeats = 64_000_000 / 16
	p.exec(fmt.Sprintf("INSERT INTO files VALUES (1, REPEAT('0123456789abcdef', %d))", repeats))
	p.wait()
	if stored := p.cache.HGet(t.Context(), "file:1", "content").Val(); stored != strings.Repeat("0123456789abcdef", repeats) {
		t.Fatalf("Redis has %d bytes", len(stored))
	}
}
