package iceberg

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"millrace/connectors"
)

// shrink makes a few hundred rows fill several row groups, files and tiers.
func (w *writer) shrink() {
	w.limits = limits{fileBytes: 48 << 10, rowGroupBytes: 4 << 10, smallCount: 8, snapshots: 10, manifestFiles: 4}
}

// churn makes seeded commits of all sizes, with restarts and lost caches among them.
func churn(l *lake, seed uint64, commits int) *writer {
	t := l.TB
	random := rand.New(rand.NewPCG(seed, 0))
	w := l.claimed(itemLayout())
	w.shrink()
	compactions := int64(0)
	for commit := range commits {
		var records []connectors.Record
		ids := random.Perm(4000)[:random.IntN(1<<random.IntN(12))+1]
		if random.IntN(2) == 0 {
			slices.Sort(ids)
		}
		deleteShare := random.Float64() * random.Float64()
		for _, id := range ids {
			if random.Float64() < deleteShare {
				records = append(records, w.drop(int64(id)))
			} else {
				records = append(records, w.put(int64(id), strings.Repeat(fmt.Sprintf("%x", random.Uint64()), 1+random.IntN(3))))
			}
		}
		w.apply(records...)
		equal(t, fmt.Sprint("rows after commit ", commit), strings.Join(w.modelRows(), "\n"), strings.Join(w.scanRows(), "\n"))
		if random.IntN(12) == 0 {
			equal(t, "upkeep failures", 0, w.Counters()["upkeep_failures"])
			compactions += w.Counters()["compactions"]
			if w = w.restart(); random.IntN(2) == 0 {
				must(t, os.RemoveAll(w.CacheDir))
			}
		}
	}
	if !l.CopyOnWrite && compactions+w.Counters()["compactions"] < int64(commits/10) {
		t.Fatalf("only %d compactions in %d commits", compactions, commits)
	}
	return w
}

func TestRandomChangesMatchTheModel(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := churn(newLake(t), seed, 100)
			w.wantModel()
			w.wantNoStrays()
		})
	}
}

func TestRandomBagChangesMatchTheModel(t *testing.T) {
	t.Parallel()
	layout := itemLayout()
	layout.Key = nil
	random := rand.New(rand.NewPCG(3, 0))
	w := newLake(t).claimed(layout)
	w.shrink()
	copies := make([]int64, 80)
	name := func(i int) string { return strings.Repeat("n", 1+i%4*30) }
	for commit := range 60 {
		var records []connectors.Record
		for range random.IntN(100) {
			i := random.IntN(len(copies))
			weight := random.Int64N(5) - copies[i]
			copies[i] += weight
			records = append(records, w.record(weight, intField(int64(i/4)), textField(name(i))))
		}
		// Weights commute, so a removal may come ahead of the copy it removes.
		random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		w.apply(records...)
		want := []string{}
		for i, count := range copies {
			want = append(want, slices.Repeat([]string{fmt.Sprint(i/4, "|", name(i))}, int(count))...)
		}
		slices.Sort(want)
		equal(t, "rows by Scan", want, w.scanRows())
		if commit%20 == 19 {
			equal(t, "rows by iceberg-go", want, w.libraryRows())
			w = w.restart()
			must(t, os.RemoveAll(w.CacheDir))
		}
	}
	err := w.try(chunksOf([]connectors.Record{w.record(-1, intField(999), textField("absent"))}))
	if err == nil || connectors.IsRetry(err) || !strings.Contains(err.Error(), "id=999") {
		t.Fatalf("removing an absent row gave %v", err)
	}
}

func TestCommitThatUndoesItself(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"), w.drop(1))
	w.wantModel()
	equal(t, "data files", 0, len(w.filesIn(dataFolder)))
	w.apply(w.put(1, "b"))
	w.wantModel()
}
