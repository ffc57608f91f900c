package fleet

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
)

var update = flag.Bool("update", false, "write the fixture of a format that is not released")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// owner is a worker with a task of the topology shop.
type owner struct {
	*Lease
	t          *testing.T
	dir        string
	downloaded int64
}

func shelfIn(t *testing.T, dir string) *Shelf {
	shelf, err := OpenShelf(t.Context(), dir, "fleet")
	must(t, err)
	t.Cleanup(func() { must(t, shelf.Close()) })
	return shelf
}

func tryTake(t *testing.T, shelf *Shelf, task, worker string) (o owner, err error) {
	o = owner{t: t, dir: filepath.Join(worker, "state")}
	if o.Lease, err = shelf.Take(t.Context(), Claim{Topology: "shop", Task: task, Version: 3, Confirm: func(context.Context) error { return nil }}); err == nil {
		o.downloaded, err = o.Restore(t.Context(), o.dir)
	}
	return o, err
}

func take(t *testing.T, shelf *Shelf, task, worker string) owner {
	t.Helper()
	o, err := tryTake(t, shelf, task, worker)
	must(t, err)
	return o
}

// write removes a file that is to have no text.
func (o owner) write(name, text string) {
	path := filepath.Join(o.dir, name)
	if must(o.t, errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o700))); text != "" {
		must(o.t, os.WriteFile(path, []byte(text), 0o600))
	}
}

func (o owner) save(wantUploaded int64) {
	o.t.Helper()
	saved, err := o.Save(o.t.Context(), o.dir, map[string]Stream{"bus.clicks": {Origin: connectors.Position("from " + o.own.task), Readers: "all"}})
	if must(o.t, err); saved.Uploaded != wantUploaded {
		o.t.Errorf("%d bytes were uploaded, want %d", saved.Uploaded, wantUploaded)
	}
}

func (o owner) want(files map[string]string) {
	o.t.Helper()
	got := map[string]string{}
	for _, pattern := range []string{"*", "*/*"} {
		paths, _ := filepath.Glob(filepath.Join(o.dir, pattern))
		for _, path := range paths {
			if text, err := os.ReadFile(path); err == nil {
				got[strings.TrimPrefix(path, o.dir+"/")] = string(text)
			}
		}
	}
	if diff := cmp.Diff(files, got); diff != "" {
		o.t.Error(diff)
	}
}

func TestCheckpointsUploadOnlyWhatIsNewThroughAMove(t *testing.T) {
	store, home := t.TempDir(), t.TempDir()
	shelf := shelfIn(t, store)
	first := take(t, shelf, "main", home)
	first.write("1.sst", "aaaa")
	first.write("large/ff", "bb")
	first.save(6)
	first.write("1.sst", "")
	first.write("2.sst", "ccc")
	first.save(3)

	first.write("log", "not in a checkpoint")
	restarted := take(t, shelf, "main", home)
	restarted.want(map[string]string{"2.sst": "ccc", "large/ff": "bb", "log": "not in a checkpoint"})

	second := take(t, shelf, "main", t.TempDir())
	second.want(map[string]string{"2.sst": "ccc", "large/ff": "bb"})
	second.write("3.sst", "d")
	second.save(1)
	if objects, _ := filepath.Glob(filepath.Join(store, "fleet", "shop", "*", "*")); len(objects) != 5 || second.Fence() <= restarted.Fence() {
		t.Errorf("the fence went from %d to %d, and the shelf has %v", restarted.Fence(), second.Fence(), objects)
	}
	take(t, shelf, "main", home).want(map[string]string{"2.sst": "ccc", "3.sst": "d", "large/ff": "bb"})
}

func TestAReplacedOwnerDeletesNothing(t *testing.T) {
	shelf := shelfIn(t, t.TempDir())
	frozen := take(t, shelf, "main", t.TempDir())
	frozen.write("1.sst", "kept")
	frozen.save(4)
	successor := take(t, shelf, "main", t.TempDir())

	frozen.write("1.sst", "")
	_, err := frozen.Save(t.Context(), frozen.dir, nil)
	// It may also have been frozen just after writing a manifest.
	frozen.last.Files = nil
	for _, err := range []error{err, frozen.sweep(t.Context())} {
		if fenced, ok := errors.AsType[*connectors.FencedError](err); !ok || fenced.By != successor.Fence() {
			t.Errorf("got %v", err)
		}
	}
	successor.save(0)
	take(t, shelf, "main", t.TempDir()).want(map[string]string{"1.sst": "kept"})
}

