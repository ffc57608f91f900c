package iceberg

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go/table"
)

// expired returns the snapshots that a commit drops: with all, every one that no name points at.
// next is the one that it adds, or nil. A snapshot's age counts from when the next replaced it,
// since until then readers started on it.
func (s *Sink) expired(metadata table.Metadata, next *table.Snapshot, all bool) []int64 {
	snapshots := slices.Clone(metadata.Snapshots())
	slices.SortFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	if next != nil {
		snapshots = append(snapshots, *next)
	}
	pinned := map[int64]bool{}
	for name, ref := range metadata.Refs() {
		if name != table.MainBranch || next == nil {
			pinned[ref.SnapshotID] = true
		}
	}
	oldest := s.now().Add(-s.config.KeepSnapshots).UnixMilli()
	var ids []int64
	for i := range len(snapshots) - 1 {
		tooMany, tooOld := len(snapshots)-i > s.limits.snapshots, s.config.SnapshotCount == 0 && snapshots[i+1].TimestampMs <= oldest
		if id := snapshots[i].SnapshotID; !pinned[id] && (all || tooMany || tooOld) {
			ids = append(ids, id)
		}
	}
	return ids
}
