package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"vitess.io/vitess/go/sqlescape"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/connectors/kafka"
	"millrace/connectors/mysql"
	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/state"
	"millrace/topology"
)

// Limits on a preview that no one server can answer.
const (
	previewRows = 5000
	// previewBytes bounds the rows taken of one table, the result, and the state's memory.
	previewBytes = 16 << 20
	previewTime  = 5 * time.Second
)

// PreviewOf returns up to 20 rows of one of a topology's views. MySQL computes one over its own tables.
// Any other is computed from a few thousand rows of each table. It changes nothing, on a server or in t.
func PreviewOf(ctx context.Context, t *topology.Topology, view string) (client.Sample, error) {
	var names []string
	for _, declared := range t.Views {
		names = append(names, declared.Name.Value)
	}
	if !slices.Contains(names, view) {
		return client.Sample{}, Mistake(fmt.Errorf("there is no view %q%s", view, topology.Suggest(view, names)))
	}
	draft := *t
	draft.Views, draft.Connections = slices.Clone(t.Views), slices.Clone(t.Connections)
	for i := range draft.Connections {
		draft.Connections[i].Tables = slices.Clone(draft.Connections[i].Tables)
	}
	// A table with a mistake is reported if the view names its connection.
	settleTopics(&draft, new(topology.Problems))
	sample, err := patiently(ctx, sampleTime, func(ctx context.Context) (discover.Sample, error) {
		job, err := planQuery(ctx, &draft, "SELECT * FROM "+sqlescape.EscapeID(view), false)
		if err != nil {
			return discover.Sample{}, err
		}
		defer job.Close()
		return job.preview(ctx)
	})
	if err != nil {
		return client.Sample{}, err
	}
	return client.Sample(sample), nil
}

func (j *Job) preview(ctx context.Context) (discover.Sample, error) {
	view := j.Planned.Sinks[0].View
	if server, answers := j.sources[view.Source].(*mysql.Source); answers {
		sample, err := server.Preview(ctx, view.SQL, view.Columns, j.Topology.Zone, serverTime)
		if !errors.As(err, new(connectors.UnknownZoneError)) {
			return sample, within(placeOf(view.Source), err)
		}
	}
	var notes []string
	tables := make([]connectors.Changes, len(j.Planned.Plan.Tables))
	for i, table := range j.Planned.Plan.Tables {
		if table.Schema.Remote {
			continue
		}
		var note string
		var err error
		if tables[i], note, err = j.someRows(ctx, table); err != nil {
			return discover.Sample{}, within(placeOf(table.Source), err)
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	sample := discover.NewSample(view.Columns)
	rows, err := j.computeFrom(ctx, tables)
	if errors.Is(err, errTooMuch) {
		notes, rows, err = append(notes, errTooMuch.Error()), nil, nil
	}
	for _, packed := range slices.Sorted(maps.Keys(rows)) {
		for range min(rows[packed], discover.SampleRows) {
			sample.Add(view.Columns, []byte(packed), j.Topology.Zone)
		}
	}
	sample.Note = strings.Join(notes, "; ")
	return sample, err
}

// someRows returns a table's first rows or a topic's last, and a note if there may be others.
func (j *Job) someRows(ctx context.Context, table *plan.Table) (rows connectors.Changes, note string, err error) {
	read, count := connectors.TableRead{Table: table.Schema, Columns: table.Columns}, 0
	take := func(packed []byte) error {
		if count == previewRows || len(rows) > previewBytes {
			return errEnough
		}
		rows.Add(0, 1, packed)
		count++
		return nil
	}
	switch source := j.sources[table.Source].(type) {
	case *kafka.Source:
		rows, note, err = source.Recent(ctx, read, previewRows)
		return rows, cmp.Or(note, fmt.Sprintf("only recent records of %s were read", table.Schema.Name)), err
	case *mysql.Source:
		err = source.FirstRows(ctx, read, previewRows+1, serverTime, take)
	case connectors.Versioned:
		err = source.Scan(ctx, read, take)
	default:
		err = copyRows(ctx, source, []connectors.TableRead{read}, func(changes connectors.Changes) error {
			for change := range changes.All() {
				if err := take(change.Row); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if errors.Is(err, errEnough) {
		return rows, fmt.Sprintf("only the first %d rows of %s were read", count, table.Schema.Name), nil
	}
	return rows, "", err
}

var errTooMuch = errors.New("the view was too much work to preview; check that each join has a condition")

// computeFrom gives the engine the rows of each of the plan's tables, and returns how often the view has each of its own.
func (j *Job) computeFrom(ctx context.Context, tables []connectors.Changes) (rows map[string]int64, err error) {
	dir, err := os.MkdirTemp("", "millrace-preview-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	store, err := state.Open(dir, previewBytes)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	rows, size, p := map[string]int64{}, 0, j.Planned.Plan
	emit := func(packed []byte, weight int64) error {
		// What a map keeps beside each key.
		const overhead = 64
		before := len(rows)
		if rows[string(packed)] += weight; rows[string(packed)] == 0 {
			delete(rows, string(packed))
		}
		if size += (len(rows) - before) * (len(packed) + overhead); size > previewBytes {
			return errTooMuch
		}
		return nil
	}
	computer := engine.New(p, store, []engine.Emit{emit})
	computer.Fetch = func(i int, keys [][]byte) ([][]byte, error) {
		table := p.Tables[i]
		found, err := j.lookups[table.Source].Fetch(ctx, connectors.TableRead{Table: table.Schema, Columns: table.Columns}, keys)
		return found, within(placeOf(table.Source), err)
	}
	limited, cancel := context.WithTimeoutCause(ctx, previewTime, errTooMuch)
	defer cancel()
	computer.Check = func() error { return context.Cause(limited) }
	if err := errors.Join(computer.Tick(time.Now()), computer.Build(), engine.Evaluate(p.Views[0], store, emit)); err != nil {
		return nil, err
	}
	// An event joins what the tables hold when it comes, so streams go last.
	for _, streams := range []bool{false, true} {
		for i, table := range p.Tables {
			if table.Schema.Stream == streams {
				err = errors.Join(err, stage(computer, i, table, tables[i]))
			}
		}
		if err = cmp.Or(err, computer.Step()); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func stage(computer *engine.Engine, i int, table *plan.Table, changes connectors.Changes) error {
	for change := range changes.All() {
		if table.Schema.Stream || len(table.Schema.Key) == 0 {
			computer.Stage(i, change.Row, change.Weight)
		} else if _, err := computer.Upsert(i, change.Row, change.Weight); err != nil {
			return err
		}
	}
	return nil
}
