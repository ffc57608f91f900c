package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// reading is one call of Read.
type reading struct {
	*Source
	request connectors.ReadRequest
	// columns has the fields of each of request.Tables.
	columns [][]ice.NestedField

	// location is the metadata file that has been read up to, and at and files its current snapshot's.
	location string
	at       position
	files    *fileSet

	batch   connectors.Batch
	batched int
	decoded []byte
	// progress is nil once the copy is done.
	progress []connectors.CopyProgress
}

// Read implements connectors.Source. The copy, and all that has changed between two looks at
// the catalog, are each one transaction.
func (s *Source) Read(ctx context.Context, request connectors.ReadRequest) error {
	r := &reading{Source: s, request: request}
	troubled := false
	for {
		asked := time.Now()
		location, metadata, err := s.load(ctx, r.location)
		if retry := connectors.IsRetry(err); retry || troubled && err == nil {
			request.Trouble(err)
			troubled = retry
		}
		switch {
		case connectors.IsRetry(err):
		case err != nil:
			return err
		default:
			if metadata != nil {
				if err := r.advance(ctx, metadata); err != nil {
					return err
				}
			}
			r.location, r.batch.Position, r.batch.Through, r.batch.CaughtUp = location, r.at.encode(), asked, true
			if len(r.batch.Changes) > 0 {
				r.batch.Ends = []int{len(r.batch.Changes)}
			}
			if err := r.emit(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.poll):
		}
	}
}

