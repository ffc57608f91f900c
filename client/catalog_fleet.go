package client

import (
	"context"
	"time"
)

// The roles of workers. The process of `millrace run` has none.
const (
	PipelineRole = "pipeline"
	CaptureRole  = "capture"
	IndexRole    = "index"
	GatewayRole  = "gateway"
)

// Task is the part of a topology that one of a fleet's workers runs: a shard, or the main task.
type Task struct {
	Name string `json:"name"`
	// Worker is empty while it has none.
	Worker string `json:"worker,omitempty"`
	Zone   string `json:"zone,omitempty"`
	Health string `json:"health"`
	State  string `json:"state"`
	Error  string `json:"error,omitempty"`
	// LagSeconds is the worst among its sources and sinks, and RecordsPerSecond what its sinks write together.
	LagSeconds       float64 `json:"lag_seconds"`
	RecordsPerSecond float64 `json:"records_per_second"`
	// Share is a shard's part, from 0 to 1, of what all shards write now or, while they write little, of their state.
	Share float64 `json:"share"`
	// Skewed says that it writes or stores at least three times as much as the others do on average.
	Skewed     bool  `json:"skewed,omitempty"`
	StateBytes int64 `json:"state_bytes"`
	// MemoryBytes is its budget.
	MemoryBytes     int64     `json:"memory_bytes,omitempty"`
	CheckpointAt    time.Time `json:"checkpoint_at,omitzero"`
	CheckpointBytes int64     `json:"checkpoint_bytes,omitempty"`
	CheckpointError string    `json:"checkpoint_error,omitempty"`
}

// FleetWorker is a worker that has a role, with all that it runs.
type FleetWorker struct {
	Worker
	// ReservedBytes adds up its tasks' budgets.
	ReservedBytes int64  `json:"reserved_bytes"`
	Duties        []Duty `json:"duties"`
}

// Duty is a task that a worker runs or, with no Task, a topology that it serves in its role.
type Duty struct {
	Topology string `json:"topology"`
	Task     string `json:"task,omitempty"`
	Health   string `json:"health"`
}

// Workers lists the fleet by role, zone and name. A silent worker is listed until others have its tasks.
func (c Catalog) Workers(ctx context.Context) ([]FleetWorker, error) {
	return get[[]FleetWorker](ctx, c, route("workers"))
}
