package topology

var (
	someText  = plain(aText)
	someNames = listOf(someText)
	someRows  = named(listOf(plain(aRow)))

	columnsOption = option{name: "columns", takes: named(plain(aType)), example: "{id: bigint, name: varchar(64)}", meaning: "each column's MySQL type"}
)

var topSection = &section{title: "Top level", options: []option{
	{name: "version", takes: plain(aNumber), example: "1", meaning: "the version of this format, which is 1"},
	{name: "name", takes: someText, example: "ad-inventory", meaning: "names the topology in commands, metrics and the state folder"},
	{name: "owner", takes: someText, meaning: "who answers for the topology"},
	{name: "freshness", takes: plain(aDuration), fallback: "1m", meaning: "the most that a sink may lag behind the source, beyond its own `commit` interval"},
	{name: "verify", takes: someText.orFieldsOf(verifySection), otherwise: "never", meaning: "how often each sink is compared with its source"},
	{name: "timezone", takes: someText, fallback: "UTC", meaning: "the views' session time zone: a name such as `Asia/Shanghai`, or an offset from `-13:59` to `+14:00`"},
	{name: "shards", takes: plain(aNumber), fallback: "1", meaning: "into how many parts a [fleet](fleet.md) splits the views, up to 64"},
	{name: "memory", takes: plain(aSize), fallback: "128MiB", meaning: "the budget of each of its tasks in a fleet, from `8MiB`"},
	{name: "zone", takes: someText, otherwise: "any", meaning: "the `--zone` of the only workers of a fleet that may run it"},
	{name: "notify", takes: listOf(fieldsOf(notifySection)), otherwise: "the owner's", meaning: "where alerts go"},
	{name: "connections", takes: named(plain(aConnection)), meaning: "the servers to read and write, unless the [catalog](catalog.md) has them"},
	{name: "views", takes: named(someText), meaning: "each view's SELECT"},
	{name: "sinks", takes: named(plain(aSink)), meaning: "where views and tables are kept"},
	{name: "reports", takes: named(fieldsOf(reportSection)), meaning: "[roll-ups by minute](reports.md), with a chart, a data API and alerts; each is a view too"},
	{name: "indexes", takes: named(fieldsOf(indexSection)), meaning: "HBase tables to keep searchable in Elasticsearch; each name is an alias there"},
	{name: "policies", takes: named(fieldsOf(policySection)), meaning: "reads that the gateway serves by name"},
	{name: "gateway", takes: fieldsOf(gatewaySection), meaning: "who may read and write HBase tables over HTTP"},
	{name: "tests", takes: fieldsOf(testsSection), meaning: "what `millrace test` runs"},
}}

var connectionSection = &section{title: "Connection", options: []option{
	{name: "type", takes: oneOf(MySQL, Redis, Iceberg, Kafka, HBase, Elasticsearch, openSearch), example: "mysql", meaning: "decides which other fields it has"},
}}

var redisSection = &section{title: "Redis connection", options: []option{
	{name: "url", takes: someText, example: "redis://host:6379/0", meaning: "the server, after `user:password@` if it needs them; `rediss://` for TLS, or `unix:///path`; [options](redis.md#connecting) name a cluster or sentinels"},
	{name: "tables", takes: named(fieldsOf(redisTableSection)), meaning: "keys that views may look up"},
}}

var redisTableSection = &section{title: "Redis table", options: []option{
	{name: "key", takes: someText, example: `"user:{id}"`, meaning: "a template of the keys; the columns that it names are the table's key"},
	{name: "format", takes: oneOf("hash", "json"), fallback: "hash", meaning: "how a key holds its row"},
	columnsOption,
}}

var kafkaSection = &section{title: "Kafka connection", options: []option{
	{name: "brokers", takes: someNames, example: "[kafka:9092]", meaning: "some of the cluster's brokers, as `host:port`; one item may list several, with commas"},
	{name: "tls", takes: shape{what: aSwitch, of: tlsSection}, fallback: "false", meaning: "encrypts the connection; `true` trusts the system's authorities"},
	{name: "sasl", takes: fieldsOf(saslSection), meaning: "the account to log in with"},
	{name: "registry", takes: someText, meaning: "the schema registry's URL, for records in Avro; it may hold `user:password@`"},
	{name: "tables", takes: named(fieldsOf(kafkaTableSection)), meaning: "topics that views may read"},
}}

var tlsSection = &section{title: "Kafka TLS", options: []option{
	{name: "ca", takes: someText, otherwise: "the system's", meaning: "a PEM file of the authorities to trust"},
	{name: "cert", takes: someText, meaning: "a PEM file with the client's certificate"},
	{name: "key", takes: someText, meaning: "a PEM file with that certificate's private key"},
}}

var saslSection = &section{title: "Kafka SASL", options: []option{
	{name: "mechanism", takes: oneOf("plain", "scram-sha-256", "scram-sha-512"), fallback: "plain", meaning: "how the password is proved"},
	{name: "user", takes: someText, example: "millrace", meaning: "the account's name"},
	{name: "password", takes: someText, example: `"${KAFKA_PASSWORD}"`, meaning: "its password"},
}}

