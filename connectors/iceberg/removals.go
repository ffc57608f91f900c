package iceberg

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

// removals knows which rows each delete file takes from each data file, so that a commit costs only the delete files that it adds.
type removals struct {
	metadata table.Metadata
	// positions is by the location of a delete file, and then by that of a data file.
	positions map[string]map[string]*roaring.Bitmap
	keys      equalityKeys
}

func newRemovals(metadata table.Metadata) *removals {
	return &removals{metadata: metadata, positions: map[string]map[string]*roaring.Bitmap{}}
}

// live returns the positions of a file's rows that a snapshot has not deleted. A nil file has none.
func (r *removals) live(ctx context.Context, set *fileSet, file *dataFile) (*roaring.Bitmap, error) {
	live := roaring.New()
	if file == nil {
		return live, nil
	}
	live.AddRange(0, uint64(file.Count()))
	equalities := set.equalitiesOf(file)
	if err := r.readEqualities(ctx, file, equalities); err != nil {
		return nil, err
	}
	for _, deletes := range slices.Concat(file.deletes, file.shared, equalities) {
		if r.positions[deletes.FilePath()] == nil {
			if err := r.readPositions(ctx, file, deletes); err != nil {
				return nil, err
			}
		}
		if gone := r.positions[deletes.FilePath()][file.FilePath()]; gone != nil {
			live.AndNot(gone)
		}
	}
	return live, nil
}

// readPositions reads a position delete file once, for all the data files that it names.
func (r *removals) readPositions(ctx context.Context, file *dataFile, deletes ice.DataFile) error {
	found := map[string]*roaring.Bitmap{}
	var err error
	if soleTarget(deletes) != "" {
		found[file.FilePath()] = roaring.New()
		err = file.readDeletes(ctx, found[file.FilePath()], []ice.DataFile{deletes})
	} else {
		err = file.storage.readParquet(ctx, deletes, ice.PositionalDeleteSchema.Fields(), func(_ uint32, packed []byte) error {
			target, rest := row.Next(packed)
			if found[string(target)] == nil {
				found[string(target)] = roaring.New()
			}
			if field, _ := row.Next(rest); field != nil && row.Int64(field) == int64(uint32(row.Int64(field))) {
				found[string(target)].Add(uint32(row.Int64(field)))
			}
			return nil
		})
	}
	if err == nil {
		r.positions[deletes.FilePath()] = found
	}
	return err
}

// keepOnly forgets the delete files that a snapshot does not have, and all keys.
func (r *removals) keepOnly(set *fileSet) {
	kept := make(map[string]map[string]*roaring.Bitmap, len(r.positions))
	for _, entry := range set.entries {
		if location := entry.DataFile().FilePath(); r.positions[location] != nil {
			kept[location] = r.positions[location]
		}
	}
	r.positions, r.keys = kept, equalityKeys{}
}
