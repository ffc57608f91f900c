package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"millrace/client"
	"millrace/internal/web"
)

const (
	maxTables       = 16
	maxFilters      = 50
	candidatesShown = 8
)

// readable are the types of connection whose tables a view can start from.
var readable = []string{"mysql", "kafka", "hbase"}

func buildable(d client.Dataset) bool {
	return slices.Contains(readable, d.Type) && isNamed(d) && len(d.Fields) > 0
}

// isNamed reports whether SQL has a name for a dataset.
func isNamed(d client.Dataset) bool {
	return d.Connection != "" && !strings.HasSuffix(d.Name, client.LeftBehind)
}

// openBuilder starts from nothing, from a dataset, or from an applied topology's text.
func (v *visit) openBuilder() error {
	if !v.me.IsEditor() {
		return refusal(http.StatusForbidden, "Building a topology takes an editor's token. Ask an admin for one.")
	}
	if name := v.field("topology"); name != "" {
		definition, err := v.catalog.Definition(v.ctx, client.KindTopology, name, 0)
		if err != nil {
			return err
		}
		v.r.Form.Set("editing", name)
		return v.showBuilder(nil, definition.Text)
	}
	r := &recipe{Owner: v.me.Team}
	if name := v.r.Form.Get("from"); name != "" {
		if err := v.change(r, "add:"+name); err != nil {
			return err
		}
	}
	r.settle()
	return v.showBuilder(r, r.yaml())
}

// build answers every change in the builder. The form holds all of its state.
func (v *visit) build() error {
	action, text := v.r.Form.Get("do"), v.text("text")
	var r *recipe
	if v.field("mode") != "yaml" || action == "forms" {
		var err error
		if r, err = v.readRecipe(); err == nil {
			err = v.change(r, action)
		}
		if err != nil {
			return err
		}
		r.settle()
		text = r.yaml()
	}
	switch {
	case action == "yaml":
		r = nil
	case r != nil && (r.Lacks() != "" || r.Sink.Name == ""):
	case action == "review" || v.field("expect") != "":
		return v.apply(r, text)
	}
	return v.showBuilder(r, text)
}

// apply shows the plan, and carries it out once the form comes back with its digest.
func (v *visit) apply(r *recipe, text string) error {
	plan, err := v.catalog.Apply(v.ctx, client.Application{Text: text, Consent: v.consent()})
	title := "Review the plan"
	if web.StatusOf(err) == http.StatusConflict {
		title = "The plan has changed meanwhile. Review it again"
		plan, err = v.catalog.Apply(v.ctx, client.Application{Text: text, Consent: client.Consent{DryRun: true}})
	}
	if err != nil {
		return err
	}
	if len(plan.Mistakes) > 0 {
		return v.showBuilder(r, text)
	}
	if !plan.Applied {
		return v.review(title, "Apply", "", plan)
	}
	for _, step := range plan.Steps {
		if step.Kind == client.KindTopology {
			return v.done(link("topologies", step.Name), "Applied version %d. This page follows it as it goes live.", step.Version)
		}
	}
	return v.done("/", "Applied %s.", plural(len(plan.Steps), "change", "changes"))
}

// readRecipe leaves out whatever names a column that is no longer there.
func (v *visit) readRecipe() (*recipe, error) {
	form := v.r.Form
	r := &recipe{Name: v.field("name"), Owner: v.field("owner"), Target: v.field("target")}
	if len(form["table"]) > maxTables || len(form["filter"]) > maxFilters {
		return nil, errTooMuch
	}
	for _, entry := range form["table"] {
		alias, name, _ := strings.Cut(entry, ":")
		if !plainName.MatchString(alias) {
			return nil, refusal(http.StatusBadRequest, "The form is garbled. Open the builder again.")
		}
		dataset, err := v.catalog.Dataset(v.ctx, name)
		if err != nil {
			return nil, err
		}
		t, earlier := newTable(dataset, alias), r.Columns()
		t.Optional = form.Get("join."+alias) == "left"
		for i, own := range form["own."+alias] {
			t.On = append(t.On, match{find(t.Columns, own), find(earlier, nth(form["other."+alias], i))})
		}
		for _, c := range t.Columns {
			c.Chosen, c.As = slices.Contains(form["column"], c.Ref()), v.field("as."+c.Ref())
		}
		r.Tables = append(r.Tables, t)
	}
	for i, ref := range form["filter"] {
		r.Filters = append(r.Filters, filter{find(r.Columns(), ref), nth(form["test"], i), nth(form["value"], i)})
	}
	var err error
	if sink := v.field("sink"); sink != "" {
		r.Sink, err = v.catalog.Connection(v.ctx, sink)
	}
	return r, err
}

