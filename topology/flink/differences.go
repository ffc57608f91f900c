package flink

import "slices"

// difference is a way in which the job's results can differ from millrace's, given certain data.
// docs/flink.md has a row for each, under the words before its colon.
type difference string

const (
	collations      difference = "Collations: Flink compares, groups and orders text by its characters, so case, accents and trailing spaces count."
	letterCase      difference = "Letter case: UPPER and LOWER follow Java, which makes SS of ß."
	quotients       difference = "Quotients: each is rounded to the digits that it shows before it is used further."
	overflow        difference = "Overflow: a decimal that does not fit becomes NULL, and an integer wraps around."
	floatingPoint   difference = "Floating point: a sum depends on the order of changes."
	emptyAggregates difference = "Empty aggregates: an aggregate without GROUP BY has no row while it has no input."
	ties            difference = "Ties: among rows that tie under LIMIT or ROW_NUMBER, Flink may keep others."
	closedWindows   difference = "Windows: a window's row is written once, when the watermark passes its end, and a record is late only from then on."
	streamState     difference = "Stream state: Flink frees only that of window aggregates and of joins bounded by an interval, and leaves late records out of nothing else."

	serverZone difference = "Time zones: 'server-time-zone' is the topology's timezone, and must be the MySQL server's. A TIMESTAMP in an hour that repeats can be an hour off."
	zeroDates  difference = "Zero dates: Flink has none, and reads them as NULL or as the start of 1970."
	unlogged   difference = "Unlogged changes: Flink does not follow TRUNCATE or other DDL."
	cascades   difference = "Cascades: Flink misses what a foreign key's CASCADE or SET NULL changes, unless MySQL logs it."
	newShards  difference = "Shards: the script names those that exist now."
	jsonText   difference = "JSON columns: their text can be spaced and quoted otherwise."
	records    difference = "Kafka records: names must match in case, times must be text, and a record that cannot be read fails the job."
	recordKeys difference = "Kafka keys: a keyed table's records need a key that is an object of the key's fields."
	certFiles  difference = "Certificates: the connection's PEM files are not carried over, and belong in Java's key and trust stores."

	passingRows   difference = "Delivery: a sink can show rows that the view never had at any one source position, and after a failure some twice."
	nullKeys      difference = "NULL keys: a NULL in a sink's key fails the job."
	kafkaEvents   difference = "Debezium events: an update is a delete and a create, and there is no source block."
	icebergTables difference = "Iceberg tables: Flink writes equality deletes, and does not sort, compact or expire."
	documents     difference = "Documents: Flink sets no mappings, and spells times and ids in its own way."
	cells         difference = "Cells: Flink writes a cell for NULL, escapes no row key, and does not create the table."
	redisStandIn  difference = "Redis: another connector stands in for it, and needs its own options, if any."
	policiesStay  difference = "Policies: they are not exported."
)

// differ notes that a difference applies, in a place if one is given.
func (x *exporter) differ(d difference, place string) {
	places := x.differences[d]
	if place != "" && !slices.Contains(places, place) {
		places = append(places, place)
	}
	x.differences[d] = places
}
