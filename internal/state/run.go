package state

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// run is an immutable sorted list of entries, stored as numbered blocks and a summary.
type run struct {
	store *Store
	id    uint64
	refs  atomic.Int32
	// busy says that a merge is reading it. Only the store's goroutine looks.
	busy bool

	runTotals
	// Block i's fence is a shortest string above all items before the block and not above any in it.
	fences     []byte
	fenceEnds  []uint32
	fenceLeads []uint64
	blocks     []atomic.Pointer[block]
	filter     filter
}

// runTotals opens a run's summary. Its fences follow, each with a uvarint length.
type runTotals struct {
	Bytes, Entries, Negatives int64
	FirstLead, LastLead       uint64
	// Latest is the greatest date of its items.
	Latest int64
}

const summaryBlock = math.MaxUint32

func blockKey(id uint64, number uint32) []byte {
	key := append(make([]byte, 0, 13), spaceRun)
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(key, id), number)
}

func (r *run) fence(i int) []byte { return r.fences[r.fenceEnds[i]:r.fenceEnds[i+1]] }

func (s *Store) openRun(id uint64) (*run, error) {
	summary, err := s.getBlock(nil, id, summaryBlock)
	if err != nil {
		return nil, fmt.Errorf("reading run %d: %w", id, err)
	}
	r := &run{store: s, id: id, fenceEnds: []uint32{0}}
	read, err := binary.Decode(summary, binary.BigEndian, &r.runTotals)
	if err != nil {
		return nil, fmt.Errorf("reading run %d: %w", id, err)
	}
	for rest := summary[read:]; len(rest) > 0; {
		length, width := uvarint(rest)
		fence := startOf(rest[width : width+length])
		r.fences = append(r.fences, fence...)
		r.fenceEnds = append(r.fenceEnds, uint32(len(r.fences)))
		r.fenceLeads = append(r.fenceLeads, lead(fence))
		rest = rest[width+length:]
	}
	r.blocks = make([]atomic.Pointer[block], len(r.fenceLeads))
	r.refs.Store(1)
	return r, nil
}

// getBlock may use the room of spare.
func (s *Store) getBlock(spare []byte, id uint64, number uint32) ([]byte, error) {
	key := blockKey(id, number)
	stored, err := s.get(spare[:0], key)
	if err != nil {
		return nil, err
	}
	return s.large.get(spare, key, stored)
}

func (r *run) read(dst []byte, number int) ([]byte, error) {
	data, err := r.store.getBlock(dst, r.id, uint32(number))
	if err != nil {
		return nil, unreadable(r.store.dir, fmt.Errorf("run %d, block %d: %w", r.id, number, err))
	}
	return data, nil
}

// cached returns a block, indexed for look-ups.
func (r *run) cached(number int) (*block, error) {
	slot := &r.blocks[number]
	if b := slot.Load(); b != nil {
		if !b.used.Load() {
			b.used.Store(true)
		}
		return b, nil
	}
	data, err := r.read(nil, number)
	if err != nil {
		return nil, err
	}
	b := indexBlock(data)
	r.store.cache.admit(slot, b)
	return b, nil
}

// writeRun stores what remains of a cursor's pass. It returns nil for no entries.
func (s *Store) writeRun(ctx context.Context, from *Cursor, filtered bool) (*run, error) {
	if !from.Next() {
		return nil, from.Err()
	}
	var f filter
	if filtered {
		f = s.cache.newFilter(from.entries())
	}
	id, err := s.ingest(ctx, from, f)
	var written *run
	if err == nil {
		written, err = s.openRun(id)
	}
	if err != nil {
		s.cache.freeFilter(f)
		return nil, err
	}
	written.filter = f
	return written, nil
}

func (s *Store) ingest(ctx context.Context, from *Cursor, f filter) (uint64, error) {
	id := s.lastRun.Add(1)
	path := filepath.Join(s.staging, strconv.FormatUint(id, 10)+".sst")
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return 0, fmt.Errorf("writing state: %w", err)
	}
	options := s.options.MakeWriterOptions(0, sstable.TableFormatPebblev4)
	options.IndexBlockSize = blockSize
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), options)
	if err = errors.Join(s.writeBlocks(ctx, table, id, from, f), table.Close()); err == nil {
		err = s.db.Ingest(ctx, []string{path})
	}
	if err != nil {
		// They may be what has filled the disk. The next Open removes them in any case.
		_, _ = os.Remove(path), s.large.remove(blockKey(id, 0), blockKey(id+1, 0))
		return 0, fmt.Errorf("writing state: %w", err)
	}
	return id, nil
}

func (s *Store) writeBlocks(ctx context.Context, table *sstable.Writer, id uint64, from *Cursor, f filter) error {
	put := func(number uint32, data []byte) error {
		key := blockKey(id, number)
		stored, err := s.large.put(key, data)
		if err != nil {
			return err
		}
		return table.Set(key, stored)
	}
	totals := runTotals{FirstLead: lead(from.item), Latest: Always}
	var data, fences, last []byte
	for number, more := uint32(0), true; more; number++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		fence := from.item[:0]
		if number > 0 {
			fence = startOf(separator(last, from.item))
		}
		fences = append(binary.AppendUvarint(fences, uint64(len(fence))), fence...)
		lastStart := 0
		for data = data[:0]; more && len(data) < blockSize; more = from.Next() {
			data = appendEntryHead(data, len(from.item), from.Weight())
			lastStart, data = len(data), append(data, from.item...)
			f.add(from.Item())
			totals.Entries++
			totals.Latest = max(totals.Latest, from.dating.of(from.item))
			if from.Weight() < 0 {
				totals.Negatives++
			}
		}
		last = data[lastStart:]
		totals.Bytes, totals.LastLead = totals.Bytes+int64(len(data)), lead(last)
		if err := put(number, data); err != nil {
			return err
		}
	}
	summary, err := binary.Append(nil, binary.BigEndian, totals)
	return errors.Join(err, from.Err(), put(summaryBlock, append(summary, fences...)))
}

// separator returns the shortest prefix of next that is above the smaller previous.
func separator(previous, next []byte) []byte { return next[:sharedLength(previous, next)+1] }

func retain(runs []*run) []*run {
	for _, r := range runs {
		r.refs.Add(1)
	}
	return runs
}

func release(runs []*run) error {
	var errs []error
	for _, r := range runs {
		if r.refs.Add(-1) == 0 {
			r.store.cache.forget(r.blocks)
			r.store.cache.freeFilter(r.filter)
			errs = append(errs, r.store.removeRun(r.id))
		}
	}
	return errors.Join(errs...)
}

func (s *Store) removeRun(id uint64) error {
	keys := pebble.KeyRange{Start: blockKey(id, 0), End: blockKey(id+1, 0)}
	if err := s.db.Excise(context.Background(), keys); err != nil {
		return err
	}
	return s.large.remove(keys.Start, keys.End)
}

// removeRunsExcept removes the runs that a crash left unnamed, and learns the highest id.
func (s *Store) removeRunsExcept(live map[uint64]bool) error {
	it, err := s.db.NewIter(&pebble.IterOptions{UpperBound: []byte{spaceRun + 1}})
	if err != nil {
		return err
	}
	for id := uint64(0); err == nil && it.SeekGE(blockKey(id+1, 0)); {
		id = binary.BigEndian.Uint64(it.Key()[1:])
		s.lastRun.Store(id)
		if !live[id] {
			err = s.removeRun(id)
		}
	}
	return errors.Join(err, it.Close())
}
