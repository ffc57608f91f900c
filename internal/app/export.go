package app

import (
	"context"
	"errors"

	"millrace/connectors"
	"millrace/topology"
	"millrace/topology/flink"
	"millrace/topology/planner"
)

// ExportFlink returns a topology as a Flink SQL script. It reports the file's mistakes together with what
// Flink cannot do, and asks only MySQL, for its tables' columns.
func ExportFlink(ctx context.Context, source topology.Source, redisConnector string, resources Resources) (string, error) {
	t, problems, err := read(source)
	if err != nil {
		return "", err
	}
	// To Flink a report is a view like any other.
	t.Reports = nil
	job := &Job{Topology: t, sources: map[string]connectors.Source{}, lookups: map[string]connectors.Lookup{}}
	schemas, unreachable := job.openSources(ctx, &problems)
	planned, mistakes := planner.Plan(t, schemas)
	job.Planned, problems = planned, append(problems, mistakes...)
	job.openSinks(resources, &problems)
	script, refused := flink.Export(flink.Input{Source: source, Topology: t, Schemas: schemas, Sinks: planned.Sinks, RedisConnector: redisConnector})
	if problems = append(problems, refused...); len(problems) == 0 && unreachable == nil && len(planned.Sinks) == 0 {
		problems.Add(topology.Pos{File: t.File, Line: 1, Column: 1}, "the topology has no sink; add one under `sinks`")
	}
	return script, errors.Join(problems.Err(), unreachable, job.Close())
}
