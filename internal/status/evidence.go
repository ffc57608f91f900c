package status

// Spell is what has happened since shortly before a sink fell behind. It lasts as long as the lag
// does, so the cause is still to be seen in it once that has passed.
type Spell struct {
	// Seconds is its length, and BehindSeconds the part of that with lag.
	Seconds        float64 `json:"seconds"`
	BehindSeconds  float64 `json:"behind_seconds"`
	PeakLagSeconds float64 `json:"peak_lag_seconds"`
	// InheritedSeconds is the lag that there was already when the process started.
	InheritedSeconds float64 `json:"inherited_seconds,omitempty"`

	// Read counts the changes that were taken from the topology's sources, and Unread those that still wait there.
	Read   int64 `json:"read"`
	Unread int64 `json:"unread"`
	// Usual is nil until the sink has been up to date for a few seconds.
	Usual *Usual `json:"usual,omitempty"`
	// Transaction is the largest, and FanOut the input that joined the most rows.
	Transaction Transaction `json:"transaction,omitzero"`
	FanOut      FanOut      `json:"fan_out,omitzero"`

	// EngineSeconds went into computing and storing the topology's views, and SinkSeconds into waiting for the sink.
	EngineSeconds float64 `json:"engine_seconds"`
	SinkSeconds   float64 `json:"sink_seconds"`
	// Writes counts the sink's commits, and Records what it was handed.
	Writes  int64 `json:"writes"`
	Records int64 `json:"records"`
	// ResyncSeconds went into comparing the sink with its view.
	ResyncSeconds float64 `json:"resync_seconds,omitempty"`
	// PausedSeconds is how long the sink was paused, or its resync waited for consent.
	PausedSeconds float64 `json:"paused_seconds,omitempty"`
	// Outage is that of the sink or of one of its sources, whichever failed for longest.
	Outage Outage `json:"outage,omitzero"`
}

// Usual is how things went, over about the last quarter of an hour, while a sink was up to date.
type Usual struct {
	ChangesPerSecond float64 `json:"changes_per_second"`
	// WriteSeconds is the time that one write took, or 0 if there was none.
	WriteSeconds float64 `json:"write_seconds"`
}

// Transaction is one that is too large for a batch.
type Transaction struct {
	Source string `json:"source"`
	// Table is the first that it changed.
	Table   string `json:"table"`
	Changes int64  `json:"changes"`
	// Bytes is the size of the columns in use.
	Bytes int64 `json:"bytes"`
	// Open says that there is more of it to be read.
	Open bool `json:"open,omitempty"`
}

// FanOut is the work that joins did for the changes of one table, or of one grouping or ranking.
type FanOut struct {
	Input   string `json:"input"`
	Changes int64  `json:"changes"`
	// Rows counts the stored rows that they were joined to, and Hottest the most for a single key.
	Rows    int64 `json:"rows"`
	Hottest int64 `json:"hottest"`
}

// Outage is the time for which a part was failing.
type Outage struct {
	Part    string  `json:"part"`
	Kind    string  `json:"error_kind,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Upkeep is how the compaction of a table, and the removal of its old files, are going.
type Upkeep struct {
	// Failures counts the attempts in a row that have failed, and Error is the last one's.
	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
	// Files counts the table's data files, and Waiting those that are due to be merged.
	Files   int `json:"files"`
	Waiting int `json:"waiting_files"`
	// Behind says that it keeps failing, or that too many files wait.
	Behind bool `json:"behind,omitempty"`
}

// Process is a worker's memory and disk. A figure that the system does not give is 0.
type Process struct {
	// BudgetBytes is --memory, and LimitBytes the limit of the process's control group.
	BudgetBytes   int64 `json:"memory_budget_bytes"`
	LimitBytes    int64 `json:"memory_limit_bytes,omitempty"`
	ResidentBytes int64 `json:"resident_bytes"`
	// LiveBytes is what the last garbage collection left, and HeapLimitBytes the part of the budget that is for that.
	LiveBytes      int64 `json:"live_bytes"`
	HeapLimitBytes int64 `json:"heap_limit_bytes,omitempty"`
	// The peaks are those of the last minute or two.
	PeakResidentBytes int64 `json:"peak_resident_bytes"`
	PeakLiveBytes     int64 `json:"peak_live_bytes"`
	// GCShare is the part of all its processors' time that has lately gone into collecting garbage.
	GCShare float64 `json:"gc_share"`
	// Cores is the one figure that is the topology's own: its part of the processor time of the last hour or so, in
	// seconds a second. Only heartbeats have it.
	Cores *float64 `json:"topology_cores,omitempty"`
	// The disk is the state folder's.
	DiskFreeBytes  int64 `json:"disk_free_bytes"`
	DiskTotalBytes int64 `json:"disk_total_bytes"`
}
