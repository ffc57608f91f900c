package planner

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"millrace/topology"
)

func renamedSQL(sql, oldName, newName string) (string, error) {
	edits, err := Rename(topology.NewText("v", sql), oldName, newName)
	slices.SortFunc(edits, func(a, b topology.Edit) int { return b.Start - a.Start })
	for _, e := range edits {
		sql = sql[:e.Start] + e.With + sql[e.End:]
	}
	return sql, err
}

// In these, <a|b> is a before and b after, and <> stands for <sales|deals>.
var renamedQueries = []string{
	"SELECT <>.id, <>.* FROM <> JOIN db.t ON t.id = <>.id -- sales",
	"SELECT s.sales, 'sales', 1 AS sales, Sales.id FROM <> s, db.t Sales",
	"SELECT <`sales`|`deals`>.id FROM (db.t, <`sales`|`deals`>)",
	"SELECT id FROM db.t WHERE EXISTS (SELECT 1 FROM <> WHERE <>.id = t.id) UNION SELECT id FROM <>;",
	"SELECT sales.id, db.sales.id, sales.t.id FROM db.sales, sales.t",
	"WITH sales AS (SELECT id FROM <sales|deals AS sales>), other AS (SELECT id FROM sales) SELECT sales.id FROM sales",
	"SELECT x.id FROM (WITH sales AS (SELECT 1 AS id) SELECT 1 AS id) x, <>",
	"WITH a AS (SELECT id FROM <>) SELECT id FROM a UNION SELECT id FROM <>",
	"SELECT sales.id, deals.id FROM <sales|deals AS sales> JOIN db.t deals USING (id)",
	"SELECT sales.id FROM <sales|deals AS sales> WHERE id IN (SELECT sales.id FROM db.t sales)",
	"SELECT sales.id FROM <> sales",
	"SELECT SUM(sales.total) FROM <sales|deals AS sales>",
	"SELECT SUM(<>.total) AS total FROM <>",
}

var alternatives = regexp.MustCompile(`<([^|<>]*)\|([^<>]*)>`)

func TestRenameChangesOnlyWhatMeansTheView(t *testing.T) {
	for _, query := range renamedQueries {
		query = strings.ReplaceAll(query, "<>", "<sales|deals>")
		before, want := alternatives.ReplaceAllString(query, "$1"), alternatives.ReplaceAllString(query, "$2")
		if got, err := renamedSQL(before, "sales", "deals"); got != want || err != nil {
			t.Errorf("got  %s (%v)\nwant %s", got, err, want)
		}
	}
}

// In these, <> stands for <db.sales|db.deals>.
var renamedTables = []string{
	"SELECT <sales|deals>.id, <sales|deals>.*, <>.total FROM <> JOIN db.t ON t.id = <sales|deals>.id -- db.sales",
	"SELECT db.sales, 'db.sales' FROM <> s JOIN db.t db USING (id)",
	"SELECT id FROM <`db`.`sales`|`db`.`deals`> WHERE id IN (SELECT id FROM <db . sales|db.deals>)",
	"SELECT sales.id FROM other.sales JOIN sales.t USING (id) JOIN db.sales_2 USING (id)",
	"SELECT sales.id, <db.sales|sales>.total FROM <db.sales|db.deals AS sales> JOIN other.deals USING (id)",
	"SELECT sales.id FROM other.sales WHERE id IN (SELECT s.id FROM <> s)",
	"SELECT /*+ LOOKUP(sales) */ sales.id FROM db.t JOIN <db.sales|db.deals AS sales> USING (id)",
	"WITH sales AS (SELECT id FROM <db.sales|db.deals>) SELECT id FROM db.t",
	"SELECT MAX(sales.id) FROM <db.sales|db.deals AS sales>",
}

func TestRenameChangesOnlyWhatMeansTheTable(t *testing.T) {
	for _, query := range renamedTables {
		query = strings.ReplaceAll(query, "<>", "<db.sales|db.deals>")
		before, want := alternatives.ReplaceAllString(query, "$1"), alternatives.ReplaceAllString(query, "$2")
		if got, err := renamedSQL(before, "db.sales", "db.deals"); got != want || err != nil {
			t.Errorf("got  %s (%v)\nwant %s", got, err, want)
		}
	}
	for _, c := range [][4]string{
		{"db.order", "db.orders", "SELECT `order`.id FROM db.`order` order by 1 limit 1", "SELECT orders.id FROM db.orders order by 1 limit 1"},
		{"bus.clicks", "bus.ad.clicks", "SELECT clicks.id FROM bus.clicks", "SELECT clicks.id FROM bus.`ad.clicks` AS clicks"},
		{"lake.a.x", "cold.b.y", "SELECT x.id, lake.a.x.n, lake.a.x.* FROM lake.a.x JOIN lake.a.z USING (id)", "SELECT y.id, cold.b.y.n, cold.b.y.* FROM cold.b.y JOIN lake.a.z USING (id)"},
		{"bus.ad-clicks", "bus.clicks", "SELECT id FROM bus.`ad-clicks`", "SELECT id FROM bus.clicks"},
	} {
		if got, err := renamedSQL(c[2], c[0], c[1]); got != c[3] || err != nil {
			t.Errorf("got  %s (%v)\nwant %s", got, err, c[3])
		}
	}
}

func TestRenameQuotesANameThatNeedsIt(t *testing.T) {
	for _, c := range [][3]string{{"sales", "all-sales", "`all-sales`"}, {"sales", "order", "`order`"}, {"status", "deals", "deals"}} {
		if got, err := renamedSQL("SELECT id FROM "+c[0], c[0], c[1]); got != "SELECT id FROM "+c[2] || err != nil {
			t.Errorf("%s to %s gives %s, %v", c[0], c[1], got, err)
		}
	}
}

func TestRenameRefusesWhatWouldChangeTheMeaning(t *testing.T) {
	for query, want := range map[string]string{
		"WITH deals AS (SELECT 1 AS id) SELECT id FROM day": "v:1:47: deals would here mean the query of that name",
		"SELECT (SELECT MAX(id) FROM day)":                  "v:1:29: a column is named after the text",
		"SELECT at + INTERVAL 1 day AS later FROM day":      "day is also a keyword",
		"SELECT FROM day": "syntax error",
	} {
		if _, err := renamedSQL(query, "day", "deals"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", query, err, want)
		}
	}
}

// FuzzRename checks that the result is SQL, and no longer reads anything by its old name.
func FuzzRename(f *testing.F) {
	for _, query := range renamedQueries {
		f.Add(alternatives.ReplaceAllString(strings.ReplaceAll(query, "<>", "sales"), "$1"))
	}
	for _, query := range renamedTables {
		f.Add(alternatives.ReplaceAllString(strings.ReplaceAll(query, "<>", "db.sales"), "$1"))
	}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, prefix := range []string{"", "db."} {
			renamed, err := renamedSQL(sql, prefix+"sales", prefix+"deals")
			if err != nil {
				continue
			}
			if again, err := renamedSQL(renamed, prefix+"sales", prefix+"others"); again != renamed || err != nil {
				t.Errorf("%q became %q, and then %q, %v", sql, renamed, again, err)
			}
		}
	})
}
