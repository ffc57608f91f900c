package iceberg

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/time/rate"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

// deleteEqual deletes the rows that have some values in a column, as a streaming engine would.
func (l *lake) deleteEqual(field int, rows string) {
	l.Helper()
	loaded := l.table()
	column, _ := loaded.Schema().FindFieldByID(field)
	schema, err := table.SchemaToArrowSchema(ice.NewSchema(0, column), nil, true, false)
	must(l, err)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	must(l, err)
	transaction := loaded.NewTransaction()
	files, err := transaction.WriteEqualityDeletes(l.Context(), []int{field}, func(yield func(arrow.RecordBatch, error) bool) { yield(batch, nil) })
	must(l, err)
	must(l, transaction.NewRowDelta(nil).AddDeletes(files...).Commit(l.Context()))
	_, err = transaction.Commit(l.Context())
	must(l, err)
}

func TestSourceAppliesEqualityDeletes(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.createForeign(itemSchema(ice.PrimitiveTypes.Int64))
	f := l.follow("id", "name")
	random := rand.New(rand.NewPCG(3, 0))
	for step := range 15 {
		id, name := random.IntN(12), random.IntN(4)
		switch step % 5 {
		case 2:
			l.deleteEqual(1, fmt.Sprintf(`[{"id": %d}, {"id": %d}]`, id, id+1))
		case 4:
			l.deleteEqual(2, fmt.Sprintf(`[{"name": "n%d"}]`, name))
		default:
			l.appendForeign(fmt.Sprintf(`[{"id": %d, "name": "n%d"}, {"id": %d, "name": "n0"}, {"id": %[1]d, "name": "n1"}]`, id, name, id+1))
		}
		equal(t, "rows", l.libraryRows(), f.rows())
	}
	if rows := len(f.rows()); rows == 0 || rows >= 27 {
		t.Fatalf("%d of 27 rows are left", rows)
	}
	equal(t, "rows of a first copy", l.libraryRows(), l.follow("id", "name").rows())
	to := newLake(t)
	l.copyTo(to)
	equal(t, "rows in another warehouse", l.libraryRows(), to.libraryRows())
}

func TestSourceGoesOnWithAFirstCopy(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	for id := range int64(3) {
		w.apply(w.putRange(id*10, id*10+9, "a")...)
	}
	f := w.follow("id", "name")
	for f.changes < 20 {
		must(t, f.next())
	}
	f.stop()
	w.apply(w.put(1, "b"), w.put(11, "b"), w.put(21, "b"))
	f.start()
	equal(t, "rows", w.modelRows(), f.rows())
	equal(t, "changes, with no row given twice", 30+6, f.changes)
}

func TestSourceCopiesAgainWhenANameIsAnotherColumns(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	f := w.follow("id", "name")
	equal(t, "rows", []string{"1|a"}, f.rows())
	alter := func(fields ...ice.NestedField) {
		schema := ice.NewSchemaWithIdentifiers(w.table().Schema().ID+1, []int{1}, fields...)
		w.updateForeign(table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(-1))
	}
	fields := w.table().Schema().Fields()
	alter(ice.NestedField{ID: 3, Name: "extra", Type: ice.PrimitiveTypes.Int64}, fields[1], fields[0])
	equal(t, "rows and new copies after columns are added and moved", fmt.Sprint([]string{"1|a"}, 0), fmt.Sprint(f.rows(), len(f.causes)))
	f.stop()
	alter(fields[0], ice.NestedField{ID: 4, Name: "name", Type: ice.PrimitiveTypes.String})
	f.start()
	equal(t, "rows", []string{"1|NULL"}, f.rows())
	equal(t, "causes", []string{"another column has taken the name name"}, f.causes)
}

func TestSourceWaitsForADroppedTableToBeFilled(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"), w.put(2, "a"))
	f := w.follow("id", "name")
	equal(t, "rows", w.modelRows(), f.rows())
	f.stop()
	waitsFor := func(want string) {
		testenv.Eventually(t, want, func() bool {
			trouble := f.trouble.Load()
			return trouble != nil && *trouble != nil && strings.Contains((*trouble).Error(), want)
		})
	}
	must(t, os.RemoveAll(w.Warehouse))
	f.start()
	waitsFor("it has been dropped")
	w.claim(1)
	waitsFor("until its writer commits")
	w.apply(w.put(1, "a"), w.put(2, "b"))
	equal(t, "rows", w.modelRows(), f.rows())
	equal(t, "copies after the first", 1, len(f.causes))
	equal(t, "the trouble is over", true, *f.trouble.Load() == nil)
}

func TestSourceReadsLittleOfALargeFileForOneChange(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	var records []connectors.Record
	for id := range int64(200_000) {
		records = append(records, w.put(id, fmt.Sprint(id*2654435761%1_000_003)))
	}
	w.apply(records...)
	f := w.follow("id", "name")
	equal(t, "key", []int{0}, f.read.Table.Key)
	f.rows()
	f.stop()
	w.apply(w.put(25_000, "changed"), w.drop(25_700))
	backlog, err := f.source.Backlog(t.Context(), f.at)
	if must(t, err); backlog.None || backlog.Bytes == 0 {
		t.Errorf("a commit is unread, and the backlog is %+v", backlog)
	}
	// A limiter that is never refilled counts the bytes that are read.
	const plenty = 1 << 30
	meter := rate.NewLimiter(0, plenty)
	f.source.catalog.storage.limiter = meter
	f.start()
	equal(t, "rows", w.modelRows(), f.rows())
	f.stop()
	if read, size := plenty-int64(meter.Tokens()), w.files.data[0].FileSizeBytes(); read <= 0 || read > size/2 {
		t.Errorf("%d bytes were read for two rows of a file of %d", read, size)
	}
}

func TestSourceRidesOutAnOutageWithinACommit(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.putRange(1, connectors.BatchChanges+10, "a")...)
	f := w.follow("id", "name")
	f.rows()
	f.stop()
	w.apply(w.putRange(1, connectors.BatchChanges+10, "b")...)
	// A folder in a file's place gives an error that may pass, after a batch of removals has been given.
	added, _ := localPath(w.files.data[len(w.files.data)-1].FilePath())
	must(t, errors.Join(os.Rename(added, added+".away"), os.Mkdir(added, 0o700)))
	f.start()
	must(t, f.next())
	testenv.Eventually(t, "the outage", func() bool { return f.trouble.Load() != nil })
	must(t, errors.Join(os.Rename(added, added+".folder"), os.Rename(added+".away", added)))
	equal(t, "rows", w.modelRows(), f.rows())
}

func TestOnlyRequiredIdentifierFieldsAreAKey(t *testing.T) {
	t.Parallel()
	fields := itemSchema(ice.PrimitiveTypes.Int64).Fields()
	keyOf := func(ids ...int) row.Table {
		return tableOf(TableName{}, ice.NewSchemaWithIdentifiers(0, ids, fields...))
	}
	equal(t, "keys", [][]int{{0}, nil, nil}, [][]int{keyOf(1).Key, keyOf(1, 2).Key, keyOf().Key})
}
