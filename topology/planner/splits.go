package planner

import (
	"maps"
	"slices"

	"millrace/internal/plan"
	"millrace/internal/row"
)

// Every task of a topology must come to the same splits, today and after a restart. So they are chosen by the
// shape of the views alone, and never by the tables' sizes.

// What splitting an input gains, and what the main task's work costs. A table that its join finds by its key, from another
// that is not unique by that, is taken to be small. A topic that is split by a column is still parsed by every shard.
const (
	sideGain, sharedGain, factGain, partitionsGain = 1, 3, 8, 16
	partialCost, unsteadyCost, rowsCost            = 1, 2, 3
)

// Divide chooses how to share the outputs' work out.
func (r *Result) Divide(outputs []Output, shards int) *Division {
	chosen := splits{}
	for _, group := range related(outputs) {
		maps.Copy(chosen, newChoice(r.Plan, group).best())
	}
	return newDivision(r.Plan, outputs, shards, chosen)
}

// related puts together the outputs that share a table, directly or through others.
func related(outputs []Output) (groups [][]Output) {
	groupOf := map[*plan.Table]int{}
	for _, o := range outputs {
		own := len(groups)
		groups = append(groups, []Output{o})
		o.View.laid.eachStore(map[*store]bool{}, func(s *store) {
			if s.table == nil {
				return
			}
			if other, found := groupOf[s.table]; found && other != own {
				groups[own], groups[other] = append(groups[other], groups[own]...), nil
				for table, group := range groupOf {
					if group == other {
						groupOf[table] = own
					}
				}
			}
			groupOf[s.table] = own
		})
	}
	return groups
}

// choice is the search among the splits of some related outputs' tables.
type choice struct {
	whole   *plan.Plan
	outputs []Output
	options []option
	// equals lists for each field those that a join equates with it.
	equals map[option][]option
}

type option struct {
	table *plan.Table
	field int
}

func newChoice(whole *plan.Plan, outputs []Output) *choice {
	c := &choice{whole: whole, outputs: outputs, equals: map[option][]option{}}
	var tables []*plan.Table
	seen := map[*store]bool{}
	for _, o := range outputs {
		c.noteEqualities(o.View.laid)
		o.View.laid.eachStore(seen, func(s *store) {
			if s.table != nil && !s.table.Schema.Remote && !c.relays(s.table) {
				tables = append(tables, s.table)
			}
			for _, feed := range s.feeds {
				c.noteEqualities(feed)
			}
		})
	}
	for _, table := range tables {
		// A shard that saw only some partitions would have a watermark of its own.
		if table.Schema.Stream && table.Schema.Time == "" {
			c.options = append(c.options, option{table, byPartition})
		}
		// Among equals the first wins, and a key's last column is apt to have the most values.
		fields := make([]int, len(table.Columns))
		for i := range fields {
			fields[i] = i
		}
		slices.Reverse(fields[:len(table.Schema.Key)])
		for _, field := range fields {
			if o := (option{table, field}); c.varied(o) && !o.cascades() {
				c.options = append(c.options, o)
			}
		}
	}
	return c
}

func (c *choice) noteEqualities(j *laidJoin) {
	optionAt := func(slot int) option {
		input := j.inputAt(slot)
		return option{j.inputs[input].table, slot - j.Inputs[input].Offset}
	}
	for _, pair := range j.equated() {
		c.equals[optionAt(pair[0])] = append(c.equals[optionAt(pair[0])], optionAt(pair[1]))
	}
}

func (j *laidJoin) equated() [][2]int {
	pairs := alike(j.filters)
	for _, in := range j.inputs {
		pairs = append(pairs, alike(in.on)...)
	}
	return pairs
}

func (j *laidJoin) isSide(input int) bool {
	isKey := func(slot int) bool {
		in := j.Inputs[j.inputAt(slot)]
		return in.Relation.KeyWidth == 1 && slot == in.Offset
	}
	return slices.ContainsFunc(j.equated(), func(pair [2]int) bool { return j.inputAt(pair[0]) == input && isKey(pair[0]) && !isKey(pair[1]) })
}

