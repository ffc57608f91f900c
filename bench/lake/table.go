package main

import (
	"context"
	"encoding/json"
	"io/fs"
	"iter"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/workers/reconcile"
)

// sinkMemory is what `millrace run` gives a topology's only Iceberg sink.
const sinkMemory = 64 << 20

// table is a sink with the product's defaults, and a bloom filter on the order number.
type table struct {
	config iceberg.Config
	layout connectors.Layout
	sink   *iceberg.Sink
	at     connectors.Cursor
}

func openTable(ctx context.Context, s settings, dir, name string) (_ *table, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	t := &table{
		config: iceberg.Config{
			Connection: iceberg.Connection{URL: "sqlite:" + filepath.Join(dir, "catalog.db"), Warehouse: dir},
			Table:      "shop." + name, KeepSnapshots: 7 * 24 * time.Hour, CacheDir: filepath.Join(dir, "state", name), Memory: sinkMemory,
		},
		layout: connectors.Layout{Owner: "bench/" + name, Columns: orderColumns, Key: []int{0}, Comparable: true, Zone: time.UTC},
	}
	number, err := iceberg.ParseBloom("number", orderColumns, nil)
	if t.config.Bloom = []int{number}; err == nil && s.partition != "" {
		var term iceberg.Partition
		term, err = iceberg.ParsePartition(s.partition, orderColumns, nil)
		t.config.PartitionBy = []iceberg.Partition{term}
	}
	if err == nil {
		t.sink, err = iceberg.Open(t.config, t.layout)
	}
	if err == nil {
		t.at, err = t.sink.Claim(ctx, 1)
	}
	return t, err
}

func (t *table) commit(ctx context.Context, book *orders, ids iter.Seq[int]) error {
	encoder, from := reconcile.NewEncoder(t.sink, t.layout), t.at
	t.at = connectors.Cursor{History: "bench", Plan: "bench", Epoch: from.Epoch + 1, Through: time.Now()}
	var packed []byte
	return t.sink.Apply(ctx, encoder.Stream(func() error {
		for id := range ids {
			packed = book.appendRow(packed[:0], id)
			if err := encoder.Row(packed, 1); err != nil {
				return err
			}
		}
		return nil
	}), from, t.at)
}

func (t *table) load(ctx context.Context, book *orders) error {
	err := t.commit(ctx, book, func(yield func(int) bool) {
		for id := 0; id < len(book.revisions) && yield(id); id++ {
		}
	})
	if err != nil {
		return err
	}
	return t.sink.Settle(ctx)
}

// stored is a table as its current metadata file has it.
type stored struct {
	Folder, Metadata string

	dataFiles, deleteFiles, rows, deletes, bytes int64
	// metadataBytes is the current file's size, and folderBytes that of all the metadata that is kept.
	metadataBytes, folderBytes int64
}

func (t *table) describe(ctx context.Context) (s stored, _ error) {
	location, content, err := t.config.CurrentMetadata(ctx, iceberg.ParseTableName(t.config.Table))
	var metadata struct {
		Snapshots []struct{ Summary map[string]string }
	}
	if err == nil {
		err = json.Unmarshal(content, &metadata)
	}
	if err != nil {
		return s, err
	}
	s.Folder, s.Metadata, s.metadataBytes = iceberg.Folder(t.config.Warehouse, t.config.Table), strings.TrimPrefix(location, "file://"), int64(len(content))
	summary := metadata.Snapshots[len(metadata.Snapshots)-1].Summary
	for name, total := range map[string]*int64{"data-files": &s.dataFiles, "delete-files": &s.deleteFiles, "records": &s.rows, "position-deletes": &s.deletes, "files-size": &s.bytes} {
		if *total, err = strconv.ParseInt(summary["total-"+name], 10, 64); err != nil {
			return s, err
		}
	}
	err = filepath.WalkDir(filepath.Join(s.Folder, "metadata"), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			s.folderBytes += info.Size()
		}
		return err
	})
	return s, err
}
