// Package features has the kinds dataset and topology, and reads their features from what the catalog stores.
package features

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/catalog/datasets"
	"millrace/catalog/discover"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
)

const liveTimeout = 20 * time.Second

// Datasets returns the kind, whose items are *datasets.Surveyed.
func Datasets(discovery *discover.Service) *resources.Kind {
	k := resources.NewKind(client.KindDataset, "A table, a topic, an index or a family of keys.")
	resource := func(d *datasets.Surveyed) *resources.Resource {
		return &resources.Resource{Name: d.Name, Owner: d.Owner, Item: d}
	}
	k.List = func(reading *resources.Reading, after string, limit int) ([]*resources.Resource, error) {
		found, err := datasets.Survey(reading.Session, after, limit)
		return each(found, resource), err
	}
	k.Find = func(ctx context.Context, reading *resources.Reading, name string) (*resources.Resource, error) {
		d, err := datasets.SurveyNamed(reading.Session, name)
		if err != nil {
			return nil, err
		}
		if reading.Live && d.Listed {
			if err := askServer(ctx, discovery, reading, d); err != nil {
				reading.Notes = append(reading.Notes, fmt.Sprint("its columns and size are as they were last discovered: ", err))
			}
		}
		return resource(d), nil
	}
	return k.With(described, wired, cleared)
}

func each[T, U any](items []T, of func(T) U) []U {
	all := make([]U, len(items))
	for i, item := range items {
		all[i] = of(item)
	}
	return all
}

// askServer brings what discovery says of a dataset up to date, in memory only.
func askServer(ctx context.Context, discovery *discover.Service, reading *resources.Reading, d *datasets.Surveyed) error {
	connection, err := discovery.Connection(ctx, reading.Actor, d.Connection)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	shapes, err := discovery.Servers.Discover(ctx, connection)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(shapes, func(s client.Shape) bool { return s.Location == d.Location })
	if d.Gone = at < 0; d.Gone {
		return nil
	}
	if d.Rows, d.Bytes = shapes[at].Rows, shapes[at].Bytes; len(shapes[at].Fields) > 0 && !shapes[at].Proposed {
		d.Fields, d.Key = shapes[at].Fields, shapes[at].Key
	}
	return nil
}

func datasetOf(r *resources.Resource) *datasets.Surveyed { return r.Item.(*datasets.Surveyed) }

var described = resources.Source{
	Features: []client.Feature{
		{Name: "type", Type: client.TextFeature, Description: "The type of its connection, such as mysql."},
		{Name: "connection", Type: client.TextFeature, Description: "The name of its connection, or empty."},
		{Name: "description", Type: client.TextFeature, Description: "What people say of it."},
		{Name: "tags", Type: client.ListFeature, Description: "Its own tags."},
		{Name: "columns", Type: client.ListFeature, Description: "The names of its columns. Live, from its server."},
		{Name: "key", Type: client.ListFeature, Description: "The columns of its key. Live, from its server."},
		{Name: "rows", Type: client.IntFeature, Description: "Its server's estimate of its rows. Live, from its server."},
		{Name: "bytes", Type: client.IntFeature, Description: "Its server's estimate of its size. Live, from its server."},
		{Name: "discovered", Type: client.BoolFeature, Description: "Whether discovery has seen it on its server."},
		{Name: "gone", Type: client.BoolFeature, Description: "Whether its server no longer has it. Patrols leave those out."},
		{Name: "holds_personal", Type: client.BoolFeature, Description: "Whether it or a column is tagged personal, or has such values from upstream."},
	},
	Open: resources.Each(func(_ *resources.Reading, r *resources.Resource) {
		d := datasetOf(r)
		r.Set("type", d.Type)
		r.Set("connection", d.Connection)
		r.Set("description", d.Description)
		r.Set("tags", d.Tags)
		r.Set("columns", each(d.Fields, func(f client.Field) string { return f.Name }))
		r.Set("key", d.Key)
		r.Set("rows", estimate(d.Rows, "its server does not tell how many rows it has"))
		r.Set("bytes", estimate(d.Bytes, "its server does not tell its size"))
		r.Set("discovered", d.Listed)
		r.Set("gone", d.Gone)
		r.Set("holds_personal", d.HoldsPersonal)
	}),
}

func estimate(n *int64, otherwise string) any {
	if n == nil {
		return resources.Unknown{Reason: otherwise}
	}
	return *n
}

var wired = resources.Source{
	Features: []client.Feature{
		{Name: "read_by", Type: client.ListFeature, Description: "The topologies that read it, by lineage, and other engines' jobs as NAMESPACE/JOB."},
		{Name: "written_by", Type: client.ListFeature, Description: "The topologies and jobs that write it, likewise."},
	},
	Open: func(_ context.Context, reading *resources.Reading) (resources.ReadPage, error) {
		return func(page []*resources.Resource) error {
			ids := each(page, func(r *resources.Resource) int64 { return datasetOf(r).ID })
			for feature, end := range map[string]string{"read_by": "source", "written_by": "target"} {
				jobs, err := jobsAt(reading.Session, end, ids)
				if err != nil {
					return err
				}
				for i, r := range page {
					r.Set(feature, jobs[ids[i]])
				}
			}
			return nil
		}, nil
	},
}

// jobsAt names, by dataset, the jobs of the edges that have it as their source, or as their target.
func jobsAt(read store.Session, end string, ids []int64) (map[int64][]string, error) {
	type edge struct {
		dataset        int64
		namespace, job string
	}
	list, args := store.In(ids)
	edges, err := store.List(read, "SELECT "+end+", namespace, job FROM edges WHERE "+end+" IN "+list, args, func(e *edge) []any { return []any{&e.dataset, &e.namespace, &e.job} })
	jobs := map[int64][]string{}
	for _, e := range edges {
		if e.namespace != "" {
			e.job = e.namespace + "/" + e.job
		}
		jobs[e.dataset] = append(jobs[e.dataset], e.job)
	}
	for id, names := range jobs {
		slices.Sort(names)
		jobs[id] = slices.Compact(names)
	}
	return jobs, err
}
