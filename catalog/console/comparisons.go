package console

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"millrace/client"
	"millrace/internal/web"
)

const trialsShown = 5

// addTrials gives a page the latest canaries and comparisons of a topology.
func (v *visit) addTrials(data facts, topology string) error {
	canaries, err := v.catalog.Canaries(v.ctx, topology, client.Paging{Limit: trialsShown})
	comparisons, more := v.catalog.Comparisons(v.ctx, topology, client.Paging{Limit: trialsShown})
	data["Canaries"], data["Comparisons"] = canaries.Items, comparisons.Items
	return cmp.Or(err, more)
}

func (v *visit) comparisons() error {
	topology := v.field("topology")
	canaries, err := v.catalog.Canaries(v.ctx, topology, client.Paging{Limit: 2 * trialsShown})
	comparisons, more := v.catalog.Comparisons(v.ctx, topology, v.paging())
	if err := cmp.Or(err, more); err != nil {
		return err
	}
	return v.show("comparisons", "Comparisons", facts{"Of": topology, "Canaries": canaries.Items, "Comparisons": comparisons.Items, "Pager": v.pager(comparisons.Next)})
}

func (v *visit) comparison() error {
	id, err := v.id()
	if err != nil {
		return err
	}
	made, err := v.catalog.Comparison(v.ctx, id)
	if err != nil {
		return err
	}
	return v.show("comparison", "Comparison "+count(id), facts{"Made": made, "Fresh": false, "Text": ""})
}

// comparisonForm is filled in from its address. With edit, it has that topology's text to change.
func (v *visit) comparisonForm() error {
	if name := v.field("edit"); name != "" {
		current, err := v.catalog.Definition(v.ctx, client.KindTopology, name, 0)
		if err != nil {
			return err
		}
		v.r.Form.Set("a", name)
		v.r.Form.Set("text", current.Text)
	}
	return v.showComparisonForm(http.StatusOK, nil)
}

func (v *visit) showComparisonForm(status int, failure error) error {
	return v.render(status, "comparison-form", "Compare", facts{"Form": v.r.Form, "Failure": said(failure)})
}

func (v *visit) commaList(field string) (names []string) {
	for name := range strings.SplitSeq(v.field(field), ",") {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// compare answers with the result itself, since its rows are not stored.
func (v *visit) compare() error {
	if v.field("do") == "edit" {
		return v.showComparisonForm(http.StatusOK, nil)
	}
	request := client.ComparisonRequest{Pair: client.Pair{A: v.field("a"), B: v.field("b"), Key: v.commaList("key"), Ignore: v.commaList("ignore"), Skip: v.commaList("skip")}}
	if v.field("text") != "" {
		request.B, request.Text = "a draft", v.text("text")
	}
	made, err := v.catalog.Compare(v.ctx, request)
	if status := cmp.Or(web.StatusOf(err), http.StatusInternalServerError); err != nil && status != http.StatusUnauthorized {
		return v.showComparisonForm(status, err)
	} else if err != nil {
		return err
	}
	return v.show("comparison", "Comparison "+count(made.ID), facts{"Made": made, "Fresh": true, "Text": request.Text})
}

// applyCanary shows the plan, and carries it out once the form comes back with its digest.
func (v *visit) applyCanary() error {
	watch, _ := time.ParseDuration(v.field("watch")) // Zero is the default.
	answer, err := v.catalog.ApplyCanary(v.ctx, client.CanaryRequest{
		Application: client.Application{Text: v.text("text"), Consent: v.consent()}, Comparison: int64(v.number("comparison")), WatchSeconds: watch.Seconds(),
	})
	switch c := answer.Canary; {
	case err != nil:
		return err
	case c != nil:
		return v.done(link("topologies", c.Topology, "versions"), "Version %d is applied, and on probation.", c.Version)
	}
	return v.review("Apply as a canary", "Apply", link("comparisons"), answer.Plan)
}
