package client

import (
	"context"
	"net/http"
)

// The kinds of resource that every catalog has, besides KindTopology.
const (
	KindDataset = "dataset"
	KindPerson  = "person"
)

// The types of a feature.
const (
	BoolFeature  = "bool"
	IntFeature   = "int"
	FloatFeature = "float"
	TextFeature  = "text"
	TimeFeature  = "time"
	// ListFeature is a list of texts, and RecordsFeature one of objects.
	ListFeature    = "list"
	RecordsFeature = "records"
)

// Kind is a kind of resource, with the features that rules can read of each.
type Kind struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Owner is the team whose editors may push resources, as admins may.
	Owner    string    `json:"owner,omitempty"`
	Features []Feature `json:"features"`
	// BuiltIn says that no user has defined it, and Pushed that users send its resources in.
	BuiltIn bool `json:"built_in,omitempty"`
	Pushed  bool `json:"pushed,omitempty"`
}

// Feature is one thing that is known of each resource of a kind.
type Feature struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	// Optional says that a pushed resource that leaves it out has none. Otherwise it is then unknown.
	Optional bool `json:"optional,omitempty"`
}

// Resource is one of a kind.
type Resource struct {
	Name string `json:"name"`
	// Owner is a team or a person.
	Owner    string         `json:"owner,omitempty"`
	Features map[string]any `json:"features,omitempty"`
	// Unknown says, by feature, why it has no value.
	Unknown map[string]string `json:"unknown,omitempty"`
}

// Push adds resources to a kind, or replaces those of their names: all or none.
type Push struct {
	Resources []Resource `json:"resources"`
	// Replace also removes all that it does not name.
	Replace bool `json:"replace,omitempty"`
}

// Pushed counts what a Push did.
type Pushed struct {
	Added     int `json:"added"`
	Changed   int `json:"changed"`
	Unchanged int `json:"unchanged"`
	Removed   int `json:"removed"`
}

// Kinds lists them.
func (c Catalog) Kinds(ctx context.Context) ([]Kind, error) {
	return get[[]Kind](ctx, c, route("kinds"))
}

// Kind returns one.
func (c Catalog) Kind(ctx context.Context, name string) (Kind, error) {
	return get[Kind](ctx, c, route("kinds", name))
}

// PutKind defines one, or changes its features.
func (c Catalog) PutKind(ctx context.Context, kind Kind) (Kind, error) {
	return submit[Kind](ctx, c, http.MethodPut, route("kinds", kind.Name), kind)
}

// DeleteKind removes one with its resources.
func (c Catalog) DeleteKind(ctx context.Context, name string) error {
	return c.remove(ctx, route("kinds", name))
}

// Resources lists those of a kind by name, with their features as the catalog has stored them.
func (c Catalog) Resources(ctx context.Context, kind string, paging Paging) (Page[Resource], error) {
	return get[Page[Resource]](ctx, c, route("kinds", kind, "resources")+paging.with())
}

// Push sends resources in.
func (c Catalog) Push(ctx context.Context, kind string, push Push) (Pushed, error) {
	return submit[Pushed](ctx, c, http.MethodPost, route("kinds", kind, "resources"), push)
}

// DeleteResource removes one that was pushed.
func (c Catalog) DeleteResource(ctx context.Context, kind, name string) error {
	return c.remove(ctx, route("kinds", kind, "resources", name))
}
