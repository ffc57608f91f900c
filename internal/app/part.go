package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
	"millrace/connectors/exchange"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/journal"
	"millrace/internal/row"
	"millrace/internal/status"
	"millrace/topology/planner"
	"millrace/workers/pipeline"
	"millrace/workers/reconcile"
)

// part is what a job does as one task of a sharded topology.
type part struct {
	planner.Part
	division *planner.Division
	// A shard has senders, and the main task the names of sources.
	senders   []pipeline.Sink
	receivers []string
	topics    map[string]bool
}

// Division shares the job's work out between the topology's shards. It is nil if there is only one.
func (j *Job) Division() *planner.Division {
	if j.Topology.Placement.Shards < 2 {
		return nil
	}
	var outputs []planner.Output
	for _, sink := range j.Sinks {
		shareable, ok := sink.Sink.(connectors.Shareable)
		outputs = append(outputs, planner.Output{
			Sink: sink.Name, View: j.viewOf(sink.Name), Key: sink.Layout.Key, Keyed: sink.Layout.Keyed(), Shared: ok && shareable.CanShare(),
		})
	}
	for _, report := range j.Planned.Reports {
		for _, part := range report.Parts {
			outputs = append(outputs, planner.Output{Sink: partName(report.View.Name, part.View), View: part})
		}
	}
	return j.Planned.Divide(outputs, j.Topology.Placement.Shards)
}

// viewOf returns a sink's view in the whole plan.
func (j *Job) viewOf(sink string) *planner.View {
	return j.Planned.Sinks[slices.IndexFunc(j.Planned.Sinks, func(planned planner.Sink) bool { return planned.Name == sink })].View
}

// takePart narrows the job to its task's work.
func (j *Job) takePart() (err error) {
	if j.plan = j.Planned.Plan; j.resources.task == "" {
		return nil
	}
	if j.division = j.Division(); j.division == nil {
		return nil
	}
	shards := j.Topology.Placement.Shards
	shard := slices.Index(status.TasksOf(shards), j.resources.task)
	if shard == shards {
		j.Part = j.division.Main()
	} else {
		j.Part = j.division.Shard(shard)
	}
	j.plan, j.topics = j.Plan, map[string]bool{}
	for _, table := range j.plan.Tables {
		if table.Split != nil && table.Split.Key == nil {
			j.sources[table.Source].(*kafka.Source).Deal(shard, shards)
		}
	}
	all := map[string]pipeline.Sink{}
	var own []pipeline.Sink
	for _, sink := range j.Sinks {
		way, writes := j.Part.Sinks[sink.Name]
		if way.Split != nil || slices.ContainsFunc(j.Exchanges, func(x planner.Exchange) bool { return slices.Contains(x.Sinks, sink.Name) }) {
			sink.MaxDelete = limitOfOne(sink.MaxDelete, shards, way.Split == nil)
		}
		all[sink.Name] = sink
		if sink.View = way.View; !writes {
			err = errors.Join(err, sink.Sink.Close())
			continue
		}
		if own = append(own, sink); way.Split != nil {
			sink.Sink.(connectors.Shareable).Share(connectors.Share{Index: shard, Count: shards, Column: way.Split.Field, Owner: way.Split.Owner})
		}
	}
	j.Sinks = own
	for _, x := range j.Exchanges {
		err = errors.Join(err, j.openExchange(x, shard, all))
	}
	return err
}

// limitOfOne is a shard's part of a sink's max_delete, since each shard's deletes come by themselves. With amongAll,
// they are set against the rows of all shards.
func limitOfOne(limit *reconcile.DeleteLimit, shards int, amongAll bool) *reconcile.DeleteLimit {
	if limit == nil || limit.Share >= 1 {
		return nil
	}
	part := reconcile.DeleteLimit{Rows: limit.Rows / int64(shards), Share: limit.Share}
	if amongAll {
		part.Share /= float64(shards)
	}
	return &part
}

