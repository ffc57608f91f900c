package tally

import "testing"

func TestOnlyTheSameRowsAreEqual(t *testing.T) {
	want := Tally{"a": 1, "b": 2}
	if err := (Tally{"a": 1, "b": 2, "came and went": 0}).MustEqual(want); err != nil {
		t.Error(err)
	}
	for _, wrong := range []Tally{{}, {"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1, "b": 2, "c": 1}, {"a": 1, "b": 2, "c": -1}} {
		if wrong.MustEqual(want) == nil {
			t.Errorf("%v passed for %v", wrong, want)
		}
	}
}

func TestOnlySpellingIsForgiven(t *testing.T) {
	row := func(object string) Row {
		read, err := FromJSON([]byte(object))
		if err != nil {
			t.Fatal(err)
		}
		return read
	}
	want := row(`{"n":10,"price":12.50,"at":"2026-01-01 00:00:10.000"}`)
	if got := row(`{"at":"2026-01-01T00:00:10Z","price":"12.5","n":10.0}`); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, other := range []string{
		`{"n":1,"price":12.5,"at":"2026-01-01 00:00:10"}`, `{"n":10,"price":125,"at":"2026-01-01 00:00:10"}`,
		`{"n":10,"price":12.5,"at":"2026-01-01 00:00:10.001"}`, `{"n":10,"price":12.5}`,
	} {
		if row(other) == want {
			t.Errorf("%s passed for %s", other, want)
		}
	}
}
