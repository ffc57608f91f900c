package main

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"millrace/bench/internal/console"
)

// The targets.
const (
	mostGrowth   = 1.25
	mostSlowdown = 1.5
	leastSaving  = 10
)

// everyCommits is how often the policy that ours is set beside rewrites the whole table.
const everyCommits = 100

type report struct {
	settings
	aging
	aged, fresh stored
	readings    []reading
}

// growth compares the last quarter of the commits with the second. In the first, snapshots are yet to reach their limit.
func (r report) growth(of func(window) float64) float64 {
	quarter := func(n int) (sum float64) {
		for _, w := range r.windows[n*windows/4 : (n+1)*windows/4] {
			sum += of(w)
		}
		return sum
	}
	return quarter(3) / quarter(1)
}

type target struct {
	name, limit string
	figure      float64
	met         bool
}

func (r report) targets() (targets []target) {
	atMost := func(name string, figure, limit float64) {
		targets = append(targets, target{name, fmt.Sprint("at most ", limit), figure, figure <= limit})
	}
	atMost("CPU time of a commit, last quarter to second", r.growth(func(w window) float64 { return w.cpu.Seconds() }), mostGrowth)
	atMost("all metadata, last quarter to second", r.growth(func(w window) float64 { return float64(w.end.folderBytes) }), mostGrowth)
	for _, read := range r.readings {
		atMost(fmt.Sprintf("%s's full scan: %.2f s of CPU, to %.2f s for a fresh copy", read.name, median(read.Seconds[0]), median(read.Seconds[1])), read.slowdown(), mostSlowdown)
	}
	for _, read := range r.readings {
		if with, without := read.Filtered.Bytes, read.Unfiltered.Bytes; with > 0 {
			name := fmt.Sprintf("%s's look-up: %s MB read without bloom filters, to %s MB with them", read.name, megabytes(without), megabytes(with))
			targets = append(targets, target{name, fmt.Sprint("at least ", leastSaving), without / with, without/with >= leastSaving})
		}
	}
	return targets
}

func (r report) missed() (err error) {
	for _, t := range r.targets() {
		if !t.met {
			err = errors.Join(err, fmt.Errorf("missed the target: %s is %.2f, and should be %s", t.name, t.figure, t.limit))
		}
	}
	return err
}

func (r report) markdown() string {
	var targets, commits, tables [][]string
	for _, t := range r.targets() {
		targets = append(targets, []string{t.name, fmt.Sprintf("%.2f", t.figure) + map[bool]string{false: ": **missed**"}[t.met], t.limit})
	}
	for i, w := range r.windows {
		commits = append(commits, []string{
			fmt.Sprint((i + 1) * r.commits / windows), milliseconds(w.cpu), milliseconds(w.median), milliseconds(w.longest),
			fmt.Sprint(w.end.metadataBytes / 1000), megabytes(w.end.folderBytes), fmt.Sprint(w.end.dataFiles), fmt.Sprint(w.end.deleteFiles),
		})
	}
	for i, s := range []stored{r.aged, r.fresh} {
		tables = append(tables, []string{[]string{"aged", "fresh"}[i], fmt.Sprint(s.dataFiles), fmt.Sprint(s.deleteFiles), fmt.Sprint(s.deletes), megabytes(s.bytes)})
	}
	return strings.Join([]string{
		fmt.Sprintf("%d cores, %s/%s. Every answer was checked.", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH),
		console.Table(targets, "Measure", "Ratio", "Target"),
		console.Table(commits, "Up to commit", "CPU ms a commit", "p50 ms", "Longest ms", "Metadata file KB", "All metadata MB", "Data files", "Delete files"),
		console.Table(tables, "Table", "Data files", "Delete files", "Deleted rows", "MB"),
		console.Table(r.amplification(), "Policy", "Rows rewritten for each update", "MB of Parquet written", "Write amplification"),
	}, "\n")
}

// amplification sets the bytes written against those that the updated rows take in the fresh copy.
// To compact everything is to write that copy again, on top of what the commits themselves write.
func (r report) amplification() (rows [][]string) {
	updates := float64(r.commits * r.updates)
	needed := updates * float64(r.fresh.bytes) / float64(r.fresh.rows)
	add := func(policy string, rewritten, compacted int64) {
		written := r.counted["written_bytes"] - r.counted["compacted_bytes"] + compacted
		rows = append(rows, []string{policy, fmt.Sprintf("%.1f", float64(rewritten)/updates), megabytes(written), fmt.Sprintf("%.1f", float64(written)/needed)})
	}
	add("millrace", r.counted["compacted_rows"], r.counted["compacted_bytes"])
	times := int64(r.commits / everyCommits)
	add(fmt.Sprintf("compact everything every %d commits (computed)", everyCommits), times*r.fresh.rows, times*r.fresh.bytes)
	return rows
}

func milliseconds(d time.Duration) string { return fmt.Sprint(d.Milliseconds()) }

func megabytes[T int64 | float64](bytes T) string { return fmt.Sprintf("%.1f", float64(bytes)/1e6) }
