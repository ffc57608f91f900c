package app

import (
	"context"
	"fmt"
	"slices"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
	"millrace/workers/shadow"
)

// addShadow checks a job's sources, and readies it to run into stand-ins for some sinks.
func (c *comparer) addShadow(ctx context.Context, name string, job *Job, sinks []pipeline.Sink, try bool) (*shadow.Shadow, error) {
	unsunk := *job
	unsunk.Sinks = nil
	if _, _, err := unsunk.Check(ctx); err != nil {
		return nil, within(name, err)
	}
	return c.group.Add(ctx, shadow.Version{Name: name, Plan: job.Planned.Plan, Sources: job.sources, Lookups: job.lookups, Logs: job.logs(), Sinks: sinks, Try: try})
}

// logs names what each source and look-up reads, whatever the topology calls its connection.
func (j *Job) logs() map[string]string {
	logs := map[string]string{}
	for i := range j.Topology.Connections {
		c := &j.Topology.Connections[i]
		for _, s := range serversOf(c, new(topology.Problems)) {
			logs[s.reader] = "mysql://" + s.config.Addr
		}
		for _, table := range c.Tables {
			source := planner.SourceName(table)
			logs[source] = fmt.Sprint(AddressOf(c), " ", storedName(table), " ", table.Key.Value, " ", table.Format)
			switch logs[planner.LookupName(table)] = logs[source]; c.Type {
			case topology.Kafka:
				logs[source] = AddressOf(c) + " " + table.Topic
			case topology.HBase:
				// It has no log, and a position means something only to the source that gave it.
				logs[source] = fmt.Sprintf("%p", j.sources[source])
			}
		}
	}
	for _, table := range j.Planned.Plan.Tables {
		if c := j.lakeHolding(table.Source, table.Schema); c != nil {
			logs[table.Source] = AddressOf(c) + " " + table.Schema.Name
		}
	}
	return logs
}

// rowsSide is packed rows of some columns. key indexes those.
func rowsSide(name string, columns []row.Column, key []int, rows reconcile.Rows) reconcile.Side {
	side := reconcile.Side{Name: name, Read: func(_ context.Context, wanted []int, yield func([][]byte, int64) error) error {
		return rows(picking(len(columns), wanted, yield))
	}}
	for _, c := range columns {
		side.Columns = append(side.Columns, reconcile.Column{Name: c.Name, Type: c.Type})
	}
	for _, i := range key {
		side.Key = append(side.Key, columns[i].Name)
	}
	return side
}

// isPlain reports whether a query's job reads one table, of which a source gives each row once.
func (j *Job) isPlain() bool {
	tables := j.Planned.Plan.Tables
	_, isTopic := j.sources[tables[0].Source].(connectors.Topic)
	sharded := slices.ContainsFunc(j.Topology.Connections, func(c topology.Connection) bool { return len(c.Sharded) > 0 })
	return len(tables) == 1 && !isTopic && !sharded
}
