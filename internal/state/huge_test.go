package state

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Items and keys that differ only far beyond what a cursor and a fence hold of them are still ordered, summed and found.
func TestHugeItems(t *testing.T) {
	store, err := Open(t.TempDir(), 8<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	random, set, want := rand.New(rand.NewPCG(1, 2)), store.Set("s"), map[string]int64{}
	keys := []string{"a", "c" + strings.Repeat("k", itemStart) + "1", "c" + strings.Repeat("k", itemStart) + "2", "e"}
	for range 60 {
		key := keys[random.IntN(len(keys))]
		rest := strings.Repeat("x", []int{0, blockSize, hugeItem}[random.IntN(3)]) + string(rune('0'+random.IntN(2)))
		weight := 1 - 2*min(want[key+rest], 1)*random.Int64N(2)
		set.Add([]byte(key), []byte(rest), weight)
		if want[key+rest] += weight; want[key+rest] == 0 {
			delete(want, key+rest)
		}
		if random.IntN(6) > 0 {
			continue
		}
		if err := set.flushDurable(); err != nil || store.Spill() != nil {
			t.Fatal(err)
		}
		for _, sought := range append(keys, "") {
			cursor := set.Cursor()
			if cursor.Seek([]byte(sought)); sought == "" {
				cursor.Scan()
			}
			for _, item := range slices.Sorted(maps.Keys(want)) {
				if strings.HasPrefix(item, sought) && (!cursor.Next() || !bytes.Equal(cursor.Item(), []byte(item)) || cursor.Weight() != want[item]) {
					t.Fatalf("under %.9q, an item of %d bytes is not found: %v", sought, len(item), cursor.Err())
				}
			}
			if cursor.Next() {
				t.Fatalf("under %.9q there is an item too many", sought)
			}
		}
	}
}
