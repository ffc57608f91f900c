package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
)

// A run's file, named by its id, is a stored format:
//
//	each block, and its CRC-32C
//	the summary, and its CRC-32C: runTotals, then for each block its size, its fence's length, both uvarints, and the fence
//	the summary's size, in eight bytes
const (
	sumBytes  = crc32.Size
	tailBytes = 8
	// writeSpan and readSpan are how much of a file one call writes, or reads in a scan.
	writeSpan = 128 << 10
	readSpan  = 32 << 10
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("it does not match its checksum")
)

// unseal returns what a checksum ends.
func unseal(sealed []byte) ([]byte, error) {
	end := len(sealed) - sumBytes
	if end < 0 || crc32.Checksum(sealed[:end], castagnoli) != binary.BigEndian.Uint32(sealed[end:]) {
		return nil, errChecksum
	}
	return sealed[:end], nil
}

// runWriter fills one file. Blocks are appended to pending, and each is then ended.
type runWriter struct {
	file            *os.File
	pending, fences []byte
	// start is where the open block does in pending.
	start int
}

var spans = sync.Pool{New: func() any { return new([writeSpan + 4*blockSize]byte) }}

func (w *runWriter) seal() {
	w.pending = binary.BigEndian.AppendUint32(w.pending, crc32.Checksum(w.pending[w.start:], castagnoli))
}

func (w *runWriter) endBlock(fence []byte) (err error) {
	w.fences = append(binary.AppendUvarint(binary.AppendUvarint(w.fences, uint64(len(w.pending)-w.start)), uint64(len(fence))), fence...)
	if w.seal(); len(w.pending) >= writeSpan {
		_, err = w.file.Write(w.pending)
		w.pending = w.pending[:0]
	}
	w.start = len(w.pending)
	return err
}

func (w *runWriter) end(totals runTotals) (err error) {
	if w.pending, err = binary.Append(w.pending, binary.BigEndian, totals); err != nil {
		return err
	}
	w.pending = append(w.pending, w.fences...)
	w.seal()
	_, err = w.file.Write(binary.BigEndian.AppendUint64(w.pending, uint64(len(w.pending)-w.start)))
	return err
}

// runFolder has the runs' files.
type runFolder struct {
	dir string
	// mu is held while a snapshot is made.
	mu   sync.Mutex
	open map[uint64]*run
	// lastID is the highest that has been given.
	lastID uint64
}

func (f *runFolder) path(id uint64) string { return filepath.Join(f.dir, strconv.FormatUint(id, 10)) }

func (f *runFolder) nextID() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastID++
	return f.lastID
}

// write makes a file, which is not durable yet.
func (f *runFolder) write(id uint64, fill func(*runWriter) error) error {
	file, err := os.OpenFile(f.path(id), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("writing state: %w", err)
	}
	span := spans.Get().(*[writeSpan + 4*blockSize]byte)
	defer spans.Put(span)
	if err := errors.Join(fill(&runWriter{file: file, pending: span[:0]}), file.Close()); err != nil {
		// It may be what has filled the disk. The next Open removes it in any case.
		_ = os.Remove(file.Name())
		return fmt.Errorf("writing state: %w", err)
	}
	return nil
}

func (s *Store) openRun(id uint64) (*run, error) {
	r := &run{store: s, id: id, fenceEnds: []uint32{0}, offsets: []int64{0}}
	var err error
	if r.file, err = os.Open(s.runs.path(id)); err != nil {
		return nil, err
	}
	if err := r.readSummary(); err != nil {
		return nil, errors.Join(fmt.Errorf("run %d: %w", id, err), r.file.Close())
	}
	r.refs.Store(1)
	s.runs.mu.Lock()
	defer s.runs.mu.Unlock()
	s.runs.open[id], s.runs.lastID = r, max(s.runs.lastID, id)
	return r, nil
}

