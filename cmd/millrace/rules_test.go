package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"millrace/catalog/catalogtest"
)

// The files are those of docs/rules.md, each of which has its name in the line before it.
func TestTheRulesPageWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)`([\\w-]+\\.\\w+)`:\n\n```\\w*\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		files[block[1]] = block[2]
	}
	files["typo.star"] = strings.Replace(files["stale-dashboard.star"], "d.viewed", "d.veiwed", 1)
	files["wrong.star"] = strings.Replace(files["stale-dashboard.star"], "> most_days", "< most_days", 1)
	files["clicks.yaml"] = "version: 1\nname: clicks\nconnections:\n  cache: {type: redis, url: 'redis://cache'}\n  bus: {type: kafka, brokers: ['kafka:9092'], tables: {clicks: {columns: {slot: bigint}}}}\n" +
		"views:\n  counted: SELECT slot, COUNT(*) AS n FROM bus.clicks GROUP BY slot\nsinks:\n  counts: {from: counted, to: cache, key: 'n:{slot}'}\n"
	folder := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("MILLRACE_SERVER", catalogtest.New(t, catalogtest.Options{}).URL)
	t.Chdir(folder)
	for _, step := range []struct {
		args string
		code int
		says string
	}{
		{"rules test no-description.star stale-dashboard.star", 0, "6 passed, 0 failed"},
		{"rules test wrong.star", exitFinding, "want finding, got pass"},
		{"rules test typo.star --kind-file dashboard.yaml", exitMistake, `a dashboard has no feature "veiwed"; try "viewed"`},
		{"rules put stale-dashboard.star", exitMistake, `stale-dashboard.star:1:5: there is no kind "dashboard"`},
		{"resources define dashboard.yaml", 0, "viewed"},
		{"resources push person people.csv", 0, "3 added"},
		{"resources push dashboard dashboards.csv --replace", 0, "2 added"},
		{"resources list dashboard", 0, "2024-02-29T00:00:00Z"},
		{"rules put stale-dashboard.star", 0, "version 1"},
		{"rules set stale-dashboard most_days=30", 0, "most_days 30 90"},
		{"rules history stale-dashboard", 0, "advice most_days=30"},
		{"rules check dashboard revenue", exitFinding, "finding: stale-dashboard: No one has looked at it since 2024-02-29."},
		{"rules patrol", 0, "1 opened"},
		{"findings --team ads", 0, "1 stale-dashboard low dashboard revenue"},
		{"findings dispute 1 --reason yearly", 0, "Disputed by local: yearly"},
		{"rules", 0, "1 of 1 (100%)"},
		{"board bar 95", 0, "below; to be warned at"},
		{"findings waive 1", 0, "is waived"},
		{"rules check clicks.yaml", exitFinding, "finding: unbounded-state"},
		{"apply clicks.yaml --dry-run", 0, "advice: no-owner: It has no owner."},
		{"rules set no-owner --mode gate", 0, "mode: gate"},
		{"apply clicks.yaml --yes", exitMistake, "clicks.yaml:2:7: the rule no-owner refuses it"},
	} {
		if output, code := millrace(t, strings.Fields(step.args)...); code != step.code || !strings.Contains(strings.Join(strings.Fields(output), " "), step.says) {
			t.Errorf("millrace %s exits %d, want %d and %q:\n%s", step.args, code, step.code, step.says, output)
		}
	}
}
