package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"
	"time"

	"gocloud.dev/blob"
)

// storedFile is a file or a folder, by its plain location.
type storedFile struct {
	location string
	isFolder bool
	bytes    int64
	modified time.Time
}

// walk yields what lies directly in a folder or, if deep, the files at any depth, or the one that
// has the location itself. It follows no link.
func (s *storage) walk(ctx context.Context, folder string, deep bool) iter.Seq2[storedFile, error] {
	return func(yield func(storedFile, error) bool) {
		visit := walkLocal
		if isObject(folder) {
			visit = s.objects.walk
		}
		if err := visit(ctx, folder, deep, func(file storedFile) bool { return yield(file, nil) }); err != nil {
			yield(storedFile{}, err)
		}
	}
}

func walkLocal(ctx context.Context, folder string, deep bool, yield func(storedFile) bool) error {
	if !deep {
		// A warehouse may itself be a link.
		folder += "/"
	}
	return filepath.WalkDir(folder, func(location string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case info.IsDir() && (deep || location == folder), info.Mode()&fs.ModeSymlink != 0:
			return nil
		case !yield(storedFile{location, info.IsDir(), info.Size(), info.ModTime().UTC()}):
			return fs.SkipAll
		case info.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

func (o *objectStore) walk(ctx context.Context, folder string, deep bool, yield func(storedFile) bool) error {
	const pageSize = 1000
	name, key := splitObject(folder)
	options := &blob.ListOptions{Prefix: strings.TrimPrefix(key+"/", "/"), Delimiter: "/"}
	if deep {
		options = &blob.ListOptions{Prefix: key}
	}
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		err := o.request(ctx, folder, requestPatience, func(ctx context.Context, bucket *blob.Bucket, _ string) (err error) {
			page, token, err = bucket.ListPage(ctx, token, pageSize, options)
			return err
		})
		if err != nil {
			return err
		}
		for _, listed := range page {
			location := "s3://" + name + "/" + strings.TrimSuffix(listed.Key, "/")
			// Some tools mark a folder with an empty object.
			isMarker := !listed.IsDir && strings.HasSuffix(listed.Key, "/")
			if !isMarker && (location == folder || isInside(location, folder)) && !yield(storedFile{location, listed.IsDir, listed.Size, listed.ModTime.UTC()}) {
				return nil
			}
		}
	}
	return nil
}
