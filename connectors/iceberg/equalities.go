package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
)

const (
	// maxEqualityBytes bounds the memory for the keys that are deleted from one data file, each with keyOverhead.
	maxEqualityBytes = 512 << 20
	keyOverhead      = 96
)

// equalityKeys holds the rows of some equality delete files.
type equalityKeys struct {
	// files has, by the ids of the columns and then by their packed values, the locations of those that delete such rows.
	files map[string]map[string][]string
	read  map[string]bool
	bytes int
}

// equalitiesOf returns the equality delete files that may take rows from a data file: the later ones of its partition, or of none.
func (s *fileSet) equalitiesOf(file *dataFile) (found []ice.DataFile) {
	for _, entry := range s.equalities {
		deletes := entry.DataFile()
		if file.sequence < entry.SequenceNum() && (entry.partition == file.partition || len(deletes.Partition()) == 0) {
			found = append(found, deletes)
		}
	}
	return found
}

func sameEqualities(a, b *fileSet) bool {
	return slices.EqualFunc(a.equalities, b.equalities, func(a, b entry) bool { return a.DataFile().FilePath() == b.DataFile().FilePath() })
}

// readEqualities finds the rows of a data file that each of some delete files removes, unless that is known.
func (r *removals) readEqualities(ctx context.Context, file *dataFile, all []ice.DataFile) error {
	byColumns := map[string][]ice.DataFile{}
	for _, deletes := range all {
		if r.positions[deletes.FilePath()] == nil {
			r.positions[deletes.FilePath()] = map[string]*roaring.Bitmap{}
		}
		if _, known := r.positions[deletes.FilePath()][file.FilePath()]; !known && !r.apart(file, deletes) {
			columns := fmt.Sprint(deletes.EqualityFieldIDs())
			byColumns[columns] = append(byColumns[columns], deletes)
		}
	}
	if r.keys.files == nil || r.keys.bytes > maxEqualityBytes/2 {
		r.keys = equalityKeys{files: map[string]map[string][]string{}, read: map[string]bool{}}
	}
	for columns, group := range byColumns {
		if err := r.match(ctx, file, columns, group); err != nil {
			r.keys = equalityKeys{}
			return err
		}
	}
	return nil
}

// match reads a data file once, for delete files that compare the same columns.
func (r *removals) match(ctx context.Context, file *dataFile, columns string, group []ice.DataFile) error {
	var fields []ice.NestedField
	for _, id := range group[0].EqualityFieldIDs() {
		field, found := r.field(id)
		if !found {
			return setupError(rewriteFiles, "%s deletes by the column with id %d, which is not a plain one of the table", group[0].FilePath(), id)
		}
		fields = append(fields, field)
	}
	found := map[string]*roaring.Bitmap{}
	for _, deletes := range group {
		found[deletes.FilePath()] = roaring.New()
		if err := r.keys.add(ctx, file.storage, columns, fields, deletes); err != nil {
			return err
		}
	}
	keys := r.keys.files[columns]
	err := file.storage.readParquet(ctx, file, fields, func(position uint32, packed []byte) error {
		for _, location := range keys[string(packed)] {
			if gone := found[location]; gone != nil {
				gone.Add(position)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for location, gone := range found {
		if gone.IsEmpty() {
			gone = nil
		}
		r.positions[location][file.FilePath()] = gone
	}
	return nil
}

func (k *equalityKeys) add(ctx context.Context, files *storage, columns string, fields []ice.NestedField, deletes ice.DataFile) error {
	location := deletes.FilePath()
	if k.read[location] {
		return nil
	}
	if k.read[location] = true; k.files[columns] == nil {
		k.files[columns] = map[string][]string{}
	}
	keys := k.files[columns]
	return files.readParquet(ctx, deletes, fields, func(_ uint32, packed []byte) error {
		if k.bytes += len(packed) + keyOverhead; k.bytes > maxEqualityBytes {
			return setupError("compact the table with the engine that wrote it", "its equality deletes need over %d MiB of memory", maxEqualityBytes>>20)
		}
		keys[string(packed)] = append(keys[string(packed)], location)
		return nil
	})
}

// field finds a top-level column in any schema, since a delete goes on comparing one that has been dropped.
func (r *removals) field(id int) (ice.NestedField, bool) {
	for _, schema := range slices.Backward(r.metadata.Schemas()) {
		for i := range schema.NumFields() {
			if field := schema.Field(i); field.ID == id {
				_, plain := field.Type.(ice.PrimitiveType)
				return field, plain
			}
		}
	}
	return ice.NestedField{}, false
}

// apart reports whether the bounds of some column show that a delete file has no row of a data file.
func (r *removals) apart(file, deletes ice.DataFile) bool {
	return slices.ContainsFunc(deletes.EqualityFieldIDs(), func(id int) bool {
		field, _ := r.field(id)
		if nulls, counted := deletes.NullValueCounts()[id]; !counted || nulls > 0 {
			return false
		}
		return below(field.Type, file.UpperBoundValues()[id], deletes.LowerBoundValues()[id]) || below(field.Type, deletes.UpperBoundValues()[id], file.LowerBoundValues()[id])
	})
}

// below is false where it cannot tell.
func below(t ice.Type, upper, lower []byte) bool {
	switch t.(type) {
	case ice.StringType, ice.BinaryType:
		return len(upper) > 0 && bytes.Compare(upper, lower) < 0
	case ice.Int32Type, ice.Int64Type, ice.DateType, ice.TimestampType, ice.TimestampTzType:
		a, aKnown := integerBound(upper)
		b, bKnown := integerBound(lower)
		return aKnown && bKnown && cmp.Less(a, b)
	}
	return false
}

func integerBound(bound []byte) (value int64, known bool) {
	switch len(bound) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(bound))), true
	case 8:
		return int64(binary.LittleEndian.Uint64(bound)), true
	}
	return 0, false
}
