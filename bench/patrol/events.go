package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// event is something that a user, a worker or another engine does, some time before the patrol.
type event struct {
	ago time.Duration
	do  func(context.Context, *rig) error
}

// When the catalog is new, things happen in this order.
const (
	applyAt = history - (1+iota)*time.Hour
	listAt
	describeAt
)

func (w *world) at(ago time.Duration, do func(context.Context, *rig) error) {
	w.events = append(w.events, event{ago, do})
}

func (w *world) annotate(t *table, annotation client.Annotation) *table {
	w.at(describeAt, func(ctx context.Context, r *rig) error { return errOf(r.Annotate(ctx, t.name(), annotation)) })
	return t
}

func (w *world) tag(t *table, column, tag string) *table {
	return w.annotate(t, client.Annotation{Column: column, Tags: &[]string{tag}})
}

// load reads a table at the Iceberg endpoint.
func (w *world) load(t *table, ago time.Duration) *table {
	w.at(ago, func(ctx context.Context, r *rig) error { return r.load(ctx, t) })
	return t
}

// job has another engine tell of its lineage.
func (w *world) job(what string, from *table, to ...*table) {
	event := map[string]any{"eventType": "COMPLETE", "job": map[string]string{"namespace": "spark", "name": w.nameFor(what)}}
	for side, tables := range map[string][]*table{"inputs": {from}, "outputs": to} {
		var places []map[string]string
		for _, t := range tables {
			places = append(places, map[string]string{"namespace": t.Location.Namespace, "name": t.Location.Name})
		}
		event[side] = places
	}
	w.at(describeAt, func(ctx context.Context, r *rig) error { return r.SendLineage(ctx, encode(event)) })
}

// encode is for values that cannot fail to be.
func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

func errOf[T any](_ T, err error) error { return err }

// pipeline is a topology with one view. Its file is made when it is applied, so until then all of it may be changed.
type pipeline struct {
	team
	name, owner, view string
	source            *table
	sinks             []*table
	shards            int
	// key is the column that its keys in Redis are made of.
	key string
}

// draft is one that has no view or sink yet, and is applied some time ago.
func (t team) draft(what string, ago time.Duration) *pipeline {
	p := &pipeline{team: t, name: t.nameFor(what), owner: t.name, key: "id"}
	t.topologies++
	t.at(ago, func(ctx context.Context, r *rig) error { return r.apply(ctx, p.text(p.sinks)) })
	return p
}

// unread copies a table of its own, and has no sink yet.
func (t team) unread(what string) *pipeline {
	p := t.draft(what, applyAt)
	p.source = t.add(t.db, t.nameFor("source of "+what))
	p.view = "SELECT id, total FROM " + p.source.name()
	return p
}

// topology copies a table of its own to keys that are read.
func (t team) topology(what string) *pipeline {
	p := t.unread(what)
	t.read(p.sink(cache), day)
	return p
}

func (p *pipeline) sink(connection string) *table {
	t := p.stored(connection, p.nameFor("sink of "+strings.SplitN(p.name, "_", 2)[1]))
	t.Fields, t.Key, t.Storage.Writer = nil, nil, p.name+"/"+t.Table
	p.sinks = append(p.sinks, t)
	return t
}

func (p *pipeline) text(sinks []*table) string {
	text := fmt.Sprintf("version: 1\nname: %s\n%sviews:\n  v: %s\nsinks:\n", p.name, ownerLine(p.owner), p.view)
	for _, t := range sinks {
		var where string
		switch t.Connection {
		case cache, sessions:
			where = fmt.Sprintf(`key: "%s:{%s}"`, t.Table, p.key)
		case p.bus:
			where = "topic: " + t.Table
		default:
			where = "table: n." + t.Table
		}
		text += fmt.Sprintf("  %s: {from: v, to: %s, %s}\n", t.Table, t.Connection, where)
	}
	if p.shards > 0 {
		text += fmt.Sprintf("shards: %d\n", p.shards)
	}
	return text
}

func (p *pipeline) wants(rule, result string) *pipeline {
	p.want[verdict{rule, client.KindTopology, p.name}] = result
	return p
}

// beat names a heartbeat: when it is sent, and by which start of which worker.
type beat struct {
	ago, started time.Duration
	worker       string
}

// A worker may be silent for four of its periods, so a heartbeat each step is an unbroken run.
const (
	beatSeconds = 300
	step        = 4 * beatSeconds * time.Second
)

var up = status.Condition{State: status.Live}

func live(topology string) status.Report {
	return status.Report{
		Topology: topology, State: status.Live, StateBytes: 1 << 20,
		Sources: []status.Source{{Name: "db", Condition: up, ChangesPerSecond: 40}},
		Sinks:   []status.Sink{{Name: "out", Condition: up, FreshnessSeconds: 10, LagSeconds: 0.2, RecordsPerSecond: 40}},
	}
}

func (p *pipeline) send(in beat, report status.Report, left bool) {
	p.pulses[in] = append(p.pulses[in], client.Pulse{Report: encode(report), Left: left})
}

// reports has its team's worker report it at some times. A change makes a report differ from a healthy one.
func (p *pipeline) reports(change func(ago time.Duration, r *status.Report), times ...time.Duration) *pipeline {
	for _, ago := range times {
		report := live(p.name)
		change(ago, &report)
		p.send(beat{ago, history, p.team.name}, report, false)
	}
	return p
}

func (p *pipeline) running() *pipeline {
	return p.reports(func(time.Duration, *status.Report) {}, since(step)...)
}

// since lists the times from some time ago to the patrol, a step apart.
func since(ago time.Duration) (times []time.Duration) {
	for ; ago >= 0; ago -= step {
		times = append(times, ago)
	}
	return times
}
