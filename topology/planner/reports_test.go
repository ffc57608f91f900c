package planner

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"millrace/topology"
)

const reportsFile = `version: 1
name: t
connections:
  bus: {type: kafka, brokers: [k:9092], tables: {clicks: {columns: {at: datetime, seen: datetime, slot: int, note: text}}}}
  out: {type: iceberg, url: "sqlite:c.db"}
views: {plain: SELECT * FROM bus.clicks, loop: SELECT * FROM r}
reports:
  `

func planReports(t *testing.T, rest string) (*Result, topology.Problems) {
	t.Helper()
	parsed, err := topology.Parse("t.yaml", []byte(reportsFile+rest+"\n"), os.LookupEnv)
	if err != nil {
		t.Fatal(err)
	}
	return Plan(parsed, Declared(parsed))
}

// In each case, the mistake is to be reported where ^ stands.
func TestMistakesInAReportsSQLAreWhereTheyWereWritten(t *testing.T) {
	const from = "r: {from: bus.clicks, time: at, "
	for report, want := range map[string]string{
		"r: {from: ^bus.click, time: at}":                        `try "clicks"`,
		"r: {from: ^plian, time: at}":                            `try "plain"`,
		"r: {from: bus.clicks, time: ^ta}":                       `no column "ta"`,
		"r: {from: bus.clicks, time: ^slot}":                     "must be a DATETIME",
		"r: {from: plain, time: ^at}":                            "must close",
		from + "dimensions: [slot, ^notes]}":                     `try "note"`,
		from + "dimensions: {slots: 1 + ^slots}}":                `try "slot"`,
		from + "where: slot > 1 AND ^nose = 'a'}":                `try "note"`,
		from + "where: slot > ^> 1}":                             "syntax error",
		from + "measures: {slots: count, n: sum(2 * ^slots)}}":   `try "slot"`,
		from + "measures: {n: sum(^slots), share: n / count()}}": `try "slot"`,
	} {
		_, problems := planReports(t, strings.Replace(report, "^", "", 1))
		at := topology.Pos{File: "t.yaml", Line: 8, Column: 3 + strings.Index(report, "^")}
		if problems, _ = errors.AsType[topology.Problems](problems.Err()); len(problems) != 1 || problems[0].Pos != at || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%s:\n%v\nwant at %s: %s", report, problems, at, want)
		}
	}
	if _, problems := planReports(t, "r: {from: loop, time: at}"); !strings.Contains(problems.Error(), "cannot be recursive") {
		t.Errorf("a report on itself gives: %v", problems)
	}
}

func TestEachReportHasItsOwnReaderAndEventTime(t *testing.T) {
	planned, problems := planReports(t, "r: {from: bus.clicks, time: at}\n  s: {from: bus.clicks, time: seen}\n  again: {from: r, time: minute, measures: {n: sum(events)}}\n"+
		"sinks: {all: {from: plain, to: out, table: a.b}, minutes: {from: loop, to: out, table: a.c}}")
	if err := problems.Err(); err != nil || len(planned.Warnings) > 0 {
		t.Fatal(err, planned.Warnings)
	}
	var readers []string
	for _, table := range planned.Plan.Tables {
		readers = append(readers, table.Source+" "+table.Schema.Time)
	}
	if want := []string{"bus.clicks ", "bus.clicks:r at", "bus.clicks:r:again at", "bus.clicks:s seen"}; !slices.Equal(readers, want) {
		t.Errorf("the readers are %q, want %q", readers, want)
	}
}
