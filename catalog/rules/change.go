package rules

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
	"millrace/topology"
)

const (
	maxRules = 500
	maxNote  = 1000
)

var modes = []string{client.Off, client.Advice, client.Gate}

// Change stores a new version of a rule, unless it would equal the last.
func (s *Service) Change(ctx context.Context, actor access.Actor, name string, change client.RuleChange) (client.Rule, error) {
	if err := actor.Needs(client.Admin, "change a rule"); err != nil {
		return client.Rule{}, err
	}
	read := s.DB.Read(ctx)
	last, err := latest(read, name)
	next := last
	if err == nil && (change.Text == "" || change.Restore != 0) {
		next, err = numbered(read, name, change.Restore)
	}
	kinds, failure := s.Resources.Kinds(read)
	if err = cmp.Or(err, failure); err != nil {
		return client.Rule{}, err
	}
	if next, err = s.changed(next, change, resources.Described(kinds)); err != nil {
		return client.Rule{}, web.NewProblem(http.StatusBadRequest, err.Error())
	}
	if next.text != last.text || next.settings() != last.settings() {
		err = s.store(ctx, actor, "set", last, next)
	}
	if err != nil {
		return client.Rule{}, err
	}
	return s.Get(ctx, name, 0)
}

// changed's error is the caller's mistake.
func (s *Service) changed(v version, change client.RuleChange, kinds []client.Kind) (version, error) {
	v.mode, v.note = cmp.Or(change.Mode, v.mode), change.Note
	if change.Restore != 0 {
		v.note = cmp.Or(v.note, fmt.Sprint("back to version ", change.Restore))
	}
	if change.Webhook != nil {
		v.webhook = *change.Webhook
	}
	if v.text = cmp.Or(change.Text, v.text); v.text == shipped[v.name] {
		v.text = ""
	}
	if err := v.checkSettings(); err != nil {
		return v, err
	}
	// A broken rule can still be turned off.
	if change.Mode == client.Off && change.Text == "" && len(change.Params) == 0 {
		return v, nil
	}
	tuned := v.params
	v.params = nil
	plain := s.compile(v, change.File, kinds)
	if plain.broken != nil {
		return v, plain.broken
	}
	if v.mode == client.Gate && !slices.Contains(plain.Rule.Kinds, client.KindTopology) {
		return v, fmt.Errorf("only a rule for topologies can be a gate, since nothing else is applied; use the mode %s", client.Advice)
	}
	var failures topology.Problems
	for _, trial := range plain.Test() {
		if trial.Failure != "" {
			failures.Add(trial.At, "the test %q fails: %s", trial.Name, trial.Failure)
		}
	}
	var err error
	if v.params, err = tune(plain.Rule.Params, tuned, change.Params); err != nil || failures != nil {
		return v, cmp.Or(failures.Err(), err)
	}
	return v, s.compile(v, change.File, kinds).broken
}

func (v version) checkSettings() error {
	switch {
	case !slices.Contains(modes, v.mode):
		return fmt.Errorf("unknown mode %q%s", v.mode, suggest.Clause(v.mode, modes))
	case len(v.note) > maxNote:
		return fmt.Errorf("a note has at most %d bytes", maxNote)
	case v.script() == "":
		return fmt.Errorf("version %d records the removal of %s; choose an earlier one", v.number, v.name)
	case v.webhook != "":
		if err := topology.CheckNotify(client.Notify{Type: topology.Webhook, URL: v.webhook}); err != nil {
			return err
		}
	}
	return topology.CheckName(v.name, "rule")
}

// tune returns the values of parameters after a change. One that a new text no longer declares is dropped.
func tune(declared []client.Param, before, changes map[string]any) (map[string]any, error) {
	var names []string
	values := map[string]any{}
	for _, p := range declared {
		names = append(names, p.Name)
		value, changed := changes[p.Name]
		if !changed {
			value = before[p.Name]
		}
		if value == nil {
			continue
		}
		if _, err := resources.Convert(value, p.Type); err != nil {
			return nil, fmt.Errorf("the parameter %s: %w", p.Name, err)
		}
		values[p.Name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the rule has no parameter %q%s", name, suggest.Clause(name, names))
		}
	}
	return values, nil
}

// settings spells all but its text, for the audit log.
func (v version) settings() string {
	said := []string{"mode " + v.mode}
	for _, name := range slices.Sorted(maps.Keys(v.params)) {
		value, _ := json.Marshal(v.params[name]) // It came from JSON.
		said = append(said, name+"="+strings.Trim(string(value), `"`))
	}
	if v.webhook != "" {
		said = append(said, "webhook "+v.webhook)
	}
	return strings.Join(said, ", ")
}

func (s *Service) store(ctx context.Context, actor access.Actor, action string, last, next version) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		all, err := current(tx)
		now, failure := latest(tx, last.name)
		switch err = cmp.Or(err, failure); {
		case err != nil:
			return err
		case now.number != last.number:
			return web.Problemf(http.StatusConflict, "someone else has just changed the rule %s; look at it again", last.name)
		case last.script() == "" && len(all) >= maxRules:
			return web.Problemf(http.StatusBadRequest, "a catalog has at most %d rules; remove one first", maxRules)
		}
		next.number, next.author, next.at = last.number+1, actor.Name, s.Now()
		if err := next.insert(tx); err != nil {
			return err
		}
		return actor.Did(tx, action, "rule", next.name, "version %d: %s", next.number, next.settings())
	})
}

// Remove withdraws a rule, or returns a shipped one to what it was. The next patrol resolves its findings.
func (s *Service) Remove(ctx context.Context, actor access.Actor, name string) error {
	last, err := numbered(s.DB.Read(ctx), name, 0)
	if err = cmp.Or(actor.Needs(client.Admin, "remove a rule"), err); err != nil {
		return err
	}
	if last.text == "" && last.settings() == unchanged(name).settings() {
		return web.Problemf(http.StatusBadRequest, "%s comes with millrace, and cannot be removed; turn it off with `millrace rules set %[1]s --mode off`", name)
	}
	return s.store(ctx, actor, "remove", last, unchanged(name))
}

// Vet refuses kinds under which a rule that works now would not.
func (s *Service) Vet(tx store.Session, kinds []client.Kind) error {
	rules, _, err := s.load(tx)
	for _, r := range rules {
		if then := s.compile(r.version, "", kinds); r.broken == nil && then.broken != nil {
			return web.Problemf(http.StatusConflict, "that would break the rule %s; change or remove it first\n%v", r.name, then.broken)
		}
	}
	return err
}
