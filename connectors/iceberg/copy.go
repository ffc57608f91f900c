package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/time/rate"

	"millrace/connectors"
	"millrace/internal/killpoint"
)

// These keys are among the properties of a copy.
const (
	// copyKey has the UUID of the table that was copied, and the snapshot that the copy was left at.
	copyKey = "millrace.copy-of"
	// formerKey has the place of that table, as its sink's fingerprint has it.
	formerKey = "millrace.former-place"
)

// CopyConfig says which table goes where.
type CopyConfig struct {
	From, To           Connection
	FromTable, ToTable TableName
	// BytesPerSecond bounds all that is read of the tables' files. Zero is no bound.
	BytesPerSecond int64
	// NoHistory leaves out the earlier snapshots that no tag or branch names.
	NoHistory bool
}

// CopyProgress counts the files of the snapshots that are being copied.
type CopyProgress struct {
	Files, FilesDone, Bytes, BytesDone int64
	// SentFiles and SentBytes count the data and delete files that this Copier has sent.
	SentFiles, SentBytes int64
	// ReadBytes is all that it has read under the cap, also to verify.
	ReadBytes int64
	// Snapshot is the copy's current one, of so many Snapshots. Folder is where it lies.
	Snapshot  int64
	Snapshots int
	Folder    string
	// Sealed says that the source takes no commits, as far as is known.
	Sealed bool
}

// Copier keeps a copy of a table, with the same snapshots in files of its own. Only Progress may be called concurrently.
//
// Invariants:
//   - A file appears in the copy's folder whole or not at all, so one that is there is never sent again.
//   - The copy's catalog points only at snapshots whose files are all there.
//   - It writes only to a table that it made, and that nothing else has written to since.
type Copier struct {
	config   CopyConfig
	source   *Source
	to       *catalog
	limiter  *rate.Limiter
	contents contents

	// folder is the copy's, as its metadata spells it, and home the plain folder of the source.
	folder, home string
	// synced is the source as the copy has it, and published is the copy then. verified has the source's files at the last verification.
	synced, published *version
	verified          *fileSet

	mu       sync.Mutex
	progress CopyProgress
	// present has the size of each file in the copy's folders, by its location.
	present map[string]int64
}

