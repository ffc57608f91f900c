// Package copies keeps what `millrace copy` reports of its progress. The files never pass through the catalog.
package copies

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

const (
	// patience is how long a running copy may go without a report. It sends one every second.
	patience       = 30 * time.Second
	maxReportBytes = 64 << 10
)

var endings = []string{client.CopyDone, client.CopySwitched, client.CopyStopped, client.CopyFailed}

// Service stores and lists copies.
type Service struct {
	DB  *store.DB
	Now func() time.Time
}

func (s *Service) judged(c client.Copy) client.Copy {
	if c.Running() && s.Now().Sub(c.ReportedAt) > patience {
		c.State, c.BytesPerSecond = client.CopySilent, 0
	}
	return c
}

// List returns a page of them.
func (s *Service) List(ctx context.Context, paging client.Paging) (client.Page[client.Copy], error) {
	page, err := store.ByName(s.DB.Read(ctx), paging, "SELECT progress FROM copies WHERE name > ? ORDER BY name", nil,
		func(c *client.Copy) []any { return []any{store.JSON(c)} }, func(c client.Copy) string { return c.Destination })
	for i, c := range page.Items {
		page.Items[i] = s.judged(c)
	}
	return page, err
}

// Reads returns the copies of each dataset, by its id, as its readers. One that has taken its table's place is none.
func Reads(s store.Session) (map[int64][]client.LastRead, error) {
	all, err := store.List(s, "SELECT progress FROM copies", nil, func(c *client.Copy) []any { return []any{store.JSON(c)} })
	reads := map[int64][]client.LastRead{}
	for _, c := range all {
		if c.State == client.CopySwitched {
			continue
		}
		id, source, err := datasets.Identify(s, c.Source)
		if err != nil && !errors.As(err, new(*web.Problem)) {
			return nil, err
		}
		if err == nil && source.Connection+"."+source.Table != c.Destination {
			reads[id] = append(reads[id], client.LastRead{Reader: c.Destination, By: client.SeenByCopy, At: c.ReportedAt})
		}
	}
	return reads, err
}

func (s *Service) find(in store.Session, destination string) (c client.Copy, found bool, _ error) {
	found, err := in.Scan("SELECT progress FROM copies WHERE name = ?", store.Args{destination}, store.JSON(&c))
	return s.judged(c), found, err
}

func notFound(destination string) error {
	return web.Problemf(http.StatusNotFound, "no copy to %q is known; name the destination, as CONNECTION.NAMESPACE.TABLE", destination)
}

// Get returns one.
func (s *Service) Get(ctx context.Context, destination string) (client.Copy, error) {
	c, found, err := s.find(s.DB.Read(ctx), destination)
	if err == nil && !found {
		err = notFound(destination)
	}
	return c, err
}

func check(c client.Copy) error {
	for _, name := range []string{c.Source, c.Destination} {
		if strings.Count(name, ".") < 2 || len(name) > store.MaxName {
			return web.Problemf(http.StatusBadRequest, "%.80q is not CONNECTION.NAMESPACE.TABLE, in up to %d bytes", name, store.MaxName)
		}
	}
	if encoded, _ := json.Marshal(c); !c.Running() && !slices.Contains(endings, c.State) || c.StartedAt.IsZero() || len(encoded) > maxReportBytes {
		return web.Problemf(http.StatusBadRequest, "a copy's report has a known state and the time of its start, in up to %d bytes", maxReportBytes)
	}
	return nil
}

func mayCopy(tx store.Session, actor access.Actor, c client.Copy) error {
	from, _, _ := strings.Cut(c.Source, ".")
	to, _, _ := strings.Cut(c.Destination, ".")
	err := cmp.Or(actor.Needs(client.Editor, "copy a table"), actor.NeedsGrant(tx, from, client.Read), actor.NeedsGrant(tx, to, client.Write))
	if err != nil || !c.Switch {
		return err
	}
	// A switch first stops the table's sink.
	dataset, err := datasets.Describe(tx, c.Source)
	if errors.As(err, new(*web.Problem)) {
		// One that is not listed yet has no owner.
		err = nil
	}
	return cmp.Or(err, actor.NeedsGrant(tx, from, client.Write), actor.NeedsTeam(client.Editor, dataset.Owner, "switch "+c.Source))
}

// Report stores a copy's progress. The audit log has each run's start, seal and end.
func (s *Service) Report(ctx context.Context, actor access.Actor, c client.Copy) (client.Copy, error) {
	if c.Verified != nil {
		c.Verified.Rows = nil
	}
	if err := check(c); err != nil {
		return c, err
	}
	c.ReportedAt, c.Author, c.Team = s.Now(), actor.Name, actor.Team
	err := s.DB.Write(ctx, func(tx store.Session) error {
		last, _, err := s.find(tx, c.Destination)
		if err != nil {
			return err
		}
		// Grants are checked at a run's start, like a topology's when it is applied.
		goesOn := last.StartedAt.Equal(c.StartedAt) && last.Author == c.Author && last.Source == c.Source && last.Switch == c.Switch
		if !goesOn {
			if err := mayCopy(tx, actor, c); err != nil {
				return err
			}
		}
		// One that follows may still be running when a later run switches.
		if c.StartedAt.Before(last.StartedAt) && (last.Running() || last.State == client.CopySwitched) {
			return nil
		}
		if !goesOn || c.State != last.State && (!c.Running() || c.State == client.CopySwitching) {
			err = actor.Did(tx, "copy", client.KindDataset, c.Source, "to %s: %s", c.Destination, c.State)
		}
		return cmp.Or(err, tx.Exec("REPLACE INTO copies VALUES (?, ?)", c.Destination, store.JSON(c)))
	})
	return c, err
}

// Forget takes one off the list.
func (s *Service) Forget(ctx context.Context, actor access.Actor, destination string) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		c, found, err := s.find(tx, destination)
		if err != nil || !found {
			return cmp.Or(err, notFound(destination))
		}
		if err := actor.NeedsTeam(client.Editor, c.Team, "forget the copy to "+destination); err != nil {
			return err
		}
		if c.Running() {
			return web.Problemf(http.StatusConflict, "the copy to %s is running; stop its command first", destination)
		}
		return cmp.Or(tx.Exec("DELETE FROM copies WHERE name = ?", destination), actor.Did(tx, "forget", client.KindDataset, c.Source, "the copy to %s", destination))
	})
}
