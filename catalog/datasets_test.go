//go:build servers

package catalog_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

func (r rig) found(text string) (names []string) {
	r.t.Helper()
	for paging := (client.Paging{Limit: 3}); ; {
		page := got(r.Search(r.t.Context(), text, paging))(r.t)
		if names, paging.Cursor = append(names, each(page.Items, func(d client.Dataset) string { return d.Name })...), page.Next; page.Next == "" {
			return names
		}
	}
}

func (r rig) tag(dataset, column string, tags ...string) {
	r.t.Helper()
	got(r.Annotate(r.t.Context(), dataset, client.Annotation{Column: column, Tags: new(append([]string{}, tags...))}))(r.t)
}

func TestDiscoveryKeepsDatasetsCurrent(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().tag("shop.customers", "EMAIL", "Personal")
		changed := catalogtest.Table("customers", "id", "name", "email")
		changed.Fields[0].Type, changed.Rows = "int", new(int64(12))
		c.Servers.Set("db", changed)
		for range 2 {
			equal(t, got(c.Discover(ctx, "shop"))(t).Datasets, 1)
		}
		d := got(c.Dataset(ctx, "shop.customers"))(t)
		equal(t, []any{d.SchemaVersion, *d.Rows, d.Fields[2].Tags}, []any{2, int64(12), []string{"personal"}})
		equal(t, each(got(c.Schemas(ctx, "shop.customers", client.Paging{}))(t).Items, func(s client.Schema) []string { return s.Changes }),
			[][]string{{"changed id from bigint not null to int not null", "added name, bigint not null"}, nil})
		equal(t, got(c.Dataset(ctx, "shop.orders"))(t).Gone, true)
		equal(t, c.found(""), []string{"shop.customers"})

		c.Servers.Set("db2", orders, customers)
		c.MustApply(strings.Replace(connections, "@db/", "@db2/", 1))
		equal(t, c.found("tag:personal"), []string{"shop.customers"})
		equal(t, got(c.Dataset(ctx, "shop.customers"))(t).Location.Namespace, "mysql://db2")
		equal(t, got(c.Dataset(ctx, "mysql://db/customers"))(t).Gone, true)

		c.MustApply("version: 1\nconnections: {reports: {type: mysql, url: \"mysql://bi@db2/shop\"}}\n")
		equal(t, got(c.Connection(ctx, "reports"))(t).Datasets, 2)
		equal(t, c.found(""), []string{"shop.customers", "shop.orders"})
	})
}

func TestProposedColumnsDoNotComeAndGo(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.MustApply("version: 1\nconnections: {bus: {type: kafka, brokers: [\"kafka:9092\"]}}\n")
		rich, poor := catalogtest.Table("clicks", "cost", "rare"), catalogtest.Table("clicks", "cost")
		rich.Fields[0].Type, rich.Proposed, poor.Proposed = "double", true, true
		for _, sampled := range []client.Shape{poor, rich, poor, rich} {
			c.Servers.Set("kafka", sampled)
			got(c.Discover(t.Context(), "bus"))(t)
		}
		d := got(c.Dataset(t.Context(), "bus.clicks"))(t)
		equal(t, []any{d.SchemaVersion, d.Fields}, []any{2, rich.Fields})
	})
}

func TestSearch(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.withShop().Servers.Set("db", catalogtest.Table("big_orders", "id"), catalogtest.Table("refunds", "id", "order_id"), catalogtest.Table("orderItems", "id", "100%_x"),
			catalogtest.Table("orders_order_ordering", "id"), orders, customers)
		got(c.Discover(t.Context(), "shop"))(t)
		got(c.Annotate(t.Context(), "shop.customers", client.Annotation{Owner: new("CRM"), Description: new("Käufer, 客户名单"), Tags: &[]string{"gold"}}))(t)
		for text, want := range map[string]string{
			"order": "orderItems orders orders_order_ordering big_orders refunds", "shop.orders": "orders orders_order_ordering big_orders", "items": "orderItems",
			"column:order_id": "refunds", "column:order": "", "KÄUF": "customers", "名单": "customers", "owner:crm tag:GOLD type:mysql connection:shop": "customers",
			"big ord": "big_orders", "100% ' OR 1": "orderItems", "order nothing": "",
		} {
			if have := strings.ReplaceAll(strings.Join(c.found(text), " "), "shop.", ""); have != want {
				t.Errorf("%q finds %q, want %q", text, have, want)
			}
		}
		refused(t, errOf(c.Search(t.Context(), "a", client.Paging{Cursor: "x"})), 400, "cursor")
		refused(t, errOf(c.Search(t.Context(), "a", client.Paging{Limit: 1001})), 400, "limit")
		refused(t, errOf(c.Search(t.Context(), strings.Repeat("a ", 17), client.Paging{})), 400, "16 words")
		refused(t, errOf(c.Annotate(t.Context(), "shop.orders", client.Annotation{Column: "totl"})), 404, `try "total"`)
		refused(t, errOf(c.editor("ads").Annotate(t.Context(), "shop.customers", client.Annotation{Tags: &[]string{}})), 403, "only team CRM")
	})
}

