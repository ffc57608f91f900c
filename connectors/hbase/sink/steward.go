package sink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/hbase"
	"millrace/internal/wide"
)

// Steward implements connectors.Steward for a cluster's tables, and closes the cluster.
type Steward struct{ Cluster *hbase.Cluster }

// Close implements connectors.Steward.
func (w Steward) Close() error { return w.Cluster.Close() }

// Inspect implements connectors.Steward.
func (w Steward) Inspect(ctx context.Context, name string) (*client.Storage, error) {
	families, err := w.Cluster.Lifetimes(ctx, name)
	if err != nil || len(families) == 0 {
		return nil, err
	}
	found := &client.Storage{}
	if slices.Min(families) > 0 {
		found.RetentionSeconds = slices.Max(families)
	}
	s := &Sink{config: Config{Table: name}, ledger: w.Cluster.Ledger(&wide.Table{Stored: name}, ledgerName)}
	stored, err := s.readRecord(ctx)
	if err != nil || stored.encoded == nil {
		return found, err
	}
	switch found.Writer, found.Fence, found.Mark = stored.Owner, uint64(stored.Fence), fmt.Sprintf("%.12x", sha256.Sum256(stored.encoded)); {
	case stored.Adopted:
		found.Kept = connectors.Adopted
	case len(families) > 1:
		found.Kept = "it has other column families beside its sink's; `millrace remove --with-data` deletes only that one's cells"
	}
	return found, nil
}

// Purge implements connectors.Steward. The record goes last, as it is what shows the table to be ours.
func (w Steward) Purge(ctx context.Context, name string, seen client.Storage) (connectors.Purged, error) {
	now, err := w.Inspect(ctx, name)
	if err == nil && now != nil {
		err = connectors.CheckSame(*now, seen)
	}
	if err == nil {
		err = w.Cluster.Discard(ctx, name)
	}
	return connectors.Purged{}, err
}
