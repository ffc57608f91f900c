package client

import (
	"context"
	"net/http"
	"time"
)

// The roles. Each may do all that the one before it may.
const (
	// Viewer reads descriptions and health, and the rows of connections that its team has a grant on.
	Viewer = "viewer"
	// Editor also applies, runs and answers for its team's topologies.
	Editor = "editor"
	// Admin also registers connections, and manages teams, tokens and grants.
	Admin = "admin"
)

// Identity is who the catalog takes a caller for.
type Identity struct {
	// Name is the token's, "root" for the process's own token, or "local" on loopback with none.
	Name string `json:"name"`
	Team string `json:"team,omitempty"`
	Role string `json:"role"`
}

// Team owns topologies and datasets.
type Team struct {
	Name string `json:"name,omitempty"`
	// Notify is where alerts go for its topologies that name no place themselves.
	Notify []Notify `json:"notify,omitempty"`
	// Quota bounds what its applied topologies may ask of a fleet. PutTeam leaves it as it is if it is nil.
	Quota *Capacity `json:"quota,omitempty"`
	// Usage is what they ask now. PutTeam ignores it.
	Usage Capacity `json:"usage,omitzero"`
}

// Capacity is an amount of a fleet. In a quota, 0 is no limit.
type Capacity struct {
	MemoryBytes int64 `json:"memory_bytes"`
	Tasks       int64 `json:"tasks"`
}

// Notify is a place for alerts.
type Notify struct {
	// Type is webhook, slack or alertmanager.
	Type string `json:"type"`
	// URL is as written. The catalog's process expands its ${NAME} and ${file:path}.
	URL string `json:"url"`
	// AfterSeconds is how long a condition must hold before it is sent.
	AfterSeconds float64 `json:"after_seconds"`
}

// Token describes one, without its secret.
type Token struct {
	Identity
	CreatedAt time.Time `json:"created_at"`
}

// Secret is shown once. The catalog keeps only its digest.
type Secret struct {
	Secret    string    `json:"secret"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// The levels of a grant.
const (
	// Read lets a team's views read a connection, and its members see rows.
	Read = "read"
	// Write also lets its sinks and indexes write there.
	Write = "write"
)

// Grant is what a team may do with a connection.
type Grant struct {
	Team   string `json:"team,omitempty"`
	Access string `json:"access"`
}

// AuditEntry is one change, or one look at rows.
type AuditEntry struct {
	ID     int64     `json:"id"`
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Action string    `json:"action"`
	// Object is KIND/NAME, such as topology/orders.
	Object string `json:"object"`
	Detail string `json:"detail,omitempty"`
}

// Me returns the caller's identity.
func (c Catalog) Me(ctx context.Context) (Identity, error) { return get[Identity](ctx, c, route("me")) }

// Owner is a team or a person.
type Owner struct {
	Name string `json:"name"`
	// Team is the person's, or else the name itself.
	Team string `json:"team"`
}

// Owner tells which team answers for one.
func (c Catalog) Owner(ctx context.Context, name string) (Owner, error) {
	return get[Owner](ctx, c, route("owners", name))
}

// OpenSession returns a secret that stands for the caller's token for 12 hours, or until that is revoked.
func (c Catalog) OpenSession(ctx context.Context) (Secret, error) {
	return submit[Secret](ctx, c, http.MethodPost, route("session"), struct{}{})
}

// CloseSession ends the session whose secret the client has.
func (c Catalog) CloseSession(ctx context.Context) error { return c.remove(ctx, route("session")) }

// Teams lists them by name.
func (c Catalog) Teams(ctx context.Context, paging Paging) (Page[Team], error) {
	return get[Page[Team]](ctx, c, route("teams")+paging.with())
}

// PutTeam creates or replaces a team.
func (c Catalog) PutTeam(ctx context.Context, team Team) (Team, error) {
	return submit[Team](ctx, c, http.MethodPut, route("teams", team.Name), team)
}

// DeleteTeam removes a team with its tokens and grants.
func (c Catalog) DeleteTeam(ctx context.Context, name string) error {
	return c.remove(ctx, route("teams", name))
}

// Tokens lists them by name.
func (c Catalog) Tokens(ctx context.Context, paging Paging) (Page[Token], error) {
	return get[Page[Token]](ctx, c, route("tokens")+paging.with())
}

// CreateToken makes a token for an identity. Only an admin's may have no team.
func (c Catalog) CreateToken(ctx context.Context, identity Identity) (Secret, error) {
	return submit[Secret](ctx, c, http.MethodPost, route("tokens"), identity)
}

// RevokeToken ends a token and its sessions at once.
func (c Catalog) RevokeToken(ctx context.Context, name string) error {
	return c.remove(ctx, route("tokens", name))
}

// Grant sets a team's access to a connection.
func (c Catalog) Grant(ctx context.Context, connection string, grant Grant) (Grant, error) {
	return submit[Grant](ctx, c, http.MethodPut, route("connections", connection, "grants", grant.Team), grant)
}

// RevokeGrant takes it away. Topologies that are applied go on, but cannot be changed.
func (c Catalog) RevokeGrant(ctx context.Context, connection, team string) error {
	return c.remove(ctx, route("connections", connection, "grants", team))
}

// Audit lists the log, newest first: all of it, or one object's part.
func (c Catalog) Audit(ctx context.Context, object string, paging Paging) (Page[AuditEntry], error) {
	return get[Page[AuditEntry]](ctx, c, route("audit")+paging.with("object", object))
}
