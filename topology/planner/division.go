package planner

import (
	"fmt"
	"slices"

	"millrace/internal/plan"
	"millrace/internal/row"
)

// Output is what a division must know of a sink.
type Output struct {
	Sink string
	View *View
	// Keyed says that the sink holds one row under each value of Key.
	Key   []int
	Keyed bool
	// Shared says that each shard can write its own keys there.
	Shared bool
}

// Division shares a plan's work out between some shards and the main task. Shards compute all that adds up, and
// send it through exchanges to the main task, which computes the rest. Any choice of splits thus gives right rows.
type Division struct {
	*spreading
	whole   *plan.Plan
	shards  int
	outputs []Output
	// ways has an entry for each output.
	ways      []way
	exchanges []*exchange
	// cuts has the exchange that takes the place of a join in the main task.
	cuts map[*plan.Join]*exchange
	// named counts them by view.
	named map[string]int
	// pinned holds what a view that forgets is computed from, which no exchange could give again, and what a report is, which
	// must know how far its sources have come.
	pinned map[*store]bool
	// readers has the tables of a shard and of the main task, once they are asked for.
	readers []map[*plan.Table]*plan.Table
}

// way is how an output is served.
type way struct {
	// shared says that shards write it, each the rows that have its hash in column.
	shared bool
	column int
	// unsteady says that two of its rows may have one key while shards are at different positions.
	unsteady  bool
	exchanges []*exchange
}

// exchange carries a join's rows, or if partial each shard's share of an operator that the join feeds.
type exchange struct {
	name string
	join *laidJoin
	// It stands for a view, or else for a feed into a store.
	view    *plan.View
	into    *store
	partial bool
}

func newDivision(whole *plan.Plan, outputs []Output, shards int, chosen splits) *Division {
	d := &Division{spreading: newSpreading(chosen), whole: whole, shards: shards, outputs: outputs, cuts: map[*plan.Join]*exchange{}, named: map[string]int{}, pinned: map[*store]bool{}}
	for _, o := range outputs {
		if o.View.Forgets || o.View.Kept {
			o.View.laid.eachStore(d.pinned, func(*store) {})
		}
	}
	for _, o := range outputs {
		d.ways = append(d.ways, d.serve(o))
	}
	return d
}

// eachStore visits what the join reads at any depth, but for those seen.
func (j *laidJoin) eachStore(seen map[*store]bool, visit func(*store)) {
	for _, in := range j.inputs {
		if !seen[in.store] {
			seen[in.store] = true
			visit(in.store)
			for _, feed := range in.feeds {
				feed.eachStore(seen, visit)
			}
		}
	}
}

func (d *Division) serve(o Output) (w way) {
	j := o.View.laid
	rows := d.join(j)
	if rows.manner != divided || o.View.Forgets || o.View.Kept {
		d.descend(j, &w, map[*store]bool{})
		w.unsteady = o.Keyed && len(w.exchanges) > 0
		return w
	}
	owners := slices.DeleteFunc(slices.Clone(rows.by), func(column int) bool { return !slices.Contains(o.Key, column) })
	if at := slices.IndexFunc(owners, func(column int) bool { return readsBack(o.View.Columns[column].Type) }); at >= 0 && o.Shared {
		return way{shared: true, column: owners[at]}
	}
	// To read a table costs the main task no more than to be sent its rows.
	if len(j.inputs) == 1 && j.inputs[0].table != nil {
		return w
	}
	x := d.cut(j, nil, false)
	x.view = o.View.View
	return way{unsteady: o.Keyed && len(owners) == 0, exchanges: []*exchange{x}}
}

// readsBack reports whether a sink's key shows a value of the type exactly.
func readsBack(t row.Type) bool {
	return t.Kind == row.Int || t.Kind == row.Text || t.Kind == row.Bytes
}

// descend finds the highest exchanges below a join that the main task computes.
func (d *Division) descend(j *laidJoin, w *way, seen map[*store]bool) {
	for _, in := range j.inputs {
		if seen[in.store] || d.pinned[in.store] {
			continue
		}
		seen[in.store] = true
		for _, feed := range in.feeds {
			switch apart := d.join(feed).manner == divided; {
			case apart && in.takesShares():
				w.exchanges = append(w.exchanges, d.cut(feed, in.store, true))
			case apart && !feed.forgets && !feed.appendOnly:
				w.exchanges = append(w.exchanges, d.cut(feed, in.store, false))
			default:
				d.descend(feed, w, seen)
			}
		}
	}
}

