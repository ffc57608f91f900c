package iceberg

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/status"
)

// wantNoStrays checks that the folders hold exactly what the table's snapshots and log name.
func (w *writer) wantNoStrays() {
	w.Helper()
	loaded := w.table()
	needed := []string{loaded.MetadataLocation()}
	for earlier := range loaded.Metadata().PreviousFiles() {
		needed = append(needed, earlier.MetadataFile)
	}
	for _, snapshot := range loaded.Metadata().Snapshots() {
		all, err := (&sweeper{storage: w.catalog.storage}).readHoldings(w.Context(), snapshot, true)
		must(w, err)
		needed = append(needed, all...)
	}
	for i := range needed {
		needed[i], _ = plainLocation(needed[i])
	}
	slices.Sort(needed)
	equal(w, "files on disk", slices.Compact(needed), slices.Concat(w.filesIn(dataFolder), w.filesIn(metadataFolder)))
}

func (w *writer) snapshotCount() int { return len(w.table().Metadata().Snapshots()) }

func TestRepeatingTheStoredCursorWritesNothing(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	before := w.table().MetadataLocation()
	w.claim(1)
	must(t, w.Apply(t.Context(), chunksOf(nil), w.at, w.at))
	equal(t, "metadata file", before, w.table().MetadataLocation())
}

func TestSnapshotsExpireByTheTimeTheyWereReplaced(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	clock := time.Now()
	w.now = func() time.Time { return clock }
	w.apply(w.put(1, "old"))
	old := w.table().CurrentSnapshot().SnapshotID

	clock = clock.Add(2 * w.KeepSnapshots)
	w.apply(w.put(1, "new"))
	equal(t, "snapshots", 2, w.snapshotCount())
	equal(t, "rows of the replaced snapshot", []string{"1|old"}, w.libraryRows(table.WithSnapshotID(old)))

	clock = clock.Add(2 * w.KeepSnapshots)
	w.apply(w.put(2, "new"))
	equal(t, "snapshots", 2, w.snapshotCount())
	equal(t, "data files", 2, len(w.filesIn(dataFolder)))

	clock = clock.Add(-10 * w.KeepSnapshots)
	w.apply(w.put(3, "after the clock was set back"))
	w.wantModel()
	w.wantNoStrays()
}

func TestTaggedSnapshotOutlivesExpiry(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.KeepSnapshots = 0
	w := l.claimed(itemLayout())
	w.apply(w.put(1, "tagged"))
	w.apply(w.put(2, "later"))
	equal(t, "snapshots", 1, w.snapshotCount())

	tagged := w.table().CurrentSnapshot().SnapshotID
	// The tag arrives in the middle of a commit, which must go on over it.
	must(t, w.try(during(func() { w.updateForeign(table.NewSetSnapshotRefUpdate("audit", tagged, table.TagRef, 0, 0, 0)) }, w.put(3, "later"))))
	w.apply(w.putRange(1, 3, "replaced")...)
	w.apply(w.putRange(1, 3, "replaced again")...)
	equal(t, "tagged rows", []string{"1|tagged", "2|later"}, w.libraryRows(table.WithSnapshotID(tagged)))
	equal(t, "snapshots", 2, w.snapshotCount())
	w.wantModel()
	w.wantNoStrays()
}

func TestNothingIsRemovedWhereCollectionIsOff(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.KeepSnapshots = 0
	w := l.claimed(itemLayout())
	w.updateForeign(table.NewSetPropertiesUpdate(ice.Properties{"gc.enabled": "false"}))
	w.apply(w.put(1, "a"))
	w.apply(w.put(1, "b"))
	equal(t, "data files", 2, len(w.filesIn(dataFolder)))
}

func TestOnlyOvertakenFilesOfThisTableAreSwept(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	metadata := w.table().Metadata()
	stamp, tableID := newStamp(metadata), metadata.TableUUID().String()[:8]
	otherID := "0" + tableID[1:]
	if otherID == tableID {
		otherID = "1" + tableID[1:]
	}
	survives := map[string]bool{
		"data/" + stamp + "-0.parquet":                               false,
		"metadata/" + stamp + "-1.avro":                              false,
		"metadata/" + stamp + "-m1.avro":                             false,
		"metadata/snap-77-1-" + stamp + ".avro":                      false,
		"metadata/00002-" + stamp + ".metadata.json":                 false,
		"data/" + tableID + "-0000-0000-0000-000000000009-0.parquet": true,
		"data/" + otherID + "-0000-0000-0000-000000000001-0.parquet": true,
		"data/another-engine-is-writing-this.parquet":                true,
	}
	for name := range survives {
		must(t, os.WriteFile(filepath.Join(w.folder, name), nil, 0o600))
	}
	w = w.restart()
	for name, want := range survives {
		_, err := os.Stat(filepath.Join(w.folder, name))
		equal(t, name+" survives", want, err == nil)
	}
	w.wantModel()
}

