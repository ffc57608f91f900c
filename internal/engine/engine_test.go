package engine_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/topology"
	"millrace/topology/planner"
)

var seeds = flag.Uint64("seeds", 40, "how many random topologies to try")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func planViews(t testing.TB, queries ...string) *planner.Result {
	t.Helper()
	text := "version: 1\nname: t\nconnections:\n  db: {type: mysql, url: 'mysql://u@h/db'}\n  lake: {type: iceberg, url: 'sqlite:c.db'}\nviews:\n"
	sinks := "sinks:\n"
	for i, sql := range queries {
		text += fmt.Sprintf("  v%d: %q\n", i, sql)
		sinks += fmt.Sprintf("  s%d: {from: v%[1]d, to: lake, table: n.t%[1]d}\n", i)
	}
	parsed, err := topology.Parse("t.yaml", []byte(text+sinks), func(string) (string, bool) { return "", false })
	must(t, err)
	result, problems := planner.Plan(parsed, map[string]planner.Schema{"db": {Source: "db", Tables: schema()}})
	must(t, problems.Err())
	return result
}

func pack(values ...int) []byte {
	var packed []byte
	for _, v := range values {
		if v == null {
			packed = row.AppendNull(packed)
		} else {
			packed = row.AppendInt(packed, int64(v))
		}
	}
	return packed
}

type bag map[string]int64

func (b bag) add(packed []byte, weight int64) error {
	if b[string(packed)] += weight; b[string(packed)] == 0 {
		delete(b, string(packed))
	}
	return nil
}

// toPlan passes a table's changes on as the plan wants them, if it uses the table.
func toPlan(p *plan.Plan, use func(table int, packed []byte, weight int64)) func(string, tuple, int64) {
	return func(name string, t tuple, weight int64) {
		for i, table := range p.Tables {
			if table.Schema.Name == name {
				var values []int
				for _, column := range table.Columns {
					values = append(values, t[column])
				}
				use(i, pack(values...), weight)
			}
		}
	}
}

func TestViewsMatchTheOracle(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runSeed(t, seed) })
	}
}

func runSeed(t *testing.T, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	var views []view
	var queries []string
	for range 12 {
		views = append(views, randomView(r))
		queries = append(queries, views[len(views)-1].sql())
	}
	planned := planViews(t, queries...)
	dir := t.TempDir()
	results, emits := make([]bag, len(views)), make([]engine.Emit, len(views))
	for i := range views {
		results[i] = bag{}
		emits[i] = results[i].add
	}
	store, err := state.Open(dir, 8<<20)
	must(t, err)
	defer func() { must(t, store.Close()) }()
	e, db := engine.New(planned.Plan, store, emits), database{}
	copyUnderWrites(t, r, e, planned.Plan, db)
	must(t, e.Build())
	for i, view := range planned.Plan.Views {
		must(t, engine.Evaluate(view, store, emits[i]))
	}

	largestBatch := []int{1, 4, 40}[seed%3]
	for step := range 60 {
		for i, v := range views {
			answer, want := v.answer(db), bag{}
			for _, values := range answer {
				must(t, want.add(pack(values...), 1))
			}
			if !maps.Equal(want, results[i]) {
				t.Fatalf("step %d of %s\non %v:\n%s", step, queries[i], db, cmp.Diff(want, results[i]))
			}
			checkProof(t, r, planned.Sinks[i].View, answer, queries[i])
		}
		for range 1 + r.IntN(largestBatch) {
			db.mutate(r, toPlan(planned.Plan, e.Stage))
		}
		must(t, e.Step())
		switch r.IntN(60) {
		case 0:
			frozen, err := store.Freeze()
			must(t, err)
			must(t, frozen.Close())
		case 1:
			must(t, store.Commit(nil))
			must(t, store.Close())
			store, err = state.Open(dir, 8<<20)
			must(t, err)
			e = engine.New(planned.Plan, store, emits)
			must(t, e.Resume(nil))
		}
	}
}

