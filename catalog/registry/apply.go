package registry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"millrace/catalog/access"
	"millrace/client"
	"millrace/internal/prose"
	"millrace/internal/web"
	"millrace/topology"
)

// Apply stores a file's connections, topology and policies.
func (s *Service) Apply(ctx context.Context, actor access.Actor, application client.Application) (client.Plan, error) {
	return s.apply(ctx, actor, application, nil, false)
}

func (s *Service) apply(ctx context.Context, actor access.Actor, application client.Application, pinned needs, wayBack bool) (client.Plan, error) {
	d, err := s.readDraft(ctx, actor, application.File, application.Text, pinned)
	if err != nil {
		return mistaken(err)
	}
	p, err := d.propose(ctx)
	if err != nil {
		return mistaken(err)
	}
	if refusals, err := d.advise(ctx, &p, wayBack); err != nil || refusals != nil {
		return client.Plan{Steps: []client.Step{}, Mistakes: refusals}, err
	}
	return s.carryOut(ctx, actor, p, application.Consent)
}

// RollBack applies an earlier version again.
func (s *Service) RollBack(ctx context.Context, actor access.Actor, kind, name string, rollback client.Rollback) (client.Plan, error) {
	read := s.DB.Read(ctx)
	last, err := latest(read, kind, name)
	if err != nil {
		return client.Plan{}, err
	}
	if last.Version == 1 && rollback.Version == 0 {
		return client.Plan{}, web.Problemf(http.StatusBadRequest, "%s %s has no earlier version; `millrace catalog remove` withdraws it", kind, name)
	}
	wanted, err := numbered(read, kind, name, cmp.Or(rollback.Version, last.Version-1))
	if err != nil {
		return client.Plan{}, err
	}
	consent := rollback.Consent
	consent.Note = cmp.Or(consent.Note, fmt.Sprint("back to version ", wanted.Version))
	application := client.Application{Text: wanted.Text, File: kind + "/" + name, Consent: consent}
	switch {
	case wanted.Removed:
		return s.Remove(ctx, actor, kind, name, consent)
	case kind == client.KindPolicy:
		return s.setPolicy(ctx, actor, name, wanted.Text, consent)
	case kind == client.KindConnection:
		application.Text = topology.ConnectionFile(name, wanted.Text)
	}
	return s.apply(ctx, actor, application, wanted.needs, true)
}

// setPolicy applies a policy's topology with that policy replaced, or with no text left out.
func (s *Service) setPolicy(ctx context.Context, actor access.Actor, name, text string, consent client.Consent) (client.Plan, error) {
	holder, policy, _ := strings.Cut(name, ".")
	t, err := numbered(s.DB.Read(ctx), client.KindTopology, holder, 0)
	if err != nil {
		return client.Plan{}, err
	}
	application := client.Application{File: client.KindTopology + "/" + holder, Consent: consent}
	doc, err := topology.ReadDocument(application.File, []byte(t.Text))
	if err == nil {
		application.Text, err = doc.WithPolicy(policy, text)
	}
	if err != nil {
		return mistaken(err)
	}
	return s.apply(ctx, actor, application, t.needs, true)
}

// Remove withdraws a definition.
func (s *Service) Remove(ctx context.Context, actor access.Actor, kind, name string, consent client.Consent) (client.Plan, error) {
	read := s.DB.Read(ctx)
	old, err := numbered(read, kind, name, 0)
	if err != nil {
		return client.Plan{}, err
	}
	p := proposal{changes: []change{changeTo(old, "", old.Owner)}}
	switch kind {
	case client.KindPolicy:
		return s.setPolicy(ctx, actor, name, "", consent)
	case client.KindConnection:
		users, failure := usersOf(read, name)
		if err = cmp.Or(actor.Needs(client.Admin, "remove a connection"), failure); err == nil && len(users) > 0 {
			err = web.Problemf(http.StatusConflict, "%s is used by %s; change or remove those first", name, prose.Some(users, namesShown, ", "))
		}
		p.changes[0].effects = []string{"drops its grants, and marks its datasets as gone"}
	case client.KindTopology:
		policies, failure := policyChanges(read, old, nil)
		err = cmp.Or(actor.NeedsTeam(client.Editor, old.Owner, "remove "+name), failure)
		p.changes[0].effects = []string{"stops it; its sinks' data and its state folder stay"}
		p.changes = append(p.changes, policies...)
	}
	if err != nil {
		return client.Plan{}, err
	}
	return s.carryOut(ctx, actor, p, consent)
}
