package iceberg

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// output is a new file. One for S3 is written on this machine, and uploaded when it is finished.
type output struct {
	storage  *storage
	location string
	file     *os.File
	buffer   *bufio.Writer
	size     int64
}

// create starts a file. One for S3 waits in the folder staging.
func (s *storage) create(location, staging string) (_ *output, err error) {
	var file *os.File
	if isObject(location) {
		file, err = createNameless(staging)
	} else {
		path, _ := localPath(location)
		if err = makeFolder(filepath.Dir(path)); err == nil {
			file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		}
	}
	if err != nil {
		return nil, err
	}
	return &output{storage: s, location: location, file: file, buffer: bufio.NewWriterSize(file, 32<<10)}, nil
}

// createNameless returns a file that is gone once it is closed, or the process dies.
func createNameless(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "passing-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

var _ io.Writer = (*output)(nil)

func (o *output) Write(p []byte) (int, error) {
	n, err := o.buffer.Write(p)
	o.size += int64(n)
	return n, err
}

// finish makes the file's bytes durable, though not yet the name of a local one.
func (o *output) finish(ctx context.Context) error {
	err := o.buffer.Flush()
	if o.buffer = nil; err == nil && isObject(o.location) {
		err = o.storage.objects.upload(ctx, o.location, io.NewSectionReader(o.file, 0, o.size))
	} else if err == nil {
		err = o.file.Sync()
	}
	return errors.Join(err, o.file.Close())
}

// discard removes a file that will never be committed.
func (o *output) discard(ctx context.Context) error {
	_ = o.file.Close()
	if isObject(o.location) && o.buffer != nil {
		return nil
	}
	return o.storage.remove(ctx, o.location)
}

// syncNames makes the names of local files durable.
func syncNames(outputs []*output) error {
	synced := map[string]bool{}
	for _, out := range outputs {
		if folder := filepath.Dir(out.file.Name()); !isObject(out.location) && !synced[folder] {
			synced[folder] = true
			if err := syncFolder(folder); err != nil {
				return err
			}
		}
	}
	return nil
}

// makeFolder creates a folder and its missing parents, durably.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
