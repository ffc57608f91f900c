package connectors

import (
	"context"
	"encoding/binary"
	"iter"
	"time"

	"millrace/internal/row"
)

// Position is a place in one source's log, in a versioned form that the connector owns.
// It is short, printable text, and holds no secret.
type Position string

// Source is one log of changes: a server's, or a topic. Its methods may be called concurrently.
type Source interface {
	// Check returns every setting or grant that stands in the way of these reads, each as a
	// *SetupError, joined; and notes on what works but may surprise.
	Check(ctx context.Context, reads []TableRead, zone *time.Location) (notes []string, err error)
	// Read emits a copy of the tables and then their changes, until ctx ends or it must stop.
	// It rides out lost connections itself, and repeats nothing that it has emitted.
	Read(ctx context.Context, request ReadRequest) error
	// Head returns a position that covers every commit made so far.
	Head(ctx context.Context) (Position, error)
	// Reached reports whether have covers all that want does.
	Reached(have, want Position) bool
	Close() error
}

// Database is a Source that knows its own tables, and can answer SQL.
type Database interface {
	Source
	// Tables describes every base table of a database that the account can read.
	Tables(ctx context.Context, database string) ([]row.Table, error)
	// Query has the server itself run a SELECT in a session of the given zone, and yields its
	// rows packed as columns say. A row is valid only during the call to yield.
	Query(ctx context.Context, sql string, columns []row.Column, zone *time.Location, yield func(packed []byte) error) error
}

// Versioned is a Source of one table, whose whole current version can be read at any time.
type Versioned interface {
	Source
	// Scan yields the rows of one version. A row is valid only during the call to yield.
	Scan(ctx context.Context, read TableRead, yield func(packed []byte) error) error
}

// CanRecopy reports whether a source copies its tables again when it is asked to.
func CanRecopy(source Source) bool {
	switch source.(type) {
	case Database, Versioned:
		return true
	}
	return false
}

// Topic is a Source of one table, whose records can be rejected one by one.
type Topic interface {
	Source
	// Decode reads a rejected record again. An error says why it is still rejected. A record
	// whose event time is before the watermark is.
	Decode(ctx context.Context, read TableRead, record Rejected, watermark time.Time) (Changes, error)
	// Retains reports whether the log still has every record after a position.
	Retains(ctx context.Context, from Position) (bool, error)
}

// Gauge is a Source that can tell how much its log holds beyond a position.
type Gauge interface {
	// Backlog is cheap enough to be asked every second. For the empty position it gives only Retention.
	Backlog(ctx context.Context, from Position) (Backlog, error)
}

// Backlog is the part of a log that is still to be read.
type Backlog struct {
	// None says that there is nothing.
	None bool
	// A Topic counts Records, and any other source Bytes, as Batch.LogBytes does.
	Records, Bytes int64
	// Retention is the age at which the server purges its log, or 0 if that is never or unknown.
	Retention time.Duration
}

// Lookup is a table that is asked for rows as they are needed. Its methods may be called concurrently.
type Lookup interface {
	// Check returns what would stop Fetch, each as a *SetupError, joined.
	Check(ctx context.Context) error
	// Fetch returns, for each key, the row as it is now or nil. A key is the packed fields of Table.Key.
	Fetch(ctx context.Context, read TableRead, keys [][]byte) ([][]byte, error)
	Close() error
}

// TableRead asks for some columns of a table.
type TableRead struct {
	Table row.Table
	// Columns index Table.Columns, in the order that emitted rows have them. Table.Key comes first.
	Columns []int
	// Share, if not nil, has the only rows that the consumer keeps. A source may leave the others out of a copy, and out of Exact changes.
	Share *Share
}

// ReadRequest is what Source.Read is to do.
type ReadRequest struct {
	Tables []TableRead
	// From is the Position of the last batch that was stored, or empty to start with a copy.
	From Position
	// Emit takes ownership of a batch, and blocks while the consumer is behind. Calls must not overlap.
	Emit func(*Batch) error
	// Trouble is told of each error that Read will retry, and nil once it reads again.
	Trouble func(error)

	// The next are for a source that CanRecopy, and may be left out.

	// Notes are those of the batches that were stored.
	Notes Notes
	// Stale lists the tables of which the consumer lacks some of what it now asks for. They are copied.
	Stale []int
	// Again gives tables that are to be copied again, as soon as no copy is under way.
	Again <-chan []int
	// Altered is called when a table may have been created, dropped or redefined, once Tables shows that,
	// and before any later change is emitted. Its error says that the request no longer fits the tables.
	Altered func(context.Context) error

	// The rest is for a Topic, and may be left out.

	// Stored returns the position of the last batch that is durable, for the source to publish.
	Stored func() Position
	// Stops are positions that some batch must end at exactly, with nothing beyond emitted before
	// it. With no From, reading starts no later than the earliest of them. A Database takes those
	// that Head gave, in order, and passes them over while it copies.
	Stops []Position
	// Skip has the ID and At of records that were rejected before, and are passed over in silence.
	// A record with that ID and another time is one of a later topic.
	Skip map[string]time.Time
}

// Notes are what a source must remember besides its position, by name. Nil removes one.
type Notes map[string][]byte

// Mode says how a batch's changes are applied.
//
// A table is being copied from the start of a Read without From, or from a batch that Clears it, until
// the next Live batch. Its fresh copy then takes the place of any earlier one.
type Mode uint8

