package iceberg

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// holdMergeOfFive gives ids 1 to 50 five files, and holds their merge.
func (w *writer) holdMergeOfFive() (release func()) {
	w.Helper()
	for first := int64(1); first < 41; first += 10 {
		w.apply(w.putRange(first, first+9, "old")...)
	}
	return w.holdMerge(func() { w.apply(w.putRange(41, 50, "old")...) })
}

func (w *writer) lastOperation() table.Operation {
	return w.table().CurrentSnapshot().Summary.Operation
}

func TestWriterCommitsWhileAMergeRuns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.KeepSnapshots = 0
	w := l.claimed(itemLayout())
	release := w.holdMergeOfFive()
	w.apply(w.put(5, "new"), w.drop(6))
	w.apply(w.putRange(11, 20, "a whole file replaced")...)
	w.apply(w.drop(7), w.put(50, "new"))
	w.wantModel()
	equal(t, "compactions so far", 0, w.Counters()["compactions"])

	release()
	equal(t, "compactions", 1, w.Counters()["compactions"])
	equal(t, "operation", table.OpReplace, w.lastOperation())
	w.wantModel()
	w.apply(w.put(5, "newer"), w.put(6, "back"), w.drop(8), w.drop(12))
	w.wantModel()
	equal(t, "index rebuilds", 0, w.Counters()["index_rebuilds"])
	w.wantNoStrays()
}

func TestMergeThatNoLongerFitsIsDropped(t *testing.T) {
	t.Parallel()
	for name, interfere := range map[string]func(w *writer){
		"another engine merges the files": func(w *writer) { must(w, w.stageCompaction(everyFile)()) },
		"another process takes over": func(w *writer) {
			l := *w.lake
			l.CacheDir = w.TempDir()
			other := l.open(itemLayout())
			other.limits.fileBytes = 2
			other.claim(2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newLake(t).claimed(itemLayout())
			release := w.holdMergeOfFive()
			interfere(w)
			release()
			equal(t, "compactions", 0, w.Counters()["compactions"])
			w.wantModel()
			w.wantNoStrays()
		})
	}
}

func TestMergeKeepsRowsThatARollbackBringsBack(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	for first := int64(1); first < 41; first += 10 {
		w.apply(w.putRange(first, first+9, "old")...)
	}
	whole, rows := w.table().CurrentSnapshot().SnapshotID, w.modelRows()
	release := w.holdMerge(func() { w.apply(w.drop(1), w.put(41, "undone")) })
	w.updateForeign(table.NewSetSnapshotRefUpdate(table.MainBranch, whole, table.BranchRef, 0, 0, 0))
	release()
	equal(t, "rows", rows, w.libraryRows())
}

// The writer never waits here, so merges meet commits wherever the scheduler has them.
func TestRandomChangesBesideMerges(t *testing.T) {
	t.Parallel()
	l := newLake(t).sortBy(itemLayout(), "name")
	l.KeepSnapshots = 0
	w := l.claimed(itemLayout())
	w.shrink()
	w.holding = true
	random := rand.New(rand.NewPCG(9, 0))
	for commit := range 100 {
		var records []connectors.Record
		for _, id := range random.Perm(2000)[:1+random.IntN(1<<random.IntN(9))] {
			if random.IntN(5) == 0 {
				records = append(records, w.drop(int64(id)))
			} else {
				records = append(records, w.put(int64(id), fmt.Sprint(random.Uint32(), "@", commit)))
			}
		}
		w.apply(records...)
	}
	w.holding = false
	w.settle()
	w.wantModel()
	w.wantNoStrays()
	equal(t, "has merged", true, w.Counters()["compactions"] > 0)
	equal(t, "index rebuilds", 0, w.Counters()["index_rebuilds"])
}

func TestCloseLetsAMergeFinish(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.holding = true
	for id := range int64(fanIn) {
		w.apply(w.put(id, "a"))
	}
	must(t, w.Close())
	equal(t, "operation", table.OpReplace, w.lastOperation())
}

func TestSettleEndsWithItsContext(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	defer w.holdMergeOfFive()()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "gave up", true, w.Settle(ctx) != nil)
}

func TestPartitionsArePickedByDeviationAndDeletes(t *testing.T) {
	t.Parallel()
	const target, rowBytes = 64 << 20, 16
	l := limits{fileBytes: target, smallCount: 1000}
	stored := func(content ice.ManifestEntryContent, rows int64) ice.DataFile {
		builder, err := ice.NewDataFileBuilder(*ice.UnpartitionedSpec, content, "/file", ice.ParquetFile, nil, nil, nil, rows, rows*rowBytes)
		must(t, err)
		return builder.Build()
	}
	files := func(partition partitionID, count int, size int64, deadPercent int64) (made []*dataFile) {
		for range count {
			file := &dataFile{DataFile: stored(ice.EntryContentData, size/rowBytes), partition: partition}
			if deadPercent > 0 {
				file.deletes = []ice.DataFile{stored(ice.EntryContentPosDeletes, file.Count()*deadPercent/100)}
			}
			made = append(made, file)
		}
		return made
	}
	picked := func(all ...[]*dataFile) (groups []string) {
		for _, group := range l.pick(slices.Concat(all...), func(*dataFile) bool { return false }) {
			groups = append(groups, fmt.Sprint(group[0].partition, " ", len(group)))
		}
		return groups
	}
	equal(t, "of settled partitions", nil, picked(
		files("full", 10, target, 0), files("one small file", 1, 1000, 0), files("few deletes", 3, target, 5),
		files("a few small among many", 100, target, 0), files("a few small among many", 6, 1000, 0),
		files("one dead among many", 20, target, 0), files("one dead among many", 1, target, 60),
	))
	equal(t, "the most disordered first", []string{"shattered 40", "half full 5", "deleted 1"}, picked(
		files("deleted", 1, target, 15), files("half full", 5, target, 0), files("half full", 5, 1000, 0), files("shattered", 40, 1000, 0),
	))
	equal(t, "a file's worth at a time", []string{"worse 1"}, picked(files("bad", 2, target, 20), files("worse", 2, target, 30)))
}
