//go:build servers

package mysql

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// suite is what holds with and without GTIDs.
var suite = map[string]func(*testing.T, *testenv.MySQL){
	"cases":                      testCases,
	"key ranges":                 testKeyRanges,
	"writes during the copy":     testWritesDuringCopy,
	"restart during the copy":    testRestartDuringCopy,
	"cascades during the copy":   testCascadesDuringCopy,
	"DDL around the copy":        testDDLAroundCopy,
	"a busy table without a key": testBusyKeylessTable,
	"a cut in the copy":          testCutInCopy,
	"a cut in a transaction":     testCutInTransaction,
	"a silent connection":        testSilentConnection,
	"random changes":             testRandomChanges,
	"a table that is added":      testAddedTable,
	"the consumer's review":      testReview,
	"batches":                    testBatches,
}

func runSuite(t *testing.T, server *testenv.MySQL) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func TestWithGTID(t *testing.T) {
	t.Parallel()
	runSuite(t, testenv.SharedMySQL(t))
}

func TestWithoutGTID(t *testing.T) {
	t.Parallel()
	runSuite(t, testenv.StartMySQL(t, testenv.MySQLOptions{}))
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	runSuite(t, testenv.StartMySQL(t, testenv.MySQLOptions{MariaDB: true}))
}

// testCases runs the scripts in testdata/cases. A script is statements, each ending a line with
// a semicolon, and these lines. $DB is the database's name.
//
//	# name                starts another case, in a new database
//	> only NEED...        gtid, no-gtid, mariadb, mysql, unlogged-cascades, or a least version of MySQL: 8 or 8.4
//	> read [table...]     starts a Read, as fixture.request does, and waits until it is exact
//	> restart             ends the Read, and resumes from its position
//	> copies word | word  the Read catches up, by copying tables again for a cause with these words; with no word it may, and without this line not
//	> sound               the tables as they are now are what a stop must leave stored
//	> stops word | word   the Read ends with these words, and so does one that resumes it
//
// A case that does not stop ends with the log's rows, those of a reader that has slept through it all, a fresh copy's,
// Query's and MySQL's own text all equal.
func testCases(t *testing.T, server *testenv.MySQL) {
	for _, path := range must[[]string](t)(filepath.Glob("testdata/cases/*.sql")) {
		for _, script := range strings.Split("\n"+string(must[[]byte](t)(os.ReadFile(path))), "\n# ")[1:] {
			name, script, _ := strings.Cut(script, "\n")
			if applies(t, server, script) {
				t.Run(name, func(t *testing.T) { runCase(t, server, script) })
			}
		}
	}
}

func applies(t *testing.T, server *testenv.MySQL, script string) bool {
	only, restricted := strings.CutPrefix(script, "> only ")
	if !restricted {
		return true
	}
	only, _, _ = strings.Cut(only, "\n")
	return serverIs(t, server, strings.Fields(only)...)
}

func serverIs(t *testing.T, server *testenv.MySQL, needs ...string) bool {
	conn := server.Root(t, "")
	v := must[version](t)(parseVersion(conn.GetServerVersion()))
	gtid := v.maria || texts(t, conn, "SELECT @@gtid_mode")[0][0] == "ON"
	facts := map[string]bool{"gtid": gtid, "no-gtid": !gtid, "mariadb": v.maria, "mysql": !v.maria, "8": v.isMySQL(8), "8.4": v.isMySQL(8, 4), "unlogged-cascades": !v.isMySQL(9, 6)}
	return !slices.ContainsFunc(needs, func(need string) bool { return !facts[need] })
}

func runCase(t *testing.T, server *testenv.MySQL, script string) {
	f := newFixture(t, server)
	conn := server.Root(t, f.database)
	var r *run
	var sound [][]string
	var pending string
	var first checkpoint
	// copies counts those that the script has accounted for.
	copies := 0
	noMoreCopies := func() {
		t.Helper()
		if causes := r.matches().causes(); len(causes) > copies {
			t.Errorf("tables were copied again: %q", causes[copies:])
		}
	}
	for line := range strings.Lines(strings.ReplaceAll(script, "$DB", f.database)) {
		directive, ok := strings.CutPrefix(strings.TrimSpace(line), "> ")
		if !ok {
			if pending += line; strings.HasSuffix(strings.TrimSpace(line), ";") {
				if _, err := conn.Execute(pending); err != nil {
					t.Fatalf("%s: %v", pending, err)
				}
				pending = ""
			}
			continue
		}
		switch verb, rest, _ := strings.Cut(directive, " "); verb {
		case "read":
			r = f.request(strings.Fields(rest)...).start(checkpoint{}, nil).matches()
			first, sound = r.last(), f.truth()
		case "restart":
			noMoreCopies()
			r, copies = f.start(r.end(), nil), 0
		case "copies":
			causes := r.matches().causes()
			wantError(t, errors.New(strings.Join(causes[copies:], "\n")), strings.Split(rest, " | ")...)
			copies = len(causes)
		case "sound":
			sound = f.truth()
		case "stops":
			r.stops(strings.Split(rest, " | ")...)
			f.expect(r.last().tables, sound)
			again := f.start(r.last(), nil)
			again.stops("")
			if resumed := again.last(); resumed.position != "" {
				f.expect(resumed.tables, sound)
			}
			r = nil
		}
	}
	if r != nil {
		noMoreCopies()
		f.start(first, nil).matches()
		f.start(checkpoint{}, nil).matches()
		f.expectText(server.Root(t, f.database))
	}
}

// expectText compares our rows, printed, with the text protocol's.
func (f *fixture) expectText(conn *client.Conn) {
	f.t.Helper()
	texts(f.t, conn, "SET time_zone = '+00:00'")
	for i, rows := range f.truth() {
		got, want := printRows(f.reads[i], rows), texts(f.t, conn, textSelectOf(f.reads[i]))
		slices.SortFunc(got, slices.Compare)
		slices.SortFunc(want, slices.Compare)
		if diff := cmp.Diff(want, got); diff != "" {
			f.t.Errorf("table %s (-MySQL +ours):\n%.4000s", f.reads[i].Table.Name, diff)
		}
	}
}

// textSelectOf makes every value a string, so that the client library does not reprint numbers.
func textSelectOf(read connectors.TableRead) string {
	var values []string
	for _, i := range read.Columns {
		value := quoteName(read.Table.Columns[i].Name)
		if read.Table.Columns[i].Type.Kind == row.Bit {
			value += " + 0"
		}
		values = append(values, "CONCAT("+value+")")
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM " + quoteName(read.Table.Name)
}

func texts(t *testing.T, conn *client.Conn, sql string) (rows [][]string) {
	t.Helper()
	result, err := conn.Execute(sql)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	if !result.HasResultset() {
		return nil
	}
	for i, values := range result.Values {
		line := make([]string, len(values))
		for j := range values {
			if line[j] = "NULL"; values[j].Value() != nil {
				line[j] = must[string](t)(result.GetString(i, j))
			}
		}
		rows = append(rows, line)
	}
	return rows
}
