//go:build servers

package catalog_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

func (r rig) textToRun(topology string) string {
	for _, bundle := range got(r.Assignments(r.t.Context(), ""))(r.t).Topologies {
		if bundle.Name == topology {
			return bundle.Text
		}
	}
	return ""
}

// usersByName spells each name as "NAME STATE: USER/OWNER/WAY ...".
func (r rig) usersByName(name string) []string {
	return each(got(r.Names(r.t.Context(), name))(r.t), func(a client.Alias) string {
		return fmt.Sprintf("%s %s: %s", a.Name, a.State, strings.Join(each(a.Users, func(u client.NameUser) string { return u.Name + "/" + u.Owner + "/" + u.Way }), " "))
	})
}

func (r rig) mistakeIn(text string) string {
	return fmt.Sprint(got(r.Apply(r.t.Context(), client.Application{Text: text}))(r.t).Mistakes)
}

func (r rig) atEndpoint(token, path string) string {
	request := got(http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.URL+"/iceberg/v1/"+path, nil))(r.t)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(got(io.ReadAll(response.Body))(r.t)))
}

func TestANameIsAddedClosedAndDropped(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().MustApply(sales)
		set := func(name, state string) error {
			return errOf(c.ChangeAlias(ctx, name, client.AliasChange{State: state}))
		}
		add := func(name, target string) error {
			return errOf(c.ChangeAlias(ctx, name, client.AliasChange{Target: target}))
		}
		refused(t, set("shop.orders", client.NameClosed), http.StatusConflict, "only open name")
		refused(t, add("shop.customers", "shop.orders"), http.StatusConflict, "another dataset")
		refused(t, add("lake.a.orders", "shop.orders"), http.StatusBadRequest, "registered mysql connection")
		refused(t, add("shop.a, b", "shop.orders"), http.StatusBadRequest, "cannot name a dataset")
		refused(t, add("shop.a", "shop.absent"), http.StatusNotFound)
		refused(t, add("cache.a", "cache.served"), http.StatusBadRequest, "Redis")
		refused(t, errOf(c.editor("others").ChangeAlias(ctx, "shop.a", client.AliasChange{Target: "shop.orders"})), http.StatusForbidden)

		check(t, add("shop.purchases", "shop.orders"))
		refused(t, add("shop.purchases", "shop.customers"), http.StatusConflict, "already stands for shop.orders")
		equal(t, c.found("purchases"), []string{"shop.orders"})
		check(t, set("shop.orders", client.NameClosed))
		equal(t, c.usersByName("shop.orders"), []string{"shop.purchases open: ", "shop.orders closed: sales/shop-team/topology"})
		contains(t, c.mistakeIn(strings.ReplaceAll(sales, "name: sales", "name: newcomer")), "7 40 shop.orders is closed to new users", "millrace rename shop.orders shop.purchases")
		contains(t, c.MustApply(sales + "# An edit.\n").Warnings[0], "shop.orders is going away")
		refused(t, errOf(c.ChangeAlias(ctx, "shop.orders", client.AliasChange{State: client.NameDropped, Force: true})), http.StatusConflict, "sales (shop-team)")

		renamed := strings.Replace(sales, "shop.orders", "shop.purchases", 1)
		equal(t, c.MustApply(renamed).Steps[0].Effects, []string{"restarts it", "leaves bought alone"})
		equal(t, []string{c.textToRun("sales"), got(c.Definition(ctx, client.KindTopology, "sales", 0))(t).Text}, []string{sales, renamed})
		check(t, set("shop.orders", client.NameDropped))
		equal(t, c.usersByName("shop.orders"), []string{"shop.purchases open: sales/shop-team/topology", "shop.orders dropped: "})
		equal(t, c.found("purchases"), []string{"shop.purchases"})
		contains(t, c.mistakeIn(sales), "shop.orders is now named shop.purchases")
		contains(t, fmt.Sprint(got(c.RollBack(ctx, client.KindTopology, "sales", client.Rollback{}))(t).Mistakes), "now named")
		refused(t, errOf(c.Resolve(ctx, client.Needs{Tables: map[string][]string{"shop": nil}, Names: []string{"shop.orders"}})), http.StatusGone, "now named")
		equal(t, got(c.Resolve(ctx, client.Needs{Names: []string{"shop.purchases", "shop.customers"}}))(t).Aliases, map[string]string{"shop.purchases": "shop.orders"})
		c.Pass(11 * time.Minute)
		equal(t, got(c.Lineage(ctx, "shop.purchases", client.LineageQuery{}))(t).Edges[0].From.Dataset, "shop.purchases")

		refused(t, c.ForgetAlias(ctx, "shop.orders"), http.StatusConflict, "the server knows")
		check(t, add("shop.spare", "shop.purchases"))
		refused(t, c.ForgetAlias(ctx, "shop.spare"), http.StatusConflict, "drop it first")
		check(t, set("shop.spare", client.NameDropped))
		check(t, c.ForgetAlias(ctx, "shop.spare"))
		check(t, add("shop.spare", "shop.customers"))
	})
}

