package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// How a topology or one of its parts is doing, from worst to best.
const (
	// Down has stopped, or has no worker that reports.
	Down = "down"
	// Failing meets an error, and tries again.
	Failing = "failing"
	// Behind is staler than its freshness allows, or has another alert's condition.
	Behind = "behind"
	// Loading is starting, copying or comparing.
	Loading = "loading"
	// Idle was shut down on purpose, or is applied and has not run yet.
	Idle    = "idle"
	Healthy = "healthy"
)

// Summary is a topology's line in the overview.
type Summary struct {
	Name   string `json:"name"`
	Owner  string `json:"owner,omitempty"`
	Health string `json:"health"`
	// Cause is the first finding's summary, if it has one.
	Cause string `json:"cause,omitempty"`
	// LagSeconds and FreshnessSeconds are those of the sink or index that is nearest to its limit.
	LagSeconds       float64 `json:"lag_seconds"`
	FreshnessSeconds float64 `json:"freshness_seconds"`
	// RecordsPerSecond is what its sinks and indexes write together.
	RecordsPerSecond float64 `json:"records_per_second"`
	// Restarts counts, over the last day, the starts that followed a crash or a failure.
	Restarts   int       `json:"restarts"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
}

// Overview lists topologies, the worst first.
type Overview struct {
	Page[Summary]
	// Counts has the number of topologies of each health, whatever Health was asked for.
	Counts map[string]int `json:"counts"`
}

// OverviewQuery narrows the overview. Text is part of a name.
type OverviewQuery struct{ Text, Owner, Health string }

// Topology is all that is known of one now.
type Topology struct {
	Summary
	// Version is 0 if it runs from a file.
	Version int `json:"version"`
	// Flow is nil until it has been planned.
	Flow     *Flow     `json:"flow,omitempty"`
	Parts    []Part    `json:"parts"`
	Workers  []Worker  `json:"workers"`
	Findings []Finding `json:"findings"`
	// Tasks is set if a fleet runs it: the shards in order, and then the main task.
	Tasks []Task `json:"tasks,omitempty"`
}

// Part is a source, a sink or an index, over all of the topology's workers.
type Part struct {
	// ID is KIND:NAME.
	ID     string `json:"id"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Health string `json:"health"`
	State  string `json:"state"`
	Error  string `json:"error,omitempty"`
	Reading
	FreshnessSeconds float64 `json:"freshness_seconds,omitempty"`
	// CatchUpSeconds is how long its lag will take to clear, or nil if that is not shrinking.
	CatchUpSeconds *float64 `json:"catch_up_seconds,omitempty"`
	Dead           int64    `json:"dead,omitempty"`
	// Exchange says that it is no part of the file's, but carries rows from the shards to the main task.
	Exchange bool `json:"exchange,omitempty"`
	// MinThreads, MaxThreads and LagThreshold are an index's.
	MinThreads   int   `json:"min_threads,omitempty"`
	MaxThreads   int   `json:"max_threads,omitempty"`
	LagThreshold int64 `json:"lag_threshold,omitempty"`
}

// Reading is the figures of a part that are kept for charts.
type Reading struct {
	LagSeconds       float64 `json:"lag_seconds"`
	LagRecords       int64   `json:"lag_records"`
	RecordsPerSecond float64 `json:"records_per_second"`
	Threads          int     `json:"threads,omitempty"`
}

// Moment has each part's reading, by its ID.
type Moment struct {
	At    time.Time          `json:"at"`
	Parts map[string]Reading `json:"parts"`
}

// Worker is a process that runs a topology, or one role of it.
type Worker struct {
	// Name outlasts a restart.
	Name string `json:"name"`
	// Address is the URL at which the catalog reaches it.
	Address string `json:"address,omitempty"`
	Role    string `json:"role,omitempty"`
	// Zone and MemoryBytes, which is what it has for tasks, are those of a fleet's worker.
	Zone        string    `json:"zone,omitempty"`
	MemoryBytes int64     `json:"memory_bytes,omitempty"`
	StartedAt   time.Time `json:"started_at"`
	ReportedAt  time.Time `json:"reported_at,omitzero"`
	// Left says that it was shut down on purpose, and Silent that it has stopped reporting without that.
	Left   bool `json:"left,omitempty"`
	Silent bool `json:"silent,omitempty"`
}

