package iceberg

import (
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

func keyedEvents() connectors.Layout {
	layout := eventLayout()
	layout.Key, layout.Append, layout.Comparable = []int{0}, false, true
	return layout
}

// setClock puts the sink some hours into 2024, as event does a row, and has it look for expired rows.
func (w *writer) setClock(hours int) {
	w.now = func() time.Time { return time.Date(2024, 1, 1, hours, 0, 0, 0, time.UTC) }
	w.claim(w.fence)
}

func (w *writer) ids() []string { return w.libraryRows(table.WithSelectedFields("id")) }

func TestRowsExpireInAQuietTable(t *testing.T) {
	t.Parallel()
	bag := keyedEvents()
	bag.Key = nil
	for name, layout := range map[string]connectors.Layout{"keyed": keyedEvents(), "bag": bag, "log": eventLayout()} {
		t.Run(name, func(t *testing.T) {
			w := newLake(t).keepRows(layout, "at", 100*time.Hour).claimed(layout)
			w.setClock(60)
			w.apply(w.event(1, "a", 0), w.event(2, "a", 50), w.record(1, intField(3), textField("no date"), intField(0)))
			w.apply(w.event(4, "a", 1))
			before := w.at

			w.setClock(105)
			equal(t, "ids once a whole file has expired", []string{"1", "2", "3"}, w.ids())
			equal(t, "operation", table.OpDelete, w.lastOperation())
			w.setClock(111)
			equal(t, "ids once the grace is over", []string{"2", "3"}, w.ids())
			equal(t, "operation", table.OpOverwrite, w.lastOperation())
			equal(t, "cursor", before, w.at)
			equal(t, "expired rows", 2, w.Counters()["expired_rows"])

			// A resync offers the expired rows again, and the source may yet delete one.
			w.apply(w.event(1, "a", 0), w.event(5, "a", 110))
			if !layout.Append {
				gone, young := w.event(4, "a", 1), w.event(5, "a", 110)
				gone.Weight, young.Weight = -1, -1
				w.apply(gone, young, w.event(5, "b", 110))
			}
			equal(t, "ids", []string{"2", "3", "5"}, w.ids())
			equal(t, "index rebuilds", 0, w.Counters()["index_rebuilds"])
			equal(t, "upkeep failures", 0, w.Counters()["upkeep_failures"])
		})
	}
}

func TestUpdateMovesARowAcrossTheHorizon(t *testing.T) {
	t.Parallel()
	w := newLake(t).keepRows(keyedEvents(), "at", 10*time.Hour).claimed(keyedEvents())
	w.setClock(100)
	w.apply(w.event(1, "young", 95), w.event(2, "old", 0))
	w.apply(w.event(1, "now old", 0), w.event(2, "now young", 95))
	equal(t, "ids", []string{"2"}, w.ids())
}

func TestBothSidesOfAComparisonLeaveOutTheSameRows(t *testing.T) {
	t.Parallel()
	w := newLake(t).keepRows(keyedEvents(), "at", 100*time.Hour).claimed(keyedEvents())
	w.setClock(60)
	w.apply(w.event(1, "a", 0), w.event(2, "a", 5))
	w.setClock(102)
	equal(t, "stored ids", []string{"1", "2"}, w.ids())
	unexpired, scanned := w.Unexpired(), []string{}
	for chunk, err := range unexpired.Scan(t.Context(), nil) {
		must(t, err)
		for _, record := range chunk {
			scanned = append(scanned, w.NewCodec().ShowKey(record.Key))
		}
	}
	equal(t, "scanned", []string{"id=2"}, scanned)
	w.setClock(500)
	for hours, want := range map[int]bool{0: false, 5: true} {
		viewRow := slices.Concat(intField(1), textField("a"), timeField(time.Date(2024, 1, 1, hours, 30, 0, 0, time.UTC)))
		equal(t, "kept, however long the source takes to answer", want, unexpired.Keeps(viewRow))
	}
}

func TestHorizonFollowsTheColumnsClock(t *testing.T) {
	t.Parallel()
	now := time.Date(2024, 1, 10, 20, 0, 0, 0, time.UTC)
	for kind, want := range map[row.Kind]string{row.Timestamp: "2024-01-09 20:00:00", row.Datetime: "2024-01-10 04:00:00", row.Date: "2024-01-10"} {
		layout := layoutOf(nil, row.Column{Name: "at", Type: row.Type{Kind: kind}})
		layout.Zone = time.FixedZone("+08:00", 8*3600)
		w := newLake(t).keepRows(layout, "at", 24*time.Hour).open(layout)
		equal(t, "oldest value kept", want, w.columns[0].show(fieldAt(intField(w.horizonAt(now).least), 0)))
	}
}

func TestOnlyRetentionChangesTheFingerprint(t *testing.T) {
	t.Parallel()
	l, layout := newLake(t), keyedEvents()
	plain := l.open(layout).Traits().Fingerprint
	l.CopyOnWrite = true
	equal(t, "fingerprint", plain, l.sortBy(layout, "at").bloom(layout, "name").partitionBy(layout, "day(at)").open(layout).Traits().Fingerprint)
	equal(t, "same with keep_rows", false, plain == l.keepRows(layout, "at", time.Hour).open(layout).Traits().Fingerprint)
}

func TestDeletedRowsExpireByTheirMark(t *testing.T) {
	t.Parallel()
	layout := itemLayout()
	layout.Columns, layout.KeepDeleted = append(layout.Columns, connectors.DeletedAt), true
	w := newLake(t).keepRows(layout, connectors.DeletedAt.Name, time.Hour).claimed(layout)
	w.setClock(0)
	w.apply(w.record(1, intField(1), textField("living"), row.AppendNull(nil)), w.record(1, intField(2), textField("deleted"), timeField(w.now())))
	w.setClock(2)
	equal(t, "ids", []string{"1"}, w.ids())
	unexpired := w.Unexpired()
	for _, err := range unexpired.Scan(t.Context(), nil) {
		must(t, err)
	}
	equal(t, "a row of the view is kept", true, unexpired.Keeps(slices.Concat(intField(1), textField("living"))))
}
