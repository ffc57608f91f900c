package planner

import (
	"slices"
	"strings"

	"millrace/topology"
)

// Lake is what the schema of an Iceberg connection says besides its Tables, which are only those that the topology names.
type Lake struct {
	// Names has all the catalog's tables if one was not found, and Trouble says why if there is no catalog.
	Names   []string
	Trouble string
}

// reportAbsent tells of a table that the catalog lacks. A well-formed name is awaited, since its writer may yet create it.
func (p *planner) reportAbsent(lake *Lake, connection, table string, at topology.Pos) {
	typed, known := connection+"."+table, make([]string, len(lake.Names))
	for i, name := range lake.Names {
		known[i] = connection + "." + name
	}
	suggestion := topology.Suggest(typed, known)
	if same := slices.IndexFunc(known, func(name string) bool { return bareName(name) == bareName(table) }); same >= 0 {
		suggestion = topology.Suggest(known[same], known)
	}
	why, list := "or its writer has not created it yet", &p.awaited
	if lake.Trouble != "" {
		why = "since " + lake.Trouble
	}
	if !strings.Contains(table, ".") {
		why, list = "since one is written connection.namespace.table", &p.problems
	}
	list.Add(at, "no Iceberg table %q, %s%s", typed, why, suggestion)
}

// bareName is a table's name without its namespace.
func bareName(table string) string { return table[strings.LastIndexByte(table, '.')+1:] }

// plainName is what `{table}` and `exclude` know a table by.
func (s Schema) plainName(table string) string {
	if s.Lake != nil {
		return bareName(table)
	}
	return table
}
