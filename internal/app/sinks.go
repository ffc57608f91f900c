package app

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"millrace/connectors"
	"millrace/connectors/kafka"
	kafkasink "millrace/connectors/kafka/sink"
	"millrace/connectors/redis"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/reconcile"
)

// tablePlaceholder stands for each table's name in a sink that reads tables.
const tablePlaceholder = "{table}"

// sinkOpener opens a job's sinks, and notices two that would write to one place.
type sinkOpener struct {
	*Job
	resources Resources
	problems  *topology.Problems
	// share is the memory of each sink that keeps an index or sorts.
	share  int64
	caches map[string]*redis.Sink
	// writers names the sink of each table and topic.
	writers map[[2]string]string
}

// holdsBags reports whether a connection's sinks can do without a key. They also need memory of their own.
func holdsBags(to *topology.Connection) bool {
	return to.Type == topology.Iceberg || to.Type == topology.Kafka
}

func (j *Job) openSinks(resources Resources, problems *topology.Problems) {
	o := sinkOpener{Job: j, resources: resources, problems: problems, caches: map[string]*redis.Sink{}, writers: map[[2]string]string{}}
	sharers := int64(0)
	for _, planned := range j.Planned.Sinks {
		if holdsBags(j.Topology.Connection(planned.Declared.To.Value)) {
			sharers++
		}
	}
	o.share = resources.Memory / 4 / max(sharers, 1)
	openers := map[string]func(planner.Sink, *topology.Connection, *connectors.Layout) connectors.Sink{
		topology.Iceberg: o.openIceberg, topology.Redis: o.openRedis, topology.Kafka: o.openKafka,
		topology.Elasticsearch: o.openElasticsearch, topology.HBase: o.openHBase,
	}
	for _, planned := range j.Planned.Sinks {
		declared, view := planned.Declared, planned.View
		if declared.Append && !view.Append {
			problems.Add(declared.ModeAt, "rows of %s can change or leave, so it cannot be appended; remove the mode, and the sink will follow the view", view.Name)
			continue
		}
		target := reconcile.Target{Layout: connectors.Layout{
			Owner: j.Topology.Name + "/" + planned.Name, Adopt: declared.Adopt,
			Columns: view.Columns, Key: view.Key, Single: view.Single, Append: view.Append, Comparable: !view.Forgets, Zone: j.Topology.Zone,
		}}
		if declared.KeepDeleted && !o.keepDeleted(planned, &target.Layout) {
			continue
		}
		to := j.Topology.Connection(declared.To.Value)
		if view.Append && holdsBags(to) {
			target.Layout.Key, target.Layout.Single = nil, false
		}
		if target.Sink = openers[to.Type](planned, to, &target.Layout); target.Sink != nil {
			j.Sinks = append(j.Sinks, o.guarded(planned, target))
		}
	}
}

// reserve fills in the name of a sink's table or topic on a server. It is not ok if another sink has it.
func (o *sinkOpener) reserve(planned planner.Sink, what, server string, written topology.Text) (name string, ok bool) {
	if planned.Table == "" && strings.Contains(written.Value, tablePlaceholder) {
		o.problems.Add(written.Pos, "%s stands for a table's name, but this sink reads a view; write the name out", tablePlaceholder)
		return "", false
	}
	name = strings.ReplaceAll(written.Value, tablePlaceholder, planned.Table)
	place := [2]string{server, name}
	if other := o.writers[place]; other != "" {
		o.problems.Add(written.Pos, "sinks %s and %s would both write %s; give each its own %s, with %s for a glob", other, planned.Name, name, what, tablePlaceholder)
		return "", false
	}
	o.writers[place] = planned.Name
	return name, true
}

func (o *sinkOpener) folder(planned planner.Sink) string {
	return filepath.Join(o.resources.Dir, o.Topology.Name, "sinks", url.PathEscape(planned.Name))
}

func (o *sinkOpener) openKafka(planned planner.Sink, to *topology.Connection, layout *connectors.Layout) connectors.Sink {
	declared, view := planned.Declared, planned.View
	written := declared.Topic
	if written.Value == "" {
		written = topology.Text{Value: planned.Name, Pos: declared.Name.Pos}
	}
	topic, free := o.reserve(planned, "topic", strings.Join(slices.Sorted(slices.Values(to.Brokers)), ","), written)
	key, found := o.columns(view, declared.KeyColumns)
	if !free || !found {
		return nil
	}
	for _, table := range to.Tables {
		// A report's reader has the table's name, and its own after that.
		reads := func(source string) bool { return strings.HasPrefix(source+":", planner.SourceName(table)+":") }
		if table.Topic == topic && slices.ContainsFunc(view.Sources, reads) {
			o.problems.Add(written.Pos, "the sink would write to the topic that it reads, and so never end; give it another")
			return nil
		}
	}
	config := kafkasink.Config{
		Cluster: clusterOf(to), Topic: topic, Format: kafka.Format(declared.Format), Partitions: declared.Partitions, Commit: declared.Commit,
		Memory: o.share,
	}
	if o.resources.Dir != "" {
		config.Dir = o.folder(planned)
	}
	switch {
	case view.Append && key == nil:
		config.AppendKey = view.Key
	case view.Append:
		config.AppendKey = key
	case key != nil && !view.Unique(key):
		o.problems.Add(declared.KeyColumns[0].Pos, "two rows of %s could get the same key; %s", view.Name, keyRemedy(view, "", ", ", ""))
		return nil
	case key != nil:
		layout.Key, layout.Single = key, false
	}
	sink, err := kafkasink.Open(config, *layout)
	switch {
	case err == nil:
		return sink
	case errors.As(err, new(*connectors.SetupError)):
		o.problems.Add(to.Name.Pos, "%v", err)
	default:
		o.problems.Add(declared.Name.Pos, "sink %s: %v", planned.Name, err)
	}
	return nil
}

