package engine_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/topology"
	"millrace/topology/planner"
)

const streamsYAML = `version: 1
name: t
timezone: %s
connections:
  db: {type: mysql, url: 'mysql://u@h/db'}
  lake: {type: iceberg, url: 'sqlite:c.db'}
  cache: {type: redis, url: 'redis://h', tables: {r: {key: "r:{id}", columns: {id: int, next: int}}}}
  bus:
    type: kafka
    brokers: [k:9092]
    tables:
      a: {columns: {k: int, v: int, at: %[2]s}, time: {column: at, lateness: 1m}}
      b: {columns: {k: int, v: int, at: %[2]s}, time: {column: at, lateness: 1m}}
views: {v: %[3]q}
sinks: {s: {from: v, to: lake, table: n.t}}
`

// rig runs one view over the streams a and b, the tables of schema, and the remote table r.
type rig struct {
	testing.TB
	*engine.Engine
	*planner.Result
	dir   string
	store *state.Store
	rows  bag
}

func newRig(t testing.TB, zone, timeType, sql string, now time.Time) *rig {
	t.Helper()
	parsed, err := topology.Parse("t.yaml", fmt.Appendf(nil, streamsYAML, zone, timeType, sql), nil)
	must(t, err)
	schemas := planner.Declared(parsed)
	schemas["db"] = planner.Schema{Source: "db", Tables: schema()}
	result, problems := planner.Plan(parsed, schemas)
	must(t, problems.Err())
	g := &rig{TB: t, Result: result, dir: t.TempDir(), rows: bag{}}
	g.open()
	t.Cleanup(func() { must(t, g.store.Close()) })
	must(t, g.Tick(now))
	must(t, g.Build())
	must(t, engine.Evaluate(g.Plan.Views[0], g.store, g.rows.add))
	return g
}

func (g *rig) open() {
	var err error
	g.store, err = state.Open(g.dir, 64<<20)
	must(g, err)
	g.Engine = engine.New(g.Plan, g.store, []engine.Emit{func(packed []byte, weight int64) error { return g.rows.add(packed, weight) }})
}

func (g *rig) restart() {
	must(g, g.store.Commit(nil))
	must(g, g.store.Close())
	g.open()
	must(g, g.Build())
}

func (g *rig) table(name string) int {
	return slices.IndexFunc(g.Plan.Tables, func(t *plan.Table) bool { return t.Schema.Name == name })
}

// send stages an event. Its time is stored as the column's type says.
func (g *rig) send(stream string, k, v int, at time.Time) {
	if i := g.table(stream); i >= 0 && g.Plan.Tables[i].Schema.Columns[2].Type.Kind == row.Datetime {
		at = at.In(g.Plan.Zone)
	}
	toPlan(g.Plan, g.Stage)(stream, tuple{k, v, int(row.CivilOf(at))}, 1)
}

func (g *rig) expect(want ...[]int) {
	g.Helper()
	must(g, g.Step())
	rows := bag{}
	for _, values := range want {
		must(g, rows.add(pack(values...), 1))
	}
	if !maps.Equal(rows, g.rows) {
		g.Fatal(cmp.Diff(rows, g.rows))
	}
}

// held counts the items of the stored relations and of the operators.
func (g *rig) held() (items int) {
	var names []string
	copies := func(relations []*plan.Relation) {
		for _, r := range relations {
			names = append(names, r.ID)
			for _, index := range r.Indexes {
				names = append(names, index.ID)
			}
		}
	}
	for _, table := range g.Plan.Tables {
		copies(table.Copies)
	}
	for _, d := range g.Plan.Derived {
		copies(d.Copies)
		names = append(names, d.ID, d.ID+"/rest", d.ID+"/0", d.ID+"/1", d.ID+"/2")
	}
	for _, name := range names {
		cursor := g.store.Set(name).Cursor()
		for cursor.Scan(); cursor.Next(); {
			items++
		}
	}
	return items
}

// The night on which Berlin's clocks go back.
var origin = time.Date(2024, 10, 26, 18, 0, 0, 0, time.UTC)

