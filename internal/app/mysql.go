package app

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/connectors/mysql"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// server is one of a MySQL connection's URLs.
type server struct {
	config mysql.Config
	// reader names the source that serves it.
	reader string
}

// account is what connections must have in common to share a reader.
func (s server) account() [2]string { return [2]string{s.config.Addr, s.config.User} }

func serversOf(c *topology.Connection, problems *topology.Problems) (servers []server) {
	for i, address := range c.Servers {
		config, err := mysql.ParseServerURL(string(address.URL))
		if err == nil && config.Database == "" && (len(c.Sharded) == 0 || slices.ContainsFunc(c.Sharded, func(s topology.Sharded) bool { return s.Databases == "" })) {
			_, err = mysql.ParseURL(string(address.URL))
		}
		if err != nil {
			problems.Add(address.At, "%v", err)
			return nil
		}
		config.ServerID, config.SnapshotIfLost, config.SnapshotRowsPerSecond = c.ServerID, c.SnapshotIfLost, int(c.RowsPerSecond)
		if from := c.SnapshotFrom; from.URL != "" {
			replica, err := mysql.ParseServerURL(string(from.URL))
			if config.SnapshotFrom = &replica; err != nil {
				problems.Add(from.At, "%v", err)
				return nil
			}
		}
		config.Databases = []string{config.Database}
		for _, sharded := range c.Sharded {
			config.Databases = append(config.Databases, sharded.Databases)
		}
		if servers = append(servers, server{config, c.Name.Value}); len(c.Servers) > 1 {
			servers[i].reader += "@" + config.Addr
		}
	}
	return servers
}

// openDatabases gives connections to one server, by one account, one reader. It takes the name
// that sorts first, so that reordering the file changes nothing stored.
func (j *Job) openDatabases(ctx context.Context, problems *topology.Problems) (map[string]planner.Schema, error) {
	connections := map[string][]server{}
	for i := range j.Topology.Connections {
		if c := &j.Topology.Connections[i]; c.Type == topology.MySQL {
			connections[c.Name.Value] = serversOf(c, problems)
		}
	}
	names, shared := slices.Sorted(maps.Keys(connections)), map[[2]string]*server{}
	for _, name := range names {
		for i, s := range connections[name] {
			first := cmp.Or(shared[s.account()], &s)
			shared[s.account()], connections[name][i].reader = first, first.reader
			first.config.Databases = slices.Concat(first.config.Databases, s.config.Databases)
			// What one connection asks for is not lost for want of a name that sorts first.
			first.config.SnapshotIfLost = first.config.SnapshotIfLost || s.config.SnapshotIfLost
			first.config.SnapshotRowsPerSecond = cmp.Or(first.config.SnapshotRowsPerSecond, s.config.SnapshotRowsPerSecond)
			first.config.SnapshotFrom = cmp.Or(first.config.SnapshotFrom, s.config.SnapshotFrom)
		}
	}
	readers := map[string]*mysql.Source{}
	for _, s := range shared {
		var err error
		if s.config.Commons, err = j.resources.crew.commonsOf(s.config.Addr); err != nil {
			return nil, err
		}
		readers[s.reader] = mysql.Open(s.config)
		j.sources[s.reader] = readers[s.reader]
	}
	schemas := map[string]planner.Schema{}
	var errs []error
	for _, name := range names {
		if len(connections[name]) == 0 {
			continue
		}
		before := len(*problems)
		schema, err := schemaOf(ctx, j.Topology.Connection(name), connections[name], readers, problems)
		if errs = append(errs, within("connection "+name, err)); err == nil && len(*problems) == before {
			schemas[name] = schema
		}
	}
	return schemas, errors.Join(errs...)
}

// schemaOf has the connection's sharded tables, and the other tables of its database if it has but one.
func schemaOf(ctx context.Context, c *topology.Connection, servers []server, readers map[string]*mysql.Source, problems *topology.Problems) (planner.Schema, error) {
	schema := planner.Schema{Source: servers[0].reader, Shards: map[string][]planner.Stored{}}
	for _, s := range servers {
		tables, err := s.tables(ctx, readers[s.reader], c.Sharded)
		if err != nil {
			return schema, err
		}
		for _, table := range tables {
			if slices.ContainsFunc(schema.Beside, func(known planner.Stored) bool {
				return len(servers) > 1 && known.Table.Name == table.Name && known.Table.Database == table.Database && known.Source == s.reader
			}) {
				continue
			}
			stored, plain := planner.Stored{Source: s.reader, Server: s.config.Addr, Table: &table}, len(servers) == 1 && table.Database == s.config.Database
			for _, sharded := range c.Sharded {
				name := sharded.Name.Value
				if planner.Matches(cmp.Or(sharded.Databases, s.config.Database), table.Database) && planner.Matches(sharded.Tables, table.Name) {
					schema.Shards[name], plain = append(schema.Shards[name], stored), false
				}
				plain = plain && table.Name != name
			}
			if plain {
				schema.Tables = append(schema.Tables, table)
			} else {
				schema.Beside = append(schema.Beside, stored)
			}
		}
	}
	for _, sharded := range c.Sharded {
		shards := schema.Shards[sharded.Name.Value]
		if len(shards) == 0 {
			problems.Add(sharded.Match.Pos, "no table that the account can SELECT matches %q", sharded.Match.Value)
			continue
		}
		slices.SortFunc(shards, func(a, b planner.Stored) int {
			return cmp.Or(strings.Compare(a.String(), b.String()), strings.Compare(a.Server, b.Server))
		})
		united, err := planner.Unite(c.Name.Value, sharded.Name.Value, shards)
		if schema.Tables = append(schema.Tables, united); err != nil {
			problems.Add(sharded.Match.Pos, "%v", err)
		}
	}
	return schema, nil
}

// tables lists those of the server's own database, and of each that may have a shard.
func (s server) tables(ctx context.Context, reader *mysql.Source, sharded []topology.Sharded) (tables []row.Table, err error) {
	var databases []string
	if len(sharded) > 0 {
		if databases, err = reader.Databases(ctx); err != nil {
			return nil, err
		}
	}
	databases = slices.DeleteFunc(databases, func(name string) bool {
		return name == s.config.Database || !slices.ContainsFunc(sharded, func(t topology.Sharded) bool { return planner.Matches(t.Databases, name) })
	})
	if s.config.Database != "" {
		databases = append(databases, s.config.Database)
	}
	for _, database := range databases {
		found, err := reader.Tables(ctx, database)
		if tables = append(tables, found...); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// discoverSharded lists a connection's tables as views see them.
func discoverSharded(ctx context.Context, c *topology.Connection) (datasets []discover.Dataset, err error) {
	job := &Job{Topology: &topology.Topology{Connections: []topology.Connection{*c}}, sources: map[string]connectors.Source{}}
	var problems topology.Problems
	schemas, err := job.openDatabases(ctx, &problems)
	for _, table := range schemas[c.Name.Value].Tables {
		dataset := discover.Dataset{Name: table.Name}
		dataset.Columns, dataset.Key = discover.ColumnsOf(&table)
		datasets = append(datasets, dataset)
	}
	return datasets, errors.Join(err, problems.Err(), job.Close())
}
