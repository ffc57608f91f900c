package planner

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"vitess.io/vitess/go/sqlescape"

	"millrace/internal/row"
	"millrace/topology"
)

func (p *planner) sinks(declared topology.Sink) []Sink {
	from := declared.From
	if strings.Contains(from.Value, ".") {
		return p.tableSinks(declared)
	}
	view, known := p.views[from.Value]
	if !known && !p.topology.Broken[from.Value] {
		p.problems.Add(from.Pos, "no view %q (a table is written connection.table)%s", from.Value, topology.Suggest(from.Value, slices.Sorted(maps.Keys(p.views))))
	}
	for _, excluded := range slices.Concat(declared.Exclude, declared.ExcludeColumns) {
		p.problems.Add(excluded.Pos, "only a sink that reads tables can exclude; leave %q out of the view instead", excluded.Value)
	}
	if !known || view.planned == nil {
		return nil
	}
	return []Sink{{Name: declared.Name.Value, Declared: declared, View: view.planned}}
}

func (p *planner) tableSinks(declared topology.Sink) []Sink {
	from := declared.From
	connection, pattern, _ := strings.Cut(from.Value, ".")
	schema, ok := p.schema(connection, from.Pos, &p.problems)
	if !ok {
		return nil
	}
	var matched []row.Table
	for _, table := range schema.Tables {
		if Matches(pattern, table.Name) {
			matched = append(matched, table)
		}
	}
	if len(matched) == 0 && schema.Lake != nil {
		p.reportAbsent(schema.Lake, connection, pattern, from.Pos)
		return nil
	}
	if len(matched) == 0 {
		p.problems.Add(from.Pos, "no table of %s matches %q, %s%s", connection, pattern, schema.whyAbsent(), topology.Suggest(pattern, tableNames(schema.Tables)))
		return nil
	}
	p.checkExclusions(declared, schema, matched)
	var sinks []Sink
	for _, table := range matched {
		if excludes(declared.Exclude, schema.plainName(table.Name)) {
			continue
		}
		sink := Sink{Name: declared.Name.Value, Declared: declared, Table: schema.plainName(table.Name)}
		if table.Name != pattern {
			sink.Name += "." + table.Name
		}
		sql := topology.Text{Value: mirrorSQL(connection, table, declared.ExcludeColumns), Pos: from.Pos}
		if sink.View = p.view(connection+"."+table.Name, sql, false); sink.View != nil {
			sinks = append(sinks, sink)
		}
	}
	return sinks
}

// checkExclusions refuses a name that excludes nothing, since a typo would publish what was meant to be private.
func (p *planner) checkExclusions(declared topology.Sink, schema Schema, tables []row.Table) {
	var names, columns []string
	for _, table := range tables {
		names = append(names, schema.plainName(table.Name))
		for _, column := range table.Columns {
			columns = append(columns, column.Name)
		}
	}
	check := func(what string, exclusions []topology.Text, names []string) {
		for _, excluded := range exclusions {
			if !slices.ContainsFunc(names, func(name string) bool { return excludes([]topology.Text{excluded}, name) }) {
				p.problems.Add(excluded.Pos, "no %s %q in %s%s", what, excluded.Value, declared.From.Value, topology.Suggest(excluded.Value, names))
			}
		}
	}
	check("table", declared.Exclude, names)
	check("column", declared.ExcludeColumns, columns)
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched || pattern == name
}

func excludes(patterns []topology.Text, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern topology.Text) bool {
		return matches(strings.ToLower(pattern.Value), strings.ToLower(name))
	})
}

// mirrorSQL selects a table's visible columns, and its key even if that is invisible.
func mirrorSQL(connection string, table row.Table, excluded []topology.Text) string {
	var names []string
	for i, column := range table.Columns {
		if (!column.Invisible || slices.Contains(table.Key, i)) && !excludes(excluded, column.Name) {
			names = append(names, sqlescape.EscapeID(column.Name))
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s.%s", strings.Join(names, ", "), sqlescape.EscapeID(connection), sqlescape.EscapeID(table.Name))
}

func tableNames(tables []row.Table) []string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	return names
}
