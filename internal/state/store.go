// Package state keeps sorted, weighted sets of byte strings and queues in one folder,
// and makes changes to all of them durable together.
//
// Pebble spends microseconds on each key it is given, so items are not its keys. A set is a
// buffer of recent writes and some immutable sorted runs. A run is a file of blocks. Pebble
// holds the manifest, the queues, and each buffer as a log with one record per commit. Weights add, so a write
// never reads, and runs merge in any order.
//
// Invariants:
//   - A run belongs to the state only once a committed manifest names it. So a transaction may
//     spill any number of runs, and a crash forgets them all.
//   - A run's file is removed only when no committed manifest, Frozen or merge refers to it.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// formatVersion covers the manifest, the key layout, blocks and buffer logs.
const formatVersion = 2

// The first byte of each Pebble key. Only format 1 has runs there.
const (
	spaceRun      = 0x01
	spaceManifest = 'm'
	spaceMeta     = 'n'
	spaceQueue    = 'q'
	spaceLog      = 't'
)

// ErrLocked says that another process has the folder open.
var ErrLocked = errors.New("another process is using it")

var errLaterFormat = errors.New("use the release that wrote it, or a later one")

// Store is one state folder. One goroutine owns it and its Sets; Frozen, Scratch and the
// reading side of a Queue may be used by others.
type Store struct {
	dir   string
	db    *pebble.DB
	cache blockCache
	large largeFiles
	runs  runFolder

	sets        map[string]*Set
	meta        []byte
	bufferLimit int
	// pending holds queue writes, which may reach the disk early, since readers ignore them until a commit.
	pending *pebble.Batch
	// reshaped says that the manifest is out of date, and retired lists runs that only it still names.
	reshaped bool
	retired  []*run
	// staleLogs are the keys whose large files go once the commit is durable.
	staleLogs []pebble.KeyRange

	merges     int
	merged     chan mergeResult
	merging    context.Context
	stopMerges context.CancelFunc
	// crampedAt is when a merge last ran out of disk.
	crampedAt time.Time
}

type manifest struct {
	Version int                 `json:"version"`
	Runs    map[string][]uint64 `json:"runs"`
	// Floors has an entry for each dated set.
	Floors map[string]int64 `json:"floors,omitempty"`
}

// Open opens or creates a store that keeps to about the given number of bytes of memory.
func Open(dir string, memory int64) (*Store, error) {
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatTableFormatV6,
		MemTableSize:       uint64(min(max(memory/16, 1<<20), 8<<20)),
		CacheSize:          max(memory/32, 1<<20),
		Logger:             pebbleLogger{},
		FS:                 vfs.Default,
		// Left to itself, Pebble ends the process. The read that met the damage returns it too.
		EventListener: &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}},
	}
	// A process may have hundreds of idle stores, and the default scheduler and file system each tick. The scheduler
	// does so to notice a change of concurrency, which is fixed here.
	options.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.EnsureDefaults()
	// The state holds users' rows.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("state folder: %w", err)
	}
	db, err := pebble.Open(dir, options)
	if errors.Is(err, syscall.EAGAIN) {
		err = ErrLocked
	}
	if err != nil {
		return nil, unreadable(dir, err)
	}
	s := &Store{
		dir: dir, db: db, runs: runFolder{dir: filepath.Join(dir, "runs"), open: map[uint64]*run{}},
		sets: map[string]*Set{}, bufferLimit: int(memory / 8), pending: db.NewBatch(),
		merged: make(chan mergeResult, maxMerges),
	}
	// Buffers take a quarter, and Pebble as much again. The rest is for sorting and for commits.
	s.cache.limit = int(memory * 3 / 8)
	s.merging, s.stopMerges = context.WithCancel(context.Background())
	if err := s.recover(); err != nil {
		if !errors.Is(err, errLaterFormat) {
			err = unreadable(dir, err)
		}
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) recover() error {
	if err := os.MkdirAll(s.runs.dir, 0o700); err != nil {
		return err
	}
	if err := s.large.open(filepath.Join(s.dir, "large"), s.db); err != nil {
		return err
	}
	encoded, err := s.get(nil, []byte{spaceManifest})
	stored := manifest{Version: formatVersion}
	switch {
	case errors.Is(err, pebble.ErrNotFound):
		s.reshaped = true
	case err != nil:
		return err
	default:
		if err := json.Unmarshal(encoded, &stored); err != nil {
			return fmt.Errorf("its manifest: %w", err)
		}
	}
	if stored.Version < 1 || stored.Version > formatVersion {
		return fmt.Errorf("state folder %s: it has format %d and this millrace reads format %d; %w", s.dir, stored.Version, formatVersion, errLaterFormat)
	}
	if s.meta, err = s.get(nil, []byte{spaceMeta}); err != nil && !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	for name, ids := range stored.Runs {
		for i := 0; i < len(ids) && stored.Version == 1; i++ {
			if err := s.upgradeRun(ids[i]); err != nil {
				return err
			}
		}
		if err := s.Set(name).recover(ids); err != nil {
			return err
		}
	}
	for name, floor := range stored.Floors {
		s.Set(name).Expire(floor)
	}
	if stored.Version == 1 {
		if err := s.endUpgrade(); err != nil {
			return err
		}
	}
	// A snapshot may come before the first commit.
	return errors.Join(s.runs.keep(slices.Collect(maps.Values(s.runs.open))), s.runs.removeUnopened())
}

