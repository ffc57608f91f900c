package state

import (
	"bytes"
	"math/bits"
	"slices"
)

// fewEntries is where moving each to its place costs less than counting digits.
const fewEntries = 32

// sort is an in-place radix sort, each time on the highest eight bits in which the leads differ.
func (b *buffer) sort(entries []entry) {
	if len(entries) < fewEntries {
		b.sortFew(entries)
		return
	}
	var differing uint64
	for i := range entries {
		differing |= entries[i].lead ^ entries[0].lead
	}
	if differing == 0 {
		b.sortTies(entries)
		return
	}
	shift := max(bits.Len64(differing)-8, 0)
	var next, ends [256]int32
	for i := range entries {
		ends[byte(entries[i].lead>>shift)]++
	}
	total := int32(0)
	for digit, count := range &ends {
		next[digit] = total
		total += count
		ends[digit] = total
	}
	start := int32(0)
	for digit, end := range &ends {
		for next[digit] < end {
			here := &entries[next[digit]]
			home := byte(here.lead >> shift)
			*here, entries[next[home]] = entries[next[home]], *here
			next[home]++
		}
		if end-start > 1 {
			b.sort(entries[start:end])
		}
		start = end
	}
}

func (b *buffer) sortFew(entries []entry) {
	for i := 1; i < len(entries); i++ {
		moved, at := entries[i], i
		for ; at > 0; at-- {
			before := entries[at-1]
			if before.lead < moved.lead || before.lead == moved.lead && b.compare(before, moved) <= 0 {
				break
			}
			entries[at] = before
		}
		entries[at] = moved
	}
}

// sortTies sorts entries that have one lead, as under a key that starts with a window or a text,
// by the eight bytes after those that they all share.
func (b *buffer) sortTies(entries []entry) {
	shared, tied := b.data[entries[0].start:entries[0].end], entries[0].lead
	longest := len(shared)
	for _, e := range entries[1:] {
		item := b.data[e.start:e.end]
		if longest = max(longest, len(item)); !bytes.HasPrefix(item, shared) {
			shared = shared[:sharedLength(shared, item)]
		}
	}
	if longest == len(shared) {
		return
	}
	differ := false
	for i := range entries {
		e := &entries[i]
		e.lead = lead(b.data[int(e.start)+len(shared) : e.end])
		differ = differ || e.lead != entries[0].lead
	}
	if differ {
		b.sort(entries)
	} else {
		slices.SortFunc(entries, b.compare)
	}
	for i := range entries {
		entries[i].lead = tied
	}
}

func sharedLength(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
