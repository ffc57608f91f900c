package connectortest

import (
	"errors"
	"math"
	"testing"

	"millrace/connectors"
)

// Sink checks that a kind of sink keeps the promises of connectors.Sink. Each case gets a new Store.
func Sink(t *testing.T, subject Subject) {
	run := func(name string, test func(*testing.T, Store)) {
		t.Run(name, func(t *testing.T) { test(t, subject.NewStore(t)) })
	}
	run("empty store", emptyStore)
	run("fences", fences)
	run("huge fences and epochs", hugeNumbers)
	run("cursor checks", cursorChecks)
	run("replays", replays)
	run("empty apply", emptyApply)
	run("resync", resync)
	run("failing chunks", failingChunks)
	run("reopen", reopen)
	run("foreign data", foreignData)
	run("another owner", anotherOwner)
	run("erasing", erasing)
	run("erasing foreign data", erasingForeignData)
	run("purging", purging)
	run("purging adopted data", purgingAdoptedData)
	run("marking", marking)
	run("puts and deletes", putsAndDeletes)
	run("awkward keys", keysStayApart)
	run("every kind of value", valuesRoundTrip)
	run("scan of some keys", scanOfSomeKeys)
	run("codec", codecSpelling)
	run("readers beside a writer", readersBesideWriter)
	run("random changes", randomChanges)
	if subject.Bags {
		run("bag", bagCopies)
		run("random bag changes", randomBagChanges)
	}
	if subject.Single {
		run("single row", singleRow)
	}
	if subject.Append {
		run("append", appends)
	}
}

// loaded returns a writer that has claimed fence 1 and stored first at epoch 1.
func loaded(t *testing.T, store Store) (w *writer, first connectors.Record) {
	t.Helper()
	w = open(t, store, itemLayout())
	w.claim(1, 0)
	first = w.put(item(1, "first"))
	w.apply(0, 1, first)
	return w, first
}

func wantFenced(t *testing.T, err error, by connectors.Fence) {
	t.Helper()
	if fenced, ok := errors.AsType[*connectors.FencedError](err); !ok || fenced.By != by || connectors.IsRetry(err) {
		t.Fatalf("got %v, want a FencedError by %d that is not retried", err, by)
	}
}

func wantMoved(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, connectors.ErrCursorMoved) {
		t.Fatalf("got %v, want ErrCursorMoved", err)
	}
}

func (w *writer) wantReady() {
	w.Helper()
	if err := w.Check(w.Context()); err != nil {
		w.Fatalf("Check: %v", err)
	}
}

func (w *writer) wantRefused(fence connectors.Fence) {
	w.Helper()
	_, claimErr := w.Claim(w.Context(), fence)
	for call, err := range map[string]error{"Claim": claimErr, "Check": w.Check(w.Context())} {
		if setup, ok := errors.AsType[*connectors.SetupError](err); !ok || setup.Remedy == "" || connectors.IsRetry(err) {
			w.Fatalf("%s gave %v, want a SetupError with a remedy", call, err)
		}
	}
}

func emptyStore(t *testing.T, store Store) {
	w := open(t, store, itemLayout())
	w.wantReady()
	w.want(0)
	w.claim(1, 0)
	w.claim(1, 0)
	w.wantReady()
	w.want(0)
}

func fences(t *testing.T, store Store) {
	old, first := loaded(t, store)
	next := open(t, store, itemLayout())
	next.claim(2, 1)

	wantFenced(t, old.tryApply(1, 2, old.put(item(1, "late")), old.put(item(2, "late"))), 2)
	wantFenced(t, old.tryApply(1, 2), 2)
	_, err := old.Claim(t.Context(), 1)
	wantFenced(t, err, 2)
	old.want(1, first)

	second := next.put(item(2, "second"))
	next.apply(1, 2, second)
	next.want(2, first, second)
	old.claim(10, 2)
	wantFenced(t, next.tryApply(2, 3, next.remove(item(2, ""))), 10)
	old.apply(2, 3, old.remove(item(1, "")))
	next.want(3, second)
}

// hugeNumbers uses neighbours that a float64 cannot tell apart.
func hugeNumbers(t *testing.T, store Store) {
	const big = math.MaxUint64 - 2
	old, next := open(t, store, itemLayout()), open(t, store, itemLayout())
	old.claim(big, 0)
	old.apply(0, big)
	next.claim(big+1, big)
	wantFenced(t, old.tryApply(big, big+1), big+1)
	_, err := old.Claim(t.Context(), big)
	wantFenced(t, err, big+1)
	wantMoved(t, next.tryApply(big+1, big+2))
}

func cursorChecks(t *testing.T, store Store) {
	w, first := loaded(t, store)
	second := w.put(item(2, "second"))
	for _, change := range []func(*connectors.Cursor){
		func(c *connectors.Cursor) { *c = connectors.Cursor{} },
		func(c *connectors.Cursor) { c.History = "other" },
		func(c *connectors.Cursor) { c.Epoch++ },
		func(c *connectors.Cursor) { c.Plan = "other" },
		func(c *connectors.Cursor) { c.Shard++ },
	} {
		from := cursorAt(1)
		change(&from)
		wantMoved(t, w.Apply(t.Context(), chunksOf([]connectors.Record{second}, 1), from, cursorAt(5)))
		w.claim(1, 1)
		w.want(1, first)
	}
	// Positions and Through are no part of Cursor.Same.
	from := cursorAt(7)
	from.Epoch = 1
	if err := w.Apply(t.Context(), chunksOf([]connectors.Record{second}, 1), from, cursorAt(2)); err != nil {
		t.Fatalf("Apply from the same cursor with other positions: %v", err)
	}
	w.want(2, first, second)
}

