// Package connectors holds the contracts between workers and the systems they read and write.
package connectors

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"millrace/internal/status"
)

type retryError struct{ error }

func (e retryError) Unwrap() error { return e.error }

// Retry marks an error that may pass by itself, such as a server being down.
// An error without this mark stops the work it came from.
func Retry(err error) error {
	if err == nil {
		return nil
	}
	return retryError{err}
}

// IsRetry reports whether err carries Retry's mark.
func IsRetry(err error) bool {
	_, marked := errors.AsType[retryError](err)
	return marked
}

type kindError struct {
	error
	kind string
}

func (e kindError) Unwrap() error { return e.error }

// OfKind marks an error, which is not nil, with one of the kinds in package status.
func OfKind(kind string, err error) error { return kindError{err, kind} }

// FailureOf returns an error's kind, or "" if that is unknown.
func FailureOf(err error) string {
	if marked, ok := errors.AsType[kindError](err); ok {
		return marked.kind
	}
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return status.DiskFull
	case errors.As(err, new(*FencedError)):
		return status.TakenOver
	case errors.As(err, new(*SetupError)):
		return status.Setup
	case errors.Is(err, ErrPushback):
		return status.Refusing
	case errors.As(err, new(*net.OpError)), errors.Is(err, context.DeadlineExceeded):
		return status.Unreachable
	}
	return ""
}

// SetupError is a wrong setting, grant, address or password: something a person must change.
type SetupError struct {
	Cause string
	// Remedy is the statement to run or the edit to make.
	Remedy string
	// Guess says that an outage can look the same.
	Guess bool
}

func (e *SetupError) Error() string { return e.Cause + "; " + e.Remedy }

// UnknownZoneError says that a Database cannot run SQL in the given time zone. Its log can still be read.
type UnknownZoneError struct{ *SetupError }

func (e UnknownZoneError) Unwrap() error { return e.SetupError }

// FencedError says that a later writer has claimed the sink.
type FencedError struct{ By Fence }

func (e *FencedError) Error() string {
	return fmt.Sprintf("another millrace process has taken this sink over (fence %d); run only one process for a topology", e.By)
}

// ErrCursorMoved says that a sink does not hold what its writer last put there, as after a
// flush or a rollback. The writer claims it again to learn what it does hold.
var ErrCursorMoved = errors.New("the sink's cursor is not where this writer left it")

// NotOwned is Erase's refusal of a place that has another owner, or if that is empty, none that is known.
func NotOwned(place, owner string) error {
	cause := "the sink " + owner + " owns " + place
	if owner == "" {
		cause = "nothing shows that this sink wrote " + place
	}
	return &SetupError{Cause: cause, Remedy: "remove the sink without its data, which is then left as it is"}
}
