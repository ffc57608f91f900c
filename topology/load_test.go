package topology

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"
)

var update = flag.Bool("update", false, "rewrite what testdata/*.txtar expects")

const header = "version: 1\nname: t\n"

var variables = map[string]string{"EMPTY": "", "HOST": "db:3307", "PASSWORD": "hunter2 @:/?#%+$é", "URL": "redis://:hunter2@cache"}

func parse(content string) (*Topology, error) {
	return Parse("/project/t.yaml", []byte(content), func(name string) (string, bool) {
		text, set := variables[name]
		return text, set
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func describe(t *Topology, err error) string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	values := func(texts []Text) (values []string) {
		for _, text := range texts {
			values = append(values, text.Value)
		}
		return values
	}
	if err != nil {
		add("%s", strings.ReplaceAll(err.Error(), "/project/t.yaml:", ""))
		var kept []Text
		for _, c := range t.Connections {
			kept = append(kept, c.Name)
		}
		for _, v := range t.Views {
			kept = append(kept, v.Name)
		}
		for _, s := range t.Sinks {
			kept = append(kept, s.Name)
		}
		if len(kept)+len(t.Broken) > 0 {
			add("kept %v, broken %v", values(kept), slices.Sorted(maps.Keys(t.Broken)))
		}
		return strings.Join(lines, "\n") + "\n"
	}
	add("topology %s owner=%q zone=%s", t.Name, t.Owner, time.Unix(0, 0).In(t.Zone).Format("-0700"))
	for _, c := range t.Connections {
		add("%s %s %s server_id=%d warehouse=%s", c.Type, c.Name.Value, string(c.URL), c.ServerID, c.Warehouse)
		if c.Type == Kafka {
			add("  brokers=%q tls=%v sasl=[%s %s %s] registry=%s", c.Brokers, c.TLS, c.SASL.Mechanism, c.SASL.User, string(c.SASL.Password), string(c.Registry))
		}
		if a := c.Lake; a != (LakeAccess{}) {
			add("  %v token=%s credential=%s secret=%s session=%s", a, string(a.Token), string(a.Credential), string(a.SecretKey), string(a.SessionToken))
		}
		lines = append(lines, describeServer(c)...)
		for _, table := range c.Tables {
			add("  %s", describeTable(table))
			lines = append(lines, describeWide(table)...)
		}
	}
	for _, v := range t.Views {
		add("view %s at %d:%d %q", v.Name.Value, v.SQL.Pos.Line, v.SQL.Pos.Column, v.SQL.Value)
	}
	for _, s := range t.Sinks {
		add("sink %s %s to %s freshness=%s adopt=%t exclude=%v%v redis=[%s %s %s] iceberg=[%s %s %s]",
			s.Name.Value, s.From.Value, s.To.Value, s.Freshness, s.Adopt, values(s.Exclude), values(s.ExcludeColumns),
			s.Key.Value, s.Format, s.TTL, s.Table.Value, s.Commit, s.KeepSnapshots)
		if l := s.Lake; l.SortBy != nil {
			add("  sort_by=%q bloom=%v copy_on_write=%t snapshots=%d keep_rows=[%s %s]", values(l.SortBy), values(l.Bloom), l.CopyOnWrite, l.SnapshotCount, l.KeepRowsBy.Value, l.KeepRowsFor)
		}
		if s.Append || s.PartitionBy != nil || t.Connection(s.To.Value).Type == Kafka {
			add("  append=%t partition_by=%q topic=%s key=%v partitions=%d", s.Append, values(s.PartitionBy), s.Topic.Value, values(s.KeyColumns), s.Partitions)
		}
	}
	lines = append(lines, describeIndexPath(t)...)
	lines = append(lines, describePolicies(t)...)
	if t.Tests != nil {
		lines = append(lines, describeTests(t.Tests)...)
	}
	return strings.Join(lines, "\n") + "\n"
}

func describeTable(t Table) string {
	text := fmt.Sprintf("table %s.%s %s key=%v uniques=%v", t.Schema.Database, t.Schema.Name, t.Format, t.Schema.Key, t.Schema.Uniques)
	if t.Schema.Remote {
		text += " at " + t.Key.Value
	}
	if t.Topic != "" {
		text += fmt.Sprintf(" topic=%s group=%s stream=%t latest=%t at=%s only=%s.%s time=[%s %s %s dead=%t] %v", t.Topic, t.Group, t.Schema.Stream,
			t.Latest, t.StartAt.UTC().Format(time.RFC3339), t.OnlyDatabase, t.OnlyTable, t.Schema.Time, t.Lateness, t.Idle, t.DeadIfLate, t.Metadata)
	}
	for _, column := range t.Schema.Columns {
		text += strings.TrimRight(fmt.Sprintf("\n    %s %s null=%t %s", column.Name, column.Type, column.Type.Nullable, column.Type.Collation), " ")
	}
	return text
}

func describeTests(tests *Tests) (lines []string) {
	add := func(verb string, rows Rows) {
		line := "  " + verb + " " + rows.Of.Value
		for _, r := range rows.Rows {
			var cells []string
			for i, v := range r.Values {
				cell := fmt.Sprintf("%q", v.Value)
				if v.Null {
					cell = "NULL"
				}
				if r.Names != nil {
					cell = r.Names[i].Value + "=" + cell
				}
				cells = append(cells, cell)
			}
			line += fmt.Sprint(" ", cells)
		}
		lines = append(lines, line)
	}
	for _, table := range tests.Tables {
		lines = append(lines, "test "+describeTable(table))
	}
	for _, rows := range tests.Rows {
		add("start with", rows)
	}
	for _, c := range tests.Cases {
		for _, step := range c.Steps {
			lines = append(lines, fmt.Sprintf("case %s, line %d, at %s", c.Name.Value, step.At.Line, step.Now.UTC().Format(time.RFC3339)))
			for _, change := range step.Changes {
				add(change.Verb, change.Rows)
			}
			for _, rows := range step.Expect {
				add("expect", rows)
			}
		}
	}
	return lines
}

// eachCase calls test with each topology in testdata, and the section after it.
func eachCase(test func(name, content string, want *txtar.File)) {
	for _, path := range must(filepath.Glob("testdata/*.txtar")) {
		archive := must(txtar.ParseFile(path))
		for pair := range slices.Chunk(archive.Files, 2) {
			test(strings.TrimSuffix(filepath.Base(path), ".txtar")+"/"+pair[0].Name, string(pair[0].Data), &pair[1])
		}
		if *update {
			must(0, os.WriteFile(path, txtar.Format(archive), 0o644))
		}
	}
}

func TestFiles(t *testing.T) {
	eachCase(func(name, content string, want *txtar.File) {
		t.Run(name, func(t *testing.T) {
			topology, err := parse(content)
			got := describe(topology, err)
			if *update {
				want.Data = []byte(got)
			}
			if diff := cmp.Diff(string(want.Data), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("a password is shown:\n%v", err)
			}
		})
	})
}

func TestSavedFormsReadAlike(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	eachCase(func(name, content string, want *txtar.File) {
		for form, saved := range map[string]string{
			"no last line end": strings.TrimSuffix(content, "\n"),
			"BOM":              "\ufeff" + content,
			"CRLF":             strings.ReplaceAll(content, "\n", "\r\n"),
			"CR":               strings.ReplaceAll(content, "\n", "\r"),
			"UTF-16":           must(utf16.NewEncoder().String(content)),
		} {
			if diff := cmp.Diff(string(want.Data), describe(parse(saved))); diff != "" {
				t.Errorf("%s with %s (-want +got):\n%s", name, form, diff)
			}
		}
	})
}

func TestLimits(t *testing.T) {
	doubling := header + "x-0: &a0 {owner: me}\n"
	for i := range 40 {
		doubling += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	copies := header + "x-sql: &sql " + strings.Repeat("x", 500_000) + "\nviews:\n"
	for i := range 20 {
		copies += fmt.Sprintf("  v%d: *sql\n", i)
	}
	for name, c := range map[string]struct{ content, want string }{
		"size":        {header + strings.Repeat("#", maxFileBytes), "larger than 1 MiB"},
		"brackets":    {header + "x-a: " + strings.Repeat("[", 10_000), "nested more than 32 deep"},
		"dashes":      {header + "x-a:\n" + strings.Repeat("- ", 10_000), "nested more than 32 deep"},
		"breadth":     {header + strings.Repeat("a: b\n", maxValues), "more than 20000 values"},
		"long key":    {header + strings.Repeat("k", 300) + ": v\n", "longer than 256 bytes"},
		"merges":      {doubling + "<<: *a40\n", "aliases and variables expanded"},
		"aliased SQL": {copies, "aliases and variables expanded"},
		"Latin-1":     {header + "owner: caf\xe9\n", "3:11: this is not UTF-8"},
		"control":     {header + "owner: a\x1b\n", "3:9: YAML does not allow the control character"},
	} {
		_, err := parse(c.content)
		if problems, _ := errors.AsType[Problems](err); len(problems) != 1 || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %.300v, want only %q", name, err, c.want)
		}
	}
}

func TestZones(t *testing.T) {
	for _, field := range []string{"", "timezone: UTC", "timezone: utc", "timezone: +00:00"} {
		if zone := must(parse(header + field)).Zone; zone != time.UTC {
			t.Errorf("%q gave %v, not time.UTC itself", field, zone)
		}
	}
	for written, want := range map[string]string{"+08:00": "+08:00", "-3:30": "-03:30", "Europe/Paris": "Europe/Paris"} {
		if got := must(parse(header + "timezone: " + written)).Zone.String(); got != want {
			t.Errorf("the zone %s is named %s, want %s", written, got, want)
		}
	}
}

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	must(0, os.Mkdir("conf", 0o755))
	must(0, os.WriteFile("conf/password", []byte(variables["PASSWORD"]+"\r\n"), 0o600))
	must(0, os.WriteFile("conf/t.yaml", []byte(header+`connections:
  db: {type: mysql, url: "mysql://${TOPOLOGY_TEST_USER}:${file:password}@db/shop"}
  lake: {type: iceberg, url: "sqlite:catalog.db"}
`), 0o644))

	if name, err := ReadName("conf/t.yaml"); name != "t" || err != nil {
		t.Errorf("ReadName without the variable gave %q, %v", name, err)
	}
	t.Setenv("TOPOLOGY_TEST_USER", "a:b")
	loaded := must(Load("conf/t.yaml"))
	user := must(url.Parse(string(loaded.Connection("db").URL))).User
	if password, _ := user.Password(); user.Username() != "a:b" || password != variables["PASSWORD"] {
		t.Errorf("got the user %q and the password %q", user.Username(), password)
	}
	if got, want := loaded.Connection("lake").Warehouse, must(filepath.Abs("conf")); got != want {
		t.Errorf("the warehouse is %s, want %s", got, want)
	}
	if printed := fmt.Sprintf("%v %+v %#v", loaded, loaded, loaded); strings.Contains(printed, "hunter2") {
		t.Errorf("printing a topology shows its password: %s", printed)
	}
	if _, err := Load("absent.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
}

func TestOfflineNeedsOnlyTheVariablesOfViews(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.yaml")
	content := header + `connections:
  db: {type: mysql, url: "mysql://cdc:${UNSET_IN_TEST}@db/shop"}
  bus:
    type: kafka
    brokers: ${UNSET_IN_TEST}
    sasl: {user: u, password: "${file:absent}"}
    tables: {clicks: {topic: "${UNSET_IN_TEST}", columns: {id: int}}}
sinks:
  s: {from: v, to: bus, topic: "${UNSET_IN_TEST}"}
views:
  v: SELECT id FROM bus.clicks
`
	must(0, os.WriteFile(path, []byte(content), 0o644))
	if loaded, err := loadOffline(path); err != nil || len(loaded.Connections) != 2 || len(loaded.Connection("bus").Tables) != 1 {
		t.Errorf("got %+v, %v", loaded, err)
	}
	must(0, os.WriteFile(path, []byte(content+"    WHERE id = ${UNSET_IN_TEST}\n"), 0o644))
	if _, err := loadOffline(path); err == nil || !strings.Contains(err.Error(), ":14:16: the variable UNSET_IN_TEST is not set") {
		t.Errorf("a view's variable gave %v", err)
	}
}

func FuzzParse(f *testing.F) {
	eachCase(func(_, content string, _ *txtar.File) { f.Add(content) })
	for _, c := range spellings {
		f.Add(header + "views:\n  v: " + c)
	}
	f.Fuzz(func(t *testing.T, content string) {
		// Random paths are not this test's to read.
		topology, err := parse(strings.ReplaceAll(content, "file", "FILE"))
		problems, isProblems := errors.AsType[Problems](err)
		if err != nil && !isProblems {
			t.Fatalf("the error is not Problems: %v", err)
		}
		for _, problem := range problems {
			if problem.Pos.Line < 1 || problem.Pos.Column < 1 || strings.Contains(problem.Message, "\n") {
				t.Errorf("malformed problem %q", problem)
			}
		}
		for _, view := range topology.Views {
			if len(view.SQL.places) != len(view.SQL.Value) || !slices.IsSortedFunc(view.SQL.places, comparePlaces) {
				t.Errorf("%q has the places %v", view.SQL.Value, view.SQL.places)
			}
		}
		for _, sink := range topology.Sinks {
			if topology.Connection(sink.To.Value) == nil {
				t.Errorf("the sink %s has no connection", sink.Name.Value)
			}
		}
	})
}

func loadOffline(path string) (*Topology, error) {
	source := must(ReadSource(path))
	source.Offline = true
	return source.Parse(os.LookupEnv)
}
