package engine

import "millrace/internal/row"

// foreign reports whether a row of a split table is another shard's.
func (t *table) foreign(packed []byte) bool {
	if t.owns == nil {
		return false
	}
	field, rest := row.Next(packed)
	for range t.plan.Split.Field {
		field, rest = row.Next(rest)
	}
	return !t.owns(field)
}

// replacing returns the weight with which this shard takes a change that replaces whatever row has its key, or 0
// if it does not. A row that is now another shard's may have been this one's.
func (t *table) replacing(packed []byte, weight int64) int64 {
	if t.owns == nil {
		return weight
	}
	keys := t.copies[0].plan.KeyWidth
	switch moves := keys > 0 && t.plan.Split.Field >= keys; {
	case moves && weight < 0, !t.foreign(packed):
		return weight
	case moves:
		return -1
	}
	return 0
}
