package connectortest

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"millrace/connectors"
	"millrace/internal/row"
)

func (w *writer) tryErase() error {
	erasable := w.Sink.(connectors.Erasable)
	if erasable.Place() == "" {
		w.Error("the sink does not name its place")
	}
	return erasable.Erase(w.Context())
}

func (w *writer) erase() {
	w.Helper()
	if err := w.tryErase(); err != nil {
		w.Fatalf("Erase: %v", err)
	}
}

func (w *writer) wantEraseRefused() {
	w.Helper()
	if err := w.tryErase(); !errors.As(err, new(*connectors.SetupError)) {
		w.Fatalf("Erase gave %v, want a SetupError", err)
	}
}

// erasing leaves a place that the same writer can fill again, and that needs no adopting.
func erasing(t *testing.T, store Store) {
	w, first := loaded(t, store)
	stranger := itemLayout()
	stranger.Owner, stranger.Adopt = "other/items", true
	open(t, store, stranger).wantEraseRefused()
	w.want(1, first)

	w.erase()
	w.want(0)
	w.erase()
	stranger.Adopt = false
	open(t, store, stranger).wantReady()

	w.claim(1, 0)
	second := w.put(item(2, "second"))
	w.apply(0, 1, second)
	w.want(1, second)
	w.close()

	w = open(t, store, itemLayout())
	w.erase()
	w.want(0)
}

func erasingForeignData(t *testing.T, store Store) {
	layout := itemLayout()
	store.Plant(layout)
	layout.Adopt = true
	w := open(t, store, layout)
	w.wantEraseRefused()
	if len(w.scan(nil)) == 0 {
		t.Fatal("the planted rows are gone")
	}
}

// marking wants a row that is marked in the sink's form to equal one that is written so, for every kind of value.
func marking(t *testing.T, store Store) {
	layout, rows := EveryKind()
	layout.Columns, layout.KeepDeleted = append(layout.Columns, connectors.DeletedAt), true
	at := civilField(2024, 2, 29, 20, 0, 1, 0)
	w := open(t, store, layout)
	var living, deleted, marked []connectors.Record
	for _, packed := range rows {
		living, deleted = append(living, w.put(slices.Concat(packed, null))), append(deleted, w.put(slices.Concat(packed, at)))
	}
	w.claim(1, 0)
	w.apply(0, 1, living...)
	field, _ := row.Next(at)
	for scanned := range w.scan(nil) {
		r := connectors.Record{Key: []byte(scanned.Key), Value: []byte(scanned.Value), Weight: 1}
		value, ok := w.codec.(connectors.Marker).AppendMarked([]byte("kept"), r, field)
		value, kept := bytes.CutPrefix(value, []byte("kept"))
		if name := connectors.DeletedAt.Name; !ok || !kept || w.codec.ShowValue(r.Value)[name] != "" || w.codec.ShowValue(value)[name] == "" {
			t.Fatalf("marking %.200q gave %.200q, %t", r.Value, value, ok)
		}
		r.Value = value
		marked = append(marked, r)
	}
	w.apply(1, 2, marked...)
	w.want(2, deleted...)
}
