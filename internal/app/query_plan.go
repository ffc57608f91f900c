package app

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"millrace/connectors"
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
	sql := topology.NewText(queryName, text)
	named.Views, named.Sinks = []topology.View{{SQL: sql}}, nil
	for _, view := range views {
		named.Views = append(named.Views, *view)
	}
	job := &Job{Topology: &named, sources: map[string]connectors.Source{}, lookups: map[string]connectors.Lookup{}}
	schemas, err := job.openSources(ctx, &problems)
	if err = errors.Join(err, problems.Err()); err == nil {
		if len(views) == 0 {
			forgetUnenforcedKeys(schemas)
		}
		job.Planned, problems = planner.Query(t, schemas, sql)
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

// forgetUnenforcedKeys lets a query find the rows that repeat such a key, at which a view would stop.
func forgetUnenforcedKeys(schemas map[string]planner.Schema) {
	for _, schema := range schemas {
		for i := range schema.Tables {
			if table := &schema.Tables[i]; table.Unenforced {
				table.Key, table.Uniques, table.Unenforced = nil, nil, false
			}
		}
	}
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
