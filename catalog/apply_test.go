//go:build servers

package catalog_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

func steps(plan client.Plan) []string {
	return each(plan.Steps, func(s client.Step) string { return fmt.Sprint(s.Action, " ", s.Kind, " ", s.Name, " ", s.Version) })
}

func mistakes(plan client.Plan) string {
	return strings.Join(each(plan.Mistakes, func(m client.Mistake) string { return fmt.Sprintf("%d:%d: %s", m.Line, m.Column, m.Message) }), "\n")
}

func TestApplyKeepsVersionsAndRollsBack(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop()
		dry := got(c.Apply(ctx, client.Application{Text: sales, Consent: client.Consent{DryRun: true}}))(t)
		equal(t, steps(dry), []string{"create topology sales 1"})
		equal(t, dry.Steps[0].Effects, []string{"loads sink served"})
		refused(t, errOf(c.Definition(ctx, client.KindTopology, "sales", 0)), http.StatusNotFound)

		equal(t, got(c.Apply(ctx, client.Application{Text: sales, Consent: client.Consent{Expect: dry.Digest}}))(t).Applied, true)
		equal(t, steps(c.MustApply(sales)), nil)
		equal(t, got(c.Topology(ctx, "sales"))(t).Health, client.Idle)

		edited := strings.Replace(sales, "o.total", "o.total, o.memo", 1)
		refused(t, errOf(c.Apply(ctx, client.Application{Text: edited, Consent: client.Consent{Expect: dry.Digest}})), http.StatusConflict, "look at the plan again")
		step := c.MustApply(edited).Steps[0]
		contains(t, step.Diff, "-    SELECT o.id, c.email, o.total FROM", "+    SELECT o.id, c.email, o.total, o.memo FROM")
		contains(t, strings.Join(step.Effects, "\n"), "restarts it", "from MySQL", "computes ", "sink served: added memo")

		equal(t, steps(got(c.RollBack(ctx, client.KindTopology, "sales", client.Rollback{}))(t)), []string{"update topology sales 3"})
		equal(t, got(c.Definition(ctx, client.KindTopology, "sales", 0))(t).Text, sales)
		refused(t, errOf(c.RollBack(ctx, client.KindTopology, "sales", client.Rollback{Version: 9})), http.StatusNotFound, "versions 1 to 3")
		refused(t, errOf(c.RollBack(ctx, client.KindConnection, "shop", client.Rollback{})), http.StatusBadRequest, "no earlier version")

		moved := c.MustApply(strings.Replace(connections, "cache/0", "cache/1", 1))
		equal(t, steps(moved), []string{"update connection cache 2"})
		equal(t, moved.Steps[0].Effects, []string{"restarts sales"})
		got(c.RollBack(ctx, client.KindConnection, "cache", client.Rollback{}))(t)
		assigned := got(c.Assignments(ctx, ""))(t)
		equal(t, assigned.Topologies, []client.Bundle{{Name: "sales", Version: 3, Owner: "shop-team", Text: sales, Connections: map[string]string{
			"shop": "type: mysql\nurl: \"mysql://cdc:${SHOP_PASSWORD}@db/shop\"\n", "cache": "type: redis\nurl: \"redis://cache/0\"\n",
		}}})
		equal(t, got(c.Assignments(ctx, assigned.Revision))(t), client.Assignments{Revision: assigned.Revision})

		refused(t, errOf(c.Remove(ctx, client.KindConnection, "cache", client.Consent{})), http.StatusConflict, "used by sales")
		got(c.Remove(ctx, client.KindTopology, "sales", client.Consent{Note: "not needed"}))(t)
		equal(t, got(c.Assignments(ctx, assigned.Revision))(t).Topologies, nil)
		equal(t, got(c.Lineage(ctx, "shop.orders", client.LineageQuery{}))(t).Edges, nil)
		got(c.RollBack(ctx, client.KindTopology, "sales", client.Rollback{}))(t)
		versions := got(c.Versions(ctx, client.KindTopology, "sales", client.Paging{Limit: 2}))(t)
		equal(t, each(versions.Items, func(d client.Definition) string { return d.Note }), []string{"back to version 3", "not needed"})
		equal(t, len(got(c.Versions(ctx, client.KindTopology, "sales", client.Paging{Cursor: versions.Next}))(t).Items), 3)
		equal(t, each(got(c.Definitions(ctx, client.KindConnection, client.Paging{}))(t).Items, func(d client.Definition) string { return d.Name }), []string{"cache", "lake", "shop"})
	})
}

