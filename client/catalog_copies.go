package client

import (
	"context"
	"net/http"
	"time"
)

// The states of a copy. In the first four its command is running.
const (
	CopySending   = "copying"
	CopyVerifying = "verifying"
	CopyFollowing = "following"
	// CopySwitching has the source sealed, so its sink waits.
	CopySwitching = "switching"
	CopyDone      = "copied"
	CopySwitched  = "switched"
	CopyStopped   = "stopped"
	CopyFailed    = "failed"
	// CopySilent is the catalog's word for one that was running, and no longer reports.
	CopySilent = "silent"
)

// Copy is how far `millrace copy` has come with an Iceberg table.
type Copy struct {
	// Source and Destination are CONNECTION.NAMESPACE.TABLE.
	Source      string `json:"source"`
	Destination string `json:"destination"`
	State       string `json:"state"`
	// Error is why it has failed, or is trying again.
	Error string `json:"error,omitempty"`
	// Switch says that the name is to be switched, and Sealed that the source takes no commits.
	Switch bool `json:"switch,omitempty"`
	Sealed bool `json:"sealed,omitempty"`

	// These count the data and delete files of all the snapshots that are copied.
	Files     int64 `json:"files"`
	FilesDone int64 `json:"files_done"`
	Bytes     int64 `json:"bytes"`
	BytesDone int64 `json:"bytes_done"`
	// SentFiles and SentBytes are this run's part.
	SentFiles int64 `json:"sent_files"`
	SentBytes int64 `json:"sent_bytes"`
	// ReadBytes is all that this run has read, also to verify.
	ReadBytes int64 `json:"read_bytes"`
	// BytesPerSecond is the recent rate of that, and Bandwidth its cap or 0.
	BytesPerSecond float64 `json:"bytes_per_second"`
	Bandwidth      int64   `json:"bandwidth,omitempty"`

	// Snapshot is the id of the copy's current one, of so many Snapshots. It is text, since it may not fit a double.
	Snapshot  string `json:"snapshot,omitempty"`
	Snapshots int    `json:"snapshots"`
	Folder    string `json:"folder,omitempty"`
	// CompleteAt is when the source last had nothing that the copy lacks.
	CompleteAt time.Time `json:"complete_at,omitzero"`
	// Verified is the outcome of comparing all rows, at VerifiedAt. The catalog keeps none of its Rows.
	Verified   *Compared `json:"verified,omitempty"`
	VerifiedAt time.Time `json:"verified_at,omitzero"`

	// StartedAt tells one run from another. The catalog sets the rest.
	StartedAt  time.Time `json:"started_at"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
	Author     string    `json:"author,omitempty"`
	Team       string    `json:"team,omitempty"`
}

// Running reports whether its command is at work.
func (c Copy) Running() bool {
	return c.State == CopySending || c.State == CopyVerifying || c.State == CopyFollowing || c.State == CopySwitching
}

// Copies lists the last run for each destination, by that name.
func (c Catalog) Copies(ctx context.Context, paging Paging) (Page[Copy], error) {
	return get[Page[Copy]](ctx, c, route("copies")+paging.with())
}

// Copy returns the last run for a destination.
func (c Catalog) Copy(ctx context.Context, destination string) (Copy, error) {
	return get[Copy](ctx, c, route("copies", destination))
}

// ReportCopy stores a copy's progress. It needs read on the source's connection and write on the destination's.
func (c Catalog) ReportCopy(ctx context.Context, progress Copy) (Copy, error) {
	return submit[Copy](ctx, c, http.MethodPut, route("copies", progress.Destination), progress)
}

// ForgetCopy takes one that is not running off the list. Both tables stay.
func (c Catalog) ForgetCopy(ctx context.Context, destination string) error {
	return c.remove(ctx, route("copies", destination))
}