func (j *Job) openExchange(x planner.Exchange, shard int, sinks map[string]pipeline.Sink) error {
	crew, shards := j.resources.crew, j.Topology.Placement.Shards
	config := journal.Config{Cluster: crew.Kafka, Topic: crew.exchangePrefix(j.Topology.Name) + x.ID, Partitions: shards}
	j.topics[config.Topic] = true
	for config.Partition = range shards {
		if x.View != nil && config.Partition != shard {
			continue
		}
		log, err := journal.Open(config)
		if err != nil {
			return err
		}
		if x.View == nil {
			name := x.Source(config.Partition)
			j.sources[name], j.receivers = exchange.NewSource(log), append(j.receivers, name)
			continue
		}
		sender := pipeline.Sink{Name: x.Name, View: x.View, Exchange: true, Freshness: sinks[x.Sinks[0]].Freshness}
		for _, name := range x.Sinks {
			sender.Freshness = min(sender.Freshness, sinks[name].Freshness)
			// Past it the sender gives all its rows again, which the main task knows for a new copy.
			if limit := sinks[name].MaxDelete; limit != nil && (sender.MaxDelete == nil || limit.Rows < sender.MaxDelete.Rows) {
				sender.MaxDelete = limit
			}
		}
		sender.Target = reconcile.Target{Sink: exchange.NewSink(log), Layout: connectors.Layout{Columns: x.View.Columns, Comparable: true}}
		j.senders = append(j.senders, sender)
	}
	return nil
}

// feeding widens a choice of sinks by the exchanges that lead to them.
func (j *Job) feeding(wanted func(sink string) bool) func(sink string) bool {
	return func(sink string) bool {
		if at := slices.IndexFunc(j.Exchanges, func(x planner.Exchange) bool { return x.Name == sink }); at >= 0 {
			return slices.ContainsFunc(j.Exchanges[at].Sinks, wanted)
		}
		return wanted(sink)
	}
}

// comparable narrows the two sides of a sink's comparison to the rows that it is to hold here and now.
func (j *Job) comparable(sink string, target reconcile.Target, rows reconcile.Rows) (reconcile.Target, reconcile.Rows) {
	split := j.Part.Sinks[sink].Split
	if split == nil {
		return withoutExpired(target, rows)
	}
	owns, fields := split.Owner(), make([][]byte, split.Field+1)
	return target, func(yield func([]byte, int64) error) error {
		return rows(func(packed []byte, weight int64) error {
			if row.Split(fields, packed); !owns(fields[split.Field]) {
				return nil
			}
			return yield(packed, weight)
		})
	}
}

// unread returns the databases and the Iceberg tables that only the topology's other tasks read.
func (j *Job) unread() (databases []connectors.Source) {
	for name, source := range j.sources {
		if connectors.CanRecopy(source) && len(pipeline.Reads(j.plan, name)) == 0 && len(pipeline.Reads(j.Planned.Plan, name)) > 0 {
			databases = append(databases, source)
		}
	}
	return databases
}

// watchTables follows their DDL until ctx ends, since that may change this task's part too.
func (r *Runner) watchTables(ctx context.Context, s *slot) {
	var watchers sync.WaitGroup
	for _, database := range s.job.unread() {
		watchers.Go(func() {
			for ctx.Err() == nil {
				// The tasks that read it report its errors.
				_ = connectors.Contained(func() error {
					return database.Read(ctx, connectors.ReadRequest{
						Emit:    func(*connectors.Batch) error { return ctx.Err() },
						Trouble: func(error) {},
						Altered: func(ctx context.Context) error { return r.review(ctx, s, s.job) },
					})
				})
				select {
				case <-time.After(ddlGrace):
				case <-ctx.Done():
				}
			}
		})
	}
	watchers.Wait()
}

// readersOf differs between two divisions unless what has been computed from a stream stays where it is.
func (j *Job) readersOf(source string) string {
	for _, table := range j.Planned.Plan.Tables {
		if table.Source == source && j.division != nil && j.division.InShards(table) {
			return fmt.Sprint(j.Topology.Placement.Shards, " shards, ", j.division.Readers(table))
		}
	}
	return status.MainTask
}
