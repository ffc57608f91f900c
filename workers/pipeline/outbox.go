package pipeline

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors"
	"millrace/internal/plan"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/internal/status"
)

// outbox holds one sink's undelivered epochs.
//
// Each epoch is a group in the queue: pages of records, then a header. An append view's records
// are in order of arrival. Otherwise a bag has each row's net weight, and a keyed view has each
// key once, with its final row, or at weight -1 with none.
type outbox struct {
	Sink
	// moved is outboxMark's.
	moved string
	// plan is the fingerprint of what the sink holds, and shape that of the records' form alone.
	plan, shape string
	traits      connectors.Traits
	queue       *state.Queue
	// feeds are the view's sources, and streams those of them that are streams.
	feeds, streams []*feed
	// nameBytes is what the columns' names add to each row in a sink that repeats them.
	nameBytes int

	// The state's goroutine alone uses these. open sums the current epoch's changes.
	open                   *state.Scratch
	openRecords, openBytes int
	fields                 [][]byte
	key, page              []byte
	// filling is the epoch that the page belongs to.
	filling     uint64
	sealed      uint64
	sealedBytes int64
	// sealedRecords counts those written since the last commit, and sealedDeletes the rows that they take away.
	sealedRecords, sealedDeletes int64
	next                         outboxMark
	// hugeUntil is the last epoch that has a huge row.
	hugeUntil atomic.Uint64
	trimmed   uint64
	// transaction rises between those of the sources.
	transaction uint64

	// Shared. mark is as committed, and last is the queue's latest epoch. The sink was last seen at
	// the cursor holds, so it has taken the epochs up to delivered.
	mark            outboxMark
	last, delivered uint64
	holds           connectors.Cursor
	// tried says that the sink has had its chance to say where it is before streams are read.
	tried bool
	// A Wait takes a ticket from asked, and is over once answered reaches it.
	asked, answered uint64
	// owedSince, unless zero, is since when the sink has lacked changes that the queue no longer has.
	owedSince time.Time
	// queued counts the records that wait in the queue, and dropped those that a resync must make up for.
	queued, dropped int64
	// waited is the time spent on the sink itself.
	waited stopwatch
	report status.Sink
	rate   rate
	levers levers

	sighting sinkSighting
	erasing  sync.Mutex
}

// epochHeader is the cursor of a sink that has taken the epoch, but for its Plan.
type epochHeader struct {
	connectors.Cursor
	// Oldest is the commit time of the epoch's first transaction.
	Oldest time.Time `json:"oldest,omitzero"`
}

// record is stored as a varint and three fields: the packed key columns, the packed row, and for
// a sink that asks, the row that the key had before.
type record struct {
	weight              int64
	key, packed, before []byte
}

func (r record) appendTo(page []byte) []byte {
	return row.AppendField(row.AppendBytes(row.AppendBytes(binary.AppendVarint(page, r.weight), r.key), r.packed), r.before)
}

func nextRecord(page []byte) (r record, rest []byte) {
	weight, width := binary.Varint(page)
	r.weight = weight
	r.key, rest = row.Next(page[width:])
	r.packed, rest = row.Next(rest)
	r.before, rest = row.Next(rest)
	return r, rest
}

// countRecords returns the number of those in a value of the queue.
func countRecords(value []byte) (count int) {
	for rest := value[1:]; value[0] != headerValue && len(rest) > 0; count++ {
		_, rest = nextRecord(rest)
	}
	return count
}

// The first byte of a value in the queue. A header is JSON.
const (
	headerValue = '{'
	pageValue   = 'p'
)

const (
	pageBytes = 1 << 20
	// A sink that is atomic at any size still gets epochs of about the size that these give.
	defaultAtomicRecords = 100_000
	defaultAtomicBytes   = 32 << 20
	// sinkFormRatio allows for a row being larger in the sink's form than packed.
	sinkFormRatio = 2
)

