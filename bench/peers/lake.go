package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"millrace/bench/internal/tally"
)

// lakeOutput is the folder of an Iceberg table.
type lakeOutput string

func (lakeOutput) close() {}

// eachFile passes over what cannot be read, since files come and go.
func eachFile(folder string, visit func(path string, info fs.FileInfo)) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				visit(path, info)
			}
		}
		return nil
	})
}

func folderBytes(folder string) (size uint64) {
	eachFile(folder, func(_ string, info fs.FileInfo) { size += uint64(info.Size()) })
	return size
}

func (l lakeOutput) lastCommit() (path string, at time.Time) {
	eachFile(filepath.Join(string(l), "metadata"), func(found string, info fs.FileInfo) {
		if strings.HasSuffix(found, ".metadata.json") && info.ModTime().After(at) {
			path, at = found, info.ModTime()
		}
	})
	return path, at
}

func (l lakeOutput) orders(context.Context) (rows int, _ error) {
	var table struct {
		Snapshots []struct{ Summary map[string]string }
	}
	path, _ := l.lastCommit()
	// It may be half written.
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &table) != nil {
		return 0, nil
	}
	for _, snapshot := range table.Snapshots {
		total, _ := strconv.Atoi(snapshot.Summary["total-records"])
		rows = max(rows, total)
	}
	return rows, nil
}

// holds looks for a file that has the last marker, and was finished before the last commit.
func (l lakeOutput) holds(_ context.Context, markers []int) (found bool, _ error) {
	_, committed := l.lastCommit()
	eachFile(filepath.Join(string(l), "data"), func(path string, info fs.FileInfo) {
		age := committed.Sub(info.ModTime())
		found = found || age >= 0 && age < time.Minute && highestID(path) >= int64(markers[len(markers)-1])
	})
	return found, nil
}

func highestID(path string) (highest int64) {
	reader, err := file.OpenParquetFile(path, false)
	if err != nil {
		return 0
	}
	defer reader.Close()
	for i := range reader.NumRowGroups() {
		if chunk, err := reader.MetaData().RowGroup(i).ColumnChunk(0); err == nil {
			statistics, _ := chunk.Statistics()
			if ids, ok := statistics.(*metadata.Int64Statistics); ok {
				highest = max(highest, ids.Max())
			}
		}
	}
	return highest
}

func (l lakeOutput) received(context.Context) (uint64, error) { return folderBytes(string(l)), nil }

func (l lakeOutput) rows(ctx context.Context) (tally.Tally, error) {
	return tally.FromLake(ctx, string(l))
}

// column is one of a bare file. Times and decimals are numbers there too.
type column struct {
	numbers []int64
	texts   []parquet.ByteArray
}

func (c *column) add(value string) {
	if at, err := time.Parse(time.DateTime, value); err == nil {
		c.numbers = append(c.numbers, at.UnixMicro())
	} else if number, err := strconv.ParseFloat(value, 64); err == nil && len(value) < 20 {
		c.numbers = append(c.numbers, int64(number*100))
	} else {
		c.texts = append(c.texts, parquet.ByteArray(value))
	}
}

// bare writes one Parquet file of the added rows, compressed as millrace's are.
func (l lakeOutput) bare(_, added []tally.Row) (func(context.Context) error, error) {
	first := added[0].Fields()
	columns := make([]column, len(first))
	for _, row := range added {
		for i, field := range row.Fields() {
			columns[i].add(field.Value)
		}
	}
	var nodes schema.FieldList
	for i, c := range columns {
		node := schema.NewInt64Node(first[i].Name, parquet.Repetitions.Required, -1)
		if c.texts != nil {
			node = schema.NewByteArrayNode(first[i].Name, parquet.Repetitions.Required, -1)
		}
		nodes = append(nodes, node)
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	return func(context.Context) error { return l.writeBare(root, columns) }, errors.Join(err, os.MkdirAll(string(l), 0o700))
}

func (l lakeOutput) writeBare(root *schema.GroupNode, columns []column) error {
	out, err := os.CreateTemp(string(l), "*.parquet")
	if err != nil {
		return err
	}
	writer := file.NewParquetWriter(out, root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(1), parquet.WithDictionaryDefault(false))))
	group, err := writer.AppendRowGroupChecked()
	for i := 0; i < len(columns) && err == nil; i++ {
		var next file.ColumnChunkWriter
		next, err = group.NextColumn()
		switch next := next.(type) {
		case *file.Int64ColumnChunkWriter:
			_, err = next.WriteBatch(columns[i].numbers, nil, nil)
		case *file.ByteArrayColumnChunkWriter:
			_, err = next.WriteBatch(columns[i].texts, nil, nil)
		}
	}
	return errors.Join(err, writer.Close())
}
