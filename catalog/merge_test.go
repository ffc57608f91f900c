//go:build servers

package catalog_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"millrace/catalog/access"
	"millrace/catalog/catalogtest"
	"millrace/catalog/store"
	"millrace/client"
)

func (r rig) another() rig {
	path := filepath.Join(r.t.TempDir(), "catalog.db")
	return rig{t: r.t, open: func() (*store.DB, error) { return store.OpenSQLite(r.t.Context(), path) }}.replica(catalogtest.Options{Token: "other-secret"})
}

func TestAMergeBringsAllThatACatalogHolds(t *testing.T) {
	onBoth(t, func(t *testing.T, other rig) {
		ctx, c := t.Context(), other.another()
		fill(other)
		got(other.ChangeAlias(ctx, "shop.purchases", client.AliasChange{Target: "shop.orders"}))(t)
		other.MustApply(strings.NewReplacer("name: sales", "name: second\nshards: 2", "shop.orders", "shop.purchases", "served", "again").Replace(sales))
		got(other.ChangeAlias(ctx, "shop.orders", client.AliasChange{State: client.NameClosed}))(t)
		other.atEndpoint(other.Member("admins", client.Admin), "lake/namespaces/ads/tables/stock")
		event := `{"eventType": "COMPLETE", "job": {"namespace": "spark", "name": "nightly"}, "inputs": [{"namespace": "mysql://db", "name": "customers"}], "outputs": [{"namespace": "s3://b", "name": "copy"}]}`
		check(t, other.SendLineage(ctx, []byte(event)))
		got(other.PutKind(ctx, client.Kind{Name: "board", Features: []client.Feature{{Name: "views", Type: "int"}}}))(t)
		other.push("board", client.Resource{Name: "a/<b>", Features: map[string]any{"views": 0}})
		got(other.ChangeRule(ctx, "unseen", client.RuleChange{Text: "rule(kind = 'board', title = 'Unseen')\ndef check(b):\n    return finding('No views.') if b.views == 0 else None\n"}))(t)
		got(other.Clear(ctx, client.Clearance{Dataset: "cache.served", Reason: "Only the shop reads it."}))(t)

		merge := client.Merge{From: other.URL, DryRun: true}
		report := got(c.Merge(ctx, merge))(t)
		equal(t, fmt.Sprint(report), "{[{team 2 0 0} {connection 3 0 0} {grant 2 0 0} {dataset 7 0 0} {alias 2 0 0} {topology 2 0 0} {job 1 0 0} {kind 1 0 0} {resource 1 0 0} {rule 1 0 0} {clearance 1 0 0}] [] false}")
		equal(t, got(c.Assignments(ctx, ""))(t).Topologies, nil)
		merge.DryRun = false
		equal(t, got(c.Merge(ctx, merge))(t).Applied, true)
		equal(t, fmt.Sprint(got(c.Merge(ctx, merge))(t).Counts), "[{team 0 2 0} {connection 0 3 0} {grant 0 2 0} {dataset 0 7 0} {alias 0 2 0} {topology 0 2 0} {job 0 1 0} {kind 0 1 0} {resource 0 1 0} {rule 0 1 0} {clearance 0 1 0}]")

		for name, ask := range map[string]func(rig) any{
			"what runs": func(r rig) any { return got(r.Assignments(ctx, ""))(t).Topologies },
			"history":   func(r rig) any { return got(r.Versions(ctx, client.KindTopology, "sales", client.Paging{}))(t) },
			"teams":     func(r rig) any { return got(r.Teams(ctx, client.Paging{}))(t) },
			"grants":    func(r rig) any { return got(r.Connection(ctx, "cache"))(t).Grants },
			"names":     func(r rig) any { return got(r.Names(ctx, "shop.orders"))(t) },
			"personal":  func(r rig) any { return len(r.found("tag:personal")) },
			"impact":    func(r rig) any { return len(got(r.Impact(ctx, "shop.customers", "email"))(t).Breaks) },
			"findings":  func(r rig) any { r.patrol(); return append(r.flagged("unseen"), r.flagged("personal-data")...) },
			"readers":   func(r rig) any { return got(r.Readers(ctx, "lake.stock", client.Paging{}))(t) },
		} {
			t.Log(name)
			equal(t, ask(c), ask(other))
		}
	})
}

