package iceberg

import (
	"context"
	"errors"
	"iter"
	"slices"

	"millrace/connectors"
	"millrace/internal/row"
)

var errScanStopped = errors.New("the scan's reader stopped")

// Scan implements connectors.Sink. It reads one snapshot from the table's files, and never the index.
func (s *Sink) Scan(ctx context.Context, keys [][]byte) iter.Seq2[connectors.Chunk, error] {
	return s.scan(ctx, keys, func() horizon { return horizon{} })
}

// scan leaves out the rows past a horizon, which it asks for once it has its snapshot.
func (s *Sink) scan(ctx context.Context, keys [][]byte, limit func() horizon) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		err := s.readRows(ctx, keys, limit, func(chunk connectors.Chunk) error {
			if !yield(chunk, nil) {
				return errScanStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errScanStopped) {
			yield(nil, s.classify(err))
		}
	}
}

func (s *Sink) readRows(ctx context.Context, keys [][]byte, limit func() horizon, emit func(connectors.Chunk) error) error {
	current, err := s.load(ctx)
	horizon := limit()
	if err != nil || current == nil {
		return err
	}
	files, err := s.catalog.storage.readFileSet(ctx, current.metadata.CurrentSnapshot(), nil)
	if err != nil {
		return err
	}
	wanted := make(map[string]bool, len(keys))
	for _, key := range keys {
		wanted[string(key)] = true
	}
	var chunk connectors.Chunk
	var arena []byte
	keyOf := s.keyMaker()
	visit := func(_ uint32, packed []byte) error {
		key := keyOf(packed)
		if len(wanted) > 0 && !wanted[string(key)] || horizon.excludes(packed) {
			return nil
		}
		start := len(arena)
		arena = append(arena, key...)
		middle := len(arena)
		if !s.isBag() {
			arena = append(arena, packed...)
		}
		chunk = append(chunk, connectors.Record{Key: arena[start:middle:middle], Value: arena[middle:len(arena):len(arena)], Weight: 1})
		if len(chunk) < batchRows && len(arena) < batchBytes {
			return nil
		}
		full := chunk
		chunk, arena = chunk[:0], arena[:0]
		return emit(full)
	}
	for _, file := range files.data {
		if err := file.readLive(ctx, current.schema.Fields(), visit); err != nil {
			return err
		}
	}
	if len(chunk) == 0 {
		return nil
	}
	return emit(chunk)
}

// keyMaker returns a function that gives a held row's Record.Key, valid until its next call.
func (s *Sink) keyMaker() func(packed []byte) []byte {
	if s.isBag() {
		return func(packed []byte) []byte { return packed }
	}
	if len(s.key) == 0 {
		return func([]byte) []byte { return nil }
	}
	fields := make([][]byte, slices.Max(s.key)+1)
	var key []byte
	return func(packed []byte) []byte {
		row.Split(fields, packed)
		key = key[:0]
		for _, i := range s.key {
			key = row.AppendField(key, fields[i])
		}
		return key
	}
}
