package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/connectors/elasticsearch"
	hbasesource "millrace/connectors/hbase/source"
	"millrace/connectors/iceberg"
	"millrace/connectors/kafka"
	"millrace/connectors/mysql"
	"millrace/connectors/redis"
	"millrace/internal/row"
	"millrace/topology"
)

const (
	// sampleTime bounds a sample or a preview, and serverTime one statement of it in MySQL.
	sampleTime = 20 * time.Second
	serverTime = 3 * time.Second
)

// SampleOf reads up to 20 rows of one of a connection's datasets, each value cut to 200 characters.
// Times are in UTC. It changes nothing on the server.
func SampleOf(ctx context.Context, c *topology.Connection, shape client.Shape) (client.Sample, error) {
	sample, err := patiently(ctx, sampleTime, func(ctx context.Context) (discover.Sample, error) { return sampleOf(ctx, c, shape) })
	if err != nil {
		return client.Sample{}, within(placeOf(c.Name.Value), err)
	}
	return client.Sample(sample), nil
}

func sampleOf(ctx context.Context, c *topology.Connection, shape client.Shape) (discover.Sample, error) {
	stored := shape.Location.Name
	// A connection's account is not lent to a dataset of the same name elsewhere.
	if shape.Location.Namespace != namespaceOf(c) && !lakeHolds(ctx, c, shape) || c.Type == topology.MySQL && shape.Location != locate(c, shape.Table).Location {
		return discover.Sample{}, Mistake(fmt.Errorf("it leads to %s, and the dataset is %s of %s; register a connection to that", AddressOf(c), stored, shape.Location.Namespace))
	}
	declared := slices.IndexFunc(c.Tables, func(t topology.Table) bool { return t.Name.Value == shape.Table && storedName(t) == stored })
	switch c.Type {
	case topology.MySQL:
		return withMySQL(c, func(server *mysql.Source) (discover.Sample, error) {
			return server.Sample(ctx, shape.Table, serverTime)
		})
	case topology.Kafka:
		if declared >= 0 {
			return sampleTopic(ctx, c, topicOf(&topology.Topology{}, c.Tables[declared]))
		}
		if table, known := topicOfShape(shape); known {
			return sampleTopic(ctx, c, table)
		}
		return kafka.SampleRecords(ctx, clusterOf(c), stored)
	case topology.Redis:
		return redis.Sample(ctx, string(c.URL), stored)
	case topology.HBase:
		cluster := openHBaseOf(c)
		defer cluster.Close()
		if declared < 0 {
			return cluster.Sample(ctx, stored)
		}
		table := c.Tables[declared]
		return sampleTable(ctx, hbasesource.Open(cluster.Table(table.Wide), hbasesource.Config{Table: table.Wide}), table.Schema)
	case topology.Elasticsearch:
		return withSearch(c, func(cluster *elasticsearch.Cluster) (discover.Sample, error) { return cluster.Sample(ctx, stored) })
	case topology.Iceberg:
		source, err := lakeOf(c).OpenSource(ctx, iceberg.ParseTableName(shape.Table))
		if err != nil {
			return discover.Sample{}, err
		}
		return sampleTable(ctx, source, source.Table())
	}
	return discover.Sample{}, errUnknownType
}

// topicOfShape declares a topic as a shape describes it, if that is enough to read it by.
func topicOfShape(shape client.Shape) (_ kafka.Table, known bool) {
	table := kafka.Table{Name: shape.Table, Topic: shape.Location.Name, Format: kafka.Format(shape.Format), Key: shape.Key}
	for _, field := range shape.Fields {
		t, err := row.ParseType(field.Type)
		if err != nil {
			return table, false
		}
		table.Columns = append(table.Columns, kafka.Column{Name: field.Name, Type: t})
	}
	_, err := table.Schema()
	return table, err == nil
}

func sampleTopic(ctx context.Context, c *topology.Connection, table kafka.Table) (discover.Sample, error) {
	source, err := kafka.Open(clusterOf(c), table)
	if err != nil {
		return discover.Sample{}, err
	}
	defer source.Close()
	return source.Sample(ctx)
}

// sampleTable closes the source.
func sampleTable(ctx context.Context, source connectors.Source, table row.Table) (discover.Sample, error) {
	defer source.Close()
	read := connectors.TableRead{Table: table, Columns: slices.Clone(table.Key)}
	for i, column := range table.Columns {
		if column.Unreadable == "" && !slices.Contains(table.Key, i) {
			read.Columns = append(read.Columns, i)
		}
	}
	columns := make([]row.Column, len(read.Columns))
	for i, column := range read.Columns {
		columns[i] = row.Column{Name: table.Columns[column].Name, Type: table.Columns[column].Type}
	}
	sample := discover.NewSample(columns)
	err := copyRows(ctx, source, []connectors.TableRead{read}, func(changes connectors.Changes) error {
		for change := range changes.All() {
			if sample.Add(columns, change.Row, time.UTC); sample.Full() {
				return errEnough
			}
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return sample, err
}

var errEnough = errors.New("there are enough rows")
