package registry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/health"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
)

// draft is a file that its sender may apply. Nothing of it is expanded, and no server asked, before that is known.
type draft struct {
	*Service
	read  store.Session
	actor access.Actor
	doc   *topology.Document
	// source is ready to parse.
	source topology.Source
	// changes has those of its connections.
	changes []change
	// old is the topology's latest version, and next the one that the file would be. Neither has a name if there is none.
	old, next version
	// known is nil for a topology that is new to the catalog.
	known  *health.Known
	naming naming
	// placement is set by check.
	placement topology.Placement
}

// readDraft's error is topology.Problems for mistakes. Topics that pinned has are not looked up again.
func (s *Service) readDraft(ctx context.Context, actor access.Actor, file, text string, pinned needs) (*draft, error) {
	if err := actor.Needs(client.Editor, "apply or preview a topology"); err != nil {
		return nil, err
	}
	d := &draft{Service: s, read: s.DB.Read(ctx), actor: actor}
	d.source = topology.Source{File: cmp.Or(file, "topology.yaml"), Content: []byte(text), Registered: map[string]string{}, Stored: true}
	var err error
	if d.doc, err = topology.ReadDocument(d.source.File, d.source.Content); err != nil {
		return nil, err
	}
	problems := d.doc.Secrets()
	for _, name := range []string{"name", "owner"} {
		if field := d.doc.Field(name); topology.HasReference(field.Value) || len(field.Value) > 200 {
			problems.Add(field.Pos, "the catalog needs the %s spelled out, with no variable, in at most 200 bytes", name)
		}
	}
	if err := cmp.Or(problems.Err(), d.readConnections()); err != nil || d.doc.OnlyConnections() {
		return d, err
	}
	if err := d.readTopology(); err != nil {
		return nil, err
	}
	return d, d.resolve(pinned)
}

func (d *draft) readConnections() error {
	entries := d.doc.Entries("connections")
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		old, err := latest(d.read, client.KindConnection, name)
		if err != nil {
			return err
		}
		if old.exists() && old.Text == entries[name] {
			continue
		}
		if err := d.actor.Needs(client.Admin, "register or change the connection "+name+", which names secrets"); err != nil {
			return err
		}
		owner := old.Owner
		if d.doc.OnlyConnections() {
			owner = cmp.Or(d.doc.Field("owner").Value, owner)
		}
		d.changes = append(d.changes, changeTo(old, entries[name], owner))
	}
	return nil
}

func (d *draft) readTopology() (err error) {
	name := d.doc.Field("name").Value
	if d.old, err = latest(d.read, client.KindTopology, name); err != nil {
		return err
	}
	if d.known, err = health.Lookup(d.read, name); err != nil {
		return err
	}
	// One that was removed is still its owner's.
	had := cmp.Or(d.old.Owner, d.actor.Team)
	if d.known != nil {
		had = d.known.Owner
	}
	d.next = changeTo(d.old, d.doc.WithoutConnections(), cmp.Or(d.doc.Field("owner").Value, had)).next
	if err := cmp.Or(d.actor.NeedsTeam(client.Editor, had, "change "+name), d.actor.NeedsTeam(client.Editor, d.next.Owner, "apply a topology with that owner")); err != nil {
		return err
	}
	var allowed []topology.Reference
	if stored, err := topology.ReadDocument("", []byte(d.old.Text)); err == nil {
		allowed = stored.References()
	}
	for _, reference := range d.doc.References() {
		// Whoever may name a variable can have its value shown or sent.
		if !d.actor.IsAdmin() && !slices.Contains(allowed, reference) {
			return web.Problemf(http.StatusForbidden, "%s names a variable or a file, which may be a secret, so only an admin may add or change it", reference.Field)
		}
	}
	return nil
}

