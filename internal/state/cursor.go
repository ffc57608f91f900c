package state

import (
	"bytes"
	"math"
	"slices"
)

// Cursor reads a set's items in order, with their summed weights.
type Cursor struct {
	set *Set
	// key is the prefix sought. A scan has none, and reads past the cache so as not to empty it.
	key      []byte
	scanning bool
	dating   dating

	buffered []entry
	parts    []part
	// heap orders the parts that have an item left, by index into parts.
	heap []int32

	item   []byte
	weight int64
	err    error
	// touched sums what warming read, or the compiler would leave the reads out.
	touched byte
}

// part is a place in one run, or in the buffer if run is nil.
type part struct {
	item   []byte
	lead   uint64
	weight int64
	// cut says that item is only the start of a huge one.
	cut bool

	run    *run
	number int
	data   []byte
	next   int
	// A scan reads a span of blocks, of which ahead follows data. The cursor's current item may still lie in spare, the span before.
	span, ahead, spare []byte
}

// Seek starts a pass over the items that were added under key.
func (c *Cursor) Seek(key []byte) { c.SeekFrom(key, key) }

// SeekFrom is Seek without the items before from, of which key is a prefix.
func (c *Cursor) SeekFrom(key, from []byte) {
	c.key, c.scanning, c.dating = append(c.key[:0], key...), false, c.set.dating
	buffered := c.set.buffer.find(c.buffered[:0], key)
	if len(from) > len(key) {
		before, _ := slices.BinarySearchFunc(buffered, from, func(e entry, from []byte) int { return bytes.Compare(c.set.buffer.data[e.start:e.end], from) })
		buffered = slices.Delete(buffered, 0, before)
	}
	c.start(buffered)
	low, high := lead(from), lead(key)
	if len(key) < 8 {
		high |= math.MaxUint64 >> (8 * len(key))
	}
	var hash uint64
	if c.set.filtered {
		hash = hashOf(key)
	}
	sought, cost := 0, 0
	for _, r := range c.set.runs {
		if high < r.FirstLead || low > r.LastLead || c.set.filtered && r.filter.lacks(hash) {
			continue
		}
		sought++
		cost += c.seekRun(r, from, low)
	}
	if sought > 1 {
		c.set.wasted += int64(cost - cost/sought)
	}
}

// Scan starts a pass over all items.
func (c *Cursor) Scan() { c.scan(c.set.runs, c.set.buffer.sorted(c.buffered[:0]), c.set.dating) }

func (c *Cursor) scan(runs []*run, buffered []entry, d dating) {
	c.key, c.scanning, c.dating = c.key[:0], true, d
	c.start(buffered)
	for _, r := range runs {
		c.push(part{run: r, number: -1})
	}
}

// entries is at least the number of items in the pass.
func (c *Cursor) entries() int64 {
	count := int64(len(c.buffered))
	for _, p := range c.parts {
		if p.run != nil {
			count += p.run.Entries
		}
	}
	return count
}

func (c *Cursor) start(buffered []entry) {
	c.buffered, c.parts, c.heap, c.err = buffered, c.parts[:0], c.heap[:0], nil
	if len(buffered) > 0 {
		c.push(part{})
	}
}

// leave lets go of the set, and of all that was read of it.
func (c *Cursor) leave() {
	clear(c.parts[:cap(c.parts)])
	c.set, c.item = nil, nil
}

// seekRun returns what the seek cost, in the unit of seekCost.
func (c *Cursor) seekRun(r *run, from []byte, keyLead uint64) (cost int) {
	start := startOf(from)
	number := searchTies(lowerBound(r.fenceLeads, keyLead), r.fenceLeads, keyLead, func(i int) bool {
		order := bytes.Compare(r.fence(i), start)
		return order < 0 || order == 0 && len(start) < itemStart
	}) - 1
	if cost = seekCost; r.blocks[number].Load() == nil {
		cost = missCost
	}
	b, err := r.cached(number)
	for err == nil && len(start) == itemStart && number+1 < len(r.blocks) && bytes.Equal(r.fence(number+1), start) && b.find(from, keyLead) == len(b.data) {
		number++
		b, err = r.cached(number)
	}
	if err != nil {
		c.err = err
		return cost
	}
	c.push(part{run: r, number: number, data: b.data, next: b.find(from, keyLead)})
	return cost
}

