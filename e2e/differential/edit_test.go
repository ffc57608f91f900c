//go:build servers

package differential

import (
	"maps"
	"slices"

	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/state"
)

// resume reopens the state for a plan of the first of the kept views.
func (r *run) resume(p *plan.Plan) {
	r.must(r.store.Commit(nil))
	r.must(r.store.Close())
	var emits []engine.Emit
	for _, v := range r.kept[:len(p.Views)] {
		emits = append(emits, v.rows.add)
	}
	store, err := state.Open(r.dir, 8<<20)
	r.must(err)
	r.store, r.engine = store, engine.New(p, store, emits)
	r.must(r.engine.Resume(nil))
}

// applyAsEdit takes some views away and puts them back. The step's changes come as new copies of the tables
// that then lack columns, and of some others. The views that stay must follow without being computed again.
func (r *run) applyAsEdit(next step) {
	var staying []view
	for _, v := range r.kept[:1+r.random.IntN(len(r.kept))] {
		staying = append(staying, v.view)
	}
	fewer, problems := r.plan(staying)
	r.must(problems.Err())
	r.resume(fewer.Plan)
	r.must(r.engine.Build())
	r.resume(r.planned.Plan)

	r.write(next)
	var copied []int
	for table := range r.held {
		if !r.engine.Stale(table) && r.random.IntN(2) == 0 {
			r.stage(table)
			continue
		}
		r.held[table], copied = r.read(table), append(copied, table)
		r.must(r.engine.Clear(table))
		for _, packed := range slices.Sorted(maps.Keys(r.held[table])) {
			r.must(r.engine.Load(table, []byte(packed), r.held[table][packed], false))
		}
	}
	r.must(r.engine.Step())
	r.must(r.engine.Adopt(copied...))
	r.must(r.engine.Tick(r.now))
	r.must(r.engine.Build())
	r.must(r.engine.Step())
	for i, v := range r.kept {
		if i < len(staying) && v.ID == fewer.Sinks[i].View.ID {
			continue
		}
		clear(v.rows)
		r.must(engine.Evaluate(v.View.View, r.store, v.rows.add))
	}
}
