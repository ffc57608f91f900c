package app

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"millrace/connectors"
	hbasesource "millrace/connectors/hbase/source"
	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/state"
	"millrace/topology/planner"
)

// recomputable reports whether all of a view's tables can be read afresh.
func (j *Job) recomputable(view *planner.View) bool {
	return !slices.ContainsFunc(view.Sources, func(name string) bool {
		return !connectors.CanRecopy(j.sources[name]) && j.Topology.HBaseTable(name) == nil
	})
}

// recomputation is the witness for a view that no one server can answer: it reads the tables afresh and computes the view.
func (j *Job) recomputation(ctx context.Context, view *planner.View) witness {
	return witness{
		rows: func(yield func([]byte, int64) error) error { return j.recompute(ctx, view.View, yield) },
		head: func() (all connectors.Position, _ error) {
			for _, name := range view.Sources {
				if !connectors.CanRecopy(j.sources[name]) || view.Clocked {
					// Nothing shows that it has stood still.
					return connectors.Position(time.Now().String()), nil
				}
				head, err := j.sources[name].Head(ctx)
				if all += head; err != nil {
					return "", err
				}
			}
			return all, nil
		},
		target: func(context.Context) (func(connectors.Cursor) bool, error) {
			now := time.Now()
			return func(cursor connectors.Cursor) bool { return cursor.Through.After(now) }, nil
		},
	}
}

func (j *Job) recompute(ctx context.Context, view *plan.View, yield engine.Emit) (err error) {
	dir, err := os.MkdirTemp("", "millrace-verify-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	store, err := state.Open(dir, verifyMemory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	// Loading and building emit nothing. The tables of other views stay empty.
	computer := engine.New(j.Planned.Plan, store, make([]engine.Emit, len(j.Planned.Plan.Views)))
	for i, table := range j.Planned.Plan.Tables {
		if !view.Reads(table) {
			continue
		}
		loaded := 0
		err := j.readTable(ctx, table, func(packed []byte, weight int64) error {
			err := computer.Load(i, packed, weight, false)
			if loaded++; err == nil && loaded%connectors.BatchChanges == 0 {
				err = store.Spill()
			}
			return err
		})
		if err != nil {
			return within(placeOf(table.Source), err)
		}
	}
	if err := errors.Join(computer.Tick(time.Now()), computer.Build()); err != nil {
		return err
	}
	return engine.Evaluate(view, store, yield)
}

var errCopied = errors.New("the copy is complete")

func (j *Job) readTable(ctx context.Context, table *plan.Table, load engine.Emit) error {
	if database, ok := j.sources[table.Source].(connectors.Database); ok {
		sql, columns := planner.SelectAll(table)
		return database.Query(ctx, sql, columns, time.UTC, func(packed []byte) error { return load(packed, 1) })
	}
	if versioned, ok := j.sources[table.Source].(connectors.Versioned); ok {
		return versioned.Scan(ctx, connectors.TableRead{Table: table.Schema, Columns: table.Columns}, func(packed []byte) error { return load(packed, 1) })
	}
	// It has a reader of its own, since the job's may be running.
	wide := j.Topology.HBaseTable(table.Source).Wide
	source := hbasesource.Open(j.hbase[wide.Connection].Table(wide), hbasesource.Config{Table: wide})
	err := copyRows(ctx, source, []connectors.TableRead{{Table: table.Schema, Columns: table.Columns}}, func(changes connectors.Changes) error {
		for change := range changes.All() {
			if err := load(change.Row, change.Weight); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, source.Close())
}

// copyRows reads a source up to its first live batch, and gives up at an outage.
func copyRows(ctx context.Context, source connectors.Source, reads []connectors.TableRead, load func(connectors.Changes) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := source.Read(ctx, connectors.ReadRequest{
		Tables: reads, Trouble: stop,
		Emit: func(batch *connectors.Batch) error {
			if batch.Mode.Live() {
				return errCopied
			}
			return load(batch.Changes)
		},
	})
	if errors.Is(err, errCopied) {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
