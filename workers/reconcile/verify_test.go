package reconcile

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
)

// readings is a side of a comparison: each is "key=value ..." and the last stands from then on.
type readings struct {
	script []string
	next   int
}

func (r *readings) read(visit func(key, value string)) {
	for pair := range strings.FieldsSeq(r.script[min(r.next, len(r.script)-1)]) {
		key, value, _ := strings.Cut(pair, "=")
		visit(key, value)
	}
	r.next++
}

func (r *readings) rows(yield func([]byte, int64) error) (err error) {
	r.read(func(key, value string) {
		if err == nil {
			err = yield(row.AppendBytes(row.AppendBytes(nil, []byte(key)), []byte(value)), 1)
		}
	})
	return err
}

type scriptedSink struct {
	connectors.Sink
	readings
	traits connectors.Traits
}

func (s *scriptedSink) Traits() connectors.Traits  { return s.traits }
func (s *scriptedSink) NewCodec() connectors.Codec { return s }
func (*scriptedSink) AppendKey(dst []byte, f [][]byte) ([]byte, error) {
	return append(dst, f[0]...), nil
}
func (*scriptedSink) AppendValue(dst []byte, f [][]byte) ([]byte, error) {
	return append(dst, f[1]...), nil
}
func (*scriptedSink) ShowKey(key []byte) string          { return string(key) }
func (*scriptedSink) ShowValue([]byte) map[string]string { return nil }

func (s *scriptedSink) Scan(context.Context, [][]byte) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		var chunk connectors.Chunk
		s.read(func(key, value string) {
			chunk = append(chunk, connectors.Record{Key: []byte(key), Value: []byte(value), Weight: 1})
		})
		yield(chunk, nil)
	}
}

func scratch(t *testing.T) *state.Scratch { return newStore(t).Scratch() }

