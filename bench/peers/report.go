package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"millrace/bench/internal/console"
)

func (r results) markdown() string {
	var verdicts [][]string
	for _, v := range r.verdicts() {
		ratio := fmt.Sprintf("%.3f", v.ratio)
		if !v.met() {
			ratio += ": **missed**"
		}
		verdicts = append(verdicts, []string{v.title, v.part, v.name, ratio, fmt.Sprintf("%.3g", v.limit)})
	}
	text := console.Table(verdicts, "Workload", "Part", "Measure", "millrace to the best peer", "At most")
	for _, f := range r {
		text += fmt.Sprintf("\n### %s\n\n%s.\n", f.workload().title, f.Setting)
		if f.Workload == nexmarkName {
			text += f.queryTable()
		} else {
			text += f.raceTables()
		}
	}
	return text
}

// cell is a median to three digits, with its spread if there is more than one run.
func (l *line) cell(of func(sample) float64) string {
	median, spread := l.median(of)
	if median == 0 || math.IsInf(median, 0) {
		return ""
	}
	text := fmt.Sprintf("%.3g", median)
	if median >= 999.5 {
		unit := math.Pow(10, math.Floor(math.Log10(median))-2)
		text = console.Thousands(int(math.Round(median/unit) * unit))
	}
	if len(l.Runs) > 1 {
		text += fmt.Sprintf(" (%.0f%%)", 100*spread)
	}
	return text
}

func (l *line) name() string {
	if l.Wrong {
		return string(l.Contender) + ": **wrong**"
	}
	return string(l.Contender)
}

func rate(s sample) float64 { return float64(s.Rows) / s.Seconds }

func microseconds(s sample) float64 { return 1e6 * cpuPerRow.of(s) }

func (f *figures) raceTables() string {
	var rates, latencies [][]string
	for _, l := range f.Lines {
		if l.Part == partLatency {
			latencies = append(latencies, []string{l.name(), l.cell(func(s sample) float64 { return s.P50 }), l.cell(p99.of)})
			continue
		}
		rates = append(rates, []string{
			l.Part, l.name(), l.cell(rate), l.cell(microseconds), l.cell(peakMemory.of), l.cell(func(s sample) float64 { return s.ToState }),
			l.cell(func(s sample) float64 { return s.ToSink }), l.cell(func(s sample) float64 { return s.First }),
		})
	}
	text := console.Table(rates, "Part", "Contender", "Changes a second", "CPU µs each", "Peak MiB", "MiB to state", "MiB to the sink", "First result, s") +
		console.Table(latencies, "Commit to Redis", "p50 ms", "p99 ms")
	if ours := f.find(partLoad, millrace); ours != nil && f.workload().noteBytes > 0 {
		held, _ := ours.median(func(s sample) float64 { return s.Held })
		text += fmt.Sprintf("\nAfter the load millrace's state has %s MiB.\n", console.Thousands(int(held)))
	}
	return text
}

func (f *figures) queryTable() string {
	var field []contender
	for _, l := range f.Lines {
		if !slices.Contains(field, l.Contender) {
			field = append(field, l.Contender)
		}
	}
	headings := []string{"Query"}
	for _, c := range field {
		headings = append(headings, "CPU µs an event: "+string(c))
	}
	var rows [][]string
	for _, query := range f.parts() {
		cells := []string{query}
		for _, c := range field {
			l := f.find(query, c)
			if cells = append(cells, l.cell(microseconds)); l.Wrong {
				cells[len(cells)-1] += ": **wrong**"
			}
		}
		ours := []string{"", "", ""}
		if l := f.find(query, millrace); l != nil {
			ours[1], ours[2] = l.cell(rate), l.cell(peakMemory.of)
		}
		if ratio, ok := f.ratio(query, cpuPerRow); ok {
			ours[0] = fmt.Sprintf("%.2f", ratio)
		}
		rows = append(rows, append(cells, ours...))
	}
	return console.Table(rows, append(headings, "millrace to the best", "Its events a second", "Its peak MiB")...)
}

// The document's figures lie between these lines.
const (
	figuresStart = "<!-- The figures are written by ./task bench:peers. -->\n"
	figuresEnd   = "\n<!-- End of the figures. -->\n"
)

// publish puts these figures in the place of their workloads' earlier ones, and writes the tables and the chart from all.
func (r results) publish(folder string) error {
	data, page := filepath.Join(folder, "peers.json"), filepath.Join(folder, "peers.md")
	var all results
	stored, err := os.ReadFile(data)
	if err == nil {
		err = json.Unmarshal(stored, &all)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	all = append(slices.Clone(r), all...)
	slices.SortStableFunc(all, func(a, b *figures) int {
		return slices.Index(workloadNames(), a.Workload) - slices.Index(workloadNames(), b.Workload)
	})
	all = slices.CompactFunc(all, func(a, b *figures) bool { return a.Workload == b.Workload })

	text, err := os.ReadFile(page)
	before, rest, _ := strings.Cut(string(text), figuresStart)
	_, after, found := strings.Cut(rest, figuresEnd)
	if err != nil || !found {
		return errors.Join(err, fmt.Errorf("%s has no place for the figures", page))
	}
	if stored, err = json.Marshal(all); err != nil {
		return err
	}
	const mode = 0o644
	return errors.Join(
		os.WriteFile(data, []byte(strings.ReplaceAll(string(stored), `{"part"`, "\n"+`{"part"`)+"\n"), mode),
		os.WriteFile(page, []byte(before+figuresStart+all.markdown()+figuresEnd+after), mode),
		os.WriteFile(filepath.Join(folder, "peers.svg"), all.chart(), mode))
}