func TestARemovedTopologyKeepsItsOwner(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, unowned := t.Context(), client.Application{Text: strings.Replace(sales, "owner: shop-team\n", "", 1)}
		editor := c.withShop().editor("ads")
		got(editor.Apply(ctx, unowned))(t)
		got(c.Remove(ctx, client.KindTopology, "sales", client.Consent{}))(t)
		refused(t, errOf(c.editor("others").Apply(ctx, unowned)), http.StatusForbidden, "only team ads")
		got(c.RollBack(ctx, client.KindTopology, "sales", client.Rollback{}))(t)
		equal(t, len(got(editor.Assignments(ctx, ""))(t).Topologies), 1)
	})
}

func TestAFileWithItsConnectionsIsStoredInParts(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.Setenv("SHOP_PASSWORD", "hunter2")
		c.Servers.Set("db", orders, customers)
		whole := strings.Replace(sales, "views:", strings.TrimPrefix(connections, "version: 1\n")+"views:", 1)
		plan := c.MustApply("\ufeff" + strings.ReplaceAll(whole, "\n", "\r\n"))
		equal(t, steps(plan), []string{"create connection cache 1", "create connection lake 1", "create connection shop 1", "create topology sales 1"})
		equal(t, got(c.Definition(t.Context(), client.KindTopology, "sales", 0))(t).Text, sales)
		equal(t, steps(c.MustApply(whole)), nil)
		equal(t, got(c.Connection(t.Context(), "shop"))(t).Datasets, 2)
	})
}

func TestMistakesStoreNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.withShop()
		for text, want := range map[string]string{
			strings.Replace(sales, "o.total", "o.totl", 1):                                 `7:27: no column "totl"`,
			strings.Replace(sales, "to: cache", "to: cash", 1):                             `9:30: no connection is named "cash"`,
			strings.Replace(sales, "name: sales", "name: ${NAME}", 1):                      "2:7: the catalog needs the name spelled out",
			strings.Replace(connections, "${SHOP_PASSWORD}", "hunter2", 1):                 "3:28: the catalog stores no secret",
			strings.Replace(connections, "SHOP_PASSWORD", "SHOP_PASSWORD:-hunter2", 1):     "the catalog stores no secret",
			strings.Replace(connections, "sqlite:/lake", "sqlite:lake", 1):                 "write the whole path",
			strings.Replace(connections, "${SHOP_PASSWORD}", "${file:secrets/shop}", 1):    "write the whole path",
			sales + "notify: {type: slack, url: \"https://hooks.example/services/T/B\"}\n": "is a secret",
			sales + "# was mysql://cdc:hunter2@db/shop\n":                                  "10:1: the catalog stores no secret",
			"version: 1\nname: [": "not valid YAML",
			"":                    "the file is empty",
		} {
			plan := got(c.Apply(t.Context(), client.Application{Text: text}))(t)
			if contains(t, mistakes(plan), want); plan.Applied || strings.Contains(mistakes(plan), "hunter2") {
				t.Errorf("%+v", plan)
			}
		}
		equal(t, len(got(c.Audit(t.Context(), "", client.Paging{}))(t).Items), 3)
	})
}

func TestWhatCannotBeCheckedIsAppliedWithAWarning(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		contains(t, c.MustApply(connections).Warnings[0], "SHOP_PASSWORD is not set")
		contains(t, got(c.Connection(t.Context(), "shop"))(t).Error, "SHOP_PASSWORD is not set")
		c.Setenv("SHOP_PASSWORD", "hunter2")
		contains(t, c.MustApply(sales).Warnings[0], "not checked: db does not answer")
		c.Servers.Set("db", orders)
		found := got(c.Discover(t.Context(), "shop"))(t)
		equal(t, []any{found.Error, found.Datasets, found.Address}, []any{"", 1, "mysql://db"})
	})
}

