package iceberg

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"
)

func incompressible(size int) string {
	raw := make([]byte, size/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // It never fails.
	return base64.StdEncoding.EncodeToString(raw)
}

func TestValueOf64MBSurvivesSortingAndMerging(t *testing.T) {
	t.Parallel()
	l := newLake(t).sortBy(itemLayout(), "id desc").bloom(itemLayout(), "name")
	l.Memory = minMemory
	w := l.claimed(itemLayout())
	w.limits.smallCount = 1
	w.apply(w.put(1, "before"), w.put(2, incompressible(64<<20)), w.put(3, "after"))
	w.apply(w.drop(1))
	equal(t, "compactions", 1, w.Counters()["compactions"])
	equal(t, "rows by Scan are right", true, slices.Equal(w.modelRows(), w.scanRows()))
	equal(t, "rows by iceberg-go are right", true, slices.Equal(w.modelRows(), w.libraryRows(table.WithSelectedFields("id", "name"))))
}
