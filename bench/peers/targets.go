package main

import (
	"errors"
	"fmt"
	"math"
)

// These stand for a part in a target.
const (
	meanOfParts  = "geometric mean"
	worstOfParts = "worst query"
)

// target bounds millrace's median, as a share of the best median of any peer whose result was right.
type target struct {
	part string
	measure
	limit float64
}

// ratio is not ok unless both sides ran.
func (f *figures) ratio(part string, m measure) (ratio float64, ok bool) {
	if part == meanOfParts || part == worstOfParts {
		return f.overall(part, m)
	}
	best := math.Inf(1)
	for _, l := range f.Lines {
		if l.Part == part && l.Contender.isPeer() && !l.Wrong {
			median, _ := l.median(m.of)
			best = min(best, median)
		}
	}
	ours := f.find(part, millrace)
	if ours == nil || math.IsInf(best, 1) {
		return 0, false
	}
	median, _ := ours.median(m.of)
	return median / best, true
}

func (f *figures) overall(how string, m measure) (float64, bool) {
	var logarithms, worst float64
	for _, part := range f.parts() {
		ratio, ok := f.ratio(part, m)
		if !ok {
			return 0, false
		}
		logarithms, worst = logarithms+math.Log(ratio), max(worst, ratio)
	}
	if how == worstOfParts {
		return worst, true
	}
	return math.Exp(logarithms / float64(len(f.parts()))), true
}

// verdict is a target that could be judged.
type verdict struct {
	target
	title string
	ratio float64
}

func (v verdict) met() bool { return v.ratio <= v.limit }

// results has the figures of some workloads, in their order.
type results []*figures

func (r results) verdicts() (all []verdict) {
	for _, f := range r {
		for _, t := range f.workload().targets {
			if ratio, ok := f.ratio(t.part, t.measure); ok {
				all = append(all, verdict{t, f.workload().title, ratio})
			}
		}
	}
	return all
}

func (r results) missed() (err error) {
	for _, v := range r.verdicts() {
		if !v.met() {
			err = errors.Join(err, fmt.Errorf("missed: %s, %s: %s is %.3f of the peer's, and is to be %.3g", v.title, v.part, v.name, v.ratio, v.limit))
		}
	}
	return err
}
