package iceberg

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

const (
	// A batch is the rows handed to the Parquet library, or taken from it, at one time.
	batchRows  = 1024
	batchBytes = 256 << 10
	pageBytes  = 256 << 10
	// maxStatisticBytes is the longest value that a column with statistics may hold. The library
	// would leave a longer maximum out, and filtered scans would then skip rows.
	maxStatisticBytes = 4096
)

// parquetWriter writes packed rows to one file.
type parquetWriter struct {
	out *output
	// schema has the columns' names as the file spells them.
	schema  *ice.Schema
	writer  *file.Writer
	group   file.BufferedRowGroupWriter
	vectors []vector
	// batch holds the rows that the vectors point into.
	batch                  []byte
	batched                int
	rows                   int64
	groupBytes, groupLimit int64
	// groupRows counts the open row group's, and hasBloom says that they are bounded.
	groupRows int
	hasBloom  bool
	order     int
}

// vector is one column of a batch. Only the slice of its physical type is used.
type vector struct {
	name     string
	physical parquet.Type
	required bool
	width    int
	levels   []int16
	int32s   []int32
	int64s   []int64
	doubles  []float64
	strings  []parquet.ByteArray
	fixed    []parquet.FixedLenByteArray
	// widened holds the bytes of fixed.
	widened []byte
}

// parquetOptions name columns by their field ids.
type parquetOptions struct {
	// noStatistics has the columns that may hold values of any length.
	noStatistics map[int]bool
	bloom        []int
	// order is the id of the sort order that the rows come in.
	order      int
	groupLimit int64
}

func newParquetWriter(out *output, schema *ice.Schema, chosen parquetOptions) (*parquetWriter, error) {
	schema, err := fileSchema(schema)
	if err != nil {
		return nil, err
	}
	w := &parquetWriter{out: out, schema: schema, groupLimit: chosen.groupLimit, hasBloom: len(chosen.bloom) > 0, order: chosen.order}
	options := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1),
		parquet.WithDataPageSize(pageBytes), parquet.WithMaxStatsSize(maxStatisticBytes),
		// The library's dictionary allocates for every value, and zstd alone packs nearly as well.
		parquet.WithDictionaryDefault(false),
	}
	var nodes pqschema.FieldList
	for _, field := range schema.Fields() {
		physical, logical, width := parquetType(field.Type)
		repetition := parquet.Repetitions.Optional
		if field.Required {
			repetition = parquet.Repetitions.Required
		}
		node, err := pqschema.NewPrimitiveNodeLogical(field.Name, repetition, logical, physical, width, int32(field.ID))
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
		w.vectors = append(w.vectors, vector{name: field.Name, physical: physical, required: field.Required, width: width})
		if chosen.noStatistics[field.ID] {
			options = append(options, parquet.WithStatsFor(field.Name, false))
		}
		if slices.Contains(chosen.bloom, field.ID) {
			options = append(options, bloomOptions(field.Name)...)
		}
	}
	root, err := pqschema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	w.writer, err = file.NewParquetWriterWithError(out, root, file.WithWriterProps(parquet.NewWriterProperties(options...)))
	return w, err
}

// fileSchema spells names as Iceberg's other writers do, since Parquet libraries take a dot for a
// path. Readers go by field id, so two names that come out the same may be told apart in any way.
func fileSchema(schema *ice.Schema) (*ice.Schema, error) {
	fields, taken := slices.Clone(schema.Fields()), map[string]bool{}
	for i, field := range fields {
		alone, err := ice.SanitizeColumnNames(ice.NewSchema(0, field))
		if err != nil {
			return nil, err
		}
		name := alone.Field(0).Name
		for taken[name] {
			name += "_"
		}
		fields[i].Name, taken[name] = name, true
	}
	return ice.NewSchema(schema.ID, fields...), nil
}

// parquetType follows the Parquet appendix of Iceberg's specification.
func parquetType(t ice.Type) (physical parquet.Type, logical pqschema.LogicalType, width int) {
	switch t := t.(type) {
	case ice.Int64Type:
		return parquet.Types.Int64, pqschema.NoLogicalType{}, -1
	case ice.Float64Type:
		return parquet.Types.Double, pqschema.NoLogicalType{}, -1
	case ice.DateType:
		return parquet.Types.Int32, pqschema.DateLogicalType{}, -1
	case ice.TimestampType:
		return parquet.Types.Int64, pqschema.NewTimestampLogicalType(false, pqschema.TimeUnitMicros), -1
	case ice.TimestampTzType:
		return parquet.Types.Int64, pqschema.NewTimestampLogicalType(true, pqschema.TimeUnitMicros), -1
	case ice.StringType:
		return parquet.Types.ByteArray, pqschema.StringLogicalType{}, -1
	case ice.DecimalType:
		logical = pqschema.NewDecimalLogicalType(int32(t.Precision()), int32(t.Scale()))
		switch {
		case t.Precision() <= 9:
			return parquet.Types.Int32, logical, -1
		case t.Precision() <= 18:
			return parquet.Types.Int64, logical, -1
		}
		return parquet.Types.FixedLenByteArray, logical, int(pqarrow.DecimalSize(int32(t.Precision())))
	}
	return parquet.Types.ByteArray, pqschema.NoLogicalType{}, -1
}