func TestAFenceIsAboveAllOfTheTopologysWhateverTheClock(t *testing.T) {
	shelf, confirm := shelfIn(t, t.TempDir()), func(context.Context) error { return nil }
	const future = 1 << 52
	ahead, err := shelf.Take(t.Context(), Claim{Topology: "shop", Task: "shard-1", Above: future, Confirm: confirm})
	if must(t, err); ahead.Fence() != future+1 || take(t, shelf, "main", t.TempDir()).Fence() != future+2 {
		t.Errorf("the first fence is %d", ahead.Fence())
	}
	if _, err := shelf.Take(t.Context(), Claim{Topology: "shop", Task: "shard-1", Confirm: func(context.Context) error { return ErrNotGiven }}); !errors.Is(err, ErrNotGiven) {
		t.Errorf("got %v", err)
	}
	_, err = ahead.checkOwner(t.Context())
	must(t, err)
}

const fixture = "testdata/shelf-v1"

func TestStoredCheckpointsOpen(t *testing.T) {
	if *update {
		must(t, os.RemoveAll(fixture))
		o := take(t, shelfIn(t, fixture), "shard-1", t.TempDir())
		o.write("large/ff", "stored")
		o.save(6)
	}
	for cause, spoil := range map[string]func(manifest, file string) error{
		"":                            func(_, _ string) error { return nil },
		"does not match its checksum": func(_, file string) error { return os.WriteFile(file, []byte("stoned"), 0o600) },
		"is missing":                  func(_, file string) error { return os.Remove(file) },
		"is not a manifest":           func(manifest, _ string) error { return os.Truncate(manifest, 9) },
		"has format 2":                func(manifest, _ string) error { return os.WriteFile(manifest, []byte(`{"version": 2}`), 0o600) },
		`names the file "../x"`: func(manifest, _ string) error {
			return os.WriteFile(manifest, []byte(`{"version": 1, "files": [{"name": "../x", "object": "a.1.1"}]}`), 0o600)
		},
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(fixture)))
		objects, _ := filepath.Glob(filepath.Join(dir, "fleet", "shop", "*", "*"))
		must(t, spoil(objects[1], objects[0]))
		o, err := tryTake(t, shelfIn(t, dir), "shard-1", t.TempDir())
		if cause != "" {
			if err == nil || !strings.Contains(err.Error(), cause) || connectors.IsRetry(err) {
				t.Errorf("got %v, want %q", err, cause)
			}
			continue
		}
		must(t, err)
		o.want(map[string]string{"large/ff": "stored"})
		if _, other := take(t, o.shelf, "main", t.TempDir()).Stream("bus.clicks"); other != (Stream{"from shard-1", "all"}) {
			t.Errorf("the stream is %v", other)
		}
	}
}

func TestAnOwnerForgetsNothingOfALaterOne(t *testing.T) {
	shelf := shelfIn(t, t.TempDir())
	stale, added := take(t, shelf, "main", t.TempDir()), take(t, shelf, "shard-3", t.TempDir())
	added.write("1.sst", "kept")
	added.save(4)
	must(t, stale.Forget(t.Context(), func(task string) bool { return task != "main" }))
	take(t, shelf, "shard-3", t.TempDir()).want(map[string]string{"1.sst": "kept"})
}

func TestAFolderThatCannotBeReadIsNotAnEmptyOne(t *testing.T) {
	store := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(store, "fleet", "shop"), 0o700))
	must(t, os.WriteFile(filepath.Join(store, "fleet", "shop", manifests), nil, 0o600))
	if _, err := tryTake(t, shelfIn(t, store), "main", t.TempDir()); !connectors.IsRetry(err) {
		t.Errorf("got %v", err)
	}
}
