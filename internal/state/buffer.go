package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// buffer holds a set's recent writes in the order they came. Many sets are written often and
// read seldom, so the hash index is brought up to date only by a look-up.
type buffer struct {
	// data is entries one after another: uvarint key length, then a block entry.
	data []byte
	// added counts the entries, other than those that a restart has recovered.
	added int

	// heads maps a key's hash to the first link of its chain, counting links from 1.
	heads   []head
	links   []link
	keys    int
	indexed int
	// walked counts links that look-ups passed over in long chains.
	walked int
}

// head keeps its key's hash, so that passing over it or moving it reads no other memory.
type head struct {
	link int32
	hash uint32
}

type link struct {
	start, end, keyEnd uint32
	next               int32
	weight             int64
}

// entry is an item of a buffer. It holds no pointer, so that sorting and the collector are quick.
type entry struct {
	lead       uint64
	start, end uint32
	weight     int64
}

// longChain is where walking a key's links starts to cost more than seeking in a run.
const longChain = 32

var hashSeed = maphash.MakeSeed()

// lead is an item's first eight bytes as a number: a smaller lead means a smaller item.
func lead(item []byte) uint64 {
	if len(item) >= 8 {
		return binary.BigEndian.Uint64(item)
	}
	var v uint64
	for i, b := range item {
		v |= uint64(b) << (56 - 8*i)
	}
	return v
}

func (b *buffer) size() int { return len(b.data) }

func (b *buffer) footprint() int { return cap(b.data) + 8*len(b.heads) + 24*cap(b.links) }

func (b *buffer) add(key, rest []byte, weight int64) { b.begin(key, rest, 0, weight) }

// begin adds an entry but for the last more bytes of its item, which the caller appends to data.
func (b *buffer) begin(key, rest []byte, more int, weight int64) {
	// append would stop doubling long before a buffer is full, and so copy it five times over.
	if need := len(key) + len(rest) + more + 3*binary.MaxVarintLen64; cap(b.data)-len(b.data) < need {
		b.data = append(make([]byte, 0, len(b.data)+need+max(min(len(b.data), maxBuffer/4), len(b.data)/4)), b.data...)
	}
	data := binary.AppendUvarint(b.data, uint64(len(key)))
	data = appendEntryHead(data, len(key)+len(rest)+more, weight)
	b.data, b.added = append(append(data, key...), rest...), b.added+1
}

func (b *buffer) reset() {
	data := b.data[:0]
	if cap(data) > 2*maxBuffer {
		data = nil
	}
	*b = buffer{data: data}
}

func (b *buffer) linkAt(offset int) link {
	keyLength, width := uvarint(b.data[offset:])
	start, end, weight := parseEntry(b.data, offset+width)
	return link{start: uint32(start), end: uint32(end), keyEnd: uint32(start + keyLength), weight: weight}
}

// slot returns the place in heads where key's chain starts or would start, and the key's hash.
func (b *buffer) slot(key []byte) (*head, uint32) {
	hash, mask := uint32(maphash.Bytes(hashSeed, key)), uint32(len(b.heads)-1)
	for i := hash; ; i++ {
		h := &b.heads[i&mask]
		if h.link == 0 {
			return h, hash
		}
		if h.hash != hash {
			continue
		}
		if first := &b.links[h.link-1]; bytes.Equal(b.data[first.start:first.keyEnd], key) {
			return h, hash
		}
	}
}

func (b *buffer) index() {
	for b.indexed < len(b.data) {
		if 2*b.keys >= len(b.heads) {
			b.growHeads()
		}
		added := b.linkAt(b.indexed)
		h, hash := b.slot(b.data[added.start:added.keyEnd])
		if h.link == 0 {
			b.keys++
		}
		added.next = h.link
		b.links = append(b.links, added)
		*h, b.indexed = head{int32(len(b.links)), hash}, int(added.end)
	}
}

func (b *buffer) growHeads() {
	old := b.heads
	b.heads = make([]head, max(2*len(old), 64))
	mask := uint32(len(b.heads) - 1)
	for _, h := range old {
		if h.link == 0 {
			continue
		}
		i := h.hash
		for b.heads[i&mask].link != 0 {
			i++
		}
		b.heads[i&mask] = h
	}
}

// find appends the entries added under key, sorted and summed.
func (b *buffer) find(found []entry, key []byte) []entry {
	if len(b.data) == 0 {
		return found
	}
	b.index()
	h, _ := b.slot(key)
	for at := h.link; at != 0; at = b.links[at-1].next {
		l := &b.links[at-1]
		found = append(found, entry{lead(b.data[l.keyEnd:l.end]), l.start, l.end, l.weight})
	}
	if len(found) < 2 {
		return found
	}
	b.walked += max(len(found)-longChain, 0)
	b.sortChain(found)
	found = b.sum(found)
	b.rewriteChain(h.link, found, len(key))
	return found
}

// sortChain profits from the order that the last look-up left behind whatever was added since.
func (b *buffer) sortChain(chain []entry) {
	fresh := len(chain) - 1
	for fresh > 0 && b.compare(chain[fresh-1], chain[fresh]) <= 0 {
		fresh--
	}
	if fresh > longChain {
		b.sort(chain)
		return
	}
	for ; fresh > 0; fresh-- {
		moved := chain[fresh-1]
		before, _ := slices.BinarySearchFunc(chain[fresh:], moved, b.compare)
		copy(chain[fresh-1:], chain[fresh:fresh+before])
		chain[fresh-1+before] = moved
	}
}

// rewriteChain keeps only what survived summing, so that a hot row's past is walked once.
func (b *buffer) rewriteChain(first int32, survivors []entry, keyLength int) {
	last := &b.links[first-1]
	last.weight = 0
	for i, e := range survivors {
		if i > 0 {
			last = &b.links[last.next-1]
		}
		last.start, last.end, last.keyEnd, last.weight = e.start, e.end, e.start+uint32(keyLength), e.weight
	}
	last.next = 0
}

// sorted appends all entries, sorted and summed.
func (b *buffer) sorted(all []entry) []entry {
	all = b.listed(all)
	b.sort(all)
	return b.sum(all)
}

// listed appends the entries in the order they came.
func (b *buffer) listed(all []entry) []entry {
	all = slices.Grow(all, b.added)
	for offset := 0; offset < len(b.data); {
		l := b.linkAt(offset)
		all = append(all, entry{lead(b.data[l.start:l.end]), l.start, l.end, l.weight})
		offset = int(l.end)
	}
	return all
}

func (b *buffer) compare(x, y entry) int {
	if x.lead != y.lead {
		return cmp.Compare(x.lead, y.lead)
	}
	return bytes.Compare(b.data[x.start:x.end], b.data[y.start:y.end])
}

// sum merges the equal ones of sorted entries, and drops those that cancel.
func (b *buffer) sum(entries []entry) []entry {
	kept := entries[:0]
	for i := 0; i < len(entries); {
		sum := entries[i]
		for i++; i < len(entries) && b.compare(sum, entries[i]) == 0; i++ {
			sum.weight += entries[i].weight
		}
		if sum.weight != 0 {
			kept = append(kept, sum)
		}
	}
	return kept
}
