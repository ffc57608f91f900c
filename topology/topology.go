// Package topology reads and checks the YAML file that declares connections, views and sinks.
package topology

import (
	"time"

	"millrace/client"
	"millrace/internal/reads"
	"millrace/internal/row"
	"millrace/internal/wide"
)

// Topology is a file's content, with defaults filled in. Lists keep the file's order.
type Topology struct {
	File  string
	Name  string
	Owner string
	// Zone is the views' session time zone; time.UTC itself by default.
	Zone        *time.Location
	Placement   Placement
	Notify      []client.Notify
	Connections []Connection
	Views       []View
	Sinks       []Sink
	Reports     []Report
	Indexes     []Index
	Policies    []*reads.Policy
	Gateway     Gateway
	// Names are those of its Source.
	Names []string
	// Tests is nil if the file has none.
	Tests *Tests
	// Broken names the connections, views and indexes left out for a mistake that is already reported.
	// Whatever refers to one needs no report of its own. Every sink's To is in Connections.
	Broken map[string]bool
}

// The types of connection.
const (
	MySQL   = "mysql"
	Redis   = "redis"
	Iceberg = "iceberg"
	Kafka   = "kafka"
	HBase   = "hbase"
	// Elasticsearch is OpenSearch too.
	Elasticsearch = "elasticsearch"
)

// Connection says how to reach one database, catalog or cluster.
type Connection struct {
	Name Text
	Type string
	// Registered says that it is the catalog's, and so other topologies' too.
	Registered bool
	// URL has its variables expanded, so it may hold a password. Paths in it are absolute.
	URL Secret
	// URLAt is where to report a URL that its connector refuses.
	URLAt Pos
	MySQLOptions
	// Warehouse is Iceberg's: an absolute path, an s3:// URL, or a REST catalog's name for one.
	Warehouse string
	Lake      LakeAccess

	// Brokers, TLS, SASL and Registry are Kafka's. TLS is nil for plaintext.
	Brokers  []string
	TLS      *TLS
	SASL     SASL
	Registry Secret

	// ZooKeeper and ZNode say where HBase is found.
	ZooKeeper []string
	ZNode     string
	// APIKey is Elasticsearch's, which takes TLS too.
	APIKey Secret

	// Tables are those that a Kafka, Redis or HBase connection declares.
	Tables []Table
}

// TLS names PEM files by absolute paths. Any may be empty.
type TLS struct{ CA, Cert, Key string }

// SASL is a Kafka account. Its zero value is none.
type SASL struct {
	Mechanism, User string
	Password        Secret
}

// Table is a table whose columns the file declares.
type Table struct {
	Name Text
	// Schema has the connection's name as its Database.
	Schema row.Table
	Format string

	// Key is a Redis table's template.
	Key Text

	// Wide is an HBase table. Others' writes to it are looked for each Sweep, and all of it is read each Compare.
	Wide           *wide.Table
	Sweep, Compare time.Duration

	// The rest is Kafka's.
	Topic, Group string
	// OnlyDatabase and OnlyTable are globs that pick among change records, or empty for all.
	OnlyDatabase, OnlyTable string
	// Decimals is base64, string or empty.
	Decimals string
	// Latest or StartAt, if one is set, says where the first run starts.
	Latest  bool
	StartAt time.Time
	// Metadata maps the name of each column that is not in a record's value to where it is.
	Metadata map[string]Metadata
	// Lateness, Idle and DeadIfLate go with Schema.Time.
	Lateness, Idle time.Duration
	DeadIfLate     bool
}

// Metadata is a part of a Kafka record: "key", "partition", "offset", "timestamp", "headers", or one "header".
type Metadata struct{ Part, Header string }

// View is a named SELECT.
type View struct {
	Name Text
	SQL  Text
	// Written is SQL before its variables were expanded, so it holds no secret.
	Written string
}

// Sink keeps a view, a table or a glob of tables in a connection.
type Sink struct {
	Name      Text
	From      Text
	To        Text
	Freshness time.Duration
	Adopt     bool
	// Append says that the file, at ModeAt, asks for a view whose rows never change or leave.
	Append bool
	ModeAt Pos
	// KeepDeleted, also at ModeAt, asks that rows be marked instead of deleted.
	KeepDeleted bool
	MaxDelete   MaxDelete
	Verify      Verify
	// Exclude and ExcludeColumns narrow a From that names tables.
	Exclude        []Text
	ExcludeColumns []Text

	// Format is "hash" or "json" for Redis, and "json" or "debezium" for Kafka.
	Format string

	// Key and TTL are for Redis.
	Key Text
	TTL time.Duration

	// Topic, KeyColumns and Partitions are for Kafka. Each may be left out.
	Topic      Text
	KeyColumns []Text
	Partitions int

	// Commit is for Iceberg and Kafka.
	Commit time.Duration

	// Table, PartitionBy, KeepSnapshots and Lake are for Iceberg.
	Table         Text
	PartitionBy   []Text
	KeepSnapshots time.Duration
	Lake          LakeTable

	// Family and Encoding are for HBase, which takes Table too.
	Family   string
	Encoding wide.Encoding

	// Index and Mappings are for Elasticsearch.
	Index    Text
	Mappings []FieldMapping
}

// Connection finds a connection by name, or returns nil.
func (t *Topology) Connection(name string) *Connection {
	for i := range t.Connections {
		if t.Connections[i].Name.Value == name {
			return &t.Connections[i]
		}
	}
	return nil
}

// Secret is text that must not be printed. Convert it to a string only to use it.
type Secret string

func (Secret) String() string { return "[secret]" }

// GoString keeps the text out of %#v.
func (s Secret) GoString() string { return s.String() }

// MarshalText keeps the text out of JSON and logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
