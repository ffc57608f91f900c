//go:build servers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

func TestLakeInARESTCatalogAndS3(t *testing.T) {
	t.Parallel()
	s3 := testenv.SharedS3(t)
	p, writes := newShop(t, 300, salesLake)
	p.env = append(p.env, "MILLRACE_TOKEN="+token, "S3_SECRET="+testenv.S3SecretKey)
	connection := fmt.Sprintf(`  remote: {type: iceberg, url: %q, endpoint: %q, access_key: %s, secret_key: "${S3_SECRET}"}`+"\n", s3.CatalogURL, s3.Endpoint, testenv.S3AccessKey)
	p.write(p.header() + connection + fmt.Sprintf(`views:
  sales: %q
sinks:
  sales_lake: {from: sales, to: remote, table: far.sales, commit: 100ms, partition_by: month(placed), sort_by: customer, bloom: [id], keep_snapshots: 20}
`, strings.Join(strings.Fields(salesView), " ")))
	p.command(0, "check", p.file())
	running := p.startLive()
	writes.write(50)
	p.wait()
	p.verify()
	counted := p.command(0, "query", "--file", p.file(), "SELECT CONCAT(COUNT(*), ' sales') AS n FROM remote.far.sales")
	contains(t, counted.stdout.String(), fmt.Sprint(len(p.answer(salesLake)), " sales"))

	t.Log("the catalog takes the connection without its secret, and serves its tables")
	server, file := "http://"+p.addr, filepath.Join(t.TempDir(), "connections.yaml")
	apply := func(code int, connection string) *process {
		must(t, os.WriteFile(file, []byte("version: 1\nconnections:\n"+connection), 0o600))
		return p.spawnExactly(nil, "apply", file, "--yes", "--server", server).exits(code)
	}
	contains(t, apply(2, strings.Replace(connection, "${S3_SECRET}", "spelled-out", 1)).stderr.String(), "the catalog stores no secret")
	apply(0, connection)
	admin, err := client.New(server, client.Options{Token: token})
	must(t, err)
	sample, err := admin.Catalog().Sample(t.Context(), "remote.far.sales")
	if must(t, err); len(sample.Rows) == 0 {
		t.Error("the sample is empty")
	}
	var got []outcome
	attempt := map[string]string{
		"token": token, "warehouse": "remote",
		"s3.endpoint": s3.Endpoint, "s3.region": testenv.S3Region, "s3.access-key-id": testenv.S3AccessKey, "s3.secret-access-key": testenv.S3SecretKey,
	}
	testenv.RunPython(t, "pyiceberg", []any{attempt}, &got, "testdata/attach.py", server+"/iceberg", "far.sales")
	(&sharedLake{project: p}).wantSales(got[0].Must(t), "id", "customer", "total")
	running.terminate()

	wrong := p.spawn([]string{"S3_SECRET=mistyped"}, "check", p.file()).exits(2)
	contains(t, wrong.stdout.String()+wrong.stderr.String(), "access is denied", "secret_key")
}
