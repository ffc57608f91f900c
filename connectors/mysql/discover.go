package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/connectors"
	"millrace/connectors/discover"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

// Discover describes the base tables of the URL's database. Their sizes are the server's statistics.
func (s *Source) Discover(ctx context.Context) (datasets []discover.Dataset, err error) {
	err = s.withOwn(ctx, func(conn *session) error {
		if err := conn.prepareToList(s.config.Database); err != nil {
			return err
		}
		tables, err := conn.describe(s.config.Database)
		if err == nil && len(tables) == 0 {
			return conn.checkDatabase(s.config.Database)
		}
		for _, t := range tables {
			dataset := discover.Dataset{Name: t.Name, Rows: new(t.estimate), Bytes: new(t.estimate * t.averageBytes)}
			dataset.Columns, dataset.Key = discover.ColumnsOf(&t.Table)
			datasets = append(datasets, dataset)
		}
		return err
	})
	return datasets, err
}

// fewTables is how many can be opened for their sizes without crowding others out of the server's table cache.
const fewTables = 500

// prepareToList refuses too many tables. Of few it asks for sizes as they are, where the server's cache may be a day old.
func (c *session) prepareToList(database string) error {
	facts, err := c.Row("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = " + quoteText(database))
	if err != nil {
		return err
	}
	if count := number(facts[0]); count > fewTables {
		return discover.CheckCount(int(count))
	}
	return c.Exec("SET autocommit = 1 /*!80000 , information_schema_stats_expiry = 0 */")
}

// Sample returns the first rows of a table of the URL's database, with the columns that can be read.
func (s *Source) Sample(ctx context.Context, table string, limit time.Duration) (discover.Sample, error) {
	var columns []row.Column
	var names []string
	err := s.with(ctx, func(conn *session) error {
		listed, err := conn.Texts("SELECT column_name, " + columnFacts + " FROM information_schema.columns WHERE table_schema = " +
			quoteText(s.config.Database) + " AND table_name = " + quoteText(table) + " ORDER BY ordinal_position")
		for _, facts := range listed {
			if c := describeColumn(facts[0], facts[1:]); c.Unreadable == "" {
				columns, names = append(columns, row.Column{Name: c.Name, Type: c.Type}), append(names, quoteName(c.Name))
			}
		}
		return err
	})
	if err == nil && len(columns) == 0 {
		err = &connectors.SetupError{
			Cause:  "the table " + quoteTable(s.config.Database, table) + " does not exist, or the MySQL account may not read it",
			Remedy: "check its name, and grant SELECT on it",
		}
	}
	if err != nil {
		return discover.Sample{}, err
	}
	return s.Preview(ctx, "SELECT "+strings.Join(names, ", ")+" FROM "+quoteTable(s.config.Database, table), columns, time.UTC, limit)
}

// Preview returns the first rows of a SELECT. The server cuts long values, and gives up after limit.
func (s *Source) Preview(ctx context.Context, sql string, columns []row.Column, zone *time.Location, limit time.Duration) (discover.Sample, error) {
	sample, columns := discover.NewSample(columns), slices.Clone(columns)
	names, values := make([]string, len(columns)), make([]string, len(columns))
	for i := range columns {
		names[i] = fmt.Sprint("c", i)
		// One more than is shown tells that there is more.
		switch values[i] = names[i]; columns[i].Type.Kind {
		case row.Text, row.Enum, row.Set, row.JSON:
			values[i], columns[i].Type = fmt.Sprintf("LEFT(%s, %d)", names[i], discover.SampleLength+1), row.Type{Kind: row.Text}
		case row.Bytes, row.Geometry:
			values[i], columns[i].Type = fmt.Sprintf("LEFT(CAST(%s AS BINARY), %d)", names[i], discover.SampleLength+1), row.Type{Kind: row.Bytes}
		}
	}
	from := fmt.Sprintf("(%s\n) result (%s)", sql, strings.Join(names, ", "))
	err := s.queryWithin(ctx, limit, values, from, discover.SampleRows, columns, zone, func(packed []byte) error {
		sample.Add(columns, packed, zone)
		return nil
	})
	if wire.Code(err) == errTimeLimit {
		sample.Note, err = fmt.Sprintf("MySQL was stopped after %s, so there may be more rows", limit), nil
	}
	return sample, err
}

// FirstRows yields up to count rows of a table, without a snapshot or the log. The server gives up after limit.
func (s *Source) FirstRows(ctx context.Context, read connectors.TableRead, count int, limit time.Duration, yield func(packed []byte) error) error {
	var columns []row.Column
	var names []string
	for _, i := range read.Columns {
		c := read.Table.Columns[i]
		columns, names = append(columns, row.Column{Name: c.Name, Type: c.Type}), append(names, quoteName(c.Name))
	}
	return s.queryWithin(ctx, limit, names, quoteTable(read.Table.Database, read.Table.Name), count, columns, time.UTC, yield)
}

// errTimeLimit is ER_QUERY_TIMEOUT.
const errTimeLimit = 3024

// queryWithin casts BIT values itself, since Query would wrap the SELECT, and only the outermost one's hint counts.
func (s *Source) queryWithin(ctx context.Context, limit time.Duration, values []string, from string, count int, columns []row.Column, zone *time.Location, yield func([]byte) error) error {
	values, columns = slices.Clone(values), slices.Clone(columns)
	for i := range columns {
		if columns[i].Type.Kind == row.Bit {
			values[i], columns[i].Type = "CAST("+values[i]+" AS UNSIGNED)", row.Type{Kind: row.Int, Size: 8, Unsigned: true}
		}
	}
	sql := fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(%d) */ %s FROM %s LIMIT %d", limit.Milliseconds(), strings.Join(values, ", "), from, count)
	return s.Query(ctx, sql, columns, zone, yield)
}
