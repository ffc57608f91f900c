package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"millrace/client"
)

const (
	partsShown    = 12
	versionsShown = 5
)

// choice is one of several links that change what a page shows.
type choice struct {
	Label, Link string
	Chosen      bool
}

var spans = []struct {
	key, label string
	length     time.Duration
}{{"", "Hour", time.Hour}, {"day", "Day", 24 * time.Hour}}

// history returns the readings of the span that is asked for, up to the last report, and links to the other spans.
func (v *visit) history(topology client.Topology) (moments []client.Moment, choices []choice, err error) {
	length := spans[0].length
	for _, span := range spans {
		chosen := span.key == v.field("span")
		if choices = append(choices, choice{span.label, v.here("span", span.key) + "#history", chosen}); chosen {
			length = span.length
		}
	}
	moments, err = v.catalog.History(v.ctx, v.name(), length)
	if len(moments) > 0 && topology.Health != client.Down && topology.ReportedAt.After(moments[len(moments)-1].At) {
		latest := client.Moment{At: topology.ReportedAt, Parts: map[string]client.Reading{}}
		for _, part := range topology.Parts {
			latest.Parts[part.ID] = part.Reading
		}
		moments = append(moments, latest)
	}
	return moments, choices, err
}

// topologyFacts are those of the heading that a topology's pages share.
func (v *visit) topologyFacts(tab string) (client.Topology, facts, error) {
	topology, err := v.catalog.Topology(v.ctx, v.name())
	var dead int64
	for _, part := range topology.Parts {
		dead += part.Dead
	}
	captures := slices.ContainsFunc(topology.Workers, func(w client.Worker) bool { return w.Role == client.CaptureRole })
	return topology, facts{"Topology": topology, "Captures": captures, "Tab": tab, "Dead": dead, "Mine": v.me.Answers(topology.Owner)}, err
}

func (v *visit) topology() error {
	topology, data, err := v.topologyFacts("status")
	if err != nil {
		return err
	}
	// The findings are shown even if the rest cannot be had.
	moments, choices, historyErr := v.history(topology)
	diagnosis, chainErr := v.catalog.Diagnose(v.ctx, topology.Name, true)
	alerts, alertsErr := v.catalog.Alerts(v.ctx, client.AlertQuery{Topology: topology.Name}, client.Paging{Limit: partsShown})
	var versions client.Page[client.Definition]
	var versionsErr error
	if topology.Version > 0 {
		versions, versionsErr = v.catalog.Versions(v.ctx, client.KindTopology, topology.Name, client.Paging{Limit: versionsShown})
	}
	data["Incomplete"] = said(cmp.Or(historyErr, chainErr, alertsErr, versionsErr))

	parts := worstFirst(topology.Parts)
	data["Slowest"], data["MoreParts"] = slowest(parts), ""
	if v.field("parts") != "all" {
		parts = notable(parts)
		if parts = parts[:min(len(parts), partsShown)]; len(parts) < len(topology.Parts) {
			data["MoreParts"] = v.here("parts", "all") + "#parts"
		}
	}
	data["Parts"], data["Graph"] = parts, flowGraph(topology.Name, topology.Flow, topology.Parts)
	tasks := taskRows(topology.Tasks, v.field("tasks") == "all")
	if data["Tasks"], data["MoreTasks"] = tasks, ""; len(tasks) < len(topology.Tasks) {
		data["MoreTasks"] = v.here("tasks", "all") + "#tasks"
	}
	data["Charts"], data["Spans"] = topologyCharts(topology, moments), choices
	data["Chain"], data["Culprit"] = diagnosis.Chain, culprit(diagnosis.Chain)
	data["Alerts"], data["MoreAlerts"], data["Versions"] = v.alertCards(alerts.Items), alerts.Next != "", versions.Items
	return v.show("topology", topology.Name+": "+topology.Health, data)
}

func worstFirst(parts []client.Part) []client.Part {
	return slices.SortedStableFunc(slices.Values(parts), func(a, b client.Part) int { return rank(a.Health) - rank(b.Health) })
}

// notable leaves out the exchange while it is in order, since it has a part for each view and shard.
func notable(parts []client.Part) []client.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p client.Part) bool { return p.Exchange && !troubled(p.Health) })
}

// slowest is the sink or index whose health is worst, and of those the one that lags most.
func slowest(parts []client.Part) (found *client.Part) {
	for i, part := range parts {
		if part.Kind != client.SourceNode && (found == nil || cmp.Or(rank(found.Health)-rank(part.Health), cmp.Compare(part.LagSeconds, found.LagSeconds)) > 0) {
			found = &parts[i]
		}
	}
	return found
}

