package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"millrace/client"
	"millrace/internal/web"
)

// maxFormRows is as many measures, or alerts, as a report may have.
const maxFormRows = 32

// makeReport answers every change in the form, which holds all of its state.
func (v *visit) makeReport() error {
	if !v.me.IsEditor() {
		return refusal(http.StatusForbidden, "Making a report takes an editor's token. Ask an admin for one.")
	}
	action := v.r.PostForm.Get("do")
	r, err := v.readReportRecipe(action)
	if err != nil {
		return err
	}
	data := facts{"Recipe": r, "Kinds": measureKinds, "Find": v.field("find"), "Candidates": nil, "Text": "", "Check": verdict{Lacks: "Choose a stream or a table."}}
	if r.Dataset.Name == "" {
		if data["Candidates"], err = v.reportableDatasets(); err != nil {
			return err
		}
		return v.show("report-form", "New report", data)
	}
	text := r.yaml()
	c := v.checkReport(r, text)
	if c.Ready() && (action == "review" || v.r.PostForm.Get("expect") != "") {
		return v.applyReport(r, text, c.Plan)
	}
	data["Text"], data["Check"] = text, c
	return v.show("report-form", "New report", data)
}

// readReportRecipe also does what a button asks, which is VERB:OBJECT.
func (v *visit) readReportRecipe(action string) (r *reportRecipe, err error) {
	form := v.r.Form
	verb, object, _ := strings.Cut(action, ":")
	from := form.Get("from")
	if verb == "from" {
		from = object
	}
	r = &reportRecipe{Owner: v.me.Team, Measures: []measureRow{{Kind: countRows}}}
	if from == "" {
		return r, nil
	}
	if r.Dataset, err = v.catalog.Dataset(v.ctx, from); err != nil {
		return nil, err
	}
	if !reportable(r.Dataset) {
		return nil, refusal(http.StatusBadRequest, "A report needs a stream or a table with a datetime or timestamp column, and %s is none.", from)
	}
	if form.Has("time") && verb != "from" {
		r.Time, r.Where, r.Retention, r.Measures = form.Get("time"), v.field("where"), v.field("retention"), nil
		r.Name, r.Topology, r.Owner = v.field("name"), v.field("topology"), v.field("owner")
	}
	for _, field := range r.Dataset.Fields {
		if slices.Contains(form["dimension"], field.Name) {
			r.Dimensions = append(r.Dimensions, field.Name)
		}
	}
	cell := func(name string, row int) string { return strings.TrimSpace(form.Get(name + "." + strconv.Itoa(row))) }
	for i := range maxFormRows {
		if kind := cell("kind", i); slices.Contains(measureKinds, kind) && action != "unmeasure:"+strconv.Itoa(i) {
			r.Measures = append(r.Measures, measureRow{Kind: kind, Of: form.Get("of." + strconv.Itoa(i)), By: cell("by", i), Name: cell("as", i)})
		}
		if side := cell("side", i); side != "" && action != "unalert:"+strconv.Itoa(i) {
			r.Alerts = append(r.Alerts, alertRow{cell("watched", i), side, cell("value", i), cell("over", i)})
		}
	}
	switch {
	case len(r.Measures) == 0:
		r.Measures = []measureRow{{Kind: countRows}}
	case verb == "measure" && len(r.Measures) < maxFormRows:
		r.Measures = append(r.Measures, measureRow{Kind: distinctCount})
	case verb == "alert" && len(r.Alerts) < maxFormRows:
		r.Alerts = append(r.Alerts, alertRow{Side: "below", Value: "1"})
	}
	r.settle()
	return r, nil
}

func (v *visit) reportableDatasets() (found []client.Dataset, _ error) {
	for _, kind := range []string{"kafka", "iceberg", "mysql", "hbase"} {
		page, err := v.catalog.Search(v.ctx, v.field("find")+" type:"+kind, client.Paging{Limit: 200})
		if err != nil {
			return nil, err
		}
		fit := slices.DeleteFunc(page.Items, func(d client.Dataset) bool { return !reportable(d) })
		found = append(found, fit[:min(len(fit), candidatesShown)]...)
	}
	return found, nil
}

func (v *visit) checkReport(r *reportRecipe, text string) (c verdict) {
	plan, err := v.catalog.Apply(v.ctx, client.Application{Text: text, Consent: client.Consent{DryRun: true}})
	c.Plan, c.Failure = plan, said(err)
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		number := len(c.Lines) + 1
		c.Lines = append(c.Lines, draftLine{line, slices.ContainsFunc(c.Mistakes, func(m client.Mistake) bool { return m.Line == number })})
	}
	// To apply this would take all else out of that topology.
	if _, err := v.catalog.Topology(v.ctx, r.TopologyName()); err == nil {
		c.Lacks = "There is a topology " + r.TopologyName() + " already. Give this one another name, or add the report to that one's YAML."
	}
	return c
}

// applyReport shows the plan, and carries it out once the form comes back with its digest.
func (v *visit) applyReport(r *reportRecipe, text string, latest client.Plan) error {
	plan, err := v.catalog.Apply(v.ctx, client.Application{Text: text, Consent: v.consent()})
	switch {
	case web.StatusOf(err) == http.StatusConflict:
		return v.review("The plan has changed meanwhile. Review it again", "Apply", "", latest)
	case err != nil:
		return err
	case !plan.Applied:
		return v.review("Review the plan", "Apply", "", plan)
	case plan.Flow == nil || len(plan.Flow.Reports) == 0:
		return v.done(link("topologies", r.TopologyName()), "Applied. The report is listed once a worker has started it.")
	}
	return v.done(link("reports", r.TopologyName(), r.Title()), "Applied. The chart fills as the report catches up.")
}
