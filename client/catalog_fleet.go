package client

import "time"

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
	// Share is a shard's part, from 0 to 1, of what all shards write now or, while they write nothing, of their state.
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