func TestAPlanIsOvertakenByAChangeOfItsNames(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().Servers.Set("db", orders, customers, catalogtest.Table("orders_2", "id", "customer", "total", "paid"))
		plan := got(c.Apply(ctx, client.Application{Text: sales, Consent: client.Consent{DryRun: true}}))(t)
		check(t, c.MoveName(ctx, "shop.orders", "shop.orders_2"))
		refused(t, errOf(c.Apply(ctx, client.Application{Text: sales, Consent: client.Consent{Expect: plan.Digest}})), http.StatusConflict)
	})
}

func TestANameMovesToAnotherWarehouseAndBack(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.Servers.Set("hot", catalogtest.Table("ads.stock", "id", "email"))
		c.Servers.Set("cold", catalogtest.Table("ads.frozen", "id", "email"))
		c.withShop().MustApply("version: 1\nconnections:\n  lake: {type: iceberg, url: 'https://hot'}\n  cold: {type: iceberg, url: 'https://cold'}\n")
		writer := "version: 1\nname: writer\nsinks:\n  stock: {from: shop.customers, to: lake, table: ads.stock}\n"
		c.MustApply(writer)
		c.tag("lake.ads.stock", "email", client.Personal)
		got(c.Discover(ctx, "cold"))(t)
		c.tag("lake.ads.stock", "", client.Writable)
		c.tag("cold.ads.frozen", "", client.Keep)
		old, newcomer := c.Member("bi", client.Viewer), c.Member("bi", client.Editor)
		got(c.Grant(ctx, "lake", client.Grant{Team: "bi", Access: client.Read}))(t)
		got(c.ChangeAlias(ctx, "lake.shop.goods", client.AliasChange{Target: "lake.ads.stock"}))(t)
		contains(t, c.atEndpoint(old, "lake/namespaces/ads/tables/stock"), "200", "/lake/stock")
		contains(t, c.atEndpoint(old, "lake/namespaces/shop/tables"), `"goods"`)

		check(t, c.MoveName(ctx, "lake.shop.goods", "cold.ads.frozen"))
		check(t, c.MoveName(ctx, "lake.shop.goods", "cold.ads.frozen"))
		contains(t, c.textToRun("writer"), "to: cold, table: ads.frozen")
		got(c.Grant(ctx, "shop", client.Grant{Team: "bi", Access: client.Read}))(t)
		contains(t, got(c.As(newcomer).Bundle(ctx, "writer", 0))(t).Text, "to: cold")
		moved := got(c.Definition(ctx, client.KindTopology, "writer", 0))(t)
		equal(t, []any{moved.Version, moved.Text, moved.Note}, []any{2, writer, "lake.shop.goods has moved to cold.ads.frozen"})
		refused(t, errOf(c.Remove(ctx, client.KindConnection, "cold", client.Consent{})), http.StatusConflict, "writer")
		contains(t, c.atEndpoint(old, "lake/namespaces/shop/tables/goods"), "200", "/lake/frozen")
		contains(t, c.atEndpoint(old, "cold/namespaces/ads/tables/frozen"), "403")
		c.Pass(11 * time.Minute)
		heir := got(c.Dataset(ctx, "lake.ads.stock"))(t)
		equal(t, []any{heir.Name, heir.Aliases, heir.HoldsPersonal}, []any{"cold.ads.frozen", []string{"lake.ads.stock", "lake.shop.goods"}, true})
		equal(t, heir.Tags, []string{client.Writable, client.Keep})
		got(c.As(old).Sample(ctx, heir.Name))(t)
		equal(t, got(c.Dataset(ctx, "lake.ads.stock~old"))(t).Table, "ads.stock")

		got(c.ChangeAlias(ctx, "lake.shop.goods", client.AliasChange{State: client.NameClosed}))(t)
		contains(t, c.atEndpoint(old, "lake/namespaces/shop/tables/goods"), "200")
		contains(t, c.atEndpoint(newcomer, "lake/namespaces/shop/tables/goods"), "403", "closed to new readers")
		drop := client.AliasChange{State: client.NameDropped}
		refused(t, errOf(c.ChangeAlias(ctx, "lake.shop.goods", drop)), http.StatusConflict, "bi-viewer (bi)")
		c.Skip(8 * 24 * time.Hour)
		got(c.ChangeAlias(ctx, "lake.shop.goods", drop))(t)
		contains(t, c.atEndpoint(old, "lake/namespaces/shop/tables/goods"), "404", "NoSuchTableException", "now named")
		contains(t, c.atEndpoint(old, "lake/namespaces/shop/tables"), "404")

		check(t, c.MoveName(ctx, "lake.ads.stock", "lake.ads.stock~old"))
		equal(t, c.textToRun("writer"), writer)
		equal(t, c.usersByName("cold.ads.frozen"), []string{"cold.ads.frozen open: "})
	})
}

