package iceberg

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/avro/ocf"
)

// record is one of a manifest or of a manifest list, as Avro has it. Going by that keeps every field that is not a location or a size.
type record = map[string]any

// sendRecords writes a manifest or a manifest list anew, with each record changed, unless its copy is there.
func (c *Copier) sendRecords(ctx context.Context, location string, change func(record) error) error {
	target := c.relocate(location, metadataFolder)
	if _, present := c.sizeOf(target); present {
		return nil
	}
	file, err := c.source.catalog.storage.open(ctx, location)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	if err := errors.Join(rewriteRecords(&content, file, change), file.Close()); err != nil {
		return fmt.Errorf("%s: %w", location, err)
	}
	return c.put(ctx, target, &content, int64(content.Len()))
}

func rewriteRecords(to io.Writer, from io.Reader, change func(record) error) (err error) {
	reader, err := ocf.NewReader(from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	header := maps.Clone(reader.Metadata())
	maps.DeleteFunc(header, func(key string, _ []byte) bool { return strings.HasPrefix(key, "avro.") })
	writer, err := ocf.NewWriter(to, reader.Schema(), ocf.WithMetadata(header), ocf.WithCodec(ocf.DeflateCodec(flate.BestSpeed)))
	if err != nil {
		return err
	}
	for err == nil {
		var next record
		if err = reader.Decode(&next); err == io.EOF { //nolint:errorlint // A file that ends early wraps it.
			return writer.Close()
		}
		if err == nil {
			err = change(next)
		}
		if err == nil {
			err = writer.Encode(next)
		}
	}
	return errors.Join(err, writer.Close())
}

var errNoLocation = errors.New("a record names no file")

// relocateManifest changes a record of a manifest list.
func (c *Copier) relocateManifest(manifest record) error {
	location, ok := manifest["manifest_path"].(string)
	if !ok {
		return errNoLocation
	}
	location = c.relocate(location, metadataFolder)
	manifest["manifest_path"] = location
	manifest["manifest_length"], _ = c.sizeOf(location)
	return nil
}

// relocateEntry changes a record of a manifest.
func (c *Copier) relocateEntry(entry record) error {
	file, _ := entry["data_file"].(record)
	location, ok := file["file_path"].(string)
	if !ok {
		return errNoLocation
	}
	location = c.relocate(location, dataFolder)
	file["file_path"] = location
	if target, ok := file["referenced_data_file"].(string); ok {
		file["referenced_data_file"] = c.relocate(target, dataFolder)
	}
	if content, _ := file["content"].(int32); content != int32(ice.EntryContentPosDeletes) {
		return nil
	}
	// An entry may tell of a file's removal, and then it was not sent.
	if size, sent := c.sizeOf(location); sent {
		file["file_size_in_bytes"] = size
	}
	file["column_sizes"], file["split_offsets"] = nil, nil
	// Readers skip a delete file by the bounds of its locations. Those of several files no longer hold.
	lower, upper := pathBound(file["lower_bounds"]), pathBound(file["upper_bounds"])
	low, _ := lower["value"].([]byte)
	if high, _ := upper["value"].([]byte); low == nil || !bytes.Equal(low, high) {
		file["lower_bounds"], file["upper_bounds"] = nil, nil
	} else {
		lower["value"] = []byte(c.relocate(string(low), dataFolder))
		upper["value"] = lower["value"]
	}
	return nil
}

// pathBound returns the pair for the column of locations among a position delete file's bounds, or nil.
func pathBound(bounds any) record {
	pairs, _ := bounds.([]any)
	at := slices.IndexFunc(pairs, func(pair any) bool {
		fields, _ := pair.(record)
		return fields["key"] == int32(ice.PositionalDeleteSchema.Field(0).ID)
	})
	if at < 0 {
		return nil
	}
	return pairs[at].(record)
}
