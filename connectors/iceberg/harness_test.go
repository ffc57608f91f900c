package iceberg

import (
	"database/sql"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/apache/iceberg-go/table"
	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	bigint = row.Type{Kind: row.Int, Size: 8}
	text   = row.Type{Kind: row.Text, Nullable: true}
)

func itemLayout() connectors.Layout {
	return connectors.Layout{
		Owner: "shop/items", Key: []int{0}, Zone: time.UTC,
		Columns: []row.Column{{Name: "id", Type: bigint}, {Name: "name", Type: text}},
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

// lake is a folder with a catalog and a warehouse.
type lake struct {
	testing.TB
	Config
}

func newLake(t testing.TB) *lake { return lakeIn(t, t.TempDir()) }

func lakeIn(t testing.TB, dir string) *lake {
	return &lake{t, Config{
		Connection: Connection{URL: "sqlite:" + filepath.Join(dir, "lake", "catalog.db"), Warehouse: filepath.Join(dir, "lake")},
		Table:      "shop.items", KeepSnapshots: time.Hour, CacheDir: filepath.Join(dir, "cache"), Memory: 32 << 20,
	}}
}

func (l *lake) catalogPath() string { return strings.TrimPrefix(l.URL, "sqlite:") }

// writer drives a sink one epoch at a time, and keeps a model of what a sink of itemLayout should hold.
type writer struct {
	*lake
	*Sink
	at      connectors.Cursor
	model   map[int64]string
	holding bool
}

func (l *lake) open(layout connectors.Layout) *writer {
	l.Helper()
	sink, err := Open(l.Config, layout)
	must(l, err)
	l.Cleanup(func() { must(l, sink.Close()) })
	return &writer{lake: l, Sink: sink, model: map[int64]string{}}
}

func (l *lake) claimed(layout connectors.Layout) *writer {
	l.Helper()
	w := l.open(layout)
	w.claim(1)
	return w
}

func (w *writer) claim(fence connectors.Fence) {
	w.Helper()
	var err error
	w.at, err = w.Claim(w.Context(), fence)
	must(w, err)
	w.settle()
}

// settle waits for upkeep, unless the test is holding that up.
func (w *writer) settle() {
	w.Helper()
	if !w.holding {
		must(w, w.Settle(w.Context()))
	}
}

// holdMerge runs start, which must make a merge due, and returns once the merge has written its
// files. The merge is committed when the result is called.
func (w *writer) holdMerge(start func()) (release func()) {
	w.Helper()
	written, released := make(chan struct{}), make(chan struct{})
	w.holding, w.keeper.beforeLanding = true, sync.OnceFunc(func() {
		close(written)
		select {
		case <-released:
		case <-w.Context().Done():
		}
	})
	start()
	testenv.Eventually(w, "a merge", func() bool {
		select {
		case <-written:
			return true
		default:
			return false
		}
	})
	return func() {
		close(released)
		w.holding = false
		w.settle()
	}
}

func (w *writer) sqlite() *sqliteFile { return w.catalog.registry.(*sqliteFile) }

// restart returns the next process's writer, which must find the same cursor.
func (w *writer) restart() *writer {
	w.Helper()
	must(w, w.Close())
	next := w.open(w.layout)
	next.limits, next.model = w.limits, w.model
	next.claim(w.fence + 1)
	equal(w, "cursor after a restart", w.at, next.at)
	return next
}

func (w *writer) nextCursor() connectors.Cursor {
	epoch := w.at.Epoch + 1
	return connectors.Cursor{History: "h", Plan: "p", Epoch: epoch, Through: time.Unix(1_700_000_000+int64(epoch), 0).UTC()}
}

func chunksOf(records []connectors.Record) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		for chunk := range slices.Chunk(records, 500) {
			if !yield(chunk, nil) {
				return
			}
		}
	}
}

func (w *writer) try(chunks iter.Seq2[connectors.Chunk, error]) error {
	to := w.nextCursor()
	err := w.Apply(w.Context(), chunks, w.at, to)
	if err == nil {
		w.at = to
	}
	w.settle()
	return err
}

func (w *writer) apply(records ...connectors.Record) {
	w.Helper()
	must(w, w.try(chunksOf(records)))
}

// during yields records, and runs interrupt after them, while the Apply is still open.
func during(interrupt func(), records ...connectors.Record) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		if yield(records, nil) {
			interrupt()
		}
	}
}

func (w *writer) record(weight int64, packedFields ...[]byte) connectors.Record {
	var fields [][]byte
	for packed := slices.Concat(packedFields...); len(packed) > 0; {
		var field []byte
		field, packed = row.Next(packed)
		fields = append(fields, field)
	}
	codec := w.NewCodec()
	key, err := codec.AppendKey(nil, fields)
	must(w, err)
	value, err := codec.AppendValue(nil, fields)
	must(w, err)
	return connectors.Record{Key: key, Value: value, Weight: weight}
}

func intField(v int64) []byte   { return row.AppendInt(nil, v) }
func textField(s string) []byte { return row.AppendBytes(nil, []byte(s)) }