func TestAMoveSendsNoSinkToAnothersTable(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		writer := func(table string) string {
			return fmt.Sprintf("version: 1\nname: %s\nsinks:\n  out: {from: shop.customers, to: lake, table: ads.%[1]s, adopt: true}\n", table)
		}
		c.Servers.Set("hot", catalogtest.Table("ads.legacy", "id"), catalogtest.Table("ads.fresh", "id"), catalogtest.Table("ads.other", "id"))
		c.withShop().MustApply("version: 1\nconnections:\n  lake: {type: iceberg, url: 'https://hot'}\n")
		got(c.Discover(ctx, "lake"))(t)
		c.MustApply(writer("fresh"))
		c.MustApply(writer("other"))
		refused(t, c.MoveName(ctx, "lake.ads.other", "lake.ads.fresh"), http.StatusConflict, "the sink of other", "which fresh")

		check(t, c.MoveName(ctx, "lake.ads.legacy", "lake.ads.fresh"))
		got(c.ChangeAlias(ctx, "lake.ads.legacy", client.AliasChange{State: client.NameClosed}))(t)
		check(t, c.MoveName(ctx, "lake.ads.legacy", "lake.ads.legacy~old"))
		equal(t, c.textToRun("fresh"), writer("fresh"))
		equal(t, c.usersByName("lake.ads.legacy"), []string{"lake.ads.legacy open: "})
	})
}

func TestAFileThatUsesANameHoldsItsDropAndItsMoveBack(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		flow := got(c.withShop().Apply(ctx, client.Application{Text: sales, Consent: client.Consent{DryRun: true}}))(t).Flow
		flow.Names = []string{"shop.orders"}
		c.Beat("laptop", flow, live("sales"))
		got(c.ChangeAlias(ctx, "shop.purchases", client.AliasChange{Target: "shop.orders"}))(t)
		equal(t, c.usersByName("shop.orders"), []string{"shop.purchases open: ", "shop.orders open: sales/shop-team/file"})
		equal(t, c.usersByName("shop.customers"), []string{"shop.customers open: sales/shop-team/pattern"})
		refused(t, errOf(c.ChangeAlias(ctx, "shop.orders", client.AliasChange{State: client.NameDropped})), http.StatusConflict, "sales (shop-team)", "--force")
		refused(t, c.MoveName(ctx, "shop.customers", "shop.orders"), http.StatusConflict, "would go on with the old table")
		got(c.ChangeAlias(ctx, "shop.orders", client.AliasChange{State: client.NameDropped, Force: true}))(t)
	})
}