// Finding is a cause of trouble.
type Finding struct {
	// Cause is a fixed name, such as slow_sink. The runbook has a section for each.
	Cause string `json:"cause"`
	// Part is the ID of the one at fault, or empty for the topology.
	Part string `json:"part,omitempty"`
	// Tasks names those of a fleet's topology that show it.
	Tasks    []string `json:"tasks,omitempty"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	Remedy   string   `json:"remedy"`
}

// Diagnosis says what is wrong with a topology, the likeliest cause first.
type Diagnosis struct {
	Summary
	Findings []Finding `json:"findings"`
	// Chain, if asked for, has each topology upstream and downstream, in the order that data flows.
	Chain []Link `json:"chain,omitempty"`
}

// Link is one topology of a chain.
type Link struct {
	Summary
	// Distance counts jobs, and is negative upstream.
	Distance int `json:"distance"`
	// First marks the first unhealthy link, and only that has Findings.
	First    bool      `json:"first,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// Heartbeat is what a worker tells the catalog every few seconds.
type Heartbeat struct {
	Worker Worker `json:"worker"`
	// EverySeconds is when the next one is due.
	EverySeconds float64 `json:"every_seconds"`
	Topologies   []Pulse `json:"topologies"`
}

// Pulse is a heartbeat's part for one topology, or in a fleet for one task.
type Pulse struct {
	// Report is one entry of what `millrace status --json` prints.
	Report json.RawMessage `json:"report"`
	// FlowDigest names its Flow, which is sent only when the catalog asks.
	FlowDigest string `json:"flow_digest,omitempty"`
	Flow       *Flow  `json:"flow,omitempty"`
	// Left says that the worker no longer runs it, on purpose.
	Left bool `json:"left,omitempty"`
}

// Receipt answers a heartbeat.
type Receipt struct {
	// EverySeconds is how often the catalog wants heartbeats. It grows with the number of topologies.
	EverySeconds float64 `json:"every_seconds"`
	// WantFlows names the topologies whose Flow the catalog lacks.
	WantFlows []string `json:"want_flows,omitempty"`
	// Refused says, by topology, what was not taken and why.
	Refused map[string]string `json:"refused,omitempty"`
}

// Ticket is what a catalog gives a worker with a request that it passes on.
type Ticket struct {
	Secret string `json:"secret"`
	// Request is the method and path that it came with.
	Request string `json:"request"`
}

// Overview lists the topologies.
func (c Catalog) Overview(ctx context.Context, q OverviewQuery, paging Paging) (Overview, error) {
	return get[Overview](ctx, c, route("topologies")+paging.with("q", q.Text, "owner", q.Owner, "health", q.Health))
}

// Topology returns one.
func (c Catalog) Topology(ctx context.Context, name string) (Topology, error) {
	return get[Topology](ctx, c, route("topologies", name))
}

// History returns up to a day of a topology's readings, oldest first: one a minute, and more often
// after a start and during trouble.
func (c Catalog) History(ctx context.Context, name string, span time.Duration) ([]Moment, error) {
	return get[[]Moment](ctx, c, route("topologies", name, "history")+query("seconds", number(int(span.Seconds()))))
}

// Diagnose says what is wrong with a topology and, with chain, with those upstream and downstream.
func (c Catalog) Diagnose(ctx context.Context, name string, chain bool) (Diagnosis, error) {
	path := route("topologies", name, "diagnosis")
	if chain {
		path += query("chain", "true")
	}
	return get[Diagnosis](ctx, c, path)
}

// Forget drops the reports and alerts of a topology's workers that are silent or have left. If none
// remains and it is not applied, its lineage goes too.
func (c Catalog) Forget(ctx context.Context, name string) error {
	return c.remove(ctx, route("topologies", name))
}

// Report sends a worker's heartbeat.
func (c Catalog) Report(ctx context.Context, heartbeat Heartbeat) (Receipt, error) {
	return submit[Receipt](ctx, c, http.MethodPost, route("heartbeats"), heartbeat)
}

// Redeem uses a ticket up. It fails unless the catalog issued it for that request.
func (c Catalog) Redeem(ctx context.Context, ticket Ticket) error {
	return c.client.callWith(ctx, http.MethodPost, route("tickets", "redeem"), ticket, nil)
}
