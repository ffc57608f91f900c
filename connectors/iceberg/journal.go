package iceberg

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// journal is the ledger of a merge, which cannot use the index while the writer does. It is kept
// in a file without a name, and read back when the merge is committed.
type journal struct {
	file   *os.File
	buffer *bufio.Writer
	// locations has the data files by their numbers. The first is nowhere's.
	locations []string
	entry     []byte
}

// An entry is two places, the length of a key in the index's form, and that key.
const entryHead = 17

func newJournal(dir string) (*journal, error) {
	file, err := createNameless(dir)
	if err != nil {
		return nil, err
	}
	return &journal{file: file, buffer: bufio.NewWriterSize(file, 64<<10), locations: []string{""}}, nil
}

// number is asked once for each file.
func (j *journal) number(location string) uint32 {
	j.locations = append(j.locations, location)
	return uint32(len(j.locations) - 1)
}

func (j *journal) move(key []byte, from, to place) error {
	j.entry = j.entry[:0]
	for _, number := range [...]uint32{from.file, from.position, to.file, to.position} {
		j.entry = binary.LittleEndian.AppendUint32(j.entry, number)
	}
	j.entry = appendIndexKey(append(j.entry, 0), key)
	j.entry[entryHead-1] = byte(len(j.entry) - entryHead)
	_, err := j.buffer.Write(j.entry)
	return err
}

// each visits the moves in order. A key is in the index's form, and valid only during its visit.
func (j *journal) each(visit func(key []byte, from, to place) error) error {
	if err := j.buffer.Flush(); err != nil {
		return err
	}
	if _, err := j.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	reader, entry := bufio.NewReaderSize(j.file, 64<<10), make([]byte, entryHead+1+maxPlainKey)
	number := func(i int) uint32 { return binary.LittleEndian.Uint32(entry[4*i:]) }
	for {
		if _, err := io.ReadFull(reader, entry[:entryHead]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		key := entry[entryHead:][:entry[entryHead-1]]
		if _, err := io.ReadFull(reader, key); err != nil {
			return err
		}
		if err := visit(key, place{number(0), number(1)}, place{number(2), number(3)}); err != nil {
			return err
		}
	}
}

// close cannot lose anything, since no one reads the file again.
func (j *journal) close() { _ = j.file.Close() }
