package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

// fileSet is the files of one snapshot.
type fileSet struct {
	// list is the location of the snapshot's manifest list.
	list      string
	manifests []manifest
	// entries has every file, and data the data files, oldest first.
	entries []entry
	data    []*dataFile
	// loose holds the delete files that do not belong to one live data file. Only other engines leave such.
	loose []entry
	// equalities are the equality delete files, which are in no data file's lists.
	equalities []entry
}

func (s *fileSet) byLocation() map[string]*dataFile {
	files := make(map[string]*dataFile, len(s.data))
	for _, file := range s.data {
		files[file.FilePath()] = file
	}
	return files
}

// manifest is a manifest with its live files.
type manifest struct {
	ice.ManifestFile
	entries []entry
}

type entry struct {
	ice.ManifestEntry
	partition partitionID
}

func oldestFirst(a, b entry) int { return cmp.Compare(a.SequenceNum(), b.SequenceNum()) }

// dataFile is a data file with its deletes.
type dataFile struct {
	ice.DataFile
	storage   *storage
	sequence  int64
	partition partitionID
	// deletes name this file alone. shared may name it among others.
	deletes, shared []ice.DataFile
}

// deleteCount is at least the number of rows that the file's own delete files remove.
func (f *dataFile) deleteCount() (count int64) {
	for _, deletes := range f.deletes {
		count += deletes.Count()
	}
	return count
}

// deadRows is deleteCount as far as it can be true.
func (f *dataFile) deadRows() int64 { return min(f.deleteCount(), f.Count()) }

func (f *dataFile) hasSameDeletes(other *dataFile) bool {
	return sameFiles(f.deletes, other.deletes) && sameFiles(f.shared, other.shared)
}

func sameFiles(a, b []ice.DataFile) bool {
	return slices.EqualFunc(a, b, func(a, b ice.DataFile) bool { return a.FilePath() == b.FilePath() })
}

// readFileSet reads those of a snapshot's manifests that known, which may be nil, does not have.
// A nil snapshot has no files.
func (s *storage) readFileSet(ctx context.Context, snapshot *table.Snapshot, known *fileSet) (*fileSet, error) {
	if snapshot == nil {
		return &fileSet{}, nil
	}
	listed, err := snapshot.Manifests(s.during(ctx))
	if err != nil {
		return nil, err
	}
	read := map[string][]entry{}
	if known != nil {
		for _, m := range known.manifests {
			read[m.FilePath()] = m.entries
		}
	}
	manifests := make([]manifest, len(listed))
	for i, file := range listed {
		entries, ok := read[file.FilePath()]
		if !ok {
			if entries, err = s.readEntries(ctx, file); err != nil {
				return nil, err
			}
		}
		manifests[i] = manifest{file, entries}
	}
	return s.newFileSet(snapshot.ManifestList, manifests), nil
}

func (s *storage) readEntries(ctx context.Context, file ice.ManifestFile) (entries []entry, _ error) {
	for live, err := range file.Entries(s.during(ctx), true) {
		if err == nil {
			err = s.checkReadable(live.DataFile())
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{live, partitionOf(live.DataFile())})
	}
	return entries, nil
}

func (s *storage) checkReadable(file ice.DataFile) error {
	switch {
	case file.ContentType() == ice.EntryContentEqDeletes && !s.readsEqualities:
		return setupError(rewriteFiles, "%s holds equality deletes", file.FilePath())
	case file.FileFormat() != ice.ParquetFile:
		return setupError(rewriteFiles, "%s is not Parquet", file.FilePath())
	case !isReachable(file.FilePath()):
		return unreachable(file.FilePath())
	case file.Count() > math.MaxUint32:
		return setupError(rewriteFiles, "%s has %d rows, too many for one file", file.FilePath(), file.Count())
	}
	return nil
}

