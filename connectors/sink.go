package connectors

import (
	"context"
	"iter"
	"time"

	"millrace/internal/row"
	"millrace/internal/status"
)

// Fence orders the writers of a sink: a higher one shuts out all lower ones.
type Fence uint64

// Cursor says what a sink holds, and is stored in the sink with the rows. The zero Cursor
// means that its rows are unknown: none yet, or part of a resync. Its JSON form is a stored format.
type Cursor struct {
	// History names the line of epochs that Epoch counts in.
	History string `json:"history,omitempty"`
	Epoch   uint64 `json:"epoch,omitempty"`
	// Plan is the fingerprint of the view and of the sink's layout.
	Plan  string `json:"plan,omitempty"`
	Shard int    `json:"shard,omitempty"`
	// Positions maps each source to a position whose commits the sink all holds.
	Positions map[string]Position `json:"positions,omitempty"`
	// Through is the source time that the sink is complete up to.
	Through time.Time `json:"through,omitzero"`
	// Partial passes a Batch's on through an exchange.
	Partial bool `json:"partial,omitempty"`
}

// Same reports whether two cursors name the same rows.
func (c Cursor) Same(other Cursor) bool {
	return c.History == other.History && c.Epoch == other.Epoch && c.Plan == other.Plan && c.Shard == other.Shard
}

// Layout is what a sink must know of the view it holds.
type Layout struct {
	// Owner is "topology/sink". A sink refuses data that another owner, or no one known, wrote.
	Owner string
	// Adopt lets the sink take such data over.
	Adopt   bool
	Columns []row.Column
	// Key lists columns proved unique, with NULL as a value like any other. Where it is empty
	// the view is a bag, whose rows may repeat.
	Key []int
	// Single says that the view has at most one row, so it is keyed although Key is empty.
	Single bool
	// Append says that no row ever leaves or changes. Key is then set only where the sink
	// cannot do without one.
	Append bool
	// Comparable says that the view can be computed again whole. A write may then be stored in
	// parts under the zero cursor, since a resync would find what is missing.
	Comparable bool
	// KeepDeleted says that Columns ends with DeletedAt, which the view lacks. The sink's Codec must
	// be a Marker, and the sink need know nothing more of it.
	KeepDeleted bool
	Zone        *time.Location
}

// Keyed reports whether rows are set and deleted by key, rather than counted.
func (l Layout) Keyed() bool { return len(l.Key) > 0 || l.Single }

// Record is a row in a sink's own form.
//
// In a keyed sink a positive Weight sets Key to Value, and a negative one deletes Key, whether
// or not it is there. In a bag, Key stands for the whole row, and Weight copies are added or removed.
type Record struct {
	Key, Value []byte
	Weight     int64
	// Before, in a keyed sink whose Traits ask for it, is the Value that Key had, or nil for none.
	Before []byte
}

// Chunk is some records. They are valid until the next chunk is asked for.
type Chunk []Record

// Codec turns a view's rows into a sink's own form. It does no I/O, and serves one goroutine.
// Two rows get equal bytes exactly when the sink could not tell them apart.
type Codec interface {
	// AppendKey appends the Record.Key of a row, given as split fields.
	AppendKey(dst []byte, fields [][]byte) ([]byte, error)
	// AppendValue appends its Record.Value. An error names a value the sink cannot hold.
	AppendValue(dst []byte, fields [][]byte) ([]byte, error)
	// ShowKey spells a key for people.
	ShowKey(key []byte) string
	// ShowValue spells each column of a value for people; a NULL one is left out.
	ShowValue(value []byte) map[string]string
}

