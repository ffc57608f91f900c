package connectors

import (
	"context"

	"millrace/client"
)

// Steward looks after what a server stores with no topology at hand, by what sinks have stored with their
// cursors. Datasets have the names that discovery gives them. Its methods may be called concurrently.
type Steward interface {
	// Inspect changes nothing. It returns nil for a dataset that is not there.
	Inspect(ctx context.Context, name string) (*client.Storage, error)
	// Purge deletes what millrace wrote of a dataset that Inspect has described, with a Writer and not Kept. It
	// gives ErrRewritten if that has since been claimed anew. One that breaks off is finished by another call.
	Purge(ctx context.Context, name string, seen client.Storage) (Purged, error)
	Close() error
}

// Scavenger is a Steward that finds what discovery does not list, since no name leads to it.
type Scavenger interface {
	Unlisted(ctx context.Context) (names []string, _ error)
}

// Purged is what one call of Purge came to.
type Purged struct {
	// Bytes were freed, as far as it could measure.
	Bytes int64
	// Left names what others had put in the same place.
	Left string
}

// Adopted is why a dataset is Kept that may hold what its sink found there.
const Adopted = "its sink has had `adopt: true`, so some of it may not be millrace's"

// ErrRewritten is Purge's refusal of a dataset that is no longer the one that was inspected.
var ErrRewritten = &SetupError{Cause: "it has been made or claimed anew", Remedy: "restore it, and retire it again if it is still unwanted"}

// CheckSame returns ErrRewritten unless two inspections are of one dataset, which millrace may delete, under one claim.
func CheckSame(now, seen client.Storage) error {
	if now.Writer == "" || now.Kept != "" || now.Writer != seen.Writer || now.ID != seen.ID || now.Fence != seen.Fence {
		return ErrRewritten
	}
	return nil
}
