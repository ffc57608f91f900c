//go:build servers

package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/row"
	"millrace/internal/testenv"
)

// query returns a query's one column, printed in UTC.
func (f *fixture) query(sql string, t row.Type, zone *time.Location) (values []string, err error) {
	err = f.open().Query(f.t.Context(), strings.ReplaceAll(sql, "$DB", f.database), []row.Column{{Name: "v", Type: t}}, zone, func(packed []byte) error {
		field, _ := row.Next(packed)
		values = append(values, string(row.AppendText(nil, &t, field, time.UTC)))
		return nil
	})
	return values, err
}

func TestQueryPacksAnyWireType(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), "SET time_zone = '+00:00'", "CREATE TABLE t (ts TIMESTAMP(3), b BIT(16))", "INSERT INTO t VALUES ('2024-01-31 20:00:00.5', 12)")
	east := time.FixedZone("anything", 8*3600)
	for _, test := range []struct {
		value string
		as    row.Type
		want  string
	}{
		{"-7", row.Type{Kind: row.Decimal, Scale: 2}, "-7.00"},
		{"-9.995", row.Type{Kind: row.Decimal, Scale: 2}, "-10.00"},
		{"-0.001", row.Type{Kind: row.Decimal, Scale: 2}, "0.00"},
		{"2 / 3", row.Type{Kind: row.Decimal, Scale: 4}, "0.6667"},
		{"18446744073709551615.0", row.Type{Kind: row.Int}, "18446744073709551615"},
		{"3e0", row.Type{Kind: row.Int}, "3"},
		{"'12'", row.Type{Kind: row.Int}, "12"},
		{"3", row.Type{Kind: row.Double, Scale: row.FreeScale}, "3"},
		{"0.25", row.Type{Kind: row.Double, Scale: row.FreeScale}, "0.25"},
		{"1e20", row.Type{Kind: row.Text}, "1e20"},
		{"42", row.Type{Kind: row.Text}, "42"},
		{"'?' = '?' AND 'É' = 'e'", row.Type{Kind: row.Int}, "1"},
		{"@@sql_mode", row.Type{Kind: row.Text}, defaultSQLMode},
		{"'2024-02-03'", row.Type{Kind: row.Date}, "2024-02-03"},
		{"'2024-02-03 04:05:06.7'", row.Type{Kind: row.Datetime, Scale: 2}, "2024-02-03 04:05:06.70"},
		{"DATE '2024-02-03'", row.Type{Kind: row.Datetime}, "2024-02-03 00:00:00"},
		{"DATE '2024-02-03'", row.Type{Kind: row.Text}, "2024-02-03"},
		{"'-100:02:03.5'", row.Type{Kind: row.Time, Scale: 1}, "-100:02:03.5"},
		{"TIME '-01:02:03.5'", row.Type{Kind: row.Text}, "-01:02:03.5"},
		{"ts", row.Type{Kind: row.Timestamp, Scale: 3}, "2024-01-31 20:00:00.500"},
		{"ts + INTERVAL 0 DAY", row.Type{Kind: row.Datetime, Scale: 3}, "2024-02-01 04:00:00.500"},
		{"b", row.Type{Kind: row.Bit}, "12"},
		{"COALESCE(b)", row.Type{Kind: row.Bit}, "12"},
		{"MAX(b)", row.Type{Kind: row.Bit}, "12"},
		{"IF(ts, b, NULL)", row.Type{Kind: row.Bit}, "12"},
	} {
		if got, err := f.query("SELECT "+test.value+" FROM $DB.t", test.as, east); err != nil || !slices.Equal(got, []string{test.want}) {
			t.Errorf("%s as %s: got %q, %v, want %q", test.value, test.as, got, err, test.want)
		}
	}
	_, err := f.query("SELECT 'many'", row.Type{Kind: row.Int}, east)
	wantError(t, err, "column v")
	_, err = f.query("SELECT 1, 2", row.Type{Kind: row.Int}, east)
	wantError(t, err, "2 columns")

	source, enough := f.open(), errors.New("enough")
	if err := source.Query(t.Context(), "SELECT 1", make([]row.Column, 1), east, func([]byte) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v, want yield's error", err)
	}
}

