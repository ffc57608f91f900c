package topology

import (
	"path/filepath"
	"regexp"
	"strings"
)

var icebergSection = &section{title: "Iceberg connection", options: []option{
	{name: "url", takes: someText, example: "sqlite:lake/catalog.db", meaning: "`sqlite:` and the path of the catalog's file"},
	{name: "warehouse", takes: someText, otherwise: "the catalog's folder", meaning: "the folder for the tables' files"},
}}

var icebergSinkSection = &section{title: "Iceberg sink", later: []string{"sort_by", "bloom", "keep_rows"}, options: []option{
	{name: "table", takes: someText, example: "ads.inventory", meaning: "`namespace.table`, of letters, digits, `_` and `-`; `{table}` stands for the source table's name"},
	{name: "commit", takes: plain(aDuration), fallback: "1m", meaning: "the time between commits"},
	{name: "keep_snapshots", takes: plain(aDuration), fallback: "7d", meaning: "how long old snapshots are kept"},
	{name: "partition_by", takes: someNames, meaning: "columns, or transforms of them such as `day(at)`"},
}}

func (m *mapping) catalog(c *Connection) {
	example := m.option("url").example
	if address, ok := m.text("url"); ok {
		switch scheme, path, _ := strings.Cut(address.Value, ":"); {
		case scheme == "http", scheme == "https":
			m.problems.Add(address.Pos, "REST catalogs are not supported in this version; use a SQLite file, as in %s", example)
		case scheme != "sqlite", path == "":
			m.problems.Add(address.Pos, "the url must be sqlite: and a file's path, as in %s", example)
		case strings.HasPrefix(path, "//"):
			// Tools disagree on whether sqlite:///a is the file a or /a.
			m.problems.Add(address.Pos, "write the path right after sqlite:, as in %s or sqlite:/data/catalog.db", example)
		default:
			path = m.absolute(path, address.Pos)
			c.URL, c.URLAt, c.Warehouse = Secret("sqlite:"+path), address.Pos, filepath.Dir(path)
		}
	}
	switch warehouse, ok := m.text("warehouse"); {
	case !ok:
	case strings.Contains(warehouse.Value, "://"):
		m.problems.Add(warehouse.Pos, "a warehouse at a URL is not supported in this version; give a local folder's path")
	default:
		c.Warehouse = m.absolute(warehouse.Value, warehouse.Pos)
	}
}

func (m *mapping) icebergSink(s *Sink) {
	s.Table, s.PartitionBy = m.table(), m.list("partition_by")
	s.Commit, s.KeepSnapshots = m.duration("commit"), m.duration("keep_snapshots")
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
