package iceberg

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

// A commit deletes a few rows here and there, and a row group has many pages. The Parquet library reads a chunk's
// pages in turn, so it is shown a file in which those with wanted rows come first. It is never asked for the rest.

// sparseShare is how many times more rows than are wanted a row group must have, for this to be worth it.
const sparseShare = 16

// thinnedFile shows some column chunks with their pages in another order.
type thinnedFile struct {
	rangedFile
	chunks []thinnedChunk
}

type thinnedChunk struct {
	start, end int64
	// runs has its bytes as they are shown, each run being some pages that are neighbours.
	runs []page
}

// thin reorders a chunk of the row group that starts at a position. It returns the data pages that now come first.
func (f *thinnedFile) thin(pages []page, groupStart int64, wanted *roaring.Bitmap) (kept []page) {
	var first, rest []page
	for _, p := range pages {
		from := uint64(groupStart + p.firstRow)
		switch {
		case p.rows == 0:
			first = append(first, p)
		case wanted.IntersectsWithInterval(from, from+uint64(p.rows)):
			first, kept = append(first, p), append(kept, p)
		default:
			rest = append(rest, p)
		}
	}
	last := pages[len(pages)-1]
	chunk := thinnedChunk{start: pages[0].offset, end: last.offset + last.bytes}
	for _, p := range slices.Concat(first, rest) {
		if n := len(chunk.runs) - 1; n >= 0 && chunk.runs[n].offset+chunk.runs[n].bytes == p.offset {
			chunk.runs[n].bytes += p.bytes
		} else {
			chunk.runs = append(chunk.runs, p)
		}
	}
	f.chunks = append(f.chunks, chunk)
	return kept
}

// ReadAt relies on no read of a chunk going past its end.
func (f *thinnedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	at := slices.IndexFunc(f.chunks, func(c thinnedChunk) bool { return c.start <= offset && offset+int64(len(p)) <= c.end })
	if at < 0 {
		return f.rangedFile.ReadAt(p, offset)
	}
	offset -= f.chunks[at].start
	for _, run := range f.chunks[at].runs {
		if offset >= run.bytes {
			offset -= run.bytes
			continue
		}
		part := p[n:min(int64(len(p)), int64(n)+run.bytes-offset)]
		read, err := f.rangedFile.ReadAt(part, run.offset+offset)
		if n, offset = n+read, 0; read < len(part) || n == len(p) {
			return n, err
		}
	}
	return n, nil
}

// thinnedColumn counts gaps in the rows of the file, and skips only those of the pages that were kept.
type thinnedColumn struct {
	fieldReader
	// kept has the pages that it has not come past, and next is the row of the group that is due.
	kept []page
	next int64
}

func (c *thinnedColumn) skip(rows int64) error {
	target, shown := c.next+rows, int64(0)
	for len(c.kept) > 0 {
		from, to := max(c.next, c.kept[0].firstRow), c.kept[0].firstRow+c.kept[0].rows
		if shown += max(min(to, target)-from, 0); target < to {
			break
		}
		c.kept = c.kept[1:]
	}
	c.next = target
	return c.fieldReader.skip(shown)
}

func (c *thinnedColumn) appendNext(dst []byte) ([]byte, error) {
	c.next++
	return c.fieldReader.appendNext(dst)
}
