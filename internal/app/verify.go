package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"millrace/connectors"
	"millrace/internal/app/api"
	"millrace/internal/state"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
)

const verifyMemory = 64 << 20

// CatchUp returns once a sink holds all that its source had when it was called.
type CatchUp func(ctx context.Context, sink string) error

// Verify compares the selected sinks with their source's own answer. A sink that cannot be
// compared has Error or Skipped in its verdict. With no catchUp, it watches each sink's cursor instead.
func (j *Job) Verify(ctx context.Context, target api.Target, catchUp CatchUp) ([]api.Verdict, error) {
	return j.verify(ctx, target.Includes, catchUp, nil)
}

// verify lets the state of the task, if that is running, stand in for sources that cannot answer a view.
func (j *Job) verify(ctx context.Context, wanted func(sink string) bool, catchUp CatchUp, task *pipeline.Task) (verdicts []api.Verdict, err error) {
	dir, err := os.MkdirTemp("", "millrace-verify-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	store, err := state.Open(dir, verifyMemory)
	if err != nil {
		return nil, err
	}
	for _, sink := range j.Sinks {
		if !wanted(sink.Name) {
			continue
		}
		verdict := api.Verdict{Topology: j.Topology.Name, Sink: sink.Name, Task: j.resources.task}
		view := j.viewOf(sink.Name)
		v := reconcile.Verification{Target: sink.Target, CatchUp: func() error { return catchUp(ctx, sink.Name) }}
		var err error
		switch truth, found := j.witnessOf(ctx, view); {
		case found && catchUp == nil:
			watch := &cursorWatch{sink: sink.Sink, truth: truth}
			v.CatchUp, v.Unhurried = func() error { return watch.catchUp(ctx) }, true
			fallthrough
		case found:
			v.Rows, v.Head = truth.rows, truth.head
		case task != nil && !view.Forgets:
			v, err = task.Witness(ctx, sink.Name, v)
			verdict.AgainstState = true
		default:
			verdict.Skipped = fmt.Sprintf("no one MySQL session can answer %s, since %s", view.Name, j.whyUnanswerable(view))
		}
		if err == nil && verdict.Skipped == "" {
			v.Target, v.Rows = j.comparable(sink.Name, v.Target, v.Rows)
			verdict.Verdict, err = reconcile.Verify(ctx, v, store.Scratch())
		}
		if err != nil {
			verdict.Error = err.Error()
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, errors.Join(ctx.Err(), store.Close())
}

// verifiable reports whether a view has a witness while it runs.
func (j *Job) verifiable(view *planner.View) bool {
	_, answers := j.sources[view.Source].(connectors.Database)
	return answers || j.recomputable(view) || !view.Forgets
}

func (j *Job) whyUnanswerable(view *planner.View) string {
	for _, name := range view.Sources {
		if _, isTopic := j.sources[name].(connectors.Topic); isTopic {
			return "it reads the Kafka table " + name
		}
	}
	return view.Unanswerable
}

// witness is what a view's sink is compared with.
type witness struct {
	rows reconcile.Rows
	// head stays the same only while rows does.
	head func() (connectors.Position, error)
	// target returns a test of whether a cursor covers all that the source has now.
	target func(context.Context) (func(connectors.Cursor) bool, error)
}

func (j *Job) witnessOf(ctx context.Context, view *planner.View) (w witness, found bool) {
	source, answers := j.sources[view.Source].(connectors.Database)
	if !answers {
		return j.recomputation(ctx, view), j.recomputable(view)
	}
	return witness{
		rows: func(yield func([]byte, int64) error) error {
			return source.Query(ctx, view.SQL, view.Columns, j.Topology.Zone, func(packed []byte) error { return yield(packed, 1) })
		},
		head: func() (connectors.Position, error) {
			head, err := source.Head(ctx)
			if view.Clocked {
				// Such a view moves even while its source stands still.
				head += connectors.Position(time.Now().Format(" " + time.TimeOnly))
			}
			return head, err
		},
		target: func(ctx context.Context) (func(connectors.Cursor) bool, error) {
			head, err := source.Head(ctx)
			return func(cursor connectors.Cursor) bool { return source.Reached(cursor.Positions[view.Source], head) }, err
		},
	}, true
}