func newStore(t *testing.T) *state.Store {
	store, err := state.Open(t.TempDir(), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestVerify(t *testing.T) {
	restless := func(from int) (script []string) {
		for i := range 2 * rounds {
			script = append(script, fmt.Sprint("hot=", from+2*i))
		}
		return script
	}
	for _, c := range []struct {
		name         string
		busy         bool
		traits       connectors.Traits
		source, sink []string
		want         string
	}{
		{name: "each kind at rest", source: []string{"a=1 b=2 c=3"}, sink: []string{"a=1 b=9 d=4"}, want: "different b, missing c, extra d, "},
		{name: "changes in flight", busy: true, source: []string{"a=2 b=1"}, sink: []string{"a=1 c=1", "a=2 b=1"}},
		{name: "the sink runs ahead", busy: true, source: []string{"a=2", "a=3"}, sink: []string{"a=1", "a=3"}},
		{name: "wrong among writes", busy: true, source: []string{"a=1 b=2"}, sink: []string{"a=0 b=1", "a=0 b=2"}, want: "different a, "},
		{name: "a key that never rests", busy: true, source: restless(1), sink: restless(0), want: "undecided hot, "},
		{name: "a key held twice", source: []string{"a=1"}, sink: []string{"a=1 a=1"}, want: "different a, "},
		{name: "a key scanned twice", traits: connectors.Traits{ScanRepeats: true}, source: []string{"a=1"}, sink: []string{"a=1 a=1"}},
		{name: "expiry", traits: connectors.Traits{Expires: true}, source: []string{"a=1 b=2"}, sink: []string{"b=3"}, want: "different b, "},
	} {
		t.Run(c.name, func(t *testing.T) {
			head := connectors.Position("")
			verdict, err := Verify(t.Context(), Verification{
				Target: Target{&scriptedSink{readings: readings{script: c.sink}, traits: c.traits}, connectors.Layout{Columns: make([]row.Column, 2), Key: []int{0}}},
				Rows:   (&readings{script: c.source}).rows,
				Head: func() (connectors.Position, error) {
					if c.busy {
						head += "+"
					}
					return head, nil
				},
				CatchUp: func() error { return nil },
			}, scratch(t))
			got := ""
			for _, f := range verdict.Findings {
				got += f.Kind + " " + f.Key + ", "
			}
			if err != nil || got != c.want || verdict.Differing+verdict.Undecided != len(verdict.Findings) {
				t.Fatalf("got %q in %+v, %v; want %q", got, verdict, err, c.want)
			}
		})
	}
}

func TestResyncWritesOnlyDifferences(t *testing.T) {
	keyed := connectors.Layout{Key: []int{0}}
	for _, c := range []struct {
		layout           connectors.Layout
		before, spare    bool
		view, sink, want string
		spared           int64
	}{
		{layout: keyed, view: "a=1 b=2 c=3", sink: "a=1 b=9 d=4", want: "b=2:1 c=3:1 d=4:-1 "},
		{layout: keyed, before: true, view: "a=1 b=2 c=3 e=5", sink: "a=1 b=9 d=4 e=", want: "(9)b=2:1 c=3:1 (4)d=4:-1 ()e=5:1 "},
		{layout: keyed, spare: true, view: "a=1 b=2 c=3", sink: "a=1 b=9 d=4", want: "b=2:1 c=3:1 ", spared: 1},
		{layout: connectors.Layout{Single: true}, view: "=1", sink: "=2", want: "=1:1 "},
		{view: "a a a b c", sink: "a b b b c d", want: "a=:2 b=:-2 d=:-1 "},
		{spare: true, view: "a a a b c", sink: "a b b b c d", want: "a=:2 ", spared: 3},
	} {
		c.layout.Columns = make([]row.Column, 2)
		target := Target{&scriptedSink{readings: readings{script: []string{c.sink}}, traits: connectors.Traits{Before: c.before}}, c.layout}
		got := ""
		tally, err := Resync(t.Context(), target, (&readings{script: []string{c.view}}).rows, c.spare, newStore(t),
			func(_ Tally, records Records) error { return spell(&got)(records) })
		if err != nil || got != c.want || tally.Spared != c.spared {
			t.Errorf("got %q, %d spared, %v; want %q, %d", got, tally.Spared, err, c.want, c.spared)
		}
	}
}

func TestADeleteLimitNeedsBothItsBoundsPassed(t *testing.T) {
	limit := &DeleteLimit{Rows: 10_000, Share: 0.5}
	for tally, want := range map[Tally]bool{
		{Held: 10_000, Deleted: 10_000}: false, {Held: 30_000, Deleted: 15_000}: false, {Held: 20_000, Deleted: 10_001}: true,
	} {
		if limit.PassedBy(tally) != want {
			t.Errorf("%+v: want %t", tally, want)
		}
	}
}

func TestAmendWritesOnlyWhatChangesTheSink(t *testing.T) {
	sink := &scriptedSink{readings: readings{script: []string{"same=1 changed=1 deleted=1 untouched=1"}}, traits: connectors.Traits{Before: true}}
	chunk := connectors.Chunk{{Key: []byte("deleted"), Weight: -1}, {Key: []byte("absent"), Weight: -1}}
	(&readings{script: []string{"same=1 changed=2 new=3"}}).read(func(key, value string) {
		chunk = append(chunk, connectors.Record{Key: []byte(key), Value: []byte(value), Weight: 1})
	})
	got, want := "", "new=3:1 (1)changed=2:1 (1)deleted=1:-1 "
	err := Amend(t.Context(), Target{sink, connectors.Layout{Key: []int{0}}}, func(yield func(connectors.Chunk, error) bool) { yield(chunk, nil) }, scratch(t), spell(&got))
	if err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

// spell writes each record as (before)key=value:weight.
func spell(text *string) func(Records) error {
	return func(records Records) error {
		for chunk, err := range records {
			if err != nil {
				return err
			}
			for _, r := range chunk {
				if r.Before != nil {
					*text += fmt.Sprintf("(%s)", r.Before)
				}
				*text += fmt.Sprintf("%s=%s:%d ", r.Key, r.Value, r.Weight)
			}
		}
		return nil
	}
}
