//go:build servers

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/testenv"
)

const (
	tiersView = `SELECT c.tier, o.state = 'open' AS open, COUNT(*) AS orders, SUM(o.quantity * p.price) AS total, MAX(o.placed) AS last, COUNT(DISTINCT o.customer_id) AS buyers
		FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id JOIN shop.products p ON p.sku = o.sku GROUP BY 1, 2`
	largestView = "SELECT id, quantity FROM shop.orders ORDER BY quantity DESC, id LIMIT 5"
)

func newFleetShop(p *project, orders int) *writer {
	// These tests wait long for workers, and ten commits a second would keep a core busy meanwhile.
	const calmly = "commit: 1s,"
	lake := salesLake
	lake.options = calmly
	writes := p.openShop(orders, salesHashes, lake,
		sink{name: "tiers", from: "tiers", key: "tier:{tier}:{open}"}, sink{name: "tiers_lake", from: "tiers", table: "shop.tiers", options: calmly},
		sink{name: "largest", from: "largest", key: "largest:{id}"})
	p.views["tiers"], p.views["largest"] = tiersView, largestView
	return writes
}

func TestAFleetOutlivesItsWorkersAndServers(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.StartMySQL(t, testenv.MySQLOptions{GTID: true}))
	writes, c := newFleetShop(p, 2000), newCrew(p, testenv.StartKafka(t))
	captures := []*hand{c.hire(client.CaptureRole), c.hire(client.CaptureRole)}
	for range 3 {
		c.hire(client.PipelineRole)
	}
	c.apply(c.connections())
	c.applyShards(4)
	const tasks = 5
	settle := func(workers int, out *hand) {
		t.Helper()
		writes.until("the tasks to settle", func() bool { return c.settled(topologyName, tasks, workers, out) })
	}
	step := func(what string) { t.Log(time.Now().Format(time.TimeOnly), what) }
	settle(3, nil)
	c.wantExact()

	step("a shard's worker is killed, and another takes its place")
	lost := c.tasks(topologyName)["shard-1"]
	lost.Kill()
	settle(2, lost)
	added := c.hire(client.PipelineRole)
	settle(3, nil)

	step("the main task's worker is frozen, and wakes up after its successor has written")
	frozen := c.tasks(topologyName)["main"]
	writes.write(20)
	frozen.signal(syscall.SIGSTOP)
	settle(2, frozen)
	c.wantExact()
	frozen.signal(syscall.SIGCONT)
	for began := time.Now(); time.Since(began) < 2*time.Second; {
		c.compare(salesHashes, c.sinks[2])
	}
	settle(3, nil)

	step("the capture is killed amid a transaction with rows larger than a Kafka message")
	active := c.tasks(c.captureName())["main"]
	p.exec("ALTER TABLE orders MODIFY memo LONGTEXT", "UPDATE orders SET quantity = quantity + 1, memo = IF(id < 4, REPEAT(UUID(), 100000), REPEAT('x', 2000))")
	active.Kill()
	writes.until("the standby", func() bool { return c.settled(c.captureName(), 1, 1, active) })
	c.start(active)

	step("a worker's disk is wiped")
	c.wipe(c.tasks(topologyName)["shard-2"])
	settle(3, nil)

	step("the broker is restarted")
	c.broker.Kill()
	writes.write(40)
	c.broker.Start(t)
	settle(3, nil)
	c.wantExact()

	step("without the catalog, a worker is removed and a capture frozen")
	active = c.tasks(c.captureName())["main"]
	c.serving.Kill()
	active.signal(syscall.SIGSTOP)
	writes.write(20)
	added.terminate()
	writes.write(20)
	testenv.Eventually(t, "the sinks", func() bool {
		sales, _ := p.differences(salesHashes)
		tiers, _ := p.differences(c.sinks[2])
		return len(sales)+len(tiers) == 0
	})
	active.signal(syscall.SIGCONT)
	c.startCatalog()
	settle(2, added)
	c.wantExact()
	writes.wantEveryKindOfChange("orders", "customers", "products")
	writes.until("one binlog connection", func() bool { return p.binlogReaders() == 1 })
	for _, h := range captures {
		h.terminate()
	}
}

