package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/prose"
	"millrace/internal/web"
	"millrace/topology"
)

const maxNote = 1000

// change takes a definition from its latest version to the next.
type change struct {
	old, next version
	effects   []string
	// placement is that of a topology's next version.
	placement topology.Placement
}

// changeTo with no text removes.
func changeTo(old version, text, owner string) change {
	return change{old: old, next: version{Definition: client.Definition{
		Kind: old.Kind, Name: old.Name, Version: old.Version + 1, Owner: owner, Text: text, Removed: text == "",
	}}}
}

func (c change) step() client.Step {
	step := client.Step{Kind: c.next.Kind, Name: c.next.Name, Action: client.Update, Version: c.next.Version, Effects: c.effects}
	switch {
	case c.next.Removed:
		step.Action = client.Remove
	case !c.old.exists():
		step.Action = client.Create
	}
	// The first three lines only name the two sides.
	if lines := strings.SplitAfterN(string(diff.Diff("", []byte(c.old.Text), "", []byte(c.next.Text))), "\n", 4); len(lines) == 4 {
		step.Diff = lines[3]
	}
	return step
}

// proposal is changes that stand or fall together.
type proposal struct {
	changes  []change
	flow     client.Flow
	warnings []string
	advice   []client.Verdict
}

// mistaken is the plan of a file with mistakes. It passes any other error on.
func mistaken(err error) (client.Plan, error) {
	problems, found := errors.AsType[topology.Problems](err)
	if !found {
		return client.Plan{}, err
	}
	plan := client.Plan{Steps: []client.Step{}}
	for _, p := range problems {
		plan.Mistakes = append(plan.Mistakes, client.Mistake{File: p.Pos.File, Line: p.Pos.Line, Column: p.Pos.Column, Message: p.Message})
	}
	return plan, nil
}

var errOvertaken = web.NewProblem(http.StatusConflict, "the catalog has changed since the plan was made; look at the plan again")

// carryOut returns a proposal's plan, and stores it as far as consent goes.
func (s *Service) carryOut(ctx context.Context, actor access.Actor, p proposal, consent client.Consent) (client.Plan, error) {
	plan := client.Plan{Steps: []client.Step{}, Warnings: p.warnings, Advice: p.advice}
	if len(p.flow.Nodes) > 0 {
		plan.Flow = &p.flow
	}
	digest := sha256.New()
	for _, c := range p.changes {
		plan.Steps = append(plan.Steps, c.step())
		if err := json.NewEncoder(digest).Encode([]any{c.next.Definition, c.next.needs}); err != nil {
			return plan, err
		}
	}
	switch plan.Digest = hex.EncodeToString(digest.Sum(nil)[:12]); {
	case len(consent.Note) > maxNote:
		return plan, web.Problemf(http.StatusBadRequest, "a note has at most %d bytes", maxNote)
	case consent.DryRun, len(p.changes) == 0:
		return plan, nil
	case consent.Expect != "" && consent.Expect != plan.Digest:
		return plan, errOvertaken
	}
	err := s.DB.Write(ctx, func(tx store.Session) error {
		if err := s.storeAll(tx, actor, p, consent.Note); err != nil || s.last == nil {
			return err
		}
		return s.last(tx, plan)
	})
	plan.Applied = err == nil
	return plan, err
}

func (s *Service) storeAll(tx store.Session, actor access.Actor, p proposal, note string) error {
	for _, c := range p.changes {
		if c.next.Kind == client.KindTopology && !c.next.Removed {
			// Another of the team's topologies may have grown since the plan was made.
			if err := access.CheckQuota(tx, c.next.Owner, c.next.Name, c.placement); err != nil {
				return err
			}
		}
		c.next.Author, c.next.At, c.next.Note = actor.Name, time.Now(), note
		if err := s.store(tx, c, p.flow); err != nil {
			return err
		}
		if err := actor.Did(tx, c.step().Action, c.next.Kind, c.next.Name, "%s", strings.TrimSuffix(fmt.Sprintf("version %d: %s", c.next.Version, note), ": ")); err != nil {
			return err
		}
	}
	if err := checkUses(tx, p.changes); err != nil {
		return err
	}
	return tx.Revise()
}

