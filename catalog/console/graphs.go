package console

import (
	"cmp"
	"slices"
	"strings"

	"millrace/client"
)

// flowGraph draws a topology, with the health and figures of those parts that are given.
func flowGraph(topology string, flow *client.Flow, parts []client.Part) *graph {
	if flow == nil {
		return nil
	}
	partOf := map[string]client.Part{}
	for _, part := range parts {
		partOf[part.ID] = part
	}
	sharing := map[string]int{}
	for _, node := range flow.Nodes {
		sharing[node.Part]++
	}
	var boxes []*box
	known := map[string]*box{}
	for _, node := range flow.Nodes {
		b := &box{id: node.ID, inputs: node.Inputs, Kind: capital(node.Kind), Name: node.Name}
		for _, id := range node.Inputs {
			if input := known[id]; input != nil {
				b.column, b.Moving = max(b.column, input.column+1), b.Moving || input.Moving
			}
		}
		if node.Shape != nil && node.Kind != client.ReportNode {
			b.Kind, b.Detail = product(node.Shape.Type)+" "+node.Kind, node.Shape.Table
		}
		if node.Kind == client.ViewNode {
			b.Detail = describeColumns(node.Fields, node.Key)
		} else if node.Kind == client.TableNode && node.Shape != nil {
			b.Detail = describeColumns(node.Shape.Fields, node.Shape.Key)
		}
		fed := b.Moving
		if part, reported := partOf[node.Part]; reported {
			b.Health, b.Moving = part.Health, part.RecordsPerSecond > 0 && rank(part.Health) > rank(client.Failing)
			if b.Detail = rate(part.RecordsPerSecond); sharing[part.ID] > 1 {
				b.Detail = "source " + b.Detail
			}
			if b.Detail += " · lag " + duration(part.LagSeconds); node.Kind == client.ReportNode {
				// It writes to no server, so it has no rate of its own.
				b.Detail, b.Moving = "lag "+duration(part.LagSeconds), fed
			}
		}
		// A draft's boxes lead nowhere, since leaving the page would lose it.
		if topology != "" && node.Kind == client.IndexNode && b.Health != "" {
			b.Link = link("topologies", topology, "indexes", node.Name)
		} else if topology != "" && node.Kind == client.ReportNode {
			b.Link = link("reports", topology, node.Name)
		} else if topology != "" && node.Dataset != "" {
			b.Link = link("datasets", node.Dataset)
		}
		boxes, known[node.ID] = append(boxes, b), b
	}
	return layOut(boxes)
}

func describeColumns(fields []client.Field, key []string) string {
	text := plural(len(fields), "column", "columns")
	if len(key) > 0 {
		text += " · key " + strings.Join(key, ", ")
	}
	return text
}

// lineageGraph draws the datasets around one, or nothing if it has no neighbour.
func lineageGraph(centre client.Dataset, lineage client.Lineage) *graph {
	if len(lineage.Edges) == 0 {
		return nil
	}
	nodes := lineage.Datasets
	if !slices.ContainsFunc(nodes, func(n client.LineageNode) bool { return n.Name == centre.Name }) {
		nodes = append(nodes, client.LineageNode{Name: centre.Name, Type: centre.Type, Owner: centre.Owner, HoldsPersonal: centre.HoldsPersonal})
	}
	var boxes []*box
	for _, node := range nodes {
		b := &box{id: node.Name, column: node.Distance, Kind: product(node.Type), Name: node.Name, Detail: node.Owner, Current: node.Name == centre.Name}
		if b.Link = link("datasets", node.Name, "lineage"); node.HoldsPersonal {
			b.Kind += " · personal data"
		}
		boxes = append(boxes, b)
	}
	known := byID(boxes)
	for _, edge := range lineage.Edges {
		if to := known[edge.To.Dataset]; to != nil {
			to.inputs, to.Detail = append(to.inputs, edge.From.Dataset), cmp.Or(to.Detail, "by "+edge.Job.Name)
		}
	}
	return layOut(boxes)
}
