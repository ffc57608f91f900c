//go:build servers

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"millrace/client"
	"millrace/internal/app/api"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

func (o office) canary(text string, flags ...string) *process {
	return o.spawnExactly([]string{"MILLRACE_SERVER=" + o.server, "MILLRACE_TOKEN=" + o.token}, append([]string{"apply", o.saved("canary.yaml", text), "--canary", "--yes"}, flags...)...)
}

func (o office) wantVersion(number int, text string) {
	o.t.Helper()
	current, err := o.api().Definition(o.t.Context(), client.KindTopology, topologyName, 0)
	if must(o.t, err); current.Version != number || current.Text != text {
		o.t.Fatalf("version %d is applied, and not %d:\n%s", current.Version, number, current.Text)
	}
}

var (
	// sameSales gives the rows of salesView in other words, and doubledSales other totals.
	sameSales    = shortSales(strings.Replace(salesView, "o.state <> 'void'", "NOT o.state = 'void'", 1))
	doubledSales = shortSales(strings.Replace(salesView, "p.price AS total", "p.price * 2 AS total", 1))
)

// trespassing matches, and then cannot start: its keys are someone else's.
func trespassing(p *project, text string) string {
	must(p.t, p.cache.HSet(p.t.Context(), "taken:1", "by", "someone else").Err())
	return strings.Replace(text, "sale:{id}", "taken:{id}", 1)
}

func TestCanarySwitchesOnAMatchAndFallsBackByItself(t *testing.T) {
	t.Parallel()
	var told output
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&told, r.Body) }))
	defer hook.Close()
	p, writes := newShop(t, 300, salesHashes)
	o := office{project: p, server: p.addr}
	running := o.serve("run")
	o.apply(o.connections())
	o.do(0, "catalog", "team", "set", "shop", "--notify", "webhook="+hook.URL)
	first := shortSales(salesView) + "owner: shop\n"
	contains(t, o.canary(first).exits(2).stderr.String(), "apply it without --canary")
	o.apply(first)
	p.wait()

	contains(t, o.canary(doubledSales).exits(3).stdout.String(), "columns that differ: total in", "Nothing was applied.")
	o.wantVersion(1, first)

	// Whoever deploys has no secret, so the catalog compares.
	deployer := *p
	deployer.env = nil
	var run struct {
		Comparison client.Comparison
		Canary     client.Canary
	}
	must(t, json.Unmarshal([]byte(writes.during(office{project: &deployer, server: p.addr}.canary(sameSales, "--watch", "1s", "--json")).stdout.String()), &run))
	if run.Comparison.A != "store@1" || run.Comparison.Results[0].A.Rows == 0 || run.Canary.State != client.CanaryPassed {
		t.Errorf("%+v", run)
	}
	o.wantVersion(2, sameSales)

	// This one runs well at first. Its probation outlasts the command and the process, and then a write stops it.
	fragile := shortSales(strings.Replace(salesView, "o.state <> 'void'", "o.state <> 'void' AND o.quantity + 9223372036854775000 > 0", 1))
	o.canary(fragile, "--detach").exits(0)
	o.wantVersion(3, fragile)
	running.Kill()
	p.exec("UPDATE orders SET quantity = 5000, state = 'open', customer_id = 1 ORDER BY id LIMIT 1")
	o.serve("run")
	testenv.Eventually(t, "the notice", func() bool { return strings.Contains(told.String(), "CanaryFailed") })
	contains(t, told.String(), "version 3 of store failed its probation, and version 2 is applied again", "out of range")
	o.wantVersion(4, sameSales)
	contains(t, o.do(0, "catalog", "history", "store"), "canary", "back to version 2, since canary version 3 failed")
	p.wait()
	p.compare(salesHashes)

	b := newBrowser(t, "http://"+p.addr)
	b.open("/console/topologies/store/versions")
	b.reads("#canaries", "store, version 3", "Fell back", "Passed")
	b.fitsAPhone()
	b.follow(`a[href="/console/compare?edit=store"]`)
	b.holds(`document.querySelector("[name=text]").value = %q`, doubledSales)
	b.follow("main button.primary")
	b.reads("main", "Differs", "Columns that differ: total in", "shown only now")
	b.fitsAPhone()
	b.follow("main .heading button")
	b.fill("ignore", "total")
	b.follow("main button.primary")
	b.follow("main button.primary")
	b.follow("main button.primary")
	b.reads("#canaries", "store, version 5", "On probation")
	b.open("/console/comparisons")
	b.reads("#comparisons", "store@4 and a draft", "store@1 and canary.yaml")
	b.fitsAPhone()
}

func TestCanaryInAFleet(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 300, salesHashes)
	c := newCrew(p, testenv.SharedKafka(t))
	c.apply(c.connections())
	c.hire(client.PipelineRole)
	c.apply(shortSales(salesView))
	c.do(0, "wait", topologyName)

	sharded := sameSales + "shards: 2\n"
	contains(t, writes.during(c.canary(sharded, "--watch", "1s")).stdout.String(), "They match.", "Version 2 has passed")
	contains(t, c.canary(trespassing(p, sharded)).exits(3).stdout.String(), "Version 3 has failed", "taken:", "It fell back: version 4 is version 2 again.")
	c.wantVersion(4, sharded)
	testenv.Eventually(t, "the version before running again", func() bool {
		reports, _ := api.Client{Server: c.server}.Status(t.Context())
		return len(reports) == 3 && !slices.ContainsFunc(reports, func(r status.Report) bool { return r.Version != 4 || r.State != status.Live })
	})
	writes.write(20)
	c.wantExact()
}
