package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors"
	"millrace/connectors/mysql/statement"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
	"millrace/internal/status"
)

// table is a definition as the server has it now.
type table struct {
	row.Table
	engine                 string
	estimate, averageBytes int64
	// keyIndex names an index that gives rows in ascending order of the whole Key, if there is one.
	keyIndex string
	// generated lists the columns that the server computes, and hidden counts those that only the log shows.
	generated []int
	hidden    int
}

var rules = map[string]row.Rule{"CASCADE": row.Follow, "SET NULL": row.SetNull}

func (t *table) column(name string) int {
	return slices.IndexFunc(t.Columns, func(c row.TableColumn) bool { return c.Name == name })
}

// Tables implements connectors.Database.
func (s *Source) Tables(ctx context.Context, database string) (tables []row.Table, err error) {
	err = s.with(ctx, func(conn *session) error {
		described, err := conn.describe(database)
		if err == nil && len(described) == 0 {
			return conn.checkDatabase(database)
		}
		for _, table := range described {
			tables = append(tables, table.Table)
		}
		return err
	})
	return tables, err
}

// Databases lists those that the account can see, but for the server's own.
func (s *Source) Databases(ctx context.Context) (names []string, err error) {
	err = s.with(ctx, func(conn *session) error {
		listed, err := conn.Texts("SELECT schema_name FROM information_schema.schemata WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')")
		names = slices.Concat(listed...)
		return err
	})
	return names, err
}

func (c *session) checkDatabase(database string) error {
	err := c.Exec("SHOW TABLES FROM " + quoteName(database))
	switch wire.Code(err) {
	case mysql.ER_BAD_DB_ERROR, mysql.ER_WRONG_DB_NAME, mysql.ER_TOO_LONG_IDENT:
		return &connectors.SetupError{Cause: "the MySQL server has no database " + quoteName(database), Remedy: "correct the name in the URL"}
	case mysql.ER_DBACCESS_DENIED_ERROR:
		return connectors.OfKind(status.Credentials, &connectors.SetupError{
			Cause:  "the database " + quoteName(database) + " does not exist, or the MySQL account may not read it",
			Remedy: fmt.Sprintf("correct the name in the URL, or run GRANT SELECT ON %s.* TO %s", quoteName(database), c.account),
		})
	}
	return err
}

// probe asks about a table that the catalog did not show. It is neither absent nor readable if it may not be read.
func (c *session) probe(name statement.Name) (absent, readable bool) {
	err := c.Exec("SELECT 1 FROM " + quoteTable(name.Database, name.Table) + " LIMIT 0")
	return wire.Code(err) == mysql.ER_NO_SUCH_TABLE || wire.Code(err) == mysql.ER_BAD_DB_ERROR, err == nil
}

