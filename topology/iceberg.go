package topology

import (
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

var icebergSection = &section{title: "Iceberg connection", options: []option{
	{name: "url", takes: someText, example: "sqlite:lake/catalog.db", meaning: "the catalog: `sqlite:` and a file's path, a REST catalog's `https://` URL, `glue` or `glue:CATALOG_ID`, or a Hive metastore's `thrift://host:9083`"},
	{name: "warehouse", takes: someText, otherwise: "a SQLite catalog's folder", meaning: "where new tables' files go: a folder, or `s3://bucket/prefix`; for a REST catalog, whatever it calls the warehouse"},
	{name: "token", takes: someText, meaning: "a REST catalog's bearer token"},
	{name: "credential", takes: someText, meaning: "`id:secret`, which is exchanged for a REST catalog's token by OAuth 2"},
	{name: "auth_url", takes: someText, otherwise: "the catalog's own", meaning: "where `credential` is exchanged"},
	{name: "scope", takes: someText, otherwise: "`catalog`", meaning: "the scope to ask for with `credential`"},
	{name: "sign_as", takes: someText, meaning: "the AWS service, such as `s3tables` or `glue`, for which requests to a REST catalog are signed"},
	{name: "endpoint", takes: someText, otherwise: "Amazon's", meaning: "the URL of the S3 server"},
	{name: "region", takes: someText, otherwise: "the AWS environment's", meaning: "the region of S3 and Glue"},
	{name: "access_key", takes: someText, otherwise: "the AWS environment's", meaning: "the id of the key for S3, Glue and `sign_as`"},
	{name: "secret_key", takes: someText, meaning: "that key's secret"},
	{name: "session_token", takes: someText, meaning: "that key's session token, if it is a temporary one"},
}}

var icebergSinkSection = &section{title: "Iceberg sink", options: []option{
	{name: "table", takes: someText, example: "ads.inventory", meaning: "`namespace.table`, of letters, digits, `_` and `-`; `{table}` stands for the source table's name"},
	{name: "commit", takes: plain(aDuration), fallback: "1m", meaning: "the time between commits"},
	{name: "keep_snapshots", takes: someText, fallback: "7d", meaning: "how long old snapshots are kept, as a duration; or how many, as a number"},
	{name: "keep_rows", takes: fieldsOf(keepRowsSection), otherwise: "every row", meaning: "lets old rows leave the table, although the view has them"},
	{name: "partition_by", takes: someNames, meaning: "columns, or transforms of them such as `day(at)`"},
	{name: "sort_by", takes: someNames, meaning: "the columns by which each file is sorted; `desc` may follow one"},
	{name: "bloom", takes: someNames, meaning: "columns that get Parquet bloom filters, for look-ups by value"},
	{name: "write_mode", takes: oneOf("merge_on_read", copyOnWrite), fallback: "merge_on_read", meaning: "whether a changed row is marked in a delete file, or its data file is rewritten"},
}}

var keepRowsSection = &section{title: "Row retention", options: []option{
	{name: "column", takes: someText, example: "placed", meaning: "a `date`, `datetime` or `timestamp` column"},
	{name: "for", takes: plain(aDuration), example: "90d", meaning: "how long after that time a row is kept"},
}}

const (
	copyOnWrite  = "copy_on_write"
	maxSnapshots = 10_000
)

// LakeAccess is what an Iceberg catalog and S3 ask of their clients. Every field may be empty.
type LakeAccess struct {
	Token, Credential           Secret
	AuthURL, Scope, SignAs      string
	Endpoint, Region, AccessKey string
	SecretKey, SessionToken     Secret
}

// LakeTable is how an Iceberg sink arranges and keeps its rows, beyond partitioning.
type LakeTable struct {
	SortBy, Bloom []Text
	CopyOnWrite   bool
	// SnapshotCount, if set, stands in for the sink's KeepSnapshots.
	SnapshotCount int
	// KeepRowsFor is 0 unless rows expire, by the time in KeepRowsBy.
	KeepRowsBy  Text
	KeepRowsFor time.Duration
}

// catalog leaves it to the connector to say which fields go together.
func (m *mapping) catalog(c *Connection) {
	if address, ok := m.text("url"); ok {
		m.catalogURL(c, address)
	}
	isREST := strings.HasPrefix(string(c.URL), "http")
	switch warehouse, ok := m.text("warehouse"); {
	case !ok:
	case isREST && !holdsPassword(warehouse.Value):
		c.Warehouse = warehouse.Value
	case !strings.Contains(warehouse.Value, "://"):
		c.Warehouse = m.absolute(warehouse.Value, warehouse.Pos)
	case strings.HasPrefix(warehouse.Value, "s3://") && isBareURL(warehouse.Value):
		c.Warehouse = strings.TrimRight(warehouse.Value, "/")
	default:
		m.problems.Add(warehouse.Pos, "the warehouse must be a local folder's path or s3://bucket/prefix, with any keys in access_key and secret_key")
	}
	text := func(name string) string {
		v, _ := m.text(name)
		return v.Value
	}
	c.Lake = LakeAccess{
		Token: Secret(text("token")), Credential: Secret(text("credential")), AuthURL: text("auth_url"), Scope: text("scope"), SignAs: text("sign_as"),
		Endpoint: text("endpoint"), Region: text("region"), AccessKey: text("access_key"), SecretKey: Secret(text("secret_key")), SessionToken: Secret(text("session_token")),
	}
}

var glueURL = regexp.MustCompile(`^glue(?::(\w[\w:/-]*)?)?$`)

func (m *mapping) catalogURL(c *Connection, address value) {
	example := m.option("url").example
	switch scheme, path, _ := strings.Cut(address.Value, ":"); {
	case glueURL.MatchString(address.Value):
		c.URL = Secret("glue:" + path)
	case scheme == "http", scheme == "https", scheme == "thrift":
		// The URL names the catalog in lineage and in messages, so it may hold no secret.
		if !isBareURL(address.Value) {
			m.problems.Add(address.Pos, "the url must have a host, and no user or query; put a secret in token or credential")
			return
		}
		c.URL = Secret(strings.TrimRight(address.Value, "/"))
	case scheme != "sqlite", path == "":
		m.problems.Add(address.Pos, "the url must be sqlite: and a file's path, as in %s, or else https://host/path, glue or thrift://host:9083", example)
	case strings.HasPrefix(path, "//"):
		// Tools disagree on whether sqlite:///a is the file a or /a.
		m.problems.Add(address.Pos, "write the path right after sqlite:, as in %s or sqlite:/data/catalog.db", example)
	default:
		path = m.absolute(path, address.Pos)
		c.URL, c.Warehouse = Secret("sqlite:"+path), filepath.Dir(path)
	}
	c.URLAt = address.Pos
}

func isBareURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && !strings.ContainsAny(text, "@?#")
}

