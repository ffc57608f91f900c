package console

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/client"
)

// spellValue is a dimension's, for people.
func spellValue(value *string) string {
	switch {
	case value == nil:
		return "NULL"
	case *value == "":
		return "(empty)"
	}
	return *value
}

func filterFor(dimension string, value *string) string {
	if value == nil {
		return dimension + " is null"
	}
	return dimension + "=" + *value
}

// spellMeasure keeps every digit of a count or an exact sum, and of anything else about four.
func spellMeasure(kind string, number *json.Number) string {
	if number == nil {
		return "none"
	}
	text := number.String()
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if float, _ := number.Float64(); kind == client.RatioMeasure || len(fraction) > 8 || strings.Contains(text, "e") {
		text = significant(float, 4)
		whole, fraction, _ = strings.Cut(strings.TrimPrefix(text, "-"), ".")
	}
	for at := len(whole) - 3; at > 0; at -= 3 {
		whole = whole[:at] + "," + whole[at:]
	}
	return strings.TrimSuffix(text[:strings.IndexAny(text, "0123456789")]+whole+"."+fraction, ".")
}

// significant rounds the fraction of a number to so many digits in all.
func significant(n float64, digits int) string {
	if n == 0 {
		return "0"
	}
	decimals := min(max(digits-1-int(math.Floor(math.Log10(math.Abs(n)))), 0), 20)
	text := strconv.FormatFloat(n, 'f', decimals, 64)
	if decimals > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// valueMenu offers a dimension's commonest values.
type valueMenu struct {
	Dimension    string
	Values       []valueChoice
	Chosen, More int
}

type valueChoice struct {
	Label, Filter string
	Count         int64
	Chosen        bool
}

func (w viewing) menuOf(dimension string, found client.ReportValues) valueMenu {
	menu := valueMenu{Dimension: dimension, More: found.More}
	for _, value := range found.Values {
		filter := filterFor(dimension, value.Value)
		menu.Values = append(menu.Values, valueChoice{spellValue(value.Value), filter, value.Count, slices.Contains(w.Filters, filter)})
	}
	// One that is in force stays in the form, however rare its value.
	for _, filter := range w.Filters {
		rest, found := strings.CutPrefix(filter, dimension)
		if !found || strings.IndexAny(rest, "=!~ ") != 0 {
			continue
		}
		if menu.Chosen++; !slices.ContainsFunc(menu.Values, func(c valueChoice) bool { return c.Filter == filter }) {
			menu.Values = append(menu.Values, valueChoice{Label: strings.TrimPrefix(rest, "="), Filter: filter, Chosen: true})
		}
	}
	return menu
}

// chips has each filter in force, with a link that takes it away.
func (v *visit) chips(w viewing) (chips []choice) {
	for _, filter := range w.Filters {
		chips = append(chips, choice{Label: filter, Link: v.withQuery(func(query url.Values) {
			query["filter"] = slices.DeleteFunc(query["filter"], func(other string) bool { return other == filter })
		})})
	}
	return chips
}

// reportTotals are over the chart's range.
type reportTotals struct {
	Tiles  []tile
	Groups []groupLine
	More   int
	// Since is set where some measure's history begins later than the chart's.
	Since time.Time
	Late  int64
}

type tile struct {
	client.ReportMeasure
	Value, Link string
	Chosen      bool
}

// groupLine's Link narrows the page to it.
type groupLine struct {
	Label, Link string
	Values      []string
}

func groupLabel(row client.ReportRow, by []string) string {
	var values []string
	for _, name := range by {
		values = append(values, spellValue(row.Group[name]))
	}
	return strings.Join(values, " · ")
}

func (v *visit) totalsOf(w viewing, totals, series client.ReportData) *reportTotals {
	all := &reportTotals{More: totals.MoreGroups, Late: totals.Late}
	if totals.From.After(series.From) {
		all.Since = totals.From
	}
	for _, m := range w.Measures {
		all.Tiles = append(all.Tiles, tile{m, spellMeasure(m.Kind, totals.Total.Values[m.Name]), v.here("measure", m.Name), m.Name == w.Measure.Name})
	}
	for _, group := range totals.Groups {
		line := groupLine{Label: groupLabel(group, totals.GroupBy), Link: v.withQuery(func(query url.Values) {
			query.Del("by")
			for _, name := range totals.GroupBy {
				others := slices.DeleteFunc(query["filter"], func(filter string) bool { return strings.HasPrefix(filter, name+"=") || filter == filterFor(name, nil) })
				query["filter"] = append(others, filterFor(name, group.Group[name]))
			}
		})}
		for _, m := range w.Measures {
			line.Values = append(line.Values, spellMeasure(m.Kind, group.Values[m.Name]))
		}
		all.Groups = append(all.Groups, line)
	}
	return all
}

// thresholdLine describes an alert. Its Link draws just what the alert judges.
type thresholdLine struct{ Name, Rule, Link string }

func thresholdLines(report client.LiveReport) (lines []thresholdLine) {
	for _, t := range report.Thresholds {
		var sides []string
		for _, b := range boundsOf(t) {
			sides = append(sides, b.name+" "+significant(b.value, 12))
		}
		rule := fmt.Sprintf("%s %s over %s", t.Measure, strings.Join(sides, " or "), duration(t.OverSeconds))
		if len(t.ForEach) > 0 {
			rule += ", for each " + strings.Join(t.ForEach, " and ")
		}
		if len(t.Filters) > 0 {
			rule += ", where " + strings.Join(t.Filters, ", ")
		}
		query := url.Values{"measure": {t.Measure}, "filter": t.Filters, "by": t.ForEach, "step": {fmt.Sprint(int(t.OverSeconds / 60))}}
		for _, span := range reportSpans {
			if query.Set("span", span.key); span.length.Seconds() >= 6*t.OverSeconds {
				break
			}
		}
		lines = append(lines, thresholdLine{t.Name, rule, link("reports", report.Topology, report.Name) + "?" + query.Encode()})
	}
	return lines
}

func boundsOf(t client.ReportThreshold) (bounds []limit) {
	if t.Above != nil {
		bounds = append(bounds, limit{"above", *t.Above})
	}
	if t.Below != nil {
		bounds = append(bounds, limit{"below", *t.Below})
	}
	return bounds
}

// reportOfAlert is the page of the report that an alert is of, or empty.
func reportOfAlert(a client.Alert) string {
	if name, found := a.Report(); found {
		return link("reports", a.Topology, name)
	}
	return ""
}