const (
	// Exact changes hold true before-images, and follow an exact copy.
	Exact Mode = iota
	// Copy changes are added as they are, to a copy that is not yet exact.
	Copy
	// Overlay changes may or may not be in the copy already. In a table with a key, each
	// removes whatever row has its key, and a positive one then adds its own. In a table
	// without one they are added as they are. Changes to a table that is not being copied are
	// exact; from the first of those until the next Live batch, no batch has a Position.
	Overlay
	// Upsert changes are applied as Overlay ones are, but follow an exact copy. Of a negative
	// one only the key is read.
	Upsert
)

// Live reports whether the copy is exact by the time a batch has this mode.
func (m Mode) Live() bool { return m == Exact || m == Upsert }

// Census is a batch's part in a listing of all that a table has, by which a source of one table
// finds deletes that it cannot see. Only Upsert batches take part.
type Census uint8

const (
	// NoCensus is a batch while none is under way.
	NoCensus Census = iota
	// CensusBegins starts one, in place of any that was under way. The rows that it adds count.
	CensusBegins
	// CensusGoesOn says that the rows which the batch adds count.
	CensusGoesOn
	// CensusEnds says so too, and then removes every row that was not counted.
	CensusEnds
)

// A Source ends a batch when its input runs dry, and otherwise at about these sizes: between
// transactions if it can, and inside one only when that transaction alone is this large.
const (
	BatchChanges = 16 << 10
	BatchBytes   = 512 << 10
)

// Batch is a run of changes in source order. An update is the old row at weight -1 and then
// the new row at +1; one that leaves the requested columns alone may be left out of an Exact batch.
//
// A batch whose Mode is Live, which may be empty, says that the copies equal the tables. Only a
// source that CanRecopy goes back to copying after one. An idle source emits an empty batch about every second.
type Batch struct {
	Mode Mode
	// Clear lists tables that begin a fresh, empty copy before Changes apply. In a Live batch they are thus emptied.
	Clear []int
	// Cause says why tables are copied again.
	Cause   string
	Notes   Notes
	Changes Changes
	Census  Census
	// Ends holds len(Changes) as it was at the end of each transaction of an Exact batch.
	Ends []int
	// Orphans are in order of At.
	Orphans []Orphan
	// Position is where to resume once this batch and all before it are stored. It is empty
	// where there is no such place, as inside a transaction; more batches follow without delay.
	Position Position
	// Oldest is the commit time of the first transaction in Changes, if any.
	Oldest time.Time
	// Through is the source's time up to which every commit has now been emitted.
	Through time.Time
	// CaughtUp says that the source had nothing more to send.
	CaughtUp bool
	// LogBytes is about how much of the log was read for it, wanted or not, where Backlog has Bytes.
	LogBytes int64
	// Progress, on Copy batches, has an entry for each table of the request.
	Progress []CopyProgress

	// The rest is a Topic's.

	// Watermark promises that no later batch, even after a restart, has a row whose Table.Time is
	// before it. Late counts the records that this batch leaves out to keep that promise.
	Watermark time.Time
	Late      int
	// Rejected holds the records that this batch passes over, for the dead list.
	Rejected []Rejected
	// Behind counts the records that are still to be read.
	Behind int64
	// Partial says that reading did not begin at the first record that the log ever had.
	Partial bool
}

// Rejected is a record that was not turned into changes. Its JSON form is a stored format.
type Rejected struct {
	// ID names the record within its source, as PARTITION@OFFSET.
	ID      string    `json:"id"`
	Reason  string    `json:"reason"`
	Key     []byte    `json:"key"`
	Value   []byte    `json:"value"`
	Headers []Header  `json:"headers,omitempty"`
	At      time.Time `json:"at"`
}

// Header is one of a record's headers.
type Header struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
}

// Orphan says that a parent row was deleted, or its referenced values changed, under a foreign key
// whose action the source does not log. With Changes[:At] applied, the consumer takes that action itself.
type Orphan struct {
	Action *Action
	// From holds the parent's old referenced values, none NULL, packed as the child's columns. To holds its new ones.
	From, To []byte
	// At is len(Changes) when it happened.
	At int
}

// Action is what a foreign key does to the rows that refer to a parent. Text refers to it when
// it is equal under the child column's collation.
type Action struct {
	// Table is the child, and indexes ReadRequest.Tables. Cascade indexes its Table.Cascades.
	Table, Cascade int
	// Removes says that the rows leave. Otherwise they take NULLs if Nulls is set, or else the parent's new values.
	Removes, Nulls bool
	// Relays are the actions that those rows set off in turn, if their referenced fields change or leave. They may form a cycle.
	Relays []Relay
}

// Relay is an Action whose parent is another's child.
type Relay struct {
	*Action
	// Referenced indexes the parent's TableRead.Columns.
	Referenced []int
}

// CopyProgress is how far one table's copy has come.
type CopyProgress struct {
	Rows, Estimate int64
	Done           bool
}

// Change is a packed row that joins or leaves a table.
type Change struct {
	// Table indexes ReadRequest.Tables.
	Table int
	// Weight is +1 or -1.
	Weight int64
	Row    []byte
}

// Changes is a packed list of Change.
type Changes []byte

// Add appends a change, copying its row.
func (c *Changes) Add(table int, weight int64, packed []byte) {
	head := uint64(table) << 1
	if weight < 0 {
		head |= 1
	}
	*c = row.AppendBytes(binary.AppendUvarint(*c, head), packed)
}

// All yields the changes in order. Their rows share the list's memory.
func (c Changes) All() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		for rest := []byte(c); len(rest) > 0; {
			head, width := binary.Uvarint(rest)
			change := Change{Table: int(head >> 1), Weight: 1 - 2*int64(head&1)}
			change.Row, rest = row.Next(rest[width:])
			if !yield(change) {
				return
			}
		}
	}
}