var boundedViews = []string{
	"SELECT TUMBLE(at, '10m') w, k, COUNT(*) n, COUNT(DISTINCT v) d, MAX(v) m, GROUP_CONCAT(v) g FROM bus.a GROUP BY w, k",
	"SELECT HOP(at, '30m', '10m') w, APPROX_COUNT_DISTINCT(v) n FROM bus.a GROUP BY w HAVING COUNT(*) > 2",
	"SELECT DISTINCT k, TUMBLE(at + INTERVAL 3 MINUTE, '10m') w FROM bus.a",
	"SELECT a.v, b.v x FROM bus.a JOIN bus.b ON a.k = b.k AND b.at BETWEEN a.at - INTERVAL 5 MINUTE AND a.at + INTERVAL 20 MINUTE",
	"SELECT a.at, b.v FROM bus.a LEFT JOIN bus.b ON a.k = b.k AND b.at >= a.at AND b.at < a.at + INTERVAL 20 MINUTE",
	"SELECT a.at, b.v FROM bus.a RIGHT JOIN bus.b ON a.k = b.k AND TUMBLE(a.at, '15m') = TUMBLE(b.at, '15m')",
	"SELECT x.v, z.at FROM bus.a x JOIN bus.b y ON x.k = y.k AND y.at BETWEEN x.at AND x.at + INTERVAL 9 MINUTE " +
		"LEFT JOIN bus.a z ON z.k = y.k AND z.at BETWEEN y.at - INTERVAL 9 MINUTE AND y.at",
	"SELECT TUMBLE(a.at, '20m') w, COUNT(b.v) n, MIN(b.v) m FROM bus.a LEFT JOIN bus.b ON a.k = b.k AND b.at BETWEEN a.at AND a.at + INTERVAL 15 MINUTE GROUP BY w",
	"SELECT * FROM (SELECT w, k, ROW_NUMBER() OVER (PARTITION BY w ORDER BY n DESC) place " +
		"FROM (SELECT HOP(at, '20m', '10m') w, k, COUNT(*) n FROM bus.a GROUP BY w, k) c) r WHERE place <= 2",
	"WITH c AS (SELECT TUMBLE(at, '10m') w, k, COUNT(*) n FROM bus.a GROUP BY w, k) " +
		"SELECT c.* FROM c JOIN (SELECT w, MAX(n) n FROM c GROUP BY w) top ON top.w = c.w AND top.n = c.n",
	"SELECT TUMBLE(at, '1h') w, SUM(v) s FROM (SELECT at, v FROM bus.a UNION ALL SELECT at, -v FROM bus.b) u GROUP BY w",
	"SELECT at, v FROM bus.a WHERE NOT EXISTS (SELECT 1 FROM bus.b WHERE b.k = a.k AND TUMBLE(b.at, '10m') = TUMBLE(a.at, '10m'))",
	"SELECT at, (SELECT COUNT(*) FROM bus.b WHERE b.k = a.k AND b.at BETWEEN a.at AND a.at + INTERVAL 10 MINUTE) n FROM bus.a",
	"SELECT at, v FROM bus.a WHERE NOT EXISTS (SELECT 1 FROM bus.b WHERE b.k = a.k AND b.at >= a.at AND b.at < a.at + INTERVAL 10 MINUTE)",
}

