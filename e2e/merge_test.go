//go:build servers

package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

func TestATopicIsRenamedAndItsCatalogMerged(t *testing.T) {
	t.Parallel()
	totals := sink{name: "totals", from: "totals", key: "total:{state}"}
	p, writes := newShop(t, 200)
	p.views["totals"] = "SELECT state, SUM(quantity) AS items FROM shop.orders WHERE state IN ('open', 'paid') GROUP BY state"
	first, second, topic := office{project: p, server: testenv.FreeAddr(t)}, office{project: p, server: testenv.FreeAddr(t)}, "t"+rand.Text()
	first.serve("catalog", "serve")
	second.serve("catalog", "serve")
	first.apply(first.connections() + fmt.Sprintf("  bus: {type: kafka, brokers: [%q]}\n", testenv.SharedKafka(t).Addr))
	work := func(o office) *process { return p.spawn(nil, "run", "--catalog", "http://"+o.server) }
	follows := func(o office) {
		t.Helper()
		writes.write(20)
		for _, name := range []string{"writer", "reader"} {
			o.awaitHealth(name, client.Healthy)
			o.do(0, "wait", name)
		}
		p.compare(totals)
	}
	rebuilds := func(worker *process) int {
		return worker.logged("copying tables") + worker.logged("comparing the sink") + worker.logged("sink holds its view")
	}
	worker := work(first)
	first.do(0, "apply", "--yes", first.saved("writer.yaml", `version: 1
name: writer
views: {slim: "SELECT id, state, quantity, placed FROM shop.orders"}
sinks: {out: {from: slim, to: bus, topic: `+topic+`, format: debezium}}
`))
	first.awaitHealth("writer", client.Healthy)
	first.do(0, "wait", "writer")
	first.do(0, "apply", "--yes", first.saved("reader.yaml", strings.ReplaceAll(`version: 1
name: reader
views: {totals: "SELECT state, SUM(TOPIC.quantity) AS items FROM bus.TOPIC WHERE state IN ('open', 'paid') GROUP BY state"}
sinks: {totals: {from: totals, to: cache, key: "total:{state}"}}
reports: {placed: {from: bus.TOPIC, time: placed, where: TOPIC.quantity > 0}}
`, "TOPIC", topic)))
	follows(first)

	before, oldName := rebuilds(worker), "bus."+topic
	first.do(0, "alias", "add", "bus.orders", oldName)
	first.do(0, "alias", "close", oldName)
	for _, file := range []string{"reader.yaml", "writer.yaml"} {
		starts := worker.logged("msg=started")
		if said := first.do(0, "rename", oldName, "bus.orders", file) + first.do(0, "apply", file, "--yes"); strings.Contains(said, "loads ") || strings.Contains(said, "computes ") {
			t.Errorf("renaming in %s:\n%s", file, said)
		}
		writes.until("the restart", func() bool { return worker.logged("msg=started") > starts })
	}
	follows(first)
	first.do(0, "compare", "reader@1", "reader@2")
	first.do(0, "compare", "reader", "reader.yaml", "--in-catalog")
	contains(t, first.do(0, "compare", oldName, "bus.orders"), "compared with itself")
	first.do(0, "alias", "drop", oldName)
	first.do(0, "compare", "shop.orders", "bus.orders", "--ignore", "customer_id,sku,memo")

	worker.terminate()
	contains(t, second.do(0, "catalog", "merge", "--from", "http://"+first.server, "--yes"), "Nothing clashes", "Done.")
	successor := work(second)
	follows(second)
	contains(t, second.do(0, "alias", "users", "bus.orders"), "reader", "writer", "dropped")
	if rebuilds(worker) > before || rebuilds(successor) > 0 {
		t.Errorf("something was rebuilt:\n%s\n%s", &worker.stderr, &successor.stderr)
	}
}
