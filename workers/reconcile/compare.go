package reconcile

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"millrace/client"
	"millrace/internal/state"
)

// Side is one of two sets of rows, whose columns need not have the same order or types.
type Side struct {
	Name    string
	Columns []Column
	// Key names columns that tell its rows apart, if it has such.
	Key []string
	// Zone is that of its wall clocks. Nil is UTC.
	Zone *time.Location
	// Read yields some columns of the rows as they are now. Weights of one row are added up.
	Read func(ctx context.Context, columns []int, yield func(fields [][]byte, weight int64) error) error
}

// Comparison says how to compare two sides, either of which may be changing.
type Comparison struct {
	A, B Side
	// Key, unless empty, replaces the sides' own. It need not be unique.
	Key, Ignore []string
	// Level, unless nil, reports whether the sides stand at one moment, so that a reading is final.
	Level func() bool
	// CatchUp, unless nil, comes before each reading but the first. It gives changes that are on their way time to arrive.
	CatchUp func(context.Context) error
}

// Compare takes no lock. A reading is final if the sides are level, or agree, or are both as they were at the last. Otherwise the
// keys that differ are followed up as in Verify: one is right once a side has what the other has or just had, and wrong if it rests.
func Compare(ctx context.Context, c Comparison, scratch *state.Scratch) (outcome client.Compared, err error) {
	defer func() { err = errors.Join(err, scratch.Reset()) }()
	r := reader{sides: [2]Side{c.A, c.B}, scratch: scratch}
	if r.pairing, err = c.pair(&outcome); err != nil {
		return outcome, err
	}
	for _, i := range r.key {
		outcome.Key = append(outcome.Key, r.names[i])
	}
	if len(r.names) == 0 {
		outcome.Notes = append(outcome.Notes, "no column is compared, so the rows were only counted")
	}
	var last [2]sum
	doubts := doubts{open: map[string]*doubt{}, keyless: len(r.key) == 0}
	for round := 0; ; round++ {
		if round > 0 && c.CatchUp != nil {
			if err := c.CatchUp(ctx); err != nil {
				return outcome, err
			}
		}
		level, seen := c.Level != nil && c.Level(), findings{&r.pairing, outcome}
		totals, err := r.read(ctx, func(key []byte, rows [2]bundle) {
			if rows[0].sum != rows[1].sum {
				seen.add(rows)
			}
			if !level {
				doubts.see(key, rows, round == 0)
			}
		})
		switch {
		case err != nil:
			return outcome, err
		case level, totals[0] == totals[1], round > 0 && totals == last:
			return seen.conclude(totals), nil
		case round == 0:
			doubts.totals = totals
		default:
			doubts.review()
		}
		// Without a key, only a later reading that agrees can clear a row that has left both sides.
		if last = totals; round == rounds || len(doubts.open) == 0 && doubts.lost == 0 {
			return doubts.conclude(findings{&r.pairing, outcome}), nil
		}
	}
}

// findings counts differences, and describes the first.
type findings struct {
	*pairing
	client.Compared
}

func (f *findings) add(rows [2]bundle) {
	a, b, kind := rows[0].count, rows[1].count, client.Changed
	switch {
	case b == 0, len(f.key) == 0 && a > b:
		kind, f.OnlyInA = client.OnlyInA, f.OnlyInA+a-b
	case a == 0, len(f.key) == 0:
		kind, f.OnlyInB = client.OnlyInB, f.OnlyInB+b-a
	default:
		f.Changed++
	}
	if kind != client.Changed && len(f.Rows) == MaxFindings {
		return
	}
	d := f.describe(kind, rows)
	if len(f.Rows) < MaxFindings {
		f.Rows = append(f.Rows, d)
	}
	if kind == client.Changed {
		if f.Columns == nil {
			f.Columns = map[string]int64{}
		}
		for _, name := range d.Columns {
			f.Columns[name]++
		}
	}
}

func (f *findings) conclude(totals [2]sum) client.Compared {
	switch f.A, f.B = totals[0].total(), totals[1].total(); {
	case f.OnlyInA+f.OnlyInB+f.Changed > 0, len(f.Added)+len(f.Dropped) > 0:
		f.Verdict = client.Differs
	case f.Undecided > 0, len(f.Unread) > 0, len(f.names) == 0:
		f.Verdict = client.Undecided
	default:
		f.Verdict = client.Match
	}
	return f.Compared
}

// doubt is a key on which the sides have not yet been seen to agree.
type doubt struct {
	// first is what the first reading found, last what the latest whole one did, and next what the one under way has.
	first      [2]sum
	last, next [2]bundle
	moved      bool
}

type doubts struct {
	open    map[string]*doubt
	keyless bool
	size    int
	// totals are the first reading's, with each settled key as it was seen to agree.
	totals [2]sum
	// lost counts the keys that could not be followed up.
	lost, settled int64
}

func (d *doubts) see(key []byte, rows [2]bundle, first bool) {
	kept := func() [2]bundle {
		rows[0].sample, rows[1].sample = bytes.Clone(rows[0].sample), bytes.Clone(rows[1].sample)
		return rows
	}
	switch {
	case !first:
		if one := d.open[string(key)]; one != nil {
			one.next = kept()
		}
	case rows[0].sum == rows[1].sum:
	case d.size > suspectBytes:
		d.lost++
	default:
		d.size += len(key) + 2*(len(rows[0].sample)+len(rows[1].sample)+suspectOverhead)
		d.open[string(key)] = &doubt{first: [2]sum{rows[0].sum, rows[1].sum}, last: kept()}
	}
}

// review follows a reading but the first.
func (d *doubts) review() {
	for key, one := range d.open {
		was, a, b := one.last, one.next[0].sum, one.next[1].sum
		one.moved = one.moved || a != was[0].sum || b != was[1].sum
		one.last, one.next = one.next, [2]bundle{}
		agreed := a
		switch {
		case b == was[0].sum:
			agreed = b
		case a != b && a != was[1].sum:
			continue
		}
		// A row that is replaced again and again, each time wrongly, also leaves its side.
		if delete(d.open, key); d.keyless && agreed.count == 0 {
			d.lost++
			continue
		}
		d.settled++
		for side := range d.totals {
			d.totals[side] = d.totals[side].minus(one.first[side]).plus(agreed)
		}
	}
}

func (d *doubts) conclude(f findings) client.Compared {
	keys := slices.Sorted(maps.Keys(d.open))
	for _, key := range keys {
		if one := d.open[key]; !one.moved {
			f.add(one.last)
		}
	}
	for _, key := range keys {
		if one := d.open[key]; one.moved {
			if f.Undecided++; len(f.Rows) < MaxFindings {
				f.Rows = append(f.Rows, f.describe(client.Undecided, one.last))
			}
		}
	}
	f.Undecided, f.Settled = f.Undecided+d.lost, d.settled
	return f.conclude(d.totals)
}
