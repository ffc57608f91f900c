package mysql

import (
	"slices"
	"time"

	"millrace/connectors"
)

// batcher gathers the changes of complete transactions, followed by those of the open one.
type batcher struct {
	changes connectors.Changes
	orphans []connectors.Orphan
	ends    []int
	// clear and notes belong to the complete transactions.
	clear     []int
	notes     connectors.Notes
	noteBytes int
	// count is the number of changes and orphans, and orphanBytes the orphans' size.
	count, orphanBytes int
	// complete is the part that belongs to complete transactions.
	complete extent
	// oldest is the commit time of the first of those, in microseconds.
	oldest int64
}

// extent is a length of what a batcher holds.
type extent struct{ changes, orphans, count, orphanBytes int }

func (b *batcher) all() extent { return extent{len(b.changes), len(b.orphans), b.count, b.orphanBytes} }

func (b *batcher) add(table int, weight int64, packed []byte) {
	b.changes.Add(table, weight, packed)
	b.count++
}

func (b *batcher) addOrphan(orphan connectors.Orphan) {
	orphan.At = len(b.changes)
	b.orphans = append(b.orphans, orphan)
	b.count, b.orphanBytes = b.count+1, b.orphanBytes+len(orphan.From)+len(orphan.To)
}

func (b *batcher) note(name string, note []byte) {
	if b.notes == nil {
		b.notes = connectors.Notes{}
	}
	b.notes[name], b.noteBytes = note, b.noteBytes+len(note)
}

func (b *batcher) full() bool {
	return b.count >= connectors.BatchChanges || len(b.changes)+b.orphanBytes+b.noteBytes >= connectors.BatchBytes
}

// commit completes the open transaction. begun says that an earlier batch held some of it.
func (b *batcher) commit(committed int64, begun bool) {
	if b.count == b.complete.count && !begun {
		return
	}
	if len(b.ends) == 0 {
		b.oldest = committed
	}
	b.ends, b.complete = append(b.ends, len(b.changes)), b.all()
}

func (b *batcher) dropOpen() {
	b.changes, b.orphans = b.changes[:b.complete.changes], b.orphans[:b.complete.orphans]
	b.count, b.orphanBytes = b.complete.count, b.complete.orphanBytes
}

// take removes what comes before upTo, which covers the complete transactions. Unless a huge row has
// swollen them it copies that, so that a batch is no larger than its content and the buffers are used again.
func (b *batcher) take(upTo extent) *connectors.Batch {
	batch := &connectors.Batch{
		Orphans: append([]connectors.Orphan(nil), b.orphans[:upTo.orphans]...),
		Ends:    append([]int(nil), b.ends...),
		Clear:   b.clear, Notes: b.notes,
	}
	b.clear, b.notes, b.noteBytes = nil, nil, 0
	if len(b.ends) > 0 {
		batch.Oldest = time.UnixMicro(b.oldest)
	}
	if cap(b.changes) > 4*connectors.BatchBytes {
		batch.Changes, b.changes = b.changes[:upTo.changes], append(connectors.Changes(nil), b.changes[upTo.changes:]...)
	} else {
		batch.Changes = append(batch.Changes, b.changes[:upTo.changes]...)
		b.changes = slices.Delete(b.changes, 0, upTo.changes)
	}
	b.orphans = slices.Delete(b.orphans, 0, upTo.orphans)
	for i := range b.orphans {
		b.orphans[i].At -= upTo.changes
	}
	b.count, b.orphanBytes, b.ends, b.complete = b.count-upTo.count, b.orphanBytes-upTo.orphanBytes, b.ends[:0], extent{}
	return batch
}