func newOutbox(sink Sink, store *state.Store, feeds []*feed) *outbox {
	traits, layout := sink.Sink.Traits(), sink.Layout
	box := &outbox{
		Sink: sink, traits: traits, plan: sink.planAt(traits.Fingerprint),
		queue: store.Queue(sink.Name), open: store.Scratch(), page: []byte{pageValue}, feeds: feeds,
		report: status.Sink{Name: sink.Name, Condition: status.Condition{State: status.Starting}, FreshnessSeconds: sink.Freshness.Seconds(), Exchange: sink.Exchange},
	}
	shape := []any{layout.Key, layout.Single, sink.View.Append, sink.View.Forgets, traits.Before}
	for _, column := range layout.Columns {
		box.nameBytes += len(column.Name) + len(`"":,`)
		shape = append(shape, column.Name, column.Type.Identity())
	}
	box.shape = plan.Fingerprint(shape...)
	if len(layout.Key) > 0 {
		box.fields = make([][]byte, slices.Max(layout.Key)+1)
	}
	for _, f := range feeds {
		if f.stream {
			box.streams = append(box.streams, f)
		}
		if sink.View.Forgets {
			f.forgetful = append(f.forgetful, box)
		}
	}
	return box
}

// restore drops what a crash left past the committed epoch, and measures the rest.
func (o *outbox) restore(committed uint64) error {
	if err := o.queue.Truncate(committed); err != nil {
		return err
	}
	return o.queue.Read(o.next.Floor+1, math.MaxUint64-1, func(epoch uint64, value []byte) error {
		o.sealed, o.sealedBytes = epoch, o.sealedBytes+int64(len(value))
		o.sealedRecords += int64(countRecords(value))
		o.noteHuge(epoch, value)
		return nil
	})
}

// add takes a change of the view, made in the open epoch of that number.
func (o *outbox) add(epoch uint64, packed []byte, weight int64) error {
	if o.next.Muted {
		return nil
	}
	row.Split(o.fields, packed)
	o.key = o.appendKey(o.key[:0], o.fields)
	o.filling, o.openRecords, o.openBytes = epoch, o.openRecords+1, o.openBytes+len(packed)
	switch {
	case o.Layout.KeepDeleted:
		o.addApart(packed, weight)
		return nil
	case !o.View.Append:
		o.open.Add(o.key, packed, weight)
		return nil
	case weight < 0:
		return fmt.Errorf("sink %s: a row left view %s, which was planned as one that only grows; this is a fault of millrace", o.Name, o.View.Name)
	}
	return o.write(record{weight: weight, key: o.key, packed: packed})
}

func (o *outbox) appendKey(dst []byte, fields [][]byte) []byte {
	for _, column := range o.Layout.Key {
		dst = row.AppendField(dst, fields[column])
	}
	return dst
}

func (o *outbox) loadOf(records, size int) float64 {
	return max(
		float64(records)/float64(cmp.Or(o.traits.AtomicRecords, defaultAtomicRecords)),
		float64(size*sinkFormRatio+records*o.nameBytes)/float64(cmp.Or(o.traits.AtomicBytes, defaultAtomicBytes)))
}

func (o *outbox) load() float64 { return o.loadOf(o.openRecords, o.openBytes) }

func (o *outbox) bounded() bool { return o.traits.AtomicRecords > 0 || o.traits.AtomicBytes > 0 }

func (o *outbox) overfull() bool { return o.bounded() && o.load() > splitLoad }

// seal moves the rest of the open epoch into the queue, unless its changes have all cancelled.
func (o *outbox) seal(header epochHeader) (err error) {
	o.openRecords, o.openBytes = 0, 0
	switch {
	case o.Layout.KeepDeleted:
		err = o.sealStories()
	case o.Layout.Keyed():
		err = o.sealKeys()
	default:
		err = o.open.Drain(func(packed []byte, weight int64) error { return o.write(record{weight: weight, packed: packed}) })
	}
	if err == nil && len(o.page) > 1 {
		err = o.flushPage()
	}
	if err != nil || o.sealed != header.Epoch {
		return err
	}
	encoded, err := json.Marshal(header)
	if err != nil {
		return err
	}
	o.sealedBytes += int64(len(encoded))
	return o.queue.Append(header.Epoch, encoded)
}

