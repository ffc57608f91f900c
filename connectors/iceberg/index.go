package iceberg

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	ice "github.com/apache/iceberg-go"

	"millrace/connectors"
	"millrace/internal/state"
)

const (
	indexFormat = 1
	// A longer key is indexed by its SHA-256, since a bag's key is a whole row.
	maxPlainKey = 48
	spillEvery  = 1024
)

// index maps keys to the places of their live rows. It is a cache of one snapshot.
type index struct {
	dir    string
	memory int64

	store   *state.Store
	set     *state.Set
	cursor  *state.Cursor
	meta    indexMeta
	changes int
	// damaged says that the folder is not to be trusted, whatever its meta says.
	damaged    bool
	key, place []byte
	found      []place
}

type indexMeta struct {
	// Describes is what describe gave for the snapshot.
	Describes []byte `json:"describes"`
	// Files numbers the data files by their locations.
	Files    map[string]uint32 `json:"files"`
	LastFile uint32            `json:"last_file"`
}

// describe identifies a snapshot by its files and not its id, so that the index outlives those
// that change none, such as the one each restart makes.
func describe(files *fileSet, key []ice.NestedField) []byte {
	paths := make([]string, len(files.entries))
	for i, entry := range files.entries {
		paths[i] = entry.DataFile().FilePath()
	}
	slices.Sort(paths)
	text := fmt.Appendf(nil, "%d %q", indexFormat, paths)
	for _, field := range key {
		text = fmt.Appendf(text, " %d", field.ID)
	}
	sum := sha256.Sum256(text)
	return sum[:]
}

func (s *Sink) keyFields(schema *ice.Schema) []ice.NestedField {
	fields := make([]ice.NestedField, len(s.key))
	for n, i := range s.key {
		fields[n] = schema.Field(i)
	}
	return fields
}

// readyIndex makes the index that of a change's base, reading the table's keys if it is not.
func (s *Sink) readyIndex(ctx context.Context, c *change) error {
	x, key := &s.index, s.keyFields(c.schema)
	if x.store == nil && !x.damaged {
		// Any other failure is mended by the rebuild.
		if err := x.open(); errors.Is(err, state.ErrLocked) {
			return connectors.Retry(err)
		}
	}
	if x.store != nil && !x.damaged && slices.Equal(x.meta.Describes, describe(c.files, key)) {
		return nil
	}
	if err := x.reset(); err != nil {
		return err
	}
	if len(c.files.data) > 0 {
		s.indexRebuilds.Add(1)
	}
	for _, file := range c.files.data {
		number := x.number(file.FilePath())
		err := file.readLive(ctx, key, func(position uint32, packed []byte) error {
			return x.move(packed, nowhere, place{number, position})
		})
		if err != nil {
			return err
		}
	}
	return x.commit(c.files, key)
}

func (x *index) open() error {
	store, err := state.Open(x.dir, x.memory)
	if err != nil {
		return err
	}
	x.store, x.set = store, store.Set("places")
	x.cursor = x.set.Cursor()
	x.meta = indexMeta{}
	if json.Unmarshal(store.Meta(), &x.meta) != nil || x.meta.Files == nil {
		x.meta = indexMeta{Files: map[string]uint32{}}
	}
	return nil
}

// reset leaves the index open and empty.
func (x *index) reset() error {
	if err := x.drop(); err != nil {
		return err
	}
	return x.check(x.open())
}

// drop leaves no index.
func (x *index) drop() error {
	x.abandon()
	x.damaged = false
	return x.check(os.RemoveAll(x.dir))
}

// check gives up on the folder after any failure, so that the next attempt starts from the table.
func (x *index) check(err error) error {
	if err == nil {
		return nil
	}
	x.damaged = true
	return connectors.Retry(fmt.Errorf("key index: %w", err))
}

// number returns a data file's number, giving a new file the next.
func (x *index) number(location string) uint32 {
	if x.meta.Files[location] == 0 {
		x.meta.LastFile++
		x.meta.Files[location] = x.meta.LastFile
	}
	return x.meta.Files[location]
}

// appendIndexKey appends the index's form of key. Packed keys of one view are prefix-free.
func appendIndexKey(dst, key []byte) []byte {
	if len(key) <= maxPlainKey {
		return append(append(dst, 0), key...)
	}
	sum := sha256.Sum256(key)
	return append(append(dst, 1), sum[:]...)
}

func (x *index) move(key []byte, from, to place) error {
	x.key = appendIndexKey(x.key[:0], key)
	return x.moveItem(x.key, from, to)
}

// moveItem is move for a key in the index's form.
func (x *index) moveItem(key []byte, from, to place) error {
	x.add(key, from, -1)
	x.add(key, to, 1)
	if x.changes++; x.changes%spillEvery == 0 {
		return x.check(x.store.Spill())
	}
	return nil
}

func (x *index) add(key []byte, at place, weight int64) {
	if at != nowhere {
		x.place = binary.AppendUvarint(binary.AppendUvarint(x.place[:0], uint64(at.file)), uint64(at.position))
		x.set.Add(key, x.place, weight)
	}
}

// take removes up to limit rows of a key, and returns their places, valid until its next call.
func (x *index) take(key []byte, limit int64) ([]place, error) {
	x.key, x.found = appendIndexKey(x.key[:0], key), x.found[:0]
	for x.cursor.Seek(x.key); int64(len(x.found)) < limit && x.cursor.Next(); {
		if x.cursor.Weight() != 1 {
			return nil, x.check(errors.New("it does not match the table"))
		}
		rest := x.cursor.Item()[len(x.key):]
		file, width := binary.Uvarint(rest)
		position, _ := binary.Uvarint(rest[width:])
		x.found = append(x.found, place{uint32(file), uint32(position)})
	}
	if err := x.cursor.Err(); err != nil {
		return nil, x.check(err)
	}
	for _, at := range x.found {
		if err := x.moveItem(x.key, at, nowhere); err != nil {
			return nil, err
		}
	}
	return x.found, nil
}

// commit stores the index as that of files.
func (x *index) commit(files *fileSet, key []ice.NestedField) error {
	live := map[string]bool{}
	for _, file := range files.data {
		live[file.FilePath()] = true
	}
	maps.DeleteFunc(x.meta.Files, func(location string, _ uint32) bool { return !live[location] })
	x.meta.Describes = describe(files, key)
	encoded, err := json.Marshal(x.meta)
	if err == nil {
		err = x.store.Commit(encoded)
	}
	return x.check(err)
}

// abandon forgets all changes since the last commit.
func (x *index) abandon() {
	if x.close() != nil {
		x.damaged = true
	}
}

func (x *index) close() error {
	if x.store == nil {
		return nil
	}
	store := x.store
	x.store, x.set, x.cursor = nil, nil, nil
	return store.Close()
}