// searchTies moves on from the first index whose lead is at least want, past those with an
// equal lead for which before holds.
func searchTies(low int, leads []uint64, want uint64, before func(int) bool) int {
	if low == len(leads) || leads[low] != want {
		return low
	}
	for high := len(leads); low < high; {
		if middle := (low + high) / 2; leads[middle] == want && before(middle) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (c *Cursor) push(p part) {
	c.parts = append(c.parts, p)
	index := len(c.parts) - 1
	if !c.advance(&c.parts[index]) {
		c.parts = c.parts[:index]
		return
	}
	c.heap = append(c.heap, int32(index))
	for at := len(c.heap) - 1; at > 0 && c.less(at, (at-1)/2); at = (at - 1) / 2 {
		c.heap[at], c.heap[(at-1)/2] = c.heap[(at-1)/2], c.heap[at]
	}
}

// advance moves a part to its next item, if the pass has one.
func (c *Cursor) advance(p *part) bool {
	if p.run == nil {
		if p.next == len(c.buffered) {
			return false
		}
		if c.scanning && p.next%WarmKeys == 0 {
			c.warmBuffered(p.next)
		}
		e := &c.buffered[p.next]
		p.item, p.weight = c.set.buffer.data[e.start:e.end], e.weight
		p.next++
	} else {
		if p.next == len(p.data) && !c.nextBlock(p) {
			return false
		}
		var start int
		start, p.next, p.weight = parseEntry(p.data, p.next)
		p.item = p.data[start:p.next]
		if !c.scanning && !bytes.HasPrefix(p.item, c.key) {
			return false
		}
		if p.cut = false; len(p.item) > hugeItem {
			p.letGo()
		}
	}
	p.lead = lead(p.item)
	return true
}

func (c *Cursor) nextBlock(p *part) bool {
	p.number, p.next = p.number+1, 0
	if p.number == len(p.run.blocks) || !bytes.HasPrefix(p.run.fence(p.number), startOf(c.key)) {
		return false
	}
	var err error
	if c.scanning {
		if len(p.ahead) == 0 {
			p.ahead, err = p.run.readFrom(p.spare, p.number, readSpan)
			p.span, p.spare = p.ahead, p.span
		}
		if err == nil {
			p.data, p.ahead, err = p.run.cut(p.ahead, p.number)
		}
	} else {
		var b *block
		if b, err = p.run.cached(p.number); err == nil {
			p.data = b.data
		}
	}
	if err != nil {
		c.err = err
	}
	return err == nil
}

func (c *Cursor) less(i, j int) bool {
	a, b := &c.parts[c.heap[i]], &c.parts[c.heap[j]]
	switch {
	case a.lead != b.lead:
		return a.lead < b.lead
	case a.cut || b.cut:
		return c.compareCut(a, b) < 0
	}
	return bytes.Compare(a.item, b.item) < 0
}

// pop advances the least part and restores the heap.
func (c *Cursor) pop() {
	if !c.advance(&c.parts[c.heap[0]]) {
		c.heap[0] = c.heap[len(c.heap)-1]
		c.heap = c.heap[:len(c.heap)-1]
	}
	for at := 0; ; {
		child := 2*at + 1
		if child+1 < len(c.heap) && c.less(child+1, child) {
			child++
		}
		if child >= len(c.heap) || !c.less(child, at) {
			return
		}
		c.heap[at], c.heap[child] = c.heap[child], c.heap[at]
		at = child
	}
}

// Next moves to the next item of the pass, and reports whether there is one.
func (c *Cursor) Next() bool {
	for len(c.heap) > 0 && c.err == nil {
		least := &c.parts[c.heap[0]]
		itemLead := least.lead
		if c.item, c.weight = least.item, least.weight; least.cut {
			c.item = c.whole(least)
		}
		for c.pop(); len(c.heap) > 0; c.pop() {
			if least = &c.parts[c.heap[0]]; least.lead != itemLead || !c.isCurrent(least) {
				break
			}
			c.weight += least.weight
		}
		if c.weight != 0 && !c.dating.expired(c.item) {
			return c.err == nil
		}
	}
	c.item = nil
	return false
}

func (c *Cursor) isCurrent(p *part) bool {
	if p.cut {
		return c.compareCut(p, &part{item: c.item}) == 0
	}
	return bytes.Equal(p.item, c.item)
}

// Item is the current item, key included. It is valid until the cursor moves.
func (c *Cursor) Item() []byte { return c.item[:len(c.item)-c.dating.width] }

// Weight is the current item's weight, never zero.
func (c *Cursor) Weight() int64 { return c.weight }

// Err is the failure that ended the pass early, if any.
func (c *Cursor) Err() error { return c.err }
