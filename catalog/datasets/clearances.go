package datasets

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Clearances has the names of the datasets that may hold personal data. They are kept apart from tags, which owners
// set. An alias clears nothing, or an owner could name a dataset into a clearance.
type Clearances map[string]bool

// ReadClearances returns them all.
func ReadClearances(s store.Session) (Clearances, error) {
	names, err := store.Values[string](s, "SELECT dataset FROM clearances")
	all := Clearances{}
	for _, name := range names {
		all[name] = true
	}
	return all, err
}

// Cover reports whether a dataset is cleared.
func (c Clearances) Cover(name string) bool {
	for end := 0; end <= len(name) && len(c) > 0; end++ {
		if c[name[:end]+"*"] {
			return true
		}
	}
	return c[name]
}

// Clearances lists them.
func (s *Service) Clearances(ctx context.Context, paging client.Paging) (client.Page[client.Clearance], error) {
	return store.ByName(s.db.Read(ctx), paging, "SELECT dataset, reason, author, at FROM clearances WHERE dataset > ? ORDER BY dataset", nil,
		func(c *client.Clearance) []any { return []any{&c.Dataset, &c.Reason, &c.By, store.Time(&c.At)} }, func(c client.Clearance) string { return c.Dataset })
}

// Clear stores a clearance. One for an alias is for its target.
func (s *Service) Clear(ctx context.Context, actor access.Actor, c client.Clearance, now time.Time) (client.Clearance, error) {
	if err := actor.Needs(client.Admin, "clear a dataset for personal data"); err != nil {
		return c, err
	}
	if c.Reason, c.By, c.At = strings.TrimSpace(c.Reason), actor.Name, now.UTC(); c.Reason == "" || len(c.Reason) > maxDescription {
		return c, web.Problemf(http.StatusBadRequest, "a clearance needs a reason, of up to %d bytes", maxDescription)
	}
	if !strings.ContainsAny(c.Dataset, "./") || len(c.Dataset) > store.MaxName {
		return c, web.NewProblem(http.StatusBadRequest, "name a dataset as CONNECTION.TABLE, or many as CONNECTION.* or CONNECTION.PREFIX*")
	}
	err := s.db.Write(ctx, func(tx store.Session) error {
		alias, err := AliasOf(tx, c.Dataset)
		if err != nil {
			return err
		}
		c.Dataset = alias.Target
		return cmp.Or(tx.Exec("REPLACE INTO clearances VALUES (?, ?, ?, ?)", c.Dataset, c.Reason, c.By, store.Millis(now)), actor.Did(tx, "clear", "dataset", c.Dataset, "%s", c.Reason))
	})
	return c, err
}

// RevokeClearance takes one away.
func (s *Service) RevokeClearance(ctx context.Context, actor access.Actor, name string) error {
	if err := actor.Needs(client.Admin, "revoke a clearance"); err != nil {
		return err
	}
	return s.db.Write(ctx, func(tx store.Session) error {
		alias, err := AliasOf(tx, name)
		if err != nil {
			return err
		}
		found, err := tx.Change("DELETE FROM clearances WHERE dataset = ?", name)
		if err == nil && !found {
			found, err = tx.Change("DELETE FROM clearances WHERE dataset = ?", alias.Target)
		}
		if !found {
			return cmp.Or[error](err, web.Problemf(http.StatusNotFound, "there is no clearance for %q; `millrace rules clearances` lists them", name))
		}
		return actor.Did(tx, "unclear", "dataset", name, "")
	})
}
