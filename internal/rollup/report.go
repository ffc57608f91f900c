// Package rollup answers questions from a report's stored minutes. It reads no clock, and opens no socket.
//
// A report is kept as parts, each of which is one aggregate by minute and dimensions. A count or a sum has a
// row for each of those, and adds up. A distinct count has a row for each value too, so it can be taken over any of them.
package rollup

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/internal/suggest"
)

// Report says how the parts' rows are read.
type Report struct {
	Name       string
	Zone       *time.Location
	Dimensions []row.Column
	// The first of Parts counts rows.
	Parts    []Part
	Measures []Measure
}

// Part has rows of a minute, the dimensions, and then Values.
type Part struct {
	// Kind is client.CountMeasure, SumMeasure or DistinctMeasure.
	Kind   string
	Values []row.Type
}

// Measure is a part, or with a Divisor that is not negative, Factor times the ratio of two.
type Measure struct {
	Name          string
	Part, Divisor int
	Factor        *big.Rat
}

// History is a report's parts at one moment. It serves one goroutine.
type History struct {
	// Sets has each part's rows, under the field of their minute. Since has the first minute that each knows of.
	Sets  []*state.Set
	Since []Minute
	// Complete is the time before which no more rows are expected, or zero.
	Complete, Now time.Time
	Scratch       *state.Scratch
}

// Mistake is an error in a question.
type Mistake string

func (m Mistake) Error() string { return string(m) }

func mistakef(format string, args ...any) error { return Mistake(fmt.Sprintf(format, args...)) }

// find ignores case, as SQL does.
func find(kind, name string, names []string) (int, error) {
	at := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
	if at < 0 {
		return at, mistakef("the report has no %s %.80q%s", kind, name, suggest.Clause(name, names))
	}
	return at, nil
}

func findAll(kind string, wanted, names []string) (found []int, _ error) {
	for _, name := range wanted {
		at, err := find(kind, name, names)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(found, at) {
			found = append(found, at)
		}
	}
	return found, nil
}

func (r *Report) dimensionNames() (names []string) {
	for _, column := range r.Dimensions {
		names = append(names, column.Name)
	}
	return names
}

func (r *Report) measureNames() (names []string) {
	for _, measure := range r.Measures {
		names = append(names, measure.Name)
	}
	return names
}

// partsOf lists those that some measures need.
func partsOf(measures []Measure) (parts []int) {
	for _, m := range measures {
		if parts = append(parts, m.Part); m.Divisor >= 0 {
			parts = append(parts, m.Divisor)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(parts)))
}

// since is the first minute that all of some parts know of.
func (h History) since(parts []int) Minute {
	first := h.Since[0]
	for _, part := range parts {
		first = max(first, h.Since[part])
	}
	return first
}
