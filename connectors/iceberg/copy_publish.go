package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// keptMetadataFiles is how many earlier ones a copy keeps, for readers that have just been pointed at one.
const keptMetadataFiles = 10

// placeKeys are the properties that would have a writer of the copy put its files in the source's warehouse.
var placeKeys = []string{"write.data.path", "write.metadata.path", "write.folder-storage.path", "write.object-storage.path"}

func (c *Copier) propertiesFor(source table.Metadata, snapshot int64) ice.Properties {
	properties := ice.Properties{}
	maps.Copy(properties, source.Properties())
	for _, key := range append(placeKeys, movedKey) {
		delete(properties, key)
	}
	properties[copyKey], properties[originKey] = c.stampFor(snapshot), identityOf(source)
	properties[formerKey] = placeOf(c.source.catalog)
	return properties
}

// publish makes the copy's catalog point at these snapshots, whose files are there.
func (c *Copier) publish(ctx context.Context, here, there *version, snapshots []*table.Snapshot) (*version, error) {
	wanted, err := c.metadataFor(here, there, snapshots)
	if err != nil {
		return nil, err
	}
	file, isSQLite := c.to.registry.(*sqliteFile)
	if !isSQLite {
		return c.publishUpdates(ctx, there, wanted)
	}
	if there == nil {
		there = &version{}
		if err := file.prepare(ctx, nil); err != nil {
			return nil, err
		}
	}
	return c.to.replace(ctx, file, there.location, wanted)
}

// metadataFor returns the source's metadata with the copy's locations. It goes through JSON, to keep all else as it is.
func (c *Copier) metadataFor(here, there *version, snapshots []*table.Snapshot) (table.Metadata, error) {
	encoded, err := json.Marshal(here.metadata)
	var raw map[string]json.RawMessage
	if err := errors.Join(err, json.Unmarshal(encoded, &raw)); err != nil {
		return nil, err
	}
	kept, moved := map[int64]bool{}, []table.Snapshot{}
	for _, snapshot := range snapshots {
		kept[snapshot.SnapshotID] = true
	}
	for _, snapshot := range here.metadata.Snapshots() {
		if snapshot.ManifestList = c.relocate(snapshot.ManifestList, metadataFolder); kept[snapshot.SnapshotID] {
			moved = append(moved, snapshot)
		}
	}
	// A log with a gap would answer a time in the gap with the snapshot before it.
	log := []table.SnapshotLogEntry{}
	for entry := range here.metadata.SnapshotLogs() {
		if log = append(log, entry); !kept[entry.SnapshotID] {
			log = log[:0]
		}
	}
	refs := maps.Collect(here.metadata.Refs())
	maps.DeleteFunc(refs, func(_ string, ref table.SnapshotRef) bool { return !kept[ref.SnapshotID] })
	id, earlier, updated := uuid.New(), []table.MetadataLogEntry{}, max(time.Now().UnixMilli(), here.metadata.LastUpdatedMillis())
	if there != nil {
		id, updated = there.metadata.TableUUID(), max(updated, there.metadata.LastUpdatedMillis())
		earlier = append(slices.Collect(there.metadata.PreviousFiles()), table.MetadataLogEntry{MetadataFile: there.location, TimestampMs: there.metadata.LastUpdatedMillis()})
	}
	fields := map[string]any{
		"table-uuid": id, "location": c.folder, "last-updated-ms": updated, "properties": c.propertiesFor(here.metadata, here.head()),
		"snapshots": moved, "snapshot-log": log, "refs": refs, "metadata-log": earlier[max(len(earlier)-keptMetadataFiles, 0):],
	}
	for name, value := range raw {
		if _, replaced := fields[name]; !replaced && name != "statistics" && name != "partition-statistics" {
			fields[name] = value
		}
	}
	if encoded, err = json.Marshal(fields); err != nil {
		return nil, err
	}
	return table.ParseMetadataBytes(encoded)
}

// replace writes a table's next metadata file, and points a SQLite catalog at it if that is still at from.
func (c *catalog) replace(ctx context.Context, file *sqliteFile, from string, metadata table.Metadata) (*version, error) {
	encoded, err := json.Marshal(metadata)
	if err != nil {
		return nil, err
	}
	location := locationIn(metadata, metadataFolder, fmt.Sprintf("%05d-%s.metadata.json", nextVersionNumber(from), uuid.New()))
	if err := c.storage.put(ctx, location, bytes.NewReader(encoded), int64(len(encoded))); err != nil {
		return nil, err
	}
	if err = file.swap(ctx, from, location); swapRefused(err) {
		err = errors.Join(err, c.storage.remove(ctx, location))
	}
	return &version{location: location, metadata: metadata}, err
}

// amend commits updates to a table, for one who is not its sink.
func (c *catalog) amend(ctx context.Context, base *version, updates []table.Update) (*version, error) {
	if file, isSQLite := c.registry.(*sqliteFile); isSQLite {
		metadata, err := table.UpdateTableMetadata(base.metadata, updates, base.location)
		if err != nil {
			return nil, err
		}
		return c.replace(ctx, file, base.location, metadata)
	}
	location, metadata, err := c.commit(ctx, &change{draft: &draft{base: base}}, updates)
	return &version{location: location, metadata: metadata}, err
}

// createBlank has a catalog on a server make the table as the source began. The server numbers the columns, and
// numbers each later schema, partitioning and order as it is added, so they come to the ids that the files have.
func (c *Copier) createBlank(ctx context.Context, source table.Metadata) (*version, error) {
	first := slices.MinFunc(source.Schemas(), func(a, b *ice.Schema) int { return cmp.Compare(a.ID, b.ID) })
	spec := cmp.Or(source.PartitionSpecByID(0), ice.UnpartitionedSpec)
	properties := c.propertiesFor(source, 0)
	// Its rows are not there yet, so no cursor may vouch for them.
	delete(properties, checkpointKey)
	delete(properties, throughKey)
	properties[table.PropertyFormatVersion] = fmt.Sprint(source.Version())
	blank, err := table.NewMetadata(first, spec, table.UnsortedSortOrder, cmp.Or(c.folder, "/unknown"), properties)
	if err != nil {
		return nil, unfitForServer(err.Error())
	}
	if err := c.to.prepare(ctx, versioned{blank}); err != nil {
		return nil, err
	}
	there, err := c.loadCopy(ctx)
	if err == nil && there == nil {
		err = errConflict
	}
	return there, err
}

// versioned has its format among its properties, which is how a catalog is asked for one.
type versioned struct{ table.Metadata }

func (v versioned) Properties() ice.Properties {
	properties := maps.Clone(v.Metadata.Properties())
	properties[table.PropertyFormatVersion] = fmt.Sprint(v.Version())
	return properties
}

func unfitForServer(why string) error {
	return setupError("copy it to a SQLite catalog, whose warehouse may be in S3, and register that copy's metadata file with the server",
		"a catalog on a server numbers columns and partitionings itself, and cannot be brought to this table's numbers: %s", why)
}
