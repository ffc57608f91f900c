package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"
)

const transfers = 4

// file is one of a state folder's. While its identity stays the same, so does its content.
type file struct {
	identity
	Object string `json:"object"`
	CRC32  uint32 `json:"crc32"`
}

type identity struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Modified is in Unix nanoseconds.
	Modified int64 `json:"modified"`
}

// Saved describes a checkpoint.
type Saved struct {
	At              time.Time
	Bytes, Uploaded int64
}

// Last describes the task's latest checkpoint. Its At is zero if there is none.
func (l *Lease) Last() Saved {
	saved := Saved{At: l.last.At}
	for _, f := range l.last.Files {
		saved.Bytes += f.Bytes
	}
	return saved
}

// Restore makes dir the state to go on from. It stays as it is unless a later owner has made a checkpoint since this
// worker last had the task.
func (l *Lease) Restore(ctx context.Context, dir string) (downloaded int64, _ error) {
	// The file beside the folder has the fence with which that was last used.
	lineage := dir + ".fence"
	text, _ := os.ReadFile(lineage) // Without it the folder is of no known use.
	had, _ := strconv.ParseUint(string(text), 10, 64)
	if _, err := os.Stat(dir); err != nil || had == 0 || had < uint64(l.lastBy) {
		if err := errors.Join(os.RemoveAll(lineage), os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
			return 0, err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(transfers)
		for _, f := range l.last.Files {
			group.Go(func() error { return l.download(ctx, f, dir) })
		}
		if err := group.Wait(); err != nil {
			return 0, err
		}
		downloaded = l.Last().Bytes
	}
	return downloaded, renameio.WriteFile(lineage, strconv.AppendUint(nil, uint64(l.own.fence), 10), 0o600)
}

func (l *Lease) download(ctx context.Context, f file, dir string) error {
	if _, named := parseLabel(f.Object); !named || !filepath.IsLocal(f.Name) {
		return l.damaged(fmt.Sprintf("it names the file %q", f.Name))
	}
	path, sum := filepath.Join(dir, f.Name), crc32.NewIEEE()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	key := l.shelf.key(l.topology, files, f.Object)
	failure := l.shelf.bucket.get(ctx, key, io.MultiWriter(out, sum))
	switch err = errors.Join(out.Sync(), out.Close()); {
	case errors.Is(failure, fs.ErrNotExist):
		return l.damaged(key + " is missing")
	case failure != nil:
		return l.shelf.explain(failure)
	case sum.Sum32() != f.CRC32:
		return l.damaged(key + " does not match its checksum")
	}
	return errors.Join(err, os.Chtimes(path, time.Time{}, time.Unix(0, f.Modified)))
}

// Save makes a checkpoint of a folder that no one changes, uploading the files that the last one lacks. Its error is a
// *connectors.FencedError if the task has a later owner.
func (l *Lease) Save(ctx context.Context, dir string, streams map[string]Stream) (Saved, error) {
	next := manifest{Version: manifestVersion, At: time.Now().UTC(), Streams: streams}
	if _, err := l.checkOwner(ctx); err != nil {
		return Saved{}, err
	}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			next.Files = append(next.Files, file{identity: identity{name, info.Size(), info.ModTime().UnixNano()}})
		}
		return err
	})
	if err != nil {
		return Saved{}, err
	}
	uploaded, err := l.uploadNew(ctx, dir, next.Files)
	if err != nil {
		return Saved{}, err
	}
	text, _ := json.Marshal(next) // Strings, numbers and the time of day always encode.
	l.own.serial++
	if err := l.shelf.bucket.put(ctx, l.shelf.key(l.topology, manifests, l.own.String()), bytes.NewReader(text)); err != nil {
		return Saved{}, l.shelf.explain(err)
	}
	l.last, l.lastBy = next, l.own.fence
	saved := l.Last()
	saved.Uploaded = uploaded
	return saved, l.sweep(ctx)
}

func (l *Lease) uploadNew(ctx context.Context, dir string, wanted []file) (uploaded int64, _ error) {
	known := map[identity]file{}
	for _, f := range l.last.Files {
		known[f.identity] = f
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for i := range wanted {
		f := &wanted[i]
		if stored, found := known[f.identity]; found {
			*f = stored
			continue
		}
		l.own.serial++
		f.Object, uploaded = l.own.String(), uploaded+f.Bytes
		group.Go(func() error {
			in, err := os.Open(filepath.Join(dir, f.Name))
			if err != nil {
				return err
			}
			defer in.Close()
			sum := crc32.NewIEEE()
			err = l.shelf.bucket.put(ctx, l.shelf.key(l.topology, files, f.Object), io.TeeReader(in, sum))
			f.CRC32 = sum.Sum32()
			return l.shelf.explain(err)
		})
	}
	return uploaded, group.Wait()
}

// sweep deletes what the task's last checkpoint does not need.
func (l *Lease) sweep(ctx context.Context) error {
	earlier, err := l.checkOwner(ctx)
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, f := range l.last.Files {
		needed[f.Object] = true
	}
	older := func(other label) bool {
		return other.task == l.own.task && other.compare(l.own) < 0 && !needed[other.String()]
	}
	for _, kind := range []string{manifests, files} {
		labels, err := l.shelf.list(ctx, l.topology, kind)
		if err == nil {
			err = l.shelf.remove(ctx, l.topology, kind, labels, older)
		}
		if err != nil {
			return err
		}
	}
	earlier = slices.DeleteFunc(earlier, func(owner label) bool { return owner.fence == l.own.fence })
	return l.shelf.remove(ctx, l.topology, owners, earlier, func(owner label) bool { return owner.task == l.own.task })
}
