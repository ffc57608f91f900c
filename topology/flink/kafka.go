package flink

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"millrace/internal/row"
	"millrace/topology"
)

// loginPackage is where flink-sql-connector-kafka has Kafka's login modules.
const loginPackage = "org.apache.flink.kafka.shaded.org.apache.kafka.common.security."

// watermarkScale is the finest time that can have a watermark.
const watermarkScale = 3

func (x *exporter) kafkaSource(s *source) string {
	t, c := s.declared, s.connection
	x.differ(records, s.name())
	watermark := x.watermark(s)
	if len(s.used) == 0 {
		// Flink has no table without columns.
		x.use(s, 0, s.at)
	}
	var parts []string
	for _, column := range s.columns() {
		parts = append(parts, definition(column.Name, column.Type)+x.recordPart(s, column))
	}
	if watermark != "" {
		parts = append(parts, watermark)
	}
	format := x.sourceFormat(s)
	upserts := !s.schema.Stream && (t.Format == "json" || t.Format == "avro")
	if !s.schema.Stream {
		parts = append(parts, primaryKey(s.key()))
	}

	var with options
	if upserts {
		x.differ(recordKeys, s.name())
		if t.Latest || !t.StartAt.IsZero() {
			x.problems.Add(t.Name.Pos, `Flink reads the keyed table %s from its first record; remove "start"`, s.name())
		}
		with = x.kafkaOptions("upsert-kafka", c, t.Topic)
		x.addFormat(&with, c, "key", format)
	} else {
		with = x.kafkaOptions("kafka", c, t.Topic)
		addStart(&with, t)
	}
	with.add("properties.group.id", "flink."+x.Topology.Name+"."+t.Name.Value)
	with.add("properties.isolation.level", "read_committed")
	if watermark != "" && t.Idle > 0 {
		with.add("scan.watermark.idle-timeout", milliseconds(t.Idle))
	}
	x.addFormat(&with, c, "value", format)
	if t.Format == "canal" {
		with.add("value.canal-json.database.include", x.globPattern(s, t.OnlyDatabase))
		with.add("value.canal-json.table.include", x.globPattern(s, t.OnlyTable))
	}
	return temporaryTable(s.name(), parts, with)
}

func addStart(with *options, t *topology.Table) {
	switch {
	case t.Latest:
		with.add("scan.startup.mode", "latest-offset")
	case t.StartAt.IsZero():
		with.add("scan.startup.mode", "earliest-offset")
	default:
		with.add("scan.startup.mode", "timestamp")
		with.add("scan.startup.timestamp-millis", strconv.FormatInt(t.StartAt.UnixMilli(), 10))
	}
}

// watermark returns the clause, if the table has event time.
func (x *exporter) watermark(s *source) string {
	at := slices.IndexFunc(s.schema.Columns, func(c row.TableColumn) bool { return c.Name == s.schema.Time })
	if at < 0 {
		return ""
	}
	if s.schema.Columns[at].Type.Scale > watermarkScale {
		x.problems.Add(s.declared.Name.Pos, "Flink's event time is no finer than a millisecond; declare %s as datetime(3)", s.schema.Time)
	}
	x.use(s, at, s.at)
	return fmt.Sprintf("WATERMARK FOR %s AS %[1]s - %s", name(s.schema.Time), interval(s.declared.Lateness))
}

// recordPart returns the clause of a column that is not in a record's value.
func (x *exporter) recordPart(s *source, column row.TableColumn) string {
	switch part := s.declared.Metadata[column.Name].Part; {
	case part == "":
		return ""
	case !s.schema.Stream && slices.Contains(s.key(), column.Name):
		x.problems.Add(s.declared.Name.Pos, "Flink takes a key only from a record's fields, and %s is its %s; key the table by fields", column.Name, part)
	case part == "partition", part == "offset", part == "timestamp":
		return " METADATA FROM " + quote(part) + " VIRTUAL"
	default:
		x.problems.Add(s.declared.Name.Pos, "Flink does not read a record's %s as %s has it; leave the column out of the views, or put it in the record's value", part, column.Name)
	}
	return ""
}

