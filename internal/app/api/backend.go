// Package api is the HTTP face of a running process, and the client that the commands use.
package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"millrace/catalog"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/web"
	"millrace/workers/gateway"
	"millrace/workers/index"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
)

// Target is a running topology, or one of its sinks or indexes.
type Target struct{ Topology, Sink string }

func (t Target) String() string { return strings.TrimSuffix(t.Topology+"/"+t.Sink, "/") }

// Includes reports whether the target covers a sink. A glob's name covers the sink of each of its tables.
func (t Target) Includes(sink string) bool { return pipeline.Covers(t.Sink, sink) }

// Verdict is what verify found in one sink.
type Verdict struct {
	Topology string `json:"topology"`
	Sink     string `json:"sink"`
	// Task is set in a fleet, where a sink may have a verdict from each shard.
	Task string `json:"task,omitempty"`
	// Index says that Sink names one.
	Index bool `json:"index,omitempty"`
	reconcile.Verdict
	// AgainstState says that no source can answer the view, so it was computed from millrace's copy of them.
	AgainstState bool `json:"against_state,omitempty"`
	// Error says why the sink could not be compared.
	Error string `json:"error,omitempty"`
	// Skipped says why there is nothing to compare the sink with.
	Skipped string `json:"skipped,omitempty"`
	// Unrepaired says why a repair that was asked for was not made.
	Unrepaired string `json:"unrepaired,omitempty"`
}

// Backend is what the routes ask.
type Backend interface {
	DeadLists
	Levers
	LiveReports
	Reports() []status.Report
	// Faults lists what keeps it from being healthy, or ready, given what does so in a report.
	Faults(of func(status.Report) []string, ready bool) []string
	// Collectors gives the metrics that are not in reports.
	Collectors() []prometheus.Collector
	Wait(ctx context.Context, target Target) error
	// Verify with repair also mends what differs.
	Verify(ctx context.Context, target Target, repair bool) ([]Verdict, error)
	Threads(ctx context.Context, target Target, change index.LimitsChange) ([]IndexLimits, error)
	// TopologyFile gives a topology that runs from a file, without its secrets.
	TopologyFile(ctx context.Context, topology string) (client.TopologyFile, error)
	Gateway() *gateway.Gateway
	// Catalog is nil unless the process embeds one.
	Catalog() *catalog.Catalog
	// Redeem asks the process's catalog whether it has passed a request on.
	Redeem(ctx context.Context, ticket client.Ticket) error
	// Hold keeps a topology in place until release. If it must go, the context ends.
	Hold(ctx context.Context, topology string) (held context.Context, release func(), err error)
}

// NotFound is the error for a target that is not there.
func NotFound(detail string) error { return web.NewProblem(http.StatusNotFound, detail) }

// Verdicts is the answer of a verification.
type Verdicts struct {
	Sinks []Verdict `json:"sinks"`
}

// IndexLimits is the limits on one index's threads.
type IndexLimits struct {
	Topology string `json:"topology"`
	Index    string `json:"index"`
	status.Limits
}

// Threads is the answer to a change of limits.
type Threads struct {
	Indexes []IndexLimits `json:"indexes"`
}
