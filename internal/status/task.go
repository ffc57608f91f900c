package status

import (
	"strconv"
	"time"
)

// MainTask is the task that every topology in a fleet has. With shards it does what they cannot.
const MainTask = "main"

// ShardTask names the task of a shard, which counts from 1.
func ShardTask(shard int) string { return "shard-" + strconv.Itoa(shard) }

// TasksOf names the tasks of a topology with so many shards, each after those that feed it.
func TasksOf(shards int) (names []string) {
	for shard := 1; shard <= shards && shards > 1; shard++ {
		names = append(names, ShardTask(shard))
	}
	return append(names, MainTask)
}

// Task says which part of a topology a fleet's worker reports on.
type Task struct {
	// Name is one of TasksOf(Shards).
	Name   string `json:"name"`
	Shards int    `json:"shards"`
	// Worker and Zone are those of the process that runs it.
	Worker string `json:"worker,omitempty"`
	Zone   string `json:"zone,omitempty"`
	// Fence orders its owners: the report with the highest is the one that counts. It is 0 until the task is claimed.
	Fence uint64 `json:"fence,omitempty"`
	// Unplaced says why no worker has it. Such a report comes from the worker that leads the group.
	Unplaced string `json:"unplaced,omitempty"`
	// MemoryBytes is its budget.
	MemoryBytes int64      `json:"memory_bytes,omitempty"`
	Checkpoint  Checkpoint `json:"checkpoint,omitzero"`
}

// Checkpoint describes the copy of a task's state that another worker would go on from.
type Checkpoint struct {
	At    time.Time `json:"at,omitzero"`
	Bytes int64     `json:"bytes,omitempty"`
	// UploadedBytes counts from the task's start on this worker.
	UploadedBytes int64 `json:"uploaded_bytes,omitempty"`
	// Error is why the last attempt failed, and FailingSince when the first of those did.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// Part is its ID among a topology's parts.
func (t Task) Part() string { return "task:" + t.Name }

// Label names it for people, with its worker if it has one.
func (t Task) Label() string {
	if t.Worker == "" || t.Unplaced != "" {
		return "task " + t.Name
	}
	return "task " + t.Name + " on worker " + t.Worker
}
