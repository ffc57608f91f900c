package access

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
)

func (s *Service) asAdmin(ctx context.Context, actor Actor, to string, work func(store.Session) error) error {
	if err := actor.Needs(client.Admin, to); err != nil {
		return err
	}
	return s.db.Write(ctx, work)
}

func checkName(name, kind string) error {
	if err := topology.CheckName(name, kind); err != nil {
		return web.NewProblem(http.StatusBadRequest, err.Error())
	}
	return nil
}

// CheckNotify refuses places that a topology's file could not name.
func CheckNotify(places []client.Notify) error {
	if len(places) > topology.MaxNotify {
		return web.Problemf(http.StatusBadRequest, "notify has more than %d places", topology.MaxNotify)
	}
	for _, place := range places {
		if err := topology.CheckNotify(place); err != nil {
			return web.NewProblem(http.StatusBadRequest, err.Error())
		}
	}
	return nil
}

// TeamNamed returns a team, or a problem with the status 404.
func TeamNamed(s store.Session, name string) (client.Team, error) {
	team := client.Team{Name: name}
	found, err := s.Scan("SELECT notify FROM teams WHERE name = ?", store.Args{name}, store.JSON(&team.Notify))
	if err == nil && !found {
		err = web.Problemf(http.StatusNotFound, "there is no team %q; an admin can make it with `millrace catalog team set`", name)
	}
	return team, err
}

// NotifyOf returns where an owner's alerts go. Those of a person go to their team.
func NotifyOf(s store.Session, owner string) (places []client.Notify, _ error) {
	team, err := TeamOf(s, owner)
	if err == nil {
		_, err = s.Scan("SELECT notify FROM teams WHERE name = ?", store.Args{team}, store.JSON(&places))
	}
	return places, err
}

// Teams lists them.
func (s *Service) Teams(ctx context.Context, paging client.Paging) (client.Page[client.Team], error) {
	read := s.db.Read(ctx)
	page, err := store.ByName(read, paging, "SELECT name, notify FROM teams WHERE name > ? ORDER BY name", nil,
		func(t *client.Team) []any { return []any{&t.Name, store.JSON(&t.Notify)} }, func(t client.Team) string { return t.Name })
	if err != nil {
		return page, err
	}
	return page, addQuotas(read, page.Items)
}

// PutTeam creates or replaces one, and returns it as it then is.
func (s *Service) PutTeam(ctx context.Context, actor Actor, team client.Team) (client.Team, error) {
	stored := []client.Team{team}
	err := s.asAdmin(ctx, actor, "change a team", func(tx store.Session) error {
		if err := checkName(team.Name, "team"); err != nil {
			return err
		}
		if err := CheckNotify(team.Notify); err != nil {
			return err
		}
		if err := tx.Exec("REPLACE INTO teams VALUES (?, ?)", team.Name, store.JSON(team.Notify)); err != nil {
			return err
		}
		detail := fmt.Sprint("places to notify: ", len(team.Notify))
		if quota := team.Quota; quota != nil {
			if err := setQuota(tx, team.Name, *quota); err != nil {
				return err
			}
			detail += fmt.Sprintf("; quota: %s, %s", spellBytes(quota.MemoryBytes), spellTasks(quota.Tasks))
		}
		if err := addQuotas(tx, stored); err != nil {
			return err
		}
		return cmp.Or(tx.Revise(), actor.Did(tx, "set", "team", team.Name, "%s", detail))
	})
	return stored[0], err
}

// DeleteTeam removes one with its tokens, grants and quota.
func (s *Service) DeleteTeam(ctx context.Context, actor Actor, name string) error {
	return s.asAdmin(ctx, actor, "delete a team", func(tx store.Session) error {
		if _, err := TeamNamed(tx, name); err != nil {
			return err
		}
		for _, statement := range []string{"DELETE FROM tokens WHERE team = ?", "DELETE FROM grants WHERE team = ?", "DELETE FROM quotas WHERE team = ?", "DELETE FROM teams WHERE name = ?"} {
			if err := tx.Exec(statement, name); err != nil {
				return err
			}
		}
		return cmp.Or(tx.Revise(), actor.Did(tx, "delete", "team", name, ""))
	})
}

// Grant sets a team's access to a registered connection.
func (s *Service) Grant(ctx context.Context, actor Actor, connection string, grant client.Grant) error {
	return s.asAdmin(ctx, actor, "grant access", func(tx store.Session) error {
		if grant.Access != client.Read && grant.Access != client.Write {
			return web.Problemf(http.StatusBadRequest, "access is read or write, not %q", grant.Access)
		}
		if _, err := TeamNamed(tx, grant.Team); err != nil {
			return err
		}
		found, err := tx.Scan("SELECT 1 FROM connections WHERE name = ? AND version > 0", store.Args{connection}, new(int))
		if err != nil {
			return err
		}
		if !found {
			return web.Problemf(http.StatusNotFound, "no connection %q is registered; register it with `millrace apply`", connection)
		}
		if err := tx.Exec("REPLACE INTO grants VALUES (?, ?, ?)", connection, grant.Team, grant.Access); err != nil {
			return err
		}
		return actor.Did(tx, "grant", client.KindConnection, connection, "%s to %s", grant.Access, grant.Team)
	})
}

// RevokeGrant takes one away.
func (s *Service) RevokeGrant(ctx context.Context, actor Actor, connection, team string) error {
	return s.asAdmin(ctx, actor, "revoke access", func(tx store.Session) error {
		found, err := tx.Change("DELETE FROM grants WHERE connection = ? AND team = ?", connection, team)
		if err != nil {
			return err
		}
		if !found {
			return web.Problemf(http.StatusNotFound, "team %q has no grant on %q; see `millrace catalog connections`", team, connection)
		}
		return actor.Did(tx, "revoke", client.KindConnection, connection, "from %s", team)
	})
}

// GrantsOn lists a connection's, by team.
func GrantsOn(s store.Session, connection string) ([]client.Grant, error) {
	return store.List(s, "SELECT team, access FROM grants WHERE connection = ? ORDER BY team", store.Args{connection},
		func(g *client.Grant) []any { return []any{&g.Team, &g.Access} })
}

// Audit lists the log, or one object's part.
func (s *Service) Audit(ctx context.Context, actor Actor, object string, paging client.Paging) (client.Page[client.AuditEntry], error) {
	if err := actor.Needs(client.Admin, "read the audit log"); err != nil {
		return client.Page[client.AuditEntry]{}, err
	}
	where, args := "", store.Args{}
	if object != "" {
		where, args = "object = ? AND ", store.Args{object}
	}
	return store.NewestFirst(s.db.Read(ctx), paging, "SELECT id, at, actor, action, object, detail FROM audit WHERE "+where+"id < ? ORDER BY id DESC", args,
		func(e *client.AuditEntry) []any {
			return []any{&e.ID, store.Time(&e.At), &e.Actor, &e.Action, &e.Object, &e.Detail}
		},
		func(e client.AuditEntry) int64 { return e.ID })
}
