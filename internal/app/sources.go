package app

import (
	"context"
	"errors"
	"maps"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/redis"
	"millrace/topology"
	"millrace/topology/planner"
)

// openSources opens what views may read, and returns each connection's tables. Only MySQL and Iceberg are asked for them.
func (j *Job) openSources(ctx context.Context, problems *topology.Problems) (map[string]planner.Schema, error) {
	for _, connection := range j.Topology.Connections {
		for _, table := range connection.Tables {
			switch connection.Type {
			case topology.Kafka:
				j.openTopic(&connection, table, problems)
			case topology.HBase:
				j.openHBaseTable(&connection, table)
			case topology.Redis:
				j.openLookup(&connection, table, problems)
			}
		}
	}
	schemas, err := j.openDatabases(ctx, problems)
	if schemas == nil {
		schemas = map[string]planner.Schema{}
	}
	maps.Copy(schemas, planner.Declared(j.Topology))
	return schemas, errors.Join(err, j.openLakes(ctx, schemas))
}

func (j *Job) openTopic(connection *topology.Connection, table topology.Table, problems *topology.Problems) {
	source, err := kafka.Open(clusterOf(connection), topicOf(j.Topology, table))
	switch {
	case err == nil:
		j.sources[planner.SourceName(table)] = source
	case errors.As(err, new(*connectors.SetupError)):
		problems.Add(connection.Name.Pos, "%v", err)
	default:
		addLines(problems, table.Name.Pos, err)
	}
}

func (j *Job) openLookup(connection *topology.Connection, table topology.Table, problems *topology.Problems) {
	var lookup *redis.Lookup
	template, err := redis.ParseTemplate(table.Key.Value)
	if err == nil {
		lookup, err = redis.OpenLookup(redis.LookupConfig{URL: string(connection.URL), Key: template, Format: table.Format, Zone: j.Topology.Zone}, table.Schema)
	}
	if err != nil {
		addRedisProblem(problems, connection, table.Key, err)
		return
	}
	j.lookups[planner.SourceName(table)] = lookup
}

// addRedisProblem reports an error from opening a key template on a connection, at whichever is wrong.
func addRedisProblem(problems *topology.Problems, connection *topology.Connection, key topology.Text, err error) {
	if misplaced, ok := errors.AsType[*redis.TemplateError](err); ok {
		problems.Add(key.At(misplaced.Offset), "%s", misplaced.Message)
	} else {
		problems.Add(connection.URLAt, "%v", err)
	}
}
