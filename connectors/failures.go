package connectors

import (
	"context"
	"errors"
	"time"
)

// Failures is an index's retry list and dead list. A key is on at most one of them. Opening it
// does no I/O, and its methods may be called concurrently.
type Failures interface {
	// Check returns what would stop its use, each as a *SetupError, joined.
	Check(ctx context.Context) error
	// Add lists each failure. Where the key is listed already, the one of the higher Generation and
	// then Version stays, or on a tie the new one, with the more Attempts and the earlier Since; and
	// a dead key stays dead. A list that is full gives an error with Retry's mark.
	Add(ctx context.Context, failures []Failure) error
	// Due returns up to limit keys of the retry list whose time has come, earliest first.
	Due(ctx context.Context, now time.Time, limit int) ([]Failure, error)
	// Dead returns up to limit keys of the dead list, in order, from the one after a key or with nil the first.
	Dead(ctx context.Context, after []byte, limit int) ([]Failure, error)
	// Find returns the failures of those keys that are listed.
	Find(ctx context.Context, keys [][]byte) ([]Failure, error)
	// Remove takes failures that were read off their lists, but for those that Add has been given
	// again since. It returns how many went.
	Remove(ctx context.Context, failures []Failure) (int, error)
	Count(ctx context.Context) (retrying, dead int64, err error)
	// Lost reports whether an Add or a Count has found, since it was last asked, that the server has
	// forgotten failures which were listed. It does no I/O.
	Lost() bool
	// Drop removes both lists.
	Drop(ctx context.Context) error
	Close() error
}

// Failure is a row key that could not be queued or indexed.
type Failure struct {
	Key      []byte
	Reason   string
	Attempts int
	// Generation and Version are those of the document that was refused, or zero.
	Generation int
	Version    int64
	// Since is when it first failed, and Due when it is to be tried again unless it is Dead.
	Since, Due time.Time
	Dead       bool
	// Revision is the list's own, and tells Remove whether the failure has changed.
	Revision string
}

// Cache keeps answers for a while. Its methods may be called concurrently.
type Cache interface {
	// Fetch returns what is kept under a key, or else calls compute and keeps its answer for ttl. Of
	// many callers with one key, in any process, one computes and the rest wait for it. An error of
	// compute is returned and not kept. A cache that is down or slow only costs a short delay.
	Fetch(ctx context.Context, key string, ttl time.Duration, compute func(context.Context) ([]byte, error)) (value []byte, hit bool, err error)
	Close() error
}

// ErrListFull is in the error of an Add that has left some failures out for lack of room.
var ErrListFull = errors.New("full")
