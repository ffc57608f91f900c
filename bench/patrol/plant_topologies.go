package main

import (
	"context"
	"time"

	"millrace/client"
	"millrace/internal/status"
)

// owners plants a verdict on a topology, and the same on the keys that it writes, which are its owner's.
func (t team) owners() {
	gone := t.name + "-gone"
	t.teams = append(t.teams, gone)
	t.person(gone, map[string]any{"departed": t.ago(20 * day)})
	departed := t.person(t.name, map[string]any{"departed": t.ago(day)})
	owned := func(what, owner, result string) {
		p := t.topology(what).running().wants(noOwner, result)
		p.owner = owner
		t.wantOf(noOwner, result, p.sinks[0])
	}
	owned("with no owner", "", found)
	owned("of one who left", departed, found)
	owned("of a team that all left", gone, found)
	owned("of one who will leave", t.person(t.name, map[string]any{"departed": t.ago(-day)}), passes)
	owned("of a team that one left", t.name, passes)
	owned(unsure+"of a stranger", "stranger", unknown)

	given := func(what, owner string) *table {
		return t.annotate(t.read(t.table(what), day), client.Annotation{Owner: &owner})
	}
	t.wantOf(noOwner, found, given("of one who left", departed))
	t.wantOf(noOwner, passes, given("of one who stays", t.person(t.name, nil)), t.read(t.stored(cache, t.nameFor("unowned and in no job")), day))
}

func (t team) personalData() {
	selecting := func(what, columns, where, result string) *pipeline {
		p := t.topology(what).running().wants(leaks, result)
		p.view = "SELECT id, " + columns + " FROM " + t.tag(p.source, "email", client.Personal).name() + where
		return p
	}
	allow := func(sink *table) {
		t.at(describeAt, func(ctx context.Context, r *rig) error {
			return errOf(r.Clear(ctx, client.Clearance{Dataset: sink.name(), Reason: "only its team can read it"}))
		})
	}
	selecting("copying addresses", "email", "", found)
	selecting("disguising addresses", "email + 1 AS code", "", found)
	selecting("filtering by address", "total", " WHERE email > 0", passes)
	selecting("leaving addresses out", "total", "", passes)

	cleared := selecting("with cleared sinks", "email AS contact", "", passes)
	topic := cleared.sink(t.bus)
	topic.Fields, topic.Key, topic.Format = []client.Field{{Name: "id", Type: "bigint"}, {Name: "contact", Type: "bigint"}}, []string{"id"}, "json"
	topic.Storage.Path = ""
	allow(cleared.sinks[0])
	allow(topic)
	downstream := t.draft("downstream of addresses", 62*day).running().wants(leaks, found)
	downstream.view = "SELECT id, contact FROM " + topic.name()
	t.readLate(downstream.sink(cache))

	unplanned := t.draft(unsure+"with a source that is down", applyAt).wants(leaks, unknown).wants(unbounded, unknown)
	unplanned.view, unplanned.sinks = "SELECT id FROM down.orders", []*table{{Shape: client.Shape{Connection: cache, Table: unplanned.name}}}
}

// readLate is for a sink that was not there at the first listing.
func (w *world) readLate(sink *table) { w.read(sink, day).late = true }

func (t team) state() {
	holding := func(p *pipeline, bytes int64, ran time.Duration) *pipeline {
		return p.reports(func(_ time.Duration, r *status.Report) { r.StateBytes = bytes }, ran, step, 0)
	}
	counting := func(what, group string) *pipeline {
		p := t.draft(what, applyAt)
		p.view, p.key = "SELECT "+group+" AS k, COUNT(*) AS n FROM "+t.bus+".clicks GROUP BY k", "k"
		t.read(p.sink(cache), day)
		return p
	}
	holding(counting("grown for a month", "slot"), 5<<30, 30*day).wants(unbounded, found)
	holding(counting("growing since yesterday", "slot"), 1<<20, day).wants(unbounded, found)
	holding(counting("with few keys", "slot % 10"), 4096, 30*day).wants(unbounded, passes)
	holding(counting("with large windows", "TUMBLE(at, '1m')"), 5<<30, 30*day).wants(unbounded, passes)
	holding(t.topology("of a large table"), 500<<30, 30*day).wants(unbounded, passes)
}
