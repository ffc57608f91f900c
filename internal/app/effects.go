package app

import (
	"context"
	"encoding/json"

	"millrace/client"
	"millrace/internal/plan"
	"millrace/workers/pipeline"
)

// EffectsAfter says what it takes to go on with this job from a flow, or nothing if that has no state.
func (j *Job) EffectsAfter(before client.Flow) []string {
	var held plan.Inventory
	if json.Unmarshal([]byte(before.Inventory), &held) != nil {
		return nil
	}
	var sinks []string
	for _, node := range before.Nodes {
		if node.Kind == client.SinkNode {
			sinks = append(sinks, node.Name)
		}
	}
	return j.Planned.Effects(held, sinks)
}

// Effects says what it takes to go on with this job from a state folder, or if that is not to be had, from
// what a catalog knows. It says nothing of a topology that neither knows.
func (j *Job) Effects(ctx context.Context, dir string, catalog client.Catalog) []string {
	if held, sinks, err := pipeline.Inspect(stateDir(dir, j.Topology.Name)); err == nil {
		return j.Planned.Effects(held, sinks)
	}
	ctx, cancel := context.WithTimeout(ctx, linkTimeout)
	defer cancel()
	known, err := catalog.Topology(ctx, j.Topology.Name)
	if err != nil || known.Flow == nil {
		return nil
	}
	return j.EffectsAfter(*known.Flow)
}
