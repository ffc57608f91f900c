package console

import (
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/client"
)

const secondsInDay = 24 * 60 * 60

// pricedTypes are those of the connections that sinks write to.
var pricedTypes = []string{"iceberg", "redis", "kafka", "elasticsearch", "hbase"}

func (v *visit) retirements() error {
	tab := v.field("show")
	savings, err := v.catalog.Savings(v.ctx)
	if err != nil {
		return err
	}
	data := facts{"Tab": tab, "Savings": savings, "Types": pricedTypes, "Pager": pager{}}
	switch tab {
	case "savings":
	case "logs":
		data["Sight"], err = v.catalog.Sight(v.ctx)
	default:
		var listed client.Page[client.Retirement]
		listed, err = v.catalog.Retirements(v.ctx, client.RetirementQuery{Pending: tab != "all"}, v.paging())
		data["Retirements"], data["Pager"] = listed.Items, v.pager(listed.Next)
	}
	if err != nil {
		return err
	}
	return v.show("retirements", "Retirements", data)
}

func retirementLink(id int64) string { return link("retirements", strconv.FormatInt(id, 10)) }

func (v *visit) retirement() error {
	id, err := v.id()
	if err != nil {
		return err
	}
	r, err := v.catalog.Retirement(v.ctx, id)
	if err != nil {
		return err
	}
	isOpen := r.State == client.Waiting || r.State == client.Held || r.State == client.Deleting && r.Obstacles != nil
	return v.show("retirement", "Retirement "+count(id), facts{"Retirement": r, "Mine": isOpen && v.me.Answers(r.Team)})
}

// mostRetired is as many datasets as one plan takes.
const mostRetired = 500

// toRetire names the datasets that a form has, or whose findings it has: those of a rule, or the ticked ones.
func (v *visit) toRetire() (names []string, err error) {
	var found client.Page[client.RuleFinding]
	var ticked []int64
	if rule := v.field("found-by"); rule != "" {
		found, err = v.catalog.Findings(v.ctx, client.FindingQuery{Rule: rule, Team: v.field("team"), State: client.FindingOpen}, client.Paging{Limit: mostRetired})
	} else if names = v.r.Form["dataset"]; names == nil {
		ticked, err = v.tickedFindings()
	}
	for i := 0; i < len(ticked) && err == nil; i++ {
		found.Items = append(found.Items, client.RuleFinding{})
		found.Items[i], err = v.catalog.Finding(v.ctx, ticked[i])
	}
	for _, finding := range found.Items {
		if finding.Kind == client.KindDataset {
			names = append(names, finding.Resource)
		}
	}
	if err == nil && names == nil {
		err = refusal(http.StatusBadRequest, "Only datasets are retired, and none of those findings is of one.")
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// retire shows the plan for the form's datasets, or carries out the one that the form expects.
func (v *visit) retire() error {
	names, err := v.toRetire()
	if err != nil {
		return err
	}
	expect := v.r.PostForm.Get("expect")
	asked := client.Retiring{
		Datasets: names, GraceSeconds: int64(v.number("days")) * secondsInDay, Force: v.field("force") != "",
		Consent: client.Consent{DryRun: expect == "", Expect: expect, Note: v.field("note")},
	}
	plan, err := v.catalog.Retire(v.ctx, asked)
	switch {
	case err != nil:
		return err
	case plan.Applied && len(plan.Retirements) == 1:
		return v.done(retirementLink(plan.Retirements[0].ID), "Retired. It can be restored until its data is deleted.")
	case plan.Applied:
		return v.done(link("retirements"), "Retired. Each can be restored until its data is deleted.")
	}
	var going int
	for _, r := range plan.Retirements {
		going += len(r.Datasets)
	}
	title := "Retire " + plural(len(names), "dataset", "datasets")
	if len(names) == 1 {
		title = "Retire " + names[0]
	}
	days := v.field("days")
	if len(plan.Retirements) > 0 {
		days = count(int(plan.Retirements[0].DeleteAt.Sub(plan.Retirements[0].At) / (secondsInDay * time.Second)))
	}
	return v.show("retire", title, facts{
		"Plan": plan, "Names": url.Values{"dataset": names}, "Days": days, "Force": asked.Force, "Going": going,
		"Forcible": asked.Force || slices.ContainsFunc(plan.Refused, func(r client.Refusal) bool { return r.Forcible }),
	})
}

func (v *visit) restore() error {
	id, err := v.id()
	if err != nil {
		return err
	}
	expect := v.field("expect")
	plan, err := v.catalog.Restore(v.ctx, id, client.Consent{DryRun: expect == "", Expect: expect, Note: v.field("note")})
	if err == nil && !plan.Applied && len(plan.Steps) == 0 {
		// With no topology to change there is nothing to review.
		plan, err = v.catalog.Restore(v.ctx, id, client.Consent{Expect: plan.Digest})
	}
	switch {
	case err != nil:
		return err
	case plan.Applied:
		return v.done(retirementLink(id), "Restored.")
	}
	return v.show("review", "Restore retirement "+count(id), facts{
		"Plan": client.Plan{Steps: plan.Steps, Warnings: plan.Warnings, Digest: plan.Digest}, "Action": retirementLink(id) + "/restore",
		"Form": url.Values{}, "Verb": "Restore", "Cancel": retirementLink(id),
	})
}

func (v *visit) confirmRetirement() error {
	id, err := v.id()
	if err == nil {
		_, err = v.catalog.ConfirmRetirement(v.ctx, id)
	}
	if err != nil {
		return err
	}
	return v.done(retirementLink(id), "Confirmed. The reads and writes so far no longer hold it.")
}

func (v *visit) setPrices() error {
	prices := client.Prices{Currency: strings.ToUpper(v.field("currency")), GiBMonth: map[string]float64{}}
	for _, name := range append([]string{"core"}, pricedTypes...) {
		switch price, err := strconv.ParseFloat(v.field(name), 64); {
		case v.field(name) == "":
		case err != nil || math.IsNaN(price) || math.IsInf(price, 0):
			return refusal(http.StatusBadRequest, "Write each price as a number, such as 0.023.")
		case name == "core":
			prices.CoreHour = price
		default:
			prices.GiBMonth[name] = price
		}
	}
	if _, err := v.catalog.SetPrices(v.ctx, prices); err != nil {
		return err
	}
	return v.done(link("retirements")+"?show=savings", "Saved the prices.")
}

// storageRules are those whose verdicts a dataset's usage shows.
var storageRules = []string{"idle-table", "orphan-table", "small-files"}

func (v *visit) usage() error {
	return v.datasetPage("usage", func(dataset client.Dataset, data facts) error {
		data["Retention"] = float64(data["Usage"].(client.Usage).Storage.RetentionSeconds)
		if data["Verdicts"] = nil; dataset.Gone {
			return nil
		}
		check, err := v.catalog.Check(v.ctx, client.KindDataset, dataset.Name, false)
		data["Verdicts"] = slices.DeleteFunc(check.Verdicts, func(verdict client.Verdict) bool {
			return verdict.Result == client.Passed || !slices.Contains(storageRules, verdict.Rule)
		})
		return err
	})
}
