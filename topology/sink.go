package topology

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"millrace/internal/wide"
)

// sink reads a sink, given the type of each connection. A type is empty, or types nil, where a
// mistake hides it.
func (d *decoder) sink(f field, types map[string]string, freshness time.Duration, verify Verify) Sink {
	s := Sink{Name: f.name}
	m := d.mapping(f, "the sink "+value{Text: f.name}.shown())
	if m == nil {
		return s
	}
	m.sections = []*section{sinkSection}
	var to value
	_, named := m.find("to")
	if named {
		to, named = m.text("to")
	}
	kind, declared := types[to.Value]
	switch system := systemNamed(kind); {
	case system.sink != nil:
		m.allow([]*section{sinkSection, system.sink}, elsewhere(sinkSectionOf, "is for %s sinks, and this sink writes to "+system.title)...)
	case declared && kind == "":
		// The connection may be of a type whose sinks have fields of their own.
	default:
		m.allow(everySinkSection())
	}
	switch {
	case !named:
		m.get("to")
	case kind == MySQL:
		d.problems.Add(to.Pos, "%s is a MySQL connection; a sink writes to a Redis, Iceberg, Kafka, HBase or Elasticsearch one", to.shown())
	case !declared && types != nil:
		d.problems.Add(to.Pos, "no connection is named %s%s", to.shown(), Suggest(to.Value, destinations(types)))
	}

	from, _ := m.text("from")
	s.From, s.To = from.Text, to.Text
	s.Freshness = cmp.Or(m.duration("freshness"), freshness)
	s.Adopt = m.flag("adopt")
	s.Exclude, s.ExcludeColumns = m.list("exclude"), m.list("exclude_columns")
	s.MaxDelete, s.Verify = m.maxDelete(), m.verify(verify)
	mode := m.choice("mode")
	if s.Append, s.KeepDeleted = mode == "append", mode == "keep_deleted"; s.Append || s.KeepDeleted {
		written, _ := m.text("mode")
		s.ModeAt = written.Pos
	}
	switch kind {
	case Redis:
		key, _ := m.text("key")
		s.Key, s.Format, s.TTL = key.Text, m.choice("format"), m.duration("ttl")
	case Iceberg:
		m.icebergSink(&s)
	case Kafka:
		s.Topic, s.Format, s.KeyColumns = m.topic("{table}"), m.choice("format"), m.list("key")
		s.Partitions, s.Commit = int(m.count("partitions", maxPartitions)), m.duration("commit")
	case HBase:
		s.Table, s.Family, s.Encoding = m.hbaseName(s.Name, "{table}"), m.family(""), m.encoding(wide.Text)
	case Elasticsearch:
		s.Index, s.Mappings = m.sinkIndex(s.Name), m.fieldMappings()
	}
	return s
}

func sinkSectionOf(s system) *section { return s.sink }

// destinations lists the connections that a sink could name.
func destinations(types map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(types)), func(name string) bool {
		return types[name] == MySQL || !namePattern.MatchString(name)
	})
}
