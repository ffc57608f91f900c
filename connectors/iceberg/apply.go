package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/killpoint"
)

// Apply implements connectors.Sink.
func (s *Sink) Apply(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	base, err := s.loadAt(ctx, from)
	if err != nil {
		return err
	}
	c, err := s.begin(ctx, base)
	if err != nil {
		return s.classify(err)
	}
	d := &delta{change: c, owed: map[string]int64{}}
	if err := d.run(ctx, chunks, to); err != nil {
		c.discard(ctx)
		s.index.abandon()
		if errors.Is(err, errConflict) {
			if _, why := s.loadAt(ctx, from); why != nil {
				return why
			}
		}
		return err
	}
	killpoint.Reach("iceberg-committed")
	c.storeIndex()
	return nil
}

// loadAt returns the current version, if this writer still holds the table and left it at from.
func (s *Sink) loadAt(ctx context.Context, from connectors.Cursor) (*version, error) {
	if !s.claimed {
		return nil, errors.New("an Iceberg sink must be claimed before it is written")
	}
	current, err := s.load(ctx)
	if err != nil {
		return nil, s.classify(err)
	}
	if err := s.checkHeld(current); err != nil {
		return nil, err
	}
	if !current.cursor().Same(from) {
		return nil, connectors.ErrCursorMoved
	}
	return current, s.classify(s.checkSupported(current))
}

// checkHeld fails unless this writer's claim stands in a version, which may be nil.
func (s *Sink) checkHeld(v *version) error {
	switch {
	case v == nil || v.checkpoint == nil:
		return connectors.ErrCursorMoved
	case v.checkpoint.Owner != s.layout.Owner:
		return setupError("give one of the two another table", "the sink %s has taken over table %s", v.checkpoint.Owner, s.config.Table)
	case v.checkpoint.Fence > s.fence:
		return &connectors.FencedError{By: v.checkpoint.Fence}
	case v.checkpoint.Fence < s.fence:
		return connectors.ErrCursorMoved
	}
	return nil
}

// delta turns one Apply's records into a change.
type delta struct {
	*change
	records int64
	// owed counts a bag's removals that came ahead of the copies they remove.
	owed map[string]int64
	// highest is the greatest key so far in a table that began empty. A greater one needs no look-up.
	highest []byte
	// rewriting is the partition of the file that was rewritten last.
	rewriting partitionID
}

func (d *delta) run(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], to connectors.Cursor) error {
	s := d.sink
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		if err := d.addChunk(ctx, chunk); err != nil {
			return s.classify(err)
		}
	}
	if err := d.finish(ctx, to); err != nil {
		return s.classify(err)
	}
	killpoint.Reach("iceberg-files-written")
	_, err := s.commit(ctx, d.change, s.fence, to)
	return s.classify(err)
}

func (d *delta) addChunk(ctx context.Context, chunk connectors.Chunk) error {
	if err := ctx.Err(); err != nil || len(chunk) == 0 {
		return err
	}
	// Only a resync removes rows from a log. The index is then built for this one commit, and
	// leaves out the rows added so far.
	if !d.indexed && (!d.sink.appends() || slices.ContainsFunc(chunk, func(record connectors.Record) bool { return record.Weight < 0 })) {
		if err := d.endRows(ctx, nil); err != nil {
			return err
		}
		if err := d.useIndex(ctx); err != nil {
			return err
		}
	}
	d.records += int64(len(chunk))
	add := d.addKeyed
	if d.sink.isBag() {
		add = d.addCopies
	}
	for i := range chunk {
		if err := add(ctx, &chunk[i]); err != nil {
			return err
		}
	}
	return nil
}

func (d *delta) addKeyed(ctx context.Context, record *connectors.Record) error {
	if record.Weight == 0 {
		return nil
	}
	if len(d.files.data) == 0 && bytes.Compare(record.Key, d.highest) > 0 {
		d.highest = append(d.highest[:0], record.Key...)
	} else if _, err := d.remove(record.Key, math.MaxInt64); err != nil {
		return err
	}
	if record.Weight < 0 || d.horizon.excludes(record.Value) {
		return nil
	}
	return d.addRow(ctx, record.Key, record.Value, nowhere)
}

