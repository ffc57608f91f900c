// Package status is what a worker says of itself. Metrics, health checks and `millrace status`
// all derive from it, and its JSON is what scripts read.
package status

import (
	"fmt"
	"time"
)

// State is what a topology, source or sink is doing.
type State string

// The states.
const (
	Starting State = "starting"
	// Snapshot is copying tables, or reading the log that was written meanwhile.
	Snapshot State = "snapshot"
	// Syncing is the first load of a sink or an index, or a sink's comparison with the view.
	Syncing State = "syncing"
	Live    State = "live"
	// Paused is a topic that is not being read for now, a sink that waits for `millrace resume`, or an
	// index that is left to other workers.
	Paused   State = "paused"
	Retrying State = "retrying"
	Stopped  State = "stopped"
	// Removed is a sink that is no longer written, although its topology still declares it.
	Removed State = "removed"
)

// Report describes one topology at one moment.
type Report struct {
	Topology string `json:"topology"`
	Owner    string `json:"owner,omitempty"`
	// Version is 0 unless it runs as it is applied in a catalog.
	Version int    `json:"version,omitempty"`
	State   State  `json:"state"`
	Error   string `json:"error,omitempty"`
	// Kind is Error's, if it is known.
	Kind        string       `json:"error_kind,omitempty"`
	Epoch       uint64       `json:"epoch"`
	StateBytes  int64        `json:"state_bytes"`
	Sources     []Source     `json:"sources"`
	Sinks       []Sink       `json:"sinks"`
	LiveReports []LiveReport `json:"reports,omitempty"`
	// Indexes has those that this process works on, and Announcers those that its gateway feeds.
	Indexes    []Index     `json:"indexes,omitempty"`
	Announcers []Announcer `json:"gateway,omitempty"`
	// Task is set by the workers of a fleet, each of whose reports covers one.
	Task *Task `json:"task,omitempty"`
	// Process is shared by all the topologies that run in it.
	Process *Process `json:"process,omitempty"`
}

// The kinds of error.
const (
	// Credentials is a password, a certificate or a grant that a server does not accept.
	Credentials = "credentials"
	// Unreachable is a server that does not answer, and Refusing one that answers and takes no work for now.
	Unreachable = "unreachable"
	Refusing    = "refusing"
	// SchemaChange is a table that is no longer as it was read.
	SchemaChange = "schema_change"
	// DiskFull is a disk of the worker's own machine.
	DiskFull = "disk_full"
	// PositionLost is a log that no longer goes on from where it was read to.
	PositionLost = "position_lost"
	// TakenOver is a sink that a later process has claimed.
	TakenOver = "taken_over"
	// Setup is any other setting that a person must change.
	Setup = "setup"
)