func TestSearchFindsWhatAScanWould(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		random := rand.New(rand.NewPCG(1, 1))
		word := func() string {
			return string([]byte{"abc"[random.IntN(3)], "abc"[random.IntN(3)], "abc"[random.IntN(3)]})[:1+random.IntN(3)]
		}
		var tables []client.Shape
		for i := range 60 {
			tables = append(tables, catalogtest.Table(fmt.Sprint(word(), "_", word(), "_", i), word(), word()+"_"+word()))
		}
		c.withShop().Servers.Set("db", tables...)
		got(c.Discover(t.Context(), "shop"))(t)
		for range 30 {
			asked := []string{word(), word(), word()}[:1+random.IntN(3)]
			var want []string
			for _, table := range tables {
				text := "_" + table.Table + "_" + table.Fields[0].Name + "_" + table.Fields[1].Name
				if !slices.ContainsFunc(asked, func(start string) bool { return !strings.Contains(text, "_"+start) }) {
					want = append(want, "shop."+table.Table)
				}
			}
			equal(t, slices.Sorted(slices.Values(c.found(strings.Join(asked, " ")))), slices.Sorted(slices.Values(want)))
		}
	})
}

// sparkEvent says that a job copies one column from a dataset to another, or with none does not say.
func sparkEvent(job string, from, to client.Location, column string) json.RawMessage {
	facets := `"schema": {"fields": [{"name": "contact", "type": "string"}]}`
	if column != "" {
		facets += fmt.Sprintf(`, "columnLineage": {"fields": {"contact": {"inputFields": [{"namespace": %q, "name": %q, "field": %q}]}}}`, from.Namespace, from.Name, column)
	}
	return fmt.Appendf(nil, `{"eventType": "COMPLETE", "eventTime": "2026-01-01T00:00:00Z", "run": {"runId": "3f5e83fa-3480-44ff-99c5-ff943904e5e8"}, "job": {"namespace": "spark", "name": %q},
		"inputs": [{"namespace": %q, "name": %q}], "outputs": [{"namespace": %q, "name": %q, "facets": {%s}}]}`, job, from.Namespace, from.Name, to.Namespace, to.Name, facets)
}

func edges(lineage client.Lineage) []string {
	return each(lineage.Edges, func(e client.Edge) string {
		return fmt.Sprint(e.From.Dataset, ":", e.From.Column, " > ", e.To.Dataset, ":", e.To.Column, " by ", e.Job.Name)
	})
}

func TestLineageImpactAndPersonalData(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().MustApply(sales)
		served, mails, archive := got(c.Dataset(ctx, "cache.served"))(t).Location, client.Location{Namespace: "s3://b", Name: "mails"}, client.Location{Namespace: "s3://b", Name: "archive"}
		check(t, c.SendLineage(ctx, sparkEvent("mailer", served, mails, "email")))
		check(t, c.SendLineage(ctx, sparkEvent("mailer", served, mails, "")))
		check(t, c.SendLineage(ctx, sparkEvent("there", mails, archive, "contact")))
		check(t, c.SendLineage(ctx, sparkEvent("back", archive, mails, "contact")))
		refused(t, c.editor("ads").SendLineage(ctx, sparkEvent("mailer", mails, mails, "")), 403)
		refused(t, c.SendLineage(ctx, json.RawMessage(`[]`)), 400)

		equal(t, edges(got(c.Lineage(ctx, "s3://b/mails", client.LineageQuery{Direction: client.Upstream, Depth: 2}))(t)), []string{
			"cache.served: > s3://b/mails: by mailer", "s3://b/archive: > s3://b/mails: by back",
			"shop.orders: > cache.served: by sales", "shop.customers: > cache.served: by sales", "s3://b/mails: > s3://b/archive: by there",
		})
		equal(t, edges(got(c.Lineage(ctx, "cache.served", client.LineageQuery{Column: "email", Depth: 1}))(t)), []string{
			"shop.customers:email > cache.served:email by sales", "cache.served:email > s3://b/mails:contact by mailer",
		})
		equal(t, got(c.Impact(ctx, "shop.orders", "memo"))(t).Breaks, nil)
		paid, email := got(c.Impact(ctx, "shop.orders", "paid"))(t).Breaks, got(c.Impact(ctx, "shop.customers", "email"))(t).Breaks
		equal(t, paid[0], client.Break{Job: client.Job{Name: "sales", Part: "served"}, Owner: "shop-team", Distance: 1, Dataset: "cache.served", Rows: true})
		equal(t, each(paid, func(b client.Break) int { return b.Distance }), []int{1, 2, 3, 4})
		equal(t, each(email, func(b client.Break) []string { return b.Columns }), [][]string{{"email"}, {"contact"}, {"contact"}, {"contact"}})

		personal := func() []string { return slices.Sorted(slices.Values(c.found("tag:personal"))) }
		everywhere := []string{"cache.served", "s3://b/archive", "s3://b/mails", "shop.customers"}
		c.tag("shop.orders", "paid", client.Personal)
		equal(t, personal(), []string{"shop.orders"})
		c.tag("shop.orders", "paid")
		c.tag("shop.customers", "email", client.Personal)
		equal(t, personal(), everywhere)
		equal(t, got(c.Dataset(ctx, "s3://b/archive"))(t).Fields[0].PersonalFrom, &client.ColumnRef{Dataset: "shop.customers", Column: "email"})
		c.MustApply(strings.Replace(sales, "c.email", "c.id AS email", 1))
		equal(t, personal(), []string{"shop.customers"})
		c.MustApply(sales)
		equal(t, personal(), everywhere)
		c.tag("shop.customers", "email")
		equal(t, personal(), nil)
	})
}

