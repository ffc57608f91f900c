//go:build servers && killpoints

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/testenv"
)

func filesUnder(t *testing.T, folder string) (names []string) {
	must(t, fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func TestRetiringIsReversibleAndThenDeletesOnlyOurOwn(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 300)
	o, ctx := office{project: p, server: p.addr, token: token}, t.Context()
	api, plain := o.api(), append(p.env, "MILLRACE_TOKEN="+token)
	p.env = append(slices.Clip(plain), "MILLRACE_KILL_AT=iceberg-purge@3")
	doomed := o.serve("run")
	p.env = plain
	o.apply(o.connections())
	must(t, p.cache.HSet(ctx, "doc:1", "theirs", "1").Err())
	o.apply(shortSales(salesView) + `  sales_lake: {from: sales, to: lake, table: shop.sales, commit: 100ms}
  documents: {from: sales, to: cache, key: "doc:{id}", format: json, adopt: true}
`)
	writes.write(20)
	p.wait()
	o.awaitHealth("store", client.Healthy)
	folder := filepath.Join(p.dir, "lake", "shop", "sales")
	must(t, os.WriteFile(filepath.Join(folder, "data", "theirs.parquet"), []byte("theirs"), 0o600))
	must(t, p.cache.MSet(ctx, "sale:banner", "theirs", "sale:999999", "theirs").Err())
	for _, connection := range []string{"lake", "cache"} {
		o.do(0, "catalog", "discover", connection)
	}
	contains(t, o.do(0, "catalog", "usage", salesDataset), "store/sales_lake", folder, "no imported log covers")

	log := o.saved("reads.csv", fmt.Sprintf("time,path,reader\n%d,%s/data/1.parquet,finance\n", time.Now().Unix(), folder))
	contains(t, o.do(0, "catalog", "reads", "import", log, "--covers", filepath.Dir(folder), "--from", time.Now().AddDate(0, -1, 0).Format(time.DateOnly), "--to", time.Now().UTC().Format(time.DateOnly)), "reads: 1, of datasets: 1")
	contains(t, o.do(3, "retire", salesDataset, "--yes"), "refused", "it is read by finance", "--force")
	contains(t, o.do(2, "retire", salesDataset, "--force"), "takes sink sales_lake out of the topology store", "add --yes")
	contains(t, o.do(0, "retire", salesDataset, "--force", "--yes"), "`millrace restore 1` undoes that")
	contains(t, o.do(2, "retired", "confirm", "1"), "deletes the data for good", "add --yes")
	var got []outcome
	testenv.RunPython(t, "pyiceberg", []map[string]string{{"token": token}}, &got, "testdata/attach.py", "http://"+p.addr+"/iceberg", "shop.sales")
	contains(t, got[0].Error, "was retired by root", "`millrace restore lake.shop.sales`")
	contains(t, o.do(0, "retire", "cache.sale", "cache.doc", "--yes"), "withdraws the topology store", "cache.doc: its data stays, since its sink has had `adopt: true`")
	testenv.Eventually(t, "the end of the topology", func() bool { _, err := api.Topology(ctx, "store"); return err != nil })

	writes.write(50)
	contains(t, o.do(0, "restore", "cache.sale", "--yes"), "Restored cache.sale, cache.doc.")
	o.do(0, "restore", salesDataset, "--yes")
	must(t, p.cache.Del(ctx, "sale:999999").Err())
	p.wait()
	must(t, p.cache.Del(ctx, "sale:banner").Err())
	p.compare(salesHashes, salesDocuments, salesLake)

	must(t, p.cache.MSet(ctx, "sale:banner", "theirs", "sale:999999", "theirs").Err())
	documents := p.cache.Keys(ctx, "doc:*").Val()
	o.do(0, "retired", "prices", "--currency", "USD", "--core-hour", "0.04", "--gib-month", "iceberg=0.023,redis=6")
	testenv.Eventually(t, "a measure of its processor time", func() bool {
		plan, err := api.Retire(ctx, client.Retiring{Datasets: []string{"cache.sale"}, Consent: client.Consent{DryRun: true}})
		return err == nil && plan.Retirements[0].Jobs[0].Cores != nil
	})
	o.do(0, "retire", salesDataset, "cache.sale", "cache.doc", "--force", "--grace", "2s", "--yes")
	contains(t, doomed.exits(killed).stderr.String(), "killed at iceberg-purge@3")
	if left := filesUnder(t, folder); len(left) < 3 {
		t.Fatalf("the kill left only %q", left)
	}

	// The lease of the process that died is made to run out.
	o.backdate("UPDATE retirements SET due_at = 1 WHERE id = 3")
	o.serve("run")
	var done client.Retirement
	testenv.Eventually(t, "the deletion", func() bool { done, _ = api.Retirement(ctx, 3); return done.State == client.Finished })
	if left := filesUnder(t, folder); !slices.Equal(left, []string{"data/theirs.parquet"}) {
		t.Errorf("the table's folder has %q", left)
	}
	if left := slices.Sorted(slices.Values(p.cache.Keys(ctx, "*sale:*").Val())); !slices.Equal(left, []string{"sale:999999", "sale:banner"}) || len(p.cache.Keys(ctx, "doc:*").Val()) != len(documents) {
		t.Errorf("Redis has %q, and had %d documents", left, len(documents))
	}
	if s := done.Savings; done.Datasets[0].Bytes == 0 || done.Datasets[1].Bytes == 0 || s.Cores <= 0 || s.Monthly <= 0 {
		t.Errorf("it is recorded as %+v", done)
	}
	contains(t, o.do(0, "retired", "show", "3"), "is finished", "left in place: "+folder+"/data/theirs.parquet", "and 1 more keys", "USD a month")
	contains(t, o.do(0, "retired", "savings"), "(all)", "USD a month")
	contains(t, o.do(2, "restore", "3", "--yes"), "its data is deleted")
	testenv.Eventually(t, "the file that is left being found", func() bool {
		usage, err := api.Usage(ctx, "lake.files:shop/sales")
		return err == nil && usage.Storage.Loose && usage.Storage.Files == 1 && usage.Storage.Writer == ""
	})
}