// Traits are the fixed facts about a sink that decide how it is fed.
type Traits struct {
	// Fingerprint changes whenever the same rows would be stored differently or elsewhere.
	Fingerprint string
	// Interval is the least time between writes, unless someone is waiting for one.
	Interval time.Duration
	// AtomicRecords and AtomicBytes bound an Apply that readers see all at once. Zero is no bound:
	// a write of any size is atomic, or, where the store has no transactions, none is.
	AtomicRecords, AtomicBytes int
	// Expires says that rows leave by themselves, so a missing one is no fault.
	Expires bool
	// ScanRepeats says that the store cannot hold a key twice, but that Scan may yield one twice.
	ScanRepeats bool
	// Before asks for Record.Before. An Apply of such a sink that breaks off must leave either
	// nothing, or the zero cursor.
	Before bool
}

// Sink is one place that holds one view. Opening one does no I/O.
//
// Claim and Apply are called by one goroutine. The other methods change nothing, need no claim,
// and may be called at any time from any goroutine.
type Sink interface {
	Traits() Traits
	NewCodec() Codec
	// Check returns what would stop Claim or Apply, each as a *SetupError, joined.
	Check(ctx context.Context) error
	// Claim shuts out writers with a lower fence and returns what the sink holds, or a
	// *FencedError if a higher fence has claimed it. It creates what is missing. Claiming again
	// with the same fence is cheap and writes nothing; it follows every failed Apply.
	Claim(ctx context.Context, fence Fence) (Cursor, error)
	// Apply returns nil once the records and the cursor to are stored. It writes nothing more
	// once fenced, or once the stored cursor is not from (ErrCursorMoved). Within Traits' bounds
	// it is all or nothing; past them it stores the cursor last. A keyed sink is given each key once.
	Apply(ctx context.Context, chunks iter.Seq2[Chunk, error], from, to Cursor) error
	// Cursor returns the stored cursor, or the zero one.
	Cursor(ctx context.Context) (Cursor, error)
	// Scan yields the rows the sink holds at weight 1, in the Codec's form and in any order.
	// With keys, it need only yield those. See Traits.ScanRepeats.
	Scan(ctx context.Context, keys [][]byte) iter.Seq2[Chunk, error]
	// Counters returns running totals for status, such as "zero_dates", by snake_case name.
	Counters() map[string]int64
	Close() error
}

// Erasable is a Sink whose data can be deleted for good.
type Erasable interface {
	// Place names, for people, what Erase deletes. It does no I/O.
	Place() string
	// Erase deletes the rows and the cursor, and nothing that anyone else wrote. Whatever Adopt says,
	// it gives a *SetupError for data that this owner has not claimed. It takes the place of Claim and
	// Apply, and may be repeated; one that breaks off leaves no cursor that vouches for missing rows.
	Erase(ctx context.Context) error
}

// Movable is a Sink whose rows may have been brought from another place, with their cursor.
type Movable interface {
	// FormerFingerprint returns the Traits.Fingerprint that it would have had there, or "" if they were not.
	FormerFingerprint(ctx context.Context) (string, error)
}

// Shareable is a keyed Sink that several writers can keep together, each its own keys.
type Shareable interface {
	// CanShare and Share do no I/O. After Share, which precedes any other use, the sink is that writer's part alone.
	// A Claim then also shuts out all writers of another Count that have a lower fence.
	CanShare() bool
	Share(Share)
}

// Nested is a Codec whose keys end with their values, so that one pass gives both.
type Nested interface {
	// AppendNested is AppendKey, and also says where in the result the value starts.
	AppendNested(dst []byte, fields [][]byte) (_ []byte, valueAt int, _ error)
}

// Share is one shard's part of a sink or a table. Index counts from 0.
type Share struct {
	Index, Count int
	// Column is one of a layout's Key, or a field of a table's rows. Owner returns a test, for one goroutine, of whether a row with
	// some value there is in the part. For an Int, that is whether the CRC-32 of its digits, or 0 for NULL, is Index modulo Count.
	Column int
	Owner  func() func(field []byte) bool
}

// Maintained is a Sink that tidies its store as it goes.
type Maintained interface {
	// Upkeep does no I/O, and may be called at any time from any goroutine.
	Upkeep() status.Upkeep
}
