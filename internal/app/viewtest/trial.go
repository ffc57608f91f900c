package viewtest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/state"
	"millrace/topology"
	"millrace/topology/planner"
)

const stateMemory = 16 << 20

// bag is the sum of a view's changes: how many times it holds each packed row.
type bag map[string]int64

func (b bag) add(packed []byte, weight int64) error {
	if b[string(packed)] += weight; b[string(packed)] == 0 {
		delete(b, string(packed))
	}
	return nil
}

// trial is one case under way.
type trial struct {
	*suite
	store  *state.Store
	engine *engine.Engine
	// held has each table by its name, and inputs those of the plan, in its order.
	held map[string]*table
	// readers has, by a topic's name, its copies that reports read, each with its own event time.
	readers map[string][]*table
	inputs  []*table
	views   map[*plan.View]bag
	now     time.Time
	outcome Outcome
}

// run returns an error only if the state folder fails.
func (s *suite) run(c topology.Case, dir string) (outcome Outcome, err error) {
	t := &trial{suite: s, now: s.topology.Tests.Now, outcome: Outcome{Case: c.Name.Value, Differences: []Difference{}, Late: []string{}}}
	if t.store, err = state.Open(dir, stateMemory); err != nil {
		return Outcome{}, err
	}
	t.assemble()
	if err := t.start(); err != nil {
		t.outcome.Error = fmt.Sprintf("%s: %v", c.Name.Pos, err)
	}
	for _, step := range c.Steps {
		if !t.outcome.Passed() {
			break
		}
		if err := t.step(step); err != nil {
			t.outcome.Error = fmt.Sprintf("%s: %v", step.At, err)
		}
	}
	return t.outcome, t.store.Close()
}

func (t *trial) assemble() {
	t.held, t.readers, t.views = map[string]*table{}, map[string][]*table{}, map[*plan.View]bag{}
	for name, declared := range t.tables {
		t.held[name] = &table{Table: declared, trial: t, source: name, onChange: func(fields, int64) {}}
	}
	p := t.planned.Plan
	for _, input := range p.Tables {
		read := t.held[input.Schema.Database+"."+input.Schema.Name]
		if declared, own := t.planned.Readers[input.Source]; own {
			read = &table{Table: declared, trial: t, source: input.Source, onChange: read.onChange}
			t.readers[read.name()] = append(t.readers[read.name()], read)
		}
		t.inputs = append(t.inputs, read)
	}
	var emits []engine.Emit
	for _, view := range p.Views {
		t.views[view] = bag{}
		emits = append(emits, t.views[view].add)
	}
	t.engine = engine.New(p, t.store, emits)
	t.engine.Fetch = t.fetch
}

// fetch answers for the tables that are looked up.
func (t *trial) fetch(table int, keys [][]byte) ([][]byte, error) {
	remote, rows := t.inputs[table], make([][]byte, len(keys))
	for _, values := range remote.rows {
		key := values.pack(remote.Schema.Key)
		if i := slices.IndexFunc(keys, func(asked []byte) bool { return bytes.Equal(asked, key) }); i >= 0 {
			rows[i] = values.pack(t.planned.Plan.Tables[table].Columns)
		}
	}
	return rows, nil
}

// start takes the first rows as a first run would: tables are copied, and then streams begin.
func (t *trial) start() error {
	var streams topology.Step
	for _, rows := range t.topology.Tests.Rows {
		change := topology.Change{Verb: topology.Insert, Rows: rows}
		if t.tables[rows.Of.Value].Schema.Stream {
			streams.Changes = append(streams.Changes, change)
		} else {
			t.change(change)
		}
	}
	var err error
	for i, input := range t.inputs {
		if t.planned.Plan.Tables[i].Schema.Remote {
			continue
		}
		columns := t.planned.Plan.Tables[i].Columns
		for _, values := range input.rows {
			err = errors.Join(err, t.engine.Load(i, values.pack(columns), 1, false))
		}
		input.onChange = func(values fields, weight int64) { t.engine.Stage(i, values.pack(columns), weight) }
	}
	err = errors.Join(err, t.engine.Tick(t.now), t.engine.Build())
	for view, rows := range t.views {
		err = errors.Join(err, engine.Evaluate(view, t.store, rows.add))
	}
	if streams.Now = t.now; err == nil {
		err = t.step(streams)
	}
	return err
}

func (t *trial) change(change topology.Change) {
	changed := t.held[change.Of.Value]
	if changed == nil {
		t.problems.Add(change.Of.Pos, "no table %q is declared, by a connection or under the tests' `tables`%s", change.Of.Value,
			topology.Suggest(change.Of.Value, slices.Sorted(maps.Keys(t.held))))
		return
	}
	for _, r := range change.Rows.Rows {
		changed.apply(change.Verb, r)
		for _, reader := range t.readers[change.Of.Value] {
			reader.apply(change.Verb, r)
		}
	}
}

func (t *trial) step(step topology.Step) error {
	t.now = step.Now
	for _, change := range step.Changes {
		t.change(change)
	}
	if err := errors.Join(t.engine.Tick(t.now), t.engine.Step()); err != nil {
		return err
	}
	for i, input := range t.inputs {
		t.engine.Advance(i, input.watermark)
	}
	for _, expected := range step.Expect {
		i := slices.IndexFunc(t.planned.Sinks, func(sink planner.Sink) bool { return sink.Name == expected.Of.Value })
		if i < 0 {
			t.problems.Add(expected.Of.Pos, "expect takes one view or table, not a glob")
			continue
		}
		view := t.planned.Sinks[i].View
		if difference, differs := t.compare(view, t.views[view.View], expected); differs {
			t.outcome.Differences = append(t.outcome.Differences, difference)
		}
	}
	return nil
}
