package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"millrace/client"
)

// expected is all that is kept of a world while its patrols are measured.
type expected struct {
	want                 map[verdict]string
	topologies, datasets int
}

// counts has the planted verdicts by rule and result.
func (e expected) counts() map[string]map[string]int {
	counts := map[string]map[string]int{}
	for v, result := range e.want {
		if counts[v.rule] == nil {
			counts[v.rule] = map[string]int{}
		}
		counts[v.rule][result]++
	}
	return counts
}

// checkPatrol holds a patrol's counts, and the findings that stand after it, to what was planted.
func (e expected) checkPatrol(ctx context.Context, r *rig, p client.Patrol) error {
	err := e.checkListed(ctx, r, client.FindingOpen, found)
	if t, d := p.Resources[client.KindTopology], p.Resources[client.KindDataset]; t != e.topologies || d != e.datasets {
		err = errors.Join(err, fmt.Errorf("it judged %d topologies and %d datasets, of %d and %d", t, d, e.topologies, e.datasets))
	}
	counts := e.counts()
	for _, rule := range slices.Sorted(maps.Keys(p.Rules)) {
		if tally, want := p.Rules[rule], counts[rule]; want[found] == 0 || want[passes] == 0 {
			err = errors.Join(err, fmt.Errorf("%s needs both faults and look-alikes to be planted", rule))
		} else if tally.Found != want[found] || tally.Unknown != want[unknown] || tally.Failed > 0 || tally.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s has %d faults and %d unknowns, and counted %+v", rule, want[found], want[unknown], tally))
		}
	}
	return err
}

const differencesShown = 20

// checkListed compares the findings in a state with the planted verdicts of a result.
func (e expected) checkListed(ctx context.Context, r *rig, state, result string) error {
	var differences []string
	listed := map[verdict]bool{}
	for paging, more := (client.Paging{Limit: 1000}), true; more; {
		page, err := r.Findings(ctx, client.FindingQuery{State: state}, paging)
		if err != nil {
			return err
		}
		for _, f := range page.Items {
			v := verdict{f.Rule, f.Kind, f.Resource}
			if e.want[v] != result || listed[v] {
				differences = append(differences, fmt.Sprintf("%v is not planted as %s: %s", v, result, cmp.Or(f.Doubt, f.Summary)))
			}
			listed[v] = true
		}
		paging.Cursor, more = page.Next, page.Next != ""
	}
	for v, planted := range e.want {
		if planted == result && !listed[v] {
			differences = append(differences, fmt.Sprintf("%v is planted as %s, and was missed", v, result))
		}
	}
	if slices.Sort(differences); differences != nil {
		return fmt.Errorf("%d differences, such as\n%s", len(differences), strings.Join(differences[:min(len(differences), differencesShown)], "\n"))
	}
	return nil
}

// unsure is in the name of each resource on which a rule is to say "unknown". No shipped rule reads names.
const unsure = "unsure_"

const findUnsure = `rule(kind = ["dataset", "topology"], title = "Planted as unknown")
def check(r):
    if "` + unsure + `" in r.name:
        return finding("It is planted.")
`

// checkUnknowns has a patrol name its unknowns, which it otherwise only counts. It does so for those that have a finding, so
// a stand-in for each rule first opens one. With the count right too, there can be no others.
func (e expected) checkUnknowns(ctx context.Context, r *rig) (err error) {
	var rules []string
	for rule, counts := range e.counts() {
		if counts[unknown] > 0 {
			rules, err = append(rules, rule), cmp.Or(err, errOf(r.ChangeRule(ctx, rule, client.RuleChange{Text: findUnsure})))
		}
	}
	err = cmp.Or(err, errOf(r.Patrol(ctx)))
	for _, rule := range rules {
		err = cmp.Or(err, r.RemoveRule(ctx, rule))
	}
	p, failure := r.Patrol(ctx)
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	return errors.Join(e.checkPatrol(ctx, r, p), e.checkListed(ctx, r, client.FindingUnknown, unknown))
}
