package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"millrace/client"
)

// reportChart is one measure by time. Each line's last value is its total, which the legend shows until a point is picked.
type reportChart struct {
	chart
	// Labels has each point's time, for the page's script.
	Labels string
	// Open is the percentage of the width from which minutes are not complete, or 100.
	Open float64
	// Empty says that the range has no minutes, as those before Begins.
	Empty  bool
	Begins time.Time
}

func (c reportChart) OpenWidth() float64 { return 100 - c.Open }

// axis maps values to percentages from the top, and times to percentages from the left.
type axis struct {
	low, high  float64
	start, end time.Time
}

func (a axis) y(value float64) float64 { return math.Round(1000*(a.high-value)/(a.high-a.low)) / 10 }

func (a axis) x(at time.Time) float64 {
	return math.Round(10000*float64(at.Sub(a.start))/float64(a.end.Sub(a.start))) / 100
}

func (w viewing) draw(data client.ReportData) *reportChart {
	c := &reportChart{Open: 100, Empty: !data.From.Before(data.To), Begins: data.From}
	c.Title, c.Note = w.Measure.Name+" in each "+strings.TrimPrefix(duration(w.Step.Seconds()), "1 "), "totals of the range"
	c.Title = strings.NewReplacer("each min", "each minute", "each h", "each hour", "each d", "each day").Replace(c.Title)
	groups := data.Groups
	if len(data.GroupBy) == 0 {
		groups = []client.ReportRow{data.Total}
	} else if c.Title += ", by " + strings.Join(data.GroupBy, " and "); data.MoreGroups > 0 {
		c.Note = fmt.Sprintf("totals of the highest %d of %s", len(groups), count(len(groups)+data.MoreGroups))
	}
	times, open := stepsOf(data)
	// The last step's start is at the right edge, and what is before the history stays blank.
	a := axis{start: data.To.Add(-w.Length - w.Step), end: data.To.Add(-w.Step)}
	if len(times) > 0 && times[0].Before(a.start) {
		a.start = times[0]
	}
	for _, row := range data.Rows {
		if number := row.Values[w.Measure.Name]; number != nil {
			value, _ := number.Float64()
			a.low, a.high = min(a.low, value), max(a.high, value)
		}
	}
	w.scale(c, &a)
	var places, labels []string
	for i, at := range times {
		places, labels = append(places, fmt.Sprintf("%.4f", a.x(at)/100)), append(labels, at.Format("Mon 2 Jan 15:04 MST"))
		if i >= open {
			labels[i] += ", still open"
		}
	}
	if c.Places, c.Labels, c.Times = strings.Join(places, "|"), strings.Join(labels, "|"), w.ticks(a); open < len(times) {
		c.Open = max(a.x(times[open].Add(-w.Step)), 0)
	}
	for _, group := range groups {
		c.Lines = append(c.Lines, w.trace(data, group, times, a))
	}
	return c
}

// stepsOf returns the start of each, and the index of the first that is open.
func stepsOf(data client.ReportData) (times []time.Time, open int) {
	for _, row := range data.Rows {
		if len(times) == 0 || !row.Time.Equal(times[len(times)-1]) {
			if times = append(times, row.Time); !row.Open {
				open = len(times)
			}
		}
	}
	return times, open
}

// limits returns the measure's thresholds as they are for one step. Of a distinct count that can be told only for the alert's own length.
func (w viewing) limits() (limits []limit) {
	for _, t := range w.Thresholds {
		share := w.Step.Seconds() / t.OverSeconds
		if t.Measure != w.Measure.Name || w.Measure.Kind == client.DistinctMeasure && share != 1 {
			continue
		}
		if w.Measure.Kind == client.RatioMeasure {
			share = 1
		}
		for _, b := range boundsOf(t) {
			label := fmt.Sprintf("%s: %s %s over %s", t.Name, b.name, significant(b.value, 12), duration(t.OverSeconds))
			if len(t.Filters) > 0 {
				label += ", where " + shorten(strings.Join(t.Filters, ", "), 40)
			}
			limits = append(limits, limit{label, b.value * share})
		}
	}
	return limits
}

// scale widens the axis to round numbers, and to the thresholds that would not flatten the lines.
func (w viewing) scale(c *reportChart, a *axis) {
	reach, limits := 10*max(a.high, -a.low), w.limits()
	limits = slices.DeleteFunc(limits, func(l limit) bool { return reach > 0 && math.Abs(l.value) > reach })
	for _, l := range limits {
		a.low, a.high = min(a.low, 1.05*l.value), max(a.high, 1.05*l.value)
	}
	if a.low < 0 {
		a.low = -roundUp(-a.low)
	}
	if a.high > 0 {
		a.high = roundUp(a.high)
	}
	if isCount := w.Measure.Kind == client.CountMeasure || w.Measure.Kind == client.DistinctMeasure; isCount || a.high == a.low {
		a.high = max(a.high, 2)
	}
	for _, level := range slices.Compact([]float64{a.high, a.high / 2, 0, a.low}) {
		label := significant(level, 2)
		if size := math.Abs(level); size >= 1000 {
			label = label[:strings.IndexAny(label, "123456789")] + figure(size)
		}
		if level != a.high/2 || a.low == 0 || level == 0 {
			c.Grid = append(c.Grid, mark{a.y(level), label})
		}
	}
	for _, l := range limits {
		c.Limits = append(c.Limits, mark{a.y(l.value), l.name})
	}
}

// ticks marks a few round times on the topology's clock.
func (w viewing) ticks(a axis) (marks []mark) {
	every, layout := 90*oneDay, "2 Jan"
	for _, length := range []time.Duration{7 * oneDay, 2 * oneDay, 6 * time.Hour, 2 * time.Hour, 15 * time.Minute} {
		if w.Length/length <= 5 {
			every = length
		}
	}
	if every < oneDay {
		layout = "15:04"
	}
	_, offset := a.end.Zone()
	shift := time.Duration(offset) * time.Second
	for at := a.end.Add(shift).Truncate(every).Add(-shift); at.After(a.start); at = at.Add(-every) {
		marks = append(marks, mark{a.x(at), at.Format(layout)})
	}
	return marks
}

func (w viewing) trace(data client.ReportData, group client.ReportRow, times []time.Time, a axis) line {
	traced := line{Name: groupLabel(group, data.GroupBy), Now: spellMeasure(w.Measure.Kind, group.Values[w.Measure.Name])}
	own := map[int64]client.ReportRow{}
	for _, row := range data.Rows {
		same := func(name string) bool { return filterFor(name, row.Group[name]) == filterFor(name, group.Group[name]) }
		if !slices.ContainsFunc(data.GroupBy, func(name string) bool { return !same(name) }) {
			own[row.Time.Unix()] = row
		}
	}
	var path strings.Builder
	var values []string
	joined := false
	for _, at := range times {
		number := own[at.Unix()].Values[w.Measure.Name]
		if values = append(values, spellMeasure(w.Measure.Kind, number)); number == nil {
			joined = false
			continue
		}
		value, _ := number.Float64()
		format := "M%.1f %.1fh0"
		if joined {
			format = "L%.1f %.1f"
		}
		fmt.Fprintf(&path, format, a.x(at)*plotWidth/100, a.y(value))
		joined = true
	}
	if traced.Path, traced.Values = path.String(), strings.Join(append(values, traced.Now), "|"); len(data.GroupBy) == 0 {
		traced.Name = w.Measure.Name
	}
	return traced
}
