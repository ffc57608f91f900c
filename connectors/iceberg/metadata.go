package iceberg

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const maxMetadataBytes = 64 << 20

// CurrentMetadata returns the location of a table's current metadata file, and its JSON.
// The location is empty if there is no such table. Nothing is created.
func (c Connection) CurrentMetadata(ctx context.Context, name TableName) (location string, metadata []byte, _ error) {
	opened, err := c.open(name)
	if err != nil {
		return "", nil, err
	}
	if err = opened.locate(ctx); err == nil {
		location, metadata, err = opened.loadJSON(ctx)
	}
	return location, metadata, opened.classify(errors.Join(err, opened.close()))
}

func (s *storage) readMetadataFile(ctx context.Context, location string) ([]byte, error) {
	file, err := s.open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := readBounded(file)
	if err == nil && bytes.HasPrefix(content, []byte{0x1f, 0x8b}) {
		var packed io.Reader
		if packed, err = gzip.NewReader(bytes.NewReader(content)); err == nil {
			content, err = readBounded(packed)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	// The content goes to readers, so a catalog's row must not make it any other file's.
	var head struct {
		Version int `json:"format-version"`
	}
	if json.Unmarshal(content, &head) != nil || head.Version == 0 {
		return nil, setupError("restore the file, or drop the table", "%s is not an Iceberg metadata file", location)
	}
	return content, nil
}

func readBounded(r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxMetadataBytes+1))
	if len(content) > maxMetadataBytes {
		return nil, setupError("expire some of the table's snapshots", "the metadata is over %d MiB", maxMetadataBytes>>20)
	}
	return content, err
}
