//go:build servers

package iceberg

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"millrace/client"
	"millrace/connectors"
)

func (l *lake) inspect(name string) *client.Storage {
	l.Helper()
	found, err := l.Steward().Inspect(l.Context(), name)
	must(l, err)
	return found
}

// plantFile puts a file under the warehouse, as another program would.
func (w *writer) plantFile(under string) {
	w.Helper()
	location := w.Warehouse + "/" + under
	if isObject(location) {
		must(w, w.catalog.storage.objects.upload(w.Context(), location, io.NewSectionReader(strings.NewReader("theirs"), 0, 6)))
		return
	}
	must(w, errors.Join(os.MkdirAll(filepath.Dir(location), 0o700), os.WriteFile(location, []byte("theirs"), 0o600)))
}

func TestLooseFilesAreFoundAndOnlyOursPurged(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]*lake{"local": newLake(t), "S3": newLake(t).inS3()} {
		t.Run(name, func(t *testing.T) {
			if l.TB = t; isObject(l.Warehouse) {
				l.Warehouse += "-loose"
			}
			l.Table = "shop.items_2"
			kept := l.claimed(itemLayout())
			kept.apply(kept.put(1, "kept"))
			l.Table, l.CacheDir = "shop.items", t.TempDir()
			w, ctx := l.claimed(itemLayout()), t.Context()
			w.apply(w.put(1, "a"))
			w.apply(w.put(2, "b"))
			w.settle()
			for _, under := range []string{"shop/items/data/theirs.parquet", "shop/export.csv", "tmp/dump/a/1.bin", "tmp/dump/2.bin", ".state/x"} {
				w.plantFile(under)
			}
			table := l.inspect("shop.items")
			equal(t, "its files, small files and partitions", [3]int64{2, 2, 1}, [3]int64{table.Files, table.SmallFiles, table.Partitions})
			unlisted := func() string {
				names, err := l.Steward().Unlisted(ctx)
				must(t, err)
				return strings.Join(names, " ")
			}
			equal(t, "what no table owns", "files:shop/export.csv files:tmp/dump", unlisted())
			equal(t, "an owned folder", nil, l.inspect("files:shop/items"))
			dump := l.inspect("files:tmp/dump")
			equal(t, "the dump", [3]any{int64(2), int64(12), ""}, [3]any{dump.Files, dump.Bytes, dump.Writer})

			must(t, w.catalog.drop(ctx, w.latest.Load().location))
			loose := l.inspect("files:shop/items")
			equal(t, "the dropped table's", [3]any{true, table.Writer, ""}, [3]any{loose.Loose, loose.Writer, loose.Kept})
			purged, err := l.Steward().Purge(ctx, "files:shop/items", *loose)
			must(t, err)
			equal(t, "what was purged", connectors.Purged{Bytes: loose.Bytes - 6, Left: l.Warehouse + "/shop/items/data/theirs.parquet"}, purged)
			equal(t, "the files left", 1, l.inspect("files:shop/items").Files)
			_, err = l.Steward().Purge(ctx, "files:shop/items_2", *l.inspect("shop.items_2"))
			equal(t, "whether a table's folder is refused", true, err != nil && err.Error() == connectors.ErrRewritten.Error())
			equal(t, "the neighbour's rows", kept.modelRows(), kept.scanRows())
		})
	}
}

func TestATableWithAnotherEnginesFilesIsKept(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	w.appendForeign(`[{"id": 7, "name": "planted"}]`)
	if kept := w.inspect(w.Table).Kept; !strings.Contains(kept, "another engine wrote") {
		t.Errorf("it is kept for %q", kept)
	}
}

func TestOnlyUpkeepIsMarkedInS3sLog(t *testing.T) {
	t.Parallel()
	var marked, plain atomic.Int64
	l := newLake(t).inS3()
	l.Access.Endpoint = inFrontOf(t, l.Access.Endpoint, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if isRead := r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, ".avro"); isRead && strings.Contains(r.UserAgent(), "app/"+client.Upkeep) {
			marked.Add(1)
		} else if isRead {
			plain.Add(1)
		}
		pass.ServeHTTP(w, r)
	})
	w := l.claimed(itemLayout())
	w.apply(w.put(1, "a"))
	l.inspect(l.Table)
	_, err := l.Discover(t.Context())
	if must(t, err); marked.Load() == 0 || plain.Load() > 0 {
		t.Fatalf("%d reads of upkeep are marked, and %d are not", marked.Load(), plain.Load())
	}
	source, err := l.OpenSource(t.Context(), ParseTableName(l.Table))
	must(t, err)
	defer source.Close()
	_, err = source.Check(t.Context(), nil, nil)
	must(t, err)
	equal(t, "whether a source counts as a reader", true, plain.Load() > 0)
}

func TestAPurgeLeavesNoFileOfTheTable(t *testing.T) {
	eachStore(t, func(t *testing.T, l *lake) {
		w := l.claimed(itemLayout())
		w.apply(w.put(1, "a"))
		w.settle()
		seen := l.inspect(l.Table)
		count := func() (files int) {
			for _, err := range w.catalog.storage.walk(t.Context(), seen.Path, true) {
				must(t, err)
				files++
			}
			return files
		}
		before := count()
		if isObject(seen.Path) {
			// This REST catalog deletes the folder with the table.
			theirs := seen.Path + "/data/theirs.parquet"
			must(t, w.catalog.storage.objects.upload(t.Context(), theirs, io.NewSectionReader(strings.NewReader("theirs"), 0, 6)))
			if _, err := l.Steward().Purge(t.Context(), l.Table, *seen); err == nil || !strings.Contains(err.Error(), theirs) || count() != before+1 {
				t.Fatalf("beside another's file: %v", err)
			}
			if err := w.Erase(t.Context()); err == nil || !strings.Contains(err.Error(), theirs) || count() != before+1 {
				t.Fatalf("a removal beside another's file: %v", err)
			}
			must(t, w.catalog.storage.remove(t.Context(), theirs))
		}
		purged, err := l.Steward().Purge(t.Context(), l.Table, *seen)
		if must(t, err); before < 4 || count() > 0 || purged.Left != "" || purged.Bytes <= seen.Bytes {
			t.Errorf("of %d files %d are left, after %+v", before, count(), purged)
		}
	})
}
