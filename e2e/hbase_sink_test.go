//go:build servers

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/testenv"
)

func TestViewInHBase(t *testing.T) {
	t.Parallel()
	hbase := testenv.SharedHBase(t)
	table := hbase.TableName()
	t.Cleanup(func() { hbase.DropTable(t, table) })
	p, writes := newShop(t, 3000)
	sales := sink{name: "served", from: "sales"}
	save := func(sinks string) {
		p.write(fmt.Sprintf(`%s  wide:
    type: hbase
    zookeeper: %q
    tables: {sales: {table: %s, key: id, columns: {id: bigint, customer: text, total: "decimal(20,2)"}}}
views: {sales: %q}
policies: {sale: {type: row, table: wide.sales}}
sinks:
%s`, p.header(), hbase.ZooKeeper, table, salesView, sinks))
	}

	save(fmt.Sprintf("  bag: {from: shop.visits, to: wide}\n  loop: {from: wide.sales, to: wide, table: %s}\n", table))
	contains(t, p.command(2, "check", p.file()).stderr.String(), "table visits has no primary key", "the table that it reads")

	save(fmt.Sprintf("  served: {from: sales, to: wide, table: %s}\n", table))
	p.sinks = []sink{sales}
	p.command(0, "check", p.file())
	wantStored := func() (some map[string]string) {
		t.Helper()
		p.wait()
		want := map[string]testenv.HBaseCells{}
		for _, r := range p.answer(sales) {
			want[r["id"]] = testenv.HBaseCells{}
			for column, value := range r {
				want[r["id"]]["d:"+column] = value
			}
			if r["total"] != "" {
				some = r
			}
		}
		if diff := cmp.Diff(want, hbase.Rows(t, table)); diff != "" || some == nil {
			t.Fatalf("of %d rows (-MySQL +HBase):\n%.3000s", len(want), diff)
		}
		p.verify()
		return some
	}

	p.killAt("mid-sink-write/served@2", writes)
	p.command(0, "run", p.file(), "--once")
	p.comparing("wide.sales", p.file()+"/served", "--ignore", "tier,title,placed,day").exits(0)
	p.killAt("mid-sink-write/served@2", writes)
	writes.write(50)
	running := p.startLive()
	sale := wantStored()
	wantNoResync(running)
	contains(t, p.get(http.StatusOK, "/v1/policies/sale?id="+sale["id"]), `"total":`+sale["total"])

	hbase.Put(t, table, "stray", testenv.HBaseCells{"d:id": "-1"})
	contains(t, p.command(3, "verify", p.file()).stdout.String(), "stray")
	hbase.DropTable(t, table)
	writes.write(20)
	wantStored()
}