var errRepeatedKey = errors.New("two rows of the view have one key, so a unique index of the source does not hold; mend the rows and run with --resnapshot")

// sealKeys writes one record for the rows under each key, which are neighbours.
func (o *outbox) sealKeys() error {
	var current keyChange
	finish := func() error {
		if !current.started {
			return nil
		}
		return o.write(current.record)
	}
	err := o.open.Drain(func(item []byte, weight int64) error {
		key := row.Prefix(item, len(o.Layout.Key))
		if !current.isOf(key) {
			if err := finish(); err != nil {
				return err
			}
			current.start(key)
		}
		switch {
		case weight > 1 || weight > 0 && current.weight > 0:
			return errRepeatedKey
		case weight > 0:
			current.put(item[len(key):])
		case o.traits.Before:
			current.setBefore(item[len(key):])
		}
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}

// keyChange builds one key's record, in memory that serves the next key too.
type keyChange struct {
	record
	started bool
	spare   []byte
}

func (c *keyChange) isOf(key []byte) bool { return c.started && bytes.Equal(key, c.key) }

// start begins with the deletion of a key that had no row.
func (c *keyChange) start(key []byte) {
	c.record, c.started = record{weight: -1, key: append(c.key[:0], key...), packed: c.packed[:0]}, true
}

func (c *keyChange) put(packed []byte) { c.weight, c.packed = 1, append(c.packed[:0], packed...) }

func (c *keyChange) setBefore(packed []byte) {
	if c.before = nil; packed != nil {
		c.spare = append(c.spare[:0], packed...)
		c.before = c.spare
	}
}

func (o *outbox) write(r record) error {
	o.sealedRecords, o.sealedDeletes = o.sealedRecords+1, o.sealedDeletes+max(-r.weight, 0)
	if o.page = r.appendTo(o.page); len(o.page) < pageBytes {
		return nil
	}
	return o.flushPage()
}

func (o *outbox) flushPage() error {
	o.sealed, o.sealedBytes = o.filling, o.sealedBytes+int64(len(o.page))
	o.noteHuge(o.filling, o.page)
	err := o.queue.Append(o.filling, o.page)
	o.page = append(row.Reuse(o.page), pageValue)
	return err
}

// publish shows a commit to the sink's goroutine. It needs the shared lock.
func (o *outbox) publish() {
	o.mark, o.last = o.next, o.sealed
	o.report.BacklogBytes += o.sealedBytes
	o.queued += o.sealedRecords
	if o.sealedBytes, o.sealedRecords, o.sealedDeletes = 0, 0, 0; o.mark.Floor >= o.last {
		if !o.owedSince.IsZero() {
			o.dropped += o.queued
		}
		o.report.BacklogBytes, o.queued = 0, 0
	}
}

// seenAt notes that the sink, at this cursor, needs only the epochs after one. It needs the shared lock.
func (o *outbox) seenAt(cursor connectors.Cursor, epoch uint64) {
	if o.holds, o.delivered = cursor, epoch; epoch >= o.last {
		o.report.BacklogBytes, o.queued = 0, 0
	}
}

// owe notes that the sink needs a resync for what happened since then. It needs the shared lock.
func (o *outbox) owe(since time.Time) {
	if o.owedSince.IsZero() {
		o.owedSince = since
	}
}

func (o *outbox) trim() error {
	if o.trimmed == o.next.Floor {
		return nil
	}
	o.trimmed = o.next.Floor
	return o.queue.Trim(o.next.Floor)
}
