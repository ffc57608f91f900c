package console_test

import (
	"net/http"
	"net/url"
	"strconv"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
)

func TestRetiringAndRestoringShowThePlanFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	u, keys, left := s.visitor(""), catalogtest.Table("order_cache", "id"), catalogtest.Table(hostile, "id")
	keys.Storage, left.Storage = &client.Storage{Writer: "orders/order_cache", Bytes: 3 << 30, Mark: "1"}, &client.Storage{Writer: "gone/" + hostile, Bytes: 1 << 30, Mark: "1"}
	s.Servers.Set("cache", keys, left)
	u.post("/console/connections/cache/discover").says()
	s.Skip(48 * time.Hour)
	u.get("/console/datasets/"+url.PathEscape("cache."+hostile)+"/usage").says("Retire…", "idle-table is unknown", "orphan-table", "is gone", "1.0 GiB", "Blind spot")
	u.post("/console/retirements/prices", "currency", "usd", "core", "0.04", "redis", "6").says("Saved the prices")
	u.post("/console/retirements/prices", "currency", "USD", "core", "NaN").is(http.StatusBadRequest)

	const plan = "/console/retirements/new"
	u.post("/console/findings/patrol").says()
	orphans, err := s.Findings(t.Context(), client.FindingQuery{Rule: "orphan-table"}, client.Paging{})
	must(t, err)
	u.get("/console/findings?rule=orphan-table").says("Retire ticked…", "Retire all…")
	u.post(plan, "id", strconv.FormatInt(orphans.Items[0].ID, 10)).says("Retire cache."+hostile, "Retire 1 dataset")
	u.post(plan, "found-by", "orphan-table").says("Retire 1 dataset")
	u.post(plan).is(http.StatusBadRequest, "Tick some findings")
	u.get(plan+"?dataset=cache.order_cache").says("cache.order_cache is left as it is", "read by the job spark/"+hostile, "in spite of readers").lacks("Retire 1 dataset")
	review := u.post(plan, "dataset", "cache.order_cache", "dataset", "cache."+hostile, "force", "on", "days", "3").says("3.0 GiB is to be deleted after", "orders : withdrawn", "Retire 2 datasets")
	u.get("/console/retirements").says("No retirement is pending")
	review.path = plan + "?force=on&days=3"
	u.confirm(review).says("Retired", "24.00 USD more to come", "Waiting", "cache.order_cache", "Waiting", hostile)
	u.get("/console/datasets/cache.order_cache").says("It is retired").lacks("Retire…")

	u.confirm(u.post("/console/retirements/2/restore").says("Restore retirement 2", "Create the topology orders")).says("Restored", "brought back")
	s.Skip(3 * 24 * time.Hour)
	must(t, s.Service.Retiring.Due(t.Context()))
	u.get("/console/retirements/1").says("Finished", "Saves 1.0 GiB", "6.00 USD", "has been deleted").lacks("Restore")
	u.get("/console/retirements?show=savings").says("Storage freed 1.0 GiB", "No team 1 1.0 GiB")
	u.crawl()
}
