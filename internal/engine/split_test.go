package engine_test

import (
	"maps"
	"math/rand/v2"
	"testing"

	"millrace/internal/engine"
	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
)

// An upsert names no old row, which another shard may have if the table is not split by its key.
func TestRowsThatAreReplacedByKeyEndUpInOneShard(t *testing.T) {
	const shards = 3
	for field := range 2 {
		got, want := bag{}, map[int]int{}
		var engines []*engine.Engine
		for shard := range shards {
			p := planViews(t, "SELECT * FROM db."+tableNames[0]).Plan
			table := p.Tables[0]
			table.Split = &plan.Split{Shard: plan.Shard{Index: shard, Count: shards}, Field: field, Key: expr.Column(0, row.Type{Kind: row.Int})}
			store, err := state.Open(t.TempDir(), 8<<20)
			must(t, err)
			t.Cleanup(func() { must(t, store.Close()) })
			engines = append(engines, engine.New(p, store, []engine.Emit{got.add}))
			must(t, engines[shard].Build())
		}
		width := len(schema()[0].Columns)
		rowOf := func(key, value int) []byte { return pack(append([]int{key, value}, make([]int, width-2)...)...) }
		random := rand.New(rand.NewPCG(1, 1))
		for range 300 {
			key, value, weight := random.IntN(12), random.IntN(12), int64(1)
			if want[key] = value; random.IntN(4) == 0 {
				delete(want, key)
				weight = -1
			}
			for _, e := range engines {
				_, err := e.Upsert(0, rowOf(key, value), weight)
				must(t, err)
				must(t, e.Step())
			}
			rows := bag{}
			for key, value := range want {
				must(t, rows.add(rowOf(key, value), 1))
			}
			if !maps.Equal(rows, got) {
				t.Fatalf("split by field %d, the shards have %v, want %v", field, got, rows)
			}
		}
	}
}
