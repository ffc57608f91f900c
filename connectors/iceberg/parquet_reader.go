package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"

	"millrace/internal/row"
)

// rewriteFiles is the remedy for files of another engine that millrace cannot read.
const rewriteFiles = "rewrite the table's data files as plain Parquet with the engine that wrote them, or use another table"

// readParquet visits a file's rows in order, each as a packed row of the given fields, valid only
// during its visit. A field that the file lacks is NULL.
func (s *storage) readParquet(ctx context.Context, stored listedFile, fields []ice.NestedField, visit func(position uint32, packed []byte) error) error {
	return s.readSome(ctx, stored, fields, nil, visit)
}

// readSome is readParquet for the rows at some positions, or all if that is nil. It decodes few pages that have none of them.
func (s *storage) readSome(ctx context.Context, stored listedFile, fields []ice.NestedField, wanted *roaring.Bitmap, visit func(position uint32, packed []byte) error) (err error) {
	location := stored.FilePath()
	source, err := s.openRanged(ctx, stored)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled = true
	thinned, window := &thinnedFile{rangedFile: source}, 1<<10
	if _, isRemote := source.(*object); isRemote {
		// Each column has a buffer.
		window = rangeBytes
		properties.BufferSize = max(min(rangeBytes, 8*rangeBytes/int64(max(len(fields), 1))), properties.BufferSize)
	}
	reader, err := file.NewParquetReader(thinned, file.WithReadProps(properties))
	if err != nil {
		return fmt.Errorf("reading %s: %w", location, err)
	}
	leaves, err := findLeaves(location, reader.MetaData().Schema, fields)
	if err != nil {
		return err
	}
	if wanted == nil {
		wanted = roaring.Flip(roaring.New(), 0, uint64(reader.NumRows()))
	}
	var packed []byte
	var end int64
	columns, positions := make([]fieldReader, len(fields)), wanted.Iterator()
	for g := 0; g < reader.NumRowGroups() && positions.HasNext(); g++ {
		group, next := reader.RowGroup(g), end
		if end += group.NumRows(); int64(positions.PeekNext()) >= end {
			continue
		}
		sparse := wanted.CardinalityInRange(uint64(next), uint64(end))*sparseShare < uint64(group.NumRows())
		thinned.chunks = nil
		for i, leaf := range leaves {
			var kept []page
			if chunk, err := group.MetaData().ColumnChunk(max(leaf, 0)); sparse && leaf >= 0 && err == nil {
				if pages := s.pages.of(source, location, chunk, window); pages != nil {
					kept = thinned.thin(pages, next, wanted)
				}
			}
			if columns[i], err = openColumn(group, leaf, fields[i].Type); err != nil {
				return fmt.Errorf("reading %s: %w", location, err)
			}
			if kept != nil {
				columns[i] = &thinnedColumn{fieldReader: columns[i], kept: kept}
			}
		}
		for positions.HasNext() && int64(positions.PeekNext()) < end {
			position := positions.Next()
			if packed, err = appendRow(packed[:0], columns, int64(position)-next); err != nil {
				return fmt.Errorf("reading %s: %w", location, err)
			}
			if err := visit(position, packed); err != nil {
				return err
			}
			next = int64(position) + 1
		}
	}
	return nil
}

