//go:build servers

package iceberg

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/testenv"
)

// Hazard 32.
func TestCommitWhoseReplyIsLostIsNotMadeTwice(t *testing.T) {
	t.Parallel()
	layout := itemLayout()
	layout.Key, layout.Append = nil, true
	l := restLake(t)
	var afterCommit atomic.Pointer[context.CancelFunc]
	l.URL = inFrontOf(t, l.URL, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if then := afterCommit.Load(); then != nil && isCommit(r) {
			pass.ServeHTTP(httptest.NewRecorder(), r)
			(*then)()
			panic(http.ErrAbortHandler)
		}
		pass.ServeHTTP(w, r)
	})
	w := l.claimed(layout)
	events := func(first, last int64) (records []connectors.Record) {
		for id := first; id <= last; id++ {
			w.model[id], records = "event", append(records, w.record(1, intField(id), textField("event")))
		}
		return records
	}

	ctx, kill := context.WithCancel(t.Context())
	afterCommit.Store(&kill)
	to := w.nextCursor()
	wantRetry(t, w.Apply(ctx, chunksOf(events(1, 10)), w.at, to))
	afterCommit.Store(nil)
	w.at = to
	w = w.restart()
	w.wantModel()

	t.Log("a writer that lives on finds out by asking")
	afterCommit.Store(new(context.CancelFunc(func() {})))
	w.apply(events(11, 20)...)
	w.wantModel()
	w.wantNoStrays()
}

// Hazard 32, where the request is slow rather than the reply lost.
func TestCommitThatArrivesLateFindsItsFiles(t *testing.T) {
	t.Parallel()
	l := restLake(t)
	var delay atomic.Bool
	late := make(chan func(), 1)
	l.URL = inFrontOf(t, l.URL, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if isCommit(r) && delay.CompareAndSwap(true, false) {
			body, _ := io.ReadAll(r.Body)
			held := r.Clone(t.Context())
			held.Body = io.NopCloser(strings.NewReader(string(body)))
			late <- func() { pass.ServeHTTP(httptest.NewRecorder(), held) }
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		pass.ServeHTTP(w, r)
	})
	w := l.claimed(itemLayout())
	for first := int64(1); first < 41; first += 10 {
		w.apply(w.putRange(first, first+9, "a")...)
	}
	release := w.holdMerge(func() { w.apply(w.putRange(41, 50, "a")...) })
	// The merge's files now bear a sequence number that has been used.
	w.apply(w.drop(1))
	delay.Store(true)
	w.limits.fileBytes = 2
	release()
	w.apply()
	(<-late)()
	equal(t, "operation", table.OpReplace, w.lastOperation())
	equal(t, "rows", w.modelRows(), w.libraryRows())

	delay.Store(true)
	to := w.nextCursor()
	w.claim(1)
	wantRetry(t, w.Apply(t.Context(), chunksOf([]connectors.Record{w.put(2, "late")}), w.at, to))
	(<-late)()
	w.claim(1)
	equal(t, "cursor", to.Epoch, w.at.Epoch)
	equal(t, "rows", w.modelRows(), w.libraryRows())
}

// Hazard 33.
func TestKeyWrittenTwiceInOneCommitStaysOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, l *lake) {
		l.Memory = minMemory
		for _, between := range []int64{0, 150_000} {
			l.Table, l.CacheDir = l.Table+"x", t.TempDir()
			w := l.claimed(itemLayout())
			w.apply(slices.Concat(
				[]connectors.Record{w.put(1, "a"), w.put(2, "gone")},
				w.putRange(3, 2+between, "other"),
				[]connectors.Record{w.put(1, "b"), w.drop(2)},
			)...)
			equal(t, "rows by Scan", strings.Join(w.modelRows(), "\n"), strings.Join(w.scanRows(), "\n"))
			equal(t, "rows by iceberg-go", []string{"1|b"}, w.libraryRows(table.WithRowFilter(ice.LessThan(ice.Reference("id"), int64(3)))))
		}
	})
}

