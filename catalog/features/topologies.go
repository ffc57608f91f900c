package features

import (
	"context"
	"slices"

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
	return k.With(declared, planned, ofRuns(running), ofRuns(alerted))
}

// Topology returns one as a resource.
func Topology(t *health.Surveyed) *resources.Resource {
	return &resources.Resource{Name: t.Name, Owner: t.Owner, Item: t}
}

func topologyOf(r *resources.Resource) *health.Surveyed { return r.Item.(*health.Surveyed) }

var declared = resources.Source{
	Features: []client.Feature{
		{Name: "draft", Type: client.BoolFeature, Description: "Whether it is a file that is being checked or applied. How a draft runs is unknown."},
		{Name: "applied", Type: client.BoolFeature, Description: "Whether the catalog has its definition, or it only runs from a file."},
		{Name: "capture", Type: client.BoolFeature, Description: "Whether it is a fleet's copying of a binary log, which no one has declared."},
		{Name: "shards", Type: client.IntFeature, Description: "How many shards it has."},
	},
	Open: resources.Each(func(_ *resources.Reading, r *resources.Resource) {
		t := topologyOf(r)
		r.Set("draft", t.Draft != nil)
		r.Set("applied", t.Version > 0)
		r.Set("capture", t.Capture)
		r.Set("shards", t.Shards)
	}),
}

// ofRuns makes a source's features unknown for a draft, so that no gate refuses a mend for the fault that it mends.
func ofRuns(source resources.Source) resources.Source {
	return resources.Source{Features: source.Features, Open: func(ctx context.Context, reading *resources.Reading) (resources.ReadPage, error) {
		read, err := source.Open(ctx, reading)
		return func(page []*resources.Resource) error {
			if !slices.ContainsFunc(page, func(r *resources.Resource) bool { return topologyOf(r).Draft != nil }) {
				return read(page)
			}
			for _, feature := range source.Features {
				page[0].Set(feature.Name, resources.Unknown{Reason: "this version has not run yet"})
			}
			return nil
		}, err
	}}
}

func namesOf(page []*resources.Resource) []string {
	return each(page, func(r *resources.Resource) string { return r.Name })
}
