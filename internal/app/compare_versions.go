package app

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"millrace/catalog/trials"
	"millrace/client"
	"millrace/internal/row"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
	"millrace/workers/shadow"
)

// trial is a version as it is compared.
type trial struct {
	version
	job    *Job
	shadow *shadow.Shadow
}

func (c *comparer) openTrials(ctx context.Context) (a, b *trial, err error) {
	a, b = &trial{}, &trial{}
	if a.version, err = c.versionOf(ctx, c.A); err != nil {
		return nil, nil, err
	}
	if c.Draft != nil {
		b.version = version{Source: *c.Draft, label: c.B}
	} else if b.version, err = c.versionOf(ctx, c.B); err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(a.restore(b.Source), b.restore(a.Source)); err != nil {
		return nil, nil, err
	}
	if b.job, err = c.prepareTraceless(ctx, b.version); err != nil {
		return nil, nil, err
	}
	a.job, err = c.prepareTraceless(ctx, a.version)
	return a, b, err
}

func (c *comparer) compareVersions(ctx context.Context, made *client.Comparison) error {
	a, b, err := c.openTrials(ctx)
	if err != nil {
		return err
	}
	made.A, made.B, made.Topology, made.Version = a.label, b.label, a.job.Topology.Name, a.number
	if c.isFile(c.B) {
		// Its aliases may have been resolved since it was read.
		written, _ := topology.ReadSource(c.B)
		made.Digest = trials.Digest(string(written.Content))
	}
	shared, err := c.choose(a, b, made)
	if err != nil || len(shared) == 0 {
		return err
	}
	for _, t := range []*trial{a, b} {
		sinks := slices.DeleteFunc(slices.Clone(t.job.Sinks), func(s pipeline.Sink) bool { return !slices.Contains(shared, s.Name) })
		if t.shadow, err = c.addShadow(ctx, t.label, t.job, sinks, t == b); err != nil {
			return err
		}
	}
	if err := c.group.Advance(ctx); err != nil {
		return err
	}
	for _, name := range shared {
		result, err := c.compareSink(ctx, name, a, b)
		if made.Results = append(made.Results, result); err != nil {
			return within("sink "+name, err)
		}
	}
	for _, t := range []*trial{a, b} {
		notes, _ := t.shadow.Omissions()
		made.Notes = append(made.Notes, slices.DeleteFunc(notes, func(note string) bool { return slices.Contains(made.Notes, note) })...)
	}
	slices.SortStableFunc(made.Results, func(x, y client.Compared) int { return strings.Compare(x.Sink, y.Sink) })
	return nil
}

// choose returns the sinks that both versions have, and gives a result for all else that has changed.
func (c *comparer) choose(a, b *trial, made *client.Comparison) (shared []string, _ error) {
	var parts, columns []string
	skipped := func(name string) bool {
		glob, _, _ := strings.Cut(name, ".")
		parts = append(parts, name, glob)
		return slices.ContainsFunc(c.Skip, func(skip string) bool { return pipeline.Covers(strings.ToLower(skip), strings.ToLower(name)) })
	}
	for _, t := range []*trial{a, b} {
		for _, sink := range t.job.Sinks {
			for _, column := range sink.Layout.Columns {
				columns = append(columns, column.Name, sink.Name+"."+column.Name)
			}
			switch inA, inB := a.has(sink.Name), b.has(sink.Name); {
			case skipped(sink.Name):
			case inA && inB && t == a:
				shared = append(shared, sink.Name)
			case !inA:
				made.Results = append(made.Results, client.Compared{Sink: sink.Name, Verdict: client.Differs, Notes: []string{"the sink is added"}})
			case !inB:
				made.Results = append(made.Results, client.Compared{Sink: sink.Name, Verdict: client.Differs, Notes: []string{"the sink is dropped"}})
			}
		}
	}
	for _, section := range [][2]string{{"reports", "report"}, {"indexes", "index"}, {"policies", "policy"}} {
		was, is := a.entries(section[0]), b.entries(section[0])
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))))) {
			if !skipped(name) && was[name] != is[name] {
				made.Results = append(made.Results, client.Compared{Sink: name, Verdict: client.Undecided, Notes: []string{"the " + section[1] + ", or what it reads, has changed, and only sinks can be compared"}})
			}
		}
	}
	if len(shared)+len(made.Results) == 0 {
		made.Results = []client.Compared{{Verdict: client.Undecided, Notes: []string{"there is no sink to compare"}}}
	}
	return shared, cmp.Or(checkIgnored("sink", c.Skip, parts), checkIgnored("column", slices.Concat(c.Ignore, c.Key), columns))
}

func (t *trial) has(sink string) bool {
	return slices.ContainsFunc(t.job.Sinks, func(s pipeline.Sink) bool { return s.Name == sink })
}

// entries spells each of a section so that any change shows: for a report, also one in a view that it reads.
func (t *trial) entries(section string) map[string]string {
	doc, _ := topology.ReadDocument(t.File, t.Content) // It has been parsed.
	entries := doc.Entries(section)
	for i := 0; section == "reports" && i < len(t.job.Planned.Reports); i++ {
		report := t.job.Planned.Reports[i]
		for _, part := range report.Parts {
			entries[report.View.Name] += part.ID
		}
	}
	return entries
}