func (m *mapping) icebergSink(s *Sink) {
	s.Table, s.PartitionBy, s.Commit = m.table(), m.list("partition_by"), m.duration("commit")
	s.Lake = LakeTable{SortBy: m.list("sort_by"), Bloom: m.list("bloom"), CopyOnWrite: m.choice("write_mode") == copyOnWrite}
	if kept, ok := m.text("keep_snapshots"); ok && strings.Trim(kept.Value, "0123456789") == "" {
		s.Lake.SnapshotCount = int(m.count("keep_snapshots", maxSnapshots))
	} else if ok {
		s.KeepSnapshots = m.duration("keep_snapshots")
	}
	if keep := m.child("keep_rows"); keep != nil {
		column, _ := keep.text("column")
		s.Lake.KeepRowsBy, s.Lake.KeepRowsFor = column.Text, keep.duration("for")
	}
}

// Both parts of a table's name become folders in the warehouse.
var tablePattern = regexp.MustCompile(`^[\pL\pM\pN_-]+\.[\pL\pM\pN_-]+$`)

func (m *mapping) table() Text {
	table, ok := m.text("table")
	if ok && !tablePattern.MatchString(strings.ReplaceAll(table.Value, "{table}", "t")) {
		m.problems.Add(table.Pos, "table must be namespace.table, made of letters, digits, _, - and {table}, not %s", table.shown())
	}
	return table.Text
}
