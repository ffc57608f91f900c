package datasets

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Limits on what people say.
const (
	maxDescription = 8000
	maxTags        = 32
	maxOwner       = 200
)

var tagPattern = regexp.MustCompile(`^[\pL\pM\pN_./=-]{1,64}$`)

// Annotate changes a dataset's owner, or its own or a column's description or tags.
func (s *Service) Annotate(ctx context.Context, actor access.Actor, name string, change client.Annotation) (client.Dataset, error) {
	err := s.db.Write(ctx, func(tx store.Session) error {
		d, err := named(tx, name)
		if err != nil {
			return err
		}
		if d.Owner != "" {
			err = actor.NeedsTeam(client.Editor, d.Owner, "describe "+name)
		} else if err = actor.Needs(client.Editor, "describe "+name); err == nil && d.connection != "" {
			err = actor.NeedsGrant(tx, d.connection, client.Read)
		}
		if err != nil {
			return err
		}
		done, err := d.annotate(change)
		if err != nil {
			return err
		}
		if err := d.save(tx); err != nil {
			return err
		}
		if err := spreadPersonal(tx, d.id); err != nil {
			return err
		}
		return actor.Did(tx, "annotate", "dataset", name, "%s", strings.Join(done, "; "))
	})
	if err != nil {
		return client.Dataset{}, err
	}
	return s.Get(ctx, name)
}

// annotate returns what it did, for the audit log.
func (d *dataset) annotate(change client.Annotation) (done []string, _ error) {
	if change.Column != "" {
		column, err := d.column(change.Column)
		if err != nil {
			return nil, err
		}
		done = append(done, "column "+column)
	}
	key := strings.ToLower(change.Column)
	said := d.Notes[key]
	if change.Owner != nil {
		if d.Owner = strings.TrimSpace(*change.Owner); key != "" || len(d.Owner) > maxOwner {
			return nil, web.Problemf(http.StatusBadRequest, "an owner is a whole dataset's, and has at most %d bytes", maxOwner)
		}
		done = append(done, "owner "+d.Owner)
	}
	if change.Description != nil {
		if said.Description = strings.TrimSpace(*change.Description); len(said.Description) > maxDescription {
			return nil, web.Problemf(http.StatusBadRequest, "a description has at most %d bytes; link to the rest", maxDescription)
		}
		done = append(done, "description")
	}
	if change.Tags != nil {
		said.Tags = nil
		for _, tag := range *change.Tags {
			if tag = strings.ToLower(strings.TrimSpace(tag)); !tagPattern.MatchString(tag) || len(said.Tags) == maxTags {
				return nil, web.Problemf(http.StatusBadRequest, "the tag %q cannot be added; give up to %d, each of up to 64 letters, digits and _ . / = -", clip(tag, 80), maxTags)
			}
			said.Tags = append(said.Tags, tag)
		}
		said.Tags = slices.Compact(slices.Sorted(slices.Values(said.Tags)))
		done = append(done, "tags "+strings.Join(said.Tags, ", "))
	}
	if d.Notes == nil {
		d.Notes = map[string]note{}
	}
	if d.Notes[key] = said; said.Description == "" && said.Tags == nil {
		delete(d.Notes, key)
	}
	return done, nil
}

// NoteRead records that someone has loaded a table, which it registers if discovery has not come to it yet.
func (s *Service) NoteRead(ctx context.Context, actor access.Actor, shape client.Shape, agent string) error {
	return s.db.Write(ctx, func(tx store.Session) error {
		d, err := sight(tx, sighting{Shape: shape})
		if err != nil {
			return err
		}
		var loads int64
		var last time.Time
		if _, err := tx.Scan("SELECT loads, last_at FROM readers WHERE dataset = ? AND name = ?", store.Args{d.id, actor.Name}, &loads, store.Time(&last)); err != nil {
			return err
		}
		now, agent := s.Now(), clip(agent, 200)
		// A dashboard loads its tables all day, so the log gets one entry an hour.
		if !now.Truncate(time.Hour).Equal(last.Truncate(time.Hour)) {
			if err := actor.Did(tx, "read", "dataset", d.name, "%s", agent); err != nil {
				return err
			}
		}
		return tx.Exec("REPLACE INTO readers VALUES (?, ?, ?, ?, ?, ?)", d.id, actor.Name, actor.Team, agent, loads+1, store.Millis(now))
	})
}

const selectReader = "SELECT d.name, r.name, r.team, r.agent, r.loads, r.last_at FROM readers r JOIN datasets d ON d.id = r.dataset WHERE r.dataset = ? "

func readerFields(r *client.Reader) []any {
	return []any{&r.Dataset, &r.Name, &r.Team, &r.Agent, &r.Reads, store.Time(&r.LastAt)}
}

// Readers lists who has loaded a table.
func (s *Service) Readers(ctx context.Context, name string, paging client.Paging) (client.Page[client.Reader], error) {
	read := s.db.Read(ctx)
	d, err := named(read, name)
	if err != nil {
		return client.Page[client.Reader]{}, err
	}
	return store.ByName(read, paging, selectReader+"AND r.name > ? ORDER BY r.name", store.Args{d.id}, readerFields, func(r client.Reader) string { return r.Name })
}