func replays(t *testing.T, store Store) {
	w, _ := loaded(t, store)
	second := w.put(item(2, "second"))
	changes := []connectors.Record{w.remove(item(1, "")), second}
	w.apply(1, 2, changes...)
	wantMoved(t, w.tryApply(1, 2, changes...))
	w.claim(1, 2)
	w.want(2, second)
	w.apply(2, 3, changes...)
	w.want(3, second)
}

func emptyApply(t *testing.T, store Store) {
	w := open(t, store, itemLayout())
	w.claim(1, 0)
	w.apply(0, 1)
	w.want(1)
	first := w.put(item(1, "first"))
	w.apply(1, 2, first)
	emptyChunk := func(yield func(connectors.Chunk, error) bool) { yield(nil, nil) }
	if err := w.Apply(t.Context(), emptyChunk, cursorAt(2), cursorAt(3)); err != nil {
		t.Fatalf("Apply of an empty chunk: %v", err)
	}
	w.want(3, first)
}

// resync leaves rows under the zero cursor, which the next writer must still know as its own.
func resync(t *testing.T, store Store) {
	w, first := loaded(t, store)
	second := w.put(item(2, "second"))
	w.apply(1, 0)
	w.apply(0, 0, second)
	w.close()

	w = open(t, store, itemLayout())
	w.wantReady()
	w.claim(2, 0)
	w.want(0, first, second)
	changed := w.put(item(2, "changed"))
	w.apply(0, 5, w.remove(item(1, "")), changed)
	w.want(5, changed)
}

func failingChunks(t *testing.T, store Store) {
	w := open(t, store, itemLayout())
	failure := errors.New("the outbox cannot be read")
	fail := func(from uint64, records ...connectors.Record) {
		t.Helper()
		chunks := func(yield func(connectors.Chunk, error) bool) {
			if yield(records, nil) {
				yield(nil, failure)
			}
		}
		if err := w.Apply(t.Context(), chunks, cursorAt(from), cursorAt(from+1)); !errors.Is(err, failure) || connectors.IsRetry(err) {
			t.Fatalf("Apply gave %v, want the chunks' own error", err)
		}
		w.claim(1, from)
	}
	first, second := w.put(item(1, "first")), w.put(item(2, "second"))
	w.claim(1, 0)
	fail(0, first)
	w.apply(0, 1, first)
	fail(1, w.remove(item(1, "")), second)
	w.want(1, first)
	w.apply(1, 2, w.remove(item(1, "")), second)
	w.want(2, second)
}

func reopen(t *testing.T, store Store) {
	w, first := loaded(t, store)
	fingerprint := w.Traits().Fingerprint
	w.close()

	w = open(t, store, itemLayout())
	if got := w.Traits().Fingerprint; got != fingerprint || got == "" {
		t.Errorf("the fingerprint was %q and is now %q", fingerprint, got)
	}
	w.want(1, first)
	w.wantReady()
	w.claim(1, 1)
	changed := w.put(item(1, "changed"))
	w.apply(1, 2, changed)
	w.want(2, changed)
}

func foreignData(t *testing.T, store Store) {
	layout := itemLayout()
	store.Plant(layout)
	open(t, store, layout).wantRefused(1)

	layout.Adopt = true
	w := open(t, store, layout)
	w.wantReady()
	w.claim(1, 0)
	var deletes []connectors.Record
	for planted := range w.scan(nil) {
		deletes = append(deletes, connectors.Record{Key: []byte(planted.Key), Weight: -1})
	}
	if len(deletes) == 0 {
		t.Fatal("Scan does not show the adopted rows")
	}
	first := w.put(item(1, "first"))
	w.apply(0, 0, deletes...)
	w.apply(0, 1, first)
	w.want(1, first)

	open(t, store, itemLayout()).claim(2, 1)
}

func anotherOwner(t *testing.T, store Store) {
	old, first := loaded(t, store)
	layout := itemLayout()
	layout.Owner = "other/items"
	open(t, store, layout).wantRefused(2)
	old.apply(1, 2)

	layout.Adopt = true
	w := open(t, store, layout)
	w.wantReady()
	// The cursor may be the old owner's or zero: neither is in the new owner's history.
	held, err := w.Claim(t.Context(), 2)
	if err != nil {
		t.Fatalf("Claim with Adopt: %v", err)
	}
	if err := old.tryApply(2, 3, old.remove(item(1, ""))); err == nil {
		t.Fatal("the old owner can still write")
	}
	if err := w.Apply(t.Context(), chunksOf(nil, 1), held, cursorAt(9)); err != nil {
		t.Fatalf("Apply after adopting: %v", err)
	}
	w.want(9, first)
	open(t, store, itemLayout()).wantRefused(3)
}
