// Package rules keeps the rules with their versions, and runs them: over all resources in a patrol, and on one
// as advice.
package rules

import (
	"cmp"
	"context"
	"embed"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"millrace/catalog/findings"
	"millrace/catalog/quality"
	"millrace/catalog/resources"
	"millrace/catalog/rules/script"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// Service keeps and runs the rules.
type Service struct {
	DB        *store.DB
	Resources *resources.Service
	Findings  *findings.Service
	Quality   *quality.Service
	Now       func() time.Time
	// Every is the time between two patrols.
	Every time.Duration

	compiled atomic.Pointer[compiled]
}

// shippedFiles has a rule in each file, named as that is.
//
//go:embed shipped/*.star
var shippedFiles embed.FS

// Shipped returns the text of each rule that comes with millrace, by name.
func Shipped() map[string]string {
	texts := map[string]string{}
	// Embedded files cannot fail to be read.
	files, _ := fs.ReadDir(shippedFiles, "shipped")
	for _, file := range files {
		text, _ := shippedFiles.ReadFile("shipped/" + file.Name())
		texts[strings.TrimSuffix(file.Name(), ".star")] = string(text)
	}
	return texts
}

var shipped = Shipped()

// version is one row. Version 0 is what holds until there is one.
type version struct {
	name, text, mode, webhook string
	number                    int
	params                    map[string]any
	author, note              string
	at                        time.Time
}

const selectVersion = "SELECT name, version, text, mode, params, webhook, author, at, note FROM rule_versions v "

func (v *version) fields() []any {
	return []any{&v.name, &v.number, &v.text, &v.mode, store.JSON(&v.params), &v.webhook, &v.author, store.Time(&v.at), &v.note}
}

func unchanged(name string) version { return version{name: name, mode: client.Advice} }

// script is its text, or empty if there is no such rule.
func (v version) script() string { return cmp.Or(v.text, shipped[v.name]) }

func latest(s store.Session, name string) (version, error) {
	v := unchanged(name)
	_, err := s.Scan(selectVersion+"WHERE name = ? ORDER BY version DESC LIMIT 1", store.Args{name}, v.fields()...)
	return v, err
}

// WebhookOf returns where a rule's findings are reported, or "".
func WebhookOf(s store.Session, name string) (string, error) {
	v, err := latest(s, name)
	return v.webhook, err
}

// current returns the latest version of each rule that there is, by name.
func current(s store.Session) (all []version, _ error) {
	stored, err := store.List(s, selectVersion+"WHERE version = (SELECT MAX(version) FROM rule_versions WHERE name = v.name)", nil, (*version).fields)
	byName := map[string]version{}
	for name := range shipped {
		byName[name] = unchanged(name)
	}
	for _, v := range stored {
		byName[v.name] = v
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if byName[name].script() != "" {
			all = append(all, byName[name])
		}
	}
	return all, err
}

// numbered returns one version, or with 0 the current one.
func numbered(s store.Session, name string, number int) (version, error) {
	v, err := latest(s, name)
	switch {
	case err != nil:
	case v.script() == "" && (number == 0 || v.number == 0):
		all, _ := current(s) // They are only for the hint.
		var names []string
		for _, other := range all {
			names = append(names, other.name)
		}
		err = web.Problemf(http.StatusNotFound, "there is no rule %q%s", name, suggest.Clause(name, names))
	case number < 0 || number > v.number:
		err = web.Problemf(http.StatusNotFound, "the rule %s has no version %d; its latest is %d", name, number, v.number)
	case number > 0:
		v = version{}
		_, err = s.Scan(selectVersion+"WHERE name = ? AND version = ?", store.Args{name, number}, v.fields()...)
	}
	return v, err
}

// rule is a version that has been compiled. Its Script is nil if that failed.
type rule struct {
	version
	*script.Script
	broken error
}

func (s *Service) compile(v version, file string, kinds []client.Kind) rule {
	compiled, err := script.Compile(script.Source{File: cmp.Or(file, v.name+".star"), Text: v.script(), Kinds: kinds, Params: v.params, Now: s.Now()})
	return rule{v, compiled, err}
}

func (r rule) judges(kind string) bool {
	return r.mode != client.Off && r.Script != nil && slices.Contains(r.Rule.Kinds, kind)
}

func (r rule) judge(kind string, resource *resources.Resource, now time.Time) (_ client.Verdict, exhausted bool) {
	verdict, exhausted := r.Judge(kind, resource, now)
	verdict.Rule, verdict.Mode = r.name, r.mode
	return verdict, exhausted
}

func (r rule) describe() client.Rule {
	described := client.Rule{Kinds: []string{}, Features: []string{}, Removed: r.script() == ""}
	if r.Script != nil {
		described = r.Rule
	} else if !described.Removed {
		described.Broken = r.broken.Error()
	}
	described.Name, described.Version, described.Shipped, described.Mode, described.Webhook = r.name, r.number, r.text == "" && !described.Removed, r.mode, r.webhook
	described.Author, described.At, described.Note = r.author, r.at, r.note
	return described
}

// withRecords describes current rules, with how they have fared.
func (s *Service) withRecords(ctx context.Context, rules ...rule) ([]client.Rule, error) {
	records, err := findings.Records(s.DB.Read(ctx))
	patrol, failure := s.LastPatrol(ctx)
	all := make([]client.Rule, len(rules))
	for i, r := range rules {
		all[i] = r.describe()
		all[i].Record = records[r.name]
		if tally, ran := patrol.Rules[r.name]; ran {
			all[i].LastPatrol = &tally
		}
	}
	return all, cmp.Or(err, failure)
}

// List returns the current rules.
func (s *Service) List(ctx context.Context) ([]client.Rule, error) {
	rules, _, err := s.load(s.DB.Read(ctx))
	if err != nil {
		return nil, err
	}
	return s.withRecords(ctx, rules...)
}

// Get returns one version with its text, or with 0 the current one.
func (s *Service) Get(ctx context.Context, name string, number int) (client.Rule, error) {
	read := s.DB.Read(ctx)
	v, err := numbered(read, name, number)
	kinds, failure := s.Resources.Kinds(read)
	if err = cmp.Or(err, failure); err != nil {
		return client.Rule{}, err
	}
	r := s.compile(v, "", resources.Described(kinds))
	described := []client.Rule{r.describe()}
	if number == 0 {
		described, err = s.withRecords(ctx, r)
	}
	described[0].Text = v.script()
	return described[0], err
}

// Versions lists a rule's.
func (s *Service) Versions(ctx context.Context, name string, paging client.Paging) (page client.Page[client.Rule], _ error) {
	read := s.DB.Read(ctx)
	last, err := latest(read, name)
	if err == nil {
		_, err = numbered(read, name, last.number)
	}
	kinds, failure := s.Resources.Kinds(read)
	if err = cmp.Or(err, failure); err != nil {
		return page, err
	}
	versions, err := store.NewestFirst(read, paging, selectVersion+"WHERE name = ? AND version < ? ORDER BY version DESC", store.Args{name}, (*version).fields, func(v version) int64 { return int64(v.number) })
	page = client.Page[client.Rule]{Items: []client.Rule{}, Next: versions.Next}
	for _, v := range versions.Items {
		page.Items = append(page.Items, s.compile(v, "", resources.Described(kinds)).describe())
	}
	return page, err
}
