package iceberg

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
)

// page is one of a column chunk. A dictionary has no rows.
type page struct{ offset, bytes, firstRow, rows int64 }

// maxKnownChunks bounds the chunks whose pages are remembered.
const maxKnownChunks = 50_000

// pageLists remembers where the pages of column chunks lie, which few files say in an index.
type pageLists struct {
	mu    sync.Mutex
	known map[chunkID][]page
}

type chunkID struct {
	location string
	offset   int64
}

// of returns nil for a chunk whose headers it cannot follow. That is then read whole.
func (l *pageLists) of(file io.ReaderAt, location string, chunk *metadata.ColumnChunkMetaData, window int) []page {
	id := chunkID{location, chunk.DataPageOffset()}
	if chunk.HasDictionaryPage() && chunk.DictionaryPageOffset() > 0 {
		id.offset = min(id.offset, chunk.DictionaryPageOffset())
	}
	l.mu.Lock()
	pages, known := l.known[id]
	l.mu.Unlock()
	if known {
		return pages
	}
	pages, err := listPages(file, id.offset, id.offset+chunk.TotalCompressedSize(), window)
	if last := len(pages) - 1; err != nil || last < 0 || pages[last].firstRow+pages[last].rows != chunk.NumValues() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known == nil || len(l.known) >= maxKnownChunks {
		l.known = map[chunkID][]page{}
	}
	l.known[id] = pages
	return pages
}

// maxHeaderBytes leaves room for long statistics.
const maxHeaderBytes = 64 << 10

// listPages goes from header to header, and reads at least a window's bytes at a time.
func listPages(file io.ReaderAt, at, end int64, window int) (pages []page, _ error) {
	var ahead []byte
	for row := int64(0); at < end; {
		next, err := readPageHeader(ahead)
		for _, size := range []int{window, max(window, maxHeaderBytes)} {
			if err == nil {
				break
			}
			ahead = make([]byte, min(int64(size), end-at))
			if n, failure := file.ReadAt(ahead, at); n < len(ahead) {
				return nil, failure
			}
			next, err = readPageHeader(ahead)
		}
		if err != nil || next.bytes > end-at {
			return nil, errBadPage
		}
		next.offset, next.firstRow = at, row
		pages, at, row, ahead = append(pages, next), at+next.bytes, row+next.rows, ahead[min(next.bytes, int64(len(ahead))):]
	}
	return pages, nil
}

var errBadPage = errors.New("a page's header cannot be read")

// The ids of the fields of Parquet's PageHeader, and of the one that its headers of data pages start with.
const (
	compressedSizeField = 3
	dataPageField       = 5
	dataPageV2Field     = 8
	valueCountField     = 1
)

// readPageHeader returns the bytes of a page, with its header, and its rows.
func readPageHeader(encoded []byte) (p page, _ error) {
	ctx, rest := context.Background(), &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(encoded)}
	in := thrift.NewTCompactProtocolConf(rest, &thrift.TConfiguration{MaxMessageSize: maxHeaderBytes})
	var readStruct func(number int16, into *int64, outermost bool) error
	readStruct = func(number int16, into *int64, outermost bool) error {
		_, err := in.ReadStructBegin(ctx)
		for err == nil {
			_, kind, id, failure := in.ReadFieldBegin(ctx)
			switch err = failure; {
			case err != nil:
			case kind == thrift.STOP:
				return in.ReadStructEnd(ctx)
			case id == number && kind == thrift.I32:
				var value int32
				value, err = in.ReadI32(ctx)
				*into = int64(value)
			case outermost && kind == thrift.STRUCT && (id == dataPageField || id == dataPageV2Field):
				err = readStruct(valueCountField, &p.rows, false)
			default:
				err = in.Skip(ctx, kind)
			}
		}
		return err
	}
	if readStruct(compressedSizeField, &p.bytes, true) != nil || p.bytes < 0 || p.rows < 0 {
		return p, errBadPage
	}
	p.bytes += int64(len(encoded) - rest.Len())
	return p, nil
}
