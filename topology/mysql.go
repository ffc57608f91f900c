package topology

import (
	"math"
	"path"
	"strings"
)

const mysqlExample = "mysql://user:${PASSWORD}@host:3306/database"

var mysqlSection = &section{title: "MySQL connection", options: []option{
	{name: "url", takes: someText, otherwise: "`urls` must be given", meaning: "one database, and the account that reads it, as in `" + mysqlExample + "`"},
	{name: "urls", takes: listOf(someText), otherwise: "`url` must be given", meaning: "the servers of sharded `tables`"},
	{name: "tables", takes: named(fieldsOf(shardedSection)), meaning: "tables that are made of several [shards](mysql.md#sharded-tables)"},
	{name: "server_id", takes: plain(aNumber), otherwise: "chosen for you", meaning: "the replica id to use on the server, from 1 to 4294967295"},
	{name: "snapshot", takes: fieldsOf(snapshotSection), meaning: "spares the server while tables are copied"},
	{name: "on_lost_position", takes: oneOf("stop", "snapshot"), fallback: "stop", meaning: "what to do once the binlog no longer holds our position"},
}}

var shardedSection = &section{title: "Sharded table", options: []option{
	{name: "match", takes: someText, example: `"member_*.orders_*"`, meaning: "a glob of databases and one of tables; or only the latter, for each URL's own database"},
}}

var snapshotSection = &section{title: "Snapshot", options: []option{
	{name: "url", takes: someText, otherwise: "the connection's", meaning: "a replica to copy from; it needs GTIDs"},
	{name: "rows_per_second", takes: plain(aNumber), otherwise: "no limit", meaning: "the most that are copied from each server"},
}}

// Address is a URL, with its variables expanded, and where to report it.
type Address struct {
	URL Secret
	At  Pos
}

// MySQLOptions is what only a MySQL connection has.
type MySQLOptions struct {
	// Servers starts with the connection's URL.
	Servers []Address
	Sharded []Sharded
	// ServerID and RowsPerSecond are 0, and SnapshotFrom is empty, unless they are given.
	ServerID, RowsPerSecond uint32
	SnapshotFrom            Address
	SnapshotIfLost          bool
}

// Sharded is a table that unites all those whose names match.
type Sharded struct {
	Name, Match Text
	// Databases and Tables are globs. Without the former, each URL's own database is meant.
	Databases, Tables string
}

func (m *mapping) mysql(c *Connection) {
	address := func(v value, ok bool) Address {
		if v, ok = m.checkURL(v, ok, "url", mysqlExample, "mysql"); !ok {
			return Address{}
		}
		return Address{Secret(m.withAbsoluteOptions(v)), v.Pos}
	}
	_, one := m.find("url")
	several, many := m.find("urls")
	switch {
	case one && many:
		m.problems.Add(several.name.Pos, `give either "url" or "urls"`)
	case one:
		c.Servers = []Address{address(m.text("url"))}
	case many:
		for _, item := range m.items(several.value) {
			c.Servers = append(c.Servers, address(m.decoder.text(field{several.name, item}, true)))
		}
	}
	if len(c.Servers) > 0 {
		c.URL, c.URLAt = c.Servers[0].URL, c.Servers[0].At
	} else if !one && !m.mistyped("url") && !m.mistyped("urls") {
		m.problems.Add(m.at, `%s needs "url", as in url: %s`, m.what, mysqlExample)
	}
	m.eachNamed("tables", "table", func(f field, _ func() bool) {
		if fields := m.described(f, "the table "+value{Text: f.name}.shown(), shardedSection); fields != nil {
			c.Sharded = append(c.Sharded, fields.sharded(f.name))
		}
	})
	if _, declared := m.find("tables"); len(c.Servers) > 1 && !declared {
		m.problems.Add(several.name.Pos, `"urls" is for sharded tables; declare some, as in tables: {orders: {match: "member_*.orders_*"}}, or make a connection for each server`)
	}
	c.ServerID, c.SnapshotIfLost = m.count("server_id", math.MaxUint32), m.choice("on_lost_position") == "snapshot"
	if snapshot := m.child("snapshot"); snapshot != nil {
		c.RowsPerSecond, c.SnapshotFrom = snapshot.count("rows_per_second", math.MaxInt32), address(snapshot.text("url"))
		if c.SnapshotFrom.URL != "" && len(c.Servers) > 1 {
			m.problems.Add(c.SnapshotFrom.At, `one replica cannot stand for several servers; name the replicas in "urls" instead`)
		}
	}
}

func (m *mapping) sharded(name Text) Sharded {
	match, _ := m.text("match")
	s := Sharded{Name: name, Match: match.Text, Tables: match.Value}
	if databases, tables, both := strings.Cut(match.Value, "."); both {
		s.Databases, s.Tables = databases, tables
	}
	for _, glob := range []string{s.Databases, s.Tables} {
		if _, err := path.Match(glob, ""); err != nil {
			m.problems.Add(match.Pos, "%s is not a glob; use * for any text, ? for one character and [0-9] for one of some", match.shown())
		}
	}
	return s
}
