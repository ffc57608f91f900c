//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

func TestScheduledPatrolsFindRealFaults(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 20, salesHashes)
	o := office{project: p, server: p.addr}
	// The tracker answers each report at once, at the address that it is given.
	var told output
	tracker := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n client.Notice
		if json.NewDecoder(r.Body).Decode(&n) != nil {
			return
		}
		if fmt.Fprintln(&told, n.Status, n.Text); n.Callback != nil {
			answer, _ := http.NewRequestWithContext(r.Context(), http.MethodPost, n.Callback.URL, strings.NewReader(`{"status": "accepted", "note": "PRIV-7"}`))
			answer.Header.Set("Authorization", "Bearer "+n.Callback.Secret)
			if response, err := http.DefaultClient.Do(answer); err == nil {
				response.Body.Close()
			}
		}
	}))
	t.Cleanup(tracker.Close)
	hears := func(text string) {
		t.Helper()
		testenv.Eventually(t, text, func() bool { return strings.Contains(told.String(), text) })
	}
	running := o.serve("run", "--patrol-every", "1s")
	o.apply(o.connections())
	o.do(0, "catalog", "discover", "shop")
	o.do(0, "catalog", "team", "set", "sales", "--notify", "webhook="+tracker.URL)
	o.do(0, "rules", "set", "personal-data", "--webhook", tracker.URL)
	o.do(0, "rules", "set", "repeated-failures", "least=1")
	o.do(0, "catalog", "annotate", "shop.customers", "name", "--tags", "personal")
	contains(t, o.apply(shortSales(salesView)+"owner: sales\n"), "advice: personal-data", "cache.sale gets customer from shop.customers.name", "Done.")
	hears("findings 1 new finding for sales")
	hears("digest Daily digest: team sales")
	testenv.Eventually(t, "the outcome", func() bool {
		found, _ := o.api().Findings(t.Context(), client.FindingQuery{Rule: "personal-data"}, client.Paging{})
		return len(found.Items) == 1 && found.Items[0].Outcome != nil && found.Items[0].Outcome.Note == "PRIV-7"
	})
	o.do(0, "rules", "clear", "cache.sale", "--reason", "Only the shop reads it.")
	hears("finding_resolved Resolved, since the rule passes")

	p.exec("ALTER TABLE products ADD COLUMN colour INT")
	contains(t, o.do(3, "rules", "check", "dataset", "shop.products", "--features"), `"colour"`, "finding: no-owner", "store reads it")

	// A shutdown is no failure, and a kill is one.
	o.awaitHealth("store", client.Healthy)
	running.terminate()
	running = o.serve("run")
	o.awaitHealth("store", client.Healthy)
	contains(t, o.do(0, "rules", "check", "topology", "store"), "pass: repeated-failures")
	running.Kill()
	o.serve("run")
	testenv.Eventually(t, "its restart", func() bool {
		known, _ := o.api().Topology(t.Context(), "store")
		return known.Restarts > 0
	})
	contains(t, o.do(3, "rules", "check", "topology", "store"), "finding: repeated-failures", "it started again at")
}
