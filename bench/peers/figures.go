package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"millrace/bench/internal/console"
	"millrace/bench/internal/meter"
	"millrace/bench/internal/tally"
)

// sample is one run of one part. Times are seconds, but latencies milliseconds, and sizes are MiB.
type sample struct {
	Rows int `json:"rows,omitzero"`
	// First is the time from the start of the process to its first result.
	First   float64 `json:"first,omitzero"`
	Seconds float64 `json:"seconds,omitzero"`
	CPU     float64 `json:"cpu,omitzero"`
	Peak    float64 `json:"peak,omitzero"`
	ToState float64 `json:"to_state,omitzero"`
	ToSink  float64 `json:"to_sink,omitzero"`
	// Held is the size of millrace's state folder at the end.
	Held float64 `json:"held,omitzero"`
	P50  float64 `json:"p50,omitzero"`
	P99  float64 `json:"p99,omitzero"`
	// CommitP50 and CommitP99 are of MySQL's answers to the same transactions.
	CommitP50 float64 `json:"commit_p50,omitzero"`
	CommitP99 float64 `json:"commit_p99,omitzero"`
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func mebibytes(bytes uint64) float64 { return math.Round(float64(bytes) / (1 << 20)) }

// take is told whether the sink's bytes are among those that the process wrote to files.
func (s *sample) take(spent meter.Usage, wall time.Duration, sent uint64, inFiles bool) {
	if inFiles {
		spent.Written -= min(sent, spent.Written)
	}
	s.Seconds, s.CPU = seconds(wall), seconds(spent.CPU)
	s.Peak, s.ToState, s.ToSink = mebibytes(spent.PeakMemory), mebibytes(spent.Written), mebibytes(sent)
}

// line is a contender's runs of one part.
type line struct {
	Part      string    `json:"part"`
	Contender contender `json:"contender"`
	Runs      []sample  `json:"runs"`
	// Wrong says that some run's result was.
	Wrong bool `json:"wrong,omitzero"`
}

// measure is something of which less is better.
type measure struct {
	name string
	of   func(sample) float64
}

var (
	cpuPerRow     = measure{"CPU", func(s sample) float64 { return s.CPU / float64(s.Rows) }}
	secondsPerRow = measure{"time by the clock", func(s sample) float64 { return s.Seconds / float64(s.Rows) }}
	peakMemory    = measure{"peak memory", func(s sample) float64 { return s.Peak }}
	p99           = measure{"p99", func(s sample) float64 { return s.P99 }}
)

// median also returns the spread: the range of the runs, as a share of the median.
func (l *line) median(of func(sample) float64) (median, spread float64) {
	values := make([]float64, len(l.Runs))
	for i, run := range l.Runs {
		values[i] = of(run)
	}
	slices.Sort(values)
	last := len(values) - 1
	median = (values[last/2] + values[(last+1)/2]) / 2
	return median, (values[last] - values[0]) / median
}

// figures are a workload's, all from one command.
type figures struct {
	Workload string `json:"workload"`
	// Setting names the machine and the sizes.
	Setting string  `json:"setting"`
	Lines   []*line `json:"lines"`
}

func (s settings) newFigures(w workload) *figures {
	model := runtime.GOARCH
	if system, err := procfs.NewDefaultFS(); err == nil {
		if cores, _ := system.CPUInfo(); len(cores) > 0 {
			model = cores[0].ModelName
		}
	}
	size := fmt.Sprintf("%s orders, %s changes", console.Thousands(s.orders), console.Thousands(s.changes))
	if w.name == nexmarkName {
		size = console.Thousands(s.events) + " events"
	}
	runs := fmt.Sprint(s.runs, " runs")
	if s.runs == 1 {
		runs = "one run"
	}
	return &figures{Workload: w.name, Setting: fmt.Sprintf("%s, a budget of %d MiB; %s on %d cores of %s", size, s.budgetMiB(w), runs, runtime.NumCPU(), model)}
}

func (f *figures) workload() workload { return workloads[slices.Index(workloadNames(), f.Workload)] }

func (f *figures) find(part string, c contender) *line {
	if at := slices.IndexFunc(f.Lines, func(l *line) bool { return l.Part == part && l.Contender == c }); at >= 0 {
		return f.Lines[at]
	}
	return nil
}

func (f *figures) parts() (parts []string) {
	for _, l := range f.Lines {
		if !slices.Contains(parts, l.Part) {
			parts = append(parts, l.Part)
		}
	}
	return parts
}

func (f *figures) add(part string, c contender, taken sample) {
	text, _ := json.Marshal(taken) // Numbers always encode.
	log.Printf("%s, %s: %s", part, c, text)
	if f.find(part, c) == nil {
		f.Lines = append(f.Lines, &line{Part: part, Contender: c})
	}
	l := f.find(part, c)
	l.Runs = append(l.Runs, taken)
}

func (f *figures) addFloor(part string, rows int, work func() error) error {
	cpu, err := meter.Own(work)
	f.add(part, floor, sample{Rows: rows, CPU: seconds(cpu)})
	return err
}

// judge marks a peer's wrong result, in one part or with "" in all, and returns any other error.
func (f *figures) judge(part string, c contender, err error) error {
	if !errors.Is(err, tally.ErrWrong) || !c.isPeer() {
		return err
	}
	log.Printf("%s: %v", c, err)
	for _, l := range f.Lines {
		l.Wrong = l.Wrong || l.Contender == c && (part == "" || l.Part == part)
	}
	return nil
}
