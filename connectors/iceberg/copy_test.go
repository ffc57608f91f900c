package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

func (l *lake) tryCopier(to *lake, change func(*CopyConfig)) (*Copier, error) {
	config := CopyConfig{From: l.Connection, FromTable: ParseTableName(l.Table), To: to.Connection, ToTable: ParseTableName(to.Table)}
	if change != nil {
		change(&config)
	}
	c, err := OpenCopier(l.Context(), config)
	if err == nil {
		l.Cleanup(func() { must(l, c.Close()) })
	}
	return c, err
}

// copyTo syncs a new Copier once.
func (l *lake) copyTo(to *lake) *Copier {
	l.Helper()
	c, err := l.tryCopier(to, nil)
	must(l, err)
	must(l, c.Sync(l.Context()))
	return c
}

// movedTo returns the writer that goes on in a copy, which must find the same cursor.
func (w *writer) movedTo(to *lake) *writer {
	w.Helper()
	moved := *w.lake
	moved.Connection, moved.Table = to.Connection, to.Table
	there := *w
	there.lake = &moved
	return there.restart()
}

func snapshotIDs(metadata table.Metadata) (ids []int64) {
	for _, snapshot := range metadata.Snapshots() {
		ids = append(ids, snapshot.SnapshotID)
	}
	slices.Sort(ids)
	return ids
}

// wantCopyFollows takes a copy through commits, merges, expiry, a tag and a hand-over.
func (l *lake) wantCopyFollows(t *testing.T, to *lake) {
	l.SnapshotCount = 4
	w := l.partitionBy(itemLayout(), "name").sortBy(itemLayout(), "id desc").claimed(itemLayout())
	w.apply(w.putRange(1, 30, "a")...)
	w.apply(w.put(3, "b"), w.drop(4))
	c := l.copyTo(to)
	equal(l, "rows", w.modelRows(), to.libraryRows())
	for id := range int64(fanIn + 1) {
		w.apply(w.put(100+id, "b"), w.drop(10+id))
		if id%3 == 0 {
			must(l, c.Sync(l.Context()))
		}
	}
	before := c.Progress().SentFiles
	w.apply(w.put(200, "c"))
	must(l, c.Sync(l.Context()))
	must(l, c.Sync(l.Context()))
	equal(l, "rows", w.modelRows(), to.libraryRows())
	equal(l, "files that a new process sends", 0, l.copyTo(to).Progress().SentFiles)
	equal(l, "files were sent for the later commits", true, c.Progress().SentFiles > before)

	must(l, c.Seal(l.Context(), "cold.items"))
	if err := w.try(chunksOf([]connectors.Record{w.put(300, "d")})); !connectors.IsRetry(err) || !strings.Contains(err.Error(), "being moved to cold.items") {
		l.Fatalf("a sealed table took a commit: %v", err)
	}
	wantSetupError(t, c.Seal(l.Context(), "elsewhere"), "is being moved to cold.items")
	must(l, l.Unseal(l.Context(), ParseTableName(l.Table)))
	w.apply(w.put(300, "d"))
	must(l, errors.Join(c.Seal(l.Context(), "cold.items"), c.Sync(l.Context())))

	source, copied := l.table().Metadata(), to.table().Metadata()
	equal(l, "snapshots", snapshotIDs(source), snapshotIDs(copied))
	equal(l, "order", source.SortOrder().String(), copied.SortOrder().String())
	equal(l, "partitioning", source.PartitionSpec().String(), copied.PartitionSpec().String())
	fingerprint := w.Traits().Fingerprint
	w = w.movedTo(to)
	former, err := w.FormerFingerprint(l.Context())
	must(l, err)
	equal(l, "former fingerprint", fingerprint, former)
	equal(l, "data and delete files, without those that have expired", c.Progress().Files, int64(len(w.filesIn(dataFolder))))
	w.apply(w.drop(1), w.put(2, "moved"))
	w.wantModel()
	wantSetupError(t, c.Sync(l.Context()), "has been written to since it was copied")
}

