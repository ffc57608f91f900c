package redis

import (
	"context"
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
	stored, err := s.readRecord(ctx)
	switch {
	case err != nil:
		return err
	case stored.stamp == "":
		if key, err := s.anyKey(ctx); err != nil || key == "" {
			return err
		}
	}
	if stored.owner != s.layout.Owner {
		return connectors.NotOwned(s.Place(), stored.owner)
	}
	cursor, err := s.Claim(ctx, stored.fence+1)
	if err == nil {
		err = s.Apply(ctx, func(func(connectors.Chunk, error) bool) {}, cursor, connectors.Cursor{})
	}
	if err == nil {
		err = s.Apply(ctx, s.deletesOfAll(ctx), connectors.Cursor{}, connectors.Cursor{})
	}
	if err != nil {
		return err
	}
	return s.classify(s.client.Del(ctx, s.recordKey).Err())
}

func (s *Sink) deletesOfAll(ctx context.Context) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		for page, err := range s.storedKeys(ctx) {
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