// Set returns the durable set of that name, which is empty if it is new.
func (s *Store) Set(name string) *Set {
	if s.sets[name] == nil {
		s.sets[name] = &Set{store: s, name: name}
		s.reshaped = true
	}
	return s.sets[name]
}

// Meta returns what the last Commit was given, or nil.
func (s *Store) Meta() []byte { return s.meta }

// Commit makes all changes since the last one durable, together with meta.
// After an error the store is good only for closing.
func (s *Store) Commit(meta []byte) error {
	if err := s.Spill(); err != nil {
		return err
	}
	batch := s.pending
	for _, set := range s.sets {
		if err := set.log(batch); err != nil {
			return err
		}
	}
	if s.reshaped {
		if err := s.writeManifest(batch); err != nil {
			return err
		}
	}
	if err := errors.Join(batch.Set([]byte{spaceMeta}, meta, nil), s.applyPending(pebble.Sync)); err != nil {
		return fmt.Errorf("committing state: %w", err)
	}
	err := release(s.retired)
	for _, stale := range s.staleLogs {
		err = errors.Join(err, s.large.remove(stale.Start, stale.End))
	}
	s.meta, s.reshaped, s.retired, s.staleLogs = meta, false, nil, nil
	return err
}

func (s *Store) writeManifest(batch *pebble.Batch) error {
	current := manifest{Version: formatVersion, Runs: map[string][]uint64{}, Floors: map[string]int64{}}
	var named []*run
	for name, set := range s.sets {
		if set.discarded {
			continue
		}
		if set.dating.width > 0 {
			current.Floors[name] = set.dating.floor
		}
		current.Runs[name], named = []uint64{}, append(named, set.runs...)
		for _, r := range set.runs {
			current.Runs[name] = append(current.Runs[name], r.id)
		}
	}
	encoded, err := json.Marshal(current)
	if err = errors.Join(err, s.runs.keep(named)); err != nil {
		return fmt.Errorf("committing state: %w", err)
	}
	return batch.Set([]byte{spaceManifest}, encoded, nil)
}

func (s *Store) applyPending(options *pebble.WriteOptions) error {
	err := errors.Join(s.pending.Commit(options), s.pending.Close())
	s.pending = s.db.NewBatch()
	return err
}

// Clear empties every set but those named.
func (s *Store) Clear(except ...string) {
	for name, set := range s.sets {
		if !slices.Contains(except, name) {
			set.Clear()
		}
	}
}

// Discard empties the chosen sets, which are not to be written to again, and leaves them out of the manifest.
func (s *Store) Discard(chosen func(name string) bool) {
	for name, set := range s.sets {
		if chosen(name) {
			set.Clear()
			set.discarded = true
		}
	}
}

// DiskBytes is the size of the folder.
func (s *Store) DiskBytes() int64 {
	return int64(s.db.Metrics().DiskSpaceUsage()) + s.large.bytes() + s.runs.bytes()
}

// Reclaim starts to give the disk back the room of what has been trimmed, which otherwise waits for more writes.
func (s *Store) Reclaim() error {
	_, err := s.db.AsyncFlush()
	return err
}

// Close discards whatever is not committed. Every Frozen and Scratch must be done with.
func (s *Store) Close() error {
	s.stopMerges()
	for ; s.merges > 0; s.merges-- {
		<-s.merged
	}
	return errors.Join(s.pending.Close(), s.db.Close(), s.runs.close())
}

func (s *Store) get(dst, key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if err != nil {
		return nil, err
	}
	return append(dst, value...), closer.Close()
}

// each calls visit for the keys from lower up to upper, in order.
func (s *Store) each(lower, upper []byte, visit func(key, value []byte) error) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		err = visit(it.Key(), it.Value())
	}
	if closeErr := it.Close(); err == nil {
		return unreadable(s.dir, closeErr)
	}
	return err
}

type pebbleLogger struct{}

func (pebbleLogger) Infof(string, ...any) {}

func (pebbleLogger) Errorf(format string, args ...any) {
	slog.Error("state: " + fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when it can no longer write its log.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Errorf(format+"; check the state folder's disk, then start again from the last commit", args...)
	os.Exit(1)
}
