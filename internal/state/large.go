package state

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// largeValue is the size above which a queue's value or a log's record is a file of its own, written once. Pebble would copy it into
// its log, its memory and then a table, and again whenever it read or compacted it.
const largeValue = 256 << 10

// longestKey still gives a name that a file can have.
const longestKey = 127

// largeFiles is the folder of those values. Pebble has each one's key with an empty value, and decides whether it exists.
// A file is named by the key in hex, and holds the value's CRC-32 and then the value.
type largeFiles struct {
	dir string
	mu  sync.Mutex
	// sizes are the files', by key.
	sizes map[string]int64
}

func (l *largeFiles) path(key []byte) string { return filepath.Join(l.dir, hex.EncodeToString(key)) }

// open removes the files whose keys a crash has lost.
func (l *largeFiles) open(dir string, db *pebble.DB) error {
	l.dir, l.sizes = dir, map[string]int64{}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		key, err := hex.DecodeString(file.Name())
		if err != nil {
			continue
		}
		info, err := file.Info()
		if err != nil {
			return err
		}
		if l.sizes[string(key)] = info.Size(); lacks(db, key) {
			if err := l.remove(key, append(key, 0)); err != nil {
				return err
			}
		}
	}
	return nil
}

func lacks(db *pebble.DB, key []byte) bool {
	_, closer, err := db.Get(key)
	if err == nil {
		err = closer.Close()
	}
	return errors.Is(err, pebble.ErrNotFound)
}

// put returns what Pebble is to hold of a value, which must not be empty. The rest is durable by then.
func (l *largeFiles) put(key, value []byte) ([]byte, error) {
	if len(value) <= largeValue || len(key) > longestKey {
		return value, nil
	}
	file, err := os.OpenFile(l.path(key), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if err = binary.Write(file, binary.BigEndian, crc32.ChecksumIEEE(value)); err == nil {
		_, err = file.Write(value)
	}
	if err = errors.Join(err, file.Sync(), file.Close(), syncFolder(l.dir)); err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sizes[string(key)] = int64(len(value))
	return nil, nil
}

func syncFolder(dir string) error {
	folder, err := vfs.Default.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// get returns the value of which Pebble holds stored. It may use the room of spare.
func (l *largeFiles) get(spare, key, stored []byte) ([]byte, error) {
	if len(stored) > 0 {
		return stored, nil
	}
	file, err := os.Open(l.path(key))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var sum uint32
	info, err := file.Stat()
	if err == nil {
		err = binary.Read(file, binary.BigEndian, &sum)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	size := int(info.Size()) - crc32.Size
	value := slices.Grow(spare[:0], size)[:size]
	if _, err := io.ReadFull(file, value); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	if crc32.ChecksumIEEE(value) != sum {
		return nil, fmt.Errorf("%s does not match its checksum", file.Name())
	}
	return value, nil
}

// between lists the keys from lower up to upper that have a file.
func (l *largeFiles) between(lower, upper []byte) (keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.sizes {
		if key >= string(lower) && key < string(upper) {
			keys = append(keys, key)
		}
	}
	return keys
}

// remove removes the files of the keys from lower up to upper, which Pebble must no longer have.
func (l *largeFiles) remove(lower, upper []byte) error {
	for _, key := range l.between(lower, upper) {
		if err := os.Remove(l.path([]byte(key))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		l.mu.Lock()
		delete(l.sizes, key)
		l.mu.Unlock()
	}
	return nil
}

func (l *largeFiles) bytes() (total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, size := range l.sizes {
		total += size
	}
	return total
}
