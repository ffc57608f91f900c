// Package promapi serves reports through the part of Prometheus's HTTP API that Grafana's built-in data source uses.
// Each measure is a metric, and each dimension a label.
package promapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// Prefix is the path of the data source.
const Prefix = "/prometheus/"

const (
	nameLabel    = "__name__"
	maxFormBytes = 1 << 20
	maxSeries    = 1000
	maxSelectors = 20
)

// Reports are those of a catalog, as the caller may read them.
type Reports interface {
	List() ([]client.LiveReport, error)
	Data(client.LiveReport, client.ReportQuery) (client.ReportData, error)
}

type answer struct {
	Status    string   `json:"status"`
	Data      any      `json:"data,omitempty"`
	ErrorType string   `json:"errorType,omitempty"`
	Error     string   `json:"error,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

// request is one that is being answered.
type request struct {
	*http.Request
	reports  Reports
	metrics  []metric
	warnings []string
}

type metric struct {
	name    string
	report  client.LiveReport
	measure client.ReportMeasure
}

func badData(format string, args ...any) error {
	return web.Problemf(http.StatusBadRequest, format, args...)
}

// Serve answers a request under Prefix, or returns why not.
func Serve(w http.ResponseWriter, r *http.Request, reports Reports) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		return badData("the parameters cannot be read: %v", err)
	}
	listed, err := reports.List()
	if err != nil {
		return err
	}
	q := &request{Request: r, reports: reports}
	for _, report := range listed {
		for _, measure := range report.Measures {
			q.metrics = append(q.metrics, metric{report.Metric(measure.Name), report, measure})
		}
	}
	data, err := q.answer(strings.TrimPrefix(r.URL.Path, Prefix+"api/v1/"))
	if err == nil {
		web.SendJSON(w, answer{Status: "success", Data: data, Warnings: q.warnings})
	}
	return err
}

// Refuse sends a problem in the form that Prometheus's clients show.
func Refuse(w http.ResponseWriter, problem *web.Problem) {
	kind := "bad_data"
	if problem.Status >= http.StatusInternalServerError {
		kind = "unavailable"
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(answer{Status: "error", ErrorType: kind, Error: problem.Detail}) // The caller may have left.
}

func (q *request) answer(path string) (any, error) {
	if label, found := strings.CutSuffix(strings.TrimPrefix(path, "label/"), "/values"); found {
		return q.labelValues(label)
	}
	switch path {
	case "query":
		return q.instant()
	case "query_range":
		return q.overRange()
	case "labels":
		return q.labels()
	case "series":
		return q.series()
	case "metadata":
		described := map[string][]map[string]string{}
		for _, m := range q.metrics {
			described[m.name] = []map[string]string{{"type": "gauge", "help": m.measure.Definition + " of " + m.report.From, "unit": ""}}
		}
		return described, nil
	case "query_exemplars":
		return []any{}, nil
	case "rules":
		return map[string][]any{"groups": {}}, nil
	}
	return nil, web.Problemf(http.StatusNotFound, "of Prometheus's API there are query, query_range, labels, label values, series and metadata, under %sapi/v1/", Prefix)
}

func (q *request) metric(name string) (metric, error) {
	var names []string
	var found []metric
	for _, m := range q.metrics {
		if names = append(names, m.name); m.name == name {
			found = append(found, m)
		}
	}
	switch len(found) {
	case 0:
		return metric{}, badData("no report has the metric %.200q, which is topology:report:measure%s", name, suggest.Clause(name, names))
	case 1:
		return found[0], nil
	}
	return metric{}, badData("%s stands for both %s/%s and %s/%s; rename one of those", name, found[0].report.Topology, found[0].report.Name, found[1].report.Topology, found[1].report.Name)
}

func (m metric) dimensions() (names []string) {
	for _, d := range m.report.Dimensions {
		names = append(names, d.Name)
	}
	return names
}

// selection is a metric under some filters.
type selection struct {
	metric
	filters []string
}

// matched returns what match[] selects, and whether it names a metric. If not, that is every metric.
func (q *request) matched() (chosen []selection, named bool, _ error) {
	if len(q.Form["match[]"]) > maxSelectors {
		return nil, false, badData("match[] is given at most %d times", maxSelectors)
	}
	for _, text := range q.Form["match[]"] {
		parsed, err := parse(text)
		if err != nil {
			return nil, false, err
		}
		if parsed.metric != "" {
			m, err := q.metric(parsed.metric)
			if chosen = append(chosen, selection{m, parsed.filters}); err != nil {
				return nil, false, err
			}
		}
	}
	if named = chosen != nil; !named {
		for _, m := range q.metrics {
			chosen = append(chosen, selection{metric: m})
		}
	}
	return chosen, named, nil
}

func (q *request) labels() ([]string, error) {
	chosen, _, err := q.matched()
	names := []string{nameLabel}
	for _, s := range chosen {
		names = append(names, s.dimensions()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}

// groups returns a selection's in the request's range, or else in the last day.
func (q *request) groups(s selection, by []string) ([]client.ReportRow, error) {
	// A distinct count would be the dearest way to learn them.
	measure := s.report.Measures[max(slices.IndexFunc(s.report.Measures, func(m client.ReportMeasure) bool { return m.Kind == client.CountMeasure }), 0)]
	question := client.ReportQuery{From: cmp.Or(q.Form.Get("start"), "-1d"), Step: "total", Filters: s.filters, GroupBy: by, Measures: []string{measure.Name}}
	// Clients name an end that is years away to mean none.
	if end, err := q.time("end"); err == nil && end.Before(time.Now()) {
		question.To = spell(end)
	}
	data, err := q.ask(s.metric, question)
	return groupsOf(data), err
}

func (q *request) labelValues(label string) ([]string, error) {
	chosen, named, err := q.matched()
	if err != nil {
		return nil, err
	}
	values := map[string]bool{}
	for _, s := range chosen {
		switch {
		case label == nameLabel:
			values[s.name] = true
		case !slices.Contains(s.dimensions(), label):
		case !named:
			return nil, badData("name a metric too, as in label_values(%s, %s)", s.name, label)
		default:
			groups, err := q.groups(s, []string{label})
			if err != nil {
				return nil, err
			}
			for _, group := range groups {
				if value := group.Group[label]; value != nil {
					values[*value] = true
				}
			}
		}
	}
	return append([]string{}, slices.Sorted(maps.Keys(values))...), nil
}

func (q *request) series() ([]map[string]string, error) {
	chosen, named, err := q.matched()
	found := []map[string]string{}
	for _, s := range chosen {
		groups := []client.ReportRow{{}}
		if named {
			if groups, err = q.groups(s, s.dimensions()); err != nil {
				return nil, err
			}
		}
		for _, group := range groups {
			found = append(found, labelsOf(s.name, group))
		}
	}
	return found, err
}
