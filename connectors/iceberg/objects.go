package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"syscall"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/io/gocloud/blobfs"
	_ "github.com/apache/iceberg-go/io/gocloud/s3" // Lets iceio.LoadFS open s3://.
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"millrace/client"
)

const (
	// rangeBytes is the least that is worth a request of its own.
	rangeBytes = 1 << 20
	// requestPatience bounds a request to a catalog or to S3. An upload has a second more for each slowestUpload bytes.
	requestPatience = 2 * time.Minute
	slowestUpload   = 256 << 10
	// bucketLife is well under that of the keys which a REST catalog hands out.
	bucketLife = 5 * time.Minute
)

// objectStore is S3, or a server that speaks its protocol.
type objectStore struct {
	// connect returns iceberg-go's client for the bucket of a location.
	connect func(ctx context.Context, location string) (iceio.IO, error)
	// upkeep marks reads as millrace's own, which an access log then shows.
	upkeep bool

	mu      sync.Mutex
	buckets map[string]openBucket
}

type openBucket struct {
	*blob.Bucket
	opened time.Time
}

func (o *objectStore) bucket(ctx context.Context, location string) (*blob.Bucket, error) {
	name, _ := splitObject(location)
	o.mu.Lock()
	known, ok := o.buckets[name]
	o.mu.Unlock()
	if ok && time.Since(known.opened) < bucketLife {
		return known.Bucket, nil
	}
	client, err := o.connect(ctx, location)
	if err != nil {
		return nil, err
	}
	files, ok := client.(*blobfs.FileIO)
	if !ok {
		return nil, unreachable(location)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.buckets == nil {
		o.buckets = map[string]openBucket{}
	}
	o.buckets[name] = openBucket{files.Bucket, time.Now()}
	return files.Bucket, nil
}

// request does some work on one object, and classifies its error. A missing object fails as a missing file does.
func (o *objectStore) request(ctx context.Context, location string, patience time.Duration, work func(context.Context, *blob.Bucket, string) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bucket, err := o.bucket(ctx, location)
	if err != nil {
		return err
	}
	name, key := splitObject(location)
	switch err = work(ctx, bucket, key); {
	case err == nil:
		return nil
	case awsCode(err) == "NoSuchBucket":
		return setupError("create it, or correct the connection's warehouse", "there is no bucket %s", name)
	case gcerrors.Code(err) == gcerrors.NotFound:
		return &fs.PathError{Op: "open", Path: location, Err: syscall.ENOENT}
	}
	// Its keys may have run out.
	o.mu.Lock()
	delete(o.buckets, name)
	o.mu.Unlock()
	return classifyRemote(fmt.Errorf("%s: %w", location, err))
}

func (o *objectStore) reading() *blob.ReaderOptions {
	return &blob.ReaderOptions{BeforeRead: func(as func(any) bool) error {
		var changes *[]func(*s3.Options)
		if o.upkeep && as(&changes) {
			*changes = append(*changes, func(options *s3.Options) { options.AppID = client.Upkeep })
		}
		return nil
	}}
}

func (o *objectStore) readWhole(ctx context.Context, location string) (content []byte, err error) {
	err = o.request(ctx, location, requestPatience, func(ctx context.Context, bucket *blob.Bucket, key string) error {
		reader, err := bucket.NewReader(ctx, key, o.reading())
		if err != nil {
			return err
		}
		content, err = readBounded(reader)
		return errors.Join(err, reader.Close())
	})
	return content, err
}

// object reads ranges. Close repeats a failure, whose kind the Parquet library does not always pass on.
type object struct {
	*io.SectionReader
	failure error
}

func (o *object) Close() error { return o.failure }

type readerAt func(p []byte, offset int64) (int, error)

func (read readerAt) ReadAt(p []byte, offset int64) (int, error) { return read(p, offset) }

func (o *objectStore) openRanged(ctx context.Context, location string, size int64, pace func(context.Context, int) error) *object {
	opened := &object{}
	opened.SectionReader = io.NewSectionReader(readerAt(func(p []byte, offset int64) (n int, err error) {
		if err := pace(ctx, len(p)); err != nil {
			return 0, err
		}
		err = o.request(ctx, location, requestPatience, func(ctx context.Context, bucket *blob.Bucket, key string) error {
			reader, err := bucket.NewRangeReader(ctx, key, offset, int64(len(p)), o.reading())
			if err != nil {
				return err
			}
			n, err = io.ReadFull(reader, p)
			return errors.Join(err, reader.Close())
		})
		if err != nil {
			opened.failure = err
		}
		return n, err
	}), 0, size)
	return opened
}

func (o *objectStore) upload(ctx context.Context, location string, content *io.SectionReader) error {
	patience := requestPatience + time.Duration(content.Size()/slowestUpload)*time.Second
	return o.request(ctx, location, patience, func(ctx context.Context, bucket *blob.Bucket, key string) error {
		return bucket.Upload(ctx, key, content, &blob.WriterOptions{ContentType: "application/octet-stream", MaxConcurrency: 1})
	})
}

func (o *objectStore) remove(ctx context.Context, location string) error {
	return o.request(ctx, location, requestPatience, func(ctx context.Context, bucket *blob.Bucket, key string) error {
		return bucket.Delete(ctx, key)
	})
}

// probe tests that a folder can be listed.
func (o *objectStore) probe(ctx context.Context, folder string) error {
	return o.request(ctx, folder, requestPatience, func(ctx context.Context, bucket *blob.Bucket, prefix string) error {
		_, _, err := bucket.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: prefix, Delimiter: "/"})
		return err
	})
}

func (o *objectStore) list(ctx context.Context, folder string) (names []string, err error) {
	const pageSize = 1000
	for token := blob.FirstPageToken; err == nil && len(token) > 0; {
		err = o.request(ctx, folder, requestPatience, func(ctx context.Context, bucket *blob.Bucket, prefix string) (err error) {
			var page []*blob.ListObject
			page, token, err = bucket.ListPage(ctx, token, pageSize, &blob.ListOptions{Prefix: prefix, Delimiter: "/"})
			for _, listed := range page {
				names = append(names, strings.TrimPrefix(listed.Key, prefix))
			}
			return err
		})
	}
	return names, err
}
