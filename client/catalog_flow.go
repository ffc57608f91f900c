package client

// The kinds of node in a topology.
const (
	SourceNode = "source"
	TableNode  = "table"
	ViewNode   = "view"
	SinkNode   = "sink"
	IndexNode  = "index"
)

// Flow is what a planned topology reads, computes and writes.
type Flow struct {
	// Nodes lists tables, views, sinks and indexes, each after those that it reads.
	Nodes       []Node       `json:"nodes"`
	Connections []Connection `json:"connections,omitempty"`
	Policies    []Policy     `json:"policies,omitempty"`
	Reports     []LiveReport `json:"reports,omitempty"`
	Notify      []Notify     `json:"notify,omitempty"`
	// Names lists the datasets as a topology that is run from a file spells them.
	Names []string `json:"names,omitempty"`
	// Unbounded has the planner's warnings of state that grows for ever.
	Unbounded []string `json:"unbounded,omitempty"`
	// State is the fingerprint of what it stores. Inventory lists that, in a form that is millrace's own.
	State     string `json:"state,omitempty"`
	Inventory string `json:"inventory,omitempty"`
}

// Node is a table that is read, a view, a sink or an index.
type Node struct {
	// ID is KIND:NAME.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Inputs has the ID of each node that it reads.
	Inputs []string `json:"inputs,omitempty"`
	// Part is the ID of the Part that tells of its health. The tables of one MySQL server share one.
	Part string `json:"part,omitempty"`

	// SQL, Fields and Key are a view's.
	SQL    string   `json:"sql,omitempty"`
	Fields []Field  `json:"columns,omitempty"`
	Key    []string `json:"key,omitempty"`

	// Shape is the dataset that it reads or writes, and Dataset the catalog's name for that.
	Shape   *Shape `json:"shape,omitempty"`
	Dataset string `json:"dataset,omitempty"`
	// Origins say where the columns of a sink or an index come from.
	Origins []Origin `json:"origins,omitempty"`
}

// Origin says that a table's column gives Column its values or, if that is empty, decides which rows
// there are. From is empty where only the table's rows count, as in COUNT(*).
type Origin struct {
	Column string `json:"column,omitempty"`
	// Table is the ID of a node.
	Table string `json:"table"`
	From  string `json:"from,omitempty"`
}

// Policy describes a named read.
type Policy struct {
	Topology string        `json:"topology,omitempty"`
	Name     string        `json:"name"`
	Type     string        `json:"type"`
	Params   []PolicyParam `json:"params,omitempty"`
}

// PolicyParam is what a request may give a policy.
type PolicyParam struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	List     bool   `json:"list,omitempty"`
	Optional bool   `json:"optional,omitempty"`
}
