package state

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// blockSize is what a look-up reads from disk when it misses the cache.
const blockSize = 4 << 10

// A block is sorted entries one after another: uvarint item length, varint weight, item.
type block struct {
	data []byte
	// offsets and leads describe each entry, in blocks that were read for a look-up.
	offsets []uint16
	leads   []uint64
	// shared is how all the items start, if their own leads are all the same. The leads then follow it.
	shared []byte
	// first and density place a lead among leads, were they evenly spread.
	first   uint64
	density float64
	used    atomic.Bool
}

func appendEntryHead(dst []byte, length int, weight int64) []byte {
	return binary.AppendVarint(binary.AppendUvarint(dst, uint64(length)), weight)
}

func uvarint(data []byte) (value, width int) {
	if data[0] < 0x80 {
		return int(data[0]), 1
	}
	v, width := binary.Uvarint(data)
	return int(v), width
}

// parseEntry returns the bounds of the item whose entry starts at offset.
func parseEntry(data []byte, offset int) (start, end int, weight int64) {
	if length, zigzag := data[offset], data[offset+1]; length|zigzag < 0x80 {
		return offset + 2, offset + 2 + int(length), int64(zigzag>>1) ^ -int64(zigzag&1)
	}
	length, lengthWidth := uvarint(data[offset:])
	weight, weightWidth := binary.Varint(data[offset+lengthWidth:])
	start = offset + lengthWidth + weightWidth
	return start, start + length, weight
}

func indexBlock(data []byte) *block {
	// An entry takes at least two bytes and starts within blockSize.
	var offsets [blockSize / 2]uint16
	count := 0
	for offset := 0; offset < len(data); count++ {
		offsets[count] = uint16(offset)
		_, offset, _ = parseEntry(data, offset)
	}
	b := &block{data: data, offsets: slices.Clone(offsets[:count]), leads: make([]uint64, count)}
	if first, last := b.item(0), b.item(count-1); lead(first) == lead(last) {
		b.shared = first[:sharedLength(first, last)]
	}
	for i := range b.leads {
		b.leads[i] = lead(b.item(i)[len(b.shared):])
	}
	b.first = b.leads[0]
	b.density = float64(count-1) / (float64(b.leads[count-1]-b.first) + 1)
	return b
}

func (b *block) item(i int) []byte {
	start, end, _ := parseEntry(b.data, int(b.offsets[i]))
	return b.data[start:end]
}

// find returns the offset of the first entry that is not before from, whose lead is want.
func (b *block) find(from []byte, want uint64) int {
	if len(b.shared) > 0 {
		switch order := bytes.Compare(from[:min(len(from), len(b.shared))], b.shared); {
		case order < 0:
			return 0
		case order > 0:
			return len(b.data)
		}
		want = lead(from[len(b.shared):])
	}
	at := searchTies(b.lowerBound(want), b.leads, want, func(i int) bool { return bytes.Compare(b.item(i), from) < 0 })
	if at == len(b.offsets) {
		return len(b.data)
	}
	return int(b.offsets[at])
}

// lowerBound returns the first index whose lead is at least want. Ids are mostly dense, so it
// starts from a guess: one miss of the processor's cache, where halving takes four.
func (b *block) lowerBound(want uint64) int {
	if want <= b.first {
		return 0
	}
	guess := b.guess(want)
	low, high := max(guess-2, 0), min(guess+2, len(b.leads)-1)
	if b.leads[low] < want && want <= b.leads[high] {
		return low + lowerBound(b.leads[low:high], want)
	}
	return lowerBound(b.leads, want)
}

func (b *block) guess(want uint64) int {
	return int(min(float64(max(want, b.first)-b.first)*b.density, float64(len(b.leads)-1)))
}

// lowerBound halves without branching, since the processor cannot foresee which half a random key is in.
func lowerBound(leads []uint64, want uint64) int {
	low := 0
	for size := len(leads); size > 0; size /= 2 {
		_, below := bits.Sub64(leads[low+size/2], want, 0)
		low += (size - size/2) & -int(below)
	}
	return low
}

func (b *block) footprint() int { return cap(b.data) + 10*len(b.leads) + 160 }

// blockCache bounds the blocks that runs point to, giving each used block a second chance.
// A hit is a pointer load in the run and never comes here.
type blockCache struct {
	mu    sync.Mutex
	limit int
	size  int
	// filters is what the runs' filters take of the limit.
	filters int
	queue   []*atomic.Pointer[block]
}

func (c *blockCache) admit(slot *atomic.Pointer[block], b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slot.CompareAndSwap(nil, b) {
		return
	}
	c.size += b.footprint()
	c.queue = append(c.queue, slot)
	for c.size > c.limit-c.filters {
		oldest := c.queue[0]
		c.queue = c.queue[1:]
		if held := oldest.Load(); held.used.Swap(false) {
			c.queue = append(c.queue, oldest)
		} else {
			c.size -= held.footprint()
			oldest.Store(nil)
		}
	}
}

func (c *blockCache) forget(slots []atomic.Pointer[block]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.size
	for i := range slots {
		if held := slots[i].Swap(nil); held != nil {
			c.size -= held.footprint()
		}
	}
	if c.size != before {
		c.queue = slices.DeleteFunc(c.queue, func(slot *atomic.Pointer[block]) bool { return slot.Load() == nil })
	}
}
