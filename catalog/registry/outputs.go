package registry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/health"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

// Edit is a change to one topology's outputs, which its sender may make. It is stored as part of a larger change.
type Edit struct {
	proposal
	// Job has the version that it starts from.
	Job client.RetiredJob
}

// Steps returns its plan.
func (e Edit) Steps() (steps []client.Step, warnings []string) {
	for _, c := range e.changes {
		step := c.step()
		// What becomes of the data is for the larger change to say.
		step.Effects = slices.DeleteFunc(slices.Clone(step.Effects), func(effect string) bool { return strings.HasPrefix(effect, "stops writing ") })
		steps = append(steps, step)
	}
	return steps, e.warnings
}

// Store fails with the status 409 if the topology has changed since the edit was planned.
func (s *Service) Store(tx store.Session, actor access.Actor, e Edit, note string) error {
	return s.storeAll(tx, actor, e.proposal, note)
}

func documentOf(v version) (*topology.Document, error) {
	return topology.ReadDocument(client.KindTopology+"/"+v.Name, []byte(v.Text))
}

// WithoutOutputs takes sinks and indexes, by their IDs in its flow, out of a topology. If it has nothing else, it is withdrawn.
func (s *Service) WithoutOutputs(ctx context.Context, actor access.Actor, name string, outputs []string) (e Edit, _ error) {
	read := s.DB.Read(ctx)
	old, err := numbered(read, client.KindTopology, name, 0)
	known, failure := health.Lookup(read, name)
	if err = cmp.Or(err, failure, actor.NeedsTeam(client.Editor, old.Owner, "change "+name)); err != nil || known == nil {
		return e, cmp.Or[error](err, errOvertaken)
	}
	var all []string
	for _, node := range known.Flow.Nodes {
		all = append(all, node.ID)
	}
	doc, err := documentOf(old)
	if err == nil {
		doc, err = doc.WithoutOutputs(outputs, all)
	}
	if err != nil {
		return e, err
	}
	e.Job = client.RetiredJob{Topology: name, Version: old.Version, Outputs: outputs, Withdrawn: !doc.HasOutputs()}
	if !e.Job.Withdrawn {
		e.proposal, err = s.proposeText(ctx, actor, doc.Text(), old)
		return e, err
	}
	policies, err := policyChanges(read, old, nil)
	e.changes = append([]change{changeTo(old, "", old.Owner)}, policies...)
	e.changes[0].effects = []string{"stops it; its state folder stays, so that it can catch up if it is restored"}
	return e, err
}

// WithOutputs undoes WithoutOutputs, and keeps what has been changed since. Others are outputs of the topology that are to stay out.
func (s *Service) WithOutputs(ctx context.Context, actor access.Actor, retirement int64, job client.RetiredJob, others []string) (e Edit, _ error) {
	read := s.DB.Read(ctx)
	old, err := numbered(read, client.KindTopology, job.Topology, job.Version)
	now, failure := latest(read, client.KindTopology, job.Topology)
	if err = cmp.Or(err, failure, actor.NeedsTeam(client.Editor, now.Owner, "change "+job.Topology)); err != nil {
		return e, err
	}
	// All of it has been applied before, so whoever could retire it needs no admin for its variables.
	e.Job, actor.Role = job, client.Admin
	before, err := documentOf(old)
	doc, pinned := before, old
	if err == nil && now.Version != job.Version+1 {
		if now.exists() {
			doc, err = documentOf(now)
			pinned = now
		} else {
			doc, err = before.Bare()
		}
		if err == nil {
			doc, err = doc.WithOutputs(before, job.Outputs, others)
		}
	}
	if err == nil {
		e.proposal, err = s.proposeText(ctx, actor, doc.Text(), pinned)
	}
	if err == nil {
		err = e.warnOfRetired(read, retirement)
	}
	return e, err
}

func (s *Service) proposeText(ctx context.Context, actor access.Actor, text string, from version) (p proposal, _ error) {
	d, err := s.readDraft(ctx, actor, client.KindTopology+"/"+from.Name, text, from.needs)
	if err == nil {
		p, err = d.propose(ctx)
	}
	if errors.As(err, new(topology.Problems)) {
		err = web.Problemf(http.StatusConflict, "%s would have a mistake, so edit it first, or bring a dropped name back with `millrace alias open`: %v", from.Name, err)
	}
	return p, err
}