// copyUnderWrites loads each table as it was at a moment of its own, then overlays the whole log.
func copyUnderWrites(t *testing.T, r *rand.Rand, e *engine.Engine, p *plan.Plan, db database) {
	load := func(replace bool) func(string, tuple, int64) {
		return toPlan(p, func(table int, packed []byte, weight int64) { must(t, e.Load(table, packed, weight, replace)) })
	}
	var log []func()
	for _, table := range tableNames {
		for range r.IntN(20) {
			db.mutate(r, func(name string, changed tuple, weight int64) {
				// A table without a key is read at one moment, and only later changes are laid over it.
				if name != "keyless" {
					log = append(log, func() { load(true)(name, changed, weight) })
				}
			})
		}
		for _, copied := range db[table] {
			load(false)(table, copied, 1)
		}
	}
	for _, replay := range log {
		replay()
	}
}

// checkProof looks for two rows that agree on columns which the planner calls unique.
func checkProof(t *testing.T, r *rand.Rand, view *planner.View, answer [][]int, sql string) {
	for _, key := range [][]int{view.Key, r.Perm(len(view.Columns))[:1+r.IntN(len(view.Columns))]} {
		if len(key) == 0 || !view.Unique(key) {
			continue
		}
		seen := map[string]bool{}
		for _, values := range answer {
			var packed []byte
			for _, column := range key {
				packed = append(packed, pack(values[column])...)
			}
			if seen[string(packed)] {
				t.Fatalf("columns %v were proved unique, but repeat in %v\nof %s", key, answer, sql)
			}
			seen[string(packed)] = true
		}
	}
}

// factUpdates returns what takes a thousand updates through a view.
func factUpdates(tb testing.TB, view string) func() {
	planned := planViews(tb, view)
	store, err := state.Open(tb.TempDir(), 96<<20)
	must(tb, err)
	emitted := 0
	e := engine.New(planned.Plan, store, []engine.Emit{func([]byte, int64) error { emitted++; return nil }})
	must(tb, e.Build())
	const size = 10_000
	facts := make([][]byte, size)
	for i := range size {
		facts[i] = pack(i, i, i)
		for _, name := range []string{"plain", "other", "unique"} {
			toPlan(planned.Plan, e.Stage)(name, tuple{i, i, i}, 1)
		}
	}
	must(tb, e.Step())
	tb.Cleanup(func() {
		if must(tb, store.Close()); emitted <= size {
			tb.Errorf("emitted %d rows", emitted)
		}
	})
	const fact = 1
	r := rand.New(rand.NewPCG(1, 0))
	return func() {
		for range 1000 {
			id := r.IntN(size)
			e.Stage(fact, facts[id], -1)
			facts[id] = row.AppendInt(row.AppendInt(row.Prefix(facts[id], 1), r.Int64N(size)), int64(id))
			e.Stage(fact, facts[id], 1)
		}
		must(tb, e.Step())
		must(tb, store.Spill())
	}
}

const factJoins = " FROM db.plain f JOIN db.other a ON a.id = f.x JOIN db.`unique` b ON b.id = f.y"

var hotViews = map[string]string{
	"join":      "SELECT f.id, f.x + 1 AS n, a.x, b.y" + factJoins,
	"aggregate": "SELECT a.x, SUM(f.id) AS total, COUNT(DISTINCT b.y) AS kinds" + factJoins + " GROUP BY a.x",
}

func TestAChangeAllocatesNothingOfItsOwn(t *testing.T) {
	for name, view := range hotViews {
		if allocations := testing.AllocsPerRun(20, factUpdates(t, view)); allocations > 100 {
			t.Errorf("%s: %.0f allocations for a thousand updates", name, allocations)
		}
	}
}

func BenchmarkAThousandFactUpdates(b *testing.B) {
	for name, view := range hotViews {
		b.Run(name, func(b *testing.B) {
			update := factUpdates(b, view)
			for b.ReportAllocs(); b.Loop(); {
				update()
			}
		})
	}
}
