package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"millrace/client"
)

func TestFindingsFromPatrolToDispute(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	admin, editor, viewer := s.visitor(""), s.visitor(s.Member("sales", client.Editor)), s.visitor(s.Member("sales", client.Viewer))
	_, err := s.PutKind(t.Context(), client.Kind{Name: "disk", Description: hostile, Features: []client.Feature{{Name: "label", Type: client.TextFeature, Description: hostile}}})
	must(t, err)
	_, err = s.Push(t.Context(), "disk", client.Push{Resources: []client.Resource{{Name: hostile, Owner: hostile, Features: map[string]any{"label": hostile}}}})
	must(t, err)
	const script = "rule(kind = 'disk', title = 'Labelled')\ndef check(d):\n    return finding(d.label, [d.name], d.label)\n"
	admin.post("/console/rules", "name", "labelled", "text", strings.Replace(script, "d.name", "d.nam", 1)).is(http.StatusBadRequest, `labelled.star:3:32: a disk has no feature "nam"`, "def check")
	admin.post("/console/rules", "name", "labelled", "text", script).says("version 1", "Labelled")
	editor.post("/console/findings/patrol").says("The patrol opened")

	found, err := s.Findings(t.Context(), client.FindingQuery{Rule: "personal-data"}, client.Paging{})
	must(t, err)
	id := fmt.Sprint(found.Items[0].ID)
	viewer.get("/console/findings?team=sales").says("orders", "Personal data reaches cache.order_cache").lacks("Dispute ticked", "Patrol now", hostile)
	viewer.post("/console/findings/dispute", "id", id, "reason", "no").is(http.StatusForbidden)
	editor.post("/console/findings/dispute", "reason", "no").is(http.StatusBadRequest, "Tick some")
	editor.post("/console/findings/dispute", "id", id, "reason", hostile).says("Disputed 1 finding")
	admin.post("/console/findings/"+id+"/ruling", "do", "uphold", "note", "It is personal.").says("The finding is open")
	admin.post("/console/board", "score", "90", "days", "0", "barring", "on").says("The bar is 90")
	admin.post("/console/rules/repeated-failures", "mode", "gate", "param.least", "5").says("version 1", "gate")
	admin.post("/console/clearances", "dataset", "lake.*", "reason", hostile).says("lake.* may hold")

	pages := admin.crawl()
	for path, texts := range map[string][]string{
		"/console/findings/" + id:                   {"orders", "High", "Evidence", "cache.order_cache gets email from shop.customers.email", "Disputed by sales-editor", hostile, "Upheld by local"},
		"/console/rules":                            {"Personal data in a sink", "100% of 1"},
		"/console/board":                            {"Best", "Worst", "sales", "topology: 1 of 2 at fault", "Warned", "to be barred on"},
		"/console/resources/disk":                   {hostile, "label"},
		"/console/resources/topology/orders?live=1": {"Read live", "personal-data", "Finding", "Pass", "shards 1"},
	} {
		if p, reached := pages[path]; reached {
			p.says(texts...)
		} else {
			t.Errorf("no link leads to %s", path)
		}
	}
	admin.post("/console/topologies/orders/rollback", "version", "1").says("Nothing has changed yet", "below the bar of 90", "personal-data", "Personal data reaches")
	admin.post("/console/board/sales/lift").says("neither warned nor barred")
}