// Hazard 34.
func TestCompactionCommitsBesideARunningWriter(t *testing.T) {
	eachStore(t, func(t *testing.T, l *lake) {
		tenFiles := func() *writer {
			l.Table, l.CacheDir = l.Table+"x", t.TempDir()
			w := l.claimed(itemLayout())
			usual := w.limits
			w.limits.fileBytes = 1
			for first := int64(1); first < 100; first += 10 {
				w.apply(w.putRange(first, first+9, "old")...)
			}
			w.limits = usual
			return w
		}

		t.Log("the writer's own")
		w := tenFiles()
		release := w.holdMerge(func() { w.apply() })
		w.apply(w.put(5, "new"), w.drop(6))
		release()
		w.apply(w.put(7, "new"))
		equal(t, "rows and compactions", [2]int64{99, 1}, [2]int64{int64(len(w.model)), w.Counters()["compactions"]})
		w.wantModel()

		t.Log("another engine's")
		w = tenFiles()
		w.limits.fileBytes = 1
		w.updateForeign(table.NewSetPropertiesUpdate(ice.Properties{table.CommitNumRetriesKey: "2", table.CommitMinRetryWaitMsKey: "1"}))
		commit := w.stageCompaction(everyFile)
		w.apply(w.put(5, "new"), w.drop(6))
		if commit() == nil {
			t.Fatal("a compaction of stale rows was committed")
		}
		must(t, w.stageCompaction(everyFile)())
		w.apply(w.put(7, "new"))
		equal(t, "rows and index rebuilds", [2]int64{99, 1}, [2]int64{int64(len(w.model)), w.Counters()["index_rebuilds"]})
		w.wantModel()
	})
}

// Hazard 35.
func TestUpdatesAndDeletesAreReadWithoutEqualityDeletes(t *testing.T) {
	t.Parallel()
	var specimens []*specimen
	for _, l := range []*lake{newLake(t), restLake(t)} {
		s := l.specimen("items", itemLayout())
		s.write(s.put(1, "a"), s.put(2, "b"))
		s.write(s.put(1, "updated"), s.drop(2))
		equal(t, "rows", []string{"1|updated"}, s.libraryRows())
		specimens = append(specimens, s)
	}
	wantRead(t, pyIceberg, specimens)
	wantRead(t, clickHouse, specimens)
}

// Hazard 36.
func TestPositionOutlivesTheExpiryOfItsSnapshot(t *testing.T) {
	eachStore(t, func(t *testing.T, l *lake) {
		w := l.claimed(itemLayout())
		w.apply(w.putRange(1, 10, "a")...)
		must(t, w.stageCompaction(everyFile)())
		must(t, w.stageCompaction(everyFile)())
		w.expireForeign()
		equal(t, "snapshots", 1, w.snapshotCount())
		w = w.restart()
		w.apply(w.put(11, "b"), w.put(3, "b"))
		equal(t, "rows", 11, len(w.model))
		w.wantModel()
	})
}

// Hazard 37.
func TestFrequentCommitsLeaveBoundedMetadata(t *testing.T) {
	eachStore(t, func(t *testing.T, l *lake) {
		commits := testenv.Size(200, 1000)
		if l.Access.Endpoint != "" {
			// Each costs a dozen requests, and the bounds below are reached after twenty.
			commits = 50
		}
		l.SnapshotCount = 20
		w := l.claimed(itemLayout())
		w.apply(w.putRange(1, 100, "first")...)
		for i := range commits {
			w.apply(w.put(1, fmt.Sprint(i)))
		}
		head := w.table().CurrentSnapshot().SnapshotID
		for range 100 {
			w.claim(1)
			w.apply()
		}
		equal(t, "snapshot after idling", head, w.table().CurrentSnapshot().SnapshotID)
		equal(t, "snapshots", 20, w.snapshotCount())
		if data, metadata := len(w.filesIn(dataFolder)), len(w.filesIn(metadataFolder)); data > 22 || metadata > 2*20+12 {
			t.Errorf("%d data and %d metadata files remain", data, metadata)
		}
		w.wantNoStrays()
		w.restart().wantModel()
	})
}