func TestAPolicyHasVersionsOfItsOwn(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.MustApply("version: 1\nconnections:\n  store: {type: hbase, zookeeper: [\"zk:2181\"], tables: {posts: {key: id, columns: {id: text, title: text, body: text}}}}\n")
		press := "version: 1\n# Stays.\nname: press\npolicies:\n  title: {type: value, table: store.posts, select: [%s]}\n  post: {type: row, table: store.posts%s}\n"
		equal(t, steps(c.MustApply(fmt.Sprintf(press, "title", ""))), []string{"create topology press 1", "create policy press.post 1", "create policy press.title 1"})
		equal(t, steps(c.MustApply(fmt.Sprintf(press, "body", ", select: [id]"))), []string{"update topology press 2", "update policy press.post 2", "update policy press.title 2"})
		equal(t, steps(got(c.RollBack(ctx, client.KindPolicy, "press.title", client.Rollback{}))(t)), []string{"update topology press 3", "update policy press.title 3"})
		contains(t, got(c.Definition(ctx, client.KindTopology, "press", 0))(t).Text, "# Stays.", "select: [title]", "select: [id]")
		equal(t, steps(got(c.Remove(ctx, client.KindPolicy, "press.post", client.Consent{}))(t)), []string{"update topology press 4", "remove policy press.post 3"})
		equal(t, got(c.Policies(ctx, client.Paging{}))(t).Items, []client.Policy{{Topology: "press", Name: "title", Type: "value"}})
	})
}

func TestATopicsColumnsAreFixedWhenItIsApplied(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		clicks := catalogtest.Table("clicks", "slot", "cost")
		clicks.Format, clicks.Key, clicks.Proposed = "json", nil, true
		c.Servers.Set("kafka", clicks)
		c.withShop().MustApply("version: 1\nconnections: {bus: {type: kafka, brokers: [\"kafka:9092\"]}}\n")
		const spend = "version: 1\nname: spend\nviews: {by_slot: \"SELECT slot, SUM(cost) AS cost FROM bus.clicks GROUP BY slot\"}\nsinks: {s: {from: by_slot, to: cache, key: \"s:{slot}\"}}\n"
		contains(t, c.MustApply(spend).Steps[0].Effects[0], "reads bus.clicks as json, with the columns slot bigint, cost bigint")

		clicks.Fields = append(clicks.Fields, client.Field{Name: "${HOME}: x", Type: "text"})
		c.Servers.Set("kafka", clicks)
		got(c.Discover(ctx, "bus"))(t)
		declared := func() string { return got(c.Assignments(ctx, ""))(t).Topologies[0].Connections["bus"] }
		pinned := declared()
		contains(t, got(c.Resolve(ctx, client.Needs{Tables: map[string][]string{"bus": {"clicks"}, "nowhere": nil}}))(t).Connections["bus"], `"${HOME}: x": text`)
		equal(t, steps(c.MustApply(spend)), []string{"update topology spend 2"})
		if declared() == pinned {
			t.Error("applying again did not take the new column")
		}
		got(c.RollBack(ctx, client.KindTopology, "spend", client.Rollback{}))(t)
		equal(t, declared(), pinned)
	})
}

func TestOfTwoWhoAgreedToOnePlanOneWins(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		replicas := []rig{c.withShop(), c.replica(catalogtest.Options{})}
		replicas[1].Setenv("SHOP_PASSWORD", "hunter2")
		replicas[1].Servers.Set("db", orders, customers)
		applied, agreed := make([]bool, 8), make([]client.Application, 8)
		for i := range agreed {
			agreed[i] = client.Application{Text: fmt.Sprintf("%s# %d\n", sales, i), Consent: client.Consent{DryRun: true}}
			agreed[i].Consent = client.Consent{Expect: got(c.Apply(t.Context(), agreed[i]))(t).Digest}
		}
		var racing sync.WaitGroup
		for i, application := range agreed {
			racing.Go(func() {
				plan, err := replicas[i%2].Apply(t.Context(), application)
				if applied[i] = plan.Applied; err != nil {
					refused(t, err, http.StatusConflict)
				}
			})
		}
		racing.Wait()
		equal(t, strings.Count(fmt.Sprint(applied), "true"), 1)
	})
}
