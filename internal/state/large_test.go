package state

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestASnapshotOpensAsOfTheLastCommit(t *testing.T) {
	dir, copied := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	store, err := Open(dir, 8<<20)
	must(t, err)
	large := bytes.Repeat([]byte{'a'}, 8*hugeItem+1)
	store.Set("s").Add(nil, large, 1)
	must(t, store.Commit([]byte("first")))
	store.Set("s").Add(nil, []byte("not committed"), 1)
	must(t, store.Snapshot(copied))
	store.Set("s").Clear()
	must(t, errors.Join(store.Commit([]byte("second")), store.Close()))

	store, err = Open(copied, 8<<20)
	must(t, err)
	defer func() { must(t, store.Close()) }()
	items := store.Set("s").Cursor()
	if items.Scan(); !items.Next() || !bytes.Equal(items.Item(), large) || items.Next() || string(store.Meta()) != "first" {
		t.Errorf("it is at %q: %v", store.Meta(), items.Err())
	}
}

func TestLargeValuesAreFilesThatGoWithTheirKeys(t *testing.T) {
	dir := t.TempDir()
	store, err := Open(dir, 8<<20)
	must(t, err)
	defer func() { must(t, store.Close()) }()
	value := func(b byte) []byte { return bytes.Repeat([]byte{b}, 8*hugeItem+1) }
	files := func(want int) []string {
		t.Helper()
		names, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
		if size := store.DiskBytes(); len(names) != want || size < int64(want*8*hugeItem) {
			t.Fatalf("%d files of %d bytes, not %d", len(names), size, want)
		}
		return names
	}
	read := func(visited func()) (found []byte, err error) {
		cursor := store.Set("s").Cursor()
		for cursor.Scan(); cursor.Next(); {
			found = append(found, cursor.Item()[8*hugeItem])
		}
		err = store.Queue("q").Read(0, 9, func(_ uint64, item []byte) error {
			if visited(); !bytes.Equal(item, value(item[0])) {
				t.Error("a value has changed")
			}
			found = append(found, item[0])
			return nil
		})
		return found, errors.Join(cursor.Err(), err)
	}
	for group, b := range []byte("abc") {
		store.Set("s").Add(nil, value(b), 1)
		must(t, store.Queue("q").Append(uint64(group), value(b)))
		if b < 'c' {
			must(t, store.Commit([]byte("m")))
		}
	}
	must(t, store.Spill())
	files(6)
	must(t, store.Close())
	store, err = Open(dir, 8<<20)
	must(t, err)
	must(t, store.Queue("q").Truncate(1))
	files(4)
	if found, err := read(func() {}); string(found) != "abab" || err != nil {
		t.Fatalf("after a crash: %q, %v", found, err)
	}
	if found, err := read(func() { must(t, store.Queue("q").Trim(1)) }); string(found) != "aba" || err != nil {
		t.Fatalf("with the queue trimmed under its reader: %q, %v", found, err)
	}
	files(2)
	must(t, errors.Join(store.Queue("q").Append(5, value('d')), store.Commit([]byte("m"))))
	names := files(3)
	for _, damage := range []func() error{
		func() error { return os.Truncate(names[0], 8*hugeItem) },
		func() error { return os.Truncate(names[0], 1) },
		func() error { return os.Remove(names[0]) },
		func() error { return errors.Join(store.Queue("q").Trim(5), os.Truncate(names[1], 1)) },
	} {
		must(t, damage())
		if _, err := read(func() {}); !errors.As(err, new(*DamagedError)) {
			t.Errorf("damage gave %v", err)
		}
	}
	store.Clear()
	must(t, store.Commit([]byte("m")))
	files(0)
}
