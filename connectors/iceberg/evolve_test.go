package iceberg

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/workers/reconcile"
)

// view is a view's columns, as "name type", and its rows, as values with | between them.
type view struct {
	columns     []string
	key         []int
	partitionBy []string
	sortBy      []string
	rows        []string
}

func (v view) layout(t testing.TB) connectors.Layout {
	layout := layoutOf(v.key)
	for _, column := range v.columns {
		name, spelled, _ := strings.Cut(column, " ")
		kind, err := row.ParseType(spelled)
		must(t, err)
		kind.Nullable = name != "id"
		layout.Columns = append(layout.Columns, row.Column{Name: name, Type: kind})
	}
	return layout
}

func (v view) each(layout connectors.Layout) reconcile.Rows {
	return func(yield func([]byte, int64) error) (err error) {
		for _, line := range v.rows {
			var packed []byte
			for i, value := range strings.Split(line, "|") {
				if value == "" {
					packed = row.AppendNull(packed)
				} else if packed, err = row.AppendParsed(packed, &layout.Columns[i].Type, []byte(value), time.UTC); err != nil {
					return err
				}
			}
			if err := yield(packed, 1); err != nil {
				return err
			}
		}
		return nil
	}
}

// resync opens a sink for the view and brings the table to it, as a pipeline does. It calls
// before just ahead of the write, and returns the number of records written.
func (l *lake) resync(v view, fence connectors.Fence, before func()) (w *writer, written int) {
	l.Helper()
	layout := v.layout(l)
	w = l.partitionBy(layout, v.partitionBy...).sortBy(layout, v.sortBy...).bloom(layout, "id").open(layout)
	w.claim(fence)
	must(l, w.Apply(l.Context(), chunksOf(nil), w.at, connectors.Cursor{}))
	w.at = connectors.Cursor{}
	store, err := state.Open(l.TempDir(), minMemory)
	must(l, err)
	_, err = reconcile.Resync(l.Context(), reconcile.Target{Sink: w.Sink, Layout: layout}, v.each(layout), false, store, func(_ reconcile.Tally, records reconcile.Records) error {
		before()
		return w.try(func(yield func(connectors.Chunk, error) bool) {
			for chunk, err := range records {
				if written += len(chunk); !yield(chunk, err) {
					return
				}
			}
		})
	})
	must(l, err)
	must(l, store.Close())
	return w, written
}

var (
	ordersBefore = view{
		columns: []string{"id int", "region varchar(8)", "total decimal(6,2)", "note text"}, key: []int{0},
		partitionBy: []string{"region"}, sortBy: []string{"note"},
		rows: []string{"1|7|1.25|a", "2|7|-9999.99|", "3|8|3.75|c", "4|8|4.25|deleted before the change"},
	}
	// Each follows ordersBefore without its last row. The number is of the records that its resync writes.
	ordersAfter = map[string]struct {
		view
		written int
	}{
		"added": {view{[]string{"id int", "region varchar(8)", "total decimal(6,2)", "note text", "state int"}, []int{0}, []string{"region"}, nil,
			[]string{"1|7|1.25|a|5", "2|7|-9999.99||5", "3|8|3.75|c|"}}, 2},
		"dropped": {view{[]string{"id int", "region varchar(8)", "total decimal(6,2)"}, []int{0}, []string{"region"}, nil,
			[]string{"1|7|1.25", "2|7|-9999.99", "3|8|3.75"}}, 0},
		"moved": {view{[]string{"note text", "total decimal(6,2)", "id int", "region varchar(8)"}, []int{2}, []string{"region"}, []string{"note"},
			[]string{"a|1.25|1|7", "|-9999.99|2|7", "c|3.75|3|8"}}, 0},
		"widened": {view{[]string{"id bigint", "region text", "total decimal(30,2)", "note text"}, []int{0}, []string{"region"}, nil,
			[]string{"1|7|1.25|a", "2|7|-9999.99|", "3|8|3.75|c", "5000000000|8|12345678901234567890.25|d"}}, 1},
		"retyped": {view{[]string{"id int", "region varchar(8)", "total decimal(6,1)", "note int"}, []int{0}, []string{"region"}, []string{"note"},
			[]string{"1|7|1.3|1", "2|7|-9999.9|", "3|8|3.8|3"}}, 3},
		"renamed": {view{[]string{"id int", "region varchar(8)", "total decimal(6,2)", "remark text"}, []int{0}, []string{"region"}, []string{"remark"},
			[]string{"1|7|1.25|a", "2|7|-9999.99|", "3|8|3.75|c"}}, 2},
		"key retyped": {view{[]string{"id varchar(8)", "region varchar(8)", "total decimal(6,2)", "note text"}, []int{0}, []string{"region"}, nil,
			[]string{"x1|7|1.25|a", "x2|7|-9999.99|", "x3|8|3.75|c"}}, 4},
		"key lost": {view{[]string{"id int", "region varchar(8)"}, nil, []string{"region"}, nil,
			[]string{"1|7", "1|7", "3|8"}}, 2},
		"partition retyped": {view{[]string{"id int", "region int", "total decimal(6,2)", "note text"}, []int{0}, []string{"region"}, nil,
			[]string{"1|7|1.25|a", "2||-9999.99|", "3|8|3.75|c"}}, 2},
		"partition dropped": {view{[]string{"id int", "total decimal(6,2)", "note text"}, []int{0}, nil, nil,
			[]string{"1|1.25|a", "2|-9999.99|", "3|3.75|c"}}, 0},
	}
)

