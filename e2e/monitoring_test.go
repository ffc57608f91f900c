//go:build servers

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	prom "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"millrace/catalog/catalogtest"
	"millrace/internal/servers"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

// prometheus is a real one, with the files in deploy.
type prometheus struct {
	t    *testing.T
	addr string
}

func deployed(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("..", "deploy", name))
	must(t, err)
	return string(text)
}

func startPrometheus(t *testing.T, targets ...string) prometheus {
	program, err := servers.Program{Name: "prometheus", Package: "promtool"}.Find()
	must(t, err)
	p, dir := prometheus{t, testenv.FreeAddr(t)}, t.TempDir()
	config := strings.NewReplacer("15s", "1s", "127.0.0.1:7420", strings.Join(targets, `", "`)).Replace(deployed(t, "prometheus/prometheus.yml"))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(deployed(t, "prometheus/rules.yml")), 0o600))
	var log output
	cmd := exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+p.addr)
	cmd.Dir, cmd.Stderr = dir, &log
	running, err := servers.StartProcess(cmd)
	must(t, err)
	t.Cleanup(func() {
		if running.Kill(); t.Failed() {
			t.Logf("prometheus:\n%.6000s", &log)
		}
	})
	return p
}

// wantSeries waits for a query to have an answer.
func (p prometheus) wantSeries(query string) {
	p.t.Helper()
	testenv.Eventually(p.t, "an answer to "+query, func() bool {
		response, err := http.Get("http://" + p.addr + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []any }
		}
		_ = json.NewDecoder(response.Body).Decode(&answer) // It answers in plain text until it is ready.
		if answer.Error != "" {
			p.t.Fatalf("%s: %s", query, answer.Error)
		}
		return len(answer.Data.Result) > 0
	})
}

// serveFleetMetrics exports a catalog's series of a fleet, and those that its workers derive from the same reports.
func serveFleetMetrics(t *testing.T) (addr string) {
	c, registry := catalogtest.New(t, catalogtest.Options{}), prom.NewRegistry()
	c.SkewedFleet("pipeline-west")
	reports, err := c.Service.Health.Reports(t.Context())
	must(t, err)
	registry.MustRegister(c.Service.Health, status.Collector(func() []status.Report { return reports }))
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestRulesAndDashboardFitRealMetrics(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickLake, "  cached: {from: shop.slots, to: cache, key: \"slot:{id}\"}\n")
	c.exec("CREATE TABLE slots (id INT PRIMARY KEY)")
	press := newSharedPosts(t)
	c.startLive()
	indexer := press.startLive()
	p := startPrometheus(t, c.addr, press.addr, serveFleetMetrics(t))

	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	must(t, json.Unmarshal([]byte(deployed(t, "grafana/millrace.json")), &dashboard))
	variables := strings.NewReplacer("$topology", "store|press|clicks", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			query := variables.Replace(target.Expr)
			p.wantSeries(query)
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				p.wantSeries(fmt.Sprintf(`label_replace(%s, "named", "yes", %q, ".+") and on (named) label_replace(vector(1), "named", "yes", "", "")`, query, label[1]))
			}
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			p.wantSeries(regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}

	selectors := regexp.MustCompile(`millrace_\w+({[^}]*})?`).FindAllString(deployed(t, "prometheus/rules.yml"), -1)
	if len(selectors) != len(status.AlertNames) {
		t.Errorf("the rules read %s", selectors)
	}
	for _, selector := range selectors {
		p.wantSeries(selector)
	}
	indexer.Kill()
	p.wantSeries(fmt.Sprintf(`ALERTS{alertname="WorkerDown",instance=%q}`, press.addr))
	c.sendWide()
	p.wantSeries(`ALERTS{alertname="DeadListGrowing",topology="store",part="source:bus.clicks"}`)
}
