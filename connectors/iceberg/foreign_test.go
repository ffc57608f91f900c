package iceberg

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

func (l *lake) updateForeign(updates ...table.Update) {
	l.Helper()
	_, _, err := l.library().CommitTable(l.Context(), strings.Split(l.Table, "."), nil, updates)
	must(l, err)
}

// stageCompaction has iceberg-go rewrite the files that choose accepts, and returns its commit.
func (l *lake) stageCompaction(choose func(table.FileScanTask) bool) func() error {
	l.Helper()
	loaded := l.table()
	tasks, err := loaded.Scan().PlanFiles(l.Context())
	must(l, err)
	tasks = slices.DeleteFunc(tasks, func(task table.FileScanTask) bool { return !choose(task) })
	transaction := loaded.NewTransaction()
	_, err = transaction.RewriteDataFiles(l.Context(), []table.CompactionTaskGroup{{Tasks: tasks}}, table.RewriteDataFilesOptions{})
	must(l, err)
	return func() error {
		_, err := transaction.Commit(l.Context())
		return err
	}
}

func everyFile(table.FileScanTask) bool { return true }

func (l *lake) expireForeign() {
	l.Helper()
	loaded := l.table()
	var ids []int64
	for _, snapshot := range loaded.Metadata().Snapshots() {
		if snapshot.SnapshotID != loaded.CurrentSnapshot().SnapshotID {
			ids = append(ids, snapshot.SnapshotID)
		}
	}
	l.updateForeign(table.NewRemoveSnapshotsUpdate(ids, false))
}

// Trap 2: a commit must not be moved onto another writer's snapshot, whatever the table's retry setting.
func TestCommitIsNeverRebased(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.putRange(1, 10, "old")...)
	w.updateForeign(table.NewSetPropertiesUpdate(ice.Properties{table.CommitNumRetriesKey: "5"}))

	update := w.put(5, "new")
	if err := w.try(during(func() { must(t, w.stageCompaction(everyFile)()) }, update)); !connectors.IsRetry(err) {
		t.Fatalf("a commit over a compaction gave %v, want a retry", err)
	}
	w.claim(1)
	w.apply(update)
	w.wantModel()

	w.CacheDir = t.TempDir()
	twin, insert := w.lake.claimed(itemLayout()), w.put(11, "once")
	if err := w.try(during(func() { twin.apply(insert) }, insert)); !errors.Is(err, connectors.ErrCursorMoved) {
		t.Fatalf("the second commit of one batch gave %v", err)
	}
	w.claim(1)
	err := w.try(during(func() { twin.claim(2) }, connectors.Record{Key: intField(1), Weight: -1}))
	if fenced, ok := errors.AsType[*connectors.FencedError](err); !ok || fenced.By != 2 {
		t.Fatalf("a commit over a claim gave %v", err)
	}
	w.wantModel()
	w.wantNoStrays()
}

// Trap 1: iceberg-go's compaction drops each delete file that touches a file it rewrites.
func TestPartialCompactionKeepsOtherDeletes(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.putRange(1, 10, "a")...)
	w.apply(w.putRange(11, 30, "b")...)
	w.apply(w.drop(1), w.drop(11))
	must(t, w.stageCompaction(func(task table.FileScanTask) bool { return task.File.Count() == 10 })())
	w.wantModel()
}

// Trap 1 again, where the delete file that covers two data files is another engine's, and the compaction ours.
func TestSharedDeleteFileStaysWhileNeeded(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.putRange(1, 10, "a")...)
	w.apply(w.putRange(11, 20, "b")...)
	c, err := w.begin(t.Context(), w.latest.Load())
	must(t, err)
	shared, err := c.newParquet(ice.PositionalDeleteSchema, parquetOptions{})
	must(t, err)
	paths := []string{c.files.data[0].FilePath(), c.files.data[1].FilePath()}
	for _, path := range slices.Sorted(slices.Values(paths)) {
		must(t, shared.write(row.AppendInt(textField(path), 0)))
	}
	written, err := shared.finish(t.Context(), *ice.UnpartitionedSpec, nil, nil)
	must(t, err)
	deletes, err := ice.NewDataFileBuilder(*ice.UnpartitionedSpec, ice.EntryContentPosDeletes, written.FilePath(), ice.ParquetFile, nil, nil, nil, 2, written.FileSizeBytes())
	must(t, err)
	transaction := w.table().NewTransaction()
	must(t, transaction.NewRowDelta(nil).AddDeletes(deletes.Build()).Commit(t.Context()))
	_, err = transaction.Commit(t.Context())
	must(t, err)
	w.drop(1)
	w.drop(11)

	w.claim(1)
	w.limits.smallCount = 1
	w.apply(w.drop(2), w.drop(3), w.drop(4))
	equal(t, "compactions and shared delete files", [2]int64{1, 1}, [2]int64{w.Counters()["compactions"], int64(len(w.files.loose))})
	w.wantModel()
	w.apply(w.drop(12), w.drop(13), w.drop(14))
	equal(t, "shared delete files", 0, len(w.files.loose))
	w.wantModel()
}

