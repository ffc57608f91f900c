// Package flink writes a planned topology as a Flink SQL script. It is handed the schemas, and opens no socket.
//
// Views are translated from their syntax trees, and only constructs that are known to mean the same in Flink
// have a translation. Each value has the type that MySQL gives it, and is cast to Flink's counterpart of that.
package flink

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/topology"
	"millrace/topology/planner"
)

// Input is a topology that has been planned.
type Input struct {
	// Source is read again for its secrets' references, which Topology has expanded.
	Source   topology.Source
	Topology *topology.Topology
	Schemas  map[string]planner.Schema
	Sinks    []planner.Sink
	// RedisConnector names the Flink connector that stands in for Redis, or is empty to have such sinks refused.
	RedisConnector string
}

// defaultCheckpoint is the interval of a job that has no Iceberg sink.
const defaultCheckpoint = 10 * time.Second

type exporter struct {
	Input
	problems topology.Problems

	sources []*source
	views   map[string]*relation
	// catalogs has the name in Flink of each Iceberg connection.
	catalogs map[string]string
	// viewDDL and sinkDDL list each statement after those that it needs.
	viewDDL, sinkDDL, inserts []string

	settings    map[string]string
	checkpoint  time.Duration
	differences map[difference][]string
	variables   map[string]bool
}

// Export returns the script, or all that it refuses. Views that feed no sink are left out.
func Export(in Input) (string, topology.Problems) {
	x := &exporter{
		Input: in, views: map[string]*relation{}, catalogs: map[string]string{},
		differences: map[difference][]string{}, variables: map[string]bool{},
		settings: map[string]string{"pipeline.name": in.Topology.Name, "table.local-time-zone": zoneName(in.Topology.Zone)},
	}
	for _, index := range in.Topology.Indexes {
		x.problems.Add(index.Name.Pos, "the index %s is no view, and Flink has nothing like it; move indexes and policies to a topology of their own", index.Name.Value)
	}
	if len(in.Topology.Policies) > 0 {
		x.differ(policiesStay, "")
	}
	for _, sink := range in.Sinks {
		x.sink(sink)
	}
	var tables []string
	for _, s := range x.sources {
		tables = append(tables, x.declare(s)...)
	}
	if len(x.problems) > 0 {
		return "", x.problems
	}
	job := "EXECUTE STATEMENT SET\nBEGIN\n" + strings.Join(x.inserts, ";\n") + ";\nEND"
	return x.header() + "\n" + strings.Join(slices.Concat(x.set(), tables, x.viewDDL, x.sinkDDL, []string{job}), ";\n\n") + ";\n", nil
}

func (x *exporter) set() (statements []string) {
	if x.checkpoint == 0 {
		x.checkpoint = defaultCheckpoint
	}
	x.settings["execution.checkpointing.interval"] = milliseconds(x.checkpoint)
	for _, name := range slices.Sorted(maps.Keys(x.settings)) {
		statements = append(statements, "SET "+quote(name)+" = "+quote(x.settings[name]))
	}
	return statements
}

func (x *exporter) header() string {
	text := comment("The topology " + x.Topology.Name + ", exported by millrace for Flink 1.20.")
	if len(x.variables) > 0 {
		names := "$" + strings.Join(slices.Sorted(maps.Keys(x.variables)), " $")
		text += "--\n-- Fill in its variables with: envsubst '" + names + "'\n"
	}
	text += "--\n-- Where Flink differs from millrace:\n"
	for _, d := range slices.Sorted(maps.Keys(x.differences)) {
		line := string(d)
		if places := x.differences[d]; len(places) > 0 {
			line += " In: " + strings.Join(places, ", ") + "."
		}
		text += comment("* " + line)
	}
	return text
}

// zoneName spells an offset as Flink needs it.
func zoneName(zone *time.Location) string {
	if name := zone.String(); !strings.ContainsAny(name[:1], "+-") {
		return name
	}
	return "GMT" + zone.String()
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%d ms", d.Milliseconds()) }
