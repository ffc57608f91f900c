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
	for _, group := range related(slices.DeleteFunc(slices.Clone(outputs), func(o Output) bool { return o.View.Kept })) {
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
	// joined has the fields that a join equates with another. equals lists those, and the ones that a union puts in one column.
	joined map[option]bool
	equals map[option][]option
}

type option struct {
	table *plan.Table
	field int
}

func newChoice(whole *plan.Plan, outputs []Output) *choice {
	c := &choice{whole: whole, outputs: outputs, joined: map[option]bool{}, equals: map[option][]option{}}
	var tables []*plan.Table
	seen := map[*store]bool{}
	for _, o := range outputs {
		c.noteEqualities(o.View.laid)
		o.View.laid.eachStore(seen, func(s *store) {
			if s.table != nil && !s.table.Schema.Remote && !c.relays(s.table) {
				tables = append(tables, s.table)
			}
			for _, feed := range s.feeds {
				if c.noteEqualities(feed); feed != s.feeds[0] {
					c.noteColumnsInCommon(s.feeds[0], feed)
				}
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

func (j *laidJoin) optionAt(slot int) option {
	input := j.inputAt(slot)
	return option{j.inputs[input].table, slot - j.Inputs[input].Offset}
}

func (c *choice) link(a, b option) {
	if a.table != nil && b.table != nil {
		c.equals[a], c.equals[b] = append(c.equals[a], b), append(c.equals[b], a)
	}
}

func (c *choice) noteEqualities(j *laidJoin) {
	for _, pair := range j.equated() {
		c.joined[j.optionAt(pair[0])] = true
		c.link(j.optionAt(pair[0]), j.optionAt(pair[1]))
	}
}

// noteColumnsInCommon is for two parts of a union, such as the tables of a sharded one.
func (c *choice) noteColumnsInCommon(a, b *laidJoin) {
	for i := range a.Select {
		first, bare := a.Select[i].Slot()
		if second, alsoBare := b.Select[i].Slot(); bare && alsoBare {
			c.link(a.optionAt(first), b.optionAt(second))
		}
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
	switch t := o.table.Schema.Columns[o.table.Columns[o.field]].Type; t.Kind {
	case row.Enum, row.Set, row.Bit, row.Year, row.JSON, row.Geometry:
		return false
	case row.Int:
		return t.Size >= mediumInt
	}
	return o.field < len(o.table.Schema.Key) || c.joined[o]
}

// cascades reports whether a foreign key can change the field, which would move a row to a shard that is not told of it.
func (o option) cascades() bool {
	return slices.ContainsFunc(o.table.Schema.Cascades, func(key row.Cascade) bool {
		return slices.Contains(key.Columns, o.table.Columns[o.field]) && (key.OnUpdate != row.NoAction || key.OnDelete == row.SetNull)
	})
}

// fewEquals is the most that are each tried as the first to be split.
const fewEquals = 8

// fewOptions is the most of which each is also tried as a start, since the one that gains most at once may shut better ones out.
const fewOptions = 32

func (c *choice) best() splits {
	chosen, worth := c.complete(splits{}, 0)
	for i := 0; i < len(c.options) && len(c.options) <= fewOptions; i++ {
		if start, gain := c.extend(splits{}, c.options[i:i+1]); gain > 0 {
			if tried, gain := c.complete(start, gain); gain > worth {
				chosen, worth = tried, gain
			}
		}
	}
	return chosen
}

// complete takes the option that gains most, with those of its equals that add to that, until none gains.
func (c *choice) complete(chosen splits, worth int) (splits, int) {
	for {
		start, done := chosen, map[option]bool{}
		for _, first := range c.options {
			if _, taken := start[first.table]; taken || done[first] {
				continue
			}
			equals := c.equalsOf(first)
			for _, o := range equals {
				done[o] = len(equals) > fewEquals
			}
			if tried, gain := c.extend(start, equals); gain > worth {
				chosen, worth = tried, gain
			}
		}
		if len(chosen) == len(start) {
			return chosen, worth
		}
	}
}

// equalsOf returns an option, and then those that equal it at any remove.
func (c *choice) equalsOf(first option) []option {
	reached, seen := []option{first}, map[option]bool{first: true}
	for i := 0; i < len(reached); i++ {
		for _, o := range c.equals[reached[i]] {
			if !seen[o] {
				seen[o], reached = true, append(reached, o)
			}
		}
	}
	return slices.DeleteFunc(reached, func(o option) bool { return !slices.Contains(c.options, o) })
}

// extend adds the first of some options, and those of the others that gain. Of many it takes all or none, as the search
// would otherwise grow with the square of a sharded table's parts.
func (c *choice) extend(chosen splits, options []option) (splits, int) {
	with := func(options ...option) (splits, int) {
		more := maps.Clone(chosen)
		for _, o := range options {
			if _, taken := more[o.table]; !taken {
				more[o.table] = o.field
			}
		}
		return more, newDivision(c.whole, c.outputs, 0, more).worth()
	}
	if len(options) > fewEquals {
		return with(options...)
	}
	chosen, worth := with(options[0])
	for _, o := range options[1:] {
		if tried, gain := with(o); gain > worth {
			chosen, worth = tried, gain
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
