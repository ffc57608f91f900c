package flink

import (
	"maps"
	"slices"
	"strings"

	"millrace/internal/row"
	"millrace/topology"
)

// sqliteCatalog is the name under which a SQLite file lists millrace's tables.
const sqliteCatalog = "millrace"

func (x *exporter) icebergSink(s *sink) {
	declared := s.Declared
	x.differ(icebergTables, s.Name)
	if x.checkpoint == 0 || declared.Commit < x.checkpoint {
		x.checkpoint = declared.Commit
	}
	if declared.Lake.KeepRowsFor > 0 {
		x.problems.Add(declared.Lake.KeepRowsBy.Pos, "Flink does not delete rows by age; remove keep_rows, and delete them with a job of your own")
	}
	if declared.Lake.CopyOnWrite && !s.appends() {
		x.problems.Add(declared.Name.Pos, "Flink marks changed rows in delete files; remove write_mode from sink %s", declared.Name.Value)
	}
	var parts []string
	for _, c := range s.columns {
		parts = append(parts, definition(c.Name, icebergType(c.Type)))
	}
	var with options
	with.add("format-version", "2")
	if !s.appends() {
		parts = append(parts, x.requireKey(s))
		with.add("write.upsert.enabled", "true")
	}
	for _, column := range s.namesOf(s.columnsNamed(declared.Lake.Bloom)) {
		with.add("write.parquet.bloom-filter-enabled.column."+column, "true")
	}
	namespace, table, _ := strings.Cut(s.fill(declared.Table.Value), ".")
	database := name(x.catalog(s.to, declared.To.Pos)) + "." + name(namespace)
	if create := "CREATE DATABASE IF NOT EXISTS " + database; !slices.Contains(x.sinkDDL, create) {
		x.sinkDDL = append(x.sinkDDL, create)
	}
	table = database + "." + name(table)
	x.sinkDDL = append(x.sinkDDL, "CREATE TABLE IF NOT EXISTS "+table+" "+parenthesized(strings.Join(parts, ",\n"))+x.partitions(s)+" "+with.String())
	x.insert(table, s, s.values())
}

// icebergType is the one that millrace's own table would have.
func icebergType(t row.Type) row.Type {
	switch t.Kind {
	case row.Float:
		return doubleType
	case row.Datetime, row.Timestamp:
		t.Scale = 6
	}
	return t
}

func (x *exporter) partitions(s *sink) string {
	for _, by := range s.Declared.PartitionBy {
		switch found := s.columnsNamed([]topology.Text{by}); {
		case strings.Contains(by.Value, "(") && found == nil:
			x.problems.Add(by.Pos, "Flink SQL cannot partition by %s; select that value as a column, or remove it here and create the table beforehand", by.Value)
		case found != nil && !s.appends() && !slices.Contains(s.key, found[0]):
			x.problems.Add(by.Pos, "Flink changes rows only in a table that is partitioned by columns of its key, and %s is not one; remove it from partition_by", by.Value)
		}
	}
	if columns := s.columnsNamed(s.Declared.PartitionBy); len(columns) > 0 {
		return " PARTITIONED BY (" + names(s.namesOf(columns)) + ")"
	}
	return ""
}

// catalog declares a connection's once, and returns its name.
func (x *exporter) catalog(c *topology.Connection, at topology.Pos) string {
	if known := x.catalogs[c.Name.Value]; known != "" {
		return known
	}
	catalog, address := c.Name.Value, string(c.URL)
	var with options
	with.add("type", "iceberg")
	switch scheme, rest, _ := strings.Cut(address, ":"); scheme {
	case "sqlite":
		catalog = sqliteCatalog
		with.add("catalog-impl", "org.apache.iceberg.jdbc.JdbcCatalog")
		with.add("uri", "jdbc:"+address)
	case "glue":
		with.add("catalog-impl", "org.apache.iceberg.aws.glue.GlueCatalog")
		with.add("glue.id", rest)
	case "thrift":
		with.add("catalog-type", "hive")
		with.add("uri", address)
	default:
		with.add("catalog-type", "rest")
		with.add("uri", address)
	}
	if slices.Contains(slices.Collect(maps.Values(x.catalogs)), catalog) {
		x.problems.Add(at, "a SQLite catalog must be called %s in Flink, so a script can have only one; export the sinks of %s apart", sqliteCatalog, c.Name.Value)
	}
	with.add("warehouse", c.Warehouse)
	x.addLakeAccess(&with, c)
	x.catalogs[c.Name.Value] = catalog
	x.sinkDDL = append(x.sinkDDL, "CREATE CATALOG "+name(catalog)+" "+with.String())
	return catalog
}

func (x *exporter) addLakeAccess(with *options, c *topology.Connection) {
	access := c.Lake
	if strings.HasPrefix(c.Warehouse, "s3://") || access.Endpoint != "" {
		with.add("io-impl", "org.apache.iceberg.aws.s3.S3FileIO")
	}
	if access.Endpoint != "" {
		with.add("s3.endpoint", access.Endpoint)
		with.add("s3.path-style-access", "true")
	}
	if access.SignAs != "" {
		with.add("rest.sigv4-enabled", "true")
		with.add("rest.signing-name", access.SignAs)
		with.add("rest.signing-region", access.Region)
	}
	with.add("client.region", access.Region)
	with.add("oauth2-server-uri", access.AuthURL)
	with.add("scope", access.Scope)
	for _, secret := range []struct {
		option, field string
		given         bool
	}{
		{"token", "token", access.Token != ""}, {"credential", "credential", access.Credential != ""},
		{"s3.access-key-id", "access_key", access.AccessKey != ""}, {"s3.secret-access-key", "secret_key", access.SecretKey != ""},
		{"s3.session-token", "session_token", access.SessionToken != ""},
	} {
		if secret.given {
			with.addSecret(secret.option, x.secretField(c, secret.field))
		}
	}
}