// relays reports whether a foreign key's action passes through a table, whose rows every shard must then find.
func (c *choice) relays(table *plan.Table) bool {
	return len(table.Schema.Cascades) > 0 && slices.ContainsFunc(c.whole.Tables, func(child *plan.Table) bool { return isParent(table, child) })
}

func isParent(parent, child *plan.Table) bool {
	return parent.Source == child.Source && slices.ContainsFunc(child.Schema.Cascades, func(key row.Cascade) bool {
		return key.ParentDatabase == parent.Schema.Database && key.Parent == parent.Schema.Name
	})
}

// varied reports whether a field is likely to have many more values than there are shards.
func (c *choice) varied(o option) bool {
	const mediumInt = 3
	switch t := o.table.Schema.Columns[o.table.Columns[o.field]].Type; {
	case t.Kind == row.Enum, t.Kind == row.Set, t.Kind == row.Bit, t.Kind == row.Year, t.Kind == row.JSON, t.Kind == row.Geometry:
		return false
	case t.Kind == row.Int:
		return t.Size >= mediumInt
	}
	return o.field < len(o.table.Schema.Key) || len(c.equals[o]) > 0
}

// cascades reports whether a foreign key can change the field, which would move a row to a shard that is not told of it.
func (o option) cascades() bool {
	return slices.ContainsFunc(o.table.Schema.Cascades, func(key row.Cascade) bool {
		return slices.Contains(key.Columns, o.table.Columns[o.field]) && (key.OnUpdate != row.NoAction || key.OnDelete == row.SetNull)
	})
}

// best takes the option that gains most, with those of its equals that add to that, until none gains.
func (c *choice) best() splits {
	chosen, worth := splits{}, 0
	for {
		start := chosen
		for _, first := range c.options {
			if _, taken := start[first.table]; taken {
				continue
			}
			if tried, gain := c.extend(start, first); gain > worth {
				chosen, worth = tried, gain
			}
		}
		if len(chosen) == len(start) {
			return chosen
		}
	}
}

func (c *choice) extend(chosen splits, first option) (splits, int) {
	with := func(o option) (splits, int) {
		more := maps.Clone(chosen)
		more[o.table] = o.field
		return more, newDivision(c.whole, c.outputs, 0, more).worth()
	}
	chosen, worth := with(first)
	for reached, i := []option{first}, 0; i < len(reached); i++ {
		for _, o := range c.equals[reached[i]] {
			if slices.Contains(reached, o) {
				continue
			}
			reached = append(reached, o)
			if _, taken := chosen[o.table]; taken || !slices.Contains(c.options, o) {
				continue
			}
			if tried, gain := with(o); gain > worth {
				chosen, worth = tried, gain
			}
		}
	}
	return chosen, worth
}

func (d *Division) worth() (worth int) {
	seen, counted := map[*store]bool{}, map[*laidJoin]bool{}
	count := func(j *laidJoin) {
		for i, in := range j.inputs {
			switch field, split := d.splits[in.table]; {
			case !split || counted[j]:
			case field == byPartition:
				worth += partitionsGain
			case j.isSide(i):
				worth += sideGain
			default:
				worth += factGain
			}
		}
		counted[j] = true
	}
	inShards := func(j *laidJoin) {
		count(j)
		j.eachStore(seen, func(s *store) {
			for _, feed := range s.feeds {
				count(feed)
			}
		})
	}
	for i, w := range d.ways {
		if w.shared {
			inShards(d.outputs[i].View.laid)
			worth += sharedGain
		} else if w.unsteady && w.exchanges[0].into == nil {
			worth -= unsteadyCost
		}
	}
	for _, x := range d.exchanges {
		if inShards(x.join); x.partial {
			worth -= partialCost
		} else {
			worth -= rowsCost
		}
	}
	return worth
}
