package flink

import (
	"slices"

	"millrace/internal/row"
	"millrace/topology"
)

// source is a table that views read. It is declared with only its key and the columns in use.
type source struct {
	connection *topology.Connection
	schema     row.Table
	// declared is nil for a MySQL table.
	declared *topology.Table
	// at is where the table is first mentioned.
	at   topology.Pos
	used map[int]bool
}

func (s *source) name() string { return s.connection.Name.Value + "." + s.schema.Name }

// table returns nil for one that is refused.
func (x *exporter) table(connection, table string, at topology.Pos) *relation {
	c, tables := x.Topology.Connection(connection), x.Schemas[connection].Tables
	found := slices.IndexFunc(tables, func(t row.Table) bool { return t.Name == table })
	switch {
	case c != nil && c.Type == topology.Iceberg:
		x.problems.Add(at, "Flink follows only the appends to an Iceberg table, and would miss the updates and deletes of %s.%s; read its rows from MySQL or from a Kafka topic", connection, table)
		return nil
	case found < 0:
		// The planner has found every table, so a variable hides this one.
		x.problems.Add(at, "a variable names the table %s.%s; write its name out", connection, table)
		return nil
	case c.Type != topology.MySQL && c.Type != topology.Kafka:
		x.problems.Add(at, "Flink cannot follow the %s table %s.%s; read its rows from MySQL or from a Kafka topic", c.Type, connection, table)
		return nil
	}
	known := slices.IndexFunc(x.sources, func(s *source) bool { return s.connection == c && s.schema.Name == table })
	if known < 0 {
		s := &source{connection: c, schema: tables[found], at: at, used: map[int]bool{}}
		if i := slices.IndexFunc(c.Tables, func(t topology.Table) bool { return t.Name.Value == table }); i >= 0 {
			s.declared = &c.Tables[i]
		}
		known, x.sources = len(x.sources), append(x.sources, s)
	}
	s := x.sources[known]
	return &relation{sql: name(s.name()), columns: s.schema.Columns, source: s, updates: !s.schema.Stream}
}

// use has a column declared, and reports whether Flink can hold it.
func (x *exporter) use(s *source, index int, at topology.Pos) bool {
	c := s.schema.Columns[index]
	if typeName(c.Type) == "" || c.Type.Kind == row.Decimal && c.Type.Precision > maxDigits {
		x.problems.Add(at, "Flink has no type for %s.%s (%s); leave the column out, or read a generated column of another type", s.name(), c.Name, c.Type)
		return false
	}
	if c.Type.Kind == row.JSON {
		x.differ(jsonText, s.name())
	}
	s.used[index] = true
	return true
}

func (x *exporter) declare(s *source) []string {
	if !s.schema.Stream {
		for _, column := range s.schema.Key {
			x.use(s, column, s.at)
		}
	}
	if s.declared != nil {
		return []string{x.kafkaSource(s)}
	}
	return x.mysqlSource(s)
}

// columns lists those in use, in the table's order.
func (s *source) columns() (columns []row.TableColumn) {
	for i, c := range s.schema.Columns {
		if s.used[i] {
			columns = append(columns, c)
		}
	}
	return columns
}

// stored is the type that a column is declared with. Flink CDC gives a TIMESTAMP as the server's wall clock,
// even to a column of TIMESTAMP_LTZ, so it is declared as that and cast where it is read.
func (s *source) stored(t row.Type) row.Type {
	if s.declared == nil && t.Kind == row.Timestamp {
		t.Kind = row.Datetime
	}
	return t
}

func (s *source) key() (key []string) {
	for _, column := range s.schema.Key {
		key = append(key, s.schema.Columns[column].Name)
	}
	return key
}

func definition(column string, t row.Type) string { return name(column) + " " + typeName(t) }
