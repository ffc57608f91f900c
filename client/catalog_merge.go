package client

import (
	"context"
	"encoding/json"
	"net/http"
)

// Merge asks a catalog to take in all that another holds. The other is only read.
type Merge struct {
	// From is the other's URL, as the asked catalog reaches it, and Token that of an admin there. Neither is stored.
	From  string `json:"from"`
	Token string `json:"token,omitempty"`
	// DryRun only returns the report.
	DryRun bool `json:"dry_run,omitempty"`
	// SkipClashes goes ahead without what clashes, and what depends on that. Otherwise one clash stops it all.
	SkipClashes bool `json:"skip_clashes,omitempty"`
}

// MergeReport says what a merge takes in, and what it cannot.
type MergeReport struct {
	Counts  []MergeCount `json:"counts"`
	Clashes []Clash      `json:"clashes"`
	Applied bool         `json:"applied"`
}

// MergeCount tallies one kind of thing.
type MergeCount struct {
	Kind  string `json:"kind"`
	New   int    `json:"new"`
	Same  int    `json:"same"`
	Clash int    `json:"clash"`
}

// Clash is something of the other catalog's that cannot be taken in.
type Clash struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Holding is one thing that a catalog holds, in a form that only a catalog reads.
type Holding struct {
	Name   string          `json:"name"`
	Format int             `json:"format"`
	Data   json.RawMessage `json:"data"`
}

// Merge is for admins. One that is cut short can be asked for again, and goes on.
func (c Catalog) Merge(ctx context.Context, merge Merge) (MergeReport, error) {
	return submit[MergeReport](ctx, c, http.MethodPost, route("merge"), merge)
}

// Holdings lists those of one of a MergeReport's kinds, for an admin.
func (c Catalog) Holdings(ctx context.Context, kind string, paging Paging) (Page[Holding], error) {
	return get[Page[Holding]](ctx, c, route("holdings", kind)+paging.with())
}