// passing is the flow of a topology that copies one topic to another, on a cluster that it calls bus.
func passing(cluster, from, to string) *client.Flow {
	shape := func(topic string) *client.Shape {
		return &client.Shape{Location: client.Location{Namespace: "kafka://" + cluster, Name: topic}, Connection: "bus", Table: topic, Type: "kafka", Fields: []client.Field{{Name: "id", Type: "bigint"}}}
	}
	return &client.Flow{Connections: []client.Connection{{Name: "bus", Type: "kafka", Address: "kafka://" + cluster}}, Nodes: []client.Node{
		{ID: "table:bus." + from, Kind: client.TableNode, Name: "bus." + from, Shape: shape(from)},
		{ID: "sink:served", Kind: client.SinkNode, Name: "served", Shape: shape(to), Origins: []client.Origin{{Column: "id", Table: "table:bus." + from, From: "id"}}},
	}}
}

func TestAFilesDatasetsFollowItToAnotherServer(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.Beat("w", passing("east", "a", "b"), live("first"))
		c.tag("bus.a", "id", client.Personal)
		c.Beat("w", passing("west", "a", "b"), live("first"))
		equal(t, c.found("tag:personal"), []string{"bus.a", "bus.b"})
		equal(t, len(got(c.Impact(t.Context(), "bus.a", "id"))(t).Breaks), 1)
	})
}

func TestWhatATopologyWritesChangesHandsWithIt(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ownerUnder := func(owner string) string {
			got(c.Apply(t.Context(), client.Application{Text: strings.Replace(sales, "owner: shop-team", "owner: "+owner, 1)}))(t)
			return got(c.Dataset(t.Context(), "cache.served"))(t).Owner
		}
		c.withShop()
		equal(t, []string{ownerUnder("shop-team"), ownerUnder("ads")}, []string{"shop-team", "ads"})
		got(c.Annotate(t.Context(), "cache.served", client.Annotation{Owner: new("web")}))(t)
		equal(t, ownerUnder("search"), "web")
	})
}

func TestRunningTopologiesRegisterWhatTheyTouch(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.Beat("w", passing("east", "a", "b"), live("first"))
		c.Beat("w", passing("west", "a", "b"), live("second"))
		equal(t, c.found(""), []string{"bus.a", "bus.b", "kafka://west/a", "kafka://west/b"})
		equal(t, []string{got(c.Dataset(ctx, "bus.a"))(t).Owner, got(c.Dataset(ctx, "bus.b"))(t).Owner}, []string{"", "shop-team"})
		equal(t, got(c.Connections(ctx, client.Paging{}))(t).Items, []client.Connection{{Name: "bus", Type: "kafka", Address: "kafka://east", Datasets: 2}})
		refused(t, errOf(c.Sample(ctx, "bus.a")), 404, "millrace apply")

		c.Servers.Set("west", catalogtest.Table("a", "id"))
		c.MustApply("version: 1\nconnections: {bus: {type: kafka, brokers: [\"west:9092\"]}}\n")
		equal(t, got(c.Topology(ctx, "first"))(t).Flow.Nodes[0].Dataset, "kafka://east/a")
		equal(t, got(c.Topology(ctx, "second"))(t).Flow.Nodes[0].Dataset, "bus.a")
	})
}
