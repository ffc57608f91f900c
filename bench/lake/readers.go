package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"millrace/internal/servers"
)

const lookUps = 20

//go:embed read.py
var readScript string

// reader is an engine, with the name of its package in tools/install.py.
type reader struct{ name, installed string }

var readers = []reader{{"ClickHouse", "chdb"}, {"PyIceberg", "pyiceberg"}}

// reading is what a reader has found and spent. Each pair is of the aged table and the fresh one.
type reading struct {
	name   string
	Totals [2][4]int64
	// Seconds has the CPU time of each full scan.
	Seconds [2][]float64
	// Filtered and Unfiltered are look-ups in the aged table, by a reader that knows bloom filters.
	Filtered, Unfiltered struct {
		IDs   []int
		Bytes float64
	}
}

func (r reading) slowdown() float64 { return median(r.Seconds[0]) / median(r.Seconds[1]) }

// read also checks every answer against the model.
func (r reader) read(ctx context.Context, s settings, book *orders, aged, fresh stored) (read reading, _ error) {
	python, err := servers.Program{Name: "python", Package: r.installed}.Cached()
	if err != nil {
		return read, err
	}
	ids, numbers := make([]int, lookUps), make([]string, lookUps)
	for i := range ids {
		ids[i] = (2*i + 1) * s.rows / (2 * lookUps)
		numbers[i] = orderNumber(ids[i])
	}
	input, err := json.Marshal(map[string]any{"engine": r.name, "tables": []stored{aged, fresh}, "scans": s.scans, "numbers": numbers})
	if err != nil {
		return read, err
	}
	command := exec.CommandContext(ctx, python, "-I", "-c", readScript)
	// ClickHouse reads only under the folder that it starts in.
	command.Dir, command.Stdin, command.Stderr = filepath.Dir(aged.Folder), bytes.NewReader(input), os.Stderr
	output, err := command.Output()
	if err == nil {
		err = json.Unmarshal(output, &read)
	}
	switch want := book.totals(); {
	case err != nil:
	case read.Totals != [2][4]int64{want, want}:
		err = fmt.Errorf("the tables' totals are %v, and the model's %v", read.Totals, want)
	case read.Filtered.Bytes > 0 && (!slices.Equal(read.Filtered.IDs, ids) || !slices.Equal(read.Unfiltered.IDs, ids)):
		err = fmt.Errorf("the look-ups found the orders %v and %v, and not %v", read.Filtered.IDs, read.Unfiltered.IDs, ids)
	}
	read.name = r.name
	return read, err
}
