package flink

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

var update = flag.Bool("update", false, "rewrite the expected scripts and refusals")

// secret is the value of every variable, and of each secret that a file spells out.
const secret = "hunter2"

// newTable takes columns such as "id int not null". The first is the key, unless it can be NULL.
func newTable(t *testing.T, database, name string, columns ...string) row.Table {
	t.Helper()
	table := row.Table{Database: database, Name: name}
	for _, column := range columns {
		name, declared, _ := strings.Cut(column, " ")
		parsed, err := row.ParseType(declared)
		if err != nil {
			t.Fatal(err)
		}
		table.Columns = append(table.Columns, row.TableColumn{Name: name, Type: parsed})
	}
	if !table.Columns[0].Type.Nullable {
		table.Key, table.Uniques = []int{0}, [][]int{{0}}
	}
	return table
}

// schemasOf has what the MySQL connections shop and members would be found to hold.
func schemasOf(t *testing.T, parsed *topology.Topology) map[string]planner.Schema {
	t.Helper()
	orders := newTable(t, "live", "orders", "id bigint not null", "customer_id int not null", "qty int not null", "price decimal(10,2)",
		"status enum('new','paid') not null", "placed datetime(3) not null", "paid_at timestamp")
	orders.Cascades = []row.Cascade{{Columns: []int{1}, ParentDatabase: "live", Parent: "customers", Referenced: []string{"customer_id"}, OnDelete: row.Follow}}
	schemas := planner.Declared(parsed)
	schemas["shop"] = planner.Schema{Source: "shop", Tables: []row.Table{
		orders,
		newTable(t, "live", "customers", "customer_id int not null", "name varchar(20) not null", "region varchar(9)"),
		newTable(t, "live", "odd", "id int not null", "opens time", "wide decimal(50,2)", "fine decimal(30,10)", "doc json", "ratio double"),
		newTable(t, "live", "it's, `here`", "id int not null"),
		newTable(t, "live", "log", "line text"),
	}}
	var shards []planner.Stored
	for _, place := range [][3]string{{"127.0.0.1:3306", "member_1", "visits_1"}, {"127.0.0.1:3306", "member_1", "visits_2"}, {"127.0.0.1:3307", "member_1", "visits_1"}} {
		shards = append(shards, planner.Stored{Source: place[0], Server: place[0], Table: new(newTable(t, place[1], place[2], "id int not null", "page text"))})
	}
	visits, err := planner.Unite("members", "visits", shards)
	if err != nil {
		t.Fatal(err)
	}
	schemas["members"] = planner.Schema{Source: "members", Tables: []row.Table{visits}, Shards: map[string][]planner.Stored{"visits": shards}}
	return schemas
}

// export returns the script or the refusals of a file that millrace itself accepts.
func export(t *testing.T, source topology.Source, redisConnector string) string {
	t.Helper()
	parsed, err := source.Parse(func(string) (string, bool) { return secret, true })
	if err != nil {
		t.Fatal(err)
	}
	schemas := schemasOf(t, parsed)
	planned, problems := planner.Plan(parsed, schemas)
	if err := problems.Err(); err != nil {
		t.Fatal(err)
	}
	script, problems := Export(Input{Source: source, Topology: parsed, Schemas: schemas, Sinks: planned.Sinks, RedisConnector: redisConnector})
	if err := problems.Err(); err != nil {
		return err.Error() + "\n"
	}
	if strings.Contains(script, secret) {
		t.Errorf("the script holds a secret:\n%s", script)
	}
	return script
}

// Each archive is a topology, and then its script.sql or its refusals.
func TestGolden(t *testing.T) {
	for path, archive := range goldenFiles(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			input, want := archive.Files[0], &archive.Files[1]
			redisConnector := ""
			if want.Name == "script.sql" {
				redisConnector = "print"
			}
			got := export(t, topology.Source{File: input.Name, Content: input.Data}, redisConnector)
			if isScript := strings.HasPrefix(got, "--"); isScript != (want.Name == "script.sql") {
				t.Fatalf("want %s, got:\n%s", want.Name, got)
			}
			if *update {
				want.Data = []byte(got)
				if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(string(want.Data), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func goldenFiles(t *testing.T) map[string]*txtar.Archive {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no golden files", err)
	}
	archives := map[string]*txtar.Archive{}
	for _, path := range paths {
		if archives[path], err = txtar.ParseFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return archives
}

func registered(file string) topology.Source {
	return topology.Source{File: "t.yaml", Content: []byte("version: 1\nname: t\n" + file), Registered: map[string]string{
		"shop": "type: mysql\nurl: \"mysql://cdc:${FROM_CATALOG}@127.0.0.1/live\"\n",
		"bus":  "type: kafka\nbrokers: [\"127.0.0.1:9092\"]\n",
	}}
}

func TestRegisteredConnectionKeepsItsReference(t *testing.T) {
	script := export(t, registered("sinks: {copy: {from: shop.customers, to: bus}}"), "")
	if !strings.Contains(script, "'password' = '${FROM_CATALOG}'") {
		t.Error(script)
	}
}

func TestNestedOperandsDoNotDoubleForEver(t *testing.T) {
	nested := strings.Repeat("TUMBLE(", 10) + "placed" + strings.Repeat(`, "1m")`, 10)
	got := export(t, registered("views: {v: 'SELECT id, "+nested+" AS n FROM shop.orders'}\nsinks: {s: {from: v, to: bus}}"), "")
	if !strings.Contains(got, "grow too large") {
		t.Errorf("%.200s", got)
	}
}

func TestDocsListFunctionsAndDifferences(t *testing.T) {
	page, err := os.ReadFile("../../docs/flink.md")
	if err != nil {
		t.Fatal(err)
	}
	for path, archive := range goldenFiles(t) {
		for _, match := range regexp.MustCompile(`(?m)^-- \* ([^:]+):`).FindAllSubmatch(archive.Files[1].Data, -1) {
			if !strings.Contains(string(page), "| "+string(match[1])+" |") {
				t.Errorf("docs/flink.md has no row for %s, which %s names", match[1], path)
			}
		}
	}
	for function := range functions {
		if !strings.Contains(string(page), "`"+strings.ToUpper(function)+"`") {
			t.Errorf("docs/flink.md does not list %s", function)
		}
	}
}
