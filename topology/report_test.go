package topology

import (
	"errors"
	"strings"
	"testing"
)

const reportHeader = header + `connections:
  bus: {type: kafka, brokers: [k:9092], tables: {clicks: {columns: {at: datetime, slot: int}, time: {column: at}}}}
views: {taken: SELECT 1 FROM bus.clicks}
reports:
`

func TestAReportBecomesAView(t *testing.T) {
	for report, want := range map[string]string{
		"{from: bus.clicks}": "SELECT TUMBLE(at, '1m') AS minute,\n  COUNT(*) AS `events`\nFROM bus.clicks\nGROUP BY 1",
		`{from: taken, time: "FROM_UNIXTIME(ts)", where: "host <> '${HOST}'", dimensions: [order, {odd: slot % 2}], ` +
			`measures: {n: COUNT(*), u: "count( DISTINCT a, b )", share: sum(x = ')/') / n * 1.5, mean: avg(x)}}`: "SELECT TUMBLE((FROM_UNIXTIME(ts)), '1m') AS minute, `order`, (slot % 2) AS odd,\n" +
			"  COUNT(*) AS n,\n  COUNT(DISTINCT a, b) AS u,\n  1.5 * SUM(x = ')/') / COUNT(*) AS `share`,\n  SUM(x) / COUNT(x) AS mean\n" +
			"FROM taken\nWHERE (host <> '${HOST}')\nGROUP BY 1, 2, 3",
	} {
		parsed := must(parse(reportHeader + "  r: " + report + "\n"))
		if view := parsed.Views[1]; view.Name.Value != "r" || view.Written != want || strings.Contains(view.SQL.Value, "${") {
			t.Errorf("%s gives:\n%s\nwant:\n%s", report, view.Written, want)
		}
	}
}

// In each case, the mistake is to be reported where ^ stands.
func TestMistakesInAReportAreWhereTheyWereWritten(t *testing.T) {
	const from, alert = "r: {from: bus.clicks, ", "r: {from: bus.clicks, dimensions: slot, alerts: {"
	for report, want := range map[string]string{
		"^taken: {from: bus.clicks}":                                    "there is a view \"taken\" already",
		"^r: {from: taken}":                                             `needs "time"`,
		from + "^dimension: [slot]}":                                    `try "dimensions"`,
		from + "dimensions: [slot, ^Slot]}":                             "already",
		from + "dimensions: [^minute]}":                                 "a column `minute` already",
		from + "dimensions: [^user id]}":                                "as in {a_name: SQL}",
		from + "where: slot = 1^) OR (1}":                               "never opened",
		from + "where: slot = ^'a}":                                     "never closed",
		from + "where: slot = 1 ^-- why}":                               "no comment",
		from + "where: slot IN (^select 1)}":                            "no subquery",
		from + "measures: {m: ^max(slot)}}":                             "cannot be rolled up",
		from + "measures: {m: ^sum(distinct slot)}}":                    "cannot be rolled up",
		from + "measures: {m: ^sum(a) + sum(b)}}":                       "cannot be rolled up",
		from + "measures: {m: count / ^slot}}":                          "write sum(slot)",
		from + "measures: {m: ^m / count}}":                             "a ratio itself",
		from + "measures: {m: ^avg(slot) / count}}":                     "a ratio itself",
		from + "retention: ^10m}":                                       "at least 1h",
		from + "retention: ^401d}":                                      "at most 400d",
		alert + "a: {measure: ^event, above: 1}}}":                      `try "events"`,
		alert + "^a: {measure: events}}}":                               `"above" or "below"`,
		alert + "a: {measure: events, above: ^5%}}}":                    "must be a number",
		alert + "a: {measure: events, above: 1, ^below: 2}}}":           "always fire",
		alert + "a: {measure: events, above: 1, over: ^90s}}}":          "whole minutes",
		alert + "a: {measure: events, above: 1, for_each: ^slots}}}":    `try "slot"`,
		alert + "a: {measure: events, above: 1, where: {^slot: []}}}}":  "no values",
		alert + "a: {measure: events, above: 1, where: {^city: [1]}}}}": `no dimension "city"`,
	} {
		_, err := parse(reportHeader + "  " + strings.Replace(report, "^", "", 1) + "\n")
		problems, _ := errors.AsType[Problems](err)
		if at := (Pos{"/project/t.yaml", 7, 3 + strings.Index(report, "^")}); len(problems) != 1 || problems[0].Pos != at || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%s:\n%v\nwant at %s: %s", report, err, at, want)
		}
	}
}

func FuzzMeasure(f *testing.F) {
	for _, seed := range []string{"count", "100 * sum(a = ')') / count(distinct b, `c`)", "avg(x)", "n / n * 2", "sum(\\')"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, measure string) {
		parsed, err := parse(reportHeader + "  r: {from: bus.clicks, measures: {n: count, m: " + quoted(measure) + "}}\n")
		if err != nil {
			return
		}
		for _, sql := range []Text{parsed.Views[1].SQL, parsed.Reports[0].Parts[len(parsed.Reports[0].Parts)-1].SQL} {
			// Only our own SELECT is to be there, with all that is opened closed.
			if flaw := sql.slice(len("SELECT"), len(sql.Value)).flaw(); flaw != nil || len(sql.places) != len(sql.Value) {
				t.Fatalf("%q gives %q: %v", measure, sql.Value, flaw)
			}
		}
	})
}
