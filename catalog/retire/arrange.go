package retire

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"millrace/catalog/datasets"
	"millrace/catalog/usage"
	"millrace/client"
)

// gather finds the candidates, and vets each by itself.
func (p *planning) gather(ctx context.Context) (err error) {
	var ids []int64
	for _, name := range p.Datasets {
		id, d, err := datasets.Identify(p.read, name)
		if err != nil {
			return err
		}
		if !slices.Contains(ids, id) {
			ids, p.candidates = append(ids, id), append(p.candidates, &candidate{
				item:           item{ID: id, Shape: client.Shape{Location: d.Location, Connection: d.Connection, Table: d.Table, Type: d.Type}},
				RetiredDataset: client.RetiredDataset{Name: d.Name, Type: d.Type}, owner: d.Owner, outputs: map[string][]string{},
			})
		}
	}
	if err = p.Usage.CatchUp(ctx); err == nil {
		p.survey, err = usage.ReadSome(p.read, p.now, ids...)
	}
	for i := 0; i < len(p.candidates) && err == nil; i++ {
		err = p.vet(p.candidates[i])
	}
	if err != nil {
		return err
	}
	asked := slices.DeleteFunc(slices.Clone(p.candidates), func(c *candidate) bool { return c.refusal != nil && !c.refusal.Forcible })
	items := make([]item, len(asked))
	for i, c := range asked {
		items[i] = c.item
	}
	stewards := p.stewards()
	defer stewards.close()
	for i, found := range stewards.inspect(ctx, items) {
		err = cmp.Or(err, p.vetStorage(asked[i], found))
	}
	return err
}

// arrange vets the candidates together. It is not settled if it has refused one, whose job may read another.
func (p *planning) arrange(ctx context.Context) (groups []group, settled bool, _ error) {
	going := map[int64]*candidate{}
	for _, c := range p.candidates {
		if c.refusal == nil {
			going[c.ID] = c
		}
	}
	var vetted []*candidate
	for _, c := range p.candidates {
		if c.refusal == nil {
			// A later turn starts from the candidate as it was.
			trial := *c
			trial.Accepted, trial.warnings = slices.Clip(c.Accepted), slices.Clip(c.warnings)
			p.vetReaders(&trial, going)
			c.refusal, vetted = trial.refusal, append(vetted, &trial)
		}
	}
	if slices.ContainsFunc(vetted, func(c *candidate) bool { return c.refusal != nil }) {
		return nil, false, nil
	}
	groups, settled = grouped(vetted), true
	for i := range groups {
		if err := p.planEdits(ctx, &groups[i]); err != nil {
			for _, member := range groups[i].members {
				if err := going[member.ID].refuseFor(err); err != nil {
					return nil, false, err
				}
			}
			settled = false
		}
	}
	for i := 0; i < len(vetted) && settled; i++ {
		going[vetted[i].ID].warnings = vetted[i].warnings
	}
	return groups, settled, nil
}

func grouped(candidates []*candidate) (groups []group) {
	for _, c := range candidates {
		var members []*candidate
		groups = slices.DeleteFunc(groups, func(g group) bool {
			shares := slices.ContainsFunc(g.members, func(other *candidate) bool {
				return slices.ContainsFunc(slices.Collect(maps.Keys(c.outputs)), func(name string) bool { return other.outputs[name] != nil })
			})
			if shares {
				members = append(members, g.members...)
			}
			return shares
		})
		groups = append(groups, group{members: append(members, c)})
	}
	return groups
}

func (p *planning) planEdits(ctx context.Context, g *group) error {
	outputs := map[string][]string{}
	for _, c := range g.members {
		for name, ids := range c.outputs {
			outputs[name] = append(outputs[name], ids...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		slices.Sort(outputs[name])
		key := name + " " + strings.Join(outputs[name], " ")
		if _, planned := p.edits[key]; !planned {
			edit, err := p.Registry.WithoutOutputs(ctx, p.actor, name, outputs[name])
			if err != nil {
				return err
			}
			p.edits[key] = edit
		}
		g.edits = append(g.edits, p.edits[key])
	}
	return nil
}
