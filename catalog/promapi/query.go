package promapi

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"millrace/client"
	"millrace/internal/rollup"
)

type result struct {
	Type   string `json:"resultType"`
	Result any    `json:"result"`
}

// sample is a Unix time and a number's text.
type sample [2]any

type series struct {
	Metric map[string]string `json:"metric"`
	Value  *sample           `json:"value,omitempty"`
	Values []sample          `json:"values,omitempty"`
}

// labelsOf leaves NULL out, as Prometheus has no such value.
func labelsOf(metric string, row client.ReportRow) map[string]string {
	labels := map[string]string{nameLabel: metric}
	for name, value := range row.Group {
		if value != nil {
			labels[name] = *value
		}
	}
	return labels
}

func groupsOf(data client.ReportData) []client.ReportRow {
	if len(data.GroupBy) == 0 {
		return []client.ReportRow{data.Total}
	}
	return data.Groups
}

func (q *request) ask(m metric, question client.ReportQuery) (client.ReportData, error) {
	question.Limit = maxSeries
	data, err := q.reports.Data(m.report, question)
	if data.MoreGroups > 0 {
		q.warnings = append(q.warnings, fmt.Sprintf("%d more series of %s are left out; narrow it, or use sum by", data.MoreGroups, m.name))
	}
	return data, err
}

// question reads the request's query. Only complete minutes are asked for, as a dip in an open one would be taken for real.
func (q *request) question() (m metric, question client.ReportQuery, over time.Duration, err error) {
	parsed, err := parse(q.Form.Get("query"))
	if err == nil {
		m, err = q.metric(parsed.metric)
	}
	if question = (client.ReportQuery{Filters: parsed.filters, GroupBy: parsed.by, Measures: []string{m.measure.Name}, Complete: true}); !parsed.summed {
		question.GroupBy = m.dimensions()
	}
	return m, question, parsed.over, err
}

func (q *request) time(name string) (time.Time, error) {
	text := q.Form.Get(name)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds < 1e11 {
		return time.UnixMilli(int64(math.Round(1000 * seconds))), nil
	}
	if text == "" && name == "time" {
		return time.Now(), nil
	}
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		return at, badData("%s must be seconds since 1970, or a time in RFC 3339", name)
	}
	return at, nil
}

func spell(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// instant gives the last complete minute, or with a range the roll-up of that.
func (q *request) instant() (result, error) {
	at, err := q.time("time")
	if err != nil {
		return result{}, err
	}
	now := float64(at.UnixMilli()) / 1000
	// Grafana tests a data source with this.
	if q.Form.Get("query") == "1+1" {
		return result{"scalar", sample{now, "2"}}, nil
	}
	m, question, over, err := q.question()
	if err != nil {
		return result{}, err
	}
	upTo := func(end time.Time) (client.ReportData, error) {
		question.From, question.To, question.Step = spell(end.Add(-cmp.Or(over, time.Minute))), spell(end), "total"
		return q.ask(m, question)
	}
	end := at.Truncate(time.Minute)
	data, err := upTo(end)
	if err == nil && data.CompleteUntil.Before(end) && !data.CompleteUntil.IsZero() {
		data, err = upTo(data.CompleteUntil)
	}
	found := []series{}
	for _, group := range groupsOf(data) {
		if value := group.Values[m.measure.Name]; value != nil && data.From.Before(data.To) {
			found = append(found, series{Metric: labelsOf(m.name, group), Value: &sample{now, value.String()}})
		}
	}
	return result{"vector", found}, err
}

// overRange gives each step's roll-up at the step's start.
func (q *request) overRange() (result, error) {
	m, question, step, err := q.question()
	start, startErr := q.time("start")
	end, endErr := q.time("end")
	if err := cmp.Or(err, startErr, endErr); err != nil {
		return result{}, err
	}
	if step == 0 {
		text := q.Form.Get("step")
		if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds < 1e9 {
			step = time.Duration(seconds * float64(time.Second))
		} else if length, ok := rollup.ParseLength(text); ok {
			step = length
		}
	}
	if step <= 0 {
		return result{}, badData("step must be seconds, or a duration such as 5m")
	}
	question.From, question.To, question.Step = spell(start), spell(end.Add(time.Second)), fmt.Sprintf("%dm", (step+time.Minute-1)/time.Minute)
	data, err := q.ask(m, question)
	found, places := []series{}, map[string]int{}
	for _, row := range data.Rows {
		value := row.Values[m.measure.Name]
		if value == nil {
			continue
		}
		labels := labelsOf(m.name, row)
		key := fmt.Sprintf("%q", labels)
		if _, known := places[key]; !known {
			places[key], found = len(found), append(found, series{Metric: labels})
		}
		found[places[key]].Values = append(found[places[key]].Values, sample{row.Time.Unix(), value.String()})
	}
	return result{"matrix", found}, err
}
