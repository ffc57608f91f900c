// Package access knows who is calling and what they may do: teams, tokens, grants and the audit log.
package access

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

// Actor is a caller who has been recognised.
type Actor struct {
	Name, Team, Role string
	// directory is nil for an admin.
	directory *Directory
}

// Identity is what the caller is told of itself.
func (a Actor) Identity() client.Identity {
	return client.Identity{Name: a.Name, Team: a.Team, Role: a.Role}
}

// Owns reports whether an owner is the actor's team, or a person in that.
func (a Actor) Owns(owner string) bool {
	return a.Team == owner || a.Team != "" && a.Team == a.directory.TeamOf(owner)
}

// The callers that have no token of the catalog's.
var (
	// Root has the process's own token.
	Root = Actor{Name: "root", Role: client.Admin}
	// Local is on loopback, where the process has none.
	Local = Actor{Name: "local", Role: client.Admin}
)

var roles = []string{client.Viewer, client.Editor, client.Admin}

// IsAdmin reports whether the actor may do everything.
func (a Actor) IsAdmin() bool { return a.Role == client.Admin }

// Needs refuses an actor below a role.
func (a Actor) Needs(role, to string) error {
	if slices.Index(roles, a.Role) < slices.Index(roles, role) {
		return web.Problemf(http.StatusForbidden, "it takes the role %s to %s, and %s has the role %s; ask an admin", role, to, a.Name, a.Role)
	}
	return nil
}

// NeedsTeam is Needs, and refuses also all but admins and the owner's members.
func (a Actor) NeedsTeam(role, owner, to string) error {
	if err := a.Needs(role, to); err != nil || a.IsAdmin() || a.Owns(owner) {
		return err
	}
	if owner == "" {
		return web.Problemf(http.StatusForbidden, "only an admin may %s, since it has no owner; ask one to make it team %s's", to, a.Team)
	}
	return web.Problemf(http.StatusForbidden, "only team %s or an admin may %s, and %s is in team %s", cmp.Or(a.directory.TeamOf(owner), owner), to, a.Name, a.Team)
}

// NeedsGrant refuses an actor whose team may not read, or write, a connection.
func (a Actor) NeedsGrant(s store.Session, connection, level string) error {
	if a.IsAdmin() {
		return nil
	}
	var held string
	_, err := s.Scan("SELECT access FROM grants WHERE connection = ? AND team = ?", store.Args{connection, a.Team}, &held)
	if err != nil || held == level || held == client.Write {
		return err
	}
	return web.Problemf(http.StatusForbidden, "team %s may not %s the connection %s; an admin can allow it with `millrace catalog grant %[3]s %[1]s %[2]s`", a.Team, level, connection)
}

// Did adds to the audit log. In the session of the change itself, neither is kept without the other.
func (a Actor) Did(s store.Session, action, kind, name, detail string, args ...any) error {
	object := kind + "/" + name
	return s.Exec("INSERT INTO audit (at, actor, action, object, detail) VALUES (?, ?, ?, ?, ?)",
		store.Millis(time.Now()), a.Name, action, object[:min(len(object), store.MaxName)], fmt.Sprintf(detail, args...))
}
