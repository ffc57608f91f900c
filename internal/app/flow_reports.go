package app

import (
	"math/big"
	"slices"

	"millrace/client"
	"millrace/topology/planner"
)

// addReport describes a report, and adds a node for its minutes. Those are a dataset, so lineage knows who reads its sources.
func (f *flowBuilder) addReport(planned planner.Report) {
	declared, view := planned.Declared, f.addView(planned.View)
	name, computed := declared.Name.Value, f.flow.Nodes[f.places[view]]
	report := client.LiveReport{
		Name: name, From: declared.FromWritten, SQL: computed.SQL, RetentionSeconds: declared.Retention.Seconds(),
		Dimensions: computed.Fields[1 : 1+len(declared.Dimensions)],
	}
	for _, m := range declared.Measures {
		kind := declared.Parts[m.Part].Kind
		if m.Divisor >= 0 {
			kind = client.RatioMeasure
		}
		report.Measures = append(report.Measures, client.ReportMeasure{Name: m.Name.Value, Kind: kind, Definition: m.Written})
	}
	for _, t := range declared.Thresholds {
		described := client.ReportThreshold{Name: t.Name.Value, Measure: t.Measure, Above: nearest(t.Above), Below: nearest(t.Below), OverSeconds: t.Over.Seconds(), ForEach: t.ForEach}
		for _, condition := range t.Where {
			described.Filters = append(described.Filters, filterOf(condition, condition.Written))
		}
		report.Thresholds = append(report.Thresholds, described)
	}
	shape := client.Shape{
		Location: client.Location{Namespace: "millrace://" + f.t.Name, Name: name}, Table: name, Type: client.ReportNode, Fields: computed.Fields, Key: computed.Key,
	}
	node := client.Node{Kind: client.ReportNode, Name: name, Part: nodeID(client.ReportNode, name), Inputs: []string{view}, Shape: &shape}
	lineage := planned.View.Lineage()
	for i, origins := range append(lineage.Columns, lineage.Rows) {
		for _, o := range origins {
			origin := client.Origin{Table: tableNodeID(o.Connection, o.Table), From: o.Column}
			if i < len(lineage.Columns) {
				origin.Column = shape.Fields[i].Name
			}
			node.Origins, report.Connections = append(node.Origins, origin), append(report.Connections, o.Connection)
		}
	}
	report.Connections = slices.Compact(slices.Sorted(slices.Values(report.Connections)))
	f.add(node)
	f.flow.Reports = append(f.flow.Reports, report)
}

func nearest(number *big.Rat) *float64 {
	if number == nil {
		return nil
	}
	float, _ := number.Float64()
	return &float
}
