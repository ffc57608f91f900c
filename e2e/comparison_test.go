//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

// comparing starts `millrace compare`, with a temporary folder of the project's own.
func (p *project) comparing(args ...string) *process {
	p.t.Helper()
	must(p.t, os.MkdirAll(filepath.Join(p.dir, "tmp"), 0o700))
	return p.spawnExactly([]string{"TMPDIR=" + filepath.Join(p.dir, "tmp")}, append([]string{"compare", "--server", p.addr, "--file", p.file()}, args...)...)
}

func (p *project) leftovers() []string {
	left, err := filepath.Glob(filepath.Join(p.dir, "tmp", "millrace-*", "*"))
	must(p.t, err)
	return left
}

// compared waits for `compare --json`, and sums each result up in a line.
func (c *process) compared(code int) (made client.Comparison, lines string) {
	c.project.t.Helper()
	must(c.project.t, json.Unmarshal([]byte(c.exits(code).stdout.String()), &made))
	for _, r := range made.Results {
		if lines += fmt.Sprintf("%s %s -%d +%d ~%d ?%d %v %v\n", r.Sink, r.Verdict, r.OnlyInA, r.OnlyInB, r.Changed, r.Undecided, r.Added, r.Dropped); r.Verdict == client.Match && *r.A != *r.B {
			c.project.t.Errorf("%s matches with %v and %v", r.Sink, r.A, r.B)
		}
	}
	return made, lines
}

func TestCompareDatasetsAcrossSystems(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 300,
		sink{name: "orders", from: "shop.orders", table: "ods.orders", options: "commit: 1h,"}, visitsLake,
		sink{name: "lake", from: "shop.kinds", table: "ods.kinds"}, sink{name: "hash", from: "shop.kinds", key: "kind:{id}"}, sink{name: "doc", from: "shop.kinds", key: "doc:{id}", json: true})
	p.zone = "+08:00"
	p.exec(`CREATE TABLE kinds (id INT PRIMARY KEY, f FLOAT, d DOUBLE, n DECIMAL(50,6), u BIGINT UNSIGNED, z INT(5) ZEROFILL, bits BIT(9), y YEAR,
			day DATE, wall DATETIME(3), at TIMESTAMP(6) NULL, span TIME(2), s VARCHAR(9), e ENUM('a', 'b'), j JSON, raw VARBINARY(9))`,
		`INSERT INTO kinds VALUES (1, 123456.789, 0.12345, -1.5, 18446744073709551615, 7, 257, 2024, '2024-01-31', '2024-01-31 08:00:00.120', '2024-01-31 08:00:00.000001', '-100:00:01.5', 'Zoë', 'b', '{"b": [1, null], "a": "x"}', x'00ff'),
			(2, -0e0, 1e300, 0, 0, 0, 0, 1999, '1000-01-01', '9999-12-31', '1971-01-01', '00:00:00', '', 'a', '"text"', '')`,
		`INSERT INTO kinds (id) VALUES (3)`,
		`CREATE TABLE copy (S TEXT, ID BIGINT, d DECIMAL(9,5), added INT)`, `INSERT INTO copy VALUES ('Zoë', 1, 0.12346, 0), (NULL, 2, 7, 0), (NULL, 4, NULL, 0), (NULL, 4, NULL, 0)`)
	p.save()
	running := p.startLive()
	var runs []*process
	for _, copied := range []string{"lake.ods.kinds", "cache.kind", "store/doc"} {
		runs = append(runs, p.comparing("shop.kinds", copied, "--json"))
	}
	var totals []client.Total
	for _, run := range append(runs, p.comparing(p.file()+"/lake", "lake.ods.kinds", "--json")) {
		made, _ := run.compared(0)
		totals = append(totals, *made.Results[0].B)
	}
	if totals[0].Rows != 3 || totals[1] != totals[2] {
		t.Errorf("the totals are %v", totals)
	}

	// The table's next commit is an hour away, unless it is waited for.
	writes.write(50)
	busy := p.comparing("shop.orders", "lake.ods.orders", "--json")
	writes.until("the comparison", busy.ended)
	if made, lines := busy.compared(busy.cmd.ProcessState.ExitCode()); made.Verdict == client.Differs {
		t.Errorf("under writes: %s", lines)
	}
	p.wait()
	running.terminate()

	p.exec("INSERT INTO visits VALUES (99, 'twice'), (99, 'twice')")
	must(t, p.cache.HSet(t.Context(), "kind:1", "n", "many").Err())
	must(t, p.cache.HDel(t.Context(), "kind:2", "s").Err())
	visits, tampered := p.comparing("shop.visits", "lake.shop.visits"), p.comparing("shop.kinds", "cache.kind")
	narrow := p.comparing("shop.kinds", "shop.copy", "--ignore", "f,n,u,z,bits,y,day,wall,at,span,e,j")
	contains(t, visits.exits(3).stdout.String(), "rows: 2 only in A\n", `only in A  customer_id=99 page="twice"; 2 in A, 0 in B`, "They differ.")
	contains(t, tampered.exits(3).stdout.String(), `id=1  n is -1.5 in A, "many" in B`, `id=2  s is "" in A, NULL in B`)
	contains(t, narrow.exits(3).stdout.String(), "columns added in B: added\n", "columns dropped in B: raw\n", "1 only in A, 2 only in B, 1 changed", "d in 1, s in 1")

	// Another engine's table has NaN, and a list.
	testenv.RunPython(t, "pyiceberg", nil, nil, "../connectors/iceberg/testdata/write_tables.py", filepath.Join(p.dir, "tmp"))
	p.write(p.header() + "  other: {type: iceberg, url: \"sqlite:tmp/catalog.db\"}\n")
	contains(t, p.comparing("other.py.typed", "other.py.typed").exits(3).stdout.String(), "columns that cannot be read: tags\n", "Undecided")
	p.comparing("other.py.typed", "other.py.typed", "--ignore", "tags").exits(0)

	for wanted, args := range map[string][]string{
		`try "page"`:                  {"shop.visits", "lake.shop.visits", "--key", "pgae"},
		`neither side has the column`: {"shop.visits", "lake.shop.visits", "--ignore", "pgae"},
		`try "visits"`:                {"shop.vists", "lake.shop.visits"},
		`one is a dataset and one a`:  {"shop.visits", p.file()},
	} {
		contains(t, p.comparing(args...).exits(2).stderr.String(), wanted)
	}
	if left := p.leftovers(); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

