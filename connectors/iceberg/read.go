package iceberg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// reading is one call of Read.
type reading struct {
	*Source
	request connectors.ReadRequest
	// columns has the fields of each of request.Tables, and reviewed is the table as the consumer last knew it.
	columns  [][]ice.NestedField
	reviewed position

	// at is the last position given, if placed. files are its snapshot's, or nil until they are needed.
	at      position
	placed  bool
	files   *fileSet
	removed *removals
	// owed is why the table must be copied again, if it must.
	owed string

	batch   connectors.Batch
	batched int
	// amid says that exact changes have been given since the last position.
	amid bool
	// progress is nil unless a copy is under way.
	progress []connectors.CopyProgress
}

// Read implements connectors.Source. Each snapshot is one transaction.
func (s *Source) Read(ctx context.Context, request connectors.ReadRequest) (err error) {
	r := &reading{Source: s, request: request, reviewed: positionOf(s.opened), placed: request.From != ""}
	if r.placed {
		if r.at, err = decodePosition(request.From); err != nil {
			return err
		}
	}
	if len(request.Stale) > 0 {
		r.owed = "the views need more of it"
	}
	for {
		if err := r.look(ctx); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-request.Again:
			r.owed = "a new copy was asked for"
		case <-s.wanted:
		case <-time.After(s.poll):
		}
	}
}

