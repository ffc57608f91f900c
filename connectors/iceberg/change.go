package iceberg

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

// change is one commit in the making: the files it adds to its base, and the rows and files it removes.
type change struct {
	*draft
	files *fileSet
	// operation is empty for a commit that adds no snapshot.
	operation table.Operation
	removed   map[string]bool
	// deletes holds positions by the index's file numbers, until they are written.
	deletes map[uint32]*roaring.Bitmap
	// indexed says that the index is the ledger.
	indexed bool
}

// filesOf returns the files of a version's current snapshot.
func (s *Sink) filesOf(ctx context.Context, v *version) (*fileSet, error) {
	if snapshot := v.metadata.CurrentSnapshot(); snapshot == nil || s.files == nil || s.files.list != snapshot.ManifestList {
		files, err := s.catalog.storage.readFileSet(ctx, snapshot, s.files)
		if err != nil {
			return nil, err
		}
		s.files = files
	}
	return s.files, nil
}

func (s *Sink) begin(ctx context.Context, base *version) (*change, error) {
	files, err := s.filesOf(ctx, base)
	if err != nil {
		return nil, err
	}
	return &change{draft: s.newDraft(base, &s.desk), files: files, removed: map[string]bool{}, deletes: map[uint32]*roaring.Bitmap{}}, nil
}

// useIndex makes the index the ledger, unless it is already.
func (c *change) useIndex(ctx context.Context) error {
	if c.indexed {
		return nil
	}
	c.indexed, c.ledger = true, &c.sink.index
	return c.sink.readyIndex(ctx, c)
}

// storeIndex follows the change's commit. A failure costs only a rebuild.
func (c *change) storeIndex() {
	s := c.sink
	switch {
	case !c.indexed:
	case s.appends():
		s.noteUpkeep("storing the index", s.index.drop())
	default:
		s.noteUpkeep("storing the index", s.index.commit(s.files, s.keyFields(c.schema)))
	}
}

// specOf returns one of the table's specs, or the one that this change adds.
func (c *change) specOf(id int32) ice.PartitionSpec {
	if spec := c.base.metadata.PartitionSpecByID(int(id)); spec != nil {
		return *spec
	}
	return c.spec
}

// removeFile takes a data file out of the table, with its own delete files.
func (c *change) removeFile(file *dataFile) {
	c.removed[file.FilePath()] = true
	for _, deletes := range file.deletes {
		c.removed[deletes.FilePath()] = true
	}
}

func (c *change) deleteAt(at place) {
	if c.deletes[at.file] == nil {
		c.deletes[at.file] = roaring.New()
	}
	c.deletes[at.file].Add(at.position)
}

// takeDeletes returns the positions that are still to be deleted from a file, or nil.
func (c *change) takeDeletes(file *dataFile) *roaring.Bitmap {
	if len(c.deletes) == 0 {
		return nil
	}
	number := c.ledger.number(file.FilePath())
	defer delete(c.deletes, number)
	return c.deletes[number]
}

// dataFiles returns the base's and the added ones. No delete file may have been added yet.
func (c *change) dataFiles() []*dataFile {
	files := slices.Clone(c.files.data)
	for _, file := range c.added {
		files = append(files, &dataFile{DataFile: file, storage: c.sink.catalog.storage, partition: partitionOf(file)})
	}
	return files
}

// writeDeletes is a change's last work on files.
func (c *change) writeDeletes(ctx context.Context) error {
	for _, file := range c.dataFiles() {
		if positions := c.takeDeletes(file); positions != nil {
			if err := c.deleteRows(ctx, file, positions); err != nil {
				return err
			}
		}
	}
	if len(c.deletes) > 0 {
		return c.sink.index.check(errors.New("it names a file that the table lacks"))
	}
	// A file that this very commit emptied never enters the table.
	c.added = slices.DeleteFunc(c.added, func(file ice.DataFile) bool { return c.removed[file.FilePath()] })
	c.discardIf(ctx, func(out *output) bool { return c.removed[out.location] })
	if len(c.removed) > 0 {
		c.removeSpentDeletes()
	}
	return nil
}

// deleteRows writes one delete file for a data file, or removes the data file if no row is left.
//
// The new file takes in each earlier one that is small, or at most twice its own size. So their
// sizes at least double from one to the next, and a position is rewritten a logarithmic number of times.
func (c *change) deleteRows(ctx context.Context, file *dataFile, positions *roaring.Bitmap) error {
	fresh := int64(positions.GetCardinality())
	mayEmpty := fresh+file.deleteCount() >= file.Count()
	earlier := slices.SortedFunc(slices.Values(file.deletes), func(a, b ice.DataFile) int { return int(a.Count() - b.Count()) })
	taken := 0
	for ; taken < len(earlier) && (mayEmpty || earlier[taken].Count() <= max(2*fresh, c.sink.limits.smallCount)); taken++ {
		fresh += earlier[taken].Count()
		c.removed[earlier[taken].FilePath()] = true
	}
	if err := file.readDeletes(ctx, positions, earlier[:taken]); err != nil {
		return err
	}
	if int64(positions.GetCardinality()) == file.Count() {
		c.removeFile(file)
		return nil
	}
	writer, err := c.newParquet(ice.PositionalDeleteSchema, parquetOptions{})
	if err != nil {
		return err
	}
	target := file.FilePath()
	packed := row.AppendBytes(nil, []byte(target))
	pathEnd := len(packed)
	for each := positions.Iterator(); each.HasNext(); {
		packed = row.AppendInt(packed[:pathEnd], int64(each.Next()))
		if err := writer.write(packed); err != nil {
			return err
		}
	}
	deletes, err := writer.finish(ctx, c.specOf(file.SpecID()), file.Partition(), &target)
	if err != nil {
		return err
	}
	c.added = append(c.added, deletes)
	return nil
}

// removeSpentDeletes takes out other engines' delete files that no remaining data file may need.
func (c *change) removeSpentDeletes() {
	needed := map[string]bool{}
	for _, file := range c.files.data {
		for _, deletes := range file.shared {
			needed[deletes.FilePath()] = needed[deletes.FilePath()] || !c.removed[file.FilePath()]
		}
	}
	for _, entry := range c.files.loose {
		if location := entry.DataFile().FilePath(); !needed[location] {
			c.removed[location] = true
		}
	}
}
