package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"millrace/connectors"
)

func wantSetupError(t *testing.T, err error, part string) {
	t.Helper()
	if !errors.As(err, new(*connectors.SetupError)) || connectors.IsRetry(err) || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want a SetupError about %q", err, part)
	}
}

func wantRetry(t *testing.T, err error) {
	t.Helper()
	if !connectors.IsRetry(err) {
		t.Fatalf("got %v, want an error to retry", err)
	}
}

func TestOpenRefusesWhatCannotWork(t *testing.T) {
	for part, spoil := range map[string]func(*Config, *connectors.Layout){
		"not a SQLite file":           func(c *Config, _ *connectors.Layout) { c.URL = "mysql://catalog.example" },
		"not a local folder":          func(c *Config, _ *connectors.Layout) { c.Warehouse = "gs://bucket" },
		"part of a URL":               func(c *Config, _ *connectors.Layout) { c.Warehouse = "/lake/100%" },
		"has a user":                  func(c *Config, _ *connectors.Layout) { c.URL = "https://me:hunter2@catalog.example" },
		"REST catalog only":           func(c *Config, _ *connectors.Layout) { c.Access.Token = "hunter2" },
		"go together":                 func(c *Config, _ *connectors.Layout) { c.Access.SecretKey = "hunter2" },
		"only a REST catalog chooses": func(c *Config, _ *connectors.Layout) { c.URL, c.Warehouse = "glue:", "" },
		"namespace.table":             func(c *Config, _ *connectors.Layout) { c.Table = "items" },
		"two columns":                 func(_ *Config, l *connectors.Layout) { l.Columns[1].Name = "id" },
		"cannot name":                 func(_ *Config, l *connectors.Layout) { l.Columns[1].Name = "" },
	} {
		config, layout := newLake(t).Config, itemLayout()
		spoil(&config, &layout)
		_, err := Open(config, layout)
		wantSetupError(t, err, part)
		equal(t, "a secret is shown", false, strings.Contains(err.Error(), "hunter2"))
	}
}

func TestReadingCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	w := lakeIn(t, dir).open(itemLayout())
	must(t, w.Check(t.Context()))
	cursor, err := w.Cursor(t.Context())
	must(t, err)
	equal(t, "cursor", connectors.Cursor{}, cursor)
	equal(t, "rows", []string{}, w.scanRows())
	entries, err := os.ReadDir(dir)
	must(t, err)
	equal(t, "files", 0, len(entries))
}

func TestCheckNamesEachProblem(t *testing.T) {
	l := newLake(t)
	must(t, os.MkdirAll(l.Warehouse, 0o700))
	must(t, os.WriteFile(l.catalogPath(), []byte(strings.Repeat("not a database ", 20)), 0o600))
	must(t, os.WriteFile(filepath.Join(l.Warehouse, "shop"), nil, 0o600))
	err := l.open(itemLayout()).Check(t.Context())
	wantSetupError(t, err, "not a sound SQLite catalog")
	wantSetupError(t, err, "the table's folder cannot be written")
}

func TestLostReplyOfSQLite(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.sqlite().afterSwap = func() error { return syscall.EIO }
	w.apply(w.putRange(1, 10, "found by asking again")...)
	w.wantModel()

	ctx, kill := context.WithCancel(t.Context())
	w.sqlite().afterSwap = func() error {
		kill()
		return syscall.EIO
	}
	to := w.nextCursor()
	wantRetry(t, w.Apply(ctx, chunksOf(w.putRange(6, 15, "in doubt")), w.at, to))
	w.at = to
	w = w.restart()
	w.wantModel()
	w.apply(w.put(7, "after"), w.drop(15))
	w.wantModel()
	w.wantNoStrays()
}

func TestLockedCatalogIsRetried(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.putRange(1, 3, "a")...)
	w.sqlite().patience = time.Millisecond
	db, err := sql.Open("sqlite", "file:"+w.catalogPath()+"?_txlock=exclusive")
	must(t, err)
	var lock *sql.Tx
	update := w.put(1, "b")
	wantRetry(t, w.try(during(func() {
		lock, err = db.BeginTx(t.Context(), nil)
		must(t, err)
	}, update)))
	_, err = w.Claim(t.Context(), 1)
	wantRetry(t, err)
	must(t, errors.Join(lock.Rollback(), db.Close()))
	w.wantNoStrays()

	w.claim(1)
	w.apply(update)
	w.wantModel()
	equal(t, "index rebuilds", 0, w.Counters()["index_rebuilds"])
}

func TestUnwritableFolderIsRetried(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	obstacle := filepath.Join(w.folder, dataFolder)
	must(t, os.WriteFile(obstacle, nil, 0o600))
	records := w.putRange(1, 3, "a")
	wantRetry(t, w.try(chunksOf(records)))
	must(t, os.Remove(obstacle))
	w.claim(1)
	w.apply(records...)
	w.wantModel()
	w.wantNoStrays()
}

// fullDisk takes some bytes and then fails.
type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.room -= len(p); d.room < 0 {
		return 0, syscall.ENOSPC
	}
	return len(p), nil
}

func TestFullDiskIsRetried(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	for _, groupBytes := range []int64{1 << 10, 1 << 20} {
		w.limits.rowGroupBytes = groupBytes
		c, err := w.begin(t.Context(), w.latest.Load())
		must(t, err)
		file, err := c.newParquet(c.schema, parquetOptions{})
		must(t, err)
		file.out.buffer.Reset(&fullDisk{room: 100})
		for id := int64(0); err == nil && id < 50_000; id++ {
			err = file.write(append(intField(id*id*id), textField("row")...))
		}
		if err == nil {
			_, err = file.finish(t.Context(), c.base.metadata.PartitionSpec(), nil, nil)
		}
		c.discard(t.Context())
		wantRetry(t, w.classify(err))
	}
}

func TestIndexIsRebuiltOnlyWhenItMustBe(t *testing.T) {
	t.Parallel()
	spoil := func(w *writer) {
		must(w, filepath.WalkDir(w.CacheDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return os.WriteFile(path, []byte(strings.Repeat("spoilt", 100)), 0o600)
		}))
	}
	for name, test := range map[string]struct {
		harm     func(*writer)
		rebuilds int64
	}{
		"restart": {func(*writer) {}, 0},
		"deleted": {func(w *writer) { must(w, os.RemoveAll(w.CacheDir)) }, 1},
		"damaged": {spoil, 1},
		"behind the table": {func(w *writer) {
			l := *w.lake
			l.CacheDir = w.TempDir()
			other := l.claimed(itemLayout())
			other.apply(w.put(2, "elsewhere"))
			w.at = other.at
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			l.Memory = minMemory
			w := l.claimed(itemLayout())
			w.apply(w.putRange(1, 100_000, "a")...)
			must(t, w.Close())
			test.harm(w)
			w = w.restart()
			w.apply(w.put(2, "b"), w.drop(3))
			equal(t, "index rebuilds", test.rebuilds, w.Counters()["index_rebuilds"])
			equal(t, "rows", strings.Join(w.modelRows(), "\n"), strings.Join(w.scanRows(), "\n"))
		})
	}
}
