package alert

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

const (
	longestSilence = 30 * 24 * time.Hour
	maxReason      = 1000
	// keepResolved is how long an incident that is over can be looked up.
	keepResolved = 30 * 24 * time.Hour
)

// selectAlert takes the time as its first value.
const selectAlert = `SELECT id, name, topology, part, owner, summary, findings, since, resolved_at, acked_by,
	resolved_at = 0 AND EXISTS (SELECT 1 FROM silences s WHERE s.topology = a.topology AND s.alert IN ('', a.name) AND s.ends_at > ?),
	(SELECT COUNT(*) FROM deliveries WHERE alert = a.id AND told > 0),
	COALESCE((SELECT MAX(error) FROM deliveries WHERE alert = a.id), '')
	FROM alerts a `

func alertFields(a *client.Alert) []any {
	return []any{
		&a.ID, &a.Name, &a.Topology, &a.Part, &a.Owner, &a.Summary, store.JSON(&a.Findings), store.Time(&a.Since), store.Time(&a.ResolvedAt), &a.AckedBy,
		&a.Silenced, &a.Sent, &a.Undelivered,
	}
}

func (s *Service) alert(in store.Session, id int64) (a client.Alert, _ error) {
	found, err := in.Scan(selectAlert+"WHERE id = ?", store.Args{store.Millis(s.Now()), id}, alertFields(&a)...)
	if err == nil && !found {
		err = web.Problemf(http.StatusNotFound, "there is no alert %d; see `millrace alerts`", id)
	}
	return a, err
}

// List returns the open alerts, or the resolved ones.
func (s *Service) List(ctx context.Context, q client.AlertQuery, paging client.Paging) (client.Page[client.Alert], error) {
	where, args := "resolved_at = 0", store.Args{store.Millis(s.Now())}
	if q.Resolved {
		where = "resolved_at + 0 > 0"
	}
	if q.Topology != "" {
		where, args = where+" AND topology = ?", append(args, q.Topology)
	}
	return store.NewestFirst(s.DB.Read(ctx), paging, selectAlert+"WHERE "+where+" AND id < ? ORDER BY id DESC", args, alertFields, func(a client.Alert) int64 { return a.ID })
}

// Acknowledge records who is seeing to an alert.
func (s *Service) Acknowledge(ctx context.Context, actor access.Actor, id int64) (a client.Alert, err error) {
	err = s.DB.Write(ctx, func(tx store.Session) error {
		if a, err = s.alert(tx, id); err != nil {
			return err
		}
		if err := actor.NeedsTeam(client.Editor, a.Owner, "acknowledge an alert of "+a.Topology); err != nil {
			return err
		}
		a.AckedBy = actor.Name
		if err := tx.Exec("UPDATE alerts SET acked_by = ? WHERE id = ?", actor.Name, id); err != nil {
			return err
		}
		return actor.Did(tx, "acknowledge", client.KindTopology, a.Topology, "alert %d, %s", id, a.Name)
	})
	return a, err
}

// Silences lists those in force.
func (s *Service) Silences(ctx context.Context, paging client.Paging) (client.Page[client.Silence], error) {
	return store.NewestFirst(s.DB.Read(ctx), paging, "SELECT id, topology, alert, ends_at, reason, author FROM silences WHERE ends_at > ? AND id < ? ORDER BY id DESC", store.Args{store.Millis(s.Now())},
		func(q *client.Silence) []any {
			return []any{&q.ID, &q.Topology, &q.Alert, store.Time(&q.Until), &q.Reason, &q.By}
		}, func(q client.Silence) int64 { return q.ID })
}

func maySilence(tx store.Session, actor access.Actor, topology string) (known bool, _ error) {
	var owner string
	known, err := tx.Scan("SELECT owner FROM topologies WHERE name = ?", store.Args{topology}, &owner)
	return known, cmp.Or(err, actor.NeedsTeam(client.Editor, owner, "silence "+topology))
}

// Silence adds one.
func (s *Service) Silence(ctx context.Context, actor access.Actor, silence client.Silence) (client.Silence, error) {
	if left := silence.Until.Sub(s.Now()); left <= 0 || left > longestSilence+time.Minute || len(silence.Reason) > maxReason {
		return silence, web.Problemf(http.StatusBadRequest, "a silence ends within the next 30 days, and its reason has at most %d bytes", maxReason)
	}
	if silence.Alert != "" && !slices.Contains(status.EveryAlert, silence.Alert) {
		return silence, web.Problemf(http.StatusBadRequest, "there is no alert named %q%s", silence.Alert, suggest.Clause(silence.Alert, status.EveryAlert))
	}
	silence.By = actor.Name
	err := s.DB.Write(ctx, func(tx store.Session) error {
		known, err := maySilence(tx, actor, silence.Topology)
		if !known && (err == nil || !actor.IsAdmin()) {
			return web.Problemf(http.StatusNotFound, "the catalog knows no topology %q; `millrace status` lists them", silence.Topology)
		}
		if err == nil {
			silence.ID, err = tx.Insert("INSERT INTO silences (topology, alert, ends_at, reason, author) VALUES (?, ?, ?, ?, ?)", silence.Topology, silence.Alert, store.Millis(silence.Until), silence.Reason, silence.By)
		}
		if err != nil {
			return err
		}
		return actor.Did(tx, "silence", client.KindTopology, silence.Topology, "%s until %s", cmp.Or(silence.Alert, "all"), silence.Until.UTC().Format(time.RFC3339))
	})
	return silence, err
}

// Unsilence ends one.
func (s *Service) Unsilence(ctx context.Context, actor access.Actor, id int64) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		var topology string
		found, err := tx.Scan("SELECT topology FROM silences WHERE id = ?", store.Args{id}, &topology)
		if !found {
			return cmp.Or[error](err, web.Problemf(http.StatusNotFound, "there is no silence %d; see `millrace alerts`", id))
		}
		if _, err := maySilence(tx, actor, topology); err != nil {
			return err
		}
		if err := tx.Exec("DELETE FROM silences WHERE id = ?", id); err != nil {
			return err
		}
		return actor.Did(tx, "unsilence", client.KindTopology, topology, "silence %d", id)
	})
}

// Prune drops the incidents and silences that ended long ago.
func (s *Service) Prune(ctx context.Context) error {
	before := store.Millis(s.Now().Add(-keepResolved))
	return s.DB.Write(ctx, func(tx store.Session) error {
		for _, statement := range []string{
			"DELETE FROM deliveries WHERE alert IN (SELECT id FROM alerts WHERE resolved_at BETWEEN 1 AND ?)",
			"DELETE FROM alerts WHERE resolved_at BETWEEN 1 AND ?", "DELETE FROM silences WHERE ends_at < ?",
		} {
			if err := tx.Exec(statement, before); err != nil {
				return err
			}
		}
		return nil
	})
}
