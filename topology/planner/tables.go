package planner

import (
	"strings"

	"vitess.io/vitess/go/sqlescape"
	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
)

// TablesIn lists each connection.table that SQL reads, or nothing if that cannot be parsed.
// An Iceberg table is given as its connection and namespace.table.
func TablesIn(sql string) (tables [][2]string) {
	b := &binder{sql: topology.NewText("", sql)}
	statement := b.parse()
	if statement == nil {
		return nil
	}
	// The visitor returns no error.
	_ = sqlparser.Walk(func(node sqlparser.SQLNode) (bool, error) {
		if from, ok := node.(*sqlparser.AliasedTableExpr); ok {
			if name, ok := from.Expr.(sqlparser.TableName); ok && !name.Qualifier.IsEmpty() {
				connection, table := NameOf(name)
				tables = append(tables, [2]string{connection, table})
			}
		}
		return true, nil
	}, statement)
	return tables
}

// SelectAll returns the SQL for a database's table as the plan stores it.
func SelectAll(table *plan.Table) (sql string, columns []row.Column) {
	var names []string
	for _, i := range table.Columns {
		c := table.Schema.Columns[i]
		names, columns = append(names, sqlescape.EscapeID(c.Name)), append(columns, row.Column{Name: c.Name, Type: c.Type})
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM " + sqlescape.EscapeID(table.Schema.Database) + "." + sqlescape.EscapeID(table.Schema.Name), columns
}
