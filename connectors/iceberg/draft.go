package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"

	"millrace/internal/row"
)

// place is where a row is stored. Its file is a number that a ledger gave.
type place struct{ file, position uint32 }

// nowhere is the place of a row before it enters the table, and after it leaves.
var nowhere place

// waitingFile stands for the waiting room, where a new row's position is its ticket.
const waitingFile = math.MaxUint32

// ledger is told of every row that a draft stores, moves or drops.
type ledger interface {
	// number returns a data file's number, which is never 0.
	number(location string) uint32
	move(key []byte, from, to place) error
}

// noLedger serves a log of events, whose rows no one looks for.
type noLedger struct{}

func (noLedger) number(string) uint32            { return 1 }
func (noLedger) move([]byte, place, place) error { return nil }

// desk is what one goroutine keeps from each of its drafts to the next.
type desk struct {
	waiting waitingRoom
	// longColumns holds the field ids that have shown a value too long for statistics.
	longColumns map[int]bool
}

func newDesk(dir string, memory int64) desk {
	return desk{waiting: waitingRoom{dir: dir, memory: memory}, longColumns: map[int]bool{}}
}

// draft writes the new files of a commit or of a merge.
type draft struct {
	sink *Sink
	base *version
	shape
	*desk
	ledger  ledger
	horizon horizon
	stamp   string
	outputs []*output
	added   []ice.DataFile
	// copied and expired count the stored rows that copyRows has kept, and has let go.
	copied, expired int64

	// filling is the one open data file, with its number in the ledger and its packed partition.
	filling            *parquetWriter
	fillingNumber      uint32
	fillingPartition   []byte
	partition, sortKey []byte
}

func (s *Sink) newDraft(base *version, at *desk) *draft {
	return &draft{sink: s, base: base, shape: base.shape, desk: at, ledger: noLedger{}, horizon: s.horizon(), stamp: newStamp(base.metadata)}
}

// create names a file by a pattern with a place for the stamp and one for a number. Some stores
// take only the names that Iceberg's own library gives.
func (d *draft) create(folder, pattern string) (*output, error) {
	return d.createNamed(folder, fmt.Sprintf(pattern, d.stamp, len(d.outputs)))
}

func (d *draft) createNamed(folder, name string) (*output, error) {
	out, err := d.sink.catalog.storage.create(locationIn(d.base.metadata, folder, name), d.sink.config.CacheDir)
	if err == nil {
		d.outputs = append(d.outputs, out)
	}
	return out, err
}

// discard removes the files of a draft that is certain not to have been committed.
func (d *draft) discard(ctx context.Context) {
	d.discardIf(ctx, func(*output) bool { return true })
	d.outputs = nil
	d.waiting.abandon()
}

// discardIf leaves what it cannot soon remove to the sweeper.
func (d *draft) discardIf(ctx context.Context, unwanted func(*output) bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	for _, out := range d.outputs {
		if unwanted(out) && out.discard(ctx) != nil {
			d.sink.sweeper.suspectStrays(d.base)
		}
	}
}

func (d *draft) newParquet(schema *ice.Schema, options parquetOptions) (*parquetWriter, error) {
	out, err := d.create(dataFolder, "%s-%d.parquet")
	if err != nil {
		return nil, err
	}
	options.groupLimit = d.sink.limits.rowGroupBytes
	return newParquetWriter(out, schema, options)
}

func (d *draft) dataOptions() parquetOptions {
	options := parquetOptions{noStatistics: d.longColumns}
	for _, column := range d.sink.config.Bloom {
		options.bloom = append(options.bloom, d.schema.Field(column).ID)
	}
	if len(d.sink.config.SortBy) > 0 {
		options.order = d.order.OrderID()
	}
	return options
}

