package iceberg

import (
	"context"
	"errors"
	"maps"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// commit makes a change and its cursor the table's current version, and expires old snapshots with it.
// After an error the change's files are gone, unless the catalog may be pointing at them.
func (s *Sink) commit(ctx context.Context, c *change, fence connectors.Fence, cursor connectors.Cursor) (*version, error) {
	defer c.discard(ctx)
	mark := &checkpoint{Owner: s.layout.Owner, Fence: fence, Cursor: cursor}
	var snapshot *table.Snapshot
	var err error
	files := c.files
	if c.operation == "" {
		mark.Snapshot, mark.Sequence = c.base.checkpoint.Snapshot, c.base.checkpoint.Sequence
	} else if snapshot, files, err = c.writeSnapshot(ctx, mark); err != nil {
		return nil, err
	}
	properties, err := mark.properties()
	if err != nil {
		return nil, err
	}
	if snapshot == nil && properties[checkpointKey] == c.base.metadata.Properties()[checkpointKey] {
		return c.base, nil
	}
	for attempt := 1; ; attempt++ {
		next, err := s.submit(ctx, c, snapshot, properties)
		if err == nil {
			s.sweeper.note(c.base, next, c.outputs)
			c.outputs, s.files = nil, files
			s.latest.Store(next)
			s.writtenBytes.Add(c.addedBytes())
			s.expiredRows.Add(c.expired)
			s.countWaiting()
			s.wakeKeeper(0)
			return next, nil
		}
		if errors.As(err, new(inDoubt)) {
			// Its files are left for the sweeper to judge.
			c.outputs = nil
			s.sweeper.suspectStrays(c.base)
			return nil, err
		}
		if !errors.Is(err, errConflict) || attempt == commitAttempts || !s.rebase(ctx, c) {
			return nil, err
		}
	}
}

// submit offers a change to the catalog once. If the reply is lost, it asks what became of it.
func (s *Sink) submit(ctx context.Context, c *change, snapshot *table.Snapshot, properties ice.Properties) (*version, error) {
	location, metadata, err := s.catalog.commit(ctx, c, c.updates(snapshot, properties))
	if err == nil {
		next, err := s.newVersion(location, metadata)
		if err != nil {
			return nil, inDoubt{err}
		}
		return next, nil
	}
	if errors.As(err, new(inDoubt)) {
		// A checkpoint names its snapshot, so no other commit has stored the same.
		if now, _ := s.load(ctx); now != nil && now.metadata.Properties()[checkpointKey] == properties[checkpointKey] {
			return now, nil
		}
	}
	return nil, err
}

// rebase moves a change that lost a race onto the winner, if that changed neither rows, shape nor
// checkpoint, as when another engine expires snapshots or sets a tag.
func (s *Sink) rebase(ctx context.Context, c *change) bool {
	winner, err := s.load(ctx)
	if err != nil || winner == nil {
		return false
	}
	old, now := c.base.metadata, winner.metadata
	if now.TableUUID() != old.TableUUID() || winner.head() != c.base.head() || now.LastSequenceNumber() != old.LastSequenceNumber() ||
		len(now.Schemas()) != len(old.Schemas()) || now.CurrentSchema().ID != old.CurrentSchema().ID ||
		len(now.PartitionSpecs()) != len(old.PartitionSpecs()) || now.DefaultPartitionSpec() != old.DefaultPartitionSpec() ||
		len(now.SortOrders()) != len(old.SortOrders()) || now.DefaultSortOrder() != old.DefaultSortOrder() ||
		now.Properties()[checkpointKey] != old.Properties()[checkpointKey] || s.checkSupported(winner) != nil {
		return false
	}
	c.base = winner
	return true
}

// updates returns what turns the change's base into the next version. The snapshot may be nil.
func (c *change) updates(snapshot *table.Snapshot, properties ice.Properties) []table.Update {
	base := c.base.metadata
	properties = maps.Clone(properties)
	maps.Copy(properties, c.sink.bloomProperties())
	maps.Copy(properties, c.sink.stewardProperties(base.Properties()))
	updates := append(c.shape.updates(base), table.NewSetPropertiesUpdate(properties))
	if snapshot != nil {
		// Iceberg refuses a snapshot from before the last, as after the clock is set back.
		snapshot.TimestampMs = max(c.sink.now().UnixMilli(), base.LastUpdatedMillis())
		updates = append(updates, table.NewAddSnapshotUpdate(snapshot), table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0))
	}
	// Earlier snapshots cannot be read without the specs of their files.
	if expired := c.sink.expired(base, snapshot, len(c.retired) > 0); len(expired) > 0 {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(expired, false))
	}
	if len(c.retired) > 0 {
		updates = append(updates, table.NewRemoveSpecUpdate(slices.Clone(c.retired)))
	}
	return updates
}
