package planner

import (
	"cmp"
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
)

// Every shard runs the same operators on its own rows of the split tables, and on all rows of the others.
// This file proves of which relations the shards' results then add up to the true one.

// manner is how a relation's rows lie over the shards.
type manner uint8

const (
	// Each shard has all rows of a copied relation, and each row of a divided one is in one shard.
	copied manner = iota
	divided
	// tangled is one that shards cannot compute by themselves.
	tangled
)

// spread is what is known of a relation, or of a join's selected values.
type spread struct {
	manner
	// by lists the fields whose hash names a row's shard. settles adds those that are equal only within one shard.
	by, settles []int
}

// byPartition stands for a field where a topic's partitions are dealt out instead.
const byPartition = -1

// splits has the field by which each split table is.
type splits map[*plan.Table]int

type spreading struct {
	splits splits
	stores map[*store]spread
}

func newSpreading(chosen splits) *spreading { return &spreading{chosen, map[*store]spread{}} }

func (s *spreading) store(of *store) spread {
	found, known := s.stores[of]
	if !known {
		found = s.prove(of)
		s.stores[of] = found
	}
	return found
}

func (s *spreading) prove(of *store) spread {
	if field, split := s.splits[of.table]; split && field == byPartition {
		return spread{manner: divided}
	} else if split {
		return spread{manner: divided, by: []int{field}}
	}
	if len(of.feeds) == 0 {
		return spread{}
	}
	fed := s.join(of.feeds[0])
	for _, feed := range of.feeds[1:] {
		other := s.join(feed)
		if other.manner != fed.manner {
			return spread{manner: tangled}
		}
		// Text of two collations is not hashed alike.
		hash := func(j *laidJoin, field int) string { return selfKey(expr.Column(0, j.Select[field].Type)).String() }
		fed.by = slices.DeleteFunc(fed.by, func(field int) bool {
			return !slices.Contains(other.by, field) || hash(feed, field) != hash(of.feeds[0], field)
		})
		fed.settles = fed.by
	}
	switch d := of.derived; {
	case fed.manner != divided:
		return spread{manner: fed.manner}
	case d.Aggregate != nil:
		return fed.grouped(d.Aggregate, of.shape.KeyWidth)
	case d.Rank != nil:
		return fed.ranked(d.Rank)
	}
	return spread{manner: divided, by: fed.by}
}

func (fed spread) keepsTogether(keys int) bool {
	return slices.ContainsFunc(fed.settles, func(field int) bool { return field < keys })
}

func (fed spread) grouped(a *plan.Aggregate, keys int) spread {
	if !fed.keepsTogether(keys) {
		return spread{manner: tangled}
	}
	result := spread{manner: divided, by: slices.DeleteFunc(slices.Clone(fed.by), func(field int) bool { return field >= a.KeyWidth })}
	argument := a.KeyWidth
	for i, term := range a.Terms {
		if term.Kind == plan.Least && slices.Contains(fed.by, argument) {
			result.by = append(result.by, a.KeyWidth+i)
		}
		argument += term.Arguments()
	}
	return result
}

func (fed spread) ranked(rank *plan.Rank) spread {
	if !fed.keepsTogether(rank.PartitionWidth) {
		return spread{manner: tangled}
	}
	result := spread{manner: divided}
	for _, field := range fed.by {
		if given := field - rank.PartitionWidth - 1; given >= 0 {
			result.by = append(result.by, given)
		}
	}
	return result
}

// join needs one inner input that is divided, and each other divided one to be joined on what they are divided by.
func (s *spreading) join(j *laidJoin) spread {
	var apart, together inputSet
	slots := map[int]bool{}
	admit := func(input int) {
		together |= only(input)
		for _, field := range s.store(j.inputs[input].store).by {
			slots[j.Inputs[input].Offset+field] = true
		}
	}
	divides := func(slot int) bool {
		input := j.inputAt(slot)
		return slices.Contains(s.store(j.inputs[input].store).by, slot-j.Inputs[input].Offset)
	}
	for i, in := range j.inputs {
		switch s.store(in.store).manner {
		case tangled:
			return spread{manner: tangled}
		case divided:
			if apart |= only(i); together == 0 && !in.outer {
				admit(i)
			}
		}
	}
	if apart == 0 {
		return spread{}
	}
	for known, pairs := 0, alike(j.filters); known != len(slots); {
		known = len(slots)
		for _, pair := range pairs {
			if !slots[pair[0]] {
				continue
			}
			if slots[pair[1]] = true; divides(pair[1]) {
				admit(j.inputAt(pair[1]))
			}
		}
	}
	for i, in := range j.inputs {
		// Its row may be NULLs, so its fields say nothing of the shard.
		if slices.ContainsFunc(alike(in.on), func(pair [2]int) bool { return slots[pair[0]] && j.inputAt(pair[1]) == i && divides(pair[1]) }) {
			together |= only(i)
		}
	}
	if !apart.within(together) {
		return spread{manner: tangled}
	}
	result := spread{manner: divided}
	for i, value := range j.Select {
		if slot, bare := value.Slot(); bare && slots[slot] {
			result.by, result.settles = append(result.by, i), append(result.settles, i)
		} else if slot, keyed := groupedSlot(value); keyed && slots[slot] {
			result.settles = append(result.settles, i)
		}
	}
	return result
}

func groupedSlot(key *expr.Expr) (slot int, ok bool) {
	if value := key.Grouped(); value != nil {
		return value.Slot()
	}
	return 0, false
}

// alike returns, both ways round, the pairs of slots that some conditions hold to values of one hash.
func alike(conditions []*expr.Expr) (pairs [][2]int) {
	hashed := func(key *expr.Expr) (slot int, ok bool) {
		column := cmp.Or(key.KeyedColumn(), key)
		if _, bare := column.Slot(); !bare || selfKey(column).String() != key.String() {
			return 0, false
		}
		return column.Slot()
	}
	for _, condition := range conditions {
		if left, right, ok := condition.Equality(); ok {
			a, first := hashed(left)
			if b, second := hashed(right); first && second {
				pairs = append(pairs, [2]int{a, b}, [2]int{b, a})
			}
		}
	}
	return pairs
}
