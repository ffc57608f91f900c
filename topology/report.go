package topology

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"
)

// Limits on a report.
const (
	maxDimensions = 16
	maxMeasures   = 32
	maxThresholds = 32
	// MaxRetention bounds how long a report keeps its minutes.
	MaxRetention = 400 * 24 * time.Hour

	defaultLateness = time.Minute
)

// Report is a roll-up by minute. A view of its name is among the topology's Views.
type Report struct {
	Name, From Text
	// FromWritten is From, and SQL that of its view, before their variables were expanded.
	FromWritten, SQL string
	// Time is a column's name or SQL. With TimeIsColumn it is the former.
	Time         Text
	TimeIsColumn bool
	Dimensions   []Dimension
	Measures     []Measure
	// Parts are the aggregates that its measures are made of. The first counts rows.
	Parts      []Part
	Thresholds []Threshold

	Retention, Freshness time.Duration
	// Lateness is nil where the file leaves it to the stream.
	Lateness *time.Duration

	where    Text
	fromLake bool
}

// Dimension is a column of a report that rows are grouped by.
type Dimension struct {
	Name Text
	// sql is nil for a column of that name.
	sql *Text
}

// LatenessOr returns the report's own lateness, or else that of the stream, if that has event time.
func (r *Report) LatenessOr(stream Table) time.Duration {
	switch {
	case r.Lateness != nil:
		return *r.Lateness
	case stream.Schema.Time != "":
		return stream.Lateness
	}
	return defaultLateness
}

// DeclaredTable finds a table that a connection declares, by connection.table.
func (t *Topology) DeclaredTable(name string) (_ Table, found bool) {
	connection, bare, _ := strings.Cut(name, ".")
	if c := t.Connection(connection); c != nil {
		if at := slices.IndexFunc(c.Tables, func(table Table) bool { return table.Name.Value == bare }); at >= 0 {
			return c.Tables[at], true
		}
	}
	return Table{}, false
}

// HasViews reports whether anything is computed: for a sink, or for a report.
func (t *Topology) HasViews() bool { return len(t.Sinks)+len(t.Reports) > 0 }

func (m *mapping) reports(t *Topology, freshness time.Duration) {
	defer m.strictly()()
	m.eachNamed("reports", "report", func(f field, sound func() bool) {
		name := f.name.Value
		if slices.ContainsFunc(t.Views, func(v View) bool { return strings.EqualFold(v.Name.Value, name) }) {
			m.problems.Add(f.name.Pos, "a report becomes a view of its name, and there is a view %q already; rename one", name)
			return
		}
		fields := m.described(f, "the report "+value{Text: f.name}.shown(), reportSection)
		if fields == nil {
			t.Broken[name] = true
			return
		}
		reader := reportReader{mapping: fields, Report: Report{Name: f.name, Freshness: freshness}}
		if known := reader.read(t); known && sound() {
			view := reader.compose()
			reader.SQL = view.Written
			t.Views, t.Reports = append(t.Views, view), append(t.Reports, reader.Report)
		} else {
			t.Broken[name] = true
		}
	})
}

// reportReader reads one report.
type reportReader struct {
	*mapping
	Report
	// expansions has each piece of SQL that a variable is part of, and then the same as it was written.
	expansions []string
}

var (
	columnPattern = regexp.MustCompile(`^[\pL\pN_$]+$`)
	// labelPattern keeps the names of dimensions and measures fit for URLs and for Grafana.
	labelPattern = regexp.MustCompile(`^[A-Za-z_]\w{0,62}$`)
)

// read returns false if the report depends on a connection that has a mistake.
func (r *reportReader) read(t *Topology) bool {
	from, _ := r.text("from")
	r.From, r.FromWritten = r.kept(from), from.written
	if connection, _, isTable := strings.Cut(from.Value, "."); isTable && t.Broken[connection] {
		return false
	} else if c := t.Connection(connection); isTable && c != nil {
		r.fromLake = c.Type == Iceberg
	}
	if at, given := r.text("time"); given {
		if r.Time, r.TimeIsColumn = r.kept(at), columnPattern.MatchString(at.Value); !r.TimeIsColumn {
			r.checkFragment(at.Text)
		}
	} else if stream, _ := t.DeclaredTable(from.Value); stream.Schema.Time != "" {
		r.Time, r.TimeIsColumn = Text{Value: stream.Schema.Time, Pos: from.Pos}, true
	} else if _, written := r.find("time"); !written && from.Value != "" && !r.mistyped("time") {
		r.problems.Add(r.at, `%s needs "time", the column that puts a row in its minute, as in time: created_at`, r.what)
	}
	if where, given := r.text("where"); given && r.checkFragment(where.Text) {
		r.where = r.kept(where)
	}
	r.Retention = r.durationFrom("retention", time.Hour)
	if written, _ := r.find("retention"); r.Retention > MaxRetention {
		r.problems.Add(r.start(written.value), "retention is at most 400d; for longer, also send the report to an Iceberg sink")
	}
	if _, given := r.find("lateness"); given {
		r.Lateness = new(r.durationFrom("lateness", 0))
	}
	r.readDimensions()
	r.readMeasures()
	r.readThresholds()
	return true
}

// kept notes how a value was written, so that the view's SQL can be shown without what a variable holds.
func (r *reportReader) kept(v value) Text {
	if v.written != "" && v.written != v.Value {
		r.expansions = append(r.expansions, v.Value, v.written)
	}
	return v.Text
}

func (r *reportReader) readDimensions() {
	list, given := r.get("dimensions")
	if !given {
		return
	}
	add := func(d Dimension) {
		if len(r.Dimensions) == maxDimensions {
			r.problems.Add(d.Name.Pos, "a report has at most %d dimensions; make two of it", maxDimensions)
		}
		r.checkLabel(d.Name, "dimension")
		r.Dimensions = append(r.Dimensions, d)
	}
	for _, item := range r.items(list.value) {
		computed, isMapping := r.resolve(item).(*ast.MappingNode)
		if !isMapping {
			if column, ok := r.decoder.text(field{list.name, item}, false); ok {
				add(Dimension{Name: column.Text})
			}
			continue
		}
		for _, f := range r.fields(computed) {
			if sql, ok := r.decoder.text(f, false); ok && r.checkFragment(sql.Text) {
				add(Dimension{Name: f.name, sql: new(r.kept(sql))})
			}
		}
	}
}

// checkLabel refuses a name that the next dimension or measure cannot have.
func (r *reportReader) checkLabel(name Text, kind string) {
	same := func(other string) bool { return strings.EqualFold(other, name.Value) }
	switch shown := (value{Text: name}).shown(); {
	case !labelPattern.MatchString(name.Value):
		r.problems.Add(name.Pos, "%s cannot name a %s; use letters, digits and _, as in {a_name: SQL}", shown, kind)
	case same("minute"):
		r.problems.Add(name.Pos, "a report has a column `minute` already; give the %s another name, as in {a_name: SQL}", kind)
	case slices.ContainsFunc(r.dimensionNames(), same) || slices.ContainsFunc(r.measureNames(), same):
		r.problems.Add(name.Pos, "the report has a dimension or a measure %s already; rename one", shown)
	}
}

func (r *Report) dimensionNames() (names []string) {
	for _, d := range r.Dimensions {
		names = append(names, d.Name.Value)
	}
	return names
}

func (r *Report) measureNames() (names []string) {
	for _, m := range r.Measures {
		names = append(names, m.Name.Value)
	}
	return names
}