// Condition is the state of a source or sink, with the error behind it.
type Condition struct {
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Kind is Error's, if it is known.
	Kind string `json:"error_kind,omitempty"`
	// FailingSince is when the present run of errors began.
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// Source describes one server or topic being read. Totals count from the start of the process.
type Source struct {
	Name string `json:"name"`
	Condition
	Position   string  `json:"position,omitempty"`
	LagSeconds float64 `json:"lag_seconds"`
	// LagRecords counts the changes that are still to be read. For MySQL it is an estimate, made from LagBytes.
	LagRecords int64 `json:"lag_records"`
	LagBytes   int64 `json:"lag_bytes,omitempty"`
	// Unanswered says that the server does not tell where its log ends, so those two are the last that were known.
	Unanswered bool `json:"unanswered,omitempty"`
	// CatchUpSeconds is 0 without lag, and nil while the lag is not shrinking.
	CatchUpSeconds *float64 `json:"catch_up_seconds,omitempty"`
	// SilentSeconds is how long it has sent nothing, not even a heartbeat, once that is unusual.
	SilentSeconds float64 `json:"silent_seconds,omitempty"`
	// Standing goes by the least freshness among its sinks.
	Standing
	// RetentionSeconds is how long MySQL keeps its log, or 0 if for ever. AtRisk says that LagSeconds,
	// which is the age of our position, is near that.
	RetentionSeconds float64 `json:"retention_seconds,omitempty"`
	AtRisk           bool    `json:"retention_at_risk,omitempty"`
	Changes          int64   `json:"changes"`
	// ChangesPerSecond is the rate over the last few seconds.
	ChangesPerSecond float64 `json:"changes_per_second"`
	// Snapshot has an entry for each table while they are being copied.
	Snapshot []TableCopy `json:"snapshot,omitempty"`

	// Exchange says that it is what a shard sends to the main task.
	Exchange bool `json:"exchange,omitempty"`

	// Topic says that the source is one. The rest is a topic's.
	Topic bool `json:"topic,omitempty"`
	// Pause says why it is paused.
	Pause string `json:"pause,omitempty"`
	// Behind counts the records still to be read, Late those left out for their event time, and
	// Dead those now in the dead list.
	Behind int64 `json:"records_behind"`
	Late   int64 `json:"late_records"`
	Dead   int64 `json:"dead_records"`
	// NewlyDead counts the records that the dead list has gained, until it has gained none for five minutes.
	NewlyDead int64 `json:"newly_dead,omitempty"`
	// Watermark is the event time before which records are late.
	Watermark time.Time `json:"watermark,omitzero"`
}

// TableCopy is how far a table's snapshot has come.
type TableCopy struct {
	Table    string `json:"table"`
	Rows     int64  `json:"rows"`
	Estimate int64  `json:"estimate"`
	Done     bool   `json:"done"`
}

// Sink describes one sink. Totals count from the start of the process.
type Sink struct {
	Name string `json:"name"`
	Condition
	// LagSeconds is the age of the oldest source commit not yet delivered, beyond the sink's own commit interval.
	LagSeconds       float64          `json:"lag_seconds"`
	FreshnessSeconds float64          `json:"freshness_seconds"`
	Records          int64            `json:"records"`
	RecordsPerSecond float64          `json:"records_per_second"`
	Writes           int64            `json:"writes"`
	Resyncs          int64            `json:"resyncs"`
	BacklogBytes     int64            `json:"backlog_bytes"`
	Counters         map[string]int64 `json:"counters,omitempty"`
	// LagRecords counts its sources' changes that the view lacks, and the view's that the sink lacks.
	LagRecords int64 `json:"lag_records"`
	// CatchUpSeconds is 0 without lag, and nil while the lag is not shrinking.
	CatchUpSeconds *float64 `json:"catch_up_seconds,omitempty"`
	// Exchange says that it is no sink of the file's, but a shard's way to the main task.
	Exchange bool `json:"exchange,omitempty"`
	// FirstLoad says that it has not caught up with its view yet, and is on its way.
	FirstLoad bool `json:"first_load,omitempty"`
	Standing
	// Spell is set while it is Breached.
	Spell *Spell `json:"spell,omitempty"`
	// Upkeep is an Iceberg table's.
	Upkeep *Upkeep `json:"upkeep,omitempty"`
	// PausedSince is when `millrace pause` was given. Held is the other reason to be Paused.
	PausedSince time.Time `json:"paused_since,omitzero"`
	Held        *Held     `json:"held,omitempty"`
	// Verification is set if it is verified on a schedule.
	Verification *Verification `json:"verification,omitempty"`
}

// Standing is a worker's judgement of a source, a sink or an index. Each flag outlasts its cause a little, so that it does not flap.
type Standing struct {
	// Breached says that it is staler than its freshness allows.
	Breached bool `json:"breached,omitempty"`
	// Stalled says that for as long as its freshness it has been failing, or has had work and done none.
	Stalled bool `json:"stalled,omitempty"`
	// Outage is the longest time for which it has been failing or silent, until it has got over that.
	Outage Outage `json:"outage,omitzero"`
}

// Stops names what has stopped and will not go on by itself. It leaves errors out, as they may quote rows.
func (r Report) Stops() []string { return r.parts(func(s State) bool { return s == Stopped }) }

// Unready names all that keeps a sink from following its view, likewise.
func (r Report) Unready() []string {
	return r.parts(func(s State) bool { return s != Live && s != Removed })
}

func (r Report) parts(wanted func(State) bool) []string {
	var lines []string
	add := func(name string, state State) {
		if wanted(state) {
			lines = append(lines, fmt.Sprintf("%s: %s", name, state))
		}
	}
	add(r.Topology, r.State)
	for _, source := range r.Sources {
		add(r.Topology+" source "+source.Name, source.State)
	}
	for _, sink := range r.Sinks {
		add(r.Topology+"/"+sink.Name, sink.State)
	}
	for _, report := range r.LiveReports {
		add(r.Topology+"/"+report.Name, report.State)
	}
	for _, index := range r.Indexes {
		add(r.Topology+"/"+index.Name, index.State)
	}
	return lines
}

// Healthy reports whether nothing is failing or known to differ, and no loaded sink is staler than its freshness allows.
func (r Report) Healthy() bool {
	for _, source := range r.Sources {
		if source.Error != "" {
			return false
		}
	}
	for _, sink := range r.Sinks {
		stale := (sink.State == Live || sink.State == Paused) && sink.LagSeconds > sink.FreshnessSeconds
		if sink.Error != "" || stale || sink.Held != nil || sink.Verification.Failed() {
			return false
		}
	}
	for _, report := range r.LiveReports {
		if report.State == Live && report.LagSeconds > report.FreshnessSeconds {
			return false
		}
	}
	for _, index := range r.Indexes {
		if index.Error != "" || index.State == Live && index.LagSeconds > index.FreshnessSeconds {
			return false
		}
	}
	for _, announcer := range r.Announcers {
		if announcer.Error != "" {
			return false
		}
	}
	return r.Error == "" && (r.Task == nil || r.Task.Unplaced == "" && r.Task.Checkpoint.Error == "")
}
