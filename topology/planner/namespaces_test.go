package planner

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/row"
	"millrace/topology"
)

func TestTablesWithNamespacesAreFound(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT shop.orders.id, lake.ads.slots.id FROM shop.orders, lake.ads.slots":                           "shop orders, lake ads.slots",
		"SELECT lake.a.b.c.* FROM (lake.a.b.c JOIN `my lake` . order.`2024` t ON shop.t.x = 1), lake.`x.y`":   "lake a.b.c, my lake order.2024, lake x.y",
		"SELECT EXTRACT(YEAR FROM shop.t.at), shop.t.a FROM shop.t GROUP BY 1, shop.t.a ORDER BY 1, shop.t.a": "shop t",
		"SELECT 1 FROM (SELECT 1, shop.t.a FROM lake.a.b) d LEFT JOIN lake.c.d ON f(1, shop.t.a), lake.e.f":   "lake a.b, lake c.d, lake e.f",
		"WITH w AS (SELECT 1 FROM lake.a.b) SELECT 'lake.x.y' FROM w UNION SELECT 1 FROM lake.c.d; -- e.f.g":  "lake a.b, lake c.d",
	} {
		var found []string
		for _, table := range TablesIn(sql) {
			found = append(found, table[0]+" "+table[1])
		}
		if diff := cmp.Diff(want, strings.Join(found, ", ")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", sql, diff)
		}
	}
}

func lakeSchema(connection, name string) map[string]Schema {
	table := shop()[0]
	table.Database, table.Name, table.Identity = connection, name, "/lake/ads/orders"
	return map[string]Schema{connection: {Sources: map[string]string{name: connection + "." + name}, Tables: []row.Table{table}, Lake: &Lake{Names: []string{name}}}}
}

func TestMistakesBesideANamespaceArePlaced(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT ads.orders.code, lake.ads.orders.total, orders.code AS c FROM lake.ads.orders": "",
		"SELECT lake.ads.orders.cod FROM lake.ads.orders":                                      `q:1:8: no column "cod"; try "code"`,
		"SELECT 1 FROM lake.ads.orders a, lake.ads.orders b WHERE WHERE 1":                     `q:1:58: SQL syntax error at or just before "WHERE"`,
		"SELECT 1 FROM lake.ads.orders, lake.ads.ordres":                                       `q:1:32: no Iceberg table "lake.ads.ordres", or its writer has not created it yet; try "lake.ads.orders"`,
		"SELECT 1 FROM lake.orders":                                                            `q:1:15: no Iceberg table "lake.orders", since one is written connection.namespace.table; try "lake.ads.orders"`,
	} {
		_, problems := Query(&topology.Topology{}, lakeSchema("lake", "ads.orders"), topology.NewText("q", sql))
		if got := problems.Error(); !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
		}
	}
}

func TestATableKeepsItsStateUnderAnotherName(t *testing.T) {
	inventory := func(connection, name string) string {
		sql := "SELECT code, SUM(total) AS total FROM " + connection + "." + name + " GROUP BY code"
		planned, problems := Query(&topology.Topology{}, lakeSchema(connection, name), topology.NewText("q", sql))
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		return planned.Plan.Inventory().String()
	}
	if diff := cmp.Diff(inventory("lake", "ads.orders"), inventory("cold", "archive.sales")); diff != "" {
		t.Error(diff)
	}
}

func FuzzFolding(f *testing.F) {
	for _, seed := range []string{"SELECT a.b.c.d FROM a.b.c", "FROM a..b", "SELECT 1 FROM `a", "SELECT 1 /*! FROM a.b.c */ c", "SELECT a.b.c.* FROM (a . `b` .c -- d", ")) , a.b.c.d;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, table := range TablesIn(sql) {
			if strings.Contains(table[0], ".") {
				t.Fatalf("%q gives the connection %q", sql, table[0])
			}
		}
	})
}
