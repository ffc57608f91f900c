package console

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"millrace/client"
)

// reportRecipe is the state of the form that makes a report.
type reportRecipe struct {
	Dataset          client.Dataset
	Time             string
	Dimensions       []string
	Measures         []measureRow
	Alerts           []alertRow
	Where, Retention string
	// Name and Topology are empty where the proposed ones will do.
	Name, Topology, Owner string
}

// measureRow is of a column, or for a ratio of two other measures. Output is its name, given or proposed.
type measureRow struct{ Kind, Of, By, Name, Output string }

type alertRow struct{ Measure, Side, Value, Over string }

const (
	countRows     = "count"
	sumOf         = "sum"
	averageOf     = "average"
	distinctCount = "distinct"
	ratioOf       = "ratio"
)

var (
	measureKinds = []string{countRows, sumOf, averageOf, distinctCount, ratioOf}
	timeTypes    = regexp.MustCompile(`(?i)^(datetime|timestamp)`)
	identifiers  = regexp.MustCompile(`(?i)user|_id$`)
)

func columnsWhere(d client.Dataset, fits func(columnType string) bool) (names []string) {
	for _, field := range d.Fields {
		if fits(field.Type) {
			names = append(names, field.Name)
		}
	}
	return names
}

// reportable reports whether a report could be made of a dataset.
func reportable(d client.Dataset) bool {
	return slices.Contains([]string{"mysql", "kafka", "iceberg", "hbase"}, d.Type) && isNamed(d) && columnsWhere(d, timeTypes.MatchString) != nil
}

func (r *reportRecipe) Times() []string { return columnsWhere(r.Dataset, timeTypes.MatchString) }

// Operands lists what a measure can be of.
func (r *reportRecipe) Operands(m measureRow) (names []string) {
	switch m.Kind {
	case sumOf, averageOf:
		return columnsWhere(r.Dataset, numericTypes.MatchString)
	case distinctCount:
		return columnsWhere(r.Dataset, func(string) bool { return true })
	case ratioOf:
		for _, other := range r.Measures {
			if other.Kind != ratioOf && other.Kind != averageOf {
				names = append(names, other.Output)
			}
		}
	}
	return names
}

// label makes a dimension's or a measure's name of any text.
func label(text string) string {
	if name := shortName(word(text)); plainName.MatchString(name) {
		return name
	}
	return shortName("c_" + word(text))
}

// settle proposes what has not been chosen, or no longer fits.
func (r *reportRecipe) settle() {
	among := func(names []string, name string, fallback int) string {
		if slices.Contains(names, name) {
			return name
		}
		return nth(names, max(min(fallback, len(names)-1), 0))
	}
	r.Time = among(r.Times(), r.Time, 0)
	taken := append([]string{"minute"}, r.Dimensions...)
	for _, ratios := range []bool{false, true} {
		for i := range r.Measures {
			m := &r.Measures[i]
			if (m.Kind == ratioOf) != ratios {
				continue
			}
			operands, likeliest := r.Operands(*m), 0
			if m.Kind == distinctCount {
				likeliest = slices.IndexFunc(operands, identifiers.MatchString)
			}
			m.Of, m.By = among(operands, m.Of, likeliest), among(operands, m.By, 1)
			proposed := map[string]string{sumOf: "total_" + m.Of, averageOf: "average_" + m.Of, distinctCount: "distinct_" + m.Of, ratioOf: m.Of + "_per_" + m.By}[m.Kind]
			m.Output = cmp.Or(m.Name, unused(label(cmp.Or(proposed, "events")), func(name string) bool {
				return slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(other, name) })
			}))
			taken = append(taken, m.Output)
		}
	}
	for i := range r.Alerts {
		r.Alerts[i].Measure = among(taken[1+len(r.Dimensions):], r.Alerts[i].Measure, 0)
	}
}

// Title is the report's name, and TopologyName that of the topology which it makes.
func (r *reportRecipe) Title() string {
	return cmp.Or(r.Name, shortName(word(r.Dataset.Table[strings.LastIndex(r.Dataset.Table, ".")+1:])))
}

func (r *reportRecipe) TopologyName() string {
	return cmp.Or(r.Topology, shortName(strings.ReplaceAll(r.Title(), "_", "-")+"-report"))
}

func (m measureRow) sql() string {
	switch m.Kind {
	case sumOf:
		return "sum(" + sqlName(m.Of) + ")"
	case averageOf:
		return "avg(" + sqlName(m.Of) + ")"
	case distinctCount:
		return "count(distinct " + sqlName(m.Of) + ")"
	case ratioOf:
		return m.Of + " / " + m.By
	}
	return "count"
}

// plainLine matches what needs no quotes as the whole of a field's line.
var plainLine = regexp.MustCompile(`^[A-Za-z]\w*[(./ ][\w()./ '<>=!*+-]*[\w)']$`)

func yamlLine(text string) string {
	if plainLine.MatchString(text) {
		return text
	}
	return yamlText(text)
}

// columnSQL names a column where a report takes either a name or SQL.
func columnSQL(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return sqlName(name)
}

func (r *reportRecipe) yaml() string {
	var text strings.Builder
	if fmt.Fprintf(&text, "version: 1\nname: %s\n", yamlText(r.TopologyName())); r.Owner != "" {
		fmt.Fprintf(&text, "owner: %s\n", yamlText(r.Owner))
	}
	fmt.Fprintf(&text, "\nreports:\n  %s:\n    from: %s\n    time: %s\n", yamlText(r.Title()), yamlLine(r.Dataset.Name), yamlText(columnSQL(r.Time)))
	if r.Where != "" {
		fmt.Fprintf(&text, "    where: %s\n", yamlLine(r.Where))
	}
	var dimensions []string
	for _, name := range r.Dimensions {
		if plainName.MatchString(name) && !strings.EqualFold(name, "minute") {
			dimensions = append(dimensions, yamlText(name))
		} else {
			dimensions = append(dimensions, fmt.Sprintf("{%s: %s}", label("the "+name), yamlText(columnSQL(name))))
		}
	}
	if dimensions != nil {
		fmt.Fprintf(&text, "    dimensions: [%s]\n", strings.Join(dimensions, ", "))
	}
	for i, m := range r.Measures {
		if i == 0 {
			text.WriteString("    measures:\n")
		}
		fmt.Fprintf(&text, "      %s: %s\n", yamlText(m.Output), yamlLine(m.sql()))
	}
	if r.Retention != "" {
		fmt.Fprintf(&text, "    retention: %s\n", yamlAmount(r.Retention))
	}
	var names []string
	for i, a := range r.Alerts {
		if i == 0 {
			text.WriteString("    alerts:\n")
		}
		side := map[bool]string{true: "below", false: "above"}[a.Side == "below"]
		names = append(names, unused(label(a.Measure+" "+side), func(name string) bool { return slices.Contains(names, name) }))
		fmt.Fprintf(&text, "      %s: {measure: %s, %s: %s, over: %s}\n", names[i], yamlText(a.Measure), side, yamlAmount(cmp.Or(a.Value, "0")), yamlAmount(cmp.Or(a.Over, "5m")))
	}
	return text.String()
}

var plainAmount = regexp.MustCompile(`^-?\d[\w.]*$`)

func yamlAmount(text string) string {
	if plainAmount.MatchString(text) {
		return text
	}
	return yamlText(text)
}