// An engine that is never told a watermark frees nothing, and so is the oracle for one that is.
func TestFreeingStateChangesNoResult(t *testing.T) {
	for i, sql := range boundedViews {
		zone, timeType := []string{"UTC", "Europe/Berlin", "+08:00"}[i%3], []string{"datetime", "timestamp"}[i/3%2]
		t.Run(fmt.Sprint(i, zone, timeType), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(uint64(i), 0))
			freeing, keeping := newRig(t, zone, timeType, sql, origin), newRig(t, zone, timeType, sql, origin)
			if len(freeing.Warnings) > 0 {
				t.Fatal(freeing.Warnings)
			}
			watermarks := map[string]time.Time{"a": origin, "b": origin}
			for step := range 400 {
				stream := []string{"a", "b"}[r.IntN(2)]
				for range r.IntN(8) {
					k, v, at := r.IntN(3), r.IntN(9), watermarks[stream].Add(time.Duration(r.IntN(12))*time.Minute)
					freeing.send(stream, k, v, at)
					keeping.send(stream, k, v, at)
				}
				must(t, freeing.Step())
				must(t, keeping.Step())
				if !maps.Equal(freeing.rows, keeping.rows) {
					t.Fatalf("step %d of %s:\n%s", step, sql, cmp.Diff(keeping.rows, freeing.rows))
				}
				watermarks[stream] = watermarks[stream].Add(time.Duration(r.IntN(15)) * time.Minute)
				if table := freeing.table(stream); table >= 0 {
					freeing.Advance(table, watermarks[stream])
				}
				if step%150 == 149 {
					freeing.restart()
				}
			}
			if few, all := freeing.held(), keeping.held(); len(keeping.rows) == 0 || few > all/3 {
				t.Errorf("%d items of %d are held, for %d rows", few, all, len(keeping.rows))
			}
			must(t, engine.Evaluate(freeing.Plan.Views[0], freeing.store, func(packed []byte, weight int64) error {
				if weight > freeing.rows[string(packed)] {
					t.Errorf("the state gives %x, which the view lacks", packed)
				}
				return nil
			}))
		})
	}
}

func minuteOf(n int) int { return int(row.CivilOf(origin.Add(time.Duration(n) * time.Minute))) }

func TestARowIsInEveryHoppingWindowThatCoversIt(t *testing.T) {
	g := newRig(t, "UTC", "datetime", "SELECT HOP(at, '3m', '1m') w, SUM(v) s FROM bus.a GROUP BY w", origin)
	g.send("a", 0, 1, origin)
	g.send("a", 0, 10, origin.Add(119*time.Second))
	g.expect([]int{minuteOf(-2), 1}, []int{minuteOf(-1), 11}, []int{minuteOf(0), 11}, []int{minuteOf(1), 10})
}

func TestRowsAgeOutOfTheViewAndOfTheState(t *testing.T) {
	g := newRig(t, "UTC", "datetime", "SELECT p.x, COUNT(*) n FROM bus.a JOIN db.plain p ON p.id = a.k WHERE at > NOW() - INTERVAL 1 HOUR GROUP BY p.x", origin)
	change := toPlan(g.Plan, g.Stage)
	change("plain", tuple{1, 7, 0}, 1)
	g.expect()
	empty := g.held()
	for _, age := range []time.Duration{0, 30 * time.Minute, time.Hour} {
		g.send("a", 1, 0, origin.Add(-age))
	}
	g.expect([]int{7, 2})
	must(t, g.Tick(origin.Add(30*time.Minute-time.Millisecond)))
	g.expect([]int{7, 2})
	g.restart()
	must(t, g.Tick(origin.Add(30*time.Minute)))
	change = toPlan(g.Plan, g.Stage)
	change("plain", tuple{1, 7, 0}, -1)
	change("plain", tuple{1, 8, 0}, 1)
	g.expect([]int{8, 1})
	must(t, g.Tick(origin))
	g.expect([]int{8, 1})
	must(t, g.Tick(origin.Add(2*time.Hour)))
	if g.expect(); g.held() != empty {
		t.Errorf("%d items are held, and %d were before any event", g.held(), empty)
	}
}