// describe reads the base tables of a database, in order of name.
func (c *session) describe(database string) ([]*table, error) {
	schema := quoteText(database)
	listed, err := c.Texts("SELECT table_name, engine, table_rows, avg_row_length FROM information_schema.tables " +
		"WHERE table_type = 'BASE TABLE' AND table_schema = " + schema + " ORDER BY table_name")
	if err != nil {
		return nil, err
	}
	visible := "'YES'"
	if c.isMySQL(8) {
		visible = "is_visible"
	}
	var tables []*table
	byName := map[string]*table{}
	for _, facts := range listed {
		t := &table{Table: row.Table{Database: database, Name: facts[0]}, engine: facts[1], estimate: number(facts[2]), averageBytes: number(facts[3])}
		tables, byName[t.Name] = append(tables, t), t
	}
	// Each query gives a table's name first. Its rows are handed over a run at a time: those that agree in their first two values.
	for _, part := range []struct {
		query string
		add   func(*table, [][]string)
	}{
		{"SELECT table_name, column_name, " + columnFacts + " FROM information_schema.columns WHERE table_schema = " + schema +
			" ORDER BY CAST(table_name AS BINARY), ordinal_position", (*table).addColumn},
		{"SELECT table_name, index_name, column_name, sub_part, collation, " + visible + ", index_type FROM information_schema.statistics " +
			"WHERE non_unique = 0 AND table_schema = " + schema +
			" ORDER BY CAST(table_name AS BINARY), index_name <> 'PRIMARY', CAST(index_name AS BINARY), seq_in_index", (*table).addUniqueIndex},
		{"SELECT table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name " +
			"FROM information_schema.key_column_usage WHERE referenced_table_name IS NOT NULL AND table_schema = " + schema +
			" ORDER BY CAST(table_name AS BINARY), CAST(constraint_name AS BINARY), ordinal_position", (*table).addForeignKey},
	} {
		rows, err := c.Texts(part.query)
		if err != nil {
			return nil, err
		}
		for len(rows) > 0 {
			end := 1
			for end < len(rows) && slices.Equal(rows[end][:2], rows[0][:2]) {
				end++
			}
			if t := byName[rows[0][0]]; t != nil {
				part.add(t, rows[:end])
			}
			rows = rows[end:]
		}
	}
	tables = slices.DeleteFunc(tables, func(t *table) bool { return len(t.Columns) == 0 })
	for _, t := range tables {
		if err := c.readRules(t); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// foreignKeyLine matches one in a table's definition, and captures its quoted name and its rules.
var foreignKeyLine = regexp.MustCompile("(?m)^  CONSTRAINT (`(?:[^`]|``)+`) FOREIGN KEY .*?`\\)(?: ON DELETE ([A-Z ]+?))?(?: ON UPDATE ([A-Z ]+))?,?$")

// readRules leaves a table only the foreign keys that act. MariaDB's catalog hides their rules from an account that can only read.
func (c *session) readRules(t *table) error {
	if len(t.Cascades) == 0 {
		return nil
	}
	shown, err := c.Row("SHOW CREATE TABLE " + quoteTable(t.Database, t.Name))
	switch wire.Code(err) {
	case mysql.ER_NO_SUCH_TABLE, mysql.ER_TABLEACCESS_DENIED_ERROR:
		// It has just been dropped, or is granted only in part, which Check refuses.
		t.Cascades = nil
		return nil
	}
	if err != nil {
		return err
	}
	lines := foreignKeyLine.FindAllStringSubmatch(shown[1], -1)
	for i := range t.Cascades {
		key := &t.Cascades[i]
		at := slices.IndexFunc(lines, func(line []string) bool { return line[1] == quoteName(key.Constraint) })
		if at < 0 {
			return connectors.Retry(fmt.Errorf("the definition of %s does not show its foreign key %s", nameOf(&t.Table), key.Constraint))
		}
		key.OnDelete, key.OnUpdate = rules[lines[at][2]], rules[lines[at][3]]
	}
	t.Cascades = slices.DeleteFunc(t.Cascades, func(key row.Cascade) bool { return key.OnDelete == row.NoAction && key.OnUpdate == row.NoAction })
	return nil
}

// number reads a figure that is 0 where the server has none.
func number(text string) int64 {
	value, _ := strconv.ParseInt(text, 10, 64)
	return value
}

func (t *table) addColumn(facts [][]string) {
	// DEFAULT_GENERATED is only a default that is an expression.
	if extra := facts[0][2+extraFact]; strings.Contains(extra, " GENERATED") {
		t.generated = append(t.generated, len(t.Columns))
	}
	t.Columns = append(t.Columns, describeColumn(facts[0][1], facts[0][2:]))
}

func (t *table) addUniqueIndex(parts [][]string) {
	var columns []int
	// MariaDB keeps a long unique value's hash in a column of its own.
	nullable, ordered := false, parts[0][6] != "HASH"
	if !ordered && t.engine == "InnoDB" {
		t.hidden++
	}
	for _, part := range parts {
		name, prefix, direction, visible := part[2], part[3], part[4], part[5]
		column := t.column(name)
		if column < 0 {
			// An index on an expression.
			return
		}
		columns = append(columns, column)
		nullable = nullable || t.Columns[column].Type.Nullable
		ordered = ordered && prefix == "" && direction == "A" && visible == "YES"
	}
	t.Uniques = append(t.Uniques, columns)
	if t.Key == nil && !nullable {
		if t.Key = columns; ordered {
			t.keyIndex = parts[0][1]
		}
	}
}

func (t *table) addForeignKey(parts [][]string) {
	first := parts[0]
	key := row.Cascade{Constraint: first[1], ParentDatabase: first[3], Parent: first[4]}
	for _, part := range parts {
		key.Columns, key.Referenced = append(key.Columns, t.columnFolded(part[2])), append(key.Referenced, part[5])
	}
	if !slices.Contains(key.Columns, -1) {
		t.Cascades = append(t.Cascades, key)
	}
}

// columnFolded finds a column as a foreign key names it, which may be in another case.
func (t *table) columnFolded(name string) int {
	return slices.IndexFunc(t.Columns, func(c row.TableColumn) bool { return strings.EqualFold(c.Name, name) })
}

// catalog looks tables up, reading each database once.
type catalog struct {
	conn      *session
	databases map[string][]*table
}

func newCatalog(conn *session) *catalog {
	return &catalog{conn: conn, databases: map[string][]*table{}}
}

// find returns nil for a table that is not there, or that the account cannot see.
func (c *catalog) find(name statement.Name) (*table, error) {
	name = canonical(name, c.conn.foldCase)
	tables, known := c.databases[name.Database]
	if !known {
		var err error
		if tables, err = c.conn.describe(name.Database); err != nil {
			return nil, err
		}
		c.databases[name.Database] = tables
	}
	for _, t := range tables {
		if canonical(nameOf(&t.Table), c.conn.foldCase) == name {
			return t, nil
		}
	}
	return nil, nil
}

func nameOf(t *row.Table) statement.Name { return statement.Name{Database: t.Database, Table: t.Name} }

func canonical(name statement.Name, foldCase bool) statement.Name {
	if foldCase {
		return statement.Name{Database: strings.ToLower(name.Database), Table: strings.ToLower(name.Table)}
	}
	return name
}

func (t *table) columnNames() (names []string) {
	for _, column := range t.Columns {
		names = append(names, column.Name)
	}
	return names
}

// generates reports whether the server computes any of a read's columns.
func (t *table) generates(read *connectors.TableRead) bool {
	return slices.ContainsFunc(read.Columns, func(i int) bool { return slices.Contains(t.generated, t.column(read.Table.Columns[i].Name)) })
}

// resolve returns the places that a read's columns now have, or nil if they or the key are not as it describes them.
func (t *table) resolve(read *connectors.TableRead) []int {
	columns := []int{}
	for _, i := range read.Columns {
		asked := &read.Table.Columns[i]
		at := t.column(asked.Name)
		if at < 0 || t.Columns[at].Type.Identity() != asked.Type.Identity() {
			return nil
		}
		columns = append(columns, at)
	}
	if !slices.Equal(t.Key, columns[:len(read.Table.Key)]) {
		return nil
	}
	return columns
}
