package features

import (
	"context"
	"maps"
	"slices"
	"strings"

	"millrace/catalog/datasets"
	"millrace/catalog/health"
	"millrace/catalog/resources"
	"millrace/client"
)

var plannedFeatures = []client.Feature{
	{Name: "reads", Type: client.ListFeature, Description: "The datasets that it reads."},
	{Name: "writes", Type: client.ListFeature, Description: "The datasets that it writes."},
	{Name: "unbounded_state", Type: client.ListFeature, Description: "The planner's warnings of state that grows for ever."},
	{Name: "sinks", Type: client.RecordsFeature, Description: "For each sink, index and report: name, dataset, type, personal (each column that gets such values, and from where) and whether the dataset is cleared for those."},
}

var planned = resources.Source{Features: plannedFeatures, Open: func(_ context.Context, reading *resources.Reading) (resources.ReadPage, error) {
	clearances, err := datasets.ReadClearances(reading.Session)
	return func(page []*resources.Resource) error {
		flows, err := health.Flows(reading.Session, namesOf(page))
		if err != nil {
			return err
		}
		locations := map[client.Location]bool{}
		for _, r := range page {
			if draft := topologyOf(r).Draft; draft != nil {
				flows[r.Name] = draft
			}
			for _, node := range nodesOf(flows[r.Name]) {
				if node.Shape != nil {
					locations[node.Shape.Location] = true
				}
			}
		}
		known, err := datasets.SurveyAt(reading.Session, slices.Collect(maps.Keys(locations)))
		for _, r := range page {
			plan{flows[r.Name], known, clearances}.describe(r)
		}
		return err
	}, err
}}

func nodesOf(flow *client.Flow) []client.Node {
	if flow == nil {
		return nil
	}
	return flow.Nodes
}

// plan is a topology's flow, with what the catalog knows of its datasets.
type plan struct {
	flow       *client.Flow
	known      map[client.Location]*datasets.Surveyed
	clearances datasets.Clearances
}

func (p plan) nameOf(shape *client.Shape) string {
	if d := p.known[shape.Location]; d != nil {
		return d.Name
	}
	return datasets.NameFor(*shape)
}

func (p plan) describe(r *resources.Resource) {
	if len(nodesOf(p.flow)) == 0 {
		for _, feature := range plannedFeatures {
			r.Set(feature.Name, resources.Unknown{Reason: "it has not been planned against its sources"})
		}
		return
	}
	var reads, writes []string
	var sinks []map[string]any
	tables := map[string]*datasets.Surveyed{}
	for _, node := range p.flow.Nodes {
		switch {
		case node.Shape == nil:
		case node.Kind == client.TableNode:
			reads, tables[node.ID] = append(reads, p.nameOf(node.Shape)), p.known[node.Shape.Location]
		default:
			name := p.nameOf(node.Shape)
			writes = append(writes, name)
			sinks = append(sinks, map[string]any{"name": node.Name, "dataset": name, "type": node.Shape.Type, "personal": personalIn(node, tables), "cleared": p.clearances.Cover(name)})
		}
	}
	r.Set("reads", reads)
	r.Set("writes", writes)
	r.Set("sinks", sinks)
	r.Set("unbounded_state", p.flow.Unbounded)
}

// personalIn goes by the sources' tags, and not by what the sink's dataset has inherited, since a draft's has nothing yet.
func personalIn(sink client.Node, tables map[string]*datasets.Surveyed) []string {
	columns := []string{}
	for _, origin := range sink.Origins {
		d, from := tables[origin.Table], strings.ToLower(origin.From)
		if d != nil && origin.Column != "" && from != "" && (slices.Contains(d.Tags, client.Personal) || slices.Contains(d.Personal, from) || slices.Contains(d.Inherited, from)) {
			columns = append(columns, origin.Column+" from "+d.Name+"."+origin.From)
		}
	}
	return columns
}

var cleared = resources.Source{
	Features: []client.Feature{{Name: "cleared", Type: client.BoolFeature, Description: "Whether an admin has cleared it to hold personal data."}},
	Open: func(ctx context.Context, reading *resources.Reading) (resources.ReadPage, error) {
		clearances, err := datasets.ReadClearances(reading.Session)
		if err != nil {
			return nil, err
		}
		return resources.Each(func(_ *resources.Reading, r *resources.Resource) { r.Set("cleared", clearances.Cover(r.Name)) })(ctx, reading)
	},
}
