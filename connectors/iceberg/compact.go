package iceberg

import (
	"context"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/killpoint"
)

// errOvertaken says that a merge no longer fits the table. That is no fault: the next starts afresh.
var errOvertaken = errors.New("the table has changed under the merge")

// merge rewrites groups of files while the writer goes on committing. Rows that the writer
// deletes meanwhile are deleted from the new files, in the commit that adds those.
type merge struct {
	*draft
	groups [][]*dataFile
	// claims is the sink's count at the start. Whoever held the table in between may have swept our files.
	claims int
	// skipped has the rows that were already deleted, by the location of each input.
	skipped map[string]*roaring.Bitmap
	// journal is nil for a log of events.
	journal *journal
}

// planMerge returns nil if none is due. Rows that a resync is yet to mend are not worth one.
func (s *Sink) planMerge(ctx context.Context) (*merge, error) {
	base := s.latest.Load()
	if !s.mayMerge(base) || base.cursor().Same(connectors.Cursor{}) {
		return nil, nil
	}
	files, err := s.filesOf(ctx, base)
	if err != nil {
		return nil, err
	}
	groups := s.limits.pick(files.data, s.overdue(base.schema))
	if len(groups) == 0 {
		return nil, nil
	}
	return &merge{draft: s.newDraft(base, &s.keeper.desk), groups: groups, claims: s.claims, skipped: map[string]*roaring.Bitmap{}}, nil
}

// mayMerge leaves a change of shape to the writer, which makes it together with the rows.
func (s *Sink) mayMerge(v *version) bool {
	return s.checkHeld(v) == nil && v.same(v.storedShape()) && s.checkSupported(v) == nil
}

// run takes the sink's turn only to commit.
func (m *merge) run(ctx context.Context) (err error) {
	s := m.sink
	defer m.discard(ctx)
	if !s.appends() {
		if m.journal, err = newJournal(s.config.CacheDir); err != nil {
			return err
		}
		defer m.journal.close()
		m.ledger = m.journal
	}
	for _, group := range m.groups {
		if err := m.rewrite(ctx, group); err != nil {
			return err
		}
	}
	if s.keeper.beforeLanding != nil {
		s.keeper.beforeLanding()
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	if err := m.land(ctx); err != nil {
		s.index.abandon()
		return err
	}
	s.compactions.Add(int64(len(m.groups)))
	s.compactedRows.Add(m.copied)
	return nil
}

func (m *merge) rewrite(ctx context.Context, group []*dataFile) error {
	for _, file := range group {
		skipped, err := file.deleted(ctx)
		if err != nil {
			return err
		}
		m.skipped[file.FilePath()] = skipped
		if err := m.copyRows(ctx, file, skipped); err != nil {
			return err
		}
	}
	return m.endRows(ctx, nil)
}

// land commits the merge on the table as it is now.
func (m *merge) land(ctx context.Context) error {
	s := m.sink
	base, err := s.load(ctx)
	if err != nil {
		return err
	}
	if s.claims != m.claims || !s.mayMerge(base) || !base.same(m.shape) {
		return errOvertaken
	}
	c, err := s.begin(ctx, base)
	if err != nil {
		return err
	}
	defer c.discard(ctx)
	lost, err := m.removeInputs(ctx, c)
	if err != nil {
		return err
	}
	if len(lost) > 0 && (m.journal == nil || s.config.CopyOnWrite) {
		return errOvertaken
	}
	c.takeOver(m.draft)
	if m.journal != nil {
		if err := m.replay(ctx, c, lost); err != nil {
			return err
		}
	}
	if err := c.writeDeletes(ctx); err != nil {
		return err
	}
	// Readers of changes skip a replace, which is known to leave the rows as they were.
	switch c.expired = m.expired; {
	case m.expired == 0:
		c.operation = table.OpReplace
	case len(c.added) == 0:
		c.operation = table.OpDelete
	default:
		c.operation = table.OpOverwrite
	}
	if _, err := s.commit(ctx, c, s.fence, base.rowsAt); err != nil {
		return err
	}
	s.compactedBytes.Add(c.addedBytes())
	killpoint.Reach("iceberg-compacted")
	c.storeIndex()
	return nil
}

// removeInputs takes the merged files out of the table, and returns the rows that each has lost
// since it was read. One that has left the table has lost all: they are deleted, or stored elsewhere.
func (m *merge) removeInputs(ctx context.Context, c *change) (map[string]*roaring.Bitmap, error) {
	current := make(map[string]*dataFile, len(c.files.data))
	for _, file := range c.files.data {
		current[file.FilePath()] = file
	}
	lost := map[string]*roaring.Bitmap{}
	for _, group := range m.groups {
		for _, input := range group {
			location := input.FilePath()
			now := current[location]
			if now == nil {
				lost[location] = roaring.Flip(roaring.New(), 0, uint64(input.Count()))
				continue
			}
			if c.removeFile(now); now.hasSameDeletes(input) {
				continue
			}
			deleted, err := now.deleted(ctx)
			if err != nil {
				return nil, err
			}
			if !roaring.AndNot(m.skipped[location], deleted).IsEmpty() {
				// A rollback has brought back rows that the merge left out.
				return nil, errOvertaken
			}
			lost[location] = deleted
		}
	}
	if len(c.removed) == 0 {
		return nil, errOvertaken
	}
	return lost, nil
}

// replay enters the merge's moves in the index, and deletes the copies of lost rows.
func (m *merge) replay(ctx context.Context, c *change, lost map[string]*roaring.Bitmap) error {
	if err := c.useIndex(ctx); err != nil {
		return err
	}
	index := &m.sink.index
	numbers, gone := make([]uint32, len(m.journal.locations)), make([]*roaring.Bitmap, len(m.journal.locations))
	for i := 1; i < len(numbers); i++ {
		numbers[i], gone[i] = index.number(m.journal.locations[i]), lost[m.journal.locations[i]]
	}
	return m.journal.each(func(key []byte, from, to place) error {
		isLost := gone[from.file] != nil && gone[from.file].Contains(from.position)
		if from.file, to.file = numbers[from.file], numbers[to.file]; !isLost {
			return index.moveItem(key, from, to)
		}
		if to != nowhere {
			c.deleteAt(to)
		}
		return nil
	})
}
