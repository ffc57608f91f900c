package console_test

import (
	"net/http"
	"testing"

	"millrace/catalog/catalogtest"
)

func TestANameIsAddedAndClosed(t *testing.T) {
	t.Parallel()
	u, names := newSite(t, "").visitor(""), "/console/datasets/shop.orders/names"
	u.post(names, "alias", hostile).is(http.StatusBadRequest, "cannot name a dataset")
	u.post(names, "alias", "shop.purchases").says("shop.purchases is now another name for it", "No one uses this name", "Reads it")
	u.post(names, "alias", "shop.orders", "state", "closed").says("shop.orders is now closed", "Also named shop.orders")
	u.post(names, "alias", "shop.orders", "state", "dropped").is(http.StatusConflict, "still used by orders")
	u.get("/console/aliases").says("shop.orders Closed", "Stands for shop.orders")
}

func TestACatalogIsMergedAfterItsReport(t *testing.T) {
	t.Parallel()
	u, other := newSite(t, "").visitor(""), catalogtest.New(t, catalogtest.Options{Token: "their-secret"})
	other.MustApply("version: 1\nconnections:\n  cache: {type: redis, url: 'redis://theirs'}\n  spare: {type: redis, url: 'redis://spare'}\n")
	u.post("/console/merge", "from", other.URL, "token", "wrong").says("The other catalog cannot be read")
	u.post("/console/merge", "from", other.URL, "token", "their-secret", "do", "merge").says("Nothing is stored yet", "1 clash", "redis://theirs there").lacks("their-secret")
	u.post("/console/merge", "from", other.URL, "token", "their-secret", "do", "merge", "skip", "on").says("Merged")
	u.get("/console/connections").says("spare")
}