var kafkaTableSection = &section{title: "Kafka table", options: []option{
	{name: "topic", takes: someText, otherwise: "the table's name", meaning: "the topic to read"},
	{name: "format", takes: oneOf("json", "avro", "debezium", "canal"), fallback: "json", meaning: "how a record holds its row"},
	{name: "start", takes: someText, fallback: "earliest", meaning: "where the first run starts: `earliest`, `latest`, or a time such as `2024-01-31 08:00:00`"},
	columnsOption,
	{name: "key", takes: someNames, meaning: "the columns by which a record replaces an earlier one; without them the table is a stream, whose rows are only ever added"},
	{name: "metadata", takes: named(someText), meaning: "columns that come from a record's `key`, `partition`, `offset`, `timestamp`, `headers` or one `header.NAME`"},
	{name: "time", takes: fieldsOf(timeSection), meaning: "a stream's event time, by which windows close and state is freed"},
	{name: "only", takes: someText, otherwise: "every record", meaning: "picks one table's changes from a Debezium or Canal topic that mixes several: `table` or `database.table`, each part a name or a glob"},
	{name: "decimals", takes: oneOf("base64", "string"), otherwise: "each value shows which", meaning: "how Debezium's JSON without a schema writes a decimal"},
	{name: "group", takes: someText, otherwise: "`millrace.TOPOLOGY.TABLE`", meaning: "the consumer group to which offsets are copied, for tools that watch lag"},
}}

var timeSection = &section{title: "Event time", options: []option{
	{name: "column", takes: someText, example: "at", meaning: "a `datetime` or `timestamp` column"},
	{name: "lateness", takes: plain(aDuration), fallback: "1m", meaning: "how far a record may be behind the newest one before it is late; may be `0s`"},
	{name: "idle", takes: plain(aDuration), fallback: "10s", meaning: "how long a silent partition holds time back"},
	{name: "late", takes: oneOf("count", "dead"), fallback: "count", meaning: "whether a late record is only counted, or also put on the dead list"},
}}

var sinkSection = &section{title: "Sink", options: []option{
	{name: "from", takes: someText, example: "a_view or from: connection.table", meaning: "a view, `connection.table`, or a glob such as `\"ads.*\"`"},
	{name: "to", takes: someText, example: "cache", meaning: "a connection of any type but MySQL, which decides the other fields"},
	{name: "freshness", takes: plain(aDuration), otherwise: "the topology's", meaning: "the most that this sink may lag"},
	{name: "mode", takes: oneOf("mirror", "append", "keep_deleted"), fallback: "mirror", meaning: "`mirror` follows the view; `append` also makes it a mistake if a row could ever change or leave; `keep_deleted` sets `_deleted_at` instead of deleting"},
	{name: "max_delete", takes: someText, otherwise: "half the sink and over 10,000 rows", meaning: "the rows, as in `5000` or `10%`, that a resync may delete before it waits for `millrace resume --allow-deletes`"},
	{name: "verify", takes: someText.orFieldsOf(verifySection), otherwise: "the topology's", meaning: "how often this sink is compared with its source"},
	{name: "adopt", takes: plain(aFlag), fallback: "false", meaning: "takes over data that someone else wrote, overwriting and deleting it"},
	{name: "exclude", takes: someNames, meaning: "tables to leave out of a glob"},
	{name: "exclude_columns", takes: someNames, meaning: "columns to leave out of a table or a glob"},
}}

var redisSinkSection = &section{title: "Redis sink", options: []option{
	{name: "key", takes: someText, example: `"slot:{id}"`, meaning: "a template of the keys, which names columns that are unique together"},
	{name: "format", takes: oneOf("hash", "json"), fallback: "hash", meaning: "how a key holds its row"},
	{name: "ttl", takes: plain(aDuration), meaning: "how long a key lives after its last change"},
}}

var kafkaSinkSection = &section{title: "Kafka sink", options: []option{
	{name: "topic", takes: someText, otherwise: "the sink's name", meaning: "the topic to write; `{table}` stands for the source table's name"},
	{name: "format", takes: oneOf("json", "debezium"), fallback: "json", meaning: "each row as it now is, with a tombstone for a delete; or each change, with the row before and after"},
	{name: "key", takes: someNames, otherwise: "the view's key", meaning: "the columns of a record's key"},
	{name: "partitions", takes: plain(aNumber), otherwise: "the broker's", meaning: "how many the topic gets, if it has to be created"},
	{name: "commit", takes: plain(aDuration), fallback: "100ms", meaning: "the least time between transactions"},
}}

var testsSection = &section{title: "Tests", options: []option{
	{name: "tables", takes: named(fieldsOf(testTableSection)), meaning: "the MySQL and Iceberg tables that the tested views read, each by the name that they use"},
	{name: "rows", takes: someRows, meaning: "what each table holds when a case starts"},
	{name: "now", takes: someText, fallback: "2024-01-01 00:00:00", meaning: "what `NOW()` gives when a case starts"},
	{name: "cases", takes: named(listOf(fieldsOf(stepSection))), example: "{starts empty: [expect: {a_view: []}]}", meaning: "each case's steps"},
}}

var testTableSection = &section{title: "Test table", options: []option{
	columnsOption,
	{name: "key", takes: someNames, meaning: "the primary key's columns"},
	{name: "unique", takes: listOf(someNames), meaning: "the columns of each other unique index"},
}}

var stepSection = &section{title: "Test step", options: []option{
	{name: "now", takes: someText, meaning: "moves the clock to a time, or on by a duration such as `+1h`"},
	{name: "insert", takes: someRows, meaning: "rows to add to each table"},
	{name: "update", takes: someRows, meaning: "for each table, the key of each row to change and its new values"},
	{name: "delete", takes: someRows, meaning: "for each table, values of some columns; the rows that have them leave"},
	{name: "expect", takes: someRows, meaning: "all the rows of each view after this step, in any order"},
}}
