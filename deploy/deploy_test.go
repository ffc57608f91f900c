//go:build servers

// Package deploy holds no code. e2e runs the rules and the dashboard against real metrics.
package deploy

import (
	"os"
	"strings"
	"testing"

	"millrace/internal/status"
)

func TestPromtoolAcceptsTheRules(t *testing.T) {
	for _, args := range [][]string{{"check", "config", "prometheus/prometheus.yml"}, {"test", "rules", "prometheus/rules_test.yml"}} {
		if output, err := command(t, promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

func TestEachAlertHasARuleThatIsTested(t *testing.T) {
	for _, name := range status.AlertNames {
		for file, wanted := range map[string]string{"rules.yml": "- alert: " + name + "\n", "rules_test.yml": "runbook.md#" + strings.ToLower(name) + "\n"} {
			if text, err := os.ReadFile("prometheus/" + file); err != nil || !strings.Contains(string(text), wanted) {
				t.Errorf("%s lacks %q (%v)", file, wanted, err)
			}
		}
	}
}