// evolve gives a table with position deletes the columns of a later view.
func (l *lake) evolve(after view) (w *writer, written int) {
	l.Helper()
	w, _ = l.resync(ordersBefore, 1, func() {})
	w.apply(w.drop(4))
	must(l, w.Close())
	old := l.libraryRows()
	return l.resync(after, 2, func() { equal(l, "rows for readers until the resync", old, l.libraryRows()) })
}

func TestResyncAfterAChangeOfColumnsLeavesTheViewsRows(t *testing.T) {
	t.Parallel()
	for name, after := range ordersAfter {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			w, written := l.evolve(after.view)
			equal(t, "records written", after.written, written)
			want := slices.Sorted(slices.Values(after.rows))
			equal(t, "rows by Scan", want, w.scanRows())
			got := l.libraryRows()
			for i := range got {
				got[i] = strings.ReplaceAll(got[i], "(null)", "")
			}
			equal(t, "rows by iceberg-go", want, slices.Sorted(slices.Values(got)))
			must(t, w.restart().Close())

			w, _ = l.resync(ordersBefore, 9, func() {})
			equal(t, "rows once the change is undone", ordersBefore.rows, w.scanRows())
			equal(t, "upkeep failures", 0, w.Counters()["upkeep_failures"])
			w.wantNoStrays()
		})
	}
}

func TestTagKeepsAPartitionsColumn(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	w, _ := l.resync(ordersBefore, 1, func() {})
	w.updateForeign(table.NewSetSnapshotRefUpdate("audit", w.table().CurrentSnapshot().SnapshotID, table.TagRef, 0, 0, 0))
	layout := ordersAfter["partition dropped"].layout(t)
	wantSetupError(t, l.partitionBy(layout).sortBy(layout).open(layout).Check(t.Context()), "which audit needs; remove that tag")
}

func TestKeptDeletedRowsKeepTheirKey(t *testing.T) {
	t.Parallel()
	l, layout := newLake(t), itemLayout()
	layout.Columns, layout.KeepDeleted = append(layout.Columns, connectors.DeletedAt), true
	w := l.claimed(layout)
	w.apply(w.record(1, intField(1), textField("a"), timeField(time.Now())))
	layout.Columns = slices.Concat([]row.Column{{Name: "id", Type: text}}, layout.Columns[1:])
	wantSetupError(t, l.open(layout).Check(t.Context()), "keeps deleted rows, which have no value for the new or retyped key column id")
}
