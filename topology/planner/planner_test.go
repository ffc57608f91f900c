package planner

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/topology"
)

var update = flag.Bool("update", false, "rewrite the expected plans")

func shop() []row.Table {
	number := row.Type{Kind: row.Int, Size: 4, Precision: 10}
	text := row.Type{Kind: row.Text, Precision: 20, Collation: "utf8mb4_0900_ai_ci"}
	nullable := func(t row.Type) row.Type { t.Nullable = true; return t }
	return []row.Table{
		{Database: "live", Name: "orders", Key: []int{0}, Uniques: [][]int{{0}}, Columns: []row.TableColumn{
			{Name: "order_id", Type: number}, {Name: "customer_id", Type: number}, {Name: "code", Type: nullable(text)},
			{Name: "total", Type: row.Type{Kind: row.Decimal, Precision: 10, Scale: 2}}, {Name: "hidden", Type: number, Invisible: true},
			{Name: "placed", Type: row.Type{Kind: row.Datetime}, Invisible: true},
		}},
		{Database: "live", Name: "customers", Key: []int{0}, Uniques: [][]int{{0}, {2}}, Columns: []row.TableColumn{
			{Name: "customer_id", Type: number}, {Name: "name", Type: text}, {Name: "email", Type: nullable(text)},
		}},
		{Database: "live", Name: "coupons", Key: []int{0}, Uniques: [][]int{{0}}, Columns: []row.TableColumn{
			{Name: "code", Type: text}, {Name: "percent", Type: number},
		}},
		{Database: "live", Name: "events", Columns: []row.TableColumn{
			{Name: "order_id", Type: number}, {Name: "odd", Type: text, Unreadable: "its character set is not supported"},
		}},
	}
}

const preamble = `version: 1
name: t
connections: {shop: {type: mysql, url: "mysql://u@h/live"}, lake: {type: iceberg, url: "sqlite:c.db"}, ` +
	`bus: {type: kafka, brokers: [k:9092], tables: {clicks: ` + events + `, shows: ` + events + `}}, ` +
	`cache: {type: redis, url: "redis://h", tables: {users: {key: "user:{id}", columns: {id: int, tier: text}}}}}
`

const events = `{columns: {user: int, page: text, at: datetime(3)}, time: {column: at, lateness: 1m}}`

// planText plans a view's SQL, which starts at line 7 and column 5, or else views and sinks written out.
func planText(text string) (*Result, error) { return planOver(text, shop()) }

func planOver(text string, tables []row.Table) (*Result, error) {
	if !strings.Contains(text, "sinks:") {
		text = "sinks: {s: {from: v, to: lake, table: n.t}}\nviews:\n  v: |\n    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ")
	}
	t, err := topology.Parse("t.yaml", []byte(preamble+text+"\n"), func(string) (string, bool) { return "", false })
	if err != nil {
		return nil, err
	}
	schemas := Declared(t)
	schemas["shop"], schemas["lake"] = Schema{Source: "shop", Tables: tables}, Schema{Lake: &Lake{}}
	result, problems := Plan(t, schemas)
	return result, problems.Err()
}

func describePlan(result *Result) string {
	var out strings.Builder
	for _, sink := range result.Sinks {
		var columns, key []string
		for _, c := range sink.View.Columns {
			columns = append(columns, c.Name+" "+c.Type.String()+map[bool]string{true: "?"}[c.Type.Nullable])
		}
		for _, c := range sink.View.Key {
			key = append(key, sink.View.Columns[c].Name)
		}
		fmt.Fprintf(&out, "%s: %s\nkey: %v\n", sink.Name, strings.Join(columns, ", "), key)
		if missing, keyless := sink.View.KeyHint(); sink.View.Single {
			fmt.Fprintln(&out, "single")
		} else if len(key) == 0 && !sink.View.Append {
			fmt.Fprintf(&out, "needs: %v, keyless: %q\n", missing, keyless)
		}
		if sink.View.Forgets {
			fmt.Fprintf(&out, "forgets, append: %t\n", sink.View.Append)
		}
	}
	for _, view := range result.Describe() {
		for _, state := range view.State {
			fmt.Fprintln(&out, strings.Join(strings.Fields(fmt.Sprint("stores ", state.Holds, " ", state.Freed, " ", strings.Join(state.SharedWith, " "))), " "))
		}
	}
	for _, note := range result.Notes {
		fmt.Fprintln(&out, "note:", note)
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(&out, "warning:", warning)
	}
	return out.String()
}

// Each case in the archive is its input, a line of "=>", and the plan or the mistakes.
func TestCases(t *testing.T) {
	eachCase(t, "testdata/cases.txtar", func(input string) string {
		result, err := planText(input)
		if err != nil {
			return fmt.Sprintln(err)
		}
		return describePlan(result)
	})
}

func eachCase(t *testing.T, path string, describe func(input string) string) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for i, file := range archive.Files {
		input, want, _ := strings.Cut(string(file.Data), "=>\n")
		got := describe(input)
		archive.Files[i].Data = []byte(input + "=>\n" + got)
		if diff := cmp.Diff(want, got); diff != "" && !*update {
			t.Errorf("%s:\n%s", file.Name, diff)
		}
	}
	if *update {
		if err := os.WriteFile(path, txtar.Format(archive), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func mustPlan(t *testing.T, text string) *Result {
	t.Helper()
	result, err := planText(text)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestServerSQLNamesDatabases(t *testing.T) {
	got := mustPlan(t, "SELECT shop.orders.order_id FROM shop.orders WHERE code = 'shop.orders'").Sinks[0].View.SQL
	if want := "select live.orders.order_id from live.orders where `code` = 'shop.orders'"; got != want {
		t.Fatalf("got %s", got)
	}
}

func TestFingerprintsFollowMeaningAndNotSpelling(t *testing.T) {
	of := func(sql string) (*plan.View, string) {
		p := mustPlan(t, sql).Plan
		return p.Views[0], p.StateID()
	}
	view, stored := of("SELECT o.order_id, c.name FROM shop.orders o JOIN shop.customers c USING (customer_id) WHERE total > 1")
	respelled, same := of("select order_id, name -- a comment\nfrom shop.orders as a inner join shop.customers as b on a.customer_id = b.customer_id where (total > 1)")
	if view.ID != respelled.ID || stored != same {
		t.Error("respelling changed a fingerprint")
	}
	edited, same := of("SELECT o.order_id, c.name FROM shop.orders o JOIN shop.customers c USING (customer_id) WHERE total > 2")
	if view.ID == edited.ID || stored != same {
		t.Error("a new filter must change the view and keep the state")
	}
	if _, wider := of("SELECT o.order_id, c.email FROM shop.orders o JOIN shop.customers c USING (customer_id) WHERE total > 1"); wider == stored {
		t.Error("another column kept the state's fingerprint")
	}
}

func FuzzPlan(f *testing.F) {
	archive, err := txtar.ParseFile("testdata/cases.txtar")
	if err != nil {
		f.Fatal(err)
	}
	for _, file := range archive.Files {
		input, _, _ := strings.Cut(string(file.Data), "=>\n")
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, text string) {
		result, err := planText(text)
		if err != nil {
			return
		}
		for _, view := range result.Plan.Views {
			if len(view.Routes) != len(view.Inputs) || len(view.Select) != len(view.Columns) {
				t.Fatalf("view %s is not wholly planned", view.Name)
			}
		}
		traced(result)
	})
}
