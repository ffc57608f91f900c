package client

// The verdicts of a comparison, from worst to best.
const (
	Differs = "differs"
	// Undecided found no difference, and could not compare all.
	Undecided = "undecided"
	Match     = "match"
)

// The ways in which a row can differ. One that never rested is Undecided.
const (
	OnlyInA = "only_in_a"
	OnlyInB = "only_in_b"
	Changed = "changed"
)

// Compared is the outcome for two datasets, or for one sink of two versions.
type Compared struct {
	// Sink is empty for datasets.
	Sink    string `json:"sink,omitempty"`
	Verdict string `json:"verdict"`
	// A is nil for a sink that only B has, and B likewise.
	A   *Total   `json:"a,omitempty"`
	B   *Total   `json:"b,omitempty"`
	Key []string `json:"key,omitempty"`
	// Added has the columns that only B has, Dropped those that only A has, and Unread those that cannot be read.
	Added   []string `json:"added_columns,omitempty"`
	Dropped []string `json:"dropped_columns,omitempty"`
	Unread  []string `json:"unread_columns,omitempty"`
	Ignored []string `json:"ignored_columns,omitempty"`

	// OnlyInA and OnlyInB count rows. Changed counts keys that both have, with other values or not equally often.
	OnlyInA int64 `json:"only_in_a"`
	OnlyInB int64 `json:"only_in_b"`
	Changed int64 `json:"changed"`
	// Columns says in how many of the changed keys each column differs.
	Columns map[string]int64 `json:"changed_columns,omitempty"`
	// Undecided counts the keys that were never seen to agree, nor to rest.
	Undecided int64 `json:"undecided"`
	// Settled counts the keys that differed at first, only because a change was on its way.
	Settled int64    `json:"settled,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// Rows has up to 100 of the differences. They are data, so the catalog does not store them.
	Rows []Difference `json:"rows,omitempty"`
}

// Total sums up one side. The checksum depends neither on the order of rows nor on that of columns.
type Total struct {
	Rows     int64  `json:"rows"`
	Checksum string `json:"checksum"`
}

// Difference is a key, or without one a whole row, that the sides do not have alike.
type Difference struct {
	Kind string `json:"kind"`
	// Key has the values of Compared.Key. Each value is text as it was compared, or nil for NULL.
	Key []*string `json:"key,omitempty"`
	// Columns are those that differ, or of a row that one side lacks, all beside the key. A and B have their values.
	Columns []string  `json:"columns,omitempty"`
	A       []*string `json:"a,omitempty"`
	B       []*string `json:"b,omitempty"`
	// RowsInA and RowsInB count the rows under the key.
	RowsInA int64 `json:"rows_in_a"`
	RowsInB int64 `json:"rows_in_b"`
}