func (s *storage) newFileSet(list string, manifests []manifest) *fileSet {
	var entries []entry
	for _, m := range manifests {
		entries = append(entries, m.entries...)
	}
	slices.SortStableFunc(entries, oldestFirst)
	set := &fileSet{list: list, manifests: manifests, entries: entries}
	byPath := make(map[string]*dataFile, len(entries))
	for _, entry := range entries {
		if file := entry.DataFile(); file.ContentType() == ice.EntryContentData {
			byPath[file.FilePath()] = &dataFile{DataFile: file, storage: s, sequence: entry.SequenceNum(), partition: entry.partition}
			set.data = append(set.data, byPath[file.FilePath()])
		}
	}
	for _, entry := range entries {
		deletes := entry.DataFile()
		if deletes.ContentType() == ice.EntryContentEqDeletes {
			set.equalities = append(set.equalities, entry)
		}
		if deletes.ContentType() != ice.EntryContentPosDeletes {
			continue
		}
		target := soleTarget(deletes)
		if file := byPath[target]; file != nil && file.sequence <= entry.SequenceNum() {
			file.deletes = append(file.deletes, deletes)
			continue
		}
		set.loose = append(set.loose, entry)
		for _, file := range set.data {
			if target == "" && file.partition == entry.partition && file.sequence <= entry.SequenceNum() {
				file.shared = append(file.shared, deletes)
			}
		}
	}
	return set
}

// soleTarget returns the one data file that a delete file names, or "" if there may be several.
func soleTarget(deletes ice.DataFile) string {
	if target := deletes.ReferencedDataFile(); target != nil {
		return *target
	}
	pathID := ice.PositionalDeleteSchema.Field(0).ID
	if lowest := deletes.LowerBoundValues()[pathID]; bytes.Equal(lowest, deletes.UpperBoundValues()[pathID]) {
		return string(lowest)
	}
	return ""
}

// readDeletes adds to positions the rows of f that some of its own delete files remove.
func (f *dataFile) readDeletes(ctx context.Context, positions *roaring.Bitmap, own []ice.DataFile) error {
	for _, deletes := range own {
		err := f.storage.readParquet(ctx, deletes, ice.PositionalDeleteSchema.Fields()[1:], func(_ uint32, packed []byte) error {
			return f.addPosition(positions, packed)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *dataFile) addPosition(positions *roaring.Bitmap, packed []byte) error {
	field, _ := row.Next(packed)
	if field == nil {
		return fmt.Errorf("a delete file of %s has no positions", f.FilePath())
	}
	if position := row.Int64(field); position >= 0 && position < f.Count() {
		positions.Add(uint32(position))
	}
	return nil
}

// deleted returns the positions of all of f's deleted rows.
func (f *dataFile) deleted(ctx context.Context) (*roaring.Bitmap, error) {
	positions := roaring.New()
	for _, deletes := range f.shared {
		err := f.storage.readParquet(ctx, deletes, ice.PositionalDeleteSchema.Fields(), func(_ uint32, packed []byte) error {
			if target, rest := row.Next(packed); string(target) == f.FilePath() {
				return f.addPosition(positions, rest)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return positions, f.readDeletes(ctx, positions, f.deletes)
}

// readLive is readParquet without the deleted rows.
func (f *dataFile) readLive(ctx context.Context, fields []ice.NestedField, visit func(position uint32, packed []byte) error) error {
	deleted, err := f.deleted(ctx)
	if err != nil {
		return err
	}
	return f.readExcept(ctx, deleted, fields, visit)
}

func (f *dataFile) readExcept(ctx context.Context, skipped *roaring.Bitmap, fields []ice.NestedField, visit func(position uint32, packed []byte) error) error {
	gaps := skipped.Iterator()
	return f.storage.readParquet(ctx, f, fields, func(position uint32, packed []byte) error {
		if position%batchRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if gaps.HasNext() && gaps.PeekNext() == position {
			gaps.Next()
			return nil
		}
		return visit(position, packed)
	})
}
