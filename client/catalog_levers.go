package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// DeadPage is part of a topology's dead list.
type DeadPage struct {
	Records []DeadRecord `json:"records"`
	Total   int          `json:"total"`
	Next    string       `json:"next,omitempty"`
}

// DeadRecord is a rejected record, or an index's key. Key and Value are empty unless they are UTF-8.
type DeadRecord struct {
	ID         string    `json:"id"`
	Reason     string    `json:"reason"`
	At         time.Time `json:"at"`
	Key        string    `json:"key,omitempty"`
	KeyBytes   []byte    `json:"key_base64"`
	Value      string    `json:"value,omitempty"`
	ValueBytes []byte    `json:"value_base64"`
	Attempts   int       `json:"attempts,omitempty"`
	// Tasks names those of a fleet's topology that have set it aside.
	Tasks []string `json:"tasks,omitempty"`
}

// DeadSelection has either IDs or All.
type DeadSelection struct {
	IDs []string `json:"ids,omitempty"`
	All bool     `json:"all,omitempty"`
	// Overwrite lets a replay replace whatever a keyed table now has under the record's key.
	Overwrite bool `json:"overwrite,omitempty"`
}

// DeadOutcome is what a replay or a drop did.
type DeadOutcome struct {
	Removed int           `json:"removed"`
	Kept    []DeadRefusal `json:"kept,omitempty"`
}

// DeadRefusal says why a record stays on the list.
type DeadRefusal struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// Dead returns the page of a topology's dead list that follows one whose Next is after.
func (c Catalog) Dead(ctx context.Context, topology, after string) (DeadPage, error) {
	return get[DeadPage](ctx, c, route("topologies", topology, "dead")+query("after", after))
}

// ReplayDead tries records of the dead list again.
func (c Catalog) ReplayDead(ctx context.Context, topology string, selection DeadSelection) (DeadOutcome, error) {
	return submit[DeadOutcome](ctx, c, http.MethodPost, route("topologies", topology, "dead", "replay"), selection)
}

// DropDead discards them.
func (c Catalog) DropDead(ctx context.Context, topology string, selection DeadSelection) (DeadOutcome, error) {
	return submit[DeadOutcome](ctx, c, http.MethodPost, route("topologies", topology, "dead", "drop"), selection)
}

// Wait returns once a topology's sinks hold all that its sources had when it was called.
func (c Catalog) Wait(ctx context.Context, topology string) error {
	_, err := submit[struct{}](ctx, c, http.MethodPost, route("topologies", topology, "wait"), struct{}{})
	return err
}

// Policies lists those of all topologies, in pages of whole topologies.
func (c Catalog) Policies(ctx context.Context, paging Paging) (Page[Policy], error) {
	return get[Page[Policy]](ctx, c, route("policies")+paging.with())
}

// TryPolicy runs a policy on a worker that serves it, and returns its answer. Parameters are as in a URL.
func (c Catalog) TryPolicy(ctx context.Context, topology, policy string, params map[string][]string) (json.RawMessage, error) {
	return get[json.RawMessage](ctx, c, route("topologies", topology, "policies", policy)+"?"+url.Values(params).Encode())
}

// Status returns each worker's last report, as `millrace status --json` prints them.
func (c Catalog) Status(ctx context.Context) (json.RawMessage, error) {
	return get[json.RawMessage](ctx, c, route("status"))
}

// Verify compares a topology's sinks, or one, with their sources, and returns what `millrace verify --json` prints.
func (c Catalog) Verify(ctx context.Context, topology, sink string) (json.RawMessage, error) {
	return submit[json.RawMessage](ctx, c, http.MethodPost, route("topologies", topology, "verify")+query("sink", sink), struct{}{})
}

// pull returns what a lever's command prints with --json. An empty sink stands for all.
func (c Catalog) pull(ctx context.Context, path, sink string, flags map[string]bool) (json.RawMessage, error) {
	values := url.Values{"sink": {sink}}
	for name, set := range flags {
		values.Set(name, strconv.FormatBool(set))
	}
	return submit[json.RawMessage](ctx, c, http.MethodPost, path+"?"+values.Encode(), struct{}{})
}

// Pause stops the writing to a topology's sinks, or to one, until Resume.
func (c Catalog) Pause(ctx context.Context, topology, sink string) (json.RawMessage, error) {
	return c.pull(ctx, route("topologies", topology, "pause"), sink, nil)
}

// Resume undoes Pause. With allowDeletes, resyncs that wait because of max_delete go on.
func (c Catalog) Resume(ctx context.Context, topology, sink string, allowDeletes bool) (json.RawMessage, error) {
	return c.pull(ctx, route("topologies", topology, "resume"), sink, map[string]bool{"allow_deletes": allowDeletes})
}

// Resync compares sinks with their views and writes the differences, or with dryRun only counts them.
func (c Catalog) Resync(ctx context.Context, topology, sink string, dryRun bool) (json.RawMessage, error) {
	return c.pull(ctx, route("topologies", topology, "resync"), sink, map[string]bool{"dry_run": dryRun})
}

// RemoveSinks has the worker give sinks up, and with withData delete their data for good. It changes no definition.
func (c Catalog) RemoveSinks(ctx context.Context, topology, sink string, withData bool) (json.RawMessage, error) {
	return c.pull(ctx, route("topologies", topology, "remove"), sink, map[string]bool{"with_data": withData})
}

// ThreadLimits changes those that are not zero, or with Reset goes back to the topology's own.
type ThreadLimits struct {
	Min        int   `json:"min,omitempty"`
	Max        int   `json:"max,omitempty"`
	LagRecords int64 `json:"lag_records,omitempty"`
	Reset      bool  `json:"reset,omitempty"`
}

// Threads changes the limits of a topology's indexes, or of one, and returns what `millrace threads --json` prints.
func (c Catalog) Threads(ctx context.Context, topology, index string, limits ThreadLimits) (json.RawMessage, error) {
	return submit[json.RawMessage](ctx, c, http.MethodPost, route("topologies", topology, "threads")+query("sink", index), limits)
}
