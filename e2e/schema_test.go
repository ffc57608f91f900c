//go:build servers

package e2e

import (
	"fmt"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"millrace/internal/testenv"
)

var (
	productsMirror = sink{name: "products", from: "shop.products", key: "product:{sku}"}
	productsLake   = sink{name: "products_lake", from: "shop.products", table: "shop.products", options: "commit: 100ms,"}
)

// logged counts the lines of the log that have a text.
func (c *process) logged(text string) int { return strings.Count(c.stderr.String(), text) }

// changesInPlace leave the views as they are.
var changesInPlace = []string{
	"ALTER TABLE orders ADD extra INT DEFAULT 5 FIRST, MODIFY quantity INT NOT NULL AFTER memo",
	"TRUNCATE TABLE stock",
	"UPDATE orders SET customer_id = NULL WHERE customer_id NOT IN (SELECT id FROM customers)",
	"CREATE TABLE regions (id INT PRIMARY KEY)",
	"INSERT INTO regions VALUES (0), (1), (2)",
	"ALTER TABLE customers ADD region INT",
	"UPDATE customers SET region = id % 3",
	"ALTER TABLE customers ADD FOREIGN KEY (region) REFERENCES regions (id) ON DELETE CASCADE",
	"ALTER TABLE orders ADD FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE ON UPDATE CASCADE",
	"DELETE FROM regions WHERE id = 1",
	"UPDATE customers SET id = id + 1000",
}

// changesOfViews give a mirror or a view other columns.
var changesOfViews = []string{
	"ALTER TABLE products ADD weight INT NOT NULL DEFAULT 7 AFTER sku, ADD note TEXT",
	"UPDATE products SET weight = 8, note = 'heavy' WHERE price > 50",
	"ALTER TABLE products MODIFY price DECIMAL(9,1) NOT NULL",
	"ALTER TABLE products RENAME COLUMN note TO remark, DROP weight",
	"CREATE TABLE _products_gho LIKE products",
	"ALTER TABLE _products_gho ADD colour VARCHAR(9) DEFAULT 'red'",
	"INSERT INTO _products_gho SELECT *, 'blue' FROM products WHERE price > 2",
	"RENAME TABLE products TO _products_del, _products_gho TO products",
	"DROP TABLE _products_del",
}

func TestSchemaChangesAreFollowed(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 500, salesHashes, productsMirror, productsLake)
	asleep := p.elsewhere()
	running := p.startLive()
	touch := func(n int) {
		p.exec(fmt.Sprintf("UPDATE orders SET quantity = %d WHERE id %% 5 = %[1]d %% 5", n), fmt.Sprintf("UPDATE products SET title = 'title %d' WHERE price > %[1]d * 9", n))
	}

	p.exec("ALTER TABLE orders ADD unused INT FIRST, RENAME COLUMN memo TO aside", "ALTER TABLE orders RENAME COLUMN aside TO memo, DROP unused", "CREATE INDEX by_name ON customers (name)")
	touch(0)
	if p.wait(); running.logged("copying tables")+running.logged("new plan") > 0 {
		t.Errorf("a change that no view uses was noticed:\n%s", &running.stderr)
	}
	running.terminate()
	asleep.copyStateOf(p)
	running = p.start()

	for n, statement := range append(changesInPlace, changesOfViews...) {
		t.Log(statement)
		copies := running.logged("copying tables")
		p.exec(statement)
		touch(n + 1)
		if p.wait(); !strings.Contains(statement, "TABLE") && running.logged("copying tables") > copies {
			t.Error("a write had tables copied")
		}
		p.compare(salesHashes, productsMirror)
	}
	p.wantExact()
	running.terminate()

	t.Log("a worker that was down for all of it")
	touch(0)
	asleep.start()
	asleep.wantExact()
}

func TestDDLThatBreaksAViewStopsItsTopology(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 200, salesHashes)
	running := p.startLive()

	t.Log("a table that is dropped and made again at once is ridden out")
	p.exec("CREATE TABLE spare SELECT * FROM customers WHERE id > 3", "DROP TABLE customers", "DO SLEEP(0.3)", shopTables[0], "INSERT INTO customers SELECT * FROM spare")
	p.wantExact()

	before := p.readRedis(salesHashes)
	p.exec("ALTER TABLE customers DROP tier", "UPDATE customers SET name = 'later'")
	contains(t, running.exits(1).stderr.String(), "ALTER TABLE customers DROP tier", "store.yaml:", "tier", "undo the change or edit the topology")
	if !reflect.DeepEqual(p.readRedis(salesHashes), before) {
		t.Error("changes from past the stop reached the sink")
	}
	p.views["sales"] = strings.Replace(salesView, "c.tier,", "", 1)
	p.save()
	if planned := p.command(0, "plan", p.file()).stdout.String(); !strings.Contains(planned, "computes sales") || strings.Contains(planned, "copies") {
		t.Errorf("the plan after the edit:\n%s", planned)
	}
	p.start()
	p.wantExact()
}

func TestGlobPicksUpNewTables(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE first (id INT PRIMARY KEY, n INT)", "INSERT INTO first VALUES (1, 1)")
	p.sinks = []sink{{name: "all", from: "shop.*", key: "{table}:{id}"}}
	p.save()
	running := p.startLive()
	p.exec("CREATE TABLE _first_new LIKE first", "INSERT INTO _first_new VALUES (1, 1)", "CREATE TABLE second (id INT PRIMARY KEY, n INT) SELECT 2 AS id, 2 AS n", "INSERT INTO first VALUES (3, 3)")
	p.wait()
	p.compare(sink{from: "shop.first", key: "first:{id}"}, sink{from: "shop.second", key: "second:{id}"})
	if sinks := running.report().Sinks; len(sinks) != 2 || running.sink("all.first").Resyncs != 0 {
		t.Errorf("want one new sink, and the other left alone: %+v", sinks)
	}
	p.exec("DROP TABLE first", "INSERT INTO second VALUES (4, 4)")
	p.wait()
	if p.compare(sink{from: "shop.second", key: "second:{id}"}); len(p.readRedis(sink{key: "first:{id}"})) != 2 {
		t.Error("the rows of a table that was dropped did not stay")
	}
}

