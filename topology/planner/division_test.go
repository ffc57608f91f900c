package planner

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
)

// TestDivisions takes every sink for one that shards can share.
func TestDivisions(t *testing.T) {
	eachCase(t, "testdata/divisions.txtar", func(input string) (described string) {
		result := mustPlan(t, input)
		view := result.Sinks[0].View
		sharding := result.Divide([]Output{{Sink: "sink", View: view, Key: view.Key, Keyed: len(view.Key) > 0 || view.Single, Shared: true}}, 4).Describe()
		for _, a := range append(sharding.Tables, sharding.Sinks...) {
			described += fmt.Sprintf("%s: %s\n", a.Name, a.How)
		}
		return described
	})
}

// Checkpoints and sinks hold rows by these answers.
func TestAValuesShardNeverChanges(t *testing.T) {
	shardOf := func(column row.TableColumn, packed []byte) int {
		field, _ := row.Next(packed)
		for index := 0; ; index++ {
			if (&plan.Split{Shard: plan.Shard{Index: index, Count: 64}, Key: selfKey(expr.Column(0, column.Type))}).Owner()(field) {
				return index
			}
		}
	}
	number, text := shop()[1].Columns[0], shop()[1].Columns[2]
	got := []int{
		shardOf(number, row.AppendInt(nil, 1)), shardOf(number, row.AppendInt(nil, -70000)), shardOf(text, row.AppendNull(nil)),
		shardOf(text, row.AppendBytes(nil, []byte("Zoë"))), shardOf(text, row.AppendBytes(nil, []byte("ZOE"))),
	}
	if diff := cmp.Diff([]int{55, 51, 0, 61, 61}, got); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkDividingAShardedTable(b *testing.B) {
	for _, parts := range []int{64, 1024} {
		b.Run(fmt.Sprint(parts, " parts"), func(b *testing.B) {
			var shards []Stored
			for i := range parts {
				table := shop()[0]
				table.Name = fmt.Sprint("orders_", i)
				shards = append(shards, Stored{Source: "shop", Table: &table})
			}
			united, err := Unite("shop", "orders", shards)
			t, mistakes := topology.Parse("t.yaml", []byte(preamble+"sinks: {s: {from: shop.orders, to: lake, table: n.t}}"), os.LookupEnv)
			result, problems := Plan(t, map[string]Schema{"shop": {Source: "shop", Tables: []row.Table{united}, Shards: map[string][]Stored{"orders": shards}, Beside: shards}})
			if err := errors.Join(err, mistakes, problems.Err()); err != nil {
				b.Fatal(err)
			}
			view := result.Sinks[0].View
			for b.Loop() {
				if part := result.Divide([]Output{{Sink: "s", View: view, Key: view.Key, Keyed: true, Shared: true}}, 4).Shard(0); part.Sinks["s"].Split == nil {
					b.Fatal("the shards do not write it")
				}
			}
		})
	}
}

func divide(t *testing.T, text string, tables []row.Table, shared bool) *Division {
	result, err := planOver(text, tables)
	if err != nil {
		t.Fatal(err)
	}
	var outputs []Output
	for _, sink := range result.Sinks {
		outputs = append(outputs, Output{Sink: sink.Name, View: sink.View, Key: sink.View.Key, Keyed: true, Shared: shared})
	}
	return result.Divide(outputs, 4)
}

func TestViewsOfOneJoinShareAnExchange(t *testing.T) {
	const join = "SELECT o.order_id, c.name AS %s FROM shop.orders o JOIN shop.customers c USING (customer_id)"
	text := fmt.Sprintf("views:\n  a: "+join+"\n  b: "+join+"\nsinks:\n  a: {from: a, to: lake, table: d.a}\n  b: {from: b, to: lake, table: d.b}\n", "one", "other")
	if main := divide(t, text, shop(), false).Main(); len(main.Exchanges) != 1 || len(main.Exchanges[0].Sinks) != 2 || len(main.Plan.Tables) != 4 {
		t.Errorf("got the exchanges %+v, and %d tables", main.Exchanges, len(main.Plan.Tables))
	}
}

func TestAUnionOfTwoCollationsIsRegrouped(t *testing.T) {
	for collation, shared := range map[string]bool{"utf8mb4_0900_ai_ci": true, "utf8mb4_bin": false} {
		codes := shop()[2]
		codes.Name, codes.Columns[0].Type.Collation = "codes", collation
		d := divide(t, "SELECT code, COUNT(*) AS n FROM (SELECT code FROM shop.coupons UNION ALL SELECT code FROM shop.codes) u GROUP BY code", append(shop(), codes), true)
		if got := len(d.Shard(0).Sinks) == 1; got != shared {
			t.Errorf("%s: %+v", collation, d.Describe())
		}
	}
}
