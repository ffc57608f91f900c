package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/connectors/elasticsearch"
	"millrace/connectors/hbase"
	"millrace/connectors/kafka"
	"millrace/connectors/mysql"
	"millrace/connectors/redis"
	"millrace/topology"
)

// discoverTime bounds the discovery of one connection.
const discoverTime = 3 * time.Minute

// Discover describes a connection's datasets, in order of their tables' names. It changes nothing on the server.
// A dataset whose columns could not be told this time has none. Tables that the connection declares
// are always among them, but of several that read one topic only the first.
func Discover(ctx context.Context, c *topology.Connection) ([]client.Shape, error) {
	var declared []string
	for _, table := range c.Tables {
		declared = append(declared, storedName(table))
	}
	datasets, err := patiently(ctx, discoverTime, func(ctx context.Context) ([]discover.Dataset, error) { return datasetsOf(ctx, c, declared) })
	if err != nil {
		return nil, within(placeOf(c.Name.Value), err)
	}
	shapes := []client.Shape{}
	for i, table := range c.Tables {
		if slices.Contains(declared[:i], declared[i]) {
			continue
		}
		shape := declaredShape(c, table)
		if at := slices.IndexFunc(datasets, func(d discover.Dataset) bool { return d.Name == declared[i] }); at >= 0 {
			shape.Rows, shape.Bytes = datasets[at].Rows, datasets[at].Bytes
		}
		shapes = append(shapes, shape)
	}
	for _, d := range datasets {
		if !slices.Contains(declared, d.Name) {
			shape := locate(c, d.Name)
			if d.Folder != "" {
				shape.Location = folderLocation(d.Folder)
			}
			shape.Fields, shape.Key, shape.Format, shape.Proposed, shape.Rows, shape.Bytes = fieldsOf(d.Columns), d.Key, d.Format, d.Proposed, d.Rows, d.Bytes
			shapes = append(shapes, shape)
		}
	}
	slices.SortStableFunc(shapes, func(a, b client.Shape) int { return cmp.Compare(a.Table, b.Table) })
	return shapes, nil
}

// patiently gives work a time limit, and an error that names it.
func patiently[T any](ctx context.Context, limit time.Duration, work func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, err := work(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		err = connectors.Retry(fmt.Errorf("there was no answer within %s; check that the server is up and can be reached (%w)", limit, err))
	}
	return result, err
}

func datasetsOf(ctx context.Context, c *topology.Connection, declared []string) ([]discover.Dataset, error) {
	switch c.Type {
	case topology.MySQL:
		if len(c.Sharded) > 0 {
			return discoverSharded(ctx, c)
		}
		return withMySQL(c, func(server *mysql.Source) ([]discover.Dataset, error) { return server.Discover(ctx) })
	case topology.Kafka:
		return kafka.Discover(ctx, clusterOf(c), declared)
	case topology.Redis:
		return redis.Discover(ctx, string(c.URL), declared)
	case topology.HBase:
		cluster := openHBaseOf(c)
		defer cluster.Close()
		return cluster.Discover(ctx, declared)
	case topology.Elasticsearch:
		return withSearch(c, func(cluster *elasticsearch.Cluster) ([]discover.Dataset, error) { return cluster.Discover(ctx) })
	case topology.Iceberg:
		return lakeOf(c).Discover(ctx)
	}
	return nil, errUnknownType
}

var errUnknownType = errors.New("its type is not one that this version knows; upgrade millrace")

func openHBaseOf(c *topology.Connection) *hbase.Cluster {
	return hbase.Open(hbase.Config{ZooKeeper: c.ZooKeeper, ZNode: c.ZNode})
}

func withMySQL[T any](c *topology.Connection, use func(*mysql.Source) (T, error)) (none T, _ error) {
	config, err := mysql.ParseURL(string(c.URL))
	if err != nil {
		return none, Mistake(err)
	}
	server := mysql.Open(config)
	defer server.Close()
	return use(server)
}

func withSearch[T any](c *topology.Connection, use func(*elasticsearch.Cluster) (T, error)) (none T, _ error) {
	cluster, err := elasticsearch.Open(searchConfigOf(c))
	if err != nil {
		return none, err
	}
	defer cluster.Close()
	return use(cluster)
}