// culprit is the chain's first unhealthy link, if that is upstream.
func culprit(chain []client.Link) *client.Link {
	for i, link := range chain {
		if link.First && link.Distance < 0 {
			return &chain[i]
		}
	}
	return nil
}

func lagSeconds(r client.Reading) float64 { return r.LagSeconds }
func lagRecords(r client.Reading) float64 { return float64(r.LagRecords) }
func throughput(r client.Reading) float64 { return r.RecordsPerSecond }
func threads(r client.Reading) float64    { return float64(r.Threads) }

func topologyCharts(topology client.Topology, moments []client.Moment) []chart {
	lag := plot{title: "Lag", unit: inSeconds, read: lagSeconds}
	if topology.FreshnessSeconds > 0 {
		lag.limits = []limit{{"freshness", topology.FreshnessSeconds}}
	}
	return drawAll(moments, notable(topology.Parts), lag,
		plot{title: "Records behind", unit: inRecords, read: lagRecords}, plot{title: "Records a second", unit: inRecords, read: throughput})
}

func (v *visit) index() error {
	topology, data, err := v.topologyFacts("")
	if err != nil {
		return err
	}
	name := v.r.PathValue("index")
	at := slices.IndexFunc(topology.Parts, func(p client.Part) bool { return p.Kind == client.IndexNode && p.Name == name })
	if at < 0 {
		return refusal(http.StatusNotFound, "The topology %s reports no index named %s.", topology.Name, name)
	}
	index := topology.Parts[at]
	moments, choices, err := v.history(topology)
	if err != nil {
		return err
	}
	data["Index"], data["Spans"] = index, choices
	data["Findings"] = slices.DeleteFunc(slices.Clone(topology.Findings), func(f client.Finding) bool { return f.Part != "" && f.Part != index.ID })
	data["Charts"] = drawAll(moments, []client.Part{index},
		plot{title: "Records behind", unit: inRecords, read: lagRecords, toLimits: true, limits: []limit{{"threshold", float64(index.LagThreshold)}}},
		plot{title: "Threads", unit: inRecords, read: threads, toLimits: true, stepped: true, limits: []limit{{"most", float64(index.MaxThreads)}}},
		plot{title: "Lag", unit: inSeconds, read: lagSeconds, limits: []limit{{"freshness", index.FreshnessSeconds}}},
		plot{title: "Records a second", unit: inRecords, read: throughput})
	return v.show("index", "Index "+name, data)
}

func (v *visit) versions() error {
	topology, data, err := v.topologyFacts("versions")
	if err != nil {
		return err
	}
	if topology.Version > 0 {
		versions, err := v.catalog.Versions(v.ctx, client.KindTopology, topology.Name, v.paging())
		if err != nil {
			return err
		}
		data["Versions"], data["Pager"] = versions.Items, v.pager(versions.Next)
		if data["Shown"], err = v.catalog.Definition(v.ctx, client.KindTopology, topology.Name, v.number("version")); err != nil {
			return err
		}
	}
	if err := v.addTrials(data, topology.Name); err != nil {
		return err
	}
	return v.show("versions", topology.Name+": definition", data)
}

// rollBack shows the plan, and carries it out once the form comes back with its digest.
func (v *visit) rollBack() error {
	page, version := link("topologies", v.name()), v.number("version")
	plan, err := v.catalog.RollBack(v.ctx, client.KindTopology, v.name(), client.Rollback{Version: version, Consent: v.consent()})
	switch {
	case err != nil:
		return err
	case plan.Applied:
		return v.done(page, "Rolled back to version %d.", version)
	}
	return v.review("Roll "+v.name()+" back to version "+count(version), "Roll back", page, plan)
}

// consent is a dry run, unless the form has the digest of a plan that the user has seen.
func (v *visit) consent() client.Consent {
	return client.Consent{DryRun: v.field("expect") == "", Expect: v.field("expect"), Note: v.field("note")}
}

// review shows a plan, with a button that sends the same form again with consent to it. Without a
// page to cancel to, another button sends it without.
func (v *visit) review(title, verb, cancel string, plan client.Plan) error {
	form := v.r.PostForm
	for _, name := range []string{"expect", "note", "do"} {
		form.Del(name)
	}
	return v.show("review", title, facts{"Plan": plan, "Verb": verb, "Cancel": cancel, "Action": v.r.URL.EscapedPath(), "Form": form})
}