// checkUses sees that, whatever was checked outside the lock, the changes leave no topology without a connection.
func checkUses(tx store.Session, changes []change) error {
	for _, c := range changes {
		column := "topology"
		switch {
		case c.next.Kind == client.KindConnection && c.next.Removed:
			column = "connection"
		case c.next.Kind != client.KindTopology:
			continue
		}
		broken, err := tx.Scan("SELECT 1 FROM uses u WHERE u."+column+" = ? AND NOT EXISTS (SELECT 1 FROM definitions WHERE kind = ? AND name = u.connection) LIMIT 1",
			store.Args{c.next.Name, client.KindConnection}, new(int))
		if err != nil || broken {
			return cmp.Or[error](err, errOvertaken)
		}
	}
	return nil
}

func (s *Service) store(tx store.Session, c change, flow client.Flow) error {
	v := c.next
	if now, err := latest(tx, v.Kind, v.Name); err != nil || now.Version != c.old.Version {
		return cmp.Or[error](err, errOvertaken)
	}
	if v.Kind == client.KindTopology && !v.Removed {
		if err := access.Place(tx, v.Name, c.placement); err != nil {
			return err
		}
	}
	if v.Kind == client.KindTopology {
		if err := s.storeResolved(tx, v); err != nil {
			return err
		}
	}
	err := insert(tx, v, v.Version)
	if err != nil {
		return err
	}
	current := v.Version
	if v.Removed {
		current, err = 0, tx.Exec("DELETE FROM definitions WHERE kind = ? AND name = ?", v.Kind, v.Name)
	} else {
		err = tx.Exec("REPLACE INTO definitions VALUES (?, ?, ?)", v.Kind, v.Name, v.Version)
	}
	switch {
	case err != nil, v.Kind == client.KindPolicy:
		return err
	case v.Kind == client.KindConnection && v.Removed:
		return datasets.Unregister(tx, v.Name)
	case v.Kind == client.KindConnection:
		return s.register(tx, v)
	}
	err = tx.Exec("DELETE FROM uses WHERE topology = ?", v.Name)
	for name := range v.needs {
		err = cmp.Or(err, tx.Exec("INSERT INTO uses VALUES (?, ?)", name, v.Name))
	}
	if err != nil {
		return err
	}
	return s.Health.Applied(tx, v.Name, v.Owner, current, c.placement.Shards, flow)
}

func insert(tx store.Session, v version, number int) error {
	return tx.Exec("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", v.Kind, v.Name, number, v.Owner, v.Text, store.JSON(v.needs), v.Removed, v.Author, store.Millis(v.At), v.Note)
}

func (s *Service) register(tx store.Session, v version) error {
	// One that cannot be read here is still registered, and its discovery says why.
	parsed, err := topology.ParseConnection(v.Name, v.Text, s.Lookup)
	connection := client.Connection{Name: v.Name, Type: parsed.Type, Version: v.Version, Owner: v.Owner}
	if err == nil {
		connection.Address = s.Planner.Address(parsed)
	}
	return datasets.Register(tx, connection)
}

