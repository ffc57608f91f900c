package flink

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
)

// sink is a planned one, with the relation that it reads.
type sink struct {
	planner.Sink
	to      *topology.Connection
	from    *relation
	columns []row.TableColumn
	key     []int
}

func (x *exporter) sink(planned planner.Sink) {
	declared := planned.Declared
	s := &sink{Sink: planned, to: x.Topology.Connection(declared.To.Value), key: planned.View.Key}
	if declared.KeepDeleted {
		x.problems.Add(declared.ModeAt, "Flink's sinks delete the rows that leave a view; remove the mode keep_deleted")
	}
	x.differ(passingRows, "")
	x.bindSink(s)
	switch s.to.Type {
	case topology.Kafka:
		x.kafkaSink(s)
	case topology.Iceberg:
		x.icebergSink(s)
	case topology.Elasticsearch:
		x.elasticsearchSink(s)
	case topology.HBase:
		x.hbaseSink(s)
	case topology.Redis:
		x.redisSink(s)
	}
}

// bindSink finds the sink's rows. If those are refused it has the planner's columns, to find what else is wrong.
func (x *exporter) bindSink(s *sink) {
	from := s.Declared.From
	if s.Table == "" {
		if s.from = x.view(from.Value); s.from != nil {
			s.columns = s.from.columns
			return
		}
	} else {
		connection, table, _ := strings.Cut(s.View.Name, ".")
		s.from = x.table(connection, table, from.Pos)
	}
	for _, c := range s.View.Columns {
		if s.columns = append(s.columns, row.TableColumn{Name: c.Name, Type: c.Type}); s.from != nil {
			x.use(s.from.source, slices.IndexFunc(s.from.columns, func(own row.TableColumn) bool { return own.Name == c.Name }), from.Pos)
		}
	}
	if s.from == nil {
		s.from = &relation{}
	}
}

// appends reports whether Flink, too, will know that rows are only ever added.
func (s *sink) appends() bool { return s.View.Append && !s.from.updates }

func (s *sink) fill(template string) string { return strings.ReplaceAll(template, "{table}", s.Table) }

// columnsNamed passes over the names that the view lacks, which are reported as the file's own mistakes.
func (s *sink) columnsNamed(wanted []topology.Text) (columns []int) {
	for _, each := range wanted {
		if at := slices.IndexFunc(s.columns, func(c row.TableColumn) bool { return strings.EqualFold(c.Name, each.Value) }); at >= 0 && !slices.Contains(columns, at) {
			columns = append(columns, at)
		}
	}
	return columns
}

func (s *sink) namesOf(columns []int) (found []string) {
	for _, column := range columns {
		found = append(found, s.columns[column].Name)
	}
	return found
}

func (s *sink) keyNames() []string { return s.namesOf(s.key) }

func (s *sink) definitions() (parts []string) {
	for _, c := range s.columns {
		parts = append(parts, definition(c.Name, c.Type))
	}
	return parts
}

func (s *sink) values() (values []string) {
	for _, c := range s.columns {
		sql := name(c.Name)
		switch {
		case isMoment(c) && s.View.Append:
			// Flink refuses rows with two event times. The cast makes them plain ones.
			sql = cast(sql, c.Type).sql
		case s.from.source != nil:
			sql = value{sql: sql, typ: s.from.source.stored(c.Type)}.as(c.Type).sql
		}
		values = append(values, sql)
	}
	return values
}

// requireKey returns the PRIMARY KEY clause.
func (x *exporter) requireKey(s *sink) string {
	if len(s.key) == 0 {
		x.problems.Add(s.Declared.Name.Pos, "Flink needs a key to change the rows of sink %s, and %s has none; select a key's columns, or write it to Kafka with `format: debezium`", s.Name, s.View.Name)
	}
	for _, column := range s.key {
		if s.View.Columns[column].Type.Nullable {
			x.differ(nullKeys, s.Name)
		}
	}
	return primaryKey(s.keyNames())
}

func (x *exporter) write(s *sink, parts []string, with options, values []string) {
	table := "sink:" + s.Name
	x.sinkDDL = append(x.sinkDDL, temporaryTable(table, parts, with))
	x.insert(name(table), s, values)
}

func (x *exporter) insert(table string, s *sink, values []string) {
	x.inserts = append(x.inserts, "INSERT INTO "+table+" SELECT "+strings.Join(values, ", ")+" FROM "+s.from.sql)
}

func (x *exporter) elasticsearchSink(s *sink) {
	c := s.to
	if c.APIKey != "" {
		x.problems.Add(s.Declared.To.Pos, "Flink's Elasticsearch connector takes no API key; put a user and a password in the url of %s", c.Name.Value)
	}
	if c.TLS != nil {
		x.differ(certFiles, c.Name.Value)
	}
	x.differ(documents, s.Name)
	address, _ := url.Parse(string(c.URL)) // The topology has parsed it.
	if address.Port() == "" {
		address.Host += map[string]string{"http": ":80", "https": ":443"}[address.Scheme]
	}
	prefix := strings.TrimSuffix(address.Path, "/")
	address.Path = ""
	var with options
	with.add("connector", "elasticsearch-7")
	with.add("hosts", withoutAccount(address))
	with.add("connection.path-prefix", prefix)
	with.add("index", strings.ToLower(s.fill(s.Declared.Index.Value)))
	with.add("document-id.key-delimiter", ":")
	with.add("json.timestamp-format.standard", "ISO-8601")
	if address.User != nil {
		with.add("username", address.User.Username())
		with.addSecret("password", x.password(c, "password", x.written(c, "url")[0]))
	}
	x.write(s, append(s.definitions(), x.requireKey(s)), with, s.values())
}

// placeholderPattern finds the columns of a Redis key.
var placeholderPattern = regexp.MustCompile(`\{\{|\{([^{}]+)\}`)

func (x *exporter) redisSink(s *sink) {
	if x.RedisConnector == "" {
		x.problems.Add(s.Declared.To.Pos, "Flink has no Redis connector for sink %s; name one that you have with --redis-connector, or give it print to see the rows", s.Declared.Name.Value)
		return
	}
	x.differ(redisStandIn, s.Name)
	template := s.Declared.Key.Value
	if s.Table != "" {
		template = s.fill(template)
	}
	var placeholders []topology.Text
	for _, match := range placeholderPattern.FindAllStringSubmatch(template, -1) {
		placeholders = append(placeholders, topology.Text{Value: match[1]})
	}
	parts := s.definitions()
	if s.key = s.columnsNamed(placeholders); len(s.key) > 0 {
		parts = append(parts, x.requireKey(s))
	}
	var with options
	with.add("connector", x.RedisConnector)
	if x.RedisConnector == "print" {
		with.add("print-identifier", s.Name)
	}
	x.write(s, parts, with, s.values())
	shape := "In Redis, each row is a " + s.Declared.Format + " value at " + template
	if s.Declared.TTL > 0 {
		shape += " that expires after " + s.Declared.TTL.String()
	}
	x.sinkDDL[len(x.sinkDDL)-1] = comment(shape) + x.sinkDDL[len(x.sinkDDL)-1]
}