// resolve finds the topology's connections, and checks its team's grants on them. Behind an alias, the grant
// that counts is that on the connection which the file names.
func (d *draft) resolve(pinned needs) error {
	written, before := d.doc.Uses(d.Lookup, planner.TablesIn), d.old.Text
	if pinned != nil {
		// It comes from a stored version, as in a rollback, and so is no new user of a closed name.
		before = d.doc.Text()
	}
	uses, err := d.resolveAliases(written, before)
	if err != nil {
		return err
	}
	d.next.needs = needs{}
	declared := d.doc.Entries("connections")
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		connection, err := latest(d.read, client.KindConnection, name)
		_, isDeclared := declared[name]
		if err == nil && !isDeclared && !connection.exists() {
			// Parsing says where it is named.
			continue
		}
		if use, isWritten := written[name]; err == nil && use.Writes {
			err = d.actor.NeedsGrant(d.read, name, client.Write)
		} else if err == nil && isWritten {
			err = d.actor.NeedsGrant(d.read, name, client.Read)
		}
		var n need
		if err == nil && !isDeclared {
			if n.Topics, err = topicsOf(d.read, connection, uses[name].Tables, pinned[name].Topics); err == nil {
				d.source.Registered[name], err = n.textFor(connection)
			}
		}
		if err != nil {
			return err
		}
		d.next.needs[name] = n
	}
	d.next.needs.pin(d.naming.targets)
	return nil
}

const (
	planTimeout    = 30 * time.Second
	previewTimeout = 30 * time.Second
)

// check returns the draft's flow. If it cannot be planned here and now, that has no nodes, and there is a warning.
func (d *draft) check(ctx context.Context) (unplanned Planned, _ error) {
	offline := d.source
	offline.Offline = true
	t, mistakes := offline.Parse(d.Lookup)
	unplanned.Flow.Notify, d.placement = t.Notify, t.Placement
	if _, err := d.source.Parse(d.Lookup); mistakes == nil && err != nil {
		first, _ := errors.AsType[topology.Problems](err)
		unplanned.Warnings = []string{"no server was asked, since in the catalog's process " + first[0].Message}
		return unplanned, nil
	}
	if d.doc.OnlyConnections() {
		return unplanned, mistakes
	}
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	planned, err := d.Planner.Plan(ctx, d.source, d.running())
	switch problems, found := errors.AsType[topology.Problems](err); {
	case found:
		return unplanned, problems
	case err != nil:
		unplanned.Warnings = []string{"the views were not checked: " + err.Error()}
		return unplanned, mistakes
	}
	return planned, nil
}

// running is the flow that the catalog knows of the topology, which may be empty.
func (d *draft) running() (flow client.Flow) {
	if d.known != nil {
		flow = d.known.Flow
	}
	return flow
}

// Preview returns some rows of a draft's view.
func (s *Service) Preview(ctx context.Context, actor access.Actor, sent client.Draft) (sample client.Sample, _ error) {
	d, err := s.readDraft(ctx, actor, "", sent.Text, nil)
	if err == nil {
		if err := s.notePreview(ctx, actor, d); err != nil {
			return sample, err
		}
		ctx, cancel := context.WithTimeout(ctx, previewTimeout)
		defer cancel()
		if sample, err = s.Planner.Preview(ctx, d.source, sent.View); err != nil && !errors.As(err, new(topology.Problems)) {
			err = web.NewProblem(http.StatusFailedDependency, err.Error())
		}
	}
	if errors.As(err, new(topology.Problems)) {
		err = web.NewProblem(http.StatusBadRequest, err.Error())
	}
	return sample, err
}

// notePreview logs whose rows were seen. The builder asks as one types, so a repeat is not logged.
func (s *Service) notePreview(ctx context.Context, actor access.Actor, d *draft) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		for _, name := range slices.Sorted(maps.Keys(d.next.needs)) {
			repeat, err := tx.Scan("SELECT 1 FROM audit WHERE object = ? AND actor = ? AND action = 'preview' AND at > ? LIMIT 1",
				store.Args{client.KindConnection + "/" + name, actor.Name, store.Millis(time.Now().Add(-time.Hour))}, new(int))
			if err == nil && !repeat {
				err = actor.Did(tx, "preview", client.KindConnection, name, "for %s", d.next.Name)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
