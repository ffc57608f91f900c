//go:build servers

package catalog_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"millrace/client"
)

func TestCopiesAreReportedByThoseWhoMay(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.withShop().MustApply("version: 1\nconnections:\n  cold: {type: iceberg, url: \"sqlite:/cold/catalog.db\"}\n")
		ads, viewer := c.As(c.Member("ads", client.Editor)), c.As(c.Member("web", client.Viewer))
		run := client.Copy{Source: "lake.ads.slots", Destination: "cold.ads.slots", State: client.CopySending, StartedAt: c.Now(), Bytes: 10}
		refused(t, errOf(viewer.ReportCopy(ctx, run)), http.StatusForbidden, "role editor")
		refused(t, errOf(ads.ReportCopy(ctx, run)), http.StatusForbidden, "may not read the connection lake")
		check(t, errOf(c.Grant(ctx, "lake", client.Grant{Team: "ads", Access: client.Read})))
		refused(t, errOf(ads.ReportCopy(ctx, run)), http.StatusForbidden, "may not write the connection cold")
		check(t, errOf(c.Grant(ctx, "cold", client.Grant{Team: "ads", Access: client.Write})))
		check(t, errOf(ads.ReportCopy(ctx, run)))
		switching, odd := run, run
		switching.Switch, odd.State = true, "thinking"
		refused(t, errOf(ads.ReportCopy(ctx, switching)), http.StatusForbidden, "may not write the connection lake")
		refused(t, errOf(ads.ReportCopy(ctx, odd)), http.StatusBadRequest, "a known state")

		run.BytesDone, run.Verified = 4, &client.Compared{Verdict: client.Differs, Rows: []client.Difference{{Kind: client.OnlyInA}}}
		check(t, errOf(ads.ReportCopy(ctx, run)))
		listed := got(viewer.Copies(ctx, client.Paging{}))(t).Items
		equal(t, []any{len(listed), listed[0].BytesDone, listed[0].Team, len(listed[0].Verified.Rows)}, []any{1, int64(4), "ads", 0})
		refused(t, ads.ForgetCopy(ctx, run.Destination), http.StatusConflict, "is running")
		c.Skip(time.Minute)
		equal(t, got(viewer.Copy(ctx, run.Destination))(t).State, client.CopySilent)

		// A run that was following does not hide the later one that has switched.
		switching.StartedAt, switching.State, run.State = c.Now(), client.CopySwitched, client.CopyStopped
		check(t, errOf(c.ReportCopy(ctx, switching)))
		check(t, errOf(ads.ReportCopy(ctx, run)))
		equal(t, got(viewer.Copy(ctx, run.Destination))(t).State, client.CopySwitched)
		refused(t, ads.ForgetCopy(ctx, run.Destination), http.StatusForbidden)
		check(t, c.ForgetCopy(ctx, run.Destination))
		refused(t, errOf(viewer.Copy(ctx, run.Destination)), http.StatusNotFound)
		details := each(got(c.Audit(ctx, "dataset/lake.ads.slots", client.Paging{}))(t).Items, func(e client.AuditEntry) string { return e.Detail })
		slices.Reverse(details)
		equal(t, details, []string{"to cold.ads.slots: copying", "to cold.ads.slots: switched", "the copy to cold.ads.slots"})
	})
}
