package topology

import "slices"

// section describes one kind of mapping. The decoder takes its allowed names, choices and defaults
// from it, and the JSON Schema and the reference page are made of it.
type section struct {
	title   string
	options []option
}

// option describes one field.
type option struct {
	name  string
	takes shape
	// example is given for a required field only.
	example string
	// fallback is the value of a field that is left out. Where that is not a constant, otherwise says it in words.
	fallback, otherwise string
	meaning             string
}

// shape is what a value may be.
type shape struct {
	// what is one of the kinds below.
	what string
	// choices are those of aChoice.
	choices []string
	// of is the section of aMapping, and each the shape of an item of aList or an entry of byName.
	// aShorthand has both: it is a mapping of that section, or else of that shape.
	of   *section
	each *shape
}

// The kinds of shape, as the reference calls them.
const (
	aText      = "text"
	aNumber    = "number"
	aDuration  = "duration"
	aFlag      = "true or false"
	aChoice    = "choice"
	aType      = "type"
	aRow       = "row"
	aMapping   = "mapping"
	aSwitch    = "true, or mapping"
	aList      = "list"
	byName     = "by name"
	aShorthand = "shorthand"
	aSize      = "size"
	aCondition = "[conditions](policies.md#conditions)"
	// anyMapping is passed on to a server as JSON.
	anyMapping = "any mapping"
	someFields = "list of columns; or a type or any mapping, by column"
	// aConnection and aSink are mappings whose fields depend on a system.
	aConnection = "connection"
	aSink       = "sink"
)

func plain(what string) shape       { return shape{what: what} }
func oneOf(choices ...string) shape { return shape{what: aChoice, choices: choices} }
func fieldsOf(s *section) shape     { return shape{what: aMapping, of: s} }
func listOf(each shape) shape       { return shape{what: aList, each: &each} }
func named(each shape) shape        { return shape{what: byName, each: &each} }

func (s shape) orFieldsOf(long *section) shape { return shape{what: aShorthand, each: &s, of: long} }

func (s *section) option(name string) *option {
	if i := slices.IndexFunc(s.options, func(o option) bool { return o.name == name }); i >= 0 {
		return &s.options[i]
	}
	return nil
}

// system is a type of connection, with the fields that it adds to a connection and to a sink.
type system struct {
	name, title      string
	connection, sink *section
}

var systems = []system{
	{MySQL, "MySQL", mysqlSection, nil},
	{Redis, "Redis", redisSection, redisSinkSection},
	{Iceberg, "Iceberg", icebergSection, icebergSinkSection},
	{Kafka, "Kafka", kafkaSection, kafkaSinkSection},
	{HBase, "HBase", hbaseSection, hbaseSinkSection},
	{Elasticsearch, "Elasticsearch", elasticsearchSection, elasticsearchSinkSection},
}

// systemNamed returns the zero system for a name that is not one.
func systemNamed(name string) system {
	if i := slices.IndexFunc(systems, func(s system) bool { return s.name == name }); i >= 0 {
		return systems[i]
	}
	return system{}
}

func everyConnectionSection() []*section {
	all := []*section{connectionSection}
	for _, s := range systems {
		all = append(all, s.connection)
	}
	return all
}

func everySinkSection() []*section {
	all := []*section{sinkSection}
	for _, s := range systems {
		if s.sink != nil {
			all = append(all, s.sink)
		}
	}
	return all
}
