//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

const movingTables = `version: 1
name: store
views:
  events: SELECT id, slot FROM bus.clicks
  last:   SELECT slot, MAX(id) AS id, COUNT(*) AS clicks FROM bus.clicks GROUP BY slot
sinks:
  log:  {from: events, to: lake, table: ads.clicks, commit: 1s}
  last: {from: last, to: lake, table: ads.last, commit: 3s}
`

const readingTheLog = `version: 1
name: reader
views:
  total: SELECT COUNT(*) AS clicks, COUNT(DISTINCT id) AS ids FROM lake.ads.clicks
sinks:
  total: {from: total, to: cache, key: "total:all"}
`

// mover is an office whose applied topologies write and read the lake while clicks keep coming.
type mover struct {
	office
	clicks *clicks
}

// copying starts a copy of a table of the namespace ads, which kills itself at a point unless that is empty.
func (m mover) copying(killAt, table, to string, flags ...string) *process {
	env := []string{"MILLRACE_SERVER=" + m.server, "MILLRACE_KILL_AT=" + killAt}
	return m.spawnExactly(env, append([]string{"copy", "lake.ads." + table, to + ".ads." + table, "--json"}, flags...)...)
}

// ends sends clicks until a copy has ended, and returns its outcome if it printed one.
func (m mover) ends(copying *process, code int) (outcome client.Copy) {
	m.t.Helper()
	m.clicks.until("the end of "+copying.name, copying.ended)
	if printed := copying.exits(code).stdout.String(); printed != "" {
		must(m.t, json.Unmarshal([]byte(printed), &outcome))
	}
	return outcome
}

func (m mover) settle() {
	m.do(0, "wait", "store")
	m.do(0, "wait", "reader")
	wantLines(m.t, "the reader's total", m.cached("total", "clicks", "ids"), fmt.Sprintf("%d|%[1]d", m.clicks.sent))
}

func TestTablesMoveToOtherWarehousesUnderLiveWrites(t *testing.T) {
	t.Parallel()
	c, s3 := newClicks(t), testenv.SharedS3(t)
	c.env = append(c.env, "S3_SECRET="+testenv.S3SecretKey)
	m := mover{office{project: c.project, server: c.addr}, c}
	running, api, cold := m.serve("run"), m.api(), filepath.Join(c.dir, "cold", "catalog.db")
	m.apply(m.connections() + fmt.Sprintf(`  cold: {type: iceberg, url: "sqlite:%s"}
  far:  {type: iceberg, url: %q, endpoint: %q, access_key: %s, secret_key: "${S3_SECRET}"}
  bus:  {type: kafka, brokers: [%q], tables: {clicks: {topic: %s, columns: {id: bigint, slot: int}}}}
`, cold, s3.CatalogURL, s3.Endpoint, testenv.S3AccessKey, c.broker.Addr, c.topic))
	c.send(100)
	m.apply(movingTables)
	m.do(0, "wait", "store")
	c.send(100)
	m.apply(readingTheLog)
	m.settle()
	rebuilds := func() int {
		return running.logged("copying tables") + running.logged("comparing the sink") + running.logged("sink holds its view") + running.logged("reading that again")
	}
	before := rebuilds()

	t.Log("a copy that is killed goes on from its files")
	m.ends(m.copying("after-copied-file@2", "clicks", "cold"), killed)
	if outcome := m.ends(m.copying("", "clicks", "cold", "--bandwidth", "20MB/s"), 0); outcome.SentFiles > outcome.Files-2 || outcome.Verified.Verdict != client.Match {
		t.Errorf("after a kill: %+v", outcome)
	}
	contains(t, m.do(2, "copy", "lake.ads.last", "cold.ads.clicks"), "holds another table")
	if known, err := api.Copy(t.Context(), "cold.ads.clicks"); err != nil || known.State != client.CopyDone {
		t.Errorf("after a refusal the catalog has %+v, %v", known, err)
	}

	t.Log("a switch that is killed leaves the sink waiting, until it is abandoned")
	m.ends(m.copying("after-seal@1", "clicks", "cold", "--switch"), killed)
	c.until("the sink to wait", func() bool { return running.logged("being moved to cold.ads.clicks") > 0 })
	if known, err := api.Copy(t.Context(), "cold.ads.clicks"); err != nil || !known.Sealed {
		t.Errorf("the catalog has %+v, %v", known, err)
	}
	m.ends(m.copying("", "clicks", "cold", "--abandon"), 0)
	m.settle()

	t.Log("a copy follows until another run switches, which is killed twice on the way")
	following := m.copying("", "clicks", "cold", "--follow")
	sent := c.sent
	c.until("later clicks in the copy", func() bool { return len(testenv.ReadIceberg(t, cold, "ads.clicks")) > sent })
	m.ends(m.copying("before-switch@1", "clicks", "cold", "--switch"), killed)
	m.ends(following, 0)
	m.ends(m.copying("after-switch@1", "clicks", "cold", "--switch"), killed)
	if outcome := m.ends(m.copying("", "clicks", "cold", "--switch"), 0); outcome.State != client.CopySwitched {
		t.Errorf("after the switch: %+v", outcome)
	}

	t.Log("a keyed table, with its position deletes, goes to a REST catalog and S3")
	if outcome := m.ends(m.copying("", "last", "far", "--switch"), 0); outcome.Verified.B.Rows != 7 {
		t.Errorf("the keyed table: %+v", outcome.Verified)
	}
	c.until("both sinks to move", func() bool { return running.logged("the sink has been moved") == 2 })
	must(t, os.RemoveAll(filepath.Join(c.dir, "lake", "ads")))
	c.send(100)
	m.settle()
	var ids []int
	for _, row := range testenv.ReadIceberg(t, cold, "ads.clicks") {
		id, err := strconv.Atoi(*row["id"])
		must(t, err)
		ids = append(ids, id)
	}
	c.wantOnce("the moved log", ids, 0, 0)
	m.do(0, "verify", "store/last")
	contains(t, m.do(0, "query", "--format", "csv", "SELECT SUM(clicks) AS n FROM lake.ads.last"), fmt.Sprintf("n\n%d\n", c.sent))
	if rebuilds() != before {
		t.Errorf("something was rebuilt:\n%s", &running.stderr)
	}
	contains(t, m.do(2, "copy", "lake.ads.last", "far.ads.last", "--abandon"), "has been switched")
}

