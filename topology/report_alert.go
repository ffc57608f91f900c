package topology

import (
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"
)

// Threshold is one of a report's alerts.
type Threshold struct {
	Name    Text
	Measure string
	// Above and Below are nil where they are left out.
	Above, Below *big.Rat
	Over         time.Duration
	Where        []Condition
	ForEach      []string
}

// Condition is one of the values that a dimension may have.
type Condition struct {
	Dimension string
	Value
	// Written is Value before its variables were expanded.
	Written string
}

var thresholdPattern = regexp.MustCompile(`^[-+]?(\d{1,65}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d\d?)?$`)

func (r *reportReader) readThresholds() {
	r.eachNamed("alerts", "alert", func(f field, _ func() bool) {
		m := r.described(f, "the alert "+value{Text: f.name}.shown(), thresholdSection)
		if m == nil {
			return
		}
		if len(r.Thresholds) == maxThresholds {
			r.problems.Add(f.name.Pos, "a report has at most %d alerts; `for_each` lets one stand for many", maxThresholds)
		}
		r.Thresholds = append(r.Thresholds, r.readThreshold(f.name, m))
	})
}

func (r *reportReader) readThreshold(name Text, m *mapping) Threshold {
	known := func(name Text, kind string, names []string) string {
		at := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name.Value) })
		if at < 0 {
			r.problems.Add(name.Pos, "the report has no %s %s%s", kind, value{Text: name}.shown(), Suggest(name.Value, names))
			return ""
		}
		return names[at]
	}
	t := Threshold{Name: name, Above: m.threshold("above"), Below: m.threshold("below"), Over: m.durationFrom("over", time.Minute)}
	if measure, ok := m.text("measure"); ok {
		t.Measure = known(measure.Text, "measure", r.measureNames())
	}
	_, above := m.find("above")
	switch below, given := m.find("below"); {
	case !above && !given && !m.mistyped("above") && !m.mistyped("below"):
		r.problems.Add(m.at, `%s needs "above" or "below", as in above: 100`, m.what)
	case t.Above != nil && t.Below != nil && t.Below.Cmp(t.Above) > 0:
		r.problems.Add(below.name.Pos, "every value is above the one or below the other, so this would always fire; swap them")
	}
	if over, _ := m.find("over"); t.Over >= time.Minute && (t.Over%time.Minute != 0 || t.Over > min(24*time.Hour, max(r.Retention, time.Hour)/2)) {
		r.problems.Add(r.start(over.value), "over must be whole minutes, up to 1d and to half of the report's retention")
	}
	for _, dimension := range m.list("for_each") {
		t.ForEach = append(t.ForEach, known(dimension, "dimension", r.dimensionNames()))
	}
	for _, f := range m.entriesOf("where") {
		dimension, items := known(f.name, "dimension", r.dimensionNames()), r.items(f.value)
		if len(items) == 0 {
			r.problems.Add(f.name.Pos, "no row has one of no values; give some, or leave the dimension out")
		}
		for _, item := range items {
			written, isText := r.scalar(r.resolve(item))
			if !isText && r.resolve(item) != nil {
				r.problems.Add(r.start(item), "give a value or a list of values, as in where: {country: [DE, FR]}")
			} else if _, isNull := r.resolve(item).(*ast.NullNode); isText || isNull {
				t.Where = append(t.Where, Condition{dimension, r.cell(item), written.Value})
			}
		}
	}
	return t
}

func (m *mapping) threshold(name string) *big.Rat {
	v, given := m.text(name)
	if !given {
		return nil
	}
	if thresholdPattern.MatchString(v.Value) {
		if number, ok := new(big.Rat).SetString(v.Value); ok {
			return number
		}
	}
	m.problems.Add(v.Pos, "%s must be a number such as 100 or 0.05, not %s", name, v.shown())
	return nil
}
