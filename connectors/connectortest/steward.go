package connectortest

import (
	"fmt"
	"testing"

	"millrace/client"
	"millrace/connectors"
)

// steward drives a store's.
type steward struct {
	*testing.T
	connectors.Steward
	name string
}

func stewardOf(t *testing.T, store Store) steward {
	opened, name := store.Steward()
	t.Cleanup(func() { _ = opened.Close() })
	return steward{t, opened, name}
}

// inspect returns the zero Storage for what is not there.
func (s steward) inspect() client.Storage {
	s.Helper()
	found, err := s.Inspect(s.Context(), s.name)
	if err != nil {
		s.Fatalf("Inspect: %v", err)
	}
	if found == nil {
		return client.Storage{}
	}
	return *found
}

func (s steward) wantPurge(seen client.Storage, want error) {
	s.Helper()
	if _, err := s.Purge(s.Context(), s.name, seen); fmt.Sprint(err) != fmt.Sprint(want) {
		s.Fatalf("Purge gave %v, want %v", err, want)
	}
}

// purging notices writes and claims, and leaves a place that needs no adopting.
func purging(t *testing.T, store Store) {
	s := stewardOf(t, store)
	w, first := loaded(t, store)
	before := s.inspect()
	if before.Writer != owner || before.Kept != "" || s.inspect().Mark != before.Mark {
		t.Fatalf("inspected %+v, and then %+v", before, s.inspect())
	}
	second := w.put(item(2, "second"))
	if w.apply(1, 2, second); s.inspect().Mark == before.Mark {
		t.Fatal("a write leaves the mark as it was")
	}
	w.claim(2, 2)
	s.wantPurge(before, connectors.ErrRewritten)
	w.want(2, first, second)
	w.close()

	seen := s.inspect()
	s.wantPurge(seen, nil)
	s.wantPurge(seen, nil)
	if left := s.inspect(); left.Writer != "" {
		t.Fatalf("%+v is left", left)
	}
	stranger := itemLayout()
	stranger.Owner = "other/items"
	w = open(t, store, stranger)
	w.wantReady()
	w.want(0)
}

// purgingAdoptedData is refused, even once the sink no longer has Adopt.
func purgingAdoptedData(t *testing.T, store Store) {
	s, layout := stewardOf(t, store), itemLayout()
	store.Plant(layout)
	if found := s.inspect(); found.Writer != "" {
		t.Fatalf("planted rows are taken for %s's", found.Writer)
	}
	layout.Adopt = true
	w := open(t, store, layout)
	w.claim(1, 0)
	w.close()
	w = open(t, store, itemLayout())
	w.claim(2, 0)
	seen := s.inspect()
	if seen.Writer != owner || seen.Kept != connectors.Adopted {
		t.Fatalf("inspected %+v", seen)
	}
	seen.Kept = ""
	if s.wantPurge(seen, connectors.ErrRewritten); len(w.scan(nil)) == 0 {
		t.Fatal("the planted rows are gone")
	}
}