// appendRow appends the row that follows a gap of unwanted ones.
func appendRow(dst []byte, columns []fieldReader, gap int64) (_ []byte, err error) {
	for _, column := range columns {
		if gap > 0 {
			if err = column.skip(gap); err != nil {
				return dst, err
			}
		}
		if dst, err = column.appendNext(dst); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// findLeaves returns each field's column number in a file, or -1.
func findLeaves(location string, schema *pqschema.Schema, fields []ice.NestedField) ([]int, error) {
	byID := map[int]int{}
	for i := range schema.NumColumns() {
		id := int(schema.Column(i).SchemaNode().FieldID())
		if id < 0 {
			return nil, setupError(rewriteFiles, "%s has no Iceberg field ids", location)
		}
		byID[id] = i
	}
	leaves := make([]int, len(fields))
	for i, field := range fields {
		leaf, ok := byID[field.ID]
		if !ok {
			leaves[i] = -1
			continue
		}
		column := schema.Column(leaf)
		stamp, isStamp := column.LogicalType().(pqschema.TimestampLogicalType)
		if isStamp && stamp.TimeUnit() != pqschema.TimeUnitMicros || column.PhysicalType() == parquet.Types.Int96 {
			return nil, setupError(rewriteFiles, "%s does not hold %s in microseconds", location, field.Name)
		}
		leaves[i] = leaf
	}
	return leaves, nil
}

// fieldReader appends a column's values as packed fields, one at a time.
type fieldReader interface {
	appendNext(dst []byte) ([]byte, error)
	skip(rows int64) error
}

type absentColumn struct{}

func (absentColumn) appendNext(dst []byte) ([]byte, error) { return row.AppendNull(dst), nil }
func (absentColumn) skip(int64) error                      { return nil }

// openColumn also takes the narrower and the other encodings that other engines write.
func openColumn(group *file.RowGroupReader, leaf int, t ice.Type) (fieldReader, error) {
	if leaf < 0 {
		return absentColumn{}, nil
	}
	chunk, err := group.Column(leaf)
	if err != nil {
		return nil, err
	}
	_, isDecimal := t.(ice.DecimalType)
	size := int(min(group.NumRows(), batchRows))
	switch chunk := chunk.(type) {
	case *file.BooleanColumnChunkReader:
		return newColumnReader(chunk, size, chunk.ReadBatch, appendBoolean), nil
	case *file.Int32ColumnChunkReader:
		return newColumnReader(chunk, size, chunk.ReadBatch, func(dst []byte, v int32) []byte { return row.AppendInt(dst, int64(v)) }), nil
	case *file.Int64ColumnChunkReader:
		return newColumnReader(chunk, size, chunk.ReadBatch, row.AppendInt), nil
	case *file.Float32ColumnChunkReader:
		return newColumnReader(chunk, size, chunk.ReadBatch, func(dst []byte, v float32) []byte { return row.AppendFloat(dst, float64(v)) }), nil
	case *file.Float64ColumnChunkReader:
		return newColumnReader(chunk, size, chunk.ReadBatch, row.AppendFloat), nil
	case *file.ByteArrayColumnChunkReader:
		if isDecimal {
			return newColumnReader(chunk, size, chunk.ReadBatchInPage, appendUnscaled[parquet.ByteArray]), nil
		}
		return newColumnReader(chunk, size, chunk.ReadBatchInPage, func(dst []byte, v parquet.ByteArray) []byte { return row.AppendBytes(dst, v) }), nil
	case *file.FixedLenByteArrayColumnChunkReader:
		if isDecimal {
			return newColumnReader(chunk, size, chunk.ReadBatchInPage, appendUnscaled[parquet.FixedLenByteArray]), nil
		}
		return newColumnReader(chunk, size, chunk.ReadBatchInPage, func(dst []byte, v parquet.FixedLenByteArray) []byte { return row.AppendBytes(dst, v) }), nil
	}
	return nil, fmt.Errorf("column %s is a Parquet %s, which cannot hold a %s", chunk.Descriptor().Name(), chunk.Type(), t)
}

func appendBoolean(dst []byte, v bool) []byte {
	if v {
		return row.AppendInt(dst, 1)
	}
	return row.AppendInt(dst, 0)
}

// appendUnscaled appends a big-endian two's complement number in the fewest bytes.
func appendUnscaled[T ~[]byte](dst []byte, v T) []byte {
	for len(v) > 1 && v[0] == byte(int8(v[1])>>7) {
		v = v[1:]
	}
	return row.AppendBytes(dst, v)
}

type readBatch[T any] func(size int64, values []T, levels, repetitions []int16) (rows int64, present int, err error)

type columnReader[T any] struct {
	chunk    file.ColumnChunkReader
	read     readBatch[T]
	pack     func(dst []byte, v T) []byte
	optional bool
	values   []T
	levels   []int16
	// rows is the size of the batch, and row and value are the next places in it.
	rows, row, value int
}

func newColumnReader[T any](chunk file.ColumnChunkReader, size int, read readBatch[T], pack func([]byte, T) []byte) *columnReader[T] {
	return &columnReader[T]{
		chunk: chunk, read: read, pack: pack, optional: chunk.Descriptor().MaxDefinitionLevel() > 0,
		values: make([]T, size), levels: make([]int16, size),
	}
}

func (c *columnReader[T]) fill() error {
	rows, _, err := c.read(int64(len(c.values)), c.values, c.levels, nil)
	if err == nil && rows == 0 {
		err = errors.Join(io.ErrUnexpectedEOF, c.chunk.Err())
	}
	c.rows, c.row, c.value = int(rows), 0, 0
	return err
}

func (c *columnReader[T]) skip(rows int64) error {
	for rows > 0 {
		if c.row == c.rows {
			if err := c.fill(); err != nil {
				return err
			}
		}
		step := int(min(rows, int64(c.rows-c.row)))
		if c.value += step; c.optional {
			for _, level := range c.levels[c.row : c.row+step] {
				c.value -= 1 - int(level)
			}
		}
		c.row, rows = c.row+step, rows-int64(step)
	}
	return nil
}

func (c *columnReader[T]) appendNext(dst []byte) ([]byte, error) {
	if c.row == c.rows {
		if err := c.fill(); err != nil {
			return dst, err
		}
	}
	c.row++
	if c.optional && c.levels[c.row-1] == 0 {
		return row.AppendNull(dst), nil
	}
	c.value++
	return c.pack(dst, c.values[c.value-1]), nil
}
