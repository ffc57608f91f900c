package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// Pair is what to compare.
type Pair struct {
	// A and B are two datasets, each CONNECTION.TABLE or TOPOLOGY/SINK; or two topologies, each NAME or NAME@VERSION.
	A string `json:"a"`
	B string `json:"b"`
	// Key names the columns by which rows are paired, in place of the sides' own key.
	Key []string `json:"key,omitempty"`
	// Ignore has columns, each COLUMN or SINK.COLUMN, and Skip the sinks, reports, indexes and policies, that are left out.
	Ignore []string `json:"ignore,omitempty"`
	Skip   []string `json:"skip,omitempty"`
}

// ComparisonRequest has a catalog compare, in its own process.
type ComparisonRequest struct {
	Pair
	// Text, unless empty, is B: a topology file that the caller could apply. B then only names it.
	Text string `json:"text,omitempty"`
}

// Comparison is one that has been made.
type Comparison struct {
	// ID is 0 unless a catalog has recorded it.
	ID int64 `json:"id,omitempty"`
	Pair
	// Verdict is the worst of Results'.
	Verdict string     `json:"verdict"`
	Results []Compared `json:"results"`
	Notes   []string   `json:"notes,omitempty"`
	// Topology is A's name, and is empty for datasets. Version is A's, if that is an applied one.
	Topology string `json:"topology,omitempty"`
	Version  int    `json:"version,omitempty"`
	// Digest stands for B's text, if that is a file that could be applied.
	Digest  string    `json:"digest,omitempty"`
	By      string    `json:"by,omitempty"`
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
}

// The states of a canary.
const (
	// CanaryWatching is on probation.
	CanaryWatching = "watching"
	CanaryPassed   = "passed"
	CanaryFellBack = "fell_back"
	// CanaryStuck has failed, and the version before could not be applied again.
	CanaryStuck = "stuck"
	// CanarySuperseded was replaced or removed by someone during its probation.
	CanarySuperseded = "superseded"
	// CanaryUnproven stays applied, although no worker ran it for long enough.
	CanaryUnproven = "unproven"
)

// CanaryRequest applies a file that a comparison has found to match the version that it replaces.
type CanaryRequest struct {
	Application
	Comparison int64 `json:"comparison"`
	// WatchSeconds is how long it must run well; 0 is 10 minutes.
	WatchSeconds float64 `json:"watch_seconds,omitempty"`
}

// Canary is a version's probation.
type Canary struct {
	ID       int64  `json:"id"`
	Topology string `json:"topology"`
	Owner    string `json:"owner,omitempty"`
	// Version is the one on probation. It falls back to the one before.
	Version    int    `json:"version"`
	Comparison int64  `json:"comparison"`
	State      string `json:"state"`
	// Reason says why it has ended or, while it is watched, what keeps WatchedSeconds from growing.
	Reason string `json:"reason,omitempty"`
	// Error is the one behind Reason. It may quote a row, so only the owner's team and admins are given it.
	Error          string    `json:"error,omitempty"`
	WatchSeconds   float64   `json:"watch_seconds"`
	WatchedSeconds float64   `json:"watched_seconds"`
	By             string    `json:"by"`
	At             time.Time `json:"at"`
	EndedAt        time.Time `json:"ended_at,omitzero"`
}

// CanaryPlan is the plan of a canary, and once that is carried out its probation.
type CanaryPlan struct {
	Plan
	Canary *Canary `json:"canary,omitempty"`
}

// TopologyFile is a topology that a process runs from a file: what decides its results, with no secret.
type TopologyFile struct {
	Bundle
	// Path is the file's on that process's machine.
	Path string `json:"path"`
}

// Compare has the catalog make and record a comparison, which takes as long as reading both sides does, so
// give the client an HTTPClient without a timeout. Only this answer has the rows that differ.
func (c Catalog) Compare(ctx context.Context, request ComparisonRequest) (Comparison, error) {
	return submit[Comparison](ctx, c, http.MethodPost, route("compare"), request)
}

// RecordComparison stores one that was made elsewhere. Its rows are not sent.
func (c Catalog) RecordComparison(ctx context.Context, made Comparison) (Comparison, error) {
	return submit[Comparison](ctx, c, http.MethodPost, route("comparisons"), made.WithoutRows())
}

// WithoutRows returns a copy that holds no data.
func (c Comparison) WithoutRows() Comparison {
	c.Results = append([]Compared{}, c.Results...)
	for i := range c.Results {
		c.Results[i].Rows = nil
	}
	return c
}

// Comparisons lists those of a topology, or with no name all, newest first.
func (c Catalog) Comparisons(ctx context.Context, topology string, paging Paging) (Page[Comparison], error) {
	return get[Page[Comparison]](ctx, c, route("comparisons")+paging.with("topology", topology))
}

// Comparison returns one.
func (c Catalog) Comparison(ctx context.Context, id int64) (Comparison, error) {
	return get[Comparison](ctx, c, route("comparisons", strconv.FormatInt(id, 10)))
}

// ApplyCanary is Apply, and puts the new version on probation.
func (c Catalog) ApplyCanary(ctx context.Context, request CanaryRequest) (CanaryPlan, error) {
	return submit[CanaryPlan](ctx, c, http.MethodPost, route("canaries"), request)
}

// Canaries lists those of a topology, or with no name all, newest first.
func (c Catalog) Canaries(ctx context.Context, topology string, paging Paging) (Page[Canary], error) {
	return get[Page[Canary]](ctx, c, route("canaries")+paging.with("topology", topology))
}

// Canary returns one.
func (c Catalog) Canary(ctx context.Context, id int64) (Canary, error) {
	return get[Canary](ctx, c, route("canaries", strconv.FormatInt(id, 10)))
}

// Bundle returns one version of an applied topology, or with 0 the current one, as a worker would be given it.
func (c Catalog) Bundle(ctx context.Context, topology string, version int) (Bundle, error) {
	return get[Bundle](ctx, c, route("topologies", topology, "bundle")+query("version", number(version)))
}

// TopologyFile asks the worker that runs a topology from a file.
func (c Catalog) TopologyFile(ctx context.Context, topology string) (TopologyFile, error) {
	return get[TopologyFile](ctx, c, route("topologies", topology, "file"))
}