func (r *run) readSummary() (err error) {
	var tail [tailBytes]byte
	end, err := r.file.Seek(-tailBytes, io.SeekEnd)
	if err == nil {
		_, err = r.file.ReadAt(tail[:], end)
	}
	size := binary.BigEndian.Uint64(tail[:])
	if err != nil || size > uint64(end) {
		return errChecksum
	}
	summary := make([]byte, size)
	if _, err = r.file.ReadAt(summary, end-int64(size)); err == nil {
		summary, err = unseal(summary)
	}
	if err != nil {
		return err
	}
	read, err := binary.Decode(summary, binary.BigEndian, &r.runTotals)
	for rest := summary[read:]; len(rest) > 0 && err == nil; {
		size, sizeWidth := uvarint(rest)
		length, width := uvarint(rest[sizeWidth:])
		rest = rest[sizeWidth+width:]
		r.addBlock(size, rest[:length])
		rest = rest[length:]
	}
	r.blocks = slices.Grow(r.blocks, len(r.fenceLeads))[:len(r.fenceLeads)]
	return err
}

func (r *run) addBlock(size int, fence []byte) {
	r.offsets = append(r.offsets, r.offsets[len(r.offsets)-1]+int64(size+sumBytes))
	r.fences = append(r.fences, fence...)
	r.fenceEnds, r.fenceLeads = append(r.fenceEnds, uint32(len(r.fences))), append(r.fenceLeads, lead(fence))
}

// readFrom returns whole sealed blocks from one on, as many as fit in limit but at least that one. It may use the room of spare.
func (r *run) readFrom(spare []byte, first int, limit int64) ([]byte, error) {
	end := first + 1
	for end < len(r.blocks) && r.offsets[end+1]-r.offsets[first] <= limit {
		end++
	}
	size := int(r.offsets[end] - r.offsets[first])
	if cap(spare) < size {
		spare = make([]byte, size)
	}
	_, err := r.file.ReadAt(spare[:size], r.offsets[first])
	return spare[:size], r.explain(first, err)
}

// cut takes one block off what readFrom gave.
func (r *run) cut(span []byte, number int) (data, rest []byte, err error) {
	size := r.offsets[number+1] - r.offsets[number]
	data, err = unseal(span[:size])
	return data, span[size:], r.explain(number, err)
}

func (r *run) read(number int) (data []byte, err error) {
	if data, err = r.readFrom(nil, number, 0); err == nil {
		data, _, err = r.cut(data, number)
	}
	return data, err
}

func (r *run) explain(block int, err error) error {
	if err == nil {
		return nil
	}
	return unreadable(r.store.dir, fmt.Errorf("run %d, block %d: %w", r.id, block, err))
}

// keep makes some runs durable, as a manifest is about to name them.
func (f *runFolder) keep(runs []*run) error {
	if runs = slices.DeleteFunc(runs, func(r *run) bool { return r.kept }); len(runs) == 0 {
		return nil
	}
	for _, r := range runs {
		if err := r.file.Sync(); err != nil {
			return err
		}
	}
	f.mu.Lock()
	for _, r := range runs {
		r.kept = true
	}
	f.mu.Unlock()
	return syncFolder(f.dir)
}

func (f *runFolder) remove(r *run) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, r.id)
	return errors.Join(r.file.Close(), os.Remove(f.path(r.id)))
}

// removeUnopened removes the files that a crash left unnamed.
func (f *runFolder) removeUnopened() error {
	files, err := os.ReadDir(f.dir)
	for i := 0; i < len(files) && err == nil; i++ {
		if id, _ := strconv.ParseUint(files[i].Name(), 10, 64); id > 0 && f.open[id] == nil {
			err = os.Remove(f.path(id))
		}
	}
	return err
}

func (f *runFolder) bytes() (total int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.open {
		total += r.offsets[len(r.blocks)]
	}
	return total
}

func (f *runFolder) close() (err error) {
	for _, r := range f.open {
		err = errors.Join(err, r.file.Close())
	}
	return err
}
