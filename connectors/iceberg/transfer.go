package iceberg

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"gocloud.dev/blob"
	"golang.org/x/time/rate"
)

// partPrefix starts the name of a local file until it is whole.
const partPrefix = ".part-"

// newLimiter lets a tenth of a second's bytes through at once.
func newLimiter(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond == 0 {
		return rate.NewLimiter(rate.Inf, 4*rangeBytes)
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/10, 1), 4*rangeBytes)))
}

// pace waits for as long as the limit asks of so many bytes.
func (s *storage) pace(ctx context.Context, bytes int) error {
	for s.limiter != nil && bytes > 0 {
		step := min(bytes, s.limiter.Burst())
		if err := s.limiter.WaitN(ctx, step); err != nil {
			return err
		}
		s.paced.Add(int64(step))
		bytes -= step
	}
	return nil
}

// pacedFile is a local file that is read under the limit.
type pacedFile struct {
	iceio.File
	wait func(bytes int) error
}

func (f pacedFile) paced(n int, err error) (int, error) {
	if cancelled := f.wait(n); cancelled != nil {
		return 0, cancelled
	}
	return n, err
}

func (f pacedFile) Read(p []byte) (int, error) { return f.paced(f.File.Read(p)) }

func (f pacedFile) ReadAt(p []byte, offset int64) (int, error) {
	return f.paced(f.File.ReadAt(p, offset))
}

// put stores a file durably, in place of any of its name. No one sees a part of it.
func (s *storage) put(ctx context.Context, location string, content io.Reader, size int64) error {
	// Hiding the reader's other methods keeps the size of its reads.
	content = struct{ io.Reader }{content}
	if isObject(location) {
		slowest := float64(slowestUpload)
		if s.limiter != nil {
			slowest = min(slowest, float64(s.limiter.Limit())/(2*transfers))
		}
		patience := requestPatience + time.Duration(float64(size)/slowest)*time.Second
		return s.objects.request(ctx, location, patience, func(ctx context.Context, bucket *blob.Bucket, key string) error {
			// S3 takes 10,000 parts, of at least 5 MiB.
			return bucket.Upload(ctx, key, content, &blob.WriterOptions{ContentType: "application/octet-stream", MaxConcurrency: 1, BufferSize: int(max(5<<20, size/9000))})
		})
	}
	path, _ := localPath(location)
	folder := filepath.Dir(path)
	if err := makeFolder(folder); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, partPrefix+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	return syncFolder(folder)
}
