//go:build servers && readers

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

var salesColumns = []string{"id", "customer", "tier", "title", "total", "placed", "day"}

func wantAnswer(t *testing.T, got outcome, text string) {
	t.Helper()
	contains(t, fmt.Sprint(got.Must(t)), text)
}

func (l *sharedLake) dataFiles() []string {
	files, err := filepath.Glob(filepath.Join(l.dir, "lake", "shop", "sales", "data", "*.parquet"))
	must(l.t, err)
	return files
}

// The engines' tests are not parallel, since each takes all of a small machine.
func TestReaderSpark(t *testing.T) {
	l := newSharedLake(t)
	secret, files := l.member("bi", client.Editor, true), l.dataFiles()
	testenv.Eventually(t, "the catalog's entry for shop.customers", func() bool {
		_, err := l.admin.Dataset(t.Context(), "shop.customers")
		return err == nil
	})
	_, err := l.admin.Annotate(t.Context(), "shop.customers", client.Annotation{Column: "name", Tags: &[]string{client.Personal}})
	must(t, err)
	settings := map[string]string{
		"spark.extraListeners":                    "io.openlineage.spark.agent.OpenLineageSparkListener",
		"spark.openlineage.namespace":             "spark",
		"spark.openlineage.transport.type":        "http",
		"spark.openlineage.transport.url":         "http://" + l.addr,
		"spark.openlineage.transport.auth.type":   "api_key",
		"spark.openlineage.transport.auth.apiKey": secret,
	}
	for name, secret := range map[string]string{"lake": secret, "denied": l.member("sales", client.Viewer, false)} {
		catalog := "spark.sql.catalog." + name
		settings[catalog], settings[catalog+".type"] = "org.apache.iceberg.spark.SparkCatalog", "rest"
		settings[catalog+".uri"], settings[catalog+".warehouse"], settings[catalog+".token"] = l.uri, "lake", secret
	}
	got := testenv.RunSpark(t, settings,
		"SHOW NAMESPACES IN lake",
		"SHOW TABLES IN lake.shop",
		"SELECT id, customer, tier, title, total, CAST(placed AS STRING), day FROM lake.shop.sales",
		"SELECT count(*) > 0 FROM lake.shop.sales.delete_files",
		"SELECT * FROM denied.shop.sales",
		"INSERT INTO lake.shop.sales SELECT * FROM lake.shop.sales",
		"DROP TABLE lake.shop.sales PURGE",
		fmt.Sprintf("CREATE TEMPORARY VIEW orders USING jdbc OPTIONS (url 'jdbc:mysql://%s/%s', dbtable 'orders', user '%s', password '%s')",
			l.mysql.Addr, l.databases["shop"], testenv.ReaderUser, testenv.ReaderPassword),
		"CREATE TABLE report USING parquet AS SELECT s.customer, o.quantity FROM lake.shop.sales s JOIN orders o ON o.id = s.id",
	)
	wantAnswer(t, got[0], "[[shop]]")
	wantAnswer(t, got[1], "[[shop sales False]]")
	l.wantSales(got[2].Must(t), salesColumns...)
	wantAnswer(t, got[3], "True")
	contains(t, got[4].Error, "Forbidden", "grant")
	contains(t, got[5].Error, "read-only")
	contains(t, got[6].Error, "read-only")
	if after := l.dataFiles(); !slices.Equal(files, after) {
		t.Errorf("the refused writes changed the data files from %q to %q", files, after)
	}
	l.wantReader("bi", "Apache Iceberg")

	t.Log("Spark's names for the two tables are the catalog's")
	got[7].Must(t)
	got[8].Must(t)
	for dataset, column := range map[string]string{salesDataset: "customer", "shop.orders": "quantity"} {
		lineage, err := l.admin.Lineage(t.Context(), dataset, client.LineageQuery{Column: column, Direction: client.Downstream, Depth: 1})
		must(t, err)
		if !slices.ContainsFunc(lineage.Edges, func(e client.Edge) bool {
			return e.Job.Namespace == "spark" && strings.Contains(e.To.Dataset, "report") && e.To.Column == column
		}) {
			t.Errorf("Spark's report is not downstream of %s.%s: %+v", dataset, column, lineage.Edges)
		}
		if !slices.ContainsFunc(lineage.Datasets, func(d client.LineageNode) bool { return strings.Contains(d.Name, "report") && d.HoldsPersonal }) {
			t.Errorf("the customers' names have not made the report personal: %+v", lineage.Datasets)
		}
	}
}

