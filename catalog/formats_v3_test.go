//go:build servers

package catalog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/catalog/store"
	"millrace/client"
)

const governedFixture = "testdata/catalog-v3.db"

var renamedSales = strings.Replace(sales, "shop.orders", "shop.purchases", 1)

func govern(c rig) {
	t, ctx := c.t, c.t.Context()
	c.withShop().MustApply(feeding("promo", "old", "used"))
	c.stock("lake", written("old", "promo", "1"), written("used", "promo", "1"))
	got(c.importLog(90, c.logLine(1, "s3://lake/used/data/1.parquet", "finance"), "s3://lake"))(t)
	got(c.SetPrices(ctx, client.Prices{Currency: "USD", CoreHour: 0.04}))(t)
	c.retire(c.Catalog.Catalog, client.Retiring{Datasets: []string{"lake.old"}})

	got(c.ChangeAlias(ctx, "shop.purchases", client.AliasChange{Target: "shop.orders"}))(t)
	c.MustApply(renamedSales)
	got(c.ChangeAlias(ctx, "shop.orders", client.AliasChange{State: client.NameClosed}))(t)
	got(c.ReportCopy(ctx, client.Copy{Source: "lake.ads.a", Destination: "lake.ads.b", State: client.CopySwitched, StartedAt: c.Now(), Bytes: 10}))(t)
	slots := aviaryIn(t, c.Catalog)
	got(slots.apply(comparisonOf(1, slotsAbove(2), client.Match), slotsAbove(2)))(t)

	got(c.Clear(ctx, client.Clearance{Dataset: "cache.*", Reason: "It is private."}))(t)
	c.withDisks(disk("full", "shop-team", 95, 100), disk("empty", "shop-team", 0, 100)).patrol()
	got(c.Dispute(ctx, got(c.Findings(ctx, client.FindingQuery{Rule: "full-disk"}, client.Paging{}))(t).Items[0].ID, "It is a cache."))(t)
}

func TestTheStoredFixtureOfRulesAndMovesOpensWhole(t *testing.T) {
	t.Parallel()
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "catalog.db")
	if _, err := os.Stat(governedFixture); err != nil && *create {
		db := got(store.OpenSQLite(ctx, governedFixture))(t)
		govern(rig{Catalog: catalogtest.New(t, catalogtest.Options{DB: db}), t: t})
		check(t, db.Close())
	}
	check(t, os.WriteFile(path, got(os.ReadFile(governedFixture))(t), 0o600))
	c := rig{t: t, open: func() (*store.DB, error) { return store.OpenSQLite(ctx, path) }}.replica(catalogtest.Options{})
	retired := got(c.Retirements(ctx, client.RetirementQuery{}, client.Paging{}))(t).Items[0]
	c.Skip(time.Until(retired.At.Add(time.Minute)))

	equal(t, []string{c.textOf("sales"), c.textToRun("sales")}, []string{renamedSales, sales})
	equal(t, c.usersByName("shop.orders"), []string{"shop.purchases open: sales/shop-team/topology", "shop.orders closed: promo/shop-team/topology"})
	equal(t, got(c.Copy(ctx, "lake.ads.b"))(t).Bytes, 10)
	equal(t, got(c.Comparisons(ctx, "slots", client.Paging{}))(t).Items[0].Verdict, client.Match)
	equal(t, len(got(c.Canaries(ctx, "slots", client.Paging{}))(t).Items), 1)
	equal(t, got(c.Clearances(ctx, client.Paging{}))(t).Items[0].Reason, "It is private.")
	equal(t, got(c.Rule(ctx, "full-disk", 0))(t).Text, fullDisk)
	c.patrol()
	equal(t, c.flagged("full-disk"), []string{"full disputed"})
	contains(t, fmt.Sprint(got(c.Usage(ctx, "lake.used"))(t)), "finance")

	equal(t, []any{retired.Datasets[0].Bytes, retired.Savings.Currency}, []any{int64(aGiB), "USD"})
	c.Setenv("SHOP_PASSWORD", "hunter2")
	c.Servers.Set("db", orders, customers)
	got(c.Restore(ctx, retired.ID, client.Consent{}))(t)
	contains(t, c.textOf("promo"), "table: n.old")
}