func TestForeignWriteMakesTheRowsUnknown(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "ours"))
	w.appendForeign(`[{"id": 1, "name": "theirs"}]`)
	must(t, w.stageCompaction(everyFile)())
	if err := w.try(chunksOf(nil)); !errors.Is(err, connectors.ErrCursorMoved) {
		t.Fatalf("Apply gave %v", err)
	}
	w.claim(1)
	equal(t, "cursor", connectors.Cursor{}, w.at)
	w = w.restart()
	equal(t, "rows", []string{"1|ours", "1|theirs"}, w.scanRows())
	w.apply(w.put(1, "mended"))
	w.wantModel()
}

func TestRollbackTakesTheCursorBackButNotTheFence(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	earlier, snapshot := w.at, w.table().CurrentSnapshot().SnapshotID
	w = w.restart()
	second := []connectors.Record{w.put(1, "b"), w.put(2, "b")}
	w.apply(second...)
	w.updateForeign(table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot, table.BranchRef, 0, 0, 0))

	if _, err := w.Claim(t.Context(), 1); !errors.As(err, new(*connectors.FencedError)) {
		t.Fatalf("the old fence gave %v", err)
	}
	w.claim(2)
	equal(t, "cursor", earlier, w.at)
	w.config.KeepSnapshots = 0
	w.apply(second...)
	w.wantModel()
	w.wantNoStrays()
}

func TestDroppedTableIsCreatedAgain(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	must(t, os.RemoveAll(w.Warehouse))
	if err := w.try(chunksOf(nil)); !errors.Is(err, connectors.ErrCursorMoved) {
		t.Fatalf("Apply gave %v", err)
	}
	w.claim(1)
	equal(t, "cursor", connectors.Cursor{}, w.at)
	w.apply(w.put(1, "b"))
	w.wantModel()
}

func TestTablesThatExistAlready(t *testing.T) {
	t.Parallel()
	matching := itemSchema(ice.PrimitiveTypes.Int64)
	partitioned := ice.NewPartitionSpec(ice.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "name", Transform: ice.IdentityTransform{}})
	for name, test := range map[string]struct {
		schema  *ice.Schema
		option  icecatalog.CreateTableOpt
		adopt   bool
		refusal string
	}{
		"empty and matching": {schema: matching},
		"other columns":      {schema: itemSchema(ice.PrimitiveTypes.String), refusal: "adopt: true"},
		"adopted":            {schema: itemSchema(ice.PrimitiveTypes.String), adopt: true},
		"partitioned":        {schema: matching, option: icecatalog.WithPartitionSpec(&partitioned), refusal: "partitioned by [name] and not by []"},
		"repartitioned":      {schema: matching, option: icecatalog.WithPartitionSpec(&partitioned), adopt: true},
		"format 1":           {schema: matching, option: icecatalog.WithProperties(ice.Properties{"format-version": "1"}), adopt: true, refusal: "format 1"},
	} {
		t.Run(name, func(t *testing.T) {
			l, layout := newLake(t), itemLayout()
			if test.option == nil {
				test.option = icecatalog.WithProperties(nil)
			}
			l.createForeign(test.schema, test.option)
			layout.Adopt = test.adopt
			w := l.open(layout)
			if test.refusal != "" {
				_, err := w.Claim(t.Context(), 1)
				wantSetupError(t, err, test.refusal)
				wantSetupError(t, w.Check(t.Context()), test.refusal)
				return
			}
			w.claim(1)
			w.apply(w.put(1, "a"))
			w.wantModel()
		})
	}
}

func TestSinksShareACatalog(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for i := range 4 {
		t.Run(fmt.Sprint("sink ", i), func(t *testing.T) {
			t.Parallel()
			l := lakeIn(t, dir)
			l.Table, l.CacheDir = fmt.Sprint("shop.daily.items", i), t.TempDir()
			w := l.claimed(itemLayout())
			for id := range int64(10) {
				w.apply(w.put(id%3, l.Table))
			}
			equal(t, "rows", w.modelRows(), w.scanRows())
		})
	}
}