func TestAFleetTakesOverFromOneProcessAndChangesItsShards(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	writes := newFleetShop(p, 500)
	p.sinks = append(p.sinks, sink{name: "stock", from: "shop.stock", key: "stock:{sku}:{depot}"}, sink{name: "titled", from: "titled", table: "shop.titled"})
	p.views["titled"] = "SELECT v.page, c.* FROM shop.visits v JOIN shop.customers c ON c.id = v.customer_id"
	p.save()
	p.command(0, "run", p.file(), "--once")

	t.Log("the same file on three shards, with no capture worker")
	c := newCrew(p, testenv.SharedKafka(t))
	first := c.hire(client.PipelineRole)
	c.apply(c.connections())
	c.applyShards(3)
	contains(t, c.do(0, "plan", "applied.yaml"), "orders: split by id", "customers: copied to every shard", "hashes: written by the shards, each its own id",
		"sales_lake: computed by the shards", "tiers: merged and written by the main task")
	writes.until("the tasks", func() bool { return c.settled(topologyName, 4, 1, nil) })
	c.wantExact()

	t.Log("a planned move resyncs nothing, and carries a pause")
	contains(t, c.do(0, "pause", "store/hashes"), "paused")
	second := c.hire(client.PipelineRole)
	writes.until("a move", func() bool { return c.settled(topologyName, 4, 2, nil) })
	contains(t, c.do(1, "wait", topologyName), "sink hashes is paused")
	c.do(0, "resume", topologyName)
	c.wantExact()
	if log := second.stderr.String(); !strings.Contains(log, "restored the checkpoint") || strings.Contains(log, "sink holds its view") {
		t.Errorf("the second worker logged:\n%s", log)
	}

	t.Log("DDL reaches the main task, which reads no table; and a repair reaches every shard")
	p.exec("ALTER TABLE customers ADD weight INT NOT NULL DEFAULT 7")
	c.wantExact()
	p.exec("ALTER TABLE customers DROP weight")
	c.wantExact()
	p.exec("SET sql_log_bin = 0", "UPDATE orders SET quantity = quantity + 100 WHERE id % 5 = 0")
	for i := range 6 {
		must(t, p.cache.HSet(t.Context(), fmt.Sprint("sale:", 9000+i), "id", i).Err())
	}
	c.do(3, "verify", "store/tiers_lake")
	contains(t, c.do(0, "verify", "store/tiers_lake", "--repair"), "repaired, no difference left")
	c.do(0, "verify", topologyName, "--repair")
	c.wantExact()

	for _, shards := range []int{2, 1} {
		t.Log(shards, "shards")
		c.applyShards(shards)
		tasks := map[int]int{2: 3, 1: 1}[shards]
		writes.until("the new tasks", func() bool { return len(c.tasks(topologyName)) == tasks })
		c.wantExact()
	}
	testenv.Eventually(t, "the shards' checkpoints and topics to go", func() bool {
		left, _ := filepath.Glob(filepath.Join(c.checkpoints, c.name, topologyName, "*", "shard-*"))
		topics, err := c.broker.Admin.ListTopics(t.Context())
		return err == nil && len(left) == 0 && !strings.Contains(fmt.Sprint(topics.Names()), c.name+".exchange")
	})
	first.terminate()
	second.terminate()

	t.Log("and back to one process")
	c.serving.terminate()
	writes.write(20)
	p.command(0, "run", p.file(), "--once", "--resnapshot")
	p.compare(p.sinks...)
}

func TestShardsHoldDeletesAndTheCaptureFindsAnAccountThatWorks(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	hashes, lake := salesHashes, salesLake
	hashes.options, lake.options = "max_delete: 100,", lake.options+"max_delete: 100,"
	writes, c := p.openShop(400, hashes, lake), newCrew(p, testenv.SharedKafka(t))
	c.apply(c.connections())
	p.exec("CREATE USER dropped", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO dropped")
	c.apply(fmt.Sprintf(`version: 1
name: first
connections: {locked: {type: mysql, url: "mysql://dropped@%s/%s"}}
sinks: {kept: {from: locked.orders, to: cache, key: "first:{id}"}}
`, p.mysql.Addr, p.databases["shop"]))
	p.exec("DROP USER dropped")
	c.applyShards(2)
	c.hire(client.CaptureRole)
	c.hire(client.PipelineRole)
	writes.until("the capture and the tasks", func() bool { return c.settled(c.captureName(), 1, 1, nil) && c.settled(topologyName, 3, 1, nil) })
	c.wantExact()

	before := []int{len(p.readRedis(hashes)), len(p.readLake(lake.table))}
	p.exec("SET binlog_format = STATEMENT", "DELETE FROM orders WHERE id % 5 < 3")
	for _, held := range []sink{hashes, lake} {
		contains(t, c.do(1, "wait", topologyName+"/"+held.name), "max_delete")
	}
	if after := []int{len(p.readRedis(hashes)), len(p.readLake(lake.table))}; !slices.Equal(before, after) {
		t.Fatalf("the sinks went from %v rows to %v", before, after)
	}
}
