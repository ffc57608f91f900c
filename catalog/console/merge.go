package console

import (
	"net/http"

	"millrace/client"
)

// merge never sends the other catalog's token back, so it is typed for each step.
func (v *visit) merge() error {
	data := facts{"From": v.field("from"), "Report": nil, "Failure": ""}
	if v.r.Method == http.MethodPost {
		report, err := v.catalog.Merge(v.ctx, client.Merge{From: v.field("from"), Token: v.field("token"), DryRun: v.field("do") != "merge", SkipClashes: v.field("skip") != ""})
		if data["Failure"] = said(err); err == nil {
			data["Report"] = report
		}
	}
	return v.show("merge", "Merge a catalog", data)
}
