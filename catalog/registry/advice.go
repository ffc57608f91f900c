package registry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/health"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Advisor is the rules, as they bear on a file.
type Advisor interface {
	// Advise runs them on a draft. With whole it also reads the features that no rule uses.
	Advise(ctx context.Context, actor access.Actor, draft *health.Surveyed, whole bool) (client.Check, error)
	// Admit refuses an owner who is barred from creating topologies, and warns one who is about to be.
	Admit(read store.Session, owner string, creates bool) (warning string, _ error)
}

func (d *draft) surveyed(flow client.Flow) *health.Surveyed {
	return &health.Surveyed{Summary: client.Summary{Name: d.next.Name, Owner: d.next.Owner}, Version: d.next.Version, Shards: max(d.placement.Shards, 1), Draft: &flow}
}

// Check runs the rules on a file, and stores nothing.
func (s *Service) Check(ctx context.Context, actor access.Actor, file client.Application) (client.Check, error) {
	d, err := s.readDraft(ctx, actor, file.File, file.Text, nil)
	if err == nil && d.doc.OnlyConnections() {
		err = web.NewProblem(http.StatusBadRequest, "the file has only connections, and rules judge topologies")
	}
	var planned Planned
	if err == nil {
		planned, err = d.check(ctx)
	}
	if err != nil {
		plan, err := mistaken(err)
		return client.Check{Kind: client.KindTopology, Verdicts: []client.Verdict{}, Mistakes: plan.Mistakes}, err
	}
	check, err := s.Advisor.Advise(ctx, actor, d.surveyed(planned.Flow), true)
	if len(planned.Flow.Nodes) == 0 {
		check.Notes = append(check.Notes, planned.Warnings...)
	}
	return check, err
}

// undoFor is how long a removal can be undone by a team that is barred. After that, any old name would do for a new topology.
const undoFor = 24 * time.Hour

// advise adds to a proposal what the rules say of its topology, and returns a mistake for each gate that refuses it.
// No gate refuses a way back, which is a rollback or a removal.
func (d *draft) advise(ctx context.Context, p *proposal, wayBack bool) (refusals []client.Mistake, _ error) {
	if !p.changesTopology() {
		return nil, nil
	}
	undoes := wayBack && time.Since(d.old.At) < undoFor
	warning, err := d.Advisor.Admit(d.read, d.next.Owner, !d.old.exists() && !undoes)
	if err != nil {
		return nil, err
	}
	if warning != "" {
		p.warnings = append(p.warnings, warning)
	}
	if err := p.warnOfRetired(d.read, 0); err != nil {
		return nil, err
	}
	check, err := d.Advisor.Advise(ctx, d.actor, d.surveyed(p.flow), false)
	at := d.doc.Field("name").Pos
	for _, v := range check.Verdicts {
		// A gate that cannot tell lets the file through, and says so.
		if v.Result == client.Found || v.Mode == client.Gate && v.Result != client.Passed {
			p.advice = append(p.advice, v)
		}
		if v.Result == client.Found && v.Mode == client.Gate && !wayBack {
			said := []string{fmt.Sprintf("the rule %s refuses it: %s", v.Rule, v.Summary)}
			if len(v.Evidence) > 0 {
				said = append(said, "("+strings.Join(v.Evidence, "; ")+")")
			}
			refusals = append(refusals, client.Mistake{File: cmp.Or(at.File, d.source.File), Line: at.Line, Column: at.Column, Message: strings.TrimSpace(strings.Join(append(said, v.Remedy), " "))})
		}
	}
	return refusals, err
}

// warnOfRetired names the datasets of the flow that are in a retirement, other than one that is being undone.
func (p *proposal) warnOfRetired(read store.Session, undone int64) error {
	var locations []client.Location
	for _, node := range p.flow.Nodes {
		if node.Shape != nil {
			locations = append(locations, node.Shape.Location)
		}
	}
	placed, err := datasets.PlacedAt(read, locations)
	if err != nil {
		return err
	}
	var ids []int64
	for _, d := range placed {
		ids = append(ids, d.ID)
	}
	for some := range slices.Chunk(ids, 500) {
		list, args := store.In(some)
		retired, err := store.List(read, "SELECT d.name, r.retirement FROM retired r JOIN datasets d ON d.id = r.dataset WHERE r.dataset IN "+list+" AND r.retirement <> ? ORDER BY d.name",
			append(args, undone), func(r *[2]string) []any { return []any{&r[0], &r[1]} })
		if err != nil {
			return err
		}
		for _, r := range retired {
			p.warnings = append(p.warnings, fmt.Sprintf("%s is retired, and waits to be deleted; leave it out, or bring it back with `millrace restore %s`", r[0], r[1]))
		}
	}
	return nil
}

func (p proposal) changesTopology() bool {
	for _, c := range p.changes {
		if c.next.Kind == client.KindTopology {
			return true
		}
	}
	return false
}
