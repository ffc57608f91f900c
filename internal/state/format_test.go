package state

import (
	"flag"
	"fmt"
	"os"
	"testing"
)

var writeFixture = flag.Bool("write-fixture", false, "store a fixture for a format that has none yet")

func TestStoredFormat2Opens(t *testing.T) {
	const fixture = "testdata/state-v2"
	dir, want := t.TempDir(), model{}
	var store *Store
	if *writeFixture {
		dir, store = fixture, open(t, fixture, 1<<20)
	}
	for i := range 1500 {
		item := fmt.Sprintf("%05d", i)
		if want.add(item, 1); store == nil {
			continue
		}
		if store.Set("s").Add([]byte(item), nil, 1); i == 1400 {
			must(t, store.Set("s").flushDurable())
		}
	}
	if store != nil {
		must(t, store.Commit([]byte("meta")))
		must(t, store.Close())
		return
	}
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	store = open(t, dir, 1<<20)
	cursor := store.Set("s").Cursor()
	cursor.Scan()
	expect(t, cursor, want.list(""))
	cursor.Seek([]byte("01399"))
	expect(t, cursor, want.list("01399"))
	must(t, store.Close())
}