// write adds a row, and keeps no reference to it.
func (w *parquetWriter) write(packed []byte) error {
	// A large row is flushed at once, and so needs no copy.
	rest, isLarge := packed, len(packed) >= batchBytes
	if start := len(w.batch); !isLarge {
		w.batch = append(w.batch, packed...)
		rest = w.batch[start:]
	}
	w.groupBytes += int64(len(packed))
	for i := range w.vectors {
		var field []byte
		field, rest = row.Next(rest)
		if field == nil && w.vectors[i].required {
			return fmt.Errorf("column %s is required, and a row has NULL", w.vectors[i].name)
		}
		w.vectors[i].add(field)
	}
	w.rows++
	if w.batched++; isLarge || w.batched == batchRows || len(w.batch) >= batchBytes {
		return w.flush()
	}
	return nil
}

func (v *vector) add(field []byte) {
	if field == nil {
		v.levels = append(v.levels, 0)
		return
	}
	if !v.required {
		v.levels = append(v.levels, 1)
	}
	switch v.physical {
	case parquet.Types.Int32:
		v.int32s = append(v.int32s, int32(row.Int64(field)))
	case parquet.Types.Int64:
		v.int64s = append(v.int64s, row.Int64(field))
	case parquet.Types.Double:
		v.doubles = append(v.doubles, row.Float64(field))
	case parquet.Types.ByteArray:
		v.strings = append(v.strings, field)
	default:
		start, sign := len(v.widened), byte(int8(field[0])>>7)
		for range v.width - len(field) {
			v.widened = append(v.widened, sign)
		}
		v.widened = append(v.widened, field...)
		v.fixed = append(v.fixed, slices.Clip(v.widened[start:]))
	}
}

func (v *vector) flush(to file.ColumnChunkWriter) (err error) {
	switch to := to.(type) {
	case *file.Int32ColumnChunkWriter:
		_, err = to.WriteBatch(v.int32s, v.levels, nil)
	case *file.Int64ColumnChunkWriter:
		_, err = to.WriteBatch(v.int64s, v.levels, nil)
	case *file.Float64ColumnChunkWriter:
		_, err = to.WriteBatch(v.doubles, v.levels, nil)
	case *file.ByteArrayColumnChunkWriter:
		_, err = to.WriteBatch(v.strings, v.levels, nil)
	case *file.FixedLenByteArrayColumnChunkWriter:
		_, err = to.WriteBatch(v.fixed, v.levels, nil)
	}
	v.levels, v.int32s, v.int64s, v.doubles = v.levels[:0], v.int32s[:0], v.int64s[:0], v.doubles[:0]
	v.strings, v.fixed, v.widened = v.strings[:0], v.fixed[:0], v.widened[:0]
	return err
}

func (w *parquetWriter) flush() (err error) {
	if w.batched == 0 {
		return nil
	}
	if w.group == nil {
		if w.group, err = w.writer.AppendBufferedRowGroupChecked(); err != nil {
			return err
		}
	}
	for i := range w.vectors {
		to, err := w.group.Column(i)
		if err == nil {
			err = w.vectors[i].flush(to)
		}
		if err != nil {
			return err
		}
	}
	w.groupRows += w.batched
	w.batch, w.batched = w.batch[:0], 0
	if w.groupBytes >= w.groupLimit || w.hasBloom && w.groupRows >= bloomRows {
		err = w.group.Close()
		w.group, w.groupBytes, w.groupRows = nil, 0, 0
	}
	return err
}

// finish ends the file and describes it for a manifest. Given a target, it is that data file's deletes.
func (w *parquetWriter) finish(ctx context.Context, spec ice.PartitionSpec, partition map[int]any, target *string) (ice.DataFile, error) {
	if err := w.flush(); err != nil {
		return nil, err
	}
	if err := w.writer.Close(); err != nil {
		return nil, err
	}
	if err := w.out.finish(ctx); err != nil {
		return nil, err
	}
	footer, err := w.writer.FileMetadata()
	if err != nil {
		return nil, err
	}
	content := ice.EntryContentData
	if target != nil {
		content = ice.EntryContentPosDeletes
	}
	return table.DataFileFromMetadata(table.DataFileArgs{
		Schema: w.schema, Spec: spec, PartitionValues: partition, Format: ice.ParquetFile, Metadata: footer, FormatVersion: 2,
		FilePath: w.out.location, FileSize: w.out.size, Content: content, ReferencedDataFile: target, SortOrderID: w.order,
	})
}
