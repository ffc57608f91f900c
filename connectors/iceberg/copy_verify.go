package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

// ErrExpired says that the snapshot which was being read has expired, or lost a file.
var ErrExpired = errors.New("a snapshot has expired, or lost a file, while it was being read")

// Rows is some of the data files of one snapshot, less their deletes.
type Rows struct {
	catalog  *catalog
	metadata table.Metadata
	files    *fileSet
	data     []*dataFile
}

func readRows(ctx context.Context, in *catalog, metadata table.Metadata, snapshot *table.Snapshot) (Rows, error) {
	files, err := in.storage.readFileSet(ctx, snapshot, nil)
	if err != nil {
		return Rows{}, in.classify(asExpired(err))
	}
	return Rows{in, metadata, files, slices.Clone(files.data)}, nil
}

func asExpired(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(ErrExpired, errors.New(err.Error()))
	}
	return err
}

// Table describes them.
func (r Rows) Table() row.Table { return tableOf(r.catalog.table, r.metadata.CurrentSchema()) }

// ScanAsStored is as a Source's.
func (r Rows) ScanAsStored(ctx context.Context, read connectors.TableRead, yield func(packed []byte) error) error {
	return r.scan(ctx, read, true, yield)
}

func (r Rows) scan(ctx context.Context, read connectors.TableRead, anyFloat bool, yield func(packed []byte) error) error {
	fields, err := findFields(r.catalog.table, read, r.metadata.CurrentSchema())
	if err != nil {
		return err
	}
	removed := newRemovals(r.metadata)
	for _, file := range r.data {
		live, err := removed.live(ctx, r.files, file)
		if err == nil {
			err = file.readDecoded(ctx, fields, anyFloat, live, func(_ uint32, packed []byte) error { return yield(packed) })
		}
		if err != nil {
			return r.catalog.classify(asExpired(err))
		}
	}
	return nil
}

// Verify gives compare the rows of the source as of the last Sync, and those that the copy's own catalog and files hold.
// Once compare has found them alike, later calls leave out the data files that have not changed since.
func (c *Copier) Verify(ctx context.Context, compare func(source, copied Rows) (alike bool, _ error)) error {
	source, err := readRows(ctx, c.source.catalog, c.synced.metadata, c.synced.metadata.CurrentSnapshot())
	if err != nil {
		return err
	}
	location, metadata, err := c.to.load(ctx, "")
	switch {
	case err != nil:
		return c.to.classify(err)
	case location == "" || c.synced.head() != 0 && metadata.SnapshotByID(c.synced.head()) == nil:
		return ErrExpired
	}
	// Another process may have taken the copy further.
	copied, err := readRows(ctx, c.to, metadata, metadata.SnapshotByID(c.synced.head()))
	if err != nil {
		return err
	}
	if c.verified != nil && sameEqualities(c.verified, source.files) {
		before, unchanged := c.verified.byLocation(), map[string]bool{}
		source.data = slices.DeleteFunc(source.data, func(file *dataFile) bool {
			old := before[file.FilePath()]
			same := old != nil && old.hasSameDeletes(file)
			unchanged[c.relocate(file.FilePath(), dataFolder)] = same
			return same
		})
		copied.data = slices.DeleteFunc(copied.data, func(file *dataFile) bool { return unchanged[file.FilePath()] })
	}
	alike, err := compare(source, copied)
	if alike && err == nil {
		c.verified = source.files
	}
	return err
}
