package iceberg

import (
	"context"
	"errors"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/client"
	"millrace/connectors"
)

// These properties tell a steward what it cannot learn from a table's files.
const (
	adoptedKey  = "millrace.adopted"
	keepRowsKey = "millrace.keep-rows-seconds"
)

// smallFileBytes is half of the least that a sink aims at.
const smallFileBytes = 8 << 20

func (s *Sink) stewardProperties(base ice.Properties) ice.Properties {
	properties := ice.Properties{}
	if s.layout.Adopt {
		properties[adoptedKey] = "true"
	}
	if period := s.config.KeepRows.period; period > 0 || base[keepRowsKey] != "" {
		properties[keepRowsKey] = strconv.FormatInt(int64(period/time.Second), 10)
	}
	return properties
}

// Steward implements connectors.Steward and connectors.Scavenger.
type Steward struct {
	connection Connection
	// folders has, by table, the folders that hold its files.
	folders sync.Map
	// paths is what owners gave.
	mu    sync.Mutex
	paths map[string]ownership
}

// Steward does no I/O.
func (c Connection) Steward() *Steward { return &Steward{connection: c} }

// Close implements connectors.Steward.
func (*Steward) Close() error { return nil }

// use opens the catalog for a table, or with the zero name for the warehouse's files.
func (w *Steward) use(name TableName, work func(*catalog) error) error {
	opened, err := w.connection.open(name)
	if err != nil {
		return err
	}
	if opened.storage.objects.upkeep = true; name == (TableName{}) {
		opened.storage.objects.connect = w.connection.openBucket
	}
	return opened.classify(errors.Join(work(opened), opened.close()))
}

// Inspect implements connectors.Steward.
func (w *Steward) Inspect(ctx context.Context, name string) (found *client.Storage, _ error) {
	if folder, isLoose := w.connection.LooseFolder(name); isLoose {
		return w.inspectLoose(ctx, folder)
	}
	err := w.use(ParseTableName(name), func(opened *catalog) (err error) {
		_, found, err = w.inspectTable(ctx, opened)
		return err
	})
	return found, err
}

// inspectTable also returns the location of the metadata.
func (w *Steward) inspectTable(ctx context.Context, opened *catalog) (string, *client.Storage, error) {
	if err := opened.locate(ctx); err != nil {
		return "", nil, err
	}
	location, metadata, err := opened.load(ctx, "")
	if err != nil || location == "" {
		return "", nil, err
	}
	found, err := storageOf(metadata)
	if err != nil {
		return "", nil, err
	}
	folders, err := opened.storage.weigh(ctx, metadata, found)
	if err == nil {
		w.folders.Store(opened.table.String(), folders)
	}
	return location, found, err
}

// storageOf tells what the metadata alone does.
func storageOf(metadata table.Metadata) (*client.Storage, error) {
	properties, oldest := metadata.Properties(), metadata.LastUpdatedMillis()
	for _, snapshot := range metadata.Snapshots() {
		oldest = min(oldest, snapshot.TimestampMs)
	}
	for earlier := range metadata.PreviousFiles() {
		oldest = min(oldest, earlier.TimestampMs)
	}
	found := &client.Storage{
		ID: metadata.TableUUID().String(), Mark: positionOf(metadata).encodeRows(), RetentionSeconds: int64(properties.GetInt(keepRowsKey, 0)),
		CreatedAt: time.UnixMilli(oldest).UTC(), WrittenAt: time.UnixMilli(metadata.LastUpdatedMillis()).UTC(),
	}
	var isPlain bool
	found.Path, isPlain = plainLocation(metadata.Location())
	if !isReachable(metadata.Location()) {
		found.Path = metadata.Location()
	}
	stored, err := readCheckpoint(properties)
	if stored == nil {
		return found, err
	}
	if source, snapshot := copiedFrom(metadata); source != "" && snapshot == strconv.FormatInt(positionOf(metadata).snapshot, 10) {
		// The cursor came with it, and is that of the source's sink.
		found.Kept = "it is a copy, which no sink has written to"
		return found, nil
	}
	switch found.Writer, found.Fence = stored.Owner, uint64(stored.Fence); {
	case properties.GetBool(adoptedKey, false):
		found.Kept = connectors.Adopted
	case !properties.GetBool("gc.enabled", true):
		found.Kept = "its property gc.enabled is false, so another table may need its files"
	case !isPlain:
		found.Kept = "it does not lie in a plain folder, local or in S3"
	}
	for name, ref := range metadata.Refs() {
		if name != table.MainBranch && found.Kept == "" {
			found.Kept = "someone has given it the " + string(ref.SnapshotRefType) + " " + name
		}
	}
	return found, nil
}

// copiedFrom returns the two parts of a copy's copyKey, which are empty for any other table.
func copiedFrom(metadata table.Metadata) (source, snapshot string) {
	source, snapshot, _ = strings.Cut(metadata.Properties()[copyKey], " ")
	return source, snapshot
}

// encodeRows leaves out the time, which the expiry of snapshots changes too.
func (p position) encodeRows() string {
	return strconv.FormatInt(p.snapshot, 10) + "/" + strconv.FormatInt(p.sequence, 10)
}

// weigh counts the current snapshot's files, and returns the folders that the table uses.
func (s *storage) weigh(ctx context.Context, metadata table.Metadata, found *client.Storage) (folders map[string]bool, _ error) {
	folders = map[string]bool{found.Path: true}
	for _, property := range []string{"write.data.path", "write.metadata.path"} {
		if folder, isPlain := plainLocation(metadata.Properties()[property]); isPlain {
			folders[folder] = true
		}
	}
	snapshot := metadata.CurrentSnapshot()
	if snapshot == nil || !isReachable(metadata.Location()) {
		return folders, nil
	}
	manifests, err := snapshot.Manifests(s.during(ctx))
	if err != nil {
		return nil, err
	}
	partitions := map[partitionID]bool{}
	source, _ := copiedFrom(metadata)
	for _, manifest := range manifests {
		for live, err := range manifest.Entries(s.during(ctx), true) {
			if err != nil {
				return nil, err
			}
			file := live.DataFile()
			location, _ := plainLocation(file.FilePath())
			if !isInside(location, found.Path) {
				folders[location[:max(strings.LastIndexByte(location, '/'), 0)]] = true
			}
			if found.Writer != "" && found.Kept == "" && !isStamped(path.Base(location), found.ID, source) {
				found.Kept = "it has files that another engine wrote, or that have been copied twice, such as " + path.Base(location)
			}
			if found.Bytes += file.FileSizeBytes(); file.ContentType() != ice.EntryContentData {
				continue
			}
			if found.Files, partitions[partitionOf(file)] = found.Files+1, true; file.FileSizeBytes() < smallFileBytes {
				found.SmallFiles++
			}
		}
	}
	found.Partitions = int64(len(partitions))
	return folders, nil
}

func isInside(location, folder string) bool { return strings.HasPrefix(location, folder+"/") }

// isStamped reports whether millrace wrote the named file, for the table that has a UUID or for the one that it is a copy of.
func isStamped(name, id, source string) bool {
	match := stampedName.FindStringSubmatch(name)
	return match != nil && (strings.HasPrefix(id, match[1]) || strings.HasPrefix(source, match[1]))
}