// look gives all that the table has now, and then says so.
func (r *reading) look(ctx context.Context) error {
	for {
		var asked time.Time
		var metadata table.Metadata
		err := r.patiently(ctx, func() (err error) {
			asked = time.Now()
			if metadata, err = r.current(ctx); err != nil {
				return err
			}
			return r.review(ctx, metadata)
		})
		if err != nil {
			return err
		}
		if err = r.advance(ctx, metadata); err == nil {
			r.batch.Through, r.batch.CaughtUp = asked, true
			return r.emitAt(positionOf(metadata))
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		// A copy fails for good only on a snapshot that is still current.
		if now, _ := r.current(ctx); r.progress != nil && now != nil && positionOf(now).snapshot == r.at.snapshot {
			return setupError("restore the file, or roll the table back with the engine that wrote it", "the current snapshot has lost a file: %v", err)
		}
		r.owed = "the files of the snapshot that was last read are gone"
	}
}

// patiently does work again until it gives no error that may pass.
func (r *reading) patiently(ctx context.Context, work func() error) error {
	for troubled := false; ; troubled = true {
		err := work()
		if err == nil && troubled {
			r.request.Trouble(nil)
		}
		if !connectors.IsRetry(err) || errors.Is(err, fs.ErrNotExist) {
			return err
		}
		r.request.Trouble(err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(r.poll):
		}
	}
}

// review has the consumer look at a table whose columns may have changed, and then finds them.
func (r *reading) review(ctx context.Context, metadata table.Metadata) (err error) {
	now := positionOf(metadata)
	if r.placed && r.at.snapshot != 0 && now.table != r.at.table && isUnfilled(metadata) {
		// To follow it now would empty every sink, only to fill it again.
		return connectors.Retry(fmt.Errorf("table %s has been made anew; its last rows stand until its writer commits", r.catalog.table))
	}
	if (now.table != r.reviewed.table || now.schema != r.reviewed.schema) && r.request.Altered != nil {
		if err := r.request.Altered(ctx); err != nil {
			return err
		}
	}
	r.reviewed, r.columns = now, make([][]ice.NestedField, len(r.request.Tables))
	for i, read := range r.request.Tables {
		if r.columns[i], err = findFields(r.catalog.table, read, metadata.CurrentSchema()); err != nil {
			return err
		}
	}
	return nil
}

// isUnfilled reports whether a table's writer has yet to commit its first load.
func isUnfilled(metadata table.Metadata) bool {
	claim, _ := readCheckpoint(metadata.Properties()) // A damaged one is for its writer to report.
	return metadata.CurrentSnapshot() == nil || claim != nil && claim.Cursor.History == ""
}

// advance gives the changes up to a version's current snapshot.
func (r *reading) advance(ctx context.Context, metadata table.Metadata) error {
	if len(r.columns) == 0 {
		// The consumer only wants to hear of new columns.
		return nil
	}
	if r.placed && r.owed == "" {
		r.owed = r.whyLost(metadata)
	}
	if r.removed == nil || r.owed != "" {
		r.removed = newRemovals(metadata)
	}
	r.removed.metadata = metadata
	if !r.placed || r.owed != "" {
		r.beginCopy(metadata)
	}
	if r.files == nil {
		if err := r.readFiles(ctx, metadata.SnapshotByID(r.at.snapshot), &r.files); err != nil {
			return err
		}
	}
	if r.at.copied != wholeCopy {
		if err := r.copy(ctx); err != nil {
			return err
		}
	}
	return r.follow(ctx, metadata)
}

// whyLost says why the position cannot be gone on from, if it cannot.
func (r *reading) whyLost(metadata table.Metadata) string {
	now := positionOf(metadata)
	if now.table != r.at.table {
		// If it is a copy of the table that was read, it has the snapshot, in files of its own.
		r.files = nil
	}
	switch gone := r.files == nil && metadata.SnapshotByID(r.at.snapshot) == nil; {
	case r.at.snapshot == 0:
		return ""
	case r.at.copied != wholeCopy && now.table != r.at.table:
		return "it has moved in the middle of a copy"
	case gone && now.table != r.at.table:
		return "it has been made anew, or moved without the snapshot that was last read"
	case gone:
		return fmt.Sprintf("snapshot %d, which was the last one read, has expired", r.at.snapshot)
	}
	schemas := metadata.Schemas()
	earlier := slices.IndexFunc(schemas, func(schema *ice.Schema) bool { return schema.ID == r.at.schema })
	for _, field := range slices.Concat(r.columns...) {
		if earlier < 0 {
			return "its columns have changed"
		}
		if was, _ := schemas[earlier].FindFieldByName(field.Name); was.ID != field.ID {
			return "another column has taken the name " + field.Name
		}
	}
	return ""
}

func (r *reading) readFiles(ctx context.Context, snapshot *table.Snapshot, into **fileSet) error {
	return r.patiently(ctx, func() error {
		files, err := r.catalog.storage.readFileSet(ctx, snapshot, r.files)
		if err == nil {
			*into = files
		}
		return r.catalog.classify(err)
	})
}

// follow goes from snapshot to snapshot, so that a compaction costs no rows. After a rollback,
// or if the snapshots in between have expired, it goes in one step.
func (r *reading) follow(ctx context.Context, metadata table.Metadata) error {
	head := positionOf(metadata)
	if head.snapshot == r.at.snapshot {
		return nil
	}
	steps, descends := descent(metadata, r.at.snapshot)
	if !descends {
		steps = []*table.Snapshot{metadata.CurrentSnapshot()}
	}
	for _, snapshot := range steps {
		var files *fileSet
		if err := r.readFiles(ctx, snapshot, &files); err != nil {
			return err
		}
		if r.batch.Oldest = time.UnixMilli(head.updated); descends {
			r.batch.Oldest = time.UnixMilli(snapshot.TimestampMs)
		}
		if !descends || !keepsRows(snapshot) {
			if err := r.compare(ctx, r.files, files); err != nil {
				return err
			}
		}
		r.files, r.batch.LogBytes = files, addedBytes(snapshot)
		r.removed.keepOnly(files)
		if err := r.emitAt(head.at(snapshot)); err != nil {
			return err
		}
	}
	return nil
}

// descent returns the snapshots after one up to the current, if that descends from it.
func descent(metadata table.Metadata, from int64) (steps []*table.Snapshot, descends bool) {
	for snapshot := metadata.CurrentSnapshot(); snapshot != nil; snapshot = metadata.SnapshotByID(*snapshot.ParentSnapshotID) {
		if snapshot.SnapshotID == from {
			return nil, true
		}
		if steps = append(steps, snapshot); snapshot.ParentSnapshotID == nil || len(steps) > len(metadata.Snapshots()) {
			break
		}
		if *snapshot.ParentSnapshotID == from {
			slices.Reverse(steps)
			return steps, true
		}
	}
	return nil, false
}
