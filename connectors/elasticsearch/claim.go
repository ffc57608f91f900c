package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"millrace/connectors"
)

// claimTurns bounds a Claim that keeps losing to another writer.
const claimTurns = 20

// place is what the server holds for a sink. The index is nil if there is none.
type place struct {
	record record
	index  *description
}

// cursor is the zero one if the record speaks of an index that has since been deleted.
func (p place) cursor() connectors.Cursor {
	if p.index == nil || p.index.id() != p.record.Index {
		return connectors.Cursor{}
	}
	return p.record.Cursor
}

func (s *Sink) look(ctx context.Context) (p place, err error) {
	indexes, err := s.cluster.describe(ctx, s.index)
	if err != nil {
		return p, err
	}
	if p.index = indexes[s.index]; p.index == nil && len(indexes) > 0 {
		return p, &connectors.SetupError{
			Cause:  fmt.Sprintf("in %s the name %s is an alias or a data stream, of %v", s.cluster.name, s.index, slices.Sorted(maps.Keys(indexes))),
			Remedy: "give the sink an index's own name",
		}
	}
	p.record, err = s.readRecord(ctx)
	return p, err
}

// Cursor implements connectors.Sink.
func (s *Sink) Cursor(ctx context.Context) (connectors.Cursor, error) {
	p, err := s.look(ctx)
	return p.cursor(), err
}

// Check implements connectors.Sink.
func (s *Sink) Check(ctx context.Context) error {
	p, err := s.look(ctx)
	switch {
	case err != nil:
		return err
	case p.index == nil:
		return s.cluster.simulate(ctx, s.index, s.definition())
	}
	if err = s.checkOwner(ctx, p); connectors.IsRetry(err) {
		return err
	}
	return errors.Join(err, s.checkMappings(p.index))
}

// ownerOf returns the sink that has claimed the index which is there now, if any.
func (s *Sink) ownerOf(p place) string {
	// An index that was restored from a snapshot has another id, and still a writer's alias.
	if p.index != nil && (p.record.Index == p.index.id() || len(s.writers(p.index)) > 0) {
		return p.record.Owner
	}
	return ""
}

// checkOwner refuses an index that is not this sink's to take.
func (s *Sink) checkOwner(ctx context.Context, p place) error {
	const remedy = "give the sink another index, or set adopt: true to let it overwrite and delete what is there"
	if s.layout.Adopt || p.index == nil {
		return nil
	}
	if owner := s.ownerOf(p); owner != "" {
		if owner == s.layout.Owner {
			return nil
		}
		return &connectors.SetupError{Cause: fmt.Sprintf("the index %s in %s belongs to the sink %s", s.index, s.cluster.name, p.record.Owner), Remedy: remedy}
	}
	for hits, err := range s.cluster.scroll(ctx, s.index, object{"_source": false}) {
		if err != nil {
			return err
		}
		return &connectors.SetupError{
			Cause:  fmt.Sprintf("the index %s in %s has documents, such as %q, and no record that this sink wrote them", s.index, s.cluster.name, hits[0].ID),
			Remedy: remedy,
		}
	}
	return nil
}

// Claim implements connectors.Sink. Each turn looks, and takes the next step that is missing.
func (s *Sink) Claim(ctx context.Context, fence connectors.Fence) (connectors.Cursor, error) {
	for range claimTurns {
		p, err := s.look(ctx)
		if err == nil {
			err = s.checkOwner(ctx, p)
		}
		switch {
		case err != nil:
		case p.record.Fence > fence:
			err = &connectors.FencedError{By: p.record.Fence}
		case p.index == nil:
			err = s.cluster.create(ctx, s.index, s.definition())
		case s.mapped != p.index.id():
			// This comes first so that a writer whose mappings do not fit replaces no other.
			if err = s.putMappings(ctx, p.index); err == nil {
				s.mapped = p.index.id()
			}
		case p.record.Fence != fence || p.record.Owner != s.layout.Owner || p.record.Index != p.index.id():
			err = s.takeOver(ctx, p, fence)
		default:
			s.held = p.record
			return p.record.Cursor, s.shutOutEarlierWriters(ctx, p)
		}
		if err != nil {
			return connectors.Cursor{}, err
		}
	}
	return connectors.Cursor{}, connectors.Retry(fmt.Errorf("another writer keeps changing the index %s in %s", s.index, s.cluster.name))
}

// takeOver tries to put this writer in the record. The next turn reads who won.
func (s *Sink) takeOver(ctx context.Context, p place, fence connectors.Fence) error {
	if p.record.revision == (revision{}) {
		if err := s.createRecordIndex(ctx); err != nil {
			return err
		}
	}
	stamp := p.record.nextStamp()
	next := record{
		Version: recordVersion, Owner: s.layout.Owner, Fence: fence, Index: p.index.id(), Stamp: stamp, Writer: stamp, revision: p.record.revision,
		Adopted: s.layout.Adopt || p.record.Adopted && s.ownerOf(p) != "",
	}
	if p.record.Owner == s.layout.Owner {
		next.Cursor = p.cursor()
	}
	switch err := s.replaceRecord(ctx, next); {
	case isGone(err):
		return s.foreignRecord()
	case !isConflict(err):
		return err
	}
	return nil
}

// shutOutEarlierWriters leaves later ones alone, since this writer may have been replaced by now.
func (s *Sink) shutOutEarlierWriters(ctx context.Context, p place) error {
	var actions []object
	writers := s.writers(p.index)
	if !slices.Contains(writers, p.record.Writer) {
		actions = append(actions, object{"add": object{"index": s.index, "alias": s.writerAlias(p.record.Writer)}})
	}
	for _, writer := range writers {
		if writer < p.record.Writer {
			actions = append(actions, object{"remove": object{"index": s.index, "alias": s.writerAlias(writer)}})
		}
	}
	if len(actions) == 0 {
		return nil
	}
	return s.cluster.changeAliases(ctx, actions...)
}
