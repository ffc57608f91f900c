package state

import "slices"

// A seek misses the processor's cache four times, each waiting for the one before. Misses that
// do not depend on each other overlap, so those of many seeks are made beforehand, step by step.
const (
	// WarmKeys is how many keys Warm takes.
	WarmKeys = 32
	// warmBytes is the size of a run that stays in the processor's cache by itself.
	warmBytes = 256 << 10
	cacheLine = 64
)

// GainsByWarming reports whether the set is large enough.
func (c *Cursor) GainsByWarming() bool {
	return slices.ContainsFunc(c.set.runs, func(r *run) bool { return r.Bytes >= warmBytes })
}

// Warm makes the coming seeks of some keys cheaper. It reads no file, and changes no result.
func (c *Cursor) Warm(keys [][]byte) {
	var (
		leads  [WarmKeys]uint64
		blocks [WarmKeys]*block
		places [WarmKeys]int
	)
	for _, r := range c.set.runs {
		if r.Bytes < warmBytes {
			continue
		}
		count := 0
		for _, key := range keys {
			if want := lead(key); want > r.FirstLead && want <= r.LastLead {
				leads[count], blocks[count] = want, r.blocks[lowerBound(r.fenceLeads, want)-1].Load()
				if blocks[count] != nil {
					count++
				}
			}
		}
		for i, b := range blocks[:count] {
			places[i] = b.guess(leads[i])
		}
		touched := c.touched
		for i, b := range blocks[:count] {
			touched, places[i] = touched+byte(b.leads[places[i]]), int(b.offsets[places[i]])
		}
		for i, b := range blocks[:count] {
			touched += b.data[places[i]] + b.data[min(places[i]+cacheLine, len(b.data)-1)]
		}
		c.touched = touched
	}
}

// warmBuffered is the same for the entries of a sorted buffer, which lie anywhere in it.
func (c *Cursor) warmBuffered(from int) {
	data, touched := c.set.buffer.data, c.touched
	for _, e := range c.buffered[from:min(from+WarmKeys, len(c.buffered))] {
		touched += data[e.end-1]
	}
	c.touched = touched
}