// propose works out all that a draft would change.
func (d *draft) propose(ctx context.Context) (p proposal, err error) {
	planned, err := d.check(ctx)
	if p.flow, p.warnings = planned.Flow, append(planned.Warnings, d.naming.warnings...); err != nil {
		return p, err
	}
	for _, c := range d.changes {
		users, err := usersOf(d.read, c.next.Name)
		if err != nil {
			return p, err
		}
		if len(users) > 0 {
			c.effects = []string{"restarts " + prose.Some(users, namesShown, ", ")}
		}
		p.changes = append(p.changes, c)
	}
	sameNeeds := len(d.old.needs)+len(d.next.needs) == 0 || reflect.DeepEqual(d.old.needs, d.next.needs)
	if d.doc.OnlyConnections() || d.old.Text == d.next.Text && d.old.Owner == d.next.Owner && sameNeeds {
		return p, nil
	}
	if err := access.CheckQuota(d.read, d.next.Owner, d.next.Name, d.placement); err != nil {
		return p, err
	}
	if teams, err := d.read.Scan("SELECT 1 FROM teams LIMIT 1", nil, new(int)); err != nil {
		return p, err
	} else if teams && d.next.Owner == "" {
		p.warnings = append(p.warnings, "it has no `owner`, so no team's worker will run it, and no team will get its alerts")
	}
	policies, err := policyChanges(d.read, d.next, d.doc.Entries("policies"))
	p.changes = append(append(p.changes, change{d.old, d.next, d.effects(planned), d.placement}), policies...)
	return p, err
}

// namesShown is how many of a list a plan spells out.
const namesShown = 10

// policyChanges brings a topology's policies, each of which has versions of its own, in line with its text.
func policyChanges(s store.Session, t version, entries map[string]string) (changes []change, _ error) {
	prefix := t.Name + "."
	names, err := store.Values[string](s, "SELECT name FROM definitions WHERE kind = ? AND name > ? AND name < ?", client.KindPolicy, prefix, t.Name+"/")
	if err != nil {
		return nil, err
	}
	for name := range entries {
		names = append(names, prefix+name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		old, err := latest(s, client.KindPolicy, name)
		if err != nil {
			return nil, err
		}
		if text := entries[strings.TrimPrefix(name, prefix)]; text != old.Text {
			changes = append(changes, changeTo(old, text, t.Owner))
		}
	}
	return changes, nil
}

// effects says what a new version does to the topology as it runs.
func (d *draft) effects(planned Planned) (effects []string) {
	before, flow := d.running(), planned.Flow
	if d.old.exists() {
		effects = append(effects, "restarts it")
		if d.old.Owner != d.next.Owner {
			effects = append(effects, fmt.Sprintf("gives it to %q", d.next.Owner))
		}
	}
	for _, connection := range slices.Sorted(maps.Keys(d.next.needs)) {
		topics := d.next.needs[connection].Topics
		for _, table := range slices.Sorted(maps.Keys(topics)) {
			if !reflect.DeepEqual(topics[table], d.old.needs[connection].Topics[table]) {
				var columns []string
				for _, column := range topics[table].Columns {
					columns = append(columns, column[0]+" "+column[1])
				}
				effects = append(effects, fmt.Sprintf("reads %s.%s as %s, with the columns %s", connection, table, topics[table].Format, prose.Some(columns, namesShown, ", ")))
			}
		}
	}
	if len(flow.Nodes) == 0 {
		return effects
	}
	effects = append(effects, planned.Effects...)
	had, has := outputsOf(before), outputsOf(flow)
	var loaded, left []string
	for _, name := range slices.Sorted(maps.Keys(has)) {
		if old, found := had[name]; !found || old.Location != has[name].Location {
			loaded = append(loaded, name)
		} else if changes := datasets.Changes(old, has[name]); len(changes) > 0 {
			effects = append(effects, name+": "+strings.Join(changes, "; "))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(had)) {
		if _, kept := has[name]; !kept && had[name].Type == client.ReportNode {
			effects = append(effects, "deletes the history of "+name)
		} else if !kept {
			left = append(left, name)
		}
	}
	if loaded != nil {
		effects = append(effects, "loads "+prose.Some(loaded, namesShown, ", "))
	}
	if left != nil {
		effects = append(effects, "stops writing "+prose.Some(left, namesShown, ", ")+", whose data stays")
	}
	return effects
}

func outputsOf(flow client.Flow) map[string]client.Shape {
	outputs := map[string]client.Shape{}
	for _, node := range flow.Nodes {
		if node.Kind != client.TableNode && node.Shape != nil {
			outputs[node.Kind+" "+node.Name] = *node.Shape
		}
	}
	return outputs
}
