//go:build servers

package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/topology/planner"
)

// fleet keeps a few of a run's views again, on some shards and a main task.
type fleet struct {
	*run
	random *rand.Rand
	views  []*keptView
	shards []*task
	main   *task
	// rows has each view's, summed over the tasks, and waiting what each exchange source has yet to deliver.
	rows, waiting map[string]bag
}

type task struct {
	planner.Part
	store  *state.Store
	engine *engine.Engine
	emits  []engine.Emit
	held   []bag
}

const viewsPerFleet = 3

func (r *run) startFleets() (fleets []*fleet) {
	random := rand.New(rand.NewPCG(r.seed, 2))
	for views := range slices.Chunk(r.kept, viewsPerFleet) {
		f := &fleet{run: r, random: random, views: views, rows: map[string]bag{}, waiting: map[string]bag{}}
		var outputs []planner.Output
		for _, v := range views {
			keyed := len(v.Key) > 0 || v.Single
			f.rows[v.name], outputs = bag{}, append(outputs, planner.Output{Sink: v.name, View: v.View, Key: v.Key, Keyed: keyed, Shared: random.IntN(2) == 0})
		}
		count := 2 + random.IntN(2)
		division := r.planned.Divide(outputs, count)
		for shard := range count {
			f.shards = append(f.shards, f.start(division.Shard(shard), shard))
		}
		f.main = f.start(division.Main(), 0)
		r.tally.divide(division.Describe())
		f.compare()
		fleets = append(fleets, f)
	}
	return fleets
}

func (f *fleet) start(part planner.Part, shard int) *task {
	t := &task{Part: part}
	for _, view := range part.Plan.Views {
		t.emits = append(t.emits, f.emitter(part, view, shard))
	}
	var err error
	t.store, err = state.Open(f.TempDir(), 8<<20)
	f.must(err)
	f.Cleanup(func() { f.must(t.store.Close()) })
	t.engine = engine.New(part.Plan, t.store, t.emits)
	for i, table := range part.Plan.Tables {
		rows := f.rowsOf(table)
		if t.held = append(t.held, rows); rows == nil {
			rows, f.waiting[table.Source] = f.waiting[table.Source], bag{}
		}
		for packed, weight := range rows {
			f.must(t.engine.Load(i, []byte(packed), weight, false))
		}
	}
	f.must(t.engine.Tick(f.now))
	f.must(t.engine.Build())
	for i, view := range part.Plan.Views {
		f.must(engine.Evaluate(view, t.store, t.emits[i]))
	}
	return t
}

func (f *fleet) emitter(part planner.Part, view *plan.View, shard int) engine.Emit {
	for _, x := range part.Exchanges {
		if x.View == view {
			f.waiting[x.Source(shard)] = bag{}
		}
	}
	return func(packed []byte, weight int64) error {
		for _, x := range part.Exchanges {
			if x.View == view {
				f.must(f.waiting[x.Source(shard)].add(packed, weight))
			}
		}
		for name, sink := range part.Sinks {
			if sink.View != view {
				continue
			}
			if f.must(f.rows[name].add(packed, weight)); sink.Split != nil && !sink.Split.Owner()(split(string(packed), len(view.Columns))[sink.Split.Field]) {
				return fmt.Errorf("shard %d gives a row of %s that is another's", shard, name)
			}
		}
		return nil
	}
}

// rowsOf returns nil for an exchange.
func (f *fleet) rowsOf(table *plan.Table) bag {
	at := slices.IndexFunc(f.planned.Plan.Tables, func(whole *plan.Table) bool {
		return whole.Source == table.Source && whole.Schema.Name == table.Schema.Name
	})
	if at < 0 {
		return nil
	}
	return maps.Clone(f.held[at])
}

func (f *fleet) follow(t *task) {
	for i, table := range t.Plan.Tables {
		for packed, weight := range t.held[i] {
			t.engine.Stage(i, []byte(packed), -weight)
		}
		t.held[i] = f.rowsOf(table)
		for packed, weight := range t.held[i] {
			t.engine.Stage(i, []byte(packed), weight)
		}
	}
	f.must(t.engine.Tick(f.now))
	f.must(t.engine.Step())
}

// step follows the run's last. The main task hears of the shards one by one, and at times lets some fall behind.
func (f *fleet) step() {
	for _, t := range append(slices.Clone(f.shards), f.main) {
		f.follow(t)
	}
	lags := f.done < len(f.steps) && f.random.IntN(3) == 0
	for _, i := range f.random.Perm(len(f.main.Plan.Tables)) {
		source := f.main.Plan.Tables[i].Source
		if f.waiting[source] == nil || lags && f.random.IntN(2) == 0 {
			continue
		}
		for packed, weight := range f.waiting[source] {
			f.main.engine.Stage(i, []byte(packed), weight)
		}
		clear(f.waiting[source])
		f.must(f.main.engine.Step())
		f.check(f.repeatsAKey)
	}
	if !lags {
		f.compare()
	}
}

func (f *fleet) check(faultOf func(*keptView) string) {
	for _, v := range f.views {
		if fault := faultOf(v); fault != "" && !v.settled {
			v.settled = true
			f.report(v.view, fmt.Sprintf("on %d shards, %s", len(f.shards), fault))
		}
	}
}

func (f *fleet) repeatsAKey(v *keptView) string {
	held := map[string]int64{}
	for packed, weight := range f.rows[v.name] {
		var key []byte
		for _, column := range v.Key {
			key = row.AppendField(key, split(packed, len(v.Columns))[column])
		}
		if held[string(key)] += weight; weight < 0 || held[string(key)] > 1 && (len(v.Key) > 0 || v.Single) {
			return "a key has two rows, or a row a negative weight"
		}
	}
	return ""
}

func (f *fleet) compare() {
	f.check(func(v *keptView) string {
		if maps.Equal(f.rows[v.name], v.rows) {
			return ""
		}
		show := func(rows bag) answer { return textOf(rows, v.Columns, f.location) }
		return "the rows (we) differ from one task's (in MySQL's place):\n" + difference(show(f.rows[v.name]).canonical(v.Columns), show(v.rows).canonical(v.Columns))
	})
}