// addRow stores a held row. One that is to be sorted, or is of another partition than the open
// file's, waits for endRows.
func (d *draft) addRow(ctx context.Context, key, packed []byte, from place) error {
	d.partition = d.sink.appendPartition(d.partition[:0], packed)
	if len(d.sink.config.SortBy) == 0 && (d.filling == nil || bytes.Equal(d.partition, d.fillingPartition)) {
		return d.writeRow(ctx, d.partition, key, packed, from)
	}
	ticket, err := d.waiting.nextTicket()
	if err == nil && from == nowhere {
		from = place{waitingFile, ticket}
		err = d.ledger.move(key, nowhere, from)
	}
	if err == nil {
		d.sortKey = d.sink.appendSortKey(d.sortKey[:0], packed)
		d.waiting.add(d.partition, d.sortKey, from, packed)
	}
	return err
}

// copyRows stores a file's rows anew, but for the skipped and the expired.
func (d *draft) copyRows(ctx context.Context, file *dataFile, skipped *roaring.Bitmap) error {
	if _, unwatched := d.ledger.(noLedger); unwatched && d.horizon.excludesAll(file, d.schema) {
		d.expired += file.Count() - int64(skipped.GetCardinality())
		return nil
	}
	keyOf, number := d.sink.keyMaker(), d.ledger.number(file.FilePath())
	return file.readExcept(ctx, skipped, d.schema.Fields(), func(position uint32, packed []byte) error {
		if d.horizon.excludes(packed) {
			d.expired++
			return d.ledger.move(keyOf(packed), place{number, position}, nowhere)
		}
		d.copied++
		return d.addRow(ctx, keyOf(packed), packed, place{number, position})
	})
}

// endRows writes the waiting rows, but for new ones whose tickets are withdrawn, and ends the last file.
func (d *draft) endRows(ctx context.Context, withdrawn *roaring.Bitmap) error {
	keyOf := d.sink.keyMaker()
	err := d.waiting.drain(func(partition []byte, from place, packed []byte) error {
		if withdrawn != nil && from.file == waitingFile && withdrawn.Contains(from.position) {
			return nil
		}
		return cmp.Or(ctx.Err(), d.writeRow(ctx, partition, keyOf(packed), packed, from))
	})
	if err != nil {
		return err
	}
	return d.endDataFile(ctx)
}

// writeRow adds a row to the open file, or to a new one if it does not belong there.
func (d *draft) writeRow(ctx context.Context, partition, key, packed []byte, from place) (err error) {
	turnsLong := len(packed) > maxStatisticBytes && d.markLongColumns(packed)
	if d.filling != nil && (turnsLong || d.filling.out.size >= d.sink.limits.fileBytes || !bytes.Equal(partition, d.fillingPartition)) {
		if err := d.endDataFile(ctx); err != nil {
			return err
		}
	}
	if d.filling == nil {
		if d.filling, err = d.newParquet(d.schema, d.dataOptions()); err != nil {
			return err
		}
		d.fillingPartition, d.fillingNumber = append(d.fillingPartition[:0], partition...), d.ledger.number(d.filling.out.location)
	}
	if err := d.ledger.move(key, from, place{d.fillingNumber, uint32(d.filling.rows)}); err != nil {
		return err
	}
	return d.filling.write(packed)
}

// markLongColumns reports whether the row is the first with a value too long for some column's
// statistics. Those are switched off file by file, so the row must start a new one.
func (d *draft) markLongColumns(packed []byte) (marked bool) {
	for i := 0; len(packed) > 0; i++ {
		var field []byte
		if field, packed = row.Next(packed); len(field) > maxStatisticBytes {
			id := d.schema.Field(i).ID
			marked = marked || !d.longColumns[id]
			d.longColumns[id] = true
		}
	}
	return marked
}

func (d *draft) endDataFile(ctx context.Context) error {
	if d.filling == nil {
		return nil
	}
	file, err := d.filling.finish(ctx, d.spec, partitionValues(d.spec, d.schema, d.fillingPartition), nil)
	if err != nil {
		return err
	}
	d.added, d.filling = append(d.added, file), nil
	return nil
}

func (d *draft) addedBytes() (size int64) {
	for _, file := range d.added {
		size += file.FileSizeBytes()
	}
	return size
}

// takeOver makes another draft's finished files this one's.
func (d *draft) takeOver(other *draft) {
	d.outputs, d.added = slices.Concat(d.outputs, other.outputs), slices.Concat(d.added, other.added)
	other.outputs = nil
}