// redisKey is a sink's key template, with its table's name filled in.
func redisKey(planned planner.Sink) topology.Text {
	key := planned.Declared.Key
	if planned.Table != "" && strings.Contains(key.Value, tablePlaceholder) {
		literal := strings.NewReplacer("{", "{{", "}", "}}").Replace(planned.Table)
		key = topology.Text{Value: strings.ReplaceAll(key.Value, tablePlaceholder, literal), Pos: key.Pos}
	}
	return key
}

func (o *sinkOpener) openRedis(planned planner.Sink, to *topology.Connection, layout *connectors.Layout) connectors.Sink {
	key, view := redisKey(planned), planned.View
	template, err := redis.ParseTemplate(key.Value)
	if err != nil {
		addRedisProblem(o.problems, to, key, err)
		return nil
	}
	var names []topology.Text
	for _, placeholder := range template.Columns() {
		names = append(names, topology.Text{Value: placeholder.Name, Pos: key.At(placeholder.Offset)})
	}
	var found bool
	if layout.Key, found = o.columns(view, names); !found {
		return nil
	}
	if !view.Unique(layout.Key) {
		o.problems.Add(key.Pos, "two rows of %s could get the same key; %s", view.Name, keyRemedy(view, "{", "}:{", "}"))
		return nil
	}
	// With a placeholder, the one row can move from key to key like any other.
	layout.Single = layout.Single && len(layout.Key) == 0
	sink, err := redis.Open(redis.Config{URL: string(to.URL), Key: template, Format: planned.Declared.Format, TTL: planned.Declared.TTL}, *layout)
	if err != nil {
		addRedisProblem(o.problems, to, key, err)
		return nil
	}
	for name, other := range o.caches {
		if sink.Overlaps(other) {
			o.problems.Add(key.Pos, "sinks %s and %s could write the same keys; give each its own prefix", name, planned.Name)
		}
	}
	o.caches[planned.Name] = sink
	return sink
}

// columns finds a view's columns by name, and reports those that it lacks.
func (o *sinkOpener) columns(view *planner.View, names []topology.Text) (columns []int, ok bool) {
	known := make([]string, len(view.Columns))
	for i, column := range view.Columns {
		known[i] = column.Name
	}
	for _, name := range names {
		column := slices.IndexFunc(known, func(known string) bool { return strings.EqualFold(known, name.Value) })
		if column < 0 {
			o.problems.Add(name.Pos, "%s has no column %q%s", view.Name, name.Value, topology.Suggest(name.Value, known))
		}
		columns = append(columns, column)
	}
	return columns, !slices.Contains(columns, -1)
}

// keyRemedy spells the view's own key as a sink would, with text before, between and after its columns.
func keyRemedy(view *planner.View, before, between, after string) string {
	if len(view.Key) > 0 {
		var names []string
		for _, column := range view.Key {
			names = append(names, view.Columns[column].Name)
		}
		return "it is unique by " + before + strings.Join(names, between) + after + ", so put that in the key"
	}
	missing, keyless := view.KeyHint()
	if len(missing) > 0 {
		return fmt.Sprintf("select %s as well, and put the view's key columns in the key", strings.Join(missing, " and "))
	}
	if view.Append {
		return "it holds a stream's events, so group them, or give the table `metadata` columns for its partition and offset and put both in the key"
	}
	return fmt.Sprintf("table %s has no primary key, so add one, or send the view to Iceberg, which can hold repeated rows", keyless)
}

// keylessRemedy says how a view could get a key of its own.
func keylessRemedy(view *planner.View) string {
	switch missing, _ := view.KeyHint(); {
	case len(missing) > 0:
		return "select " + strings.Join(missing, " and ") + " as well"
	case view.Append:
		return "it holds a stream's events, so group them, or give the table `metadata` columns for its partition and offset and select both"
	}
	return keyRemedy(view, "", "", "")
}
