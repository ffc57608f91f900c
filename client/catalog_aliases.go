package client

import (
	"context"
	"net/http"
	"time"
)

// The states of a dataset's name.
const (
	NameOpen = "open"
	// NameClosed goes on working for those who use it, and is refused to all others.
	NameClosed = "closed"
	// NameDropped is refused to everyone, with the name to use in its place.
	NameDropped = "dropped"
)

// Alias is one of the names of a dataset that has several.
type Alias struct {
	Name string `json:"name"`
	// Target is CONNECTION.TABLE as the server knows it. It equals Name for the dataset's own name.
	Target string `json:"target"`
	State  string `json:"state"`
	// Author and At tell of its last change.
	Author string    `json:"author"`
	At     time.Time `json:"at"`
	// Users is left out of a list of all aliases.
	Users []NameUser `json:"users,omitempty"`
}

// The ways in which a name is used.
const (
	// ByTopology is an applied topology that spells it.
	ByTopology = "topology"
	// ByFile is a topology that spells it, and is run from a file.
	ByFile = "file"
	// ByPattern is a topology that reaches the table without spelling it, as through a glob.
	ByPattern = "pattern"
	// ByEndpoint is a token that has loaded it at the Iceberg endpoint.
	ByEndpoint = "endpoint"
)

// NameUser is a topology or a reader that uses a name.
type NameUser struct {
	Way    string `json:"way"`
	Name   string `json:"name"`
	Owner  string `json:"owner,omitempty"`
	Writes bool   `json:"writes,omitempty"`
	// Agent and LastAt are a reader's.
	Agent  string    `json:"agent,omitempty"`
	LastAt time.Time `json:"last_at,omitzero"`
}

// AliasChange has either a Target or a State.
type AliasChange struct {
	// Target is any name of the dataset that the name is to stand for.
	Target string `json:"target,omitempty"`
	// Move lets the name be one that is in use. It and all other names of its dataset then stand for Target.
	Move  bool   `json:"move,omitempty"`
	State string `json:"state,omitempty"`
	// Force goes ahead although files or readers still use the name. Applied topologies are never broken.
	Force bool `json:"force,omitempty"`
}

// Aliases lists the names of all datasets that have several, by name.
func (c Catalog) Aliases(ctx context.Context, paging Paging) (Page[Alias], error) {
	return get[Page[Alias]](ctx, c, route("aliases")+paging.with())
}

// Names lists all names of a dataset, given any of them, each with its users.
func (c Catalog) Names(ctx context.Context, name string) ([]Alias, error) {
	return get[[]Alias](ctx, c, route("datasets", name, "names"))
}

// ChangeAlias adds, moves, closes, opens or drops a name, and returns all names of its dataset.
func (c Catalog) ChangeAlias(ctx context.Context, name string, change AliasChange) ([]Alias, error) {
	return submit[[]Alias](ctx, c, http.MethodPut, route("aliases", name), change)
}

// LeftBehind ends the name of a dataset whose own has moved to another.
const LeftBehind = "~old"

// MoveName has a name, and all others of its dataset, stand for another dataset. Applied topologies that use them restart.
func (c Catalog) MoveName(ctx context.Context, name, target string) error {
	_, err := c.ChangeAlias(ctx, name, AliasChange{Target: target, Move: true})
	return err
}

// ForgetAlias frees a dropped name for another use.
func (c Catalog) ForgetAlias(ctx context.Context, name string) error {
	return c.remove(ctx, route("aliases", name))
}
