package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/client"
)

// recipe is what the builder's forms say: one view over joined tables, and its sink.
type recipe struct {
	Name, Owner string
	Tables      []*table
	Filters     []filter
	// Sink is where the view is kept. Target is its key, table, topic or index, or empty for the proposed one.
	Sink   client.Connection
	Target string
}

type table struct {
	client.Dataset
	Alias string
	// Optional makes its join a LEFT JOIN.
	Optional bool
	On       []match
	Columns  []*column
}

// match equates a column of a joined table with one of an earlier table. A half that is not chosen yet is nil.
type match struct{ Own, Other *column }

type column struct {
	client.Field
	table  *table
	Chosen bool
	// As is its name in the view, or empty for Output's proposal.
	As string
	// Output is its name in the view, and Needed says that it is part of the view's key. See settle.
	Output string
	Needed bool
}

// Ref names a column in a form. No alias has a dot.
func (c *column) Ref() string {
	if c == nil {
		return ""
	}
	return c.table.Alias + "." + c.Name
}

func (c *column) sql() string { return sqlName(c.table.Alias) + "." + sqlName(c.Name) }

type filter struct {
	Column      *column
	Test, Value string
}

// tests are what a filter can ask of a column, in the order of their menu.
var tests = []string{"is", "is not", "<", "≤", ">", "≥", "is one of", "contains", "starts with", "is null", "is not null"}

func (f filter) TakesValue() bool { return !strings.HasSuffix(f.Test, "null") }

func (f filter) sql() string {
	subject := f.Column.sql() + " "
	switch f.Test {
	case "is null", "is not null":
		return subject + strings.ToUpper(f.Test)
	case "contains":
		return subject + sqlLike("%", f.Value, "%")
	case "starts with":
		return subject + sqlLike("", f.Value, "%")
	case "is one of":
		values := strings.Split(f.Value, ",")
		for i, value := range values {
			values[i] = sqlValue(strings.TrimSpace(value), f.Column.Type)
		}
		return subject + "IN (" + strings.Join(values, ", ") + ")"
	}
	operator := map[string]string{"is not": "<>", "<": "<", "≤": "<=", ">": ">", "≥": ">="}[f.Test]
	return subject + cmp.Or(operator, "=") + " " + sqlValue(f.Value, f.Column.Type)
}

func newTable(dataset client.Dataset, alias string) *table {
	t := &table{Dataset: dataset, Alias: alias}
	for _, field := range dataset.Fields {
		t.Columns = append(t.Columns, &column{Field: field, table: t})
	}
	return t
}

// column finds one by name, in which SQL ignores case.
func (t *table) column(name string) *column {
	for _, c := range t.Columns {
		if strings.EqualFold(c.Name, name) {
			return c
		}
	}
	return nil
}

// Columns lists those of all tables.
func (r *recipe) Columns() []*column { return r.Before(nil) }

// Before lists the columns of the tables that come before one.
func (r *recipe) Before(last *table) (columns []*column) {
	for _, t := range r.Tables {
		if t == last {
			break
		}
		columns = append(columns, t.Columns...)
	}
	return columns
}

func find(columns []*column, ref string) *column {
	if at := slices.IndexFunc(columns, func(c *column) bool { return c.Ref() == ref }); at >= 0 {
		return columns[at]
	}
	return nil
}

func (t *table) matches() []match {
	return slices.DeleteFunc(slices.Clone(t.On), func(m match) bool { return m.Own == nil || m.Other == nil })
}

// Lacks says what must be chosen before there is a view, or is empty.
func (r *recipe) Lacks() string {
	if len(r.Tables) == 0 {
		return "Pick a table to start from."
	}
	for _, t := range r.Tables[1:] {
		if len(t.matches()) == 0 {
			return "Choose the columns on which " + t.Name + " joins."
		}
	}
	if !slices.ContainsFunc(r.Columns(), func(c *column) bool { return c.Chosen }) {
		return "Tick at least one column."
	}
	return ""
}

func (r *recipe) sql() string {
	var outputs, conditions []string
	for _, c := range r.Columns() {
		if c.Chosen && c.Output == c.Name {
			outputs = append(outputs, c.sql())
		} else if c.Chosen {
			outputs = append(outputs, c.sql()+" AS "+sqlName(c.Output))
		}
	}
	lines := []string{"SELECT " + strings.Join(outputs, ",\n       ")}
	for i, t := range r.Tables {
		connection, table, _ := strings.Cut(t.Name, ".")
		name := sqlName(connection) + "." + sqlName(table) + " " + sqlName(t.Alias)
		var on []string
		for _, m := range t.matches() {
			on = append(on, m.Own.sql()+" = "+m.Other.sql())
		}
		switch {
		case i == 0:
			lines = append(lines, "FROM "+name)
		case t.Optional:
			lines = append(lines, "LEFT JOIN "+name+" ON "+strings.Join(on, " AND "))
		default:
			lines = append(lines, "JOIN "+name+" ON "+strings.Join(on, " AND "))
		}
	}
	for _, f := range r.Filters {
		// A filter that is still being filled in does not count.
		if f.Column != nil && (f.Value != "" || !f.TakesValue()) {
			conditions = append(conditions, f.sql())
		}
	}
	if len(conditions) > 0 {
		lines = append(lines, "WHERE "+strings.Join(conditions, "\n  AND "))
	}
	return strings.Join(lines, "\n")
}

// sketch is the flow up to the view, before there is a plan.
func (r *recipe) sketch() *client.Flow {
	flow, view := &client.Flow{}, client.Node{Kind: client.ViewNode, Name: r.view()}
	for _, t := range r.Tables {
		flow.Nodes = append(flow.Nodes, client.Node{ID: t.Alias, Kind: client.TableNode, Name: t.Name, Shape: &t.Shape})
		view.Inputs = append(view.Inputs, t.Alias)
	}
	for _, c := range r.Columns() {
		if c.Chosen {
			view.Fields = append(view.Fields, c.Field)
		}
	}
	flow.Nodes = append(flow.Nodes, view)
	return flow
}

// TargetField is the field by which the sink says where in its connection it writes.
func (r *recipe) TargetField() string {
	return cmp.Or(map[string]string{"redis": "key", "kafka": "topic", "elasticsearch": "index", "opensearch": "index"}[r.Sink.Type], "table")
}

// yaml is the topology, as far as it has been chosen.
func (r *recipe) yaml() string {
	var text strings.Builder
	fmt.Fprintf(&text, "version: 1\nname: %s\n", yamlText(r.Title()))
	if r.Owner != "" {
		fmt.Fprintf(&text, "owner: %s\n", yamlText(r.Owner))
	}
	if r.Lacks() != "" {
		return text.String()
	}
	fmt.Fprintf(&text, "\nviews:\n  %s: %s\n", yamlText(r.view()), yamlBlock(r.sql(), "    "))
	if r.Sink.Name != "" {
		fmt.Fprintf(&text, "\nsinks:\n  %s:\n    from: %s\n    to: %s\n    %s: %s\n", yamlText(shortName(r.view()+"_"+r.Sink.Name)),
			yamlText(r.view()), yamlText(r.Sink.Name), r.TargetField(), yamlText(cmp.Or(r.Target, r.ProposedTarget())))
	}
	return text.String()
}