func TestACopyThatDiffersIsFoundOut(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.exec("CREATE TABLE slots (id INT PRIMARY KEY, price INT)", "INSERT INTO slots VALUES (1, 1), (2, 2)")
	p.write(p.header() + "  cold: {type: iceberg, url: \"sqlite:cold/catalog.db\"}\nsinks:\n  slots: {from: shop.slots, to: lake, table: ads.slots}\n")
	p.command(0, "run", p.file(), "--once")
	p.exec("INSERT INTO slots VALUES (3, 3), (4, 4)")
	p.command(0, "run", p.file(), "--once")
	// With a file, no catalog is needed.
	o, args := office{project: p, server: p.addr}, []string{"copy", "lake.ads.slots", "cold.ads.slots", "--file", p.file()}
	contains(t, o.do(0, args...), "This run sent 2 files", "Verified: 4 rows on both sides")
	contains(t, o.do(2, append(args, "--switch")...), "both connections must be its own")
	contains(t, o.do(2, append(args, "--bandwidth", "10Mb")...), "write bytes a second")
	contains(t, o.do(2, args[:3]...), "no catalog answers")

	files, err := filepath.Glob(filepath.Join(p.dir, "cold/ads/slots/data/*"))
	must(t, err)
	content, err := os.ReadFile(files[0])
	must(t, err)
	must(t, os.WriteFile(files[1], content, 0o600))
	if said := o.do(3, args...); !strings.Contains(said, "2 rows only in the table") {
		t.Error(said)
	}
}

func TestASwitchKeepsItsReadersAndCanBeUndone(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 50, salesLake)
	p.env = append(p.env, "MILLRACE_TOKEN="+token)
	o := office{p, p.addr, token}
	running := o.serve("run")
	o.apply(o.connections() + fmt.Sprintf("  cold: {type: iceberg, url: 'sqlite:%s/cold/catalog.db'}\n", o.dir))
	o.apply(fmt.Sprintf("{version: 1, name: store, views: {sales: %q}, sinks: {sales_lake: {from: sales, to: lake, table: shop.sales, commit: 100ms}}}", salesView))
	o.do(0, "wait", topologyName)
	bi := office{p, p.addr, o.member("bi", client.Editor, client.Read)}
	bi.apply("{version: 1, name: bi, reports: {sold: {from: lake.shop.sales, time: placed}}}")

	o.do(0, "copy", salesDataset, "cold.shop.sales", "--switch")
	testenv.Eventually(t, "both topologies to follow", func() bool {
		return running.logged("topology=store version=2") > 0 && running.logged("topology=bi version=2") > 0
	})
	writes.write(20)
	o.do(0, "wait", topologyName)
	o.do(0, "wait", "bi")
	bi.do(0, "report", "bi/sold", "--step", "total")
	bi.do(0, "catalog", "sample", salesDataset)

	o.do(0, "alias", "move", salesDataset, salesDataset+client.LeftBehind)
	testenv.Eventually(t, "the sink to wait", func() bool { return strings.Contains(running.stderr.String(), "run it with --abandon") })
	o.do(0, "copy", salesDataset, "cold.shop.sales", "--abandon")
	writes.write(20)
	o.do(0, "wait", topologyName)
	o.compare(salesLake)
	contains(t, bi.do(2, "catalog", "sample", "cold.shop.sales"), "may not read the connection cold")
}