func (t *trial) planned(sink string) planner.Sink {
	return t.job.Planned.Sinks[slices.IndexFunc(t.job.Planned.Sinks, func(s planner.Sink) bool { return s.Name == sink })]
}

func (c *comparer) compareSink(ctx context.Context, name string, a, b *trial) (client.Compared, error) {
	viewA, viewB := shadow.View{Shadow: a.shadow, View: a.planned(name).View.View}, shadow.View{Shadow: b.shadow, View: b.planned(name).View.View}
	comparison := reconcile.Comparison{
		A: c.sinkSide(a, name), B: c.sinkSide(b, name), CatchUp: c.group.Advance, Level: func() bool { return shadow.Level(viewA, viewB) },
	}
	own := func(names []string) (columns []string) {
		for _, column := range names {
			columns = append(columns, strings.TrimPrefix(column, name+"."))
		}
		return columns
	}
	// A key is for the sinks that have all of it.
	if comparison.Ignore = own(c.Ignore); cmp.Or(checkIgnored("", own(c.Key), columnNames(comparison.A)), checkIgnored("", own(c.Key), columnNames(comparison.B))) == nil {
		comparison.Key = own(c.Key)
	}
	result, err := reconcile.Compare(ctx, comparison, c.store.Scratch())
	result.Sink, result.Notes = name, append(result.Notes, changesOf(a, b, name)...)
	if result.Verdict == client.Differs && len(result.Added)+len(result.Dropped) == 0 && shadow.LookedUpApart(viewA, viewB) {
		result.Verdict, result.Notes = client.Undecided, append(result.Notes, "each version looked rows up on a server by itself, so a write in between may be the cause")
	}
	if result.Verdict == client.Match && result.A.Rows == 0 && viewA.Partial() {
		result.Verdict, result.Notes = client.Undecided, append(result.Notes, "the records that its topic still has give no row to compare")
	}
	return result, err
}

// sinkSide is what a sink would hold. Its keep_rows is applied as of the shadows' clock, and its ttl is not.
func (c *comparer) sinkSide(t *trial, name string) reconcile.Side {
	planned, zone := t.planned(name), t.job.Topology.Zone
	to, columns := t.job.Topology.Connection(planned.Declared.To.Value), t.job.Sinks[slices.IndexFunc(t.job.Sinks, func(s pipeline.Sink) bool { return s.Name == name })].Layout.Columns
	key, rows := sinkKey(to, planned), reconcile.Rows(t.shadow.Sinks[name].Rows)
	if len(key) == 0 {
		key = planned.View.Key
	}
	if keep := planned.Declared.Lake; keep.KeepRowsFor > 0 {
		at, all := slices.IndexFunc(columns, func(c row.Column) bool { return strings.EqualFold(c.Name, keep.KeepRowsBy.Value) }), rows
		rows = func(yield func([]byte, int64) error) error {
			oldest, fields := oldestKept(c.group.Now().Add(-keep.KeepRowsFor), columns[at].Type.Kind, zone), make([][]byte, at+1)
			return all(func(packed []byte, weight int64) error {
				if row.Split(fields, packed); fields[at] != nil && row.Civil(row.Int64(fields[at])) < oldest {
					return nil
				}
				return yield(packed, weight)
			})
		}
	}
	side := rowsSide(t.label, columns, key, rows)
	// Only Redis is given a TIMESTAMP as a wall clock.
	if to.Type == topology.Redis {
		side.Zone = zone
	}
	return side
}

func oldestKept(at time.Time, kind row.Kind, zone *time.Location) row.Civil {
	switch year, month, day := at.In(zone).Date(); kind {
	case row.Timestamp:
		return row.CivilOf(at.UTC())
	case row.Date:
		return row.NewCivil(year, int(month), day, 0, 0, 0, 0)
	}
	return row.CivilOf(at.In(zone))
}

// changesOf tells how a sink would store the same rows otherwise.
func changesOf(a, b *trial, name string) (notes []string) {
	facts := func(t *trial) [][2]string {
		sink := t.planned(name)
		to, ttl := t.job.Topology.Connection(sink.Declared.To.Value), "none"
		place := sinkTarget(to, sink)
		if to.Type == topology.Redis {
			place = redisKey(sink).Value
		}
		if sink.Declared.TTL > 0 {
			ttl = sink.Declared.TTL.String()
		}
		all := [][2]string{{"its place", place + " in " + to.Name.Value}, {"its format", cmp.Or(sink.Declared.Format, to.Type)}, {"its ttl", ttl}}
		for _, column := range sink.View.Columns {
			all = append(all, [2]string{"the type of " + column.Name, column.Type.String()})
		}
		return all
	}
	after := facts(b)
	for _, was := range facts(a) {
		if at := slices.IndexFunc(after, func(is [2]string) bool { return is[0] == was[0] }); at >= 0 && after[at] != was {
			notes = append(notes, fmt.Sprintf("%s changes from %s to %s", was[0], was[1], after[at][1]))
		}
	}
	return notes
}
