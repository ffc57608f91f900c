package elasticsearch

import (
	"context"
	"fmt"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"millrace/connectors"
)

var _ connectors.Erasable = (*Sink)(nil)

// Place implements connectors.Erasable.
func (s *Sink) Place() string { return fmt.Sprintf("the index %s in %s", s.index, s.cluster.name) }

// Erase implements connectors.Erasable. A record says nothing once its index is gone.
func (s *Sink) Erase(ctx context.Context) error {
	p, err := s.look(ctx)
	if err != nil {
		return err
	}
	if owner := s.ownerOf(p); p.index != nil && owner != s.layout.Owner {
		return connectors.NotOwned(s.Place(), owner)
	}
	if p.record.Owner != s.layout.Owner {
		return nil
	}
	for _, index := range []string{s.index, s.recordIndex()} {
		if err := s.cluster.change(ctx, esapi.IndicesDeleteRequest{Index: []string{index}}); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}