func TestCopyFollowsATableAndTakesItsWriter(t *testing.T) {
	t.Parallel()
	to := newLake(t)
	to.Table = "cold.things"
	newLake(t).wantCopyFollows(t, to)
}

func TestCopyKeepsHistoryAndStandsAlone(t *testing.T) {
	t.Parallel()
	w, to, bare := newLake(t).claimed(itemLayout()), newLake(t), newLake(t)
	w.apply(w.putRange(1, 5, "a")...)
	tagged, rowsThen := w.table().CurrentSnapshot().SnapshotID, w.modelRows()
	w.updateForeign(table.NewSetSnapshotRefUpdate("audited", tagged, table.TagRef, 0, 0, 0),
		table.NewSetPropertiesUpdate(ice.Properties{"comment": "kept", "write.data.path": w.Warehouse}))
	w.apply(w.drop(1))
	f := w.follow("id", "name")
	equal(t, "rows", w.modelRows(), f.rows())
	f.stop()
	w.apply(w.put(2, "b"))
	source := w.table().Metadata()
	w.copyTo(to)
	c, err := w.tryCopier(bare, func(config *CopyConfig) { config.NoHistory = true })
	must(t, errors.Join(err, c.Sync(t.Context()), os.RemoveAll(w.Warehouse)))

	copied := to.table().Metadata()
	equal(t, "the log of snapshots", slices.Collect(source.SnapshotLogs()), slices.Collect(copied.SnapshotLogs()))
	equal(t, "properties", [2]string{"kept", ""}, [2]string{copied.Properties()["comment"], copied.Properties()["write.data.path"]})
	equal(t, "snapshots without history", 2, len(bare.table().Metadata().Snapshots()))
	for _, l := range []*lake{to, bare} {
		equal(t, "rows", w.modelRows(), l.libraryRows())
		equal(t, "rows at the tag", rowsThen, l.libraryRows(table.WithSnapshotID(l.table().SnapshotByName("audited").SnapshotID)))
	}

	// A reader goes on in the copy from its position in the table, unless that was left out.
	identity, changes := f.source.Table().Identity, f.changes
	for _, l := range []*lake{to, bare} {
		moved := &follower{TB: t, read: f.read, at: f.at, copies: maps.Clone(f.copies), changes: f.changes}
		moved.source, err = l.source()
		must(t, err)
		moved.start()
		equal(t, "identity", identity, moved.source.Table().Identity)
		equal(t, "rows", w.modelRows(), moved.rows())
		equal(t, "it copied again", l == bare, len(moved.causes) > 0)
		equal(t, "it read only the update", l == to, moved.changes == changes+2)
	}
}

func TestCopyIsPacedAndGoesOnAfterAnInterruption(t *testing.T) {
	t.Parallel()
	w, to := newLake(t).claimed(itemLayout()), newLake(t)
	for id := range int64(4) {
		w.apply(w.put(id, incompressible(100_000)))
	}
	const rate = 400_000
	c, err := w.tryCopier(to, func(config *CopyConfig) { config.BytesPerSecond = rate })
	must(t, err)
	began := time.Now()
	must(t, c.Sync(t.Context()))
	// A loaded machine only makes it slower.
	if sent, took := c.Progress().SentBytes, time.Since(began); sent < 200_000 || float64(sent-rate/10) > rate*took.Seconds() {
		t.Fatalf("%d bytes were sent in %s", sent, took)
	}

	// One that is cut off leaves no table, and no part of a file under its name.
	to = newLake(t)
	c, err = w.tryCopier(to, func(config *CopyConfig) { config.BytesPerSecond = rate })
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for c.Progress().SentBytes == 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	if err := c.Sync(ctx); err == nil {
		t.Log("the copy was whole before it could be cut off")
	} else if _, err := to.source(); !isSetup(err) {
		t.Fatalf("the unfinished copy is a table: %v", err)
	}
	equal(t, "files sent by both", 4, c.Progress().SentFiles+w.copyTo(to).Progress().SentFiles)
	equal(t, "rows", w.modelRows(), to.libraryRows())
}

func TestCopyRefusesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	w, other := newLake(t).claimed(itemLayout()), newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	other.apply(other.put(2, "b"))
	_, err := w.tryCopier(other.lake, nil)
	wantSetupError(t, err, "the destination shop.items holds another table")

	for want, warehouse := range map[string]string{"holds the files of another table": other.Warehouse, "apart from the table's own": w.Warehouse} {
		to := newLake(t)
		to.Warehouse = warehouse
		c, err := w.tryCopier(to, nil)
		must(t, err)
		wantSetupError(t, c.Sync(t.Context()), want)
	}
	other.wantModel()

	location, _ := localPath(w.files.data[0].FilePath())
	must(t, os.Truncate(location, 10))
	c, err := w.tryCopier(newLake(t), nil)
	must(t, err)
	wantSetupError(t, c.Sync(t.Context()), "is shorter than")
	must(t, os.Remove(location))
	wantSetupError(t, c.Sync(t.Context()), "has lost a file")
}

func TestCopyIsVerifiedOnlyWhereItHasChanged(t *testing.T) {
	t.Parallel()
	w, to := newLake(t).claimed(itemLayout()), newLake(t)
	w.apply(w.putRange(1, 10, "a")...)
	w.apply(w.putRange(11, 13, "b")...)
	c := w.copyTo(to)
	counts := func() (rows [2]int) {
		must(t, c.Verify(t.Context(), func(source, copied Rows) (bool, error) {
			for i, side := range []Rows{source, copied} {
				must(t, side.ScanAsStored(t.Context(), connectors.TableRead{Table: side.Table(), Columns: []int{0}}, func([]byte) error { rows[i]++; return nil }))
			}
			return true, nil
		}))
		return rows
	}
	equal(t, "rows at first", [2]int{13, 13}, counts())
	w.apply(w.put(11, "c"))
	must(t, c.Sync(t.Context()))
	equal(t, "rows of the files that changed", [2]int{3, 3}, counts())
	parts, err := filepath.Glob(filepath.Join(to.Warehouse, "*/*/*", "copy-of-*"))
	must(t, err)
	equal(t, "marks left in the folder", 0, len(parts))
}

func TestStoredPropertiesOfACopyAreKept(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/copy-v1.json")
	must(t, err)
	w, to := newLake(t).claimed(itemLayout()), newLake(t)
	c := w.copyTo(to)
	source := w.table().Metadata()
	must(t, c.Seal(t.Context(), "cold.shop.items"))
	var want struct{ Copy, Sealed ice.Properties }
	filled := strings.NewReplacer("WAREHOUSE", w.Warehouse, "UUID", source.TableUUID().String(), "SNAPSHOT", fmt.Sprint(source.CurrentSnapshot().SnapshotID))
	must(t, json.Unmarshal([]byte(filled.Replace(string(stored))), &want))
	for l, properties := range map[*lake]ice.Properties{to: want.Copy, w.lake: want.Sealed} {
		for name, value := range properties {
			equal(t, name, value, l.table().Properties()[name])
		}
	}
}

func TestCopyLeavesOutSnapshotsThatExpireUnderIt(t *testing.T) {
	t.Parallel()
	l, to := newLake(t), newLake(t)
	l.SnapshotCount, l.CopyOnWrite = 3, true
	w := l.claimed(itemLayout())
	for _, name := range []string{"a", "b", "c"} {
		w.apply(w.put(1, name))
	}
	c, err := w.tryCopier(to, nil)
	must(t, err)
	seen, err := c.loadSource(t.Context())
	must(t, err)
	for _, snapshot := range c.choose(seen, nil) {
		must(t, c.survey(t.Context(), snapshot))
	}
	_, err = c.occupy(t.Context(), nil)
	must(t, err)
	w.apply(w.put(1, "d"))
	must(t, c.bringOver(t.Context(), seen, nil))
	equal(t, "rows and snapshots", fmt.Sprint([]string{"1|c"}, 2), fmt.Sprint(to.libraryRows(), len(to.table().Metadata().Snapshots())))
}
