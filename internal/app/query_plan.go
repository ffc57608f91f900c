package app

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/internal/app/query"
	"millrace/topology"
	"millrace/topology/planner"
)

// queryName stands for the command line's SQL in messages.
const queryName = "query"

// prepareQuery plans a query, and opens only the connections that it names. The job has no Sinks.
func prepareQuery(ctx context.Context, options QueryOptions) (*Job, error) {
	source, err := options.source(ctx)
	if err != nil {
		return nil, err
	}
	t, problems, err := read(source)
	if err := cmp.Or(err, problems.Err()); err != nil {
		return nil, err
	}
	return planQuery(ctx, t, options.SQL, options.Follow)
}

// planQuery is prepareQuery for a topology that has been read, which it alters.
func planQuery(ctx context.Context, t *topology.Topology, text string, follow bool) (*Job, error) {
	var problems topology.Problems
	views, names, err := query.Reach(t.Views, text)
	if err != nil {
		return nil, err
	}
	named := *t
	named.Connections = slices.DeleteFunc(slices.Clone(t.Connections), func(c topology.Connection) bool {
		return !slices.ContainsFunc(names, func(name query.Name) bool { return len(name.Parts) > 1 && name.Parts[0] == c.Name.Value })
	})
	for i := range named.Connections {
		leaveNoTrace(&named.Connections[i], follow)
	}
	job := &Job{Topology: &named, sources: map[string]connectors.Source{}, lookups: map[string]connectors.Lookup{}}
	schemas, err := job.openSources(ctx, &problems)
	lakes := lakeOpener{Job: job, schemas: schemas, tables: map[string][]iceberg.TableName{}}
	sql := topology.NewText(queryName, text)
	err = errors.Join(err, problems.Err(), lakes.open(ctx, &sql))
	for _, view := range views {
		err = errors.Join(err, lakes.open(ctx, &view.SQL))
	}
	if err == nil {
		job.Planned, problems = planner.Query(t, schemas, sql)
		if len(problems) > 0 && len(lakes.unknown) > 0 {
			// The planner's account of such a name would be a syntax error.
			problems = lakes.unknown
		}
		if len(problems) == 0 && len(job.Planned.Sinks) == 0 {
			problems.Add(sql.Pos, "a table is named only inside a /*! */ comment; write it outside")
		}
		err = problems.Err()
	}
	if err != nil {
		return nil, errors.Join(err, job.Close())
	}
	return job, nil
}

// leaveNoTrace keeps a query from being taken for the topology, which may be running: MySQL
// would drop the topology's replica connection, and lag tools would see the query's offsets.
func leaveNoTrace(connection *topology.Connection, follow bool) {
	connection.ServerID = 0
	for i := range connection.Tables {
		table := &connection.Tables[i]
		// A topic that is read only from its end to its end is always empty.
		table.Group, table.Latest = "", table.Latest && follow
	}
}

// lakeOpener opens the Iceberg tables that SQL names as connection.namespace.table.
type lakeOpener struct {
	*Job
	// schemas gains an entry for each namespace, as if it were a connection named "connection.namespace".
	schemas map[string]planner.Schema
	tables  map[string][]iceberg.TableName
	// unknown has the names that are no table. One may be a column, behind an alias like the connection's name.
	unknown topology.Problems
}

// open rewrites the names in sql to fit the schemas.
func (o *lakeOpener) open(ctx context.Context, sql *topology.Text) error {
	names, err := query.Names(sql.Value)
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(names) {
		connection := o.Topology.Connection(name.Parts[0])
		if connection == nil || connection.Type != topology.Iceberg || len(name.Parts) == 1 {
			continue
		}
		if err := o.openNamed(ctx, connection, name, sql); err != nil {
			return within(placeOf(connection.Name.Value), err)
		}
	}
	return nil
}

func (o *lakeOpener) openNamed(ctx context.Context, connection *topology.Connection, name query.Name, sql *topology.Text) (err error) {
	lake := connection.Name.Value
	if o.tables[lake] == nil {
		if o.tables[lake], err = lakeOf(connection).ListTables(ctx); err != nil {
			return err
		}
	}
	known := map[string]iceberg.TableName{}
	for _, table := range o.tables[lake] {
		known[lake+"."+table.String()] = table
	}
	// The last part may be a column's name.
	for parts := len(name.Parts); parts >= len(name.Parts)-1; parts-- {
		source := strings.Join(name.Parts[:parts], ".")
		if table, found := known[source]; found {
			qualifier := lake + "." + table.Namespace
			*sql = name.Requalify(*sql, parts, qualifier, table.Name)
			return o.openTable(ctx, connection, qualifier, table)
		}
	}
	typed, choices := strings.Join(name.Parts, "."), slices.Sorted(maps.Keys(known))
	suggestion := topology.Suggest(typed, choices)
	if at := slices.IndexFunc(choices, func(choice string) bool { return known[choice].Name == name.Parts[len(name.Parts)-1] }); at >= 0 {
		suggestion = topology.Suggest(choices[at], choices)
	}
	o.unknown.Add(name.Pos(*sql), "no Iceberg table %q (one is written connection.namespace.table)%s", typed, suggestion)
	return nil
}

func (o *lakeOpener) openTable(ctx context.Context, connection *topology.Connection, qualifier string, table iceberg.TableName) error {
	name := qualifier + "." + table.Name
	if o.sources[name] != nil {
		return nil
	}
	source, err := lakeOf(connection).OpenSource(ctx, table)
	if err != nil {
		return err
	}
	schema := o.schemas[qualifier]
	if schema.Sources == nil {
		schema.Sources = map[string]string{}
	}
	schema.Sources[table.Name], schema.Tables = name, append(schema.Tables, source.Table())
	o.sources[name], o.schemas[qualifier] = source, schema
	return nil
}
