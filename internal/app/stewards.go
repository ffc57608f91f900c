package app

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/catalog/retire"
	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/elasticsearch"
	hbasesink "millrace/connectors/hbase/sink"
	kafkasink "millrace/connectors/kafka/sink"
	"millrace/connectors/redis"
	"millrace/topology"
)

const (
	// surveyTime bounds the inspection of all a connection's datasets, and inspectTime that of one.
	surveyTime  = 100 * time.Second
	inspectTime = 30 * time.Second
	inspectors  = 4
)

// steward gives a connector's the catalog's shapes. It has none for MySQL, which no sink writes.
type steward struct {
	connection *topology.Connection
	opened     connectors.Steward
}

func (servers) Steward(c *topology.Connection) (retire.Steward, error) { return stewardOf(c) }

func stewardOf(c *topology.Connection) (s steward, err error) {
	switch s.connection = c; c.Type {
	case topology.Iceberg:
		s.opened = lakeOf(c).Steward()
	case topology.Redis:
		s.opened, err = redis.OpenSteward(string(c.URL))
	case topology.Kafka:
		s.opened, err = kafkasink.OpenSteward(clusterOf(c))
	case topology.HBase:
		s.opened = hbasesink.Steward{Cluster: openHBaseOf(c)}
	case topology.Elasticsearch:
		var cluster *elasticsearch.Cluster
		cluster, err = elasticsearch.Open(searchConfigOf(c))
		s.opened = elasticsearch.Steward{Cluster: cluster}
	}
	return s, err
}

var errMoved = errors.New("it no longer leads to the server that has the dataset")

// nameOf returns the server's name for a dataset.
func (s steward) nameOf(shape client.Shape) (string, error) {
	if s.connection.Type == topology.Iceberg {
		return shape.Table, nil
	}
	if shape.Location.Namespace != namespaceOf(s.connection) {
		return "", errMoved
	}
	return shape.Location.Name, nil
}

func (s steward) Inspect(ctx context.Context, shape client.Shape) (*client.Storage, error) {
	name, err := s.nameOf(shape)
	if err != nil || s.opened == nil {
		return &client.Storage{}, err
	}
	return s.opened.Inspect(ctx, name)
}

func (s steward) Purge(ctx context.Context, shape client.Shape, seen client.Storage) (bytes int64, left string, _ error) {
	name, err := s.nameOf(shape)
	if err != nil || s.opened == nil {
		return 0, "", errMoved
	}
	purged, err := s.opened.Purge(ctx, name, seen)
	return purged.Bytes, purged.Left, err
}

func (s steward) Close() error {
	if s.opened == nil {
		return nil
	}
	return s.opened.Close()
}

// withStorage gives discovered shapes their Storage, as far as time allows, and adds what only a steward finds.
func withStorage(ctx context.Context, c *topology.Connection, shapes []client.Shape) []client.Shape {
	s, err := stewardOf(c)
	if err != nil || s.opened == nil {
		return shapes
	}
	defer s.Close()
	limit := surveyTime
	if deadline, has := ctx.Deadline(); has {
		limit = min(limit, time.Until(deadline)*3/4)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s.inspectAll(ctx, shapes)
	scavenger, scavenges := s.opened.(connectors.Scavenger)
	if !scavenges {
		return shapes
	}
	// Where it cannot be told what has an owner, nothing is said to have none.
	names, _ := scavenger.Unlisted(ctx)
	var found []client.Shape
	for _, name := range names {
		shape := locate(c, name)
		if folder, isLoose := lakeOf(c).LooseFolder(name); isLoose && c.Type == topology.Iceberg {
			// The slash tells it from the table that was there.
			shape.Location = folderLocation(folder + "/")
		}
		found = append(found, shape)
	}
	s.inspectAll(ctx, found)
	listed := map[client.Location]bool{}
	for _, shape := range shapes {
		listed[shape.Location] = true
	}
	for _, shape := range found {
		if shape.Storage != nil && !listed[shape.Location] {
			shape.Bytes = &shape.Storage.Bytes
			shapes = append(shapes, shape)
		}
	}
	return shapes
}

// inspectAll goes in an order of chance, so that where time runs out each has its turn in the end.
func (s steward) inspectAll(ctx context.Context, shapes []client.Shape) {
	var asking errgroup.Group
	asking.SetLimit(inspectors)
	for _, i := range rand.Perm(len(shapes)) {
		if ctx.Err() != nil {
			break
		}
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, inspectTime)
			defer cancel()
			if found, err := s.Inspect(ctx, shapes[i]); err == nil {
				shapes[i].Storage = found
			}
			return nil
		})
	}
	_ = asking.Wait() // None returns an error.
}
