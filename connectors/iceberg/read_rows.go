package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/killpoint"
)

// beginCopy forgets the position. The consumer takes the difference between its copy and the new one.
func (r *reading) beginCopy(metadata table.Metadata) {
	r.batch, r.batched = connectors.Batch{Mode: connectors.Copy}, 0
	if r.placed {
		for i := range r.request.Tables {
			r.batch.Clear = append(r.batch.Clear, i)
		}
		r.batch.Cause = r.owed
	}
	r.at, r.placed, r.files, r.owed = positionOf(metadata), true, nil, ""
	r.at.copied, r.progress = 0, make([]connectors.CopyProgress, len(r.columns))
}

// copy gives the rows of the files that the position has not come past. Each file's end is a place to resume at.
func (r *reading) copy(ctx context.Context) error {
	files := slices.SortedFunc(slices.Values(r.files.data), func(a, b *dataFile) int { return cmp.Compare(a.FilePath(), b.FilePath()) })
	var progress connectors.CopyProgress
	for i, file := range files {
		if progress.Estimate += file.Count() - file.deadRows(); i < r.at.copied {
			progress.Rows = progress.Estimate
		}
	}
	r.batch.Mode, r.progress = connectors.Copy, slices.Repeat([]connectors.CopyProgress{progress}, len(r.columns))
	if err := r.emitAt(r.at); err != nil {
		return err
	}
	for r.at.copied < len(files) {
		live, err := r.live(ctx, r.files, files[r.at.copied])
		if err == nil {
			err = r.give(ctx, files[r.at.copied], live, 1)
		}
		if err != nil {
			return err
		}
		r.at.copied++
		if err := r.emitAt(r.at); err != nil {
			return err
		}
		killpoint.Reach("after-lake-file", r.catalog.table.String())
	}
	r.removed.keepOnly(r.files)
	r.batch.Mode, r.progress, r.at.copied = connectors.Exact, nil, wholeCopy
	return r.emitAt(r.at)
}

// compare gives the rows that one set of files has and the other lacks. All leave before any comes, so that no two share a key.
func (r *reading) compare(ctx context.Context, before, after *fileSet) error {
	if err := r.giveLacking(ctx, before, after, -1); err != nil {
		return err
	}
	return r.giveLacking(ctx, after, before, 1)
}

// giveLacking gives the rows of one set that the other lacks.
func (r *reading) giveLacking(ctx context.Context, set, other *fileSet, weight int64) error {
	twins, alike := other.byLocation(), sameEqualities(set, other)
	for _, file := range set.data {
		twin := twins[file.FilePath()]
		if twin != nil && alike && file.hasSameDeletes(twin) {
			continue
		}
		here, err := r.live(ctx, set, file)
		if err != nil {
			return err
		}
		there, err := r.live(ctx, other, twin)
		if err != nil {
			return err
		}
		if err := r.give(ctx, file, roaring.AndNot(here, there), weight); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) live(ctx context.Context, set *fileSet, file *dataFile) (live *roaring.Bitmap, _ error) {
	err := r.patiently(ctx, func() (err error) {
		live, err = r.removed.live(ctx, set, file)
		return r.catalog.classify(err)
	})
	return live, err
}

// give adds some of a file's rows to the batches. After an outage it goes on from the first that it has not given.
func (r *reading) give(ctx context.Context, file *dataFile, positions *roaring.Bitmap, weight int64) error {
	for table, fields := range r.columns {
		left, given := positions.Clone(), uint64(0)
		var refusal error
		err := r.patiently(ctx, func() error {
			left.RemoveRange(0, given)
			err := file.readDecoded(ctx, fields, false, left, func(position uint32, packed []byte) error {
				given, refusal = uint64(position)+1, r.add(table, weight, packed)
				return refusal
			})
			if refusal != nil {
				return nil
			}
			return r.catalog.classify(err)
		})
		if err = cmp.Or(refusal, err); err != nil {
			return err
		}
	}
	return nil
}

// readDecoded visits the rows at some positions, in the types that SQL sees.
func (f *dataFile) readDecoded(ctx context.Context, fields []ice.NestedField, anyFloat bool, wanted *roaring.Bitmap, visit func(position uint32, packed []byte) error) error {
	if wanted.IsEmpty() {
		return nil
	}
	var decoded []byte
	var count uint64
	err := f.storage.readSome(ctx, f, fields, wanted, func(position uint32, held []byte) (err error) {
		if count++; count%batchRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if decoded, err = appendDecoded(decoded[:0], fields, anyFloat, held); err != nil {
			return err
		}
		return visit(position, decoded)
	})
	if err == nil && count != wanted.GetCardinality() {
		err = fmt.Errorf("%s has fewer rows than its manifest says", f.FilePath())
	}
	return err
}

func (r *reading) add(table int, weight int64, packed []byte) error {
	if r.batched >= connectors.BatchChanges || len(r.batch.Changes) >= connectors.BatchBytes {
		r.amid = r.amid || r.batch.Mode.Live()
		if err := r.emit(); err != nil {
			return err
		}
	}
	r.batch.Changes.Add(table, weight, packed)
	if r.batched++; r.progress != nil {
		r.progress[table].Rows++
	}
	return nil
}

// emitAt ends the batch at a position. A copy that breaks into a snapshot's changes has none until it is whole.
func (r *reading) emitAt(at position) error {
	r.at, r.amid = at, r.amid && !r.batch.Mode.Live()
	if !r.amid {
		r.batch.Position = at.encode()
	}
	if r.batch.Mode.Live() && len(r.batch.Changes) > 0 {
		r.batch.Ends = []int{len(r.batch.Changes)}
	}
	return r.emit()
}

func (r *reading) emit() error {
	full := r.batch
	full.Progress = slices.Clone(r.progress)
	r.batch, r.batched = connectors.Batch{Mode: full.Mode}, 0
	return r.request.Emit(&full)
}
