package hbase

import (
	"context"
	"math"
	"strconv"

	"millrace/internal/wide"
)

// Lifetimes has each family's TTL in seconds, or 0 where cells are kept for ever. It is empty if there is no such table.
func (c *Cluster) Lifetimes(ctx context.Context, stored string) (lifetimes []int64, _ error) {
	t := table{c, storedName(stored)}
	schema, err := t.describe(ctx)
	for _, family := range schema.GetColumnFamilies() {
		var seconds int64
		for _, setting := range family.Attributes {
			if string(setting.First) == "TTL" {
				seconds, _ = strconv.ParseInt(string(setting.Second), 10, 64)
			}
		}
		// That is how HBase spells FOREVER.
		lifetimes = append(lifetimes, seconds%math.MaxInt32)
	}
	return lifetimes, t.classify(err)
}

// Discard drops a table and then its ledgers, so that one which breaks off leaves them to say whose it was.
func (c *Cluster) Discard(ctx context.Context, stored string) error {
	s := c.Table(&wide.Table{Stored: stored}).(*store)
	if err := s.drop(ctx); err != nil {
		return s.classify(err)
	}
	return s.dropLedgers(ctx)
}