func (d *delta) addCopies(ctx context.Context, record *connectors.Record) error {
	weight, expired := record.Weight, d.horizon.excludes(record.Key)
	if owed, ok := d.owed[string(record.Key)]; ok {
		weight -= owed
		delete(d.owed, string(record.Key))
	}
	if weight < 0 {
		removed, err := d.remove(record.Key, -weight)
		if removed < -weight && !expired {
			d.owed[string(record.Key)] = -weight - removed
		}
		return err
	}
	for ; weight > 0 && !expired; weight-- {
		if err := d.addRow(ctx, record.Key, record.Key, nowhere); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes up to limit rows of a key. An adopted table may hold even a unique key twice.
func (d *delta) remove(key []byte, limit int64) (int64, error) {
	places, err := d.sink.index.take(key, limit)
	for _, at := range places {
		d.deleteAt(at)
	}
	return int64(len(places)), err
}

// finish writes the remaining files and chooses the operation.
func (d *delta) finish(ctx context.Context, to connectors.Cursor) error {
	for key := range d.owed {
		return fmt.Errorf("the row (%.200s) is to be removed, and the table does not hold it; drop the table so that millrace fills it again", d.sink.NewCodec().ShowKey([]byte(key)))
	}
	if d.records == 0 && to.Same(connectors.Cursor{}) {
		// This only announces a resync. Readers keep the old columns until its rows come.
		d.shape = d.base.storedShape()
	} else if err := d.endDataFiles(ctx); err != nil {
		return err
	}
	addsRows, deletesRows := len(d.added) > 0, len(d.deletes)+len(d.removed) > 0
	if err := d.writeDeletes(ctx); err != nil {
		return err
	}
	reshapes := d.schema.ID != d.base.metadata.CurrentSchema().ID || len(d.retired) > 0
	// Other engines look for conflicts by these names.
	switch from := d.base.cursor(); {
	case addsRows && deletesRows:
		d.operation = table.OpOverwrite
	case deletesRows:
		d.operation = table.OpDelete
	case addsRows || reshapes || d.base.evolves || d.base.head() != d.base.checkpoint.Snapshot || from.History != to.History || from.Plan != to.Plan:
		d.operation = table.OpAppend
	}
	return nil
}

func (d *delta) endDataFiles(ctx context.Context) error {
	if err := d.endRows(ctx, d.deletes[waitingFile]); err != nil {
		return err
	}
	delete(d.deletes, waitingFile)
	return d.rewriteFiles(ctx)
}

// rewriteFiles copies the live rows of the files that cannot stay: those of a retired spec, and
// under copy-on-write those that would need a delete file.
func (d *delta) rewriteFiles(ctx context.Context) error {
	copyOnWrite := d.sink.config.CopyOnWrite
	if !copyOnWrite && len(d.retired) == 0 {
		return nil
	}
	files := d.dataFiles()
	// A partition's rows then go straight to its files.
	slices.SortStableFunc(files, byPartition)
	for _, file := range files {
		losesRows := len(d.deletes) > 0 && d.deletes[d.ledger.number(file.FilePath())] != nil || len(file.deletes)+len(file.shared) > 0
		if mustGo := copyOnWrite && losesRows || slices.Contains(d.retired, int(file.SpecID())); !mustGo {
			continue
		}
		if err := d.rewriteFile(ctx, file); err != nil {
			return err
		}
	}
	return d.endRows(ctx, nil)
}

func (d *delta) rewriteFile(ctx context.Context, file *dataFile) error {
	if !d.sink.appends() {
		if err := d.useIndex(ctx); err != nil {
			return err
		}
	}
	if d.filling != nil && d.rewriting != file.partition {
		if err := d.endDataFile(ctx); err != nil {
			return err
		}
	}
	d.rewriting = file.partition
	skipped, err := file.deleted(ctx)
	if err != nil {
		return err
	}
	if positions := d.takeDeletes(file); positions != nil {
		skipped.Or(positions)
	}
	d.removeFile(file)
	if int64(skipped.GetCardinality()) == file.Count() {
		return nil
	}
	return d.copyRows(ctx, file, skipped)
}
