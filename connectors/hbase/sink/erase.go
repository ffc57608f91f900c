package sink

import (
	"cmp"
	"context"
	"fmt"

	"millrace/connectors"
	"millrace/internal/wide"
)

var _ connectors.Erasable = (*Sink)(nil)

// Place implements connectors.Erasable.
func (s *Sink) Place() string {
	return fmt.Sprintf("the HBase table %s (only the family %s, if it has others)", s.config.Table, s.config.Family)
}

// Erase implements connectors.Erasable.
func (s *Sink) Erase(ctx context.Context) error {
	families, err := s.config.Cluster.Families(ctx, s.config.Table)
	if err != nil {
		return err
	}
	stored, err := s.readRecord(ctx)
	switch {
	case err != nil:
		return err
	case stored.Owner == s.layout.Owner:
	case len(families) == 0:
		return nil
	case stored.Owner != "":
		return connectors.NotOwned(s.Place(), stored.Owner)
	default:
		if filled, err := s.hasCells(ctx); !filled {
			return err
		}
		return connectors.NotOwned(s.Place(), "")
	}
	if len(families) <= 1 {
		return s.store.Drop(ctx)
	}
	if swapped, err := s.swap(ctx, stored, record{Owner: stored.Owner, Fence: stored.Fence}); !swapped {
		return cmp.Or(err, connectors.ErrCursorMoved)
	}
	for chunk, err := range s.Scan(ctx, nil) {
		batch := make([]wide.Mutation, len(chunk))
		for i, row := range chunk {
			batch[i] = wide.Mutation{Key: row.Key, ClearPrefixes: []wide.Cell{{Family: []byte(s.config.Family)}}}
		}
		if err == nil {
			err = s.write(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	return s.ledger.Delete(ctx, []string{recordName})
}

// hasCells is hasRows for the sink's family alone.
func (s *Sink) hasCells(ctx context.Context) (bool, error) {
	for chunk, err := range s.Scan(ctx, nil) {
		if err != nil || len(chunk) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}