var errTooMuch = refusal(http.StatusBadRequest, "The forms take up to %d tables and %d filters. Edit the YAML for more.", maxTables, maxFilters)

func nth(values []string, i int) string {
	if i >= len(values) {
		return ""
	}
	return values[i]
}

// change does what a button of the forms asks, which is VERB:OBJECT.
func (v *visit) change(r *recipe, action string) error {
	verb, object, _ := strings.Cut(action, ":")
	at := slices.IndexFunc(r.Tables, func(t *table) bool { return t.Alias == object })
	switch {
	case verb == "add" && len(r.Tables) == maxTables, verb == "filter" && len(r.Filters) == maxFilters:
		return errTooMuch
	case verb == "add":
		dataset, err := v.catalog.Dataset(v.ctx, object)
		if err != nil {
			return err
		}
		r.add(dataset)
		v.r.Form.Del("find")
	case verb == "remove" && at >= 0:
		r.remove(r.Tables[at])
	case verb == "match" && at >= 0:
		r.Tables[at].On = append(r.Tables[at].On, match{})
	case verb == "filter":
		r.Filters = append(r.Filters, filter{Test: tests[0]})
	case verb == "unfilter":
		if i, err := strconv.Atoi(object); err == nil && i >= 0 && i < len(r.Filters) {
			r.Filters = slices.Delete(r.Filters, i, i+1)
		}
	}
	for _, t := range r.Tables {
		if len(t.On) == 0 {
			t.On = []match{{}}
		}
	}
	return nil
}

// remove takes a table out, with the filters and the conditions that name its columns.
func (r *recipe) remove(gone *table) {
	its := func(c *column) bool { return c != nil && c.table == gone }
	r.Tables = slices.DeleteFunc(r.Tables, func(t *table) bool { return t == gone })
	r.Filters = slices.DeleteFunc(r.Filters, func(f filter) bool { return its(f.Column) })
	for _, t := range r.Tables {
		t.On = slices.DeleteFunc(t.On, func(m match) bool { return its(m.Other) })
	}
}

// showBuilder shows the forms, or without a recipe the text, beside what the catalog makes of it.
func (v *visit) showBuilder(r *recipe, text string) error {
	data := facts{"Recipe": r, "Text": text, "Editing": v.field("editing"), "Tests": tests, "Find": v.field("find")}
	if r == nil {
		// The forms keep their state while the text is edited, to be gone back to.
		kept := v.r.PostForm
		for _, name := range []string{"do", "mode", "text", "view", "previewed", "editing", "expect", "note"} {
			kept.Del(name)
		}
		data["Kept"] = kept
	} else if err := v.offerChoices(r, data); err != nil {
		return err
	}
	data["Check"] = v.check(r, text)
	return v.show("builder", "Builder", data)
}

