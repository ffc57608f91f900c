package app

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// lakeTablesOf returns, by connection, the Iceberg tables and the globs of them that a topology reads.
func lakeTablesOf(t *topology.Topology) map[string][]string {
	var tables [][2]string
	for _, view := range t.Views {
		tables = append(tables, planner.TablesIn(view.SQL.Value)...)
	}
	for _, sink := range t.Sinks {
		if connection, pattern, found := strings.Cut(sink.From.Value, "."); found {
			tables = append(tables, [2]string{connection, pattern})
		}
	}
	wanted := map[string][]string{}
	for _, table := range tables {
		if c := t.Connection(table[0]); c != nil && c.Type == topology.Iceberg {
			wanted[table[0]] = append(wanted[table[0]], table[1])
		}
	}
	return wanted
}

// openLakes opens the Iceberg tables that the topology names, each as a source of its own, and adds their schemas.
func (j *Job) openLakes(ctx context.Context, schemas map[string]planner.Schema) (err error) {
	wanted, identities := lakeTablesOf(j.Topology), map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		o := lakeOpener{Job: j, name: name, lake: lakeOf(j.Topology.Connection(name)), identities: identities}
		o.schema = planner.Schema{Sources: map[string]string{}, Lake: &planner.Lake{}}
		if failure := o.open(ctx, wanted[name]); failure != nil {
			err = errors.Join(err, within(placeOf(name), failure))
		} else {
			schemas[name] = o.schema
		}
	}
	return err
}

// lakeOpener opens the tables of one connection.
type lakeOpener struct {
	*Job
	name   string
	lake   iceberg.Connection
	schema planner.Schema
	listed bool
	// identities has those of the topology's tables so far.
	identities map[string]bool
}

func (o *lakeOpener) open(ctx context.Context, patterns []string) error {
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(patterns))) {
		found, err := o.openTable(ctx, pattern)
		if err == nil && !found {
			err = o.openMatches(ctx, pattern)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// openMatches lists the catalog, which may be large, so it is only for a glob or a name that is not found.
func (o *lakeOpener) openMatches(ctx context.Context, pattern string) error {
	if !o.listed {
		names, err := o.lake.ListTables(ctx)
		if setup, refused := errors.AsType[*connectors.SetupError](err); refused && o.lake.IsUnmade() {
			o.schema.Lake.Trouble = setup.Error()
		} else if err != nil {
			return err
		}
		for _, name := range names {
			o.schema.Lake.Names = append(o.schema.Lake.Names, name.String())
		}
		o.listed = true
	}
	for _, name := range o.schema.Lake.Names {
		if planner.Matches(pattern, name) {
			if _, err := o.openTable(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *lakeOpener) openTable(ctx context.Context, name string) (found bool, _ error) {
	if o.schema.Sources[name] != "" {
		return true, nil
	}
	if !strings.Contains(name, ".") || strings.ContainsAny(name, "*?[") {
		return false, nil
	}
	source, err := o.lake.FindSource(ctx, iceberg.ParseTableName(name))
	if source == nil {
		return false, err
	}
	table := source.Table()
	table.Database, table.Name = o.name, name
	// A table and its copy, or one table by two ways, are each followed on their own.
	if o.identities[table.Identity] {
		table.Identity = ""
	}
	o.identities[table.Identity] = true
	o.schema.Sources[name], o.schema.Tables = o.name+"."+name, append(o.schema.Tables, table)
	o.sources[o.schema.Sources[name]] = source
	return true, nil
}

// readsLakeTable returns the name under which the topology's sinks depend on a table of a catalog, if they do.
func (j *Job) readsLakeTable(address, table string) (name string, reads bool) {
	for _, read := range j.Planned.Plan.Tables {
		if c := j.lakeHolding(read.Source, read.Schema); c != nil && read.Schema.Name == table && lakeOf(c).Address() == address {
			return read.Source, true
		}
	}
	return "", false
}

// lakeHolding returns nil for a table that is not Iceberg's.
func (j *Job) lakeHolding(source string, table row.Table) *topology.Connection {
	if _, isLake := j.sources[source].(*iceberg.Source); isLake {
		return j.Topology.Connection(table.Database)
	}
	return nil
}

// awaitedError is a topology's only mistakes, where those are Iceberg tables that their writers may yet create.
type awaitedError struct{ problems error }

func (e awaitedError) Error() string { return e.problems.Error() }
func (e awaitedError) Unwrap() error { return e.problems }

// awaiting is for a process that can wait for such tables. It turns that mistake into an error to retry.
func awaiting(err error) error {
	if errors.As(err, new(awaitedError)) {
		return connectors.Retry(errors.New(err.Error()))
	}
	return err
}
