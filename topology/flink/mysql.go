package flink

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// shardMetadata says where Flink CDC has the columns that name a row's shard.
var shardMetadata = map[string]string{"_database": "database_name", "_table": "table_name"}

const serverColumn = "_server"

func (x *exporter) mysqlSource(s *source) []string {
	if len(s.schema.Key) == 0 {
		x.problems.Add(s.at, "Flink CDC cannot copy %s exactly, since it has no key; add a primary key", s.name())
		return nil
	}
	x.differ(serverZone, "")
	x.differ(unlogged, "")
	if slices.ContainsFunc(s.columns(), isMoment) {
		x.differ(zeroDates, "")
	}
	if shards := x.Schemas[s.connection.Name.Value].Shards[s.schema.Name]; shards != nil {
		return x.shardedSource(s, shards)
	}
	var parts []string
	for _, c := range s.columns() {
		parts = append(parts, definition(c.Name, s.stored(c.Type)))
	}
	with := x.mysqlOptions(s, 0, []planner.Stored{{Table: &s.schema}})
	return []string{temporaryTable(s.name(), append(parts, primaryKey(s.key())), with)}
}

// shardedSource unites a table for each server. These declare no key, since Flink allows no metadata in one.
func (x *exporter) shardedSource(s *source, shards []planner.Stored) (statements []string) {
	x.differ(newShards, s.name())
	var selects []string
	for i, server := range s.connection.Servers {
		_, address := parseServer(server)
		own := slices.DeleteFunc(slices.Clone(shards), func(shard planner.Stored) bool { return shard.Server != address })
		if len(own) == 0 {
			continue
		}
		var parts, items []string
		for _, c := range s.columns() {
			switch part, item := definition(c.Name, s.stored(c.Type)), name(c.Name); {
			case c.Name == serverColumn:
				items = append(items, cast(quote(address), textType).sql+" AS "+item)
			case shardMetadata[c.Name] != "":
				parts, items = append(parts, part+" METADATA FROM "+quote(shardMetadata[c.Name])+" VIRTUAL"), append(items, item)
			default:
				x.checkShards(s, c, own)
				parts, items = append(parts, part), append(items, item)
			}
		}
		table := fmt.Sprintf("%s:%d", s.name(), i+1)
		statements = append(statements, temporaryTable(table, parts, x.mysqlOptions(s, i, own)))
		selects = append(selects, "SELECT "+strings.Join(items, ", ")+" FROM "+name(table))
	}
	return append(statements, temporaryView(s.name(), strings.Join(selects, "\nUNION ALL\n")))
}

func (x *exporter) checkShards(s *source, united row.TableColumn, shards []planner.Stored) {
	for _, shard := range shards {
		if !slices.ContainsFunc(shard.Table.Columns, func(c row.TableColumn) bool { return c.Name == united.Name && c.Type.Kind == united.Type.Kind }) {
			x.problems.Add(s.at, "Flink reads all shards of %s alike, and %s has %s in another type or spelling; alter that shard", s.name(), shard, united.Name)
			return
		}
	}
}

func isMoment(c row.TableColumn) bool { return classOf(c.Type) == moment }

func parseServer(server topology.Address) (parsed *url.URL, address string) {
	parsed, _ = url.Parse(string(server.URL)) // The topology has parsed it.
	return parsed, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "3306"))
}

func (x *exporter) mysqlOptions(s *source, server int, stored []planner.Stored) (with options) {
	c := s.connection
	parsed, _ := parseServer(c.Servers[server])
	var databases, tables []string
	for _, each := range stored {
		databases, tables = append(databases, each.Table.Database), append(tables, each.Table.Name)
		if len(each.Table.Cascades) > 0 {
			x.differ(cascades, s.name())
		}
	}
	written, role := x.written(c, "url")[0], "password"
	if urls := x.written(c, "urls"); written == "" && server < len(urls) {
		written, role = urls[server], fmt.Sprintf("password_%d", server+1)
	}
	with.add("connector", "mysql-cdc")
	with.add("hostname", parsed.Hostname())
	with.add("port", cmp.Or(parsed.Port(), "3306"))
	with.add("username", parsed.User.Username())
	if _, given := parsed.User.Password(); given {
		with.addSecret("password", x.password(c, role, written))
	} else {
		with.addQuoted("password", "''")
	}
	with.add("database-name", exactly(slices.Compact(slices.Sorted(slices.Values(databases)))...))
	with.add("table-name", exactly(slices.Compact(slices.Sorted(slices.Values(tables)))...))
	// The key may be a unique index, which Flink CDC does not look for.
	with.add("scan.incremental.snapshot.chunk.key-column", stored[0].Table.Columns[stored[0].Table.Key[0]].Name)
	with.add("server-time-zone", zoneName(x.Topology.Zone))

	query := parsed.Query()
	mode := query.Get("tls")
	if query.Has("tls_ca") {
		mode = cmp.Or(mode, "verify-ca")
	}
	if query.Has("tls_ca") || query.Has("tls_cert") {
		x.differ(certFiles, c.Name.Value)
	}
	mode = strings.ReplaceAll(cmp.Or(mode, "preferred"), "-", "_")
	with.add("jdbc.properties.sslMode", strings.ToUpper(mode))
	with.add("debezium.database.ssl.mode", mode)
	return with
}
