package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"vitess.io/vitess/go/sqlescape"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/internal/plan"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
	"millrace/workers/shadow"
)

// dataset is one as it is compared.
type dataset struct {
	reconcile.Side
	// shadow is set where the rows are computed, as a topic's are.
	shadow shadow.View
	// known is what a catalog would call it, and notes tell how it is read.
	known string
	notes []string
	// place has the server and the stored name of a table, or of each of its shards.
	place string
}

const (
	// writersPatience bounds one wait for the topologies that write a dataset, and settling is the wait where none does.
	writersPatience = time.Minute
	settling        = time.Second
)

func (c *comparer) compareDatasets(ctx context.Context, made *client.Comparison) error {
	if len(c.Skip) > 0 {
		return Mistake(errors.New("--skip is for the sinks of two topologies; leave a dataset's columns out with --ignore"))
	}
	a, err := c.openDataset(ctx, c.A)
	if err != nil {
		return err
	}
	b, err := c.openDataset(ctx, c.B)
	if err != nil {
		return err
	}
	if err := checkIgnored("column", c.Ignore, columnNames(a.Side, b.Side)); err != nil {
		return err
	}
	if a.place != "" && a.place == b.place {
		made.Notes = []string{"both names stand for one table, so it was compared with itself"}
	}
	// A table has no zone of its own.
	a.Zone, b.Zone = cmp.Or(a.Zone, b.Zone), cmp.Or(b.Zone, a.Zone)
	advance := func(ctx context.Context) error {
		if a.shadow.Shadow == nil && b.shadow.Shadow == nil {
			return nil
		}
		return c.group.Advance(ctx)
	}
	if err := advance(ctx); err != nil {
		return err
	}
	result, err := reconcile.Compare(ctx, reconcile.Comparison{
		A: a.Side, B: b.Side, Key: c.Key, Ignore: c.Ignore,
		Level: func() bool {
			return a.shadow.Shadow != nil && b.shadow.Shadow != nil && shadow.Level(a.shadow, b.shadow)
		},
		CatchUp: func(ctx context.Context) error {
			c.awaitWriters(ctx, a.known, b.known)
			return advance(ctx)
		},
	}, c.store.Scratch())
	for _, d := range []dataset{a, b} {
		if made.Notes = append(made.Notes, d.notes...); err == nil && d.shadow.Shadow != nil {
			notes, rejected := d.shadow.Omissions()
			if made.Notes = append(made.Notes, notes...); rejected > 0 && result.Verdict == client.Match {
				result.Verdict = client.Undecided
			}
		}
	}
	made.Results = []client.Compared{result}
	return err
}

// awaitWriters has the topologies upstream of some datasets catch up, the furthest first. One that cannot changes no verdict.
func (c *comparer) awaitWriters(ctx context.Context, datasets ...string) {
	ctx, cancel := context.WithTimeout(ctx, writersPatience)
	defer cancel()
	waited := false
	for _, name := range datasets {
		lineage, _ := c.Names.Lineage(ctx, name, client.LineageQuery{Direction: client.Upstream})
		slices.SortStableFunc(lineage.Datasets, func(a, b client.LineageNode) int { return a.Distance - b.Distance })
		asked := map[string]bool{}
		for _, node := range lineage.Datasets {
			for _, edge := range lineage.Edges {
				if job := edge.Job; edge.To.Dataset == node.Name && job.Namespace == "" && !asked[job.Name] {
					asked[job.Name], waited = true, c.Names.Wait(ctx, job.Name) == nil || waited
				}
			}
		}
	}
	if !waited {
		select {
		case <-time.After(settling):
		case <-ctx.Done():
		}
	}
}

// openDataset takes CONNECTION.TABLE, or a topology and then a slash and one of its sinks.
func (c *comparer) openDataset(ctx context.Context, name string) (dataset, error) {
	if at := strings.LastIndex(name, "/"); at >= 0 {
		return c.openSink(ctx, name, name[:at], func(_ *Job, sink planner.Sink) bool { return sink.Name == name[at+1:] })
	}
	query := func(sql string) (*Job, error) {
		options := QueryOptions{File: c.File, SQL: sql, Catalog: c.Names}
		source, err := options.source(ctx)
		if err == nil {
			err = checkSet(source)
		}
		if err != nil {
			return nil, err
		}
		return prepareQuery(ctx, QueryOptions{File: c.File, SQL: sql, Catalog: c.Names})
	}
	d, err := c.openTable(ctx, name, name, query)
	if !errors.As(err, new(topology.Problems)) || errors.As(err, new(UnsetError)) {
		return d, err
	}
	// What no query can read may be a sink's.
	written := func(job *Job, sink planner.Sink) bool { return knownAs(job, sink) == name }
	if c.File != "" {
		if d, err := c.openSink(ctx, name, c.File, written); err == nil {
			return d, nil
		}
	}
	lineage, _ := c.Names.Lineage(ctx, name, client.LineageQuery{Direction: client.Upstream, Depth: 1})
	if at := slices.IndexFunc(lineage.Edges, func(e client.Edge) bool {
		return e.Job.Namespace == "" && strings.HasPrefix(e.Job.Part, client.SinkNode+":")
	}); at >= 0 {
		job := lineage.Edges[at].Job
		return c.openSink(ctx, name, job.Name, func(_ *Job, sink planner.Sink) bool { return nodeID(client.SinkNode, sink.Name) == job.Part })
	}
	var problems topology.Problems
	if errors.As(err, &problems); problems[0].Pos.File == queryName {
		err = Mistake(fmt.Errorf("%s cannot be read: %s; what a sink keeps in Redis or Elasticsearch is named TOPOLOGY/SINK", name, problems[0].Message))
	}
	return d, err
}