func (w *writer) put(id int64, name string) connectors.Record {
	w.model[id] = name
	return connectors.Record{Key: intField(id), Value: append(intField(id), textField(name)...), Weight: 1}
}

func (w *writer) putRange(first, last int64, name string) (records []connectors.Record) {
	for id := first; id <= last; id++ {
		records = append(records, w.put(id, name))
	}
	return records
}

func (w *writer) drop(id int64) connectors.Record {
	delete(w.model, id)
	return connectors.Record{Key: intField(id), Weight: -1}
}

// modelRows spells the model as sorted "id|name" lines, the form in which all readers are compared.
func (w *writer) modelRows() []string {
	rows := []string{}
	for id, name := range maps.All(w.model) {
		rows = append(rows, fmt.Sprint(id, "|", name))
	}
	slices.Sort(rows)
	return rows
}

func (w *writer) scanRows() []string {
	w.Helper()
	rows, codec := []string{}, w.NewCodec()
	for chunk, err := range w.Scan(w.Context(), nil) {
		must(w, err)
		for _, record := range chunk {
			if w.isBag() {
				record.Value = record.Key
			}
			shown := codec.ShowValue(record.Value)
			var parts []string
			for _, c := range w.columns {
				parts = append(parts, shown[c.name])
			}
			rows = append(rows, strings.Join(parts, "|"))
		}
	}
	slices.Sort(rows)
	return rows
}

// wantModel checks the table through Scan and through iceberg-go's own reader.
func (w *writer) wantModel() {
	w.Helper()
	equal(w, "rows by Scan", w.modelRows(), w.scanRows())
	equal(w, "rows by iceberg-go", w.modelRows(), w.libraryRows())
	equal(w, "upkeep failures", 0, w.Counters()["upkeep_failures"])
}

// library opens the catalog as another engine would.
func (l *lake) library() icecatalog.Catalog {
	l.Helper()
	if kind, _ := l.kind(); kind != sqliteCatalog {
		client, err := l.connect(l.Context())
		must(l, err)
		l.Cleanup(func() { must(l, closeClient(client)) })
		return client
	}
	must(l, os.MkdirAll(filepath.Dir(l.catalogPath()), 0o755))
	properties := l.Access.storageProperties()
	properties["warehouse"] = folderLocation(l.Warehouse)
	db, err := sql.Open("sqlite", l.catalogPath())
	must(l, err)
	l.Cleanup(func() { must(l, db.Close()) })
	library, err := sqlcatalog.NewCatalog("millrace", db, sqlcatalog.SQLite, properties)
	must(l, err)
	return library
}

func (l *lake) table() *table.Table {
	l.Helper()
	loaded, err := l.library().LoadTable(l.Context(), strings.Split(l.Table, "."))
	must(l, err)
	return loaded
}

func (l *lake) libraryRows(options ...table.ScanOption) []string {
	l.Helper()
	_, batches, err := l.table().Scan(options...).ToArrowRecords(l.Context())
	must(l, err)
	rows := []string{}
	for batch, err := range batches {
		must(l, err)
		for i := range int(batch.NumRows()) {
			var parts []string
			for _, column := range batch.Columns() {
				parts = append(parts, strings.Clone(column.ValueStr(i)))
			}
			rows = append(rows, strings.Join(parts, "|"))
		}
	}
	slices.Sort(rows)
	return rows
}

// createForeign creates the table as another engine would.
func (l *lake) createForeign(schema *ice.Schema, options ...icecatalog.CreateTableOpt) {
	l.Helper()
	library, name := l.library(), strings.Split(l.Table, ".")
	must(l, library.CreateNamespace(l.Context(), name[:1], nil))
	_, err := library.CreateTable(l.Context(), name, schema, options...)
	must(l, err)
}

func itemSchema(id ice.Type) *ice.Schema {
	return ice.NewSchema(0, ice.NestedField{ID: 1, Name: "id", Type: id, Required: true}, ice.NestedField{ID: 2, Name: "name", Type: ice.PrimitiveTypes.String})
}

// appendForeign adds rows, given as a JSON array, as another engine would.
func (l *lake) appendForeign(rows string) {
	l.Helper()
	must(l, l.appendTo(l.table(), rows))
}

func (l *lake) appendTo(loaded *table.Table, rows string) error {
	l.Helper()
	schema, err := table.SchemaToArrowSchema(loaded.Schema(), nil, true, false)
	must(l, err)
	added, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{rows})
	must(l, err)
	_, err = loaded.AppendTable(l.Context(), added, 100, nil)
	return err
}

// filesIn lists one of the table's folders.
func (w *writer) filesIn(folder string) []string {
	w.Helper()
	root, _ := plainLocation(w.latest.Load().metadata.Location())
	names, err := w.catalog.storage.list(w.Context(), root+"/"+folder+"/")
	must(w, err)
	files := []string{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		files = append(files, root+"/"+folder+"/"+name)
	}
	return files
}
