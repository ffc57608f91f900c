package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"millrace/client"
)

const (
	// reportLines is how many groups a chart draws, and reportGroups how many the table under it has.
	reportLines, reportGroups = 8, 50
	reportAlerts              = 3
	valuesOffered             = 50
	maxSteps                  = 1500
)

const oneDay = 24 * time.Hour

// reportSpans each have the step that they are drawn in unless another is chosen.
var reportSpans = []struct {
	key, label   string
	length, step time.Duration
}{
	{"", "Hour", time.Hour, time.Minute}, {"6h", "6 hours", 6 * time.Hour, time.Minute}, {"1d", "Day", oneDay, 5 * time.Minute},
	{"7d", "Week", 7 * oneDay, time.Hour}, {"30d", "30 days", 30 * oneDay, 6 * time.Hour}, {"400d", "400 days", 400 * oneDay, oneDay},
}

var usualSteps = []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour, oneDay}

// reportLine is one in the list.
type reportLine struct {
	client.LiveReport
	Firing int
}

func (v *visit) reports() error {
	page, err := v.catalog.Reports(v.ctx, v.paging())
	if err != nil {
		return err
	}
	alerts, err := v.catalog.Alerts(v.ctx, client.AlertQuery{}, client.Paging{Limit: 1000})
	if err != nil {
		return err
	}
	var lines []reportLine
	for _, report := range page.Items {
		lines = append(lines, reportLine{report, len(alertsOf(report, alerts.Items))})
	}
	return v.show("reports", "Reports", facts{"Reports": lines, "Pager": v.pager(page.Next)})
}

func alertsOf(report client.LiveReport, alerts []client.Alert) []client.Alert {
	return slices.DeleteFunc(slices.Clone(alerts), func(a client.Alert) bool {
		name, found := a.Report()
		return !found || name != report.Name || a.Topology != report.Topology
	})
}

// viewing is what a report's address asks for.
type viewing struct {
	client.LiveReport
	Measure     client.ReportMeasure
	By, Filters []string
	// To is zero while the page follows the present.
	To           time.Time
	Length, Step time.Duration
}

func (v *visit) viewing(report client.LiveReport) viewing {
	w := viewing{LiveReport: report, Measure: report.Measures[0], Length: reportSpans[0].length, Step: reportSpans[0].step}
	if at := slices.IndexFunc(report.Measures, func(m client.ReportMeasure) bool { return m.Name == v.field("measure") }); at >= 0 {
		w.Measure = report.Measures[at]
	}
	given := func(name string) []string {
		return slices.DeleteFunc(slices.Clone(v.r.Form[name]), func(text string) bool { return text == "" })
	}
	w.By, w.Filters = given("by"), slices.Compact(slices.Sorted(slices.Values(given("filter"))))
	for _, span := range reportSpans {
		if span.key == v.field("span") {
			w.Length, w.Step = span.length, span.step
		}
	}
	if step := time.Duration(v.number("step")) * time.Minute; w.suits(step) {
		w.Step = step
	}
	if seconds := v.number("to"); seconds > 0 {
		w.To = time.Unix(int64(seconds), 0)
	}
	return w
}

func (w viewing) suits(step time.Duration) bool {
	return step > 0 && step <= w.Length/2 && w.Length/step <= maxSteps
}

func (w viewing) query() client.ReportQuery {
	end := cmp.Or(w.To, time.Now())
	return client.ReportQuery{
		From: fmt.Sprint(end.Add(-w.Length).Unix()), To: fmt.Sprint(end.Unix()), Step: fmt.Sprintf("%dm", w.Step/time.Minute),
		Filters: w.Filters, GroupBy: w.By, Measures: []string{w.Measure.Name}, Limit: reportLines,
	}
}

func (v *visit) report() error {
	report, err := v.catalog.LiveReport(v.ctx, v.name(), v.r.PathValue("report"))
	if err != nil {
		return err
	}
	alerts, err := v.catalog.Alerts(v.ctx, client.AlertQuery{Topology: report.Topology}, client.Paging{Limit: 200})
	if err != nil {
		return err
	}
	w, firing := v.viewing(report), alertsOf(report, alerts.Items)
	shown := min(len(firing), reportAlerts)
	data := facts{
		"Report": w, "Alerts": v.alertCards(firing[:shown]), "MoreAlerts": len(firing) - shown, "Thresholds": thresholdLines(report),
		"Span": v.field("span"), "Steps": w.stepChoices(), "Chips": v.chips(w), "Chart": nil, "Menus": nil, "Totals": nil,
	}
	v.offerRanges(w, data)
	// The definition is for everyone, also while its rows are not to be had.
	data["Failure"] = said(v.readReport(w, data))
	return v.show("report", report.Name, data)
}

func (v *visit) readReport(w viewing, data facts) error {
	q := w.query()
	series, err := v.catalog.ReportData(v.ctx, w.Topology, w.Name, q)
	if err != nil {
		return err
	}
	q.From, q.To = fmt.Sprint(min(series.From.Unix(), series.To.Unix()-1)), fmt.Sprint(series.To.Unix())
	q.Step, q.Limit = "total", reportGroups
	for _, m := range w.Measures {
		q.Measures = append(q.Measures, m.Name)
	}
	totals, err := v.catalog.ReportData(v.ctx, w.Topology, w.Name, q)
	if err != nil {
		return err
	}
	data["Chart"], data["Totals"] = w.draw(series), v.totalsOf(w, totals, series)
	var menus []valueMenu
	for _, dimension := range w.Dimensions {
		values, err := v.catalog.ReportValues(v.ctx, w.Topology, w.Name, dimension.Name, client.ReportQuery{From: q.From, To: q.To, Limit: valuesOffered})
		if err != nil {
			return err
		}
		menus = append(menus, w.menuOf(dimension.Name, values))
	}
	data["Menus"] = menus
	return nil
}

// offerRanges links to each span that the retention reaches into, and to the ranges before and after.
func (v *visit) offerRanges(w viewing, data facts) {
	var spans []choice
	for i, span := range reportSpans {
		if i == 0 || reportSpans[i-1].length.Seconds() < w.RetentionSeconds {
			spans = append(spans, choice{span.label, v.withQuery(func(query url.Values) {
				query.Del("step")
				if query.Set("span", span.key); span.key == "" {
					query.Del("span")
				}
			}), span.length == w.Length})
		}
	}
	end := cmp.Or(w.To, time.Now())
	data["Spans"], data["Earlier"], data["Later"], data["Now"] = spans, "", "", v.here("to", "")
	if earlier := end.Add(-w.Length).Truncate(time.Minute); time.Since(earlier).Seconds() < w.RetentionSeconds {
		data["Earlier"] = v.here("to", fmt.Sprint(earlier.Unix()))
	}
	if later := end.Add(w.Length); time.Since(later) > w.Step {
		data["Later"] = v.here("to", fmt.Sprint(later.Unix()))
	}
}

// withQuery is this page's address after a change to its parameters.
func (v *visit) withQuery(change func(url.Values)) string {
	query := v.r.URL.Query()
	if change(query); len(query) == 0 {
		return v.r.URL.EscapedPath()
	}
	return v.r.URL.EscapedPath() + "?" + query.Encode()
}

// stepChoices has each one's minutes as its Link.
func (w viewing) stepChoices() (choices []choice) {
	for _, step := range slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(usualSteps), w.Step)))) {
		if w.suits(step) {
			choices = append(choices, choice{duration(step.Seconds()), strconv.Itoa(int(step / time.Minute)), step == w.Step})
		}
	}
	return choices
}
