//go:build servers

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"millrace/client"
	"millrace/internal/servers"
	"millrace/internal/testenv"
)

func TestAReportIsMadeInTheConsoleAndReadAsPrometheus(t *testing.T) {
	t.Parallel()
	v := newVisits(t)
	v.start = time.Now().UTC().Add(-40 * time.Minute).Truncate(10 * time.Minute)
	v.clock = v.start.Add(-10 * time.Second)
	v.pass(20*time.Minute, "DE", "FR", "<b>x</b>")
	admin := office{project: v.project, server: v.addr}
	admin.serve("run")
	// The topic is not declared, so the report has only what discovery finds.
	admin.apply(fmt.Sprintf("version: 1\nconnections: {bus: {type: kafka, brokers: [%q]}}\n", v.broker.Addr))
	admin.do(0, "catalog", "discover", "bus")

	b := newBrowser(t, "http://"+v.addr)
	b.open("/")
	b.follow(`#nav a[href="/console/reports"]`)
	b.follow(`a.primary`)
	b.fill("find", v.topic)
	b.click(fmt.Sprintf(`button[value="from:bus.%s"]`, v.topic))
	b.click(`[name=dimension][value=country]`)
	b.click(`[value=measure]`)
	b.fill("of.1", "user", "as.1", "users", "name", "visits", "topology", "site-visits")
	b.click(`[value=alert]`)
	b.reads("#yaml", "users: count(distinct", "events_below: {measure: events, below: 1, over: 5m}")
	b.reads("#plan", "TUMBLE(at, '1m')")
	b.fitsAPhone()
	b.follow("#review")
	b.reads("main", "Create the topology site-visits")
	b.follow("button[name=expect]")

	b.reads("#measures", "events 360", "users 21")
	b.reads("#chart", "events_below: below 1 over 5 min", "still open")
	b.fill("by", "By country")
	b.reads("#groups", "<b>x</b> 120 21", "All 360 21")
	b.click("#menu-country summary")
	b.click(`[name=filter][value="country=FR"]`)
	b.reads("#measures", "events 120")
	if !b.holds(`location.search.includes("filter=country%%3DFR") && location.search.includes("by=country")`) {
		t.Error("the address lacks the filter or the grouping")
	}
	b.holds("window.unreloaded = true")
	v.pass(time.Minute, "FR")
	b.reads(".legend", "FR 126")
	if b.fitsAPhone(); !b.holds("window.unreloaded") || b.complaints.String() != "" {
		t.Errorf("the page was reloaded, or the browser complained:\n%s", &b.complaints)
	}

	v.pass(3*time.Minute, "DE")
	testenv.Eventually(t, "complete minutes", func() bool {
		data, _ := admin.api().ReportData(t.Context(), "site-visits", "visits", client.ReportQuery{})
		return data.CompleteUntil.After(v.start.Add(20 * time.Minute))
	})
	readAsPrometheus(v)
	onlyReadersSeeRows(admin)
}

func readAsPrometheus(v *visits) {
	t, source := v.t, "http://"+v.addr+"/prometheus"
	promtool, err := servers.Program{Name: "promtool", Package: "promtool"}.Find()
	must(t, err)
	query := func(args ...string) string {
		printed, _ := exec.Command(promtool, append([]string{"query"}, args...)...).CombinedOutput() // What it prints is compared.
		return strings.Join(strings.Fields(string(printed)), " ")
	}
	start, end := v.start.Unix(), v.start.Add(20*time.Minute).Unix()
	contains(t, query("range", fmt.Sprint("--start=", start), fmt.Sprint("--end=", end-600), "--step=10m", source, `sum by (country) (site_visits:visits:events{country=~"DE|FR"})`),
		fmt.Sprintf(`site_visits:visits:events{country="FR"} => 60 @[%d] 60 @[%d]`, start, start+600))
	contains(t, query("instant", fmt.Sprint("--time=", end), source, "sum(sum_over_time(site_visits:visits:users[20m]))"), "site_visits:visits:users => 21 @")
	contains(t, query("labels", "--match=site_visits:visits:users", source, "country"), "<b>x</b> DE FR")
	contains(t, query("series", `--match=site_visits:visits:users{country="DE"}`, source), `country="DE"`)
	contains(t, query("instant", source, "rate(site_visits:visits:users[5m])"), "not PromQL that a report answers")
	// This is how Grafana tests a data source, and lists its metrics.
	response, err := http.PostForm(source+"/api/v1/query", url.Values{"query": {"1+1"}, "time": {"4"}})
	must(t, err)
	if must(t, response.Body.Close()); response.StatusCode != http.StatusOK {
		t.Errorf("the health check: %s", response.Status)
	}
	contains(t, v.get(http.StatusOK, "/prometheus/api/v1/label/__name__/values"), `["site_visits:visits:events","site_visits:visits:users"]`)
}

func onlyReadersSeeRows(admin office) {
	t := admin.t
	admin.do(0, "catalog", "team", "set", "guests")
	guest := office{admin.project, admin.server, strings.TrimSpace(admin.do(0, "catalog", "token", "create", "guest", "--team", "guests", "--role", "viewer"))}
	asGrafana := func() int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+admin.server+"/prometheus/api/v1/query?query=site_visits:visits:users", nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+guest.token)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		return response.StatusCode
	}
	contains(t, guest.do(0, "report"), "site-visits/visits")
	contains(t, guest.do(2, "report", "site-visits/visits")+guest.do(2, "report", "site-visits/visits", "--values", "country"), "team guests may not read the connection bus")
	refused := asGrafana()
	admin.do(0, "catalog", "grant", "bus", "guests", "read")
	if contains(t, guest.do(0, "report", "site-visits/visits", "--values", "country"), "FR        126"); refused != http.StatusForbidden || asGrafana() != http.StatusOK {
		t.Errorf("without the grant the status was %d, and with it %d", refused, asGrafana())
	}
	if audit := admin.do(0, "catalog", "audit", "report/site-visits/visits"); strings.Count(audit, "guest") != 1 {
		t.Errorf("the audit log has:\n%s", audit)
	}
}
