package iceberg

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"

	iceio "github.com/apache/iceberg-go/io"
	"golang.org/x/time/rate"
)

// storage reaches files by their locations, on this machine or in S3. Any goroutine may use it.
type storage struct {
	objects objectStore
	// readsEqualities lets a snapshot have equality deletes, which a writer's index could not follow.
	readsEqualities bool
	// limiter, unless nil, bounds the bytes that are read, and paced then counts them.
	limiter *rate.Limiter
	paced   atomic.Int64
	pages   pageLists
}

// open is for a file that is read from start to end.
func (s *storage) open(ctx context.Context, location string) (iceio.File, error) {
	if !isObject(location) {
		file, err := openLocal(location)
		if err == nil && s.limiter != nil {
			file = pacedFile{file, func(bytes int) error { return s.pace(ctx, bytes) }}
		}
		return file, err
	}
	content, err := s.objects.readWhole(ctx, location)
	if err == nil {
		err = s.pace(ctx, len(content))
	}
	if err != nil {
		return nil, err
	}
	return fetchedFile{bytes.NewReader(content)}, nil
}

// openLocal takes a location as it is written, like PyIceberg and Spark, whose partitions' folders
// have escapes in their names. Failing that it decodes the escapes, like iceberg-go.
func openLocal(location string) (iceio.File, error) {
	if !isLocal(location) {
		return nil, unreachable(location)
	}
	file, err := os.Open(strings.TrimPrefix(location, "file:"))
	if errors.Is(err, fs.ErrNotExist) {
		return iceio.LocalFS{}.Open(location)
	} else if err != nil {
		return nil, err
	}
	return file, nil
}

func unreachable(location string) error {
	return setupError("use a table in a local folder or in S3", "%s is in neither a local folder nor S3", location)
}

type fetchedFile struct{ *bytes.Reader }

func (fetchedFile) Close() error               { return nil }
func (fetchedFile) Stat() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

type rangedFile interface {
	io.ReaderAt
	io.Seeker
	io.Closer
}

// listedFile is what a manifest says of a file.
type listedFile interface {
	FilePath() string
	FileSizeBytes() int64
}

// openRanged is for a file of which only parts may be read.
func (s *storage) openRanged(ctx context.Context, file listedFile) (rangedFile, error) {
	if isObject(file.FilePath()) && file.FileSizeBytes() > rangeBytes {
		return s.objects.openRanged(ctx, file.FilePath(), file.FileSizeBytes(), s.pace), nil
	}
	return s.open(ctx, file.FilePath())
}

// remove takes a plain location. A file that is not there is no error.
func (s *storage) remove(ctx context.Context, location string) (err error) {
	if isObject(location) {
		err = s.objects.remove(ctx, location)
	} else {
		path, _ := localPath(location)
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// list returns the names in a folder, whose location ends with a slash.
func (s *storage) list(ctx context.Context, folder string) (names []string, _ error) {
	if isObject(folder) {
		return s.objects.list(ctx, folder)
	}
	path, _ := localPath(folder)
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// during offers the storage to iceberg-go, whose calls take no context.
func (s *storage) during(ctx context.Context) iceio.IO { return boundStorage{ctx, s} }

type boundStorage struct {
	ctx context.Context
	*storage
}

func (b boundStorage) Open(location string) (iceio.File, error) { return b.open(b.ctx, location) }
func (b boundStorage) Remove(location string) error             { return b.remove(b.ctx, location) }
