package iceberg

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// commitAttempts bounds how often a commit is tried at once after losing a race.
const commitAttempts = 5

// Claim implements connectors.Sink.
func (s *Sink) Claim(ctx context.Context, fence connectors.Fence) (connectors.Cursor, error) {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return connectors.Cursor{}, err
	}
	defer s.turn.Release(1)
	current, err := s.claimOnce(ctx, fence)
	for attempt := 1; attempt < commitAttempts && errors.Is(err, errConflict); attempt++ {
		current, err = s.claimOnce(ctx, fence)
	}
	if err == nil {
		err = os.MkdirAll(s.config.CacheDir, 0o700)
	}
	if err != nil {
		return connectors.Cursor{}, s.classify(err)
	}
	s.claimed, s.fence = true, fence
	if s.config.KeepRows.period > 0 {
		// Rows expire in a quiet table too, whose writer only claims it.
		s.wakeKeeper(idleUpkeep)
	}
	return current.cursor(), nil
}

func (s *Sink) claimOnce(ctx context.Context, fence connectors.Fence) (*version, error) {
	current, err := s.load(ctx)
	if err == nil && current == nil {
		current, err = s.create(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := s.admit(ctx, current); err != nil {
		return nil, err
	}
	// Another owner's fences are no measure of ours.
	if stored := current.checkpoint; stored != nil && stored.Owner == s.layout.Owner {
		if stored.Fence > fence {
			return nil, &connectors.FencedError{By: stored.Fence}
		}
		if stored.Fence == fence {
			return current, nil
		}
	}
	// An empty snapshot, since a catalog that compares only snapshots would overlook a property.
	claim, err := s.begin(ctx, current)
	if err != nil {
		return nil, err
	}
	claim.operation, claim.shape = table.OpAppend, current.storedShape()
	s.claims++
	return s.commit(ctx, claim, fence, current.rowsAt)
}

// create returns the base of a table's first commit.
func (s *Sink) create(ctx context.Context) (*version, error) {
	blank, err := s.blankVersion()
	if err == nil {
		err = s.catalog.prepare(ctx, blank.metadata)
	}
	if err != nil {
		return nil, err
	}
	created, err := s.load(ctx)
	return cmp.Or(created, blank), err
}

// admit refuses a table that this sink may not or cannot write.
func (s *Sink) admit(ctx context.Context, v *version) error {
	const adopt = "give the sink another table, or set adopt: true to replace this one's rows and columns"
	stored := v.checkpoint
	if stored != nil && stored.Owner != s.layout.Owner && !s.layout.Adopt {
		return setupError(adopt, "table %s belongs to the sink %s", s.config.Table, stored.Owner)
	}
	if err := s.checkSupported(v); err != nil {
		return err
	}
	if stored != nil && stored.Owner == s.layout.Owner {
		return nil
	}
	files, err := s.catalog.storage.readFileSet(ctx, v.metadata.CurrentSnapshot(), nil)
	switch {
	case err != nil || s.layout.Adopt:
		return err
	case len(files.data) > 0:
		return setupError(adopt, "table %s holds rows that millrace did not write", s.config.Table)
	case !sameColumns(v.metadata.CurrentSchema(), v.schema):
		return setupError(adopt, "table %s exists, with other columns than the view's", s.config.Table)
	case v.spec.ID() != v.metadata.DefaultPartitionSpec():
		return setupError("make partition_by the same, give the sink another table, or set adopt: true to change the table's", "table %s exists, partitioned by %s and not by %s",
			s.config.Table, showSpec(v.metadata.PartitionSpec(), v.schema), showSpec(v.spec, v.schema))
	}
	return nil
}
