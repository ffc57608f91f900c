package connectors

import (
	"context"
	"errors"
	"time"
)

// Journal is an ordered log with one writer at a time, whose entries may be of any size. Readers see only
// what has been committed. Its methods may be called concurrently.
type Journal interface {
	// String names it for people.
	String() string
	Extent(ctx context.Context) (Extent, error)
	// Read returns the entries from an offset on, waiting a few seconds if there are none yet.
	Read(ctx context.Context, id string, from int64) (Page, error)
	// First returns, without its Body, the first entry at or after an offset, or nil. Last returns the latest.
	First(ctx context.Context, id string, from int64) (*Entry, error)
	Last(ctx context.Context, of Extent) (*Entry, error)
	// Claim creates the journal if need be, and shuts out the earlier writer. All that one committed can then be read.
	Claim(ctx context.Context) (Appender, Extent, error)
	// Drop deletes it, with any others that share its topic.
	Drop(ctx context.Context) error
	Close() error
}

// Extent is the offsets that a journal has, committed or not.
type Extent struct {
	// ID tells it from an earlier journal of its name, and is empty if it does not exist.
	ID         string
	Start, End int64
}

// Entry is one of a journal's. Readers share its memory.
type Entry struct {
	// Next is where a reader goes on.
	Offset, Next int64
	// Head is short.
	Head, Body []byte
	At         time.Time
}

// Page is the entries before Next. Level says that no later one was committed.
type Page struct {
	Entries []Entry
	Next    int64
	Level   bool
}

// ErrJournalGone says that a journal no longer has the offset asked for, or is not the one of that ID.
var ErrJournalGone = errors.New("it no longer has what was to be read next")

// Appender writes a journal. After an error it is good only for closing.
type Appender interface {
	// Append takes ownership of the bytes.
	Append(ctx context.Context, head, body []byte) error
	Commit(ctx context.Context) error
	Close()
}

// Capturer is a Source whose log can be copied into a journal, for many readers to share.
type Capturer interface {
	// Capture goes on from the journal's end until something fails. progress is given an empty batch for each commit.
	Capture(ctx context.Context, to Journal, progress func(*Batch)) error
}
