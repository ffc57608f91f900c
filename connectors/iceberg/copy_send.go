package iceberg

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"millrace/internal/killpoint"
	"millrace/internal/row"
)

// transfers is how many files are sent at once.
const transfers = 4

// losses has, by its location, the error of each file that is gone or that names one which is.
type losses struct{ sync.Map }

func (l *losses) of(location string) error {
	failure, _ := l.Load(location)
	err, _ := failure.(error)
	return err
}

// sendSnapshots sends the snapshots' files, then the manifests that name those, and then the lists of these.
func (c *Copier) sendSnapshots(ctx context.Context, snapshots []*table.Snapshot, lost *losses) error {
	some := c.contents.only(snapshots)
	err := sendEach(ctx, some.known, lost, func(ctx context.Context, _ string, file *cargo) error {
		if c.has(file) {
			return nil
		}
		return c.send(ctx, file)
	})
	if err != nil {
		return err
	}
	err = sendEach(ctx, some.files, lost, func(ctx context.Context, manifest string, files []*cargo) error {
		for _, file := range files {
			if err := lost.of(file.location); err != nil {
				return err
			}
		}
		return c.sendRecords(ctx, manifest, c.relocateEntry)
	})
	if err != nil {
		return err
	}
	return sendEach(ctx, some.manifests, lost, func(ctx context.Context, list string, manifests []string) error {
		for _, manifest := range manifests {
			if err := lost.of(manifest); err != nil {
				return err
			}
		}
		return c.sendRecords(ctx, list, c.relocateManifest)
	})
}

// sendEach goes on past a file that is gone, whose snapshots may just have expired.
func sendEach[T any](ctx context.Context, files map[string]T, lost *losses, send func(context.Context, string, T) error) error {
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for location, file := range files {
		if sending.Err() != nil {
			break
		}
		group.Go(func() error {
			err := send(sending, location, file)
			if errors.Is(err, fs.ErrNotExist) {
				lost.Store(location, err)
				return nil
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (c *Copier) send(ctx context.Context, file *cargo) (err error) {
	var read int64
	advance := func(n int64) {
		read += n
		c.note(func(p *CopyProgress) { p.BytesDone, p.SentBytes = p.BytesDone+n, p.SentBytes+n })
	}
	if file.positions {
		if err = c.sendPositions(ctx, file); err == nil {
			advance(file.size)
		}
	} else {
		err = c.sendWhole(ctx, file, advance)
	}
	if err != nil {
		c.note(func(p *CopyProgress) { p.BytesDone -= read })
		return err
	}
	c.note(func(p *CopyProgress) { p.FilesDone, p.SentFiles = p.FilesDone+1, p.SentFiles+1 })
	killpoint.Reach("after-copied-file")
	return nil
}

func (c *Copier) sendWhole(ctx context.Context, file *cargo, advance func(int64)) error {
	opened, err := c.source.catalog.storage.openRanged(ctx, file)
	if err != nil {
		return err
	}
	// The failure to read is told apart here, since an upload would pass it on as its own.
	var failure error
	content := io.NewSectionReader(readerAt(func(p []byte, offset int64) (int, error) {
		n, err := opened.ReadAt(p, offset)
		if advance(int64(n)); n < len(p) {
			if failure = err; errors.Is(err, io.EOF) {
				failure = setupError("restore the file, or expire its snapshots", "%s is shorter than the %d bytes that its manifest says", file.location, file.size)
			}
			return n, failure
		}
		return n, nil
	}), 0, file.size)
	piece := int(min(file.size+1, 4*rangeBytes, max(int64(c.limiter.Burst()), 32<<10)))
	err = c.put(ctx, c.relocate(file.location, dataFolder), bufio.NewReaderSize(content, piece), file.size)
	if _ = opened.Close(); failure != nil {
		return failure
	}
	return err
}

// sendPositions writes a position delete file anew, with the locations of the data files' copies, in order of those.
func (c *Copier) sendPositions(ctx context.Context, file *cargo) error {
	positions := map[string][]int64{}
	var last, target string
	err := c.source.catalog.storage.readParquet(ctx, file, ice.PositionalDeleteSchema.Fields(), func(_ uint32, packed []byte) error {
		location, rest := row.Next(packed)
		position, _ := row.Next(rest)
		if location == nil || position == nil {
			return fmt.Errorf("%s has a delete without a file or a position", file.location)
		}
		if string(location) != last {
			last, target = string(location), c.relocate(string(location), dataFolder)
		}
		positions[target] = append(positions[target], row.Int64(position))
		return nil
	})
	if err != nil {
		return err
	}
	var content bytes.Buffer
	out := &output{buffer: bufio.NewWriter(&content)}
	writer, err := newParquetWriter(out, ice.PositionalDeleteSchema, parquetOptions{groupLimit: 64 << 20})
	if err != nil {
		return err
	}
	for _, target := range slices.Sorted(maps.Keys(positions)) {
		packed := row.AppendBytes(nil, []byte(target))
		for _, position := range slices.Sorted(slices.Values(positions[target])) {
			if err := writer.write(row.AppendInt(packed, position)); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(writer.flush(), writer.writer.Close(), out.buffer.Flush()); err != nil {
		return err
	}
	return c.put(ctx, c.relocate(file.location, dataFolder), &content, int64(content.Len()))
}

// put stores a file in the copy's folder.
func (c *Copier) put(ctx context.Context, location string, content io.Reader, size int64) error {
	if err := c.to.storage.put(ctx, location, content, size); err != nil {
		return c.atDestination(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.present[location] = size
	return nil
}
