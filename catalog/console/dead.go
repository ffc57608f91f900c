package console

import (
	"fmt"
	"net/http"

	"millrace/client"
	"millrace/internal/web"
)

func (v *visit) deadList() error {
	topology, data, err := v.topologyFacts("dead")
	if err != nil {
		return err
	}
	list, err := v.catalog.Dead(v.ctx, topology.Name, v.field("cursor"))
	if web.StatusOf(err) == http.StatusForbidden {
		return err
	}
	data["List"], data["Failure"], data["Pager"] = list, said(err), v.pager(list.Next)
	return v.show("dead", topology.Name+": dead list", data)
}

// settleDead replays or drops the records that are ticked, or all.
func (v *visit) settleDead() error {
	selection := client.DeadSelection{IDs: v.r.Form["id"]}
	action, verb := v.catalog.ReplayDead, "Replayed"
	switch v.field("do") {
	case "replay":
		selection.Overwrite = v.field("overwrite") != ""
	case "replay-all":
		selection = client.DeadSelection{All: true, Overwrite: v.field("overwrite") != ""}
	case "drop":
		action, verb = v.catalog.DropDead, "Dropped"
	case "drop-all":
		action, verb, selection = v.catalog.DropDead, "Dropped", client.DeadSelection{All: true}
	default:
		return refusal(http.StatusBadRequest, "Choose whether to replay or to drop.")
	}
	page := link("topologies", v.name(), "dead")
	if !selection.All && len(selection.IDs) == 0 {
		return v.done(page, "Nothing was done. Tick some records first.")
	}
	outcome, err := action(v.ctx, v.name(), selection)
	if err != nil {
		return err
	}
	kept := ""
	if len(outcome.Kept) > 0 {
		kept = fmt.Sprintf(" Kept %s, such as %s: %s", count(len(outcome.Kept)), outcome.Kept[0].ID, outcome.Kept[0].Reason)
	}
	return v.done(page, "%s %s.%s", verb, plural(outcome.Removed, "record", "records"), kept)
}