// advance gives the changes up to a version's current snapshot. The last of them are left in the batch.
func (r *reading) advance(ctx context.Context, metadata table.Metadata) (err error) {
	r.columns = make([][]ice.NestedField, len(r.request.Tables))
	for i, read := range r.request.Tables {
		if r.columns[i], err = r.fields(read, metadata); err != nil {
			return err
		}
	}
	switch {
	case r.files != nil:
		err = r.follow(ctx, metadata)
	case r.request.From == "":
		err = r.copy(ctx, metadata.CurrentSnapshot())
	default:
		if err = r.resume(ctx, metadata); err == nil {
			err = r.follow(ctx, metadata)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return setupError("have the table's writer keep snapshots for longer, and run the query again", "a snapshot of table %s has expired, or lost a file, while it was being read: %v", r.catalog.table, err)
	}
	r.at = positionOf(metadata)
	return r.catalog.classify(err)
}

func (r *reading) copy(ctx context.Context, snapshot *table.Snapshot) (err error) {
	if r.files, err = r.catalog.storage.readFileSet(ctx, snapshot, nil); err != nil {
		return err
	}
	r.batch.Mode, r.progress = connectors.Copy, make([]connectors.CopyProgress, len(r.columns))
	for i := range r.progress {
		for _, file := range r.files.data {
			r.progress[i].Estimate += file.Count() - file.deleteCount()
		}
	}
	if err := r.compare(ctx, &fileSet{}, r.files); err != nil {
		return err
	}
	for i := range r.progress {
		r.progress[i].Done = true
	}
	err = r.emit()
	r.batch.Mode, r.progress = connectors.Exact, nil
	return err
}

func (r *reading) resume(ctx context.Context, metadata table.Metadata) (err error) {
	if r.at, err = decodePosition(r.request.From); err != nil {
		return err
	}
	snapshot := metadata.SnapshotByID(r.at.snapshot)
	if snapshot == nil && r.at.snapshot != 0 {
		return setupError("read the table from the start", "snapshot %d of table %s, which was the last one read, has expired", r.at.snapshot, r.catalog.table)
	}
	r.files, err = r.catalog.storage.readFileSet(ctx, snapshot, nil)
	return err
}

// follow goes from snapshot to snapshot, so that a compaction costs no rows. After a rollback,
// or if the snapshots in between have expired, it goes in one step.
func (r *reading) follow(ctx context.Context, metadata table.Metadata) error {
	steps, descends := descent(metadata, r.at.snapshot)
	if !descends {
		steps = []*table.Snapshot{metadata.CurrentSnapshot()}
	}
	for _, snapshot := range steps {
		files, err := r.catalog.storage.readFileSet(ctx, snapshot, r.files)
		if err != nil {
			return err
		}
		if snapshot != nil && r.batch.Oldest.IsZero() {
			r.batch.Oldest = time.UnixMilli(snapshot.TimestampMs)
		}
		if !descends || snapshot.Summary == nil || snapshot.Summary.Operation != table.OpReplace {
			if err := r.compare(ctx, r.files, files); err != nil {
				return err
			}
		}
		r.files = files
	}
	return nil
}

// descent returns the snapshots after one up to the current, if that descends from it.
func descent(metadata table.Metadata, from int64) (steps []*table.Snapshot, descends bool) {
	for snapshot := metadata.CurrentSnapshot(); snapshot != nil; snapshot = metadata.SnapshotByID(*snapshot.ParentSnapshotID) {
		if snapshot.SnapshotID == from {
			return nil, true
		}
		if steps = append(steps, snapshot); snapshot.ParentSnapshotID == nil {
			break
		}
		if *snapshot.ParentSnapshotID == from {
			slices.Reverse(steps)
			return steps, true
		}
	}
	return nil, false
}

// compare gives the rows that one set of files has and the other lacks.
func (r *reading) compare(ctx context.Context, before, after *fileSet) error {
	added := make(map[string]*dataFile, len(after.data))
	for _, file := range after.data {
		added[file.FilePath()] = file
	}
	for _, old := range before.data {
		now := added[old.FilePath()]
		delete(added, old.FilePath())
		if now == nil || !old.hasSameDeletes(now) {
			if err := r.compareFile(ctx, old, now); err != nil {
				return err
			}
		}
	}
	for _, file := range after.data {
		if added[file.FilePath()] != nil {
			if err := r.compareFile(ctx, nil, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// live returns the positions of the rows that are not deleted. A nil file has none.
func (f *dataFile) live(ctx context.Context) (*roaring.Bitmap, error) {
	if f == nil {
		return roaring.New(), nil
	}
	deleted, err := f.deleted(ctx)
	if err != nil {
		return nil, err
	}
	return roaring.Flip(deleted, 0, uint64(f.Count())), nil
}

// compareFile takes one data file as two snapshots have it. Either may be nil.
func (r *reading) compareFile(ctx context.Context, old, now *dataFile) error {
	was, oldErr := old.live(ctx)
	is, err := now.live(ctx)
	if err = errors.Join(oldErr, err); err != nil {
		return err
	}
	if now == nil {
		now = old
	}
	for table, fields := range r.columns {
		changed := roaring.Xor(was, is).Iterator()
		if !changed.HasNext() {
			break
		}
		err := now.storage.readParquet(ctx, now, fields, func(position uint32, held []byte) (err error) {
			if !changed.HasNext() {
				return errScanStopped
			}
			if changed.PeekNext() != position {
				return nil
			}
			weight := int64(1)
			if was.Contains(changed.Next()) {
				weight = -1
			}
			if r.decoded, err = appendDecoded(r.decoded[:0], fields, held); err != nil {
				return err
			}
			return r.add(ctx, table, weight)
		})
		if err != nil && !errors.Is(err, errScanStopped) {
			return err
		}
		if changed.HasNext() {
			return fmt.Errorf("%s has fewer rows than its manifest says", now.FilePath())
		}
	}
	return nil
}

func (r *reading) add(ctx context.Context, table int, weight int64) error {
	if r.batched >= connectors.BatchChanges || len(r.batch.Changes) >= connectors.BatchBytes {
		if err := errors.Join(ctx.Err(), r.emit()); err != nil {
			return err
		}
	}
	r.batch.Changes.Add(table, weight, r.decoded)
	if r.batched++; r.progress != nil {
		r.progress[table].Rows++
	}
	return nil
}

func (r *reading) emit() error {
	full := r.batch
	full.Progress = slices.Clone(r.progress)
	r.batch, r.batched = connectors.Batch{Mode: full.Mode}, 0
	return r.request.Emit(&full)
}
