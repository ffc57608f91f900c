package state

import (
	"bytes"
	"slices"
)

// A cursor has a place in each of many runs, so it holds only the start of a huge item, and reads the rest again
// when that is needed. Such an item is the last of its block, as any that fills one is.
const (
	hugeItem = 1 << 20
	// itemStart is what is held of one, and also the longest fence. A fence of that length may be how the item before
	// its block starts, too.
	itemStart = 16 << 10
)

// letGo drops all but the start of a part's item.
func (p *part) letGo() {
	p.item, p.cut, p.data, p.next = bytes.Clone(p.item[:itemStart]), true, nil, 0
	p.span, p.ahead, p.spare = nil, nil, nil
}

func (c *Cursor) whole(p *part) []byte {
	if !p.cut {
		return p.item
	}
	data, err := p.run.read(p.number)
	if err != nil {
		c.err = err
		return p.item
	}
	start := 0
	for end := 0; end < len(data); {
		start, end, _ = parseEntry(data, end)
	}
	return data[start:]
}

// compareCut orders two items, of which at least one is cut.
func (c *Cursor) compareCut(a, b *part) int {
	shared := min(len(a.item), len(b.item))
	if order := bytes.Compare(a.item[:shared], b.item[:shared]); order != 0 {
		return order
	}
	return bytes.Compare(c.whole(a), c.whole(b))
}

func startOf(item []byte) []byte { return item[:min(len(item), itemStart)] }

// holdsHuge reports whether so much of some runs is in outsize blocks that no other work should go on beside their merge.
func holdsHuge(runs []*run) bool {
	return slices.ContainsFunc(runs, func(r *run) bool { return r.Bytes > 16*hugeItem+int64(len(r.blocks))*hugeItem/16 })
}

// HoldsHuge reports whether much of some set is in huge items.
func (f *Frozen) HoldsHuge() bool {
	for _, set := range f.sets {
		if holdsHuge(set.runs) {
			return true
		}
	}
	return false
}
