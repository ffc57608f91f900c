package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"millrace/connectors"
)

const (
	// recommitAfter keeps a quiet topic's offsets from expiring.
	recommitAfter    = time.Minute
	farewellPatience = 2 * time.Second
)

// publish commits the stored offsets to the table's group until ctx ends, and once more then.
// Only lag tools read them, so a failure waits for the next round; Check names the causes that last.
func (s *Source) publish(ctx context.Context, stored func() connectors.Position) {
	var committed []place
	var committedAt time.Time
	commit := func(ctx context.Context) {
		at, err := parsePosition(stored())
		if err != nil || slices.Equal(at.next, committed) && time.Since(committedAt) < recommitAfter {
			return
		}
		if current := s.current.Load(); current.differs(at.topic) {
			return
		}
		var offsets kadm.Offsets
		for partition, next := range at.next {
			if s.reads(partition) {
				offsets.AddOffset(s.topic, int32(partition), next.offset, next.epoch)
			}
		}
		if kadm.NewClient(s.client).CommitAllOffsets(ctx, s.table.Group, offsets) == nil {
			committed, committedAt = at.next, time.Now()
		}
	}
	for pause(ctx, heartbeat) == nil {
		commit(ctx)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellPatience)
	defer cancel()
	commit(last)
}
