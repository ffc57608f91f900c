package planner

import (
	"slices"
	"strings"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
)

// Report is a planned report.
type Report struct {
	Declared *topology.Report
	// View is the one of its name, which is computed only if something reads it. Parts are what the report is served from.
	View  *View
	Parts []*View
	// Horizons say when a minute is closed for good. A report on tables has none.
	Horizons []plan.Horizon
}

// reporter is a report on whose behalf SQL is bound.
//
// Each has readers of its own for its topics, and so its own copy of the views that it reads. A topic can be read again
// only from its start, and by all who share the reader; this way an edit of the report reads it again for no one else.
type reporter struct {
	*topology.Report
	// suffix ends the names of its readers.
	suffix string
	// outermost is the report that is being planned, of which this may be a source. It alone has views.
	outermost *reporter
	views     map[string]*declaredView
}

func (p *planner) reportNamed(name string) *topology.Report {
	if at := slices.IndexFunc(p.reports, func(r topology.Report) bool { return r.Name.Value == name }); at >= 0 {
		return &p.reports[at]
	}
	return nil
}

// reporterOf returns the one that a view is bound for, given that of its reader, which may be nil.
func (p *planner) reporterOf(view string, reader *reporter) *reporter {
	report := p.reportNamed(view)
	if report == nil {
		return reader
	}
	if reader != nil {
		return &reporter{Report: report, suffix: ":" + view + reader.suffix, outermost: reader}
	}
	own := &reporter{Report: report, suffix: ":" + view, views: map[string]*declaredView{}}
	own.outermost = own
	return own
}

// copyOf returns the reporter's own copy of a view, or with no reporter the view.
func (r *reporter) copyOf(declared *declaredView) *declaredView {
	if r == nil {
		return declared
	}
	name, views := declared.Name.Value, r.outermost.views
	if views[name] == nil {
		views[name] = &declaredView{View: declared.View, original: declared, reporter: r.outermost}
	}
	return views[name]
}

// first returns the view of which this may be a copy.
func (d *declaredView) first() *declaredView {
	if d.original != nil {
		return d.original
	}
	return d
}

// ownReader returns a topic's table and source as the binder's report reads them. A stream that the report is directly
// on takes the report's time for its event time.
func (b *binder) ownReader(connection string, table row.Table, source string) (row.Table, string) {
	declared, found := b.topology.DeclaredTable(connection + "." + table.Name)
	if b.reporter == nil || !found || b.topology.Connection(connection).Type != topology.Kafka {
		return table, source
	}
	r := b.reporter
	declared.Lateness = r.LatenessOr(declared)
	at := slices.IndexFunc(table.Columns, func(c row.TableColumn) bool {
		return strings.EqualFold(c.Name, r.Time.Value) && (c.Type.Kind == row.Datetime || c.Type.Kind == row.Timestamp)
	})
	if table.Stream && r.TimeIsColumn && at >= 0 && r.From.Value == source {
		table.Columns = slices.Clone(table.Columns)
		table.Time, table.Columns[at].Type.Nullable = table.Columns[at].Name, false
	}
	declared.Schema, declared.Group = table, declared.Group+strings.ReplaceAll(r.suffix, ":", ".")
	b.readers[source+r.suffix] = declared
	return table, source + r.suffix
}

// planReports binds the parts of each report whose view has no mistake.
func (p *planner) planReports(result *Result) {
	for i := range p.reports {
		declared := p.views[p.reports[i].Name.Value]
		if declared == nil || declared.planned == nil {
			continue
		}
		r := Report{Declared: &p.reports[i], View: declared.planned}
		for _, part := range r.Declared.Parts {
			r.Parts = append(r.Parts, p.viewFor(declared.reporter, r.View.Name, part.SQL, false))
		}
		if !slices.Contains(r.Parts, nil) {
			result.Reports, result.views = append(result.Reports, r), append(result.views, r.Parts...)
		}
	}
	result.Readers = p.readers
}

// boundReports finds when each one's minutes close, once they are laid out, and refuses one on a stream whose never do.
func (p *planner) boundReports(result *Result) {
	for i := range result.Reports {
		r := &result.Reports[i]
		for _, part := range r.Parts {
			part.Kept = true
		}
		groups := r.Parts[0].laid.inputs[0].store
		if expiry := groups.derived.Expiry; expiry != nil {
			r.Horizons = expiry.Horizons
		} else if groups.feeds[0].forgets {
			p.problems.Add(r.Declared.Time.Pos, "the minutes of a report on a stream must close, and this time does not follow the stream's event time; "+
				"name a datetime column of the stream, and where a view stands between, declare that column under the table's `time`")
		}
	}
}

// isReported reports whether a view is a report, or one that some report reads.
func (p *planner) isReported(view string) bool {
	return slices.ContainsFunc(p.reports, func(r topology.Report) bool {
		own := p.views[r.Name.Value]
		return r.Name.Value == view || own != nil && own.reporter.views[view] != nil
	})
}

// effect says what it takes to bring a state to the report, or nothing.
func (r Report) effect(held plan.Inventory, rewound []string) string {
	name, counted := r.View.Name, r.Parts[0]
	existed := slices.ContainsFunc(r.Horizons, func(h plan.Horizon) bool { return held.Tables[h.Table.ID].Fields != nil })
	switch {
	case !plan.Reads(counted.Sources, rewound) && !slices.ContainsFunc(r.Parts, func(part *View) bool { return !held.Parts[part.ID] }):
		return ""
	case len(r.Horizons) == 0:
		return "computes report " + name + " from its tables"
	case held.Parts[counted.ID]:
		return "keeps the history of report " + name + "; a new measure gets what the topic still has"
	case existed:
		return "replaces the history of report " + name + " with what the topic still has"
	}
	return "computes report " + name + " from what the topic still has"
}

// Describe says what a report's parts store between them.
func (r Report) Describe() Description {
	described := describe(r.Parts)
	whole := Description{View: r.View.Name, Key: []string{}, Operators: []Operator{}, State: []State{}}
	for _, c := range r.View.Columns {
		whole.Columns = append(whole.Columns, DescribedColumn{c.Name, c.Type.String(), c.Type.Nullable})
	}
	for _, column := range r.View.Key {
		whole.Key = append(whole.Key, r.View.Columns[column].Name)
	}
	for _, part := range described {
		for _, state := range part.State {
			if !slices.ContainsFunc(whole.State, func(had State) bool { return had.Holds == state.Holds }) {
				whole.State = append(whole.State, State{Holds: state.Holds, Freed: state.Freed})
			}
		}
	}
	return whole
}