func TestALookUpIsMadeOnceAndInBatches(t *testing.T) {
	g := newRig(t, "UTC", "datetime", "SELECT /*+ LOOKUP(p) */ a.k, p.x, far.next FROM bus.a JOIN db.plain p ON p.id = a.k "+
		"LEFT JOIN cache.r near ON near.id = a.v LEFT JOIN cache.r far ON far.id = near.next", origin)
	var requests []int
	g.Fetch = func(_ int, keys [][]byte) (rows [][]byte, _ error) {
		requests = append(requests, len(keys))
		for _, key := range keys {
			rows = append(rows, map[string][]byte{string(pack(1)): pack(1, 11), string(pack(2)): pack(2, 12), string(pack(11)): pack(11, 21)}[string(key)])
		}
		return rows, nil
	}
	change := toPlan(g.Plan, g.Stage)
	change("plain", tuple{5, 50, 0}, 1)
	g.expect()
	held := g.held()
	for v := range 3 {
		g.send("a", 5, v, origin)
	}
	g.send("a", 6, 1, origin)
	enriched := [][]int{{5, 50, null}, {5, 50, 21}, {5, 50, null}}
	g.expect(enriched...)
	if !slices.Equal(requests, []int{3, 2}) || g.held() != held {
		t.Errorf("requests of %v keys, and %d items more are held", requests, g.held()-held)
	}
	change("plain", tuple{5, 50, 0}, -1)
	change("plain", tuple{6, 60, 0}, 1)
	g.expect(enriched...)
}

// Sorted by k, a value's copies lie further apart than a distinct term sums at once.
func TestDistinctValuesAreCountedOnceInALargeStep(t *testing.T) {
	const values = 60_000
	g := newRig(t, "UTC", "datetime", "SELECT SUM(k) s, COUNT(DISTINCT v) n FROM bus.a", origin)
	for step := range 2 {
		for i := range 2 * values {
			g.send("a", i/values, i%values+step, origin)
		}
		g.expect([]int{(step + 1) * values, values + step})
	}
}

func TestApproximateCountsAreNearAndBounded(t *testing.T) {
	g := newRig(t, "UTC", "datetime", "SELECT APPROX_COUNT_DISTINCT(v) n FROM bus.a", origin)
	sent := 0
	for _, count := range []int{0, 1, 10, 100, 5_000, 40_000, 200_000} {
		for ; sent < count; sent++ {
			g.send("a", 0, sent, origin)
			g.send("a", 0, sent/2, origin)
		}
		must(t, g.Step())
		for packed := range g.rows {
			field, _ := row.Next([]byte(packed))
			if got := row.Int64(field); len(g.rows) != 1 || math.Abs(float64(got)-float64(count)) > 0.025*float64(count) {
				t.Errorf("%d values count as %d", count, got)
			}
		}
	}
	if held := g.held(); held > 1<<14+1 {
		t.Errorf("%d items are held", held)
	}
}

// BenchmarkCostOfAChange takes the oldest row from a table and adds a new one. Compare the sizes:
// the cost should not follow them.
func BenchmarkCostOfAChange(b *testing.B) {
	for _, view := range [][2]string{
		{"sum", "SELECT x, SUM(id) s, COUNT(DISTINCT y) d FROM db.plain GROUP BY x"},
		{"min", "SELECT MIN(id) m FROM db.plain"},
		{"top", "SELECT id FROM db.plain ORDER BY id LIMIT 10"},
		{"threshold", "SELECT id FROM db.plain WHERE id > (SELECT AVG(id) FROM db.plain)"},
		{"group-threshold", "SELECT id FROM db.plain p WHERE id > (SELECT AVG(id) FROM db.plain q WHERE q.x = p.x)"},
		{"group-max", "SELECT id FROM db.plain p WHERE id = (SELECT MAX(id) FROM db.plain q WHERE q.x = p.x)"},
		{"not-in", "SELECT id FROM db.plain WHERE id NOT IN (SELECT y + 1 FROM db.plain)"},
	} {
		for _, size := range []int{10_000, 1_000_000} {
			b.Run(fmt.Sprint(view[0], "/", size), func(b *testing.B) {
				g := newRig(b, "UTC", "datetime", view[1], origin)
				change := toPlan(g.Plan, g.Stage)
				settle := func() {
					must(b, g.Step())
					must(b, g.store.Spill())
					clear(g.rows)
				}
				for id := range size {
					if change("plain", tuple{id, id % 100, 2 * id}, 1); id%4096 == 0 {
						settle()
					}
				}
				settle()
				for id := 0; b.Loop(); id++ {
					change("plain", tuple{id, id % 100, 2 * id}, -1)
					change("plain", tuple{id + size, (id + size) % 100, 2 * (id + size)}, 1)
					settle()
				}
			})
		}
	}
}
