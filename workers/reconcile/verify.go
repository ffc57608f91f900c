package reconcile

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"millrace/connectors"
	"millrace/internal/state"
)

// Verification says how to compare one sink with its source while both change.
type Verification struct {
	Target
	// Rows asks the source for the view as it is now.
	Rows Rows
	// Head is the source's position now.
	Head func() (connectors.Position, error)
	// CatchUp returns once the sink holds all that the source had when it was called.
	CatchUp func() error
	// Unhurried says that CatchUp may take a whole commit interval, so it is put off until a key differs.
	Unhurried bool
	// Spares says that a resync leaves rows which the view lacks, so those are no fault.
	Spares bool
}

// The ways in which a key can be wrong.
const (
	Missing   = "missing"
	Extra     = "extra"
	Different = "different"
	// Undecided is a key that never matched, and never rested either.
	Undecided = "undecided"
)

// Finding is one key that is not as it should be.
type Finding struct {
	Kind string `json:"kind"`
	Key  string `json:"key"`
	// Source and Sink are the row's columns on each side, NULL ones left out.
	Source map[string]string `json:"source,omitempty"`
	Sink   map[string]string `json:"sink,omitempty"`
	// SourceRows and SinkRows count the rows under the key.
	SourceRows int64 `json:"source_rows"`
	SinkRows   int64 `json:"sink_rows"`
	// Reason, where it is known, says why an index does not take the row.
	Reason string `json:"reason,omitempty"`
}

// Verdict is the outcome for one sink.
type Verdict struct {
	// Rows counts the source's rows at the first reading.
	Rows      int64 `json:"rows"`
	Differing int   `json:"differing"`
	Undecided int   `json:"undecided"`
	// Unchecked counts keys that differed at first, beyond those that were followed up.
	Unchecked int       `json:"unchecked"`
	Findings  []Finding `json:"findings"`
	// Repaired counts the keys that differed, and no longer do because a repair was asked for.
	Repaired int `json:"repaired,omitempty"`
}

// Wrong counts the keys that are known or taken to differ.
func (v Verdict) Wrong() int { return v.Differing + v.Unchecked }

const (
	// A suspect that rests through this many further readings of a busy source is wrong.
	rounds = 6
	// suspectBytes bounds the memory for following keys up; suspectOverhead is each one's share beyond its bytes.
	suspectBytes    = 48 << 20
	suspectOverhead = 200

	// MaxFindings is how many keys a Verdict describes.
	MaxFindings = 100
)

// suspect is a key on which the two sides have not yet been seen to agree.
type suspect struct {
	want, have holding
	moved      bool
}

type verifier struct {
	Verification
	comparison *comparison
	suspects   map[string]*suspect
	verdict    Verdict
}

// Verify takes no lock. A key is right once the sink is seen to hold what the source had just
// before or just after. It is wrong if they disagree while the source stands still, or if
// neither side changes it through several readings with the sink caught up in between.
func Verify(ctx context.Context, v Verification, scratch *state.Scratch) (verdict Verdict, err error) {
	defer func() { err = errors.Join(err, scratch.Reset()) }()
	run := &verifier{Verification: v, comparison: v.compare(scratch), suspects: map[string]*suspect{}}
	for round := 0; round <= rounds; round++ {
		still, err := run.round(ctx, round == 0)
		if err != nil {
			return Verdict{}, err
		}
		if still || len(run.suspects) == 0 {
			return run.conclude(still), nil
		}
	}
	return run.conclude(false), nil
}

// round reads the sink and then the source, and reports whether the sink had caught up with a
// source that stood still throughout.
func (v *verifier) round(ctx context.Context, first bool) (still bool, err error) {
	before, err := v.Head()
	if err != nil {
		return false, err
	}
	catchUp := !first || !v.Unhurried
	if catchUp {
		if err := v.CatchUp(); err != nil {
			return false, err
		}
	}
	if first {
		err = v.readAll(ctx)
	} else {
		err = v.readSuspects(ctx)
	}
	if err != nil {
		return false, err
	}
	after, err := v.Head()
	return catchUp && before == after, err
}

func (v *verifier) agree(want, have holding) bool {
	return want.equal(have) || have.count == 0 && v.Sink.Traits().Expires || want.count == 0 && v.Spares || v.comparison.isHistory(want, have)
}

func (v *verifier) readAll(ctx context.Context) error {
	if err := v.comparison.add(held, v.Sink.Scan(ctx, nil), nil); err != nil {
		return err
	}
	if err := v.comparison.add(wanted, v.records(v.Rows), nil); err != nil {
		return err
	}
	size := 0
	return v.comparison.drain(func(key []byte, want, have holding) error {
		v.verdict.Rows += want.count
		switch {
		case v.agree(want, have):
		case size > suspectBytes:
			v.verdict.Unchecked++
		default:
			size += len(key) + len(want.value) + len(have.value) + suspectOverhead
			v.suspects[string(key)] = &suspect{want: want.clone(), have: have.clone()}
		}
		return nil
	})
}

func (h holding) clone() holding { return holding{bytes.Clone(h.value), h.count} }

func (v *verifier) readSuspects(ctx context.Context) error {
	var keys [][]byte
	for key := range v.suspects {
		keys = append(keys, []byte(key))
	}
	err := v.reread(held, v.Sink.Scan(ctx, keys))
	// Most suspects were only in flight, and are cleared without asking the source again.
	if err == nil && len(v.suspects) > 0 {
		err = v.reread(wanted, v.records(v.Rows))
	}
	return err
}

// reread refreshes one side of every suspect, and clears those that now agree.
func (v *verifier) reread(side byte, records Records) error {
	if err := v.comparison.add(side, records, func(key []byte) bool { return v.suspects[string(key)] != nil }); err != nil {
		return err
	}
	now := map[string]holding{}
	err := v.comparison.drain(func(key []byte, want, have holding) error {
		now[string(key)] = [...]holding{wanted: want, held: have}[side].clone()
		return nil
	})
	for key, s := range v.suspects {
		last := [...]*holding{wanted: &s.want, held: &s.have}[side]
		s.moved = s.moved || !last.equal(now[key])
		if *last = now[key]; v.agree(s.want, s.have) {
			delete(v.suspects, key)
		}
	}
	return err
}

func (v *verifier) conclude(still bool) Verdict {
	codec := v.Sink.NewCodec()
	show := func(h holding) map[string]string {
		if h.count == 0 {
			return nil
		}
		return codec.ShowValue(h.value)
	}
	var wrong, undecided []Finding
	for _, key := range slices.Sorted(maps.Keys(v.suspects)) {
		s, list, kind := v.suspects[key], &wrong, Different
		switch {
		case s.moved && !still:
			list, kind = &undecided, Undecided
			v.verdict.Undecided++
		case s.have.count == 0:
			kind = Missing
		case s.want.count == 0:
			kind = Extra
		}
		if len(*list) < MaxFindings {
			*list = append(*list, Finding{
				Kind: kind, Key: codec.ShowKey([]byte(key)), Source: show(s.want), Sink: show(s.have), SourceRows: s.want.count, SinkRows: s.have.count,
			})
		}
	}
	v.verdict.Differing = len(v.suspects) - v.verdict.Undecided
	v.verdict.Findings = append(append([]Finding{}, wrong...), undecided...)
	return v.verdict
}
