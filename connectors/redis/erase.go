package redis

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"millrace/connectors"
)

var _ connectors.Erasable = (*Sink)(nil)

// Place implements connectors.Erasable.
func (s *Sink) Place() string {
	return fmt.Sprintf("the keys %s in %s", s.keys.template.glob(), s.server())
}

// Erase implements connectors.Erasable. The record goes last, as it is what shows the keys to be ours.
func (s *Sink) Erase(ctx context.Context) error {
	stored, owner, key, err := s.readOwner(ctx)
	switch {
	case err != nil, owner == "" && key == "":
		return err
	case owner != s.layout.Owner:
		return connectors.NotOwned(s.Place(), owner)
	}
	// A higher fence would shut the sink's own writer out for good, should this break off.
	cursor, err := s.Claim(ctx, max(stored.fence, s.held.fence))
	if fenced, ok := errors.AsType[*connectors.FencedError](err); ok && stored.stamp == "" {
		// A cluster's guards have outlived the record.
		cursor, err = s.Claim(ctx, fenced.By)
	}
	if err == nil {
		err = s.Apply(ctx, func(func(connectors.Chunk, error) bool) {}, cursor, connectors.Cursor{})
	}
	if err == nil {
		err = s.Apply(ctx, s.deletesOfAll(ctx), connectors.Cursor{}, connectors.Cursor{})
	}
	if err != nil {
		return err
	}
	if g := s.guards; g != nil {
		s.guards = nil
		pipe := s.client.Pipeline()
		for at := range g.versions {
			pipe.Del(ctx, s.guardKey(at))
		}
		if err := s.exec(ctx, pipe); err != nil {
			return err
		}
	}
	s.claimed.Store(false)
	return s.eraseRecords(ctx)
}

func (s *Sink) deletesOfAll(ctx context.Context) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		for page, err := range s.storedKeys(ctx) {
			if page = s.keepShare(page); err == nil && s.purging != nil {
				page, err = s.purging.choose(ctx, s.deployment, page)
			}
			chunk := make(connectors.Chunk, len(page))
			for i, key := range page {
				chunk[i] = connectors.Record{Key: []byte(key), Weight: -1}
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}