func TestShardsOfTwoServersAreOneTable(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	servers, prefix := []*testenv.MySQL{p.mysql, testenv.StartMySQL(t, testenv.MySQLOptions{MariaDB: true})}, p.databases["shop"]+"_member_"
	want := map[string]record{}
	shard := func(server, database, table int) {
		name := fmt.Sprintf("%s%d.orders_%d", prefix, database, table)
		servers[server].Exec(t, "", fmt.Sprint("CREATE DATABASE IF NOT EXISTS ", prefix, database), "CREATE TABLE "+name+" (id INT PRIMARY KEY, total INT)",
			"INSERT INTO "+name+" VALUES (1, 10), (2, 20)", "DELETE FROM "+name+" WHERE id = 2")
		want[fmt.Sprintf("order:%s%d:orders_%d:1", prefix, database, table)] = record{"_database": fmt.Sprint(prefix, database), "_table": fmt.Sprint("orders_", table), "id": "1", "total": "10"}
	}
	check := func() {
		t.Helper()
		p.wait()
		if got := p.readRedis(sink{key: "order:{}"}); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if got := p.cache.HGet(t.Context(), "sum:1", "total").Val(); got != fmt.Sprint(10*len(want)) {
			t.Fatalf("the sum of %d shards is %s", len(want), got)
		}
		contains(t, p.command(0, "verify", p.file()).stdout.String(), fmt.Sprint(len(want), " rows, no difference"))
	}
	shard(0, 0, 0)
	shard(0, 0, 1)
	shard(1, 1, 0)
	p.write(p.header() + fmt.Sprintf(`  members:
    type: mysql
    urls: ["mysql://reader:${MYSQL_PASSWORD}@%s", "mysql://reader:${MYSQL_PASSWORD}@%s"]
    tables: {orders: {match: "%s*.orders_*"}}
    snapshot: {rows_per_second: 1000}
views:
  sums: SELECT id, SUM(total) AS total FROM members.orders GROUP BY id
sinks:
  orders: {from: members.orders, to: cache, key: "order:{_database}:{_table}:{id}"}
  sums: {from: sums, to: cache, key: "sum:{id}"}
`, servers[0].Addr, servers[1].Addr, prefix))
	p.start()
	check()

	t.Log("a new shard, in a new database")
	shard(1, 2, 0)
	check()

	t.Log("a column appears once every shard has it")
	for i, name := range []string{"0.orders_0", "0.orders_1", "1.orders_0", "2.orders_0"} {
		if servers[i/2].Exec(t, "", "ALTER TABLE "+prefix+name+" ADD state INT DEFAULT 4 FIRST"); i == 2 {
			check()
		}
	}
	for _, r := range want {
		r["state"] = "4"
	}
	check()
}

func (c *process) hangUp(logs string) {
	c.project.t.Helper()
	before := c.logged(logs)
	must(c.project.t, c.Signal(syscall.SIGHUP))
	testenv.Eventually(c.project.t, "the log to say "+logs, func() bool { return c.logged(logs) > before })
}

func TestEditLeavesOtherViewsAlone(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 1000, salesHashes)
	running := p.startLive()

	t.Log("a view is added that needs another table, and another column of one in use")
	p.views["memos"], p.views["shelves"] = "SELECT quantity, COUNT(memo) AS memos FROM shop.orders GROUP BY quantity", shelvesView
	p.sinks = append(p.sinks, sink{name: "memos", from: "memos", key: "memos:{quantity}"}, sink{name: "shelves", from: "shelves", key: "shelf:{depot}:{sku}"})
	p.save()
	writes.write(100)
	var planned string
	testenv.Eventually(t, "the catalog to know what is running", func() bool {
		planned = p.command(0, "plan", p.file()).stdout.String()
		return strings.Contains(planned, "running this file")
	})
	contains(t, planned, "copies "+p.databases["shop"]+".orders, "+p.databases["shop"]+".stock", "computes memos, shelves", "leaves sales")
	running.hangUp("msg=started")
	writes.write(100)
	if p.wantExact(); running.sink(salesHashes.name).Resyncs != 0 || running.logged("customers") > 0 {
		t.Errorf("a view that was not edited was computed again, or its tables copied:\n%s", &running.stderr)
	}

	t.Log("an edit that the stored tables serve copies none, and writes only what differs")
	copies := running.logged("copying tables")
	p.views["sales"] = strings.Replace(salesView, "<> 'void'", "<> 'void' AND o.id <> 1 AND o.id <> 2", 1)
	p.save()
	running.hangUp("msg=started")
	if p.wantExact(); running.sink(salesHashes.name).Records > 2 || running.sink("memos").Resyncs != 0 || running.logged("copying tables") > copies {
		t.Errorf("%+v\n%s", running.report().Sinks, &running.stderr)
	}

	t.Log("a file with a mistake changes nothing")
	sound := p.views["sales"]
	p.views["sales"] = "SELECT nothing FROM shop.orders"
	p.save()
	running.hangUp("goes on as it was")
	p.views["sales"] = sound
	p.save()
	writes.write(100)
	p.wantExact()
}
