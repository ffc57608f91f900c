package topology

// someDimensions is a list of columns, a mapping of names to SQL, or a list of both.
const someDimensions = "list of columns; or SQL, by name"

var reportSection = &section{title: "Report", options: []option{
	{name: "from", takes: someText, example: "connection.table", meaning: "a table or a view"},
	{name: "time", takes: someText, otherwise: "the stream's event time", meaning: "the `datetime` or `timestamp` column that puts a row in its minute"},
	{name: "dimensions", takes: plain(someDimensions), meaning: "what the report can be filtered and grouped by"},
	{name: "measures", takes: named(someText), otherwise: "`{events: count}`", meaning: "each one's `count`, `count(x)`, `sum(x)`, `avg(x)` or `count(distinct x)`, or a ratio such as `spend / clicks`"},
	{name: "where", takes: someText, meaning: "SQL that picks the rows to count"},
	{name: "retention", takes: plain(aDuration), fallback: "7d", meaning: "how long its minutes are kept, from `1h` to `400d`"},
	{name: "lateness", takes: plain(aDuration), otherwise: "the stream's, or `1m`", meaning: "how long after its end a minute is complete; may be `0s`"},
	{name: "alerts", takes: named(fieldsOf(thresholdSection)), meaning: "thresholds on its measures"},
}}

var thresholdSection = &section{title: "Report alert", options: []option{
	{name: "measure", takes: someText, example: "clicks", meaning: "one of the report's"},
	{name: "above", takes: someText, meaning: "fires while the measure is greater than this number"},
	{name: "below", takes: someText, meaning: "fires while it is less than this number"},
	{name: "over", takes: plain(aDuration), fallback: "1m", meaning: "how many of the last complete minutes are rolled up, up to `1d`"},
	{name: "where", takes: named(someNames), meaning: "for some dimensions, the values that count"},
	{name: "for_each", takes: someNames, meaning: "dimensions whose values are judged one by one"},
}}
