package iceberg

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

func (l *lake) sortBy(layout connectors.Layout, terms ...string) *lake {
	l.Helper()
	var err error
	l.SortBy, err = parseAll(ParseOrder, layout.Columns, terms...)
	must(l, err)
	return l
}

func (l *lake) bloom(layout connectors.Layout, names ...string) *lake {
	l.Helper()
	var err error
	l.Bloom, err = parseAll(ParseBloom, layout.Columns, names...)
	must(l, err)
	return l
}

func (l *lake) keepRows(layout connectors.Layout, name string, period time.Duration) *lake {
	l.Helper()
	var err error
	l.KeepRows, err = ParseRetention(name, period, layout.Columns)
	must(l, err)
	return l
}

func TestWrongOptionsAreExplained(t *testing.T) {
	t.Parallel()
	_, err := parseAll(ParseOrder, termColumns, "at sideways")
	wantSetupError(t, err, `no column "at sideways"; choose from at, born`)
	_, err = parseAll(ParseOrder, termColumns, "at", "`AT` DESC")
	wantSetupError(t, err, "already sorted by at")
	_, err = parseAll(ParseBloom, termColumns, "score")
	wantSetupError(t, err, "score is double")
	_, err = parseAll(ParseBloom, termColumns, "price", "price")
	wantSetupError(t, err, "already has a bloom filter")
	_, err = ParseRetention("price", time.Hour, termColumns)
	wantSetupError(t, err, "keep_rows needs a DATE, DATETIME or TIMESTAMP, and price is decimal")
}

func TestSortKeysCompareAsValuesDo(t *testing.T) {
	t.Parallel()
	double := func(v float64) []byte { return row.AppendFloat(nil, v) }
	for kind, rising := range map[ice.Type][][]byte{
		ice.PrimitiveTypes.Int64:   {intField(math.MinInt64), intField(-129), intField(-128), intField(-1), intField(0), intField(127), intField(128), intField(math.MaxInt64)},
		ice.DecimalTypeOf(38, 0):   {decimalField("-" + strings.Repeat("9", 38)), intField(-1), intField(1), decimalField(strings.Repeat("9", 38))},
		ice.PrimitiveTypes.Float64: {double(-math.MaxFloat64), double(-1), double(-5e-324), double(0), double(5e-324), double(1.5)},
		ice.PrimitiveTypes.Binary:  {textField(""), textField("\x00"), textField("\x00\x00"), textField("\x00\x01"), textField("\x01"), textField("a"), textField("a\x00"), textField("\xff")},
	} {
		last := appendOrdered(nil, kind, nil)
		for _, packed := range rising {
			key := appendOrdered(nil, kind, fieldAt(packed, 0))
			if bytes.Compare(last, key) >= 0 || bytes.HasPrefix(key, last) {
				t.Errorf("%s: %x does not follow %x", kind, key, last)
			}
			last = key
		}
	}
}

func TestEveryFileIsSorted(t *testing.T) {
	t.Parallel()
	w := churn(newLake(t).sortBy(itemLayout(), "name desc", "id"), 4, 20)
	w.wantModel()
	equal(t, "declared order", "[2 desc nulls-last 1 asc nulls-first]", showOrder(w.table().SortOrder()))
	for _, stored := range w.files.data {
		equal(t, "a file's order", w.table().SortOrder().OrderID(), *stored.SortOrderID())
		var rows [][]byte
		must(t, w.catalog.storage.readParquet(t.Context(), stored, w.table().Schema().Fields(), func(_ uint32, packed []byte) error {
			rows = append(rows, bytes.Clone(packed))
			return nil
		}))
		equal(t, "is sorted", true, slices.IsSortedFunc(rows, func(a, b []byte) int {
			return cmp.Or(bytes.Compare(fieldAt(b, 1), fieldAt(a, 1)), cmp.Compare(row.Int64(fieldAt(a, 0)), row.Int64(fieldAt(b, 0))))
		}))
	}

	w.sortBy(itemLayout(), "id")
	w = w.restart()
	w.apply(w.put(1, "by id"))
	equal(t, "declared order", "[1 asc nulls-first]", showOrder(w.table().SortOrder()))
	w.wantModel()
}

func showOrder(order table.SortOrder) string {
	var terms []any
	for _, term := range order.Fields() {
		terms = append(terms, term.SourceID(), term.Direction, term.NullOrder)
	}
	return fmt.Sprint(terms)
}

func TestBloomFiltersFitTheirRowGroups(t *testing.T) {
	t.Parallel()
	w := newLake(t).bloom(itemLayout(), "name").claimed(itemLayout())
	var records []connectors.Record
	for id := range int64(bloomRows + 100) {
		records = append(records, w.put(id, fmt.Sprint(id*7919%1_000_003)))
	}
	w.apply(records...)
	reader, err := file.OpenParquetFile(w.filesIn(dataFolder)[0], false)
	must(t, err)
	defer reader.Close()
	var sizes []int64
	for g := range reader.NumRowGroups() {
		group, err := reader.GetBloomFilterReader().RowGroup(g)
		must(t, err)
		filter, err := group.GetColumnBloomFilter(1)
		must(t, err)
		sizes = append(sizes, filter.Size())
	}
	equal(t, "filters' sizes", []int64{bloomBytes, 2 << 10}, sizes)
	for _, id := range []int64{0, bloomRows - 1, bloomRows + 99} {
		equal(t, "rows", []string{fmt.Sprint(id, "|", w.model[id])}, w.libraryRows(table.WithRowFilter(ice.EqualTo(ice.Reference("name"), w.model[id]))))
	}
	equal(t, "property", "true", w.table().Properties()["write.parquet.bloom-filter-enabled.column.name"])
}

func (w *writer) wantNoDeleteFiles(snapshots ...table.Snapshot) {
	w.Helper()
	for _, snapshot := range snapshots {
		files, err := w.catalog.storage.readFileSet(w.Context(), &snapshot, nil)
		must(w, err)
		equal(w, "files that are not data", 0, len(files.entries)-len(files.data))
	}
}

func TestCopyOnWriteLeavesNoDeleteFile(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.CopyOnWrite = true
	w := churn(l, 2, 25)
	w.apply(w.put(5000, "a"), w.put(5001, "b"), w.put(5000, "twice in one commit"))
	w.wantModel()
	w.wantNoDeleteFiles(w.table().Metadata().Snapshots()...)
	w.wantNoStrays()
}

func TestSwitchToCopyOnWriteFoldsDeletesIn(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.putRange(1, 10, "a")...)
	w.apply(w.drop(3))
	w.CopyOnWrite = true
	w = w.restart()
	w.apply()
	w.wantNoDeleteFiles(*w.table().CurrentSnapshot())
	w.apply(w.drop(4))
	w.wantModel()
	equal(t, "index rebuilds", 0, w.Counters()["index_rebuilds"])
}

func TestCopyOnWriteMergeYieldsToTheWriter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.CopyOnWrite = true
	w := l.claimed(itemLayout())
	release := w.holdMergeOfFive()
	w.apply(w.put(5, "new"))
	release()
	w.wantModel()
	w.wantNoDeleteFiles(w.table().Metadata().Snapshots()...)
	w.wantNoStrays()
}