func TestReaderSparkAndTrinoCommitUnderAnAlias(t *testing.T) {
	o := newItems(t)
	o.do(0, "catalog", "annotate", "lake.py.goods", "--tags", client.Writable)
	uri, secret := "http://"+o.addr+"/iceberg", o.member("etl", client.Editor, client.Write)
	const catalog = "spark.sql.catalog.lake"
	for _, got := range testenv.RunSpark(t, map[string]string{catalog: "org.apache.iceberg.spark.SparkCatalog", catalog + ".type": "rest", catalog + ".uri": uri, catalog + ".token": secret},
		"INSERT INTO lake.py.goods VALUES (2, 'b'), (3, 'c')",
		"REFRESH TABLE lake.py.items",
		"UPDATE lake.py.items SET name = 'z' WHERE id = 2",
		"DELETE FROM lake.py.items WHERE id = 1",
	) {
		got.Must(t)
	}
	o.do(0, "wait", topologyName)
	wantLines(t, "Spark's items", o.cached("item", "id", "name"), "2|z", "3|c")

	server := testenv.StartTrino(t, map[string]string{"lake": trinoCatalog(uri, secret)})
	server.Run(t, "INSERT INTO lake.py.goods VALUES (4, 'd')").Must(t)
	server.Run(t, "DELETE FROM lake.py.items WHERE id = 3").Must(t)
	o.do(0, "wait", topologyName)
	wantLines(t, "Trino's items", o.cached("item", "id", "name"), "2|z", "4|d")
}

func trinoCatalog(uri, secret string) string {
	return `connector.name=iceberg
iceberg.catalog.type=rest
iceberg.rest-catalog.uri=` + uri + `
iceberg.rest-catalog.warehouse=lake
fs.hadoop.enabled=true
iceberg.rest-catalog.security=OAUTH2
iceberg.rest-catalog.oauth2.token=` + secret
}

func TestReaderTrino(t *testing.T) {
	l := newSharedLake(t)
	server := testenv.StartTrino(t, map[string]string{"lake": trinoCatalog(l.uri, l.member("bi", client.Viewer, true)), "denied": trinoCatalog(l.uri, l.member("sales", client.Viewer, false))})

	wantAnswer(t, server.Run(t, "SHOW SCHEMAS FROM lake"), "[shop]")
	wantAnswer(t, server.Run(t, "SHOW TABLES FROM lake.shop"), "[[sales]]")
	wantAnswer(t, server.Run(t, "SELECT column_name FROM lake.information_schema.columns WHERE table_schema = 'shop'"), "[total]")
	l.wantSales(server.Run(t, `SELECT CAST(id AS varchar), customer, coalesce(tier, 'NULL'), coalesce(title, 'NULL'), coalesce(CAST(total AS varchar), 'NULL'),
		format_datetime(placed AT TIME ZONE 'UTC', 'yyyy-MM-dd HH:mm:ss'), CAST(day AS varchar) FROM lake.shop.sales`).Must(t), salesColumns...)
	wantAnswer(t, server.Run(t, `SELECT CAST(count(*) > 0 AS varchar) FROM lake.shop."sales$files" WHERE content = 1`), "true")
	contains(t, server.Run(t, "SHOW TABLES FROM denied.shop").Error, "Forbidden", "grant")
	contains(t, server.Run(t, "INSERT INTO lake.shop.sales SELECT * FROM lake.shop.sales").Error, "read-only")
	contains(t, server.Run(t, "DROP TABLE lake.shop.sales").Error, "read-only")
	l.compare(salesLake)
	l.wantReader("bi", "Apache Iceberg")
}