func TestMergingIsLogarithmic(t *testing.T) {
	t.Parallel()
	const commits, each = 125, 10
	w := newLake(t).claimed(itemLayout())
	w.limits.smallCount, w.limits.snapshots = 2*each, 5
	for i := range int64(commits) {
		w.apply(w.putRange(i*each, i*each+each-1, "row")...)
		if files := len(w.files.data); files > 3*fanIn {
			t.Fatalf("%d data files after commit %d", files, i)
		}
	}
	// 125 files of one size pass through three merges of five.
	if rewritten := w.Counters()["compacted_rows"]; rewritten > 3*commits*each {
		t.Errorf("%d rows were rewritten for %d written", rewritten, commits*each)
	}
	w.wantModel()
}

func TestDeletesStayFewAndAreFoldedIn(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.limits.smallCount, w.limits.snapshots = 4, 5
	w.apply(w.putRange(0, 999, "row")...)
	for i, id := range rand.New(rand.NewPCG(1, 1)).Perm(500)[:50] {
		w.apply(w.drop(int64(id)), w.drop(int64(id+500)))
		if deletes := len(w.files.data[0].deletes); deletes > 6 {
			t.Fatalf("%d delete files after commit %d", deletes, i)
		}
		if len(w.files.manifests) > 2 {
			t.Fatalf("%d manifests after commit %d", len(w.files.manifests), i)
		}
	}
	summary := w.table().CurrentSnapshot().Summary
	equal(t, "last snapshot", "replace 900 1 0", fmt.Sprint(summary.Operation, " ", summary.Properties["total-records"], " ",
		summary.Properties["total-data-files"], " ", summary.Properties["total-delete-files"]))
	w.wantModel()
}

func TestLargeCommitRollsFilesAndLeavesThemAlone(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.shrink()
	random := rand.New(rand.NewPCG(1, 1))
	var records []connectors.Record
	for id := range int64(30_000) {
		records = append(records, w.put(id, fmt.Sprint(random.Uint64())))
	}
	w.apply(records...)
	if files := len(w.files.data); files < fanIn {
		t.Fatalf("%d data files", files)
	}
	equal(t, "snapshots", 2, w.snapshotCount())
	equal(t, "compactions", 0, w.Counters()["compactions"])
	w.wantModel()
}

func TestUpkeepIsBehindWhileSmallFilesWait(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	// Under this size no file is worth merging, as if another engine had written them.
	usual := w.limits
	w.limits.fileBytes, w.limits.snapshots = 2, 2
	for id := range int64(behindFiles + 20) {
		w.apply(w.put(id, "a"))
	}
	equal(t, "upkeep", status.Upkeep{Files: behindFiles + 20}, w.Upkeep())
	w.limits = usual
	release := w.holdMerge(func() { w.apply() })
	equal(t, "upkeep", status.Upkeep{Files: behindFiles + 20, Waiting: behindFiles + 20, Behind: true}, w.Upkeep())
	release()
	equal(t, "upkeep after a merge", status.Upkeep{Files: 1}, w.Upkeep())
}

func TestUpkeepIsBehindWhileItKeepsFailing(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(0, "a"))
	first := w.filesIn(dataFolder)[0]
	content, err := os.ReadFile(first)
	must(t, err)
	must(t, os.WriteFile(first, make([]byte, len(content)), 0o600))
	for id := int64(1); w.Upkeep().Failures < behindFailures; id++ {
		if equal(t, "behind", false, w.Upkeep().Behind); id > 20 {
			t.Fatal("merging a damaged file does not fail")
		}
		w.apply(w.put(id, "a"))
	}
	equal(t, "behind", true, w.Upkeep().Behind)
	must(t, os.WriteFile(first, content, 0o600))
	w.apply(w.put(100, "a"))
	equal(t, "upkeep once it is mended", status.Upkeep{Files: 1}, w.Upkeep())
}