// offerChoices lists tables that might be added, and connections that a sink might write.
func (v *visit) offerChoices(r *recipe, data facts) error {
	connections, err := v.catalog.Connections(v.ctx, client.Paging{Limit: 1000})
	if err != nil {
		return err
	}
	var sinks []client.Connection
	registered := map[string]bool{}
	for _, c := range connections.Items {
		if registered[c.Name] = c.Version > 0; c.Version > 0 && c.Type != "mysql" {
			sinks = append(sinks, c)
		}
	}
	var candidates []client.Dataset
	for _, kind := range readable {
		query := v.field("find") + " type:" + kind
		if v.field("find") == "" && len(r.Tables) > 0 {
			query += " connection:" + r.Tables[0].Connection
		}
		found, err := v.catalog.Search(v.ctx, query, client.Paging{})
		if err != nil {
			return err
		}
		candidates = append(candidates, slices.DeleteFunc(found.Items, func(d client.Dataset) bool {
			used := slices.ContainsFunc(r.Tables, func(t *table) bool { return t.Name == d.Name })
			return !registered[d.Connection] || !buildable(d) || used && v.field("find") == ""
		})...)
	}
	// Those that would join by themselves come first.
	joins := func(d client.Dataset) int { return min(len(r.proposeJoin(newTable(d, ""))), 1) }
	slices.SortStableFunc(candidates, func(a, b client.Dataset) int { return joins(b) - joins(a) })
	data["Sinks"], data["Candidates"] = sinks, candidates[:min(len(candidates), candidatesShown)]
	return nil
}

// verdict is what the catalog makes of a draft.
type verdict struct {
	client.Plan
	// Lacks is what the forms still need, and Failure why the catalog would not judge.
	Lacks, Failure string
	Lines          []draftLine
	Graph          *graph

	Views []string
	View  string
	// Previewed tells the samples of different drafts apart. If Kept, the page already has this one.
	Previewed     string
	Kept          bool
	Sample        *client.Sample
	SampleFailure string
}

type draftLine struct {
	Text  string
	Wrong bool
}

// Ready reports whether the draft can be applied.
func (c verdict) Ready() bool { return c.Lacks == "" && c.Failure == "" && len(c.Mistakes) == 0 }

func (v *visit) check(r *recipe, text string) (c verdict) {
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		c.Lines = append(c.Lines, draftLine{Text: line})
	}
	if r != nil {
		if c.Lacks = r.Lacks(); c.Lacks != "" {
			return c
		}
		if r.Sink.Name == "" {
			// The catalog plans nothing without a sink, but has the view's rows.
			c.Lacks, c.Views, c.Graph = "Choose where to keep the view.", []string{r.view()}, flowGraph("", r.sketch(), nil)
			v.preview(&c, text, r.sql())
			return c
		}
	}
	plan, err := v.catalog.Apply(v.ctx, client.Application{Text: text, Consent: client.Consent{DryRun: true}})
	c.Plan, c.Failure, c.Graph = plan, said(err), flowGraph("", plan.Flow, nil)
	subject := text
	if r != nil {
		c.Views, subject = []string{r.view()}, r.sql()
	} else if plan.Flow != nil {
		for _, node := range plan.Flow.Nodes {
			if node.Kind == client.ViewNode {
				c.Views = append(c.Views, node.Name)
			}
		}
	}
	for _, mistake := range c.Mistakes {
		if mistake.Line >= 1 && mistake.Line <= len(c.Lines) {
			c.Lines[mistake.Line-1].Wrong = true
		}
	}
	if len(c.Views) > 0 && err == nil && len(c.Mistakes) == 0 {
		v.preview(&c, text, subject)
	}
	return c
}

// preview reads the sources, and is audited, so it is not repeated while subject stays the same.
func (v *visit) preview(c *verdict, text, subject string) {
	c.View = c.Views[len(c.Views)-1]
	if slices.Contains(c.Views, v.field("view")) {
		c.View = v.field("view")
	}
	c.Previewed = digest(strconv.Itoa(slices.Index(c.Views, c.View)) + subject)
	if c.Kept = v.isRefresh() && v.field("previewed") == c.Previewed; c.Kept {
		return
	}
	sample, err := v.catalog.Preview(v.ctx, client.Draft{Text: text, View: c.View})
	if c.Sample, c.SampleFailure = &sample, said(err); err != nil {
		c.Sample, c.Previewed = nil, ""
	}
}