func knownAs(job *Job, sink planner.Sink) string {
	to := job.Topology.Connection(sink.Declared.To.Value)
	return to.Name.Value + "." + locate(to, sinkTarget(to, sink)).Table
}

// openTable reads a table from its server. A topic, or a table in shards, is run into a shadow.
func (c *comparer) openTable(ctx context.Context, label, name string, query func(sql string) (*Job, error)) (d dataset, _ error) {
	parts := strings.Split(name, ".")
	d.known = name
	from := " FROM " + strings.Join(sqlescape.EscapeIDs(parts), ".")
	job, err := query("SELECT 1" + from)
	if err != nil {
		return d, err
	}
	c.jobs = append(c.jobs, job)
	table := job.Planned.Plan.Tables[0]
	for _, part := range job.Planned.Plan.Tables {
		d.place += fmt.Sprintln(job.logs()[part.Source], part.Schema.Database, part.Schema.Name)
	}
	if lake, isLake := job.sources[table.Source].(*iceberg.Source); isLake {
		d.Side = lakeSide(label, lake)
	} else if job.isPlain() {
		d.Side = tableSide(label, table.Schema, func(ctx context.Context, read connectors.TableRead, yield func([]byte, int64) error) error {
			return job.readTable(ctx, &plan.Table{Source: table.Source, Schema: table.Schema, Columns: read.Columns}, yield)
		})
	} else {
		if job, err = query("SELECT *" + from); err != nil {
			return d, err
		}
		c.jobs = append(c.jobs, job)
		view := job.Planned.Sinks[0].View
		sink := pipeline.Sink{Name: queryName, View: view.View, Target: reconcile.Target{Layout: connectors.Layout{Columns: view.Columns}}}
		running, err := c.addShadow(ctx, label, job, []pipeline.Sink{sink}, false)
		if err != nil {
			return d, err
		}
		d.Side, d.shadow = rowsSide(label, view.Columns, view.Key, running.Sinks[queryName].Rows), shadow.View{Shadow: running, View: view.View}
	}
	if job.Topology.Zone != time.UTC {
		d.Zone = job.Topology.Zone
	}
	return d, nil
}

// openSink reads what the first wanted sink of a topology holds, and takes no part in its writing.
func (c *comparer) openSink(ctx context.Context, label, holder string, wanted func(*Job, planner.Sink) bool) (d dataset, _ error) {
	v, err := c.versionOf(ctx, holder)
	if err == nil {
		// With no file, there is no secret to be had.
		from, _ := topology.ReadSource(c.File)
		err = v.restore(from)
	}
	if err != nil {
		return d, err
	}
	job, err := c.prepareTraceless(ctx, v)
	if err != nil {
		return d, err
	}
	at := slices.IndexFunc(job.Planned.Sinks, func(sink planner.Sink) bool { return wanted(job, sink) })
	if at < 0 {
		var names []string
		for _, sink := range job.Sinks {
			names = append(names, holder+"/"+sink.Name)
		}
		return d, Mistake(fmt.Errorf("there is no sink %q%s", label, topology.Suggest(label, names)))
	}
	planned, target := job.Planned.Sinks[at], job.Sinks[at].Target
	to := job.Topology.Connection(planned.Declared.To.Value)
	if to.Type == topology.Iceberg {
		d, err = c.openTable(ctx, label, knownAs(job, planned), func(sql string) (*Job, error) { return planQuery(ctx, job.Topology, sql, false) })
		if d.Zone = job.Topology.Zone; len(d.Key) == 0 {
			d.Key = rowsSide(label, target.Layout.Columns, target.Layout.Key, nil).Key
		}
		return d, err
	}
	isText := to.Type == topology.HBase || planned.Declared.Format == "hash"
	d.Side, d.known = target.Held(label, reconcile.Spelling{Base64: !isText, SixDigits: to.Type == topology.Redis}, c.store), knownAs(job, planned)
	if planned.Declared.TTL > 0 {
		d.notes = []string{"rows leave " + label + " after its ttl of " + planned.Declared.TTL.String()}
	}
	return d, nil
}
