package iceberg

import (
	"bytes"
	"compress/gzip"
	"os"
	"strings"
	"testing"
)

func TestCurrentMetadata(t *testing.T) {
	t.Parallel()
	l, name := newLake(t), TableName{"shop", "items"}
	current := func(name TableName) (string, string) {
		t.Helper()
		location, metadata, err := l.CurrentMetadata(t.Context(), name)
		must(t, err)
		return location, string(metadata)
	}
	location, _ := current(name)
	_, err := os.Stat(l.Warehouse)
	equal(t, "location without a catalog", "", location)
	equal(t, "nothing is created", true, os.IsNotExist(err))

	w := l.claimed(itemLayout())
	w.apply(w.put(1, "a"))
	location, _ = current(TableName{"shop", "other"})
	equal(t, "location of no table", "", location)
	location, metadata := current(name)
	equal(t, "location", l.table().MetadataLocation(), location)
	path, _ := localPath(location)
	file, err := os.ReadFile(path)
	must(t, err)
	equal(t, "metadata", string(file), metadata)

	writePacked := func(content []byte) {
		var packed bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		_, err := packer.Write(content)
		must(t, err)
		must(t, packer.Close())
		must(t, os.WriteFile(path, packed.Bytes(), 0o600))
	}
	writePacked(file)
	_, metadata = current(name)
	equal(t, "packed metadata", string(file), metadata)

	for want, content := range map[string][]byte{"not an Iceberg metadata file": []byte(`{"key": "secret"}`), "over 64 MiB": make([]byte, maxMetadataBytes+1)} {
		writePacked(content)
		if _, got, err := l.CurrentMetadata(t.Context(), name); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %d bytes and %v, want %q", len(got), err, want)
		}
	}
}
