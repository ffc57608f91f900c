package client

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"time"
)

// ReportNode is the kind of a report among a topology's nodes and parts.
const ReportNode = "report"

// The kinds of measure.
const (
	CountMeasure    = "count"
	SumMeasure      = "sum"
	DistinctMeasure = "distinct"
	RatioMeasure    = "ratio"
)

// LiveReport describes a roll-up by minute.
type LiveReport struct {
	Topology string `json:"topology,omitempty"`
	Name     string `json:"name"`
	Owner    string `json:"owner,omitempty"`
	From     string `json:"from"`
	// Connections are those that it reads. It takes the right to read each of them to see its rows.
	Connections      []string          `json:"connections"`
	SQL              string            `json:"sql"`
	Dimensions       []Field           `json:"dimensions"`
	Measures         []ReportMeasure   `json:"measures"`
	Thresholds       []ReportThreshold `json:"alerts,omitempty"`
	RetentionSeconds float64           `json:"retention_seconds"`
}

// Metric names one of its measures at the catalog's Prometheus endpoint, which takes no hyphen.
func (r LiveReport) Metric(measure string) string {
	return strings.ReplaceAll(r.Topology+":"+r.Name+":"+measure, "-", "_")
}

// ReportMeasure is something that a report counts.
type ReportMeasure struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Definition is as the file has it.
	Definition string `json:"definition"`
}

// ReportThreshold is one of a report's alerts.
type ReportThreshold struct {
	Name        string   `json:"name"`
	Measure     string   `json:"measure"`
	Above       *float64 `json:"above,omitempty"`
	Below       *float64 `json:"below,omitempty"`
	OverSeconds float64  `json:"over_seconds"`
	// Filters are spelled as a ReportQuery's.
	Filters []string `json:"filters,omitempty"`
	ForEach []string `json:"for_each,omitempty"`
}

// ReportQuery asks for a report's rows. Its zero value is every measure, for each minute of the last hour.
type ReportQuery struct {
	// From and To are each "now", a duration before it such as "-6h", a time in RFC 3339 or on the topology's
	// clock, or seconds or milliseconds since 1970. The range is widened to whole steps.
	From, To string
	// Step is whole minutes, such as "5m" or "1d", or "total" for no rows but the totals.
	Step string
	// Filters are each "dimension=value", "dimension!=value", "dimension~regexp", "dimension!~regexp",
	// "dimension is null" or "dimension is not null". A row needs one of the values that are given for a dimension.
	Filters           []string
	GroupBy, Measures []string
	// Limit is how many groups to give, those with the most of the first measure: 100, or up to 1,000.
	Limit int
	// Complete leaves out the minutes that are still open.
	Complete bool
}

// Values spells it as a URL's query.
func (q ReportQuery) Values() url.Values {
	values := url.Values{"filter": q.Filters}
	for name, value := range map[string]string{
		"from": q.From, "to": q.To, "step": q.Step, "group_by": strings.Join(q.GroupBy, ","), "measures": strings.Join(q.Measures, ","), "limit": number(q.Limit),
	} {
		if value != "" {
			values.Set(name, value)
		}
	}
	if q.Complete {
		values.Set("complete", "true")
	}
	return values
}

// ReportData answers a ReportQuery.
type ReportData struct {
	// From and To bound what was rolled up. From is no earlier than the history of the measures.
	From        time.Time `json:"from"`
	To          time.Time `json:"to"`
	StepSeconds int64     `json:"step_seconds,omitempty"`
	// CompleteUntil is the start of the first minute that is still open.
	CompleteUntil time.Time `json:"complete_until,omitzero"`
	GroupBy       []string  `json:"group_by"`
	Measures      []string  `json:"measures"`
	// Rows has one for each step and group, in that order.
	Rows []ReportRow `json:"rows"`
	// Groups has each one's total over the range, and MoreGroups counts those that the limit leaves out.
	Groups     []ReportRow `json:"groups"`
	MoreGroups int         `json:"more_groups,omitempty"`
	// Total is over the range and over every group, those too.
	Total ReportRow `json:"total"`
	// Late counts the records that were left out for their time, since the worker started.
	Late int64 `json:"late_records"`
}

// ReportRow is the measures of one group in one step, or a total.
type ReportRow struct {
	Time time.Time `json:"time,omitzero"`
	// Open says that it covers a minute that is not complete.
	Open bool `json:"open,omitempty"`
	// Group and Values are by name, with nil for NULL. A number has all its digits.
	Group  map[string]*string      `json:"group,omitempty"`
	Values map[string]*json.Number `json:"values"`
}

// ReportValues lists a dimension's values, the commonest first.
type ReportValues struct {
	Values []ReportValue `json:"values"`
	// More counts those that the limit leaves out.
	More int `json:"more,omitempty"`
}

// ReportValue is one of them, or nil for NULL, with how many rows have it.
type ReportValue struct {
	Value *string `json:"value"`
	Count int64   `json:"count"`
}

// Report names the report whose threshold an alert is of, if it is of one.
func (a Alert) Report() (name string, found bool) {
	part, isReport := strings.CutPrefix(a.Part, ReportNode+":")
	name, _, found = strings.Cut(part, "/")
	return name, isReport && found
}

// Reports lists those of every topology.
func (c Catalog) Reports(ctx context.Context, paging Paging) (Page[LiveReport], error) {
	return get[Page[LiveReport]](ctx, c, route("reports")+paging.with())
}

// LiveReport describes one.
func (c Catalog) LiveReport(ctx context.Context, topology, name string) (LiveReport, error) {
	return get[LiveReport](ctx, c, route("topologies", topology, "reports", name))
}

// ReportData rolls a report's minutes up.
func (c Catalog) ReportData(ctx context.Context, topology, name string, q ReportQuery) (ReportData, error) {
	return get[ReportData](ctx, c, route("topologies", topology, "reports", name, "data")+"?"+q.Values().Encode())
}

// ReportValues lists the values that a dimension has in a query's range, under its filters.
func (c Catalog) ReportValues(ctx context.Context, topology, name, dimension string, q ReportQuery) (ReportValues, error) {
	return get[ReportValues](ctx, c, route("topologies", topology, "reports", name, "values", dimension)+"?"+q.Values().Encode())
}
