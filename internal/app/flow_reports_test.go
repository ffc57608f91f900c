package app

import (
	"strings"
	"testing"

	"millrace/catalog/access"
	"millrace/catalog/catalogtest"
	"millrace/catalog/health"
	"millrace/client"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/topology/planner"
)

const reportedTopology = `version: 1
name: web
connections:
  bus: {type: kafka, brokers: [a:9092], tables: {clicks: {time: {column: at}, columns: {at: datetime, email: text, path: text}}}}
views:
  lowered: SELECT at, LOWER(email) AS who FROM bus.clicks
reports:
  paths: {from: bus.clicks, where: email <> '', dimensions: [path]}
  people: {from: lowered, time: at, dimensions: [who]}
`

func TestAPersonalDimensionIsFoundBeforeAndAfterItRuns(t *testing.T) {
	c, ctx := catalogtest.New(t, catalogtest.Options{}), t.Context()
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	flowOf := func(text string) *client.Flow {
		parsed, err := topology.Parse("web.yaml", []byte(text), func(string) (string, bool) { return "", false })
		must(nil, err)
		planned, problems := planner.Plan(parsed, planner.Declared(parsed))
		must(nil, problems.Err())
		return new(FlowOf(parsed, planned))
	}
	before, _, _ := strings.Cut(reportedTopology, "  people:")
	c.Beat("w", flowOf(before), status.Report{Topology: "web", State: status.Live})
	must(c.Annotate(ctx, "bus.clicks", client.Annotation{Column: "email", Tags: &[]string{client.Personal}}))
	draft := &health.Surveyed{Summary: client.Summary{Name: "web"}, Draft: flowOf(reportedTopology)}
	want := func(evidence string) {
		t.Helper()
		check, err := c.Service.Rules.Advise(ctx, access.Root, draft, false)
		must(nil, err)
		for _, v := range check.Verdicts {
			if got := strings.Join(v.Evidence, "; "); v.Rule == "personal-data" && got != evidence {
				t.Errorf("the evidence is %q; want %q", got, evidence)
			}
		}
	}
	const leak = "millrace://web/people gets who from bus.clicks.email"
	want(leak)
	c.Beat("w", draft.Draft, status.Report{Topology: "web", State: status.Live})
	want(leak)
	if d, err := c.Dataset(ctx, "millrace://web/people"); err != nil || !d.HoldsPersonal {
		t.Errorf("lineage has not carried the tag to the report: %v", err)
	}
	must(c.Clear(ctx, client.Clearance{Dataset: "millrace://web/people", Reason: "Only support reads it."}))
	want("")
}
