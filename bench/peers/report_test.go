package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func runsOf(part string, c contender, cpu ...float64) *line {
	l := &line{Part: part, Contender: c}
	for _, seconds := range cpu {
		l.Runs = append(l.Runs, sample{Rows: 1_000_000, CPU: seconds, Seconds: seconds})
	}
	return l
}

func TestTargetsAreAgainstTheBestPeerThatIsRight(t *testing.T) {
	wrong := runsOf(partLoad, "flink-heap+minibatch", 1)
	wrong.Wrong = true
	all := results{
		{Workload: "skew", Lines: []*line{
			runsOf(partLoad, millrace, 9, 4, 5), runsOf(partLoad, onHeap, 50, 10, 60), runsOf(partLoad, onRocksDB, 70), wrong, runsOf(partLoad, floor, 1),
			runsOf(partBacklog, millrace, 30), runsOf(partBacklog, onHeap, 80), runsOf(partBacklog, onRocksDB, 60),
		}},
		{Workload: "groups", Lines: []*line{runsOf(partLoad, millrace, 1)}},
		{Workload: nexmarkName, Lines: []*line{runsOf("q0", millrace, 1), runsOf("q0", onHeap, 20), runsOf("q1", millrace, 5), runsOf("q1", onHeap, 4)}},
	}
	const want = `| --- | --- | --- | --- | --- |
| Skewed join with dimension updates | load | CPU | 0.100 | 0.2 |
| Skewed join with dimension updates | backlog | CPU | 0.500: **missed** | 0.2 |
| Nexmark | geometric mean | CPU | 0.250 | 0.333 |
| Nexmark | worst query | CPU | 1.250: **missed** | 1 |
`
	if got := all.markdown(); !strings.Contains(got, want) || !strings.Contains(got, "| load | millrace | 200,000 (69%) | 5 (100%) |") {
		t.Errorf("got:\n%s\nwant it to have:\n%s", got, want)
	}
	if all.missed() == nil || all[1:2].missed() != nil {
		t.Error("only a missed target fails the run")
	}
}

func TestPublishingKeepsTheOtherWorkloads(t *testing.T) {
	folder := t.TempDir()
	page := filepath.Join(folder, "peers.md")
	must(t, os.WriteFile(page, []byte("Before\n"+figuresStart+figuresEnd+"After\n"), 0o600))
	for _, f := range []*figures{{Workload: "skew", Setting: "first"}, {Workload: "join", Setting: "second"}, {Workload: "skew", Setting: "third"}} {
		must(t, results{f}.publish(folder))
	}
	text, err := os.ReadFile(page)
	must(t, err)
	want := "Before\n" + figuresStart + "\n### Join into Redis\n\nsecond.\n\n### Skewed join with dimension updates\n\nthird.\n" + figuresEnd + "After\n"
	if string(text) != want {
		t.Errorf("got:\n%s", text)
	}
}

func TestPercentile(t *testing.T) {
	delays := []time.Duration{time.Millisecond, 2 * time.Millisecond, 3 * time.Millisecond, 4 * time.Millisecond}
	if p50, p99 := percentile(delays, 50), percentile(delays, 99); p50 != 2 || p99 != 4 {
		t.Errorf("p50 %g, p99 %g", p50, p99)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
