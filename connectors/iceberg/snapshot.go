package iceberg

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// writeSnapshot writes a change's manifests, and returns its snapshot and that snapshot's files.
// It points mark at the snapshot.
func (c *change) writeSnapshot(ctx context.Context, mark *checkpoint) (*table.Snapshot, *fileSet, error) {
	schemaID := c.schema.ID
	snapshot := &table.Snapshot{
		SnapshotID:     1 + rand.Int64N(math.MaxInt64),
		SequenceNumber: c.base.metadata.LastSequenceNumber() + 1,
		SchemaID:       &schemaID,
	}
	if parent := c.base.head(); parent != 0 {
		snapshot.ParentSnapshotID = &parent
	}
	mark.Snapshot, mark.Sequence = snapshot.SnapshotID, snapshot.SequenceNumber
	summary, err := mark.properties()
	if err != nil {
		return nil, nil, err
	}

	var kept, added, removed []entry
	for _, e := range c.files.entries {
		if c.removed[e.DataFile().FilePath()] {
			removed = append(removed, e)
		} else {
			kept = append(kept, e)
		}
	}
	for _, file := range c.added {
		added = append(added, entry{ice.NewManifestEntry(ice.EntryStatusADDED, &snapshot.SnapshotID, &snapshot.SequenceNumber, &snapshot.SequenceNumber, file), partitionOf(file)})
	}
	maps.Copy(summary, summarize(kept, added, removed))
	snapshot.Summary = &table.Summary{Operation: c.operation, Properties: summary}

	manifests, err := c.writeManifests(ctx, snapshot.SnapshotID, added, removed)
	if err != nil {
		return nil, nil, err
	}
	listed := make([]ice.ManifestFile, len(manifests))
	for i, m := range manifests {
		listed[i] = m.ManifestFile
	}
	list, err := c.createNamed(metadataFolder, fmt.Sprintf("snap-%d-1-%s.avro", snapshot.SnapshotID, c.stamp))
	if err != nil {
		return nil, nil, err
	}
	snapshot.ManifestList = list.location
	if err := ice.WriteManifestList(2, list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, listed); err != nil {
		return nil, nil, err
	}
	if err := list.finish(ctx); err != nil {
		return nil, nil, err
	}
	// The list is read back for the sequence numbers that writing it gave the manifests.
	files, err := c.sink.catalog.storage.readFileSet(ctx, snapshot, &fileSet{manifests: manifests})
	return snapshot, files, err
}

// manifestKind is what the files of one manifest share.
type manifestKind struct {
	content ice.ManifestContent
	spec    int32
}

func (e entry) kind() manifestKind {
	if e.DataFile().ContentType() == ice.EntryContentData {
		return manifestKind{ice.ManifestContentData, e.DataFile().SpecID()}
	}
	return manifestKind{ice.ManifestContentDeletes, e.DataFile().SpecID()}
}

// writeManifests returns a snapshot's manifests. Of a kind that changes, it rewrites those that
// lose a file or are not full, oldest file first. So the files of finished partitions settle in
// full manifests, and a commit's cost does not grow with the table.
func (c *change) writeManifests(ctx context.Context, snapshotID int64, added, removed []entry) (manifests []manifest, _ error) {
	var kinds []manifestKind
	for _, e := range slices.Concat(added, removed) {
		if !slices.Contains(kinds, e.kind()) {
			kinds = append(kinds, e.kind())
		}
	}
	full := c.sink.limits.manifestFiles
	isRemoved := func(e entry) bool { return c.removed[e.DataFile().FilePath()] }
	var moving []entry
	for _, m := range c.files.manifests {
		switch {
		case len(m.entries) == 0:
		case slices.Contains(kinds, m.entries[0].kind()) && (len(m.entries) < full || slices.ContainsFunc(m.entries, isRemoved)):
			moving = append(moving, slices.DeleteFunc(slices.Clone(m.entries), isRemoved)...)
		default:
			manifests = append(manifests, m)
		}
	}
	slices.SortStableFunc(moving, oldestFirst)
	moving = append(moving, added...)
	for _, kind := range kinds {
		if slices.Contains(c.retired, int(kind.spec)) {
			// No manifest may name that spec, even to list its files as deleted.
			continue
		}
		live, gone := only(kind, moving), only(kind, removed)
		for len(live)+len(gone) > 0 {
			part := live[:min(len(live), full)]
			written, err := c.writeManifest(ctx, snapshotID, kind, part, gone)
			if err != nil {
				return nil, err
			}
			manifests, live, gone = append(manifests, manifest{written, part}), live[len(part):], nil
		}
	}
	return manifests, nil
}

func only(kind manifestKind, entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.kind() != kind })
}

func (c *change) writeManifest(ctx context.Context, snapshotID int64, kind manifestKind, live, removed []entry) (ice.ManifestFile, error) {
	out, err := c.create(metadataFolder, "%s-m%d.avro")
	if err != nil {
		return nil, err
	}
	writer, err := ice.NewManifestWriter(2, out, c.specOf(kind.spec), c.schema, snapshotID, ice.WithManifestWriterContent(kind.content))
	if err != nil {
		return nil, err
	}
	for i, e := range slices.Concat(live, removed) {
		switch {
		case i >= len(live):
			err = writer.Delete(e.ManifestEntry)
		case e.SnapshotID() == snapshotID:
			// An added file inherits its sequence numbers.
			err = writer.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &snapshotID, nil, nil, e.DataFile()))
		default:
			err = writer.Existing(e.ManifestEntry)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	written, err := writer.ToManifestFile(out.location, out.size)
	if err != nil {
		return nil, err
	}
	return written, out.finish(ctx)
}

// summarize returns the counts that Iceberg's specification names. Query planners use the totals.
func summarize(kept, added, removed []entry) ice.Properties {
	summary := ice.Properties{"total-equality-deletes": "0"}
	count := func(entries []entry, dataPrefix, otherPrefix string) {
		var dataFiles, records, deleteFiles, deletes, size int64
		for _, entry := range entries {
			file := entry.DataFile()
			size += file.FileSizeBytes()
			if file.ContentType() == ice.EntryContentData {
				dataFiles, records = dataFiles+1, records+file.Count()
			} else {
				deleteFiles, deletes = deleteFiles+1, deletes+file.Count()
			}
		}
		for name, value := range map[string]int64{
			dataPrefix + "-data-files": dataFiles, dataPrefix + "-records": records,
			otherPrefix + "-delete-files": deleteFiles, otherPrefix + "-position-deletes": deletes, otherPrefix + "-files-size": size,
		} {
			if value > 0 || dataPrefix == "total" {
				summary[name] = strconv.FormatInt(value, 10)
			}
		}
	}
	count(slices.Concat(kept, added), "total", "total")
	count(added, "added", "added")
	count(removed, "deleted", "removed")
	return summary
}