func (x *exporter) sourceFormat(s *source) string {
	t := s.declared
	has := func(kinds ...row.Kind) bool {
		return slices.ContainsFunc(s.columns(), func(c row.TableColumn) bool { return slices.Contains(kinds, c.Type.Kind) })
	}
	switch t.Format {
	case "json":
		return "json"
	case "avro":
		return "avro-confluent"
	}
	// millrace takes each change as an upsert, so a repeated one does no harm.
	x.settings["table.exec.source.cdc-events-duplicate"] = "true"
	switch {
	case t.Format == "canal":
		if has(row.Enum, row.Set) {
			x.problems.Add(t.Name.Pos, "Canal sends an enum or a set as a number, which Flink does not turn into its label; declare it as an int in %s", s.name())
		}
		return "canal-json"
	case t.OnlyTable != "":
		x.problems.Add(t.Name.Pos, `Flink cannot pick among Debezium's records by "only"; give %s a topic of its own`, s.name())
	case s.connection.Registry != "":
		return "debezium-avro-confluent"
	case has(row.Decimal) && t.Decimals != "string":
		x.problems.Add(t.Name.Pos, "Flink cannot read Debezium's base64 decimals; set decimal.handling.mode=string there, and `decimals: string` on %s", s.name())
	}
	return "debezium-json"
}

// globPattern turns a glob of * and ? into a Java pattern.
func (x *exporter) globPattern(s *source, glob string) string {
	if strings.ContainsAny(glob, `[\`) {
		x.problems.Add(s.declared.Name.Pos, `the glob in "only" of %s can have * and ? for Flink, and nothing else; rewrite it with those`, s.name())
	}
	return strings.NewReplacer(exactly("*"), ".*", exactly("?"), ".").Replace(exactly(glob))
}

func (x *exporter) kafkaOptions(connector string, c *topology.Connection, topic string) (with options) {
	with.add("connector", connector)
	with.add("topic", topic)
	with.add("properties.bootstrap.servers", strings.Join(c.Brokers, ","))
	protocol := "PLAINTEXT"
	if c.TLS != nil {
		if protocol = "SSL"; c.TLS.CA != "" {
			with.add("properties.ssl.truststore.type", "PEM")
			with.add("properties.ssl.truststore.location", c.TLS.CA)
		}
		if c.TLS.Cert != "" {
			x.differ(certFiles, c.Name.Value)
		}
	}
	if account := c.SASL; account.Mechanism != "" {
		module := "scram.ScramLoginModule"
		if account.Mechanism == "plain" {
			module = "plain.PlainLoginModule"
		}
		protocol = "SASL_" + protocol
		with.add("properties.sasl.mechanism", strings.ToUpper(account.Mechanism))
		with.addSecret("properties.sasl.jaas.config",
			fmt.Sprintf(`%s%s required username=%q password="%s";`, loginPackage, module, account.User, x.secretField(c, "sasl", "password")))
	}
	if protocol != "PLAINTEXT" {
		with.add("properties.security.protocol", protocol)
	}
	return with
}

// addFormat sets the format of a record's key or value.
func (x *exporter) addFormat(with *options, c *topology.Connection, part, format string) {
	with.add(part+".format", format)
	prefix := part + "." + format + "."
	switch format {
	case "json", "debezium-json":
		with.add(prefix+"timestamp-format.standard", "ISO-8601")
	case "avro-confluent", "debezium-avro-confluent":
		registry, _ := url.Parse(string(c.Registry)) // The topology has parsed it.
		with.add(prefix+"url", withoutAccount(registry))
		if registry.User != nil {
			with.add(prefix+"basic-auth.credentials-source", "USER_INFO")
			with.addSecret(prefix+"basic-auth.user-info", registry.User.Username()+":"+x.password(c, "registry_password", x.written(c, "registry")[0]))
		}
	}
}

// withoutAccount also leaves out the query, which could hold a secret.
func withoutAccount(u *url.URL) string {
	return strings.TrimSuffix((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String(), "/")
}

func (x *exporter) kafkaSink(s *sink) {
	declared := s.Declared
	if len(declared.KeyColumns) > 0 {
		s.key = s.columnsNamed(declared.KeyColumns)
	}
	topic := s.fill(cmp.Or(declared.Topic.Value, s.Name))
	connector, format, parts := "kafka", "json", s.definitions()
	switch {
	case declared.Format == "debezium":
		format = "debezium-json"
		x.differ(kafkaEvents, s.Name)
	case !s.appends():
		connector, parts = "upsert-kafka", append(parts, x.requireKey(s))
	}
	with := x.kafkaOptions(connector, s.to, topic)
	if len(s.key) > 0 {
		if connector == "kafka" {
			with.add("key.fields", strings.Join(s.keyNames(), ";"))
		}
		x.addFormat(&with, s.to, "key", "json")
		with.add("key.json.encode.decimal-as-plain-number", "true")
	}
	x.addFormat(&with, s.to, "value", format)
	with.add("value."+format+".encode.decimal-as-plain-number", "true")
	x.write(s, parts, with, s.values())
}