// mixed is writes to MySQL and to a topic at once.
type mixed struct {
	*writer
	clicks *clicks
}

func (m mixed) through(command *process) *process {
	m.t.Helper()
	m.until("the end of "+command.name, func() bool {
		m.clicks.send(5)
		must(m.t, m.clicks.cache.HSet(m.t.Context(), fmt.Sprint("rate:", m.random.IntN(7)), "factor", m.random.IntN(1000)).Err())
		m.exec("UPDATE products SET price = price + 1 WHERE sku LIKE 'sku-_'")
		m.exec(fmt.Sprintf("REPLACE INTO orders VALUES (%d, 1, 'sku-1', 1, 'open', NOW(), NULL)", 1000+m.random.IntN(200)))
		return command.ended()
	})
	return command
}

func TestCompareVersionsBesideTheLiveOneUnderWrites(t *testing.T) {
	t.Parallel()
	c := newClicks(t)
	writes := mixed{c.openShop(300), c}
	// Every row of these changes all the time, so no rechecking could clear it.
	c.views = `  totals: SELECT state, COUNT(*) AS orders, SUM(quantity * p.price) AS worth FROM shop.orders JOIN shop.products p USING (sku) GROUP BY state
  recent: SELECT COUNT(*) AS orders FROM shop.orders WHERE placed > NOW() - INTERVAL 3 SECOND
  priced: SELECT /*+ LOOKUP(p, r) */ c.id, p.price, r.factor FROM bus.clicks c LEFT JOIN shop.products p ON p.sku = CONCAT('sku-', c.slot + 1) LEFT JOIN rates.rate r ON r.slot = c.slot
  minutes: SELECT TUMBLE(at, '1s') AS second, COUNT(*) AS clicks FROM bus.clicks GROUP BY second
`
	c.sinks = `  totals: {from: totals, to: cache, key: "total:{state}", ttl: 1h}
  recent: {from: recent, to: cache, key: recent}
  priced: {from: priced, to: lake, table: ads.priced}
  minutes: {from: minutes, to: lake, table: ads.minutes}
  orders: {from: shop.orders, to: lake, table: ods.orders, keep_rows: {column: placed, for: 1d}}
`
	c.columns, c.tableOptions = c.columns+", at: datetime(3)", "metadata: {at: timestamp}, time: {column: at, lateness: 1m},"
	c.save()
	content, err := os.ReadFile(c.file())
	must(t, err)
	old := strings.NewReplacer(
		"type: mysql,", "type: mysql, server_id: 4711,",
		"  bus:\n", "  rates: {type: redis, url: \"redis://default:spelled-out@"+c.redis.Addr+"\", tables: {rate: {key: \"rate:{slot}\", columns: {slot: int, factor: int}}}}\n  bus:\n",
	).Replace(string(content))
	changed := func(pairs ...string) string {
		return office{project: c.project}.saved("changed.yaml", strings.NewReplacer(pairs...).Replace(old))
	}
	c.write(old)
	c.send(30)
	running := c.startLive()
	c.expire()
	_, lines := c.comparing("store", c.file(), "--json").compared(3)
	contains(t, lines, "priced undecided", "totals match")
	c.send(30)
	if handed := c.get(200, "/v1/topologies/store/file"); strings.Contains(handed, "spelled-out") {
		t.Errorf("the process hands out %s", handed)
	}

	same := changed("COUNT(*) AS orders, SUM(quantity * p.price)", "COUNT(id) AS orders, SUM(p.price * quantity) * 1e0", "ads.priced", "ads.moved", "ttl: 1h", "ttl: 1s")
	doomed := c.comparing("store", same)
	testenv.Eventually(t, "a shadow", func() bool { return len(c.leftovers()) > 1 })
	doomed.Kill()
	made, lines := writes.through(c.comparing("store", same, "--json")).compared(0)
	if len(made.Results) != 5 || slices.ContainsFunc(made.Results, func(r client.Compared) bool { return r.Settled > 0 || r.A.Rows == 0 }) {
		t.Errorf("the shadows were not level:\n%s", lines)
	}
	contains(t, fmt.Sprint(made), "its place changes from ads.priced in lake to ads.moved in lake", "its ttl changes from 1h0m0s to 1s", "bus.clicks was not read from the first record")

	other := changed("GROUP BY state", "WHERE id <> 1 OR state = '' GROUP BY state", "c.id, p.price,", "c.id, c.note,", "for: 1d", "for: 36500d", "  recent: {", "  fresh: {")
	c.exec("REPLACE INTO products VALUES ('sku-1', 'one', 1)", "REPLACE INTO orders VALUES (1, 1, 'sku-1', 1, 'kept', '2024-01-01', NULL)")
	writes.statement = statements(nil, "UPDATE orders SET quantity = quantity + 1 WHERE id = 2")
	_, lines = writes.through(c.comparing(c.file(), other, "--json")).compared(3)
	contains(t, lines, "fresh differs", "recent differs", "minutes match", "priced differs -0 +0 ~0 ?0 [note] [price]", "totals differs -1 +0 ~0 ?0", "orders differs -0 +")

	// No sink reads the view that changes.
	reported := func(name, state string) string {
		return office{project: c.project}.saved(name, strings.Replace(old, "views:\n", "views:\n  picked: SELECT placed FROM shop.orders WHERE state = '"+state+"'\n", 1)+
			"reports: {picks: {from: picked, time: placed}, all_orders: {from: shop.orders, time: placed}}\n")
	}
	made, lines = c.comparing(reported("open.yaml", "open"), reported("void.yaml", "void"), "--skip", "totals,recent,priced,minutes,orders", "--json").compared(3)
	if len(made.Results) != 1 || made.Results[0].Sink != "picks" {
		t.Errorf("with a report's view changed:\n%s", lines)
	}

	if left := c.leftovers(); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
	c.wait()
	contains(t, c.command(0, "verify", "store/totals").stdout.String(), "no difference")
	if logged := running.stderr.String(); strings.Contains(logged, "source is failing") || strings.Contains(logged, "taken this sink over") {
		t.Errorf("the live topology was disturbed:\n%s", logged)
	}
	contains(t, office{project: c.project, server: c.addr}.do(0, "catalog", "comparisons", "store"), " match\n", " differs\n", " undecided\n")

	// A topic against what was made of it, whose first records it has lost.
	contains(t, c.comparing("bus.clicks", "lake.ads.priced", "--key", "id", "--ignore", "slot,note,at,price,factor").exits(3).stdout.String(), "rows: 30 only in B\n")
}