func TestAMergeReportsClashesAndLeavesThemOut(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, other := t.Context(), c.another()
		variant := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sales) }
		c.withShop().MustApply(sales + "# Ours.\n")
		c.MustApply("version: 1\nconnections:\n  spare: {type: redis, url: 'redis://ours/0'}\n")
		got(c.ChangeAlias(ctx, "shop.people", client.AliasChange{Target: "shop.customers"}))(t)
		got(c.PutTeam(ctx, client.Team{Name: "data", Quota: &client.Capacity{Tasks: 3}}))(t)

		other.withShop().MustApply(variant("served", "theirs"))
		other.MustApply("version: 1\nconnections:\n  spare: {type: redis, url: 'redis://theirs/0'}\n")
		editor := other.editor("data")
		got(other.ChangeAlias(ctx, "shop.people", client.AliasChange{Target: "shop.orders"}))(t)
		got(other.ChangeRule(ctx, "idle-table", client.RuleChange{Params: map[string]any{"days": 5}}))(t)
		got(other.Clear(ctx, client.Clearance{Dataset: "cache.*", Reason: "Only we read ours."}))(t)
		other.MustApply(variant("name: sales", "name: rival"))
		other.MustApply(variant("name: sales", "name: on-spare", "to: cache", "to: spare", "served", "a"))
		other.MustApply(variant("name: sales", "name: by-alias", "shop.orders", "shop.people", "served", "b"))
		other.MustApply(variant("name: sales", "name: sound", "served", "c"))

		merge := client.Merge{From: other.URL, Token: "wrong"}
		refused(t, errOf(c.Merge(ctx, merge)), http.StatusFailedDependency, "the other catalog cannot be read")
		merge.Token = "other-secret"
		refused(t, errOf(c.editor("ours").Merge(ctx, merge)), http.StatusForbidden)
		refused(t, errOf(editor.Holdings(ctx, "team", client.Paging{})), http.StatusForbidden)
		report := got(c.Merge(ctx, merge))(t)
		equal(t, each(report.Clashes, func(c client.Clash) string { return c.Kind + " " + c.Name }), []string{
			"team data", "connection spare", "grant cache/data", "grant shop/data", "dataset spare.a", "alias shop.people",
			"topology by-alias", "topology on-spare", "topology rival", "topology sales", "rule idle-table", "clearance cache.*",
		})
		contains(t, fmt.Sprint(report.Clashes), "redis://ours here, and to redis://theirs there", "writes where topology sales does", "needs the connection spare")
		running := func() []string {
			return each(got(c.Assignments(ctx, ""))(t).Topologies, func(b client.Bundle) string { return b.Name })
		}
		equal(t, []any{report.Applied, running()}, []any{false, []string{"sales"}})
		merge.SkipClashes = true
		equal(t, []any{got(c.Merge(ctx, merge))(t).Applied, running(), c.textToRun("sales")}, []any{true, []string{"sales", "sound"}, sales + "# Ours.\n"})
	})
}

func TestAMergeDoesNotStopAtWhatRunsAlready(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, other := t.Context(), c.another()
		for _, r := range []rig{c, other} {
			got(r.withShop().PutTeam(ctx, client.Team{Name: "shop-team", Quota: &client.Capacity{Tasks: 2}}))(t)
		}
		c.MustApply(sales)
		// With ours they pass the quota, and they write to one place.
		for _, name := range []string{"first", "second"} {
			other.MustApply(strings.NewReplacer("name: sales", "name: "+name, "served", "shared").Replace(sales))
		}
		report := got(c.Merge(ctx, client.Merge{From: other.URL, Token: "other-secret"}))(t)
		equal(t, []any{report.Applied, len(got(c.Assignments(ctx, ""))(t).Topologies)}, []any{true, 3})
		grown := strings.Replace(sales, "name: sales", "name: sales\nshards: 2", 1)
		refused(t, errOf(c.Apply(ctx, client.Application{Text: grown})), http.StatusForbidden, "over its quota")
	})
}

func TestAMergeTakesNoNameFromAReaderHere(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, other := t.Context(), c.another()
		for _, r := range []rig{c, other} {
			r.Servers.Set("hot", catalogtest.Table("ads.stock", "id"))
			r.MustApply("version: 1\nconnections:\n  lake: {type: iceberg, url: 'https://hot'}\n")
			got(r.Discover(ctx, "lake"))(t)
		}
		reader, merge := c.Member("bi", client.Admin), client.Merge{From: other.URL, Token: "other-secret", SkipClashes: true}
		check(t, c.Service.Datasets.NoteRead(ctx, access.Actor{Name: "bi-admin", Team: "bi"}, got(c.Dataset(ctx, "lake.ads.stock"))(t).Shape, "Trino"))
		rename := func(r rig) {
			got(r.ChangeAlias(ctx, "lake.ads.goods", client.AliasChange{Target: "lake.ads.stock"}))(t)
			got(r.ChangeAlias(ctx, "lake.ads.stock", client.AliasChange{State: client.NameClosed}))(t)
		}
		rename(other)
		contains(t, fmt.Sprint(got(c.Merge(ctx, merge))(t).Clashes), "bi-admin reads it here", "alias lake.ads.stock it needs the dataset")
		contains(t, c.atEndpoint(reader, "lake/namespaces/ads/tables/stock"), "200")
		rename(c)
		equal(t, got(c.Merge(ctx, merge))(t).Clashes, []client.Clash{})
	})
}
