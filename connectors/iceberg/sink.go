// Package iceberg keeps a view in an Iceberg table: format v2, Parquet files, position deletes.
//
// iceberg-go supplies the formats of metadata and manifests, and the catalogs' clients. This
// package decides what goes in them, so that rows, deletes, cursor and expiry are one commit that
// is never rebased over another writer's snapshot.
//
// Invariants:
//   - Every file is stored before the catalog points at it.
//   - A delete file of ours names one data file, has its partition, and leaves the table with it.
//   - The key index is a cache: it is used only for the files it was committed for.
package iceberg

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"millrace/connectors"
	"millrace/internal/status"
)

// Config says where a sink's table is, and how it is kept.
type Config struct {
	Connection
	// Table is "namespace.table".
	Table string
	// These come from ParsePartition, ParseOrder, ParseBloom and ParseRetention, given the layout's columns.
	PartitionBy []Partition
	SortBy      []Order
	Bloom       []int
	KeepRows    Retention
	// CopyOnWrite rewrites a data file that loses a row, so the table has no delete files.
	CopyOnWrite bool
	// Commit is the least time between commits.
	Commit time.Duration
	// KeepSnapshots is how long a snapshot stays readable once a later one has replaced it.
	// SnapshotCount, if set, is how many are kept instead, whatever their age.
	KeepSnapshots time.Duration
	SnapshotCount int
	// CacheDir is this sink's own folder, for its key index and for rows and files in passing.
	CacheDir string
	// Memory is the bytes that the index and the buffers may use together.
	Memory int64
}

const minMemory = 8 << 20

// limits are the sizes that upkeep works to. Tests shrink them.
type limits struct {
	// fileBytes is the size at which a data file is ended.
	fileBytes int64
	// rowGroupBytes bounds a row group's packed rows, since it is built in memory.
	rowGroupBytes int64
	// smallCount is a number of rows or deletes so low that rewriting them costs less than one more file.
	smallCount int64
	snapshots  int
	// manifestFiles is the number of files at which a manifest is full.
	manifestFiles int
}

func limitsOf(config Config) limits {
	l := limits{fileBytes: 64 << 20, rowGroupBytes: config.Memory / 4, smallCount: 1000, snapshots: cmp.Or(config.SnapshotCount, 500), manifestFiles: 256}
	if config.CopyOnWrite {
		// One changed row costs a whole file.
		l.fileBytes = 16 << 20
	}
	return l
}

// Sink implements connectors.Sink.
type Sink struct {
	config  Config
	layout  connectors.Layout
	columns []column
	// key lists the columns of a Record's Key: in a bag, all.
	key     []int
	catalog *catalog
	folder  string
	limits  limits
	now     func() time.Time
	latest  atomic.Pointer[version]

	zeroDates, writtenBytes, expiredRows, indexRebuilds        atomic.Int64
	compactions, compactedRows, compactedBytes, upkeepFailures atomic.Int64

	upkept  upkeepLog
	sweeper sweeper
	keeper  keeper

	// turn is held by Claim, by Apply, and by upkeep while it plans a merge or commits one. It guards the rest.
	turn    *semaphore.Weighted
	claimed bool
	fence   connectors.Fence
	// claims counts those that took a commit: before each, the table was not this writer's.
	claims int
	files  *fileSet
	index  index
	desk   desk
}

var (
	_ connectors.Sink    = (*Sink)(nil)
	_ connectors.Movable = (*Sink)(nil)
)

// Open returns a sink for the view that layout describes. It does no I/O.
func Open(config Config, layout connectors.Layout) (*Sink, error) {
	name := ParseTableName(config.Table)
	catalog, err := config.open(name)
	switch kind, _ := config.kind(); {
	case err != nil:
		return nil, err
	case config.Warehouse == "" && kind != restCatalog:
		return nil, setupError("set the connection's warehouse to s3://bucket/prefix, or to a folder", "only a REST catalog chooses where a new table's files go")
	case name.Namespace == "" || slices.Contains(strings.Split(config.Table, "."), ""):
		return nil, setupError("write it as namespace.table", "%q is not an Iceberg table's name", config.Table)
	case config.CacheDir == "":
		return nil, errors.New("an Iceberg sink needs a folder for its index")
	}
	columns, err := mapColumns(layout.Columns)
	if err != nil {
		return nil, err
	}
	config.Memory, catalog.storage.objects.upkeep = max(config.Memory, minMemory), true
	s := &Sink{
		config: config, layout: layout, columns: columns, key: layout.Key,
		catalog: catalog,
		folder:  Folder(config.Warehouse, config.Table),
		limits:  limitsOf(config),
		now:     time.Now,
		turn:    semaphore.NewWeighted(1),
		upkept:  upkeepLog{failing: map[string]status.Upkeep{}},
		sweeper: sweeper{storage: catalog.storage},
		index:   index{dir: filepath.Join(config.CacheDir, "keys"), memory: config.Memory / 2},
		desk:    newDesk(filepath.Join(config.CacheDir, "waiting"), config.Memory/4),
		keeper:  keeper{desk: newDesk(filepath.Join(config.CacheDir, "merging"), config.Memory/4)},
	}
	if s.isBag() {
		s.key = make([]int, len(columns))
		for i := range s.key {
			s.key[i] = i
		}
	}
	return s, nil
}

func (s *Sink) isBag() bool { return !s.layout.Keyed() }

// appends reports whether the table is a log of events, which has no index and which its
// view cannot fill again.
func (s *Sink) appends() bool { return s.layout.Append && s.isBag() }

// Traits implements connectors.Sink.
func (s *Sink) Traits() connectors.Traits {
	return connectors.Traits{Fingerprint: s.fingerprint(placeOf(s.catalog)), Interval: s.config.Commit}
}

// fingerprint leaves the arrangement of files out, since a change to it leaves the stored rows as they are.
func (s *Sink) fingerprint(place string) string {
	identity := fmt.Appendf(nil, "iceberg 1 %s %v", place, s.layout.Key)
	for _, c := range s.columns {
		identity = fmt.Appendf(identity, " %q %s %t", c.name, c.held, c.required)
	}
	if keep := s.config.KeepRows; keep.period > 0 && s.layout.Comparable {
		// A longer period takes in rows that only a resync can bring.
		identity = fmt.Appendf(identity, " keeps %d for %d", keep.column, keep.period)
	}
	sum := sha256.Sum256(identity)
	return hex.EncodeToString(sum[:16])
}

// Cursor implements connectors.Sink.
func (s *Sink) Cursor(ctx context.Context) (connectors.Cursor, error) {
	current, err := s.load(ctx)
	if err != nil || current == nil {
		return connectors.Cursor{}, s.classify(err)
	}
	return current.cursor(), nil
}

// Counters implements connectors.Sink.
func (s *Sink) Counters() map[string]int64 {
	return map[string]int64{
		"zero_dates":      s.zeroDates.Load(),
		"compactions":     s.compactions.Load(),
		"compacted_rows":  s.compactedRows.Load(),
		"compacted_bytes": s.compactedBytes.Load(),
		"written_bytes":   s.writtenBytes.Load(),
		"expired_rows":    s.expiredRows.Load(),
		"index_rebuilds":  s.indexRebuilds.Load(),
		"upkeep_failures": s.upkeepFailures.Load(),
	}
}

// Close implements connectors.Sink. It gives upkeep a little time to finish.
func (s *Sink) Close() error {
	s.stopUpkeep()
	return errors.Join(s.index.close(), s.desk.waiting.close(), s.keeper.desk.waiting.close(), s.catalog.close())
}