// takesShares reports whether an operator's result can be made of its results on parts of its rows.
func (s *store) takesShares() bool {
	switch d := s.derived; {
	case s.forgets || s.appendOnly:
		return false
	case d.Aggregate != nil:
		return !slices.ContainsFunc(d.Aggregate.Terms, func(t plan.Term) bool {
			return t.Kind == plan.List || t.Kind == plan.Estimate || t.Kind == plan.FloatSum && !t.Distinct
		})
	default:
		return d.Rank != nil
	}
}

func (d *Division) cut(j *laidJoin, into *store, partial bool) *exchange {
	// Two views may have one join, and so one topic.
	same := func(x *exchange) bool {
		return x.join.id == j.id && x.partial == partial && (!partial || x.into.id == into.id)
	}
	if at := slices.IndexFunc(d.exchanges, same); at >= 0 {
		d.cuts[j.Join] = d.exchanges[at]
	} else if d.cuts[j.Join] == nil {
		name := exchangePrefix + j.Name
		if d.named[j.Name]++; d.named[j.Name] > 1 {
			name += fmt.Sprint("#", d.named[j.Name])
		}
		d.cuts[j.Join] = &exchange{name: name, join: j, into: into, partial: partial}
		d.exchanges = append(d.exchanges, d.cuts[j.Join])
	}
	return d.cuts[j.Join]
}

// exchangePrefix has a character that no sink's name has.
const exchangePrefix = "exchange:"

// Sharding is a division, for people.
type Sharding struct {
	Shards int `json:"shards"`
	// Tables says who reads each, and Sinks how each is served.
	Tables []Allotment `json:"tables"`
	Sinks  []Allotment `json:"sinks"`
}

// Allotment is what becomes of one table or sink.
type Allotment struct {
	Name string `json:"name"`
	How  string `json:"how"`
}

// Describe says what runs where.
func (d *Division) Describe() Sharding {
	described := Sharding{Shards: d.shards}
	for _, table := range d.whole.Tables {
		described.Tables = append(described.Tables, Allotment{table.Schema.Database + "." + table.Schema.Name, d.Readers(table)})
	}
	for i, o := range d.outputs {
		how := "computed and written by the main task"
		switch w := d.ways[i]; {
		case o.View.Kept:
			if line := (Allotment{"report " + o.View.Name, "computed and kept by the main task"}); !slices.Contains(described.Sinks, line) {
				described.Sinks = append(described.Sinks, line)
			}
			continue
		case w.shared:
			how = "written by the shards, each its own " + o.View.Columns[w.column].Name
		case o.View.Forgets:
			how += ", since its view forgets"
		case len(w.exchanges) == 0:
		case w.exchanges[0].into == nil:
			how = "computed by the shards, and written by the main task"
		case slices.ContainsFunc(w.exchanges, func(x *exchange) bool { return !x.partial }):
			how = "grouped and written by the main task, from the shards' rows"
		default:
			how = "merged and written by the main task, from the shards' partial results"
		}
		described.Sinks = append(described.Sinks, Allotment{o.Sink, how})
	}
	return described
}

// InShards reports whether they read a table of the whole plan.
func (d *Division) InShards(table *plan.Table) bool {
	if d.readers == nil {
		d.readers = []map[*plan.Table]*plan.Table{d.buildShard(0).tables, d.buildMain().tables}
	}
	return d.readers[0][table] != nil
}

// Readers says which tasks read it, and how.
func (d *Division) Readers(table *plan.Table) string {
	field, split := d.splits[table]
	how := "copied to every shard"
	switch {
	case !d.InShards(table):
		return "read by the main task"
	case split && field == byPartition:
		how = "split by partition"
	case split:
		how = "split by " + table.Schema.Columns[table.Columns[field]].Name
	}
	if d.readers[1][table] != nil {
		how += ", and read whole by the main task"
	}
	return how
}
