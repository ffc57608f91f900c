package retire

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/catalog/usage"
	"millrace/client"
	"millrace/internal/web"
)

const lastOwner = "SELECT owner FROM versions WHERE kind = ? AND name = ? ORDER BY version DESC LIMIT 1"

// loadToChange returns a retirement that the actor may change, and that is not past changing.
func loadToChange(s store.Session, actor access.Actor, id int64, verb string) (*retirement, error) {
	r, err := load(s, id)
	if err != nil {
		return nil, err
	}
	owner := r.Team
	if len(r.Jobs) > 0 {
		// Its topology may have changed hands since.
		_, err = s.Scan(lastOwner, store.Args{client.KindTopology, r.Jobs[0].Topology}, &owner)
	}
	switch err = cmp.Or(err, actor.NeedsTeam(client.Editor, owner, fmt.Sprint(verb, " retirement ", id))); {
	case err != nil:
	case r.State == client.Restored:
		err = web.Problemf(http.StatusConflict, "retirement %d has been restored already", id)
	case r.State == client.Finished, r.State == client.Deleting && r.Obstacles == nil:
		err = web.Problemf(http.StatusConflict, "the grace period of retirement %d ended at %s, and its data is deleted; `millrace rollback` brings a topology back, which then loads what its sources still have",
			id, r.DeleteAt.UTC().Format(minute))
	}
	return r, err
}

// Restore returns the plan that undoes a retirement, and carries it out as far as consent goes.
func (s *Service) Restore(ctx context.Context, actor access.Actor, id int64, consent client.Consent) (plan client.RetirementPlan, _ error) {
	read := s.DB.Read(ctx)
	r, err := loadToChange(read, actor, id, "restore")
	if err == nil && len(consent.Note) > maxNote {
		err = web.Problemf(http.StatusBadRequest, "a note has at most %d bytes", maxNote)
	}
	if err != nil {
		return plan, err
	}
	all, err := pending(read)
	edits := make([]registry.Edit, len(r.Jobs))
	for i := 0; i < len(r.Jobs) && err == nil; i++ {
		edits[i], err = s.Registry.WithOutputs(ctx, actor, id, r.Jobs[i], outputsAmong(all, r.Jobs[i].Topology))
	}
	if err != nil {
		return plan, err
	}
	plan = emptyPlan()
	addSteps(&plan, edits)
	for i, it := range r.Items {
		if it.Begun {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("the deletion of %s had begun, so it gets back only what its sources still have", r.Datasets[i].Name))
		}
	}
	plan.Retirements, plan.Digest = []client.Retirement{r.describe(client.Prices{})}, digestOf(plan)
	switch {
	case consent.DryRun:
		return plan, nil
	case consent.Expect != "" && consent.Expect != plan.Digest:
		return plan, errOvertaken
	}
	err = s.DB.Write(ctx, func(tx store.Session) error {
		r, err := loadToChange(tx, actor, id, "restore")
		if err != nil {
			return err
		}
		r.State, r.EndedAt, r.Obstacles = client.Restored, s.Now().UTC(), nil
		why := strings.TrimSuffix(fmt.Sprintf("retirement %d undone: %s", id, consent.Note), ": ")
		for i := 0; i < len(edits) && err == nil; i++ {
			err = s.Registry.Store(tx, actor, edits[i], why)
		}
		plan.Retirements[0] = r.describe(client.Prices{})
		return cmp.Or(err, r.log(tx, actor, "restore", why), r.save(tx, r.EndedAt))
	})
	plan.Applied = err == nil
	return plan, err
}

func outputsAmong(retirements []retirement, topology string) (outputs []string) {
	for _, r := range retirements {
		for _, job := range r.Jobs {
			if job.Topology == topology {
				outputs = append(outputs, job.Outputs...)
			}
		}
	}
	return outputs
}

// log adds an entry for each dataset to the audit log.
func (r *retirement) log(tx store.Session, actor access.Actor, action, detail string) (err error) {
	for _, d := range r.Datasets {
		err = cmp.Or(err, actor.Did(tx, action, "dataset", d.Name, "%s", detail))
	}
	return err
}

// Confirm accepts the readers and the writes that a retirement has met so far. A topology that writes it still holds it.
func (s *Service) Confirm(ctx context.Context, actor access.Actor, id int64) (client.Retirement, error) {
	r, err := loadToChange(s.DB.Read(ctx), actor, id, "confirm")
	if err != nil {
		return client.Retirement{}, err
	}
	stewards := s.stewards()
	defer stewards.close()
	found := stewards.inspect(ctx, r.Items)
	err = s.DB.Write(ctx, func(tx store.Session) error {
		r, err := loadToChange(tx, actor, id, "confirm")
		if err != nil {
			return err
		}
		survey, err := usage.ReadSome(tx, s.Now(), r.ids()...)
		for i := 0; i < len(r.Items) && err == nil; i++ {
			if found[i].err != nil {
				return web.NewProblem(http.StatusFailedDependency, found[i].err.Error())
			}
			r.accept(i, found[i].Storage, survey)
		}
		if err == nil && r.State == client.Held && r.Settled {
			if r.Obstacles, err = s.usesIn(tx, survey, r); r.Obstacles == nil {
				r.State = client.Waiting
			}
		}
		return cmp.Or(err, r.log(tx, actor, "confirm", fmt.Sprint("retirement ", id)), r.save(tx, s.Now()))
	})
	if err != nil {
		return client.Retirement{}, err
	}
	return s.Get(ctx, id)
}

func (r *retirement) accept(i int, found *client.Storage, survey *usage.Survey) {
	it := &r.Items[i]
	if !r.takeIfOurs(i, found) {
		r.Datasets[i].Stays, r.Datasets[i].Bytes = "it has since been made anew, by "+cmp.Or(found.Writer, "someone else"), 0
	}
	if f := survey.Of(it.ID); f != nil {
		for _, read := range readsOf(survey, f, r.At) {
			it.Accepted = append(it.Accepted, readerKey(read))
		}
		for _, job := range f.Writers {
			it.Accepted = append(it.Accepted, writerKey(job))
		}
	}
	it.Accepted = slices.Compact(slices.Sorted(slices.Values(it.Accepted)))
}
