//go:build servers

package deploy

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// The pool east has 1000 MiB a worker, and should reserve 70% of it. Each sample is METRIC POD LABELS VALUE.
func TestTheAutoscalersAskForWorkers(t *testing.T) {
	queries := map[string]string{}
	for name, m := range render(t, everything) {
		for _, trigger := range m.Spec.Triggers {
			queries[filepath.Base(name)+"/"+trigger.Name] = trigger.Metadata.Query
		}
	}
	east := []string{"fleet_tasks pipeline-east-0 , 3", "fleet_tasks pipeline-east-1 , 1"}
	sink := func(pod string, lag, up int) []string {
		return []string{
			fmt.Sprintf(`lag_seconds %s ,topology="t",sink="s",task="main" %d`, pod, lag),
			fmt.Sprintf(`sink_up %s ,topology="t",sink="s",task="main" %d`, pod, up),
		}
	}
	var tests []any
	for name, c := range map[string]struct {
		trigger string
		samples []string
		want    int
	}{
		"a crowded worker lags":  {"pipeline-east/lag", sink("pipeline-east-0", 31, 1), 3},
		"it lags a little":       {"pipeline-east/lag", sink("pipeline-east-0", 30, 1), 0},
		"its sink is down":       {"pipeline-east/lag", sink("pipeline-east-0", 900, 0), 0},
		"a task lags on its own": {"pipeline-east/lag", sink("pipeline-east-1", 900, 1), 0},
		"another pool lags":      {"pipeline-east/lag", append(sink("pipeline-west-0", 900, 1), "fleet_tasks pipeline-west-0 , 3"), 0},
		"tasks are unplaced":     {"pipeline-east/unplaced", []string{"fleet_unplaced_tasks pipeline-west-0 , 2"}, 3},
		"they want another zone": {"pipeline-east/unplaced", []string{`fleet_unplaced_tasks pipeline-west-0 ,zone="elsewhere" 2`}, 0},
		"all are placed":         {"pipeline-east/unplaced", []string{"fleet_unplaced_tasks pipeline-east-0 , 0"}, 0},
		"1500 MiB are reserved": {"pipeline-east/reserved", []string{
			fmt.Sprint("fleet_reserved_bytes pipeline-east-0 , ", 900<<20), fmt.Sprint("fleet_reserved_bytes pipeline-east-1 , ", 600<<20),
		}, 3},
		"two workers see one index's lag": {"index/lag", []string{
			`index_lag_records index-0 ,topology="t",index="i" 350000`, `index_lag_records index-1 ,topology="t",index="i" 340000`,
		}, 4},
	} {
		var series []any
		for _, sample := range append(c.samples, east...) {
			fields := strings.Fields(sample)
			metric, pod, labels, value := fields[0], fields[1], fields[2], fields[3]
			component := pod[:strings.LastIndex(pod, "-")]
			series = append(series, map[string]string{
				"series": fmt.Sprintf(`millrace_%s{namespace="data",release="shop",component=%q,pod=%q%s}`, metric, component, pod, labels),
				"values": value,
			})
		}
		tests = append(tests, map[string]any{"name": name, "interval": "1m", "input_series": series, "promql_expr_test": []any{
			map[string]any{"expr": queries[c.trigger], "eval_time": "0m", "exp_samples": []any{map[string]any{"labels": "{}", "value": c.want}}},
		}})
	}
	output(t, command(t, promtool, "test", "rules", write(t, filepath.Join(t.TempDir(), "test.yml"), encode(t, map[string]any{"tests": tests}))))
}
