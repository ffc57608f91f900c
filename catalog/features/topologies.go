package features

import (
	"context"

	"millrace/catalog/health"
	"millrace/catalog/resources"
	"millrace/client"
)

// Topologies returns the kind, whose items are *health.Surveyed.
func Topologies(service *health.Service) *resources.Kind {
	k := resources.NewKind(client.KindTopology, "A topology that is applied, or that runs from a file.")
	k.List = func(reading *resources.Reading, after string, limit int) ([]*resources.Resource, error) {
		found, err := health.Survey(reading.Session, after, limit)
		return each(found, Topology), err
	}
	k.Find = func(_ context.Context, reading *resources.Reading, name string) (*resources.Resource, error) {
		t, err := service.SurveyNamed(reading.Session, name)
		if err != nil {
			return nil, err
		}
		return Topology(t), nil
	}
	return k.With(running)
}

// Topology returns one as a resource.
func Topology(t *health.Surveyed) *resources.Resource {
	return &resources.Resource{Name: t.Name, Owner: t.Owner, Item: t}
}

func topologyOf(r *resources.Resource) *health.Surveyed { return r.Item.(*health.Surveyed) }

var running = resources.Source{
	Features: []client.Feature{
		{Name: "applied", Type: client.BoolFeature, Description: "Whether the catalog has its definition, or it only runs from a file."},
		{Name: "health", Type: client.TextFeature, Description: "One of down, failing, behind, loading, idle and healthy."},
	},
	Open: resources.Each(func(_ *resources.Reading, r *resources.Resource) {
		t := topologyOf(r)
		r.Set("applied", t.Version > 0)
		r.Set("health", t.Health)
	}),
}