// OpenCopier writes nothing. It refuses a destination that holds another table.
func OpenCopier(ctx context.Context, config CopyConfig) (*Copier, error) {
	to, err := config.To.open(config.ToTable)
	if kind, _ := config.To.kind(); err == nil && config.To.Warehouse == "" && kind != restCatalog {
		err = setupError("set the destination's warehouse to s3://bucket/prefix, or to a folder", "only a REST catalog chooses where a new table's files go")
	}
	if err != nil {
		return nil, err
	}
	source, err := config.From.OpenSource(ctx, config.FromTable)
	if err != nil {
		return nil, err
	}
	c := &Copier{config: config, source: source, to: to, home: source.Folder(), limiter: newLimiter(config.BytesPerSecond)}
	source.catalog.storage.limiter, to.storage.limiter, to.storage.readsEqualities = c.limiter, c.limiter, true
	if err = to.classify(to.locate(ctx)); err == nil {
		_, err = c.loadCopy(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close lets go of both catalogs.
func (c *Copier) Close() error { return errors.Join(c.source.Close(), c.to.close()) }

// Progress may be called at any time.
func (c *Copier) Progress() CopyProgress {
	c.mu.Lock()
	defer c.mu.Unlock()
	progress := c.progress
	progress.ReadBytes = c.source.catalog.storage.paced.Load() + c.to.storage.paced.Load()
	return progress
}

func (c *Copier) sourceID() string { return c.source.opened.TableUUID().String() }

// stampFor is the copy's copyKey while its current snapshot is this one.
func (c *Copier) stampFor(snapshot int64) string { return fmt.Sprint(c.sourceID(), " ", snapshot) }

// loadCopy returns nil if the destination has no table.
func (c *Copier) loadCopy(ctx context.Context) (*version, error) {
	known := ""
	if c.published != nil {
		known = c.published.location
	}
	location, metadata, err := c.to.load(ctx, known)
	switch {
	case err != nil || location == "":
		return nil, c.to.classify(err)
	case metadata == nil:
		return c.published, nil
	}
	const remedy = "choose another name, or drop that table and remove its files"
	there := &version{location: location, metadata: metadata}
	switch stamp := metadata.Properties()[copyKey]; {
	case !strings.HasPrefix(stamp, c.sourceID()):
		return nil, setupError(remedy, "the destination %s holds another table", c.to.table)
	case stamp != c.stampFor(there.head()):
		return nil, setupError(remedy, "the destination %s has been written to since it was copied", c.to.table)
	}
	return there, nil
}

func (c *Copier) loadSource(ctx context.Context) (*version, error) {
	here, err := c.source.latest(ctx)
	if errors.Is(err, errDropped) || err == nil && here.metadata.TableUUID() != c.source.opened.TableUUID() {
		return nil, setupError("the copy keeps what it had; a new table needs a new destination", "table %s has been dropped", c.source.catalog.table)
	}
	if err == nil {
		c.note(func(p *CopyProgress) { _, p.Sealed = here.metadata.Properties()[movedKey] })
	}
	return here, err
}

// Sync gives the copy all that the source had when it was called. After an error to retry, it may be called again.
func (c *Copier) Sync(ctx context.Context) error {
	for {
		// In this order, two processes cannot take the copy back in time.
		there, err := c.loadCopy(ctx)
		if err != nil {
			return err
		}
		if there == nil || there != c.published {
			if there, err = c.occupy(ctx, there); err != nil {
				return c.to.classify(err)
			}
		}
		here, err := c.loadSource(ctx)
		if err != nil || there != nil && there == c.published && here.location == c.synced.location {
			return err
		}
		if err := c.bringOver(ctx, here, there); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// occupy settles on the copy's folder, and learns what is in it. A REST catalog tells the folder only of a table that it has.
func (c *Copier) occupy(ctx context.Context, there *version) (_ *version, err error) {
	if there == nil && !c.config.To.ChoosesFolders() {
		if there, err = c.createBlank(ctx, c.source.opened); err != nil {
			return nil, err
		}
	}
	if c.folder = folderLocation(Folder(c.config.To.Warehouse, c.to.table.String())); there != nil {
		c.folder = strings.TrimSuffix(there.metadata.Location(), "/")
	}
	plain, ok := plainLocation(c.folder)
	if !ok || strings.HasPrefix(plain+"/", c.home+"/") || strings.HasPrefix(c.home, plain+"/") {
		return nil, setupError("choose another warehouse or name", "the copy would lie at %s, which is not a plain folder apart from the table's own", plain)
	}
	present := map[string]int64{}
	for file, err := range c.to.storage.walk(ctx, plain, true) {
		if err != nil {
			return nil, err
		}
		present[c.folder+strings.TrimPrefix(file.location, plain)] = file.bytes
	}
	c.mu.Lock()
	c.present, c.progress.Folder = present, plain
	c.mu.Unlock()
	// Until the catalog has the table, an empty file says whose the folder is.
	mark := c.folder + "/" + metadataFolder + "/copy-of-" + c.sourceID()
	if _, marked := present[mark]; there != nil || marked {
		return there, nil
	}
	for location := range present {
		if !strings.HasPrefix(path.Base(location), partPrefix) {
			return nil, setupError("choose another name, or empty the folder", "the destination's folder %s holds the files of another table", plain)
		}
	}
	return nil, c.put(ctx, mark, strings.NewReader(""), 0)
}

// bringOver returns errOvertaken if either table has moved on so far that it must start again.
func (c *Copier) bringOver(ctx context.Context, here, there *version) error {
	snapshots, err := c.eachKept(ctx, c.choose(here, there), func(snapshot *table.Snapshot) error { return c.survey(ctx, snapshot) })
	if err != nil {
		return err
	}
	c.count(snapshots)
	// The current snapshot goes first, since its files last longest and the copy cannot do without it.
	var lost losses
	for _, some := range [][]*table.Snapshot{snapshots[:min(len(snapshots), 1)], snapshots} {
		if err := c.sendSnapshots(ctx, some, &lost); err != nil {
			return c.source.catalog.classify(err)
		}
	}
	if snapshots, err = c.eachKept(ctx, snapshots, func(snapshot *table.Snapshot) error { return lost.of(snapshot.ManifestList) }); err != nil {
		return err
	}
	killpoint.Reach("before-copy-commit")
	published, err := c.publish(ctx, here, there, snapshots)
	if errors.Is(err, errConflict) {
		return errOvertaken
	} else if err != nil {
		return c.to.classify(err)
	}
	c.synced, c.published = here, published
	c.count(snapshots)
	c.mu.Lock()
	c.progress.Snapshot, c.progress.Snapshots = here.head(), len(published.metadata.Snapshots())
	c.mu.Unlock()
	return c.to.classify(c.tidy(ctx, there))
}

// choose lists the snapshots that the copy is to have, the current one first and then the newest.
func (c *Copier) choose(here, there *version) (chosen []*table.Snapshot) {
	named := map[int64]bool{}
	for _, ref := range here.metadata.Refs() {
		named[ref.SnapshotID] = true
	}
	if there != nil {
		// Those who follow the table may be at any snapshot since the first copy.
		steps, _ := descent(here.metadata, there.head())
		for _, snapshot := range steps {
			named[snapshot.SnapshotID] = named[snapshot.SnapshotID] || there.head() != 0
		}
	}
	all := here.metadata.Snapshots()
	for i := range slices.Backward(all) {
		switch id := all[i].SnapshotID; {
		case id == here.head():
			chosen = slices.Insert(chosen, 0, &all[i])
		case !c.config.NoHistory, named[id], there != nil && there.metadata.SnapshotByID(id) != nil:
			chosen = append(chosen, &all[i])
		}
	}
	return chosen
}

// eachKept does work on snapshots, and returns those that have not expired under it. The first must not.
func (c *Copier) eachKept(ctx context.Context, snapshots []*table.Snapshot, work func(*table.Snapshot) error) (kept []*table.Snapshot, _ error) {
	for i, snapshot := range snapshots {
		failure := work(snapshot)
		if failure == nil {
			kept = append(kept, snapshot)
			continue
		}
		if !errors.Is(failure, fs.ErrNotExist) {
			return nil, c.source.catalog.classify(failure)
		}
		switch now, err := c.loadSource(ctx); {
		case err != nil:
			return nil, err
		case now.metadata.SnapshotByID(snapshot.SnapshotID) != nil:
			return nil, setupError("restore the file, or expire the snapshot; --no-history leaves earlier ones out", "snapshot %d of table %s has lost a file: %v", snapshot.SnapshotID, c.source.catalog.table, failure)
		case i == 0:
			return nil, errOvertaken
		}
	}
	return kept, nil
}

// atDestination keeps the copy's errors from being taken for the source's.
func (c *Copier) atDestination(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = connectors.Retry(errors.New(err.Error()))
	}
	return c.to.classify(err)
}
