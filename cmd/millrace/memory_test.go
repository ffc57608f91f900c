package main

import "testing"

func TestGoGetsWhatIsLeftOfTheBudget(t *testing.T) {
	for _, c := range []struct {
		name                  string
		unmanaged, live, want int64
	}{
		{"unmeasured", 0, 30, 224},
		{"measured", 100, 30, 148},
		{"a crowded heap", 100, 120, 180},
		{"a heap that is past the budget", 100, 300, 224},
	} {
		if got := managedLimit(256<<20, c.unmanaged<<20, c.live<<20) >> 20; got != c.want {
			t.Errorf("%s: %d MiB, want %d", c.name, got, c.want)
		}
	}
}
