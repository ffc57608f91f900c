package retire

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/catalog/usage"
	"millrace/client"
	"millrace/internal/web"
)

const (
	day = 24 * time.Hour
	// DefaultGrace is how long a retirement can be undone. Only an admin may choose less than a day.
	DefaultGrace = 7 * day
	maxGrace     = 365 * day
	maxDatasets  = 500
	maxNote      = 900
)

// planning is the making of one plan.
type planning struct {
	*Service
	client.Retiring
	actor      access.Actor
	read       store.Session
	now        time.Time
	survey     *usage.Survey
	candidates []*candidate
	// edits has those that have been planned, by topology and outputs.
	edits map[string]registry.Edit
}

// group is datasets that share jobs, and so are one retirement.
type group struct {
	members []*candidate
	edits   []registry.Edit
}

func checkRequest(actor access.Actor, asked client.Retiring) error {
	switch err := actor.Needs(client.Editor, "retire a dataset"); {
	case err != nil:
		return err
	case len(asked.Datasets) == 0 || len(asked.Datasets) > maxDatasets:
		return web.Problemf(http.StatusBadRequest, "name from 1 to %d datasets", maxDatasets)
	case asked.GraceSeconds < 0 || asked.GraceSeconds > int64(maxGrace/time.Second) || len(asked.Note) > maxNote:
		return web.Problemf(http.StatusBadRequest, "a grace period is at most %d days, and a note at most %d bytes", maxGrace/day, maxNote)
	case asked.GraceSeconds > 0 && asked.GraceSeconds < int64(day/time.Second):
		return actor.Needs(client.Admin, "choose a grace period of less than a day")
	}
	return nil
}

// Retire returns the plan for some datasets, and carries it out as far as consent goes. Those that are refused
// are left as they are. The others are retired, and their jobs stopped, all or none.
func (s *Service) Retire(ctx context.Context, actor access.Actor, asked client.Retiring) (plan client.RetirementPlan, _ error) {
	if err := checkRequest(actor, asked); err != nil {
		return plan, err
	}
	p := &planning{Service: s, Retiring: asked, actor: actor, read: s.DB.Read(ctx), now: s.Now().Truncate(time.Millisecond).UTC(), edits: map[string]registry.Edit{}}
	var groups []group
	err := p.gather(ctx)
	for settled := false; err == nil && !settled; {
		groups, settled, err = p.arrange(ctx)
	}
	prices, failure := pricesIn(p.read)
	if err = cmp.Or(err, failure); err != nil {
		return plan, err
	}
	plan = emptyPlan()
	retirements := make([]*retirement, len(groups))
	for i, g := range groups {
		if retirements[i], err = p.retirementOf(g); err != nil {
			return plan, err
		}
		plan.Retirements = append(plan.Retirements, retirements[i].describe(prices))
		addSteps(&plan, g.edits)
	}
	for _, c := range p.candidates {
		if c.refusal != nil {
			plan.Refused = append(plan.Refused, *c.refusal)
		} else {
			plan.Warnings = append(plan.Warnings, c.warnings...)
		}
	}
	switch plan.Digest = digestOf(plan, retirements...); {
	case asked.DryRun:
		return plan, nil
	case asked.Expect != "" && asked.Expect != plan.Digest:
		return plan, errOvertaken
	case len(groups) == 0:
		return plan, web.Problemf(http.StatusConflict, "nothing was retired; %s: %s", plan.Refused[0].Dataset, plan.Refused[0].Reason)
	}
	err = s.DB.Write(ctx, func(tx store.Session) (err error) {
		for i := 0; i < len(groups) && err == nil; i++ {
			err = p.store(tx, retirements[i], groups[i].edits)
			plan.Retirements[i].ID = retirements[i].id
		}
		return err
	})
	plan.Applied = err == nil
	return plan, err
}

func emptyPlan() client.RetirementPlan {
	return client.RetirementPlan{Retirements: []client.Retirement{}, Refused: []client.Refusal{}, Steps: []client.Step{}}
}

func addSteps(plan *client.RetirementPlan, edits []registry.Edit) {
	for _, edit := range edits {
		steps, warnings := edit.Steps()
		plan.Steps = append(plan.Steps, steps...)
		for _, warning := range warnings {
			plan.Warnings = append(plan.Warnings, edit.Job.Topology+": "+warning)
		}
	}
}

// digestOf covers what is agreed to, and no figure that moves while a job runs.
func digestOf(plan client.RetirementPlan, retirements ...*retirement) string {
	var agreed []any
	for _, step := range plan.Steps {
		agreed = append(agreed, step.Name, step.Version, step.Diff)
	}
	for _, r := range retirements {
		for i, it := range r.Items {
			agreed = append(agreed, it.ID, slices.Sorted(slices.Values(it.Accepted)), r.Datasets[i].Stays)
		}
	}
	text, _ := json.Marshal(agreed) // It is plain data.
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

func (p *planning) retirementOf(g group) (*retirement, error) {
	grace := cmp.Or(time.Duration(p.GraceSeconds)*time.Second, DefaultGrace)
	r := &retirement{record: record{Settled: len(g.edits) == 0, Retirement: client.Retirement{
		State: client.Waiting, Team: g.members[0].owner, Jobs: []client.RetiredJob{}, By: p.actor.Name, At: p.now, Note: p.Note, DeleteAt: p.now.Add(grace),
	}}}
	for _, c := range g.members {
		r.Datasets, r.Items = append(r.Datasets, c.RetiredDataset), append(r.Items, c.item)
	}
	for _, edit := range g.edits {
		running, err := p.Health.Running(p.read, edit.Job.Topology)
		if err != nil {
			return nil, err
		}
		edit.Job.Cores = coresOf(edit.Job, running.Reports)
		r.Jobs = append(r.Jobs, edit.Job)
	}
	return r, nil
}

func (p *planning) store(tx store.Session, r *retirement, edits []registry.Edit) (err error) {
	list, args := store.In(r.ids())
	if taken, err := tx.Scan("SELECT 1 FROM retired WHERE dataset IN "+list+" LIMIT 1", args, new(int)); err != nil || taken {
		return cmp.Or[error](err, errOvertaken)
	}
	r.id, err = tx.Insert("INSERT INTO retirements (revision, team, due_at, record) VALUES (0, ?, ?, ?)", r.Team, store.Millis(p.now), store.JSON(r.record))
	why := strings.TrimSuffix(fmt.Sprintf("retirement %d: %s", r.id, r.Note), ": ")
	for i := 0; i < len(r.Items) && err == nil; i++ {
		err = cmp.Or(tx.Exec("INSERT INTO retired VALUES (?, ?)", r.Items[i].ID, r.id), p.actor.Did(tx, "retire", "dataset", r.Datasets[i].Name, "%s", why))
	}
	for i := 0; i < len(edits) && err == nil; i++ {
		err = p.Registry.Store(tx, p.actor, edits[i], why)
	}
	return err
}