func testNamedZones(t *testing.T, server *testenv.MySQL) {
	// In Berlin both of these are half past two.
	want := []string{"2024-10-27 00:30:00", "2024-10-27 01:30:00"}
	f := newFixture(t, server, "SET time_zone = '+00:00'", "CREATE TABLE t (ts TIMESTAMP)", "INSERT INTO t VALUES ('"+strings.Join(want, "'), ('")+"')")
	berlin := must[*time.Location](t)(time.LoadLocation("Europe/Berlin"))
	_, err := f.query("SELECT ts FROM $DB.t", row.Type{Kind: row.Timestamp}, berlin)
	wantSetup(t, err, "Europe/Berlin", "mysql_tzinfo_to_sql")

	server.Exec(t, "mysql", "INSERT INTO time_zone VALUES (1, 'N')", "INSERT INTO time_zone_name VALUES ('Europe/Berlin', 1)",
		"INSERT INTO time_zone_transition_type VALUES (1, 0, 3600, 0, 'CET'), (1, 1, 7200, 1, 'CEST')",
		"INSERT INTO time_zone_transition VALUES (1, 1711846800, 1), (1, 1729990800, 0)")
	for sql, want := range map[string][]string{
		"SELECT UNIX_TIMESTAMP(ts) FROM $DB.t WHERE HOUR(ts) = 2": want,
		"SELECT MIN(ts) - INTERVAL 1 DAY FROM $DB.t":              {"2024-10-26 00:30:00"},
	} {
		if got, err := f.query(sql, row.Type{Kind: row.Timestamp}, berlin); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v, want %q", sql, got, err, want)
		}
	}
}

func TestTables(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t), `CREATE TABLE t (
		a MEDIUMINT UNSIGNED UNIQUE, b BIGINT NOT NULL INVISIBLE, c FLOAT, d DOUBLE(8,2), e VARCHAR(9) COLLATE latin1_bin NOT NULL, f DATETIME(3),
		UNIQUE k (e, b), UNIQUE x ((a + 1)))`,
		"CREATE TABLE u (a MEDIUMINT UNSIGNED, g TEXT CHARSET gb18030, e ENUM('😀') CHARSET utf8mb4, b ENUM('a', x'ff00') CHARSET binary, "+
			"FOREIGN KEY (a) REFERENCES t (a) ON DELETE RESTRICT, CONSTRAINT up FOREIGN KEY (a) REFERENCES t (a) ON UPDATE SET NULL)",
		"CREATE VIEW v AS SELECT 1")
	tables := must[[]row.Table](t)(f.open().Tables(t.Context(), f.database))
	want := row.Table{Database: f.database, Name: "t", Key: []int{4, 1}, Uniques: [][]int{{0}, {4, 1}}, Columns: []row.TableColumn{
		{Name: "a", Type: row.Type{Kind: row.Int, Nullable: true, Unsigned: true, Size: 3, Precision: 8}},
		{Name: "b", Type: row.Type{Kind: row.Int, Size: 8, Precision: 19}, Invisible: true},
		{Name: "c", Type: row.Type{Kind: row.Float, Nullable: true, Precision: 12, Scale: row.FreeScale}},
		{Name: "d", Type: row.Type{Kind: row.Double, Nullable: true, Precision: 8, Scale: 2}},
		{Name: "e", Type: row.Type{Kind: row.Text, Precision: 9, Collation: "latin1_bin"}},
		{Name: "f", Type: row.Type{Kind: row.Datetime, Nullable: true, Scale: 3}},
	}}
	if diff := cmp.Diff(want, tables[0]); diff != "" || len(tables) != 2 {
		t.Fatalf("of %d tables, the first differs:\n%s", len(tables), diff)
	}
	if diff := cmp.Diff([]row.Cascade{{Columns: []int{0}, Constraint: "up", ParentDatabase: f.database, Parent: "t", Referenced: []string{"a"}, OnUpdate: row.SetNull}}, tables[1].Cascades); diff != "" {
		t.Error(diff)
	}
	for _, column := range tables[1].Columns[1:] {
		if column.Unreadable == "" {
			t.Errorf("column %s is taken to be readable", column.Name)
		}
	}
	f.request("u").start(checkpoint{}, nil).stops("column g", "gb18030")
	f.request("u:a").start(checkpoint{}, nil).matches()
}

func TestAnAbandonedQueryEndsOnTheServer(t *testing.T) {
	f := newFixture(t, testenv.SharedMySQL(t))
	const endless = "SELECT BENCHMARK(1e12, MD5('abandoned'))"
	integer := row.Type{Kind: row.Int}
	running := func() bool {
		count, err := f.query("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'SELECT BENCHMARK%'", integer, nil)
		return err == nil && count[0] != "0"
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended, source := make(chan error, 1), f.open()
	go func() {
		ended <- source.Query(ctx, endless, []row.Column{{Name: "v", Type: integer}}, nil, func([]byte) error { return nil })
	}()
	testenv.Eventually(t, "the query to start", running)
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the cancellation", err)
	}
	testenv.Eventually(t, "the query to end", func() bool { return !running() })
}
