package fleet

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/google/renameio/v2"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/s3blob" // Lets blob.OpenBucket open s3://.
	"gocloud.dev/gcerrors"
)

// bucket holds objects. A put is whole and durable, a listing fails sooner than leave one out, and a missing one is fs.ErrNotExist.
type bucket interface {
	names(ctx context.Context, parent string) ([]string, error)
	put(ctx context.Context, key string, content io.Reader) error
	get(ctx context.Context, key string, to io.Writer) error
	remove(ctx context.Context, key string) error
	Close() error
}

// folder is not gocloud's fileblob, which neither syncs a file nor reports a folder that it cannot read.
type folder string

func (f folder) names(_ context.Context, parent string) (names []string, _ error) {
	entries, err := os.ReadDir(filepath.Join(string(f), parent))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if errors.Is(err, fs.ErrNotExist) {
		// A mount that has gone is not an empty shelf.
		_, err = os.Stat(string(f))
	}
	return names, err
}

func (f folder) put(_ context.Context, key string, content io.Reader) error {
	name := filepath.Join(string(f), key)
	parent := filepath.Dir(name)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(name, renameio.WithTempDir(parent), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err = errors.Join(err, file.Cleanup()); err != nil {
		return err
	}
	entries, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(entries.Sync(), entries.Close())
}

func (f folder) get(_ context.Context, key string, to io.Writer) error {
	file, err := os.Open(filepath.Join(string(f), key))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

func (f folder) remove(_ context.Context, key string) error {
	return os.Remove(filepath.Join(string(f), key))
}

func (folder) Close() error { return nil }

type s3 struct{ *blob.Bucket }

func (s s3) names(ctx context.Context, parent string) (names []string, _ error) {
	for objects := s.List(&blob.ListOptions{Prefix: parent}); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, err
		}
		names = append(names, path.Base(object.Key))
	}
}

func (s s3) put(ctx context.Context, key string, content io.Reader) error {
	// These spare the store a guess at the content, and bound the memory of an upload.
	return s.Upload(ctx, key, content, &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: 5 << 20, MaxConcurrency: 1})
}

func (s s3) get(ctx context.Context, key string, to io.Writer) error {
	return missing(s.Download(ctx, key, to, nil))
}

func (s s3) remove(ctx context.Context, key string) error { return missing(s.Delete(ctx, key)) }

func missing(err error) error {
	if gcerrors.Code(err) == gcerrors.NotFound {
		return fs.ErrNotExist
	}
	return err
}
