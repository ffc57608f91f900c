// Package resources is what rules judge: kinds of resource, and the typed features of each. Features are
// read a page of resources at a time, and only from the sources that have one that is wanted.
package resources

import (
	"context"
	"fmt"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
)

// Resource is one of a kind, with the features that have been read of it.
type Resource struct {
	Name, Owner string
	// Team is the owner if that is a team, and else its team.
	Team string
	// Item is what the kind's list has read, such as a *datasets.Surveyed or a *health.Surveyed.
	Item   any
	values map[string]any
}

// Unknown is the value of a feature that cannot be told.
type Unknown struct {
	Reason string
	// Failed says that reading it went wrong, which proves nothing about the resource.
	Failed bool
}

// Set gives a feature its value: a bool, an int or int64, a float64, a string, a time.Time, a []string, a
// []map[string]any of those, or an Unknown. A rule sees nil and the zero time as None.
func (r *Resource) Set(feature string, value any) {
	if r.values == nil {
		r.values = map[string]any{}
	}
	r.values[feature] = value
}

// Value returns a feature's.
func (r *Resource) Value(feature string) any {
	if value, set := r.values[feature]; set {
		return value
	}
	return Unknown{Reason: "it has no value for " + feature}
}

// Reading is one occasion on which features are read: a patrol, a list or a single check.
type Reading struct {
	store.Session
	Now time.Time
	// Single says that there is one page at most, so that reading the whole catalog at once would not pay.
	Single bool
	// Live says that there is one resource, of which a source should ask the server if Actor may.
	Live  bool
	Actor access.Actor
	// Notes say what could not be read live.
	Notes  []string
	Roster *Roster
}

// ReadPage sets a source's features on each of some resources, which are in order of their names. It makes
// no query for each. If it fails, the rules that read those features fail, and no others.
type ReadPage func(page []*Resource) error

// Source gives some features of a kind.
type Source struct {
	Features []client.Feature
	// Open is called once for each Reading that wants one of them, and may keep what all pages need.
	Open func(context.Context, *Reading) (ReadPage, error)
}

// Each is a source's Open for features that need no query.
func Each(set func(*Reading, *Resource)) func(context.Context, *Reading) (ReadPage, error) {
	return func(_ context.Context, reading *Reading) (ReadPage, error) {
		return func(page []*Resource) error {
			for _, r := range page {
				set(reading, r)
			}
			return nil
		}, nil
	}
}

// Kind is a kind of resource.
type Kind struct {
	// Kind's Features are those of its sources.
	client.Kind
	// List returns up to limit resources in order of their names, from the one after a name.
	List func(reading *Reading, after string, limit int) ([]*Resource, error)
	// Find returns one, or a problem with the status 404.
	Find    func(ctx context.Context, reading *Reading, name string) (*Resource, error)
	sources []Source
}

// With adds sources to the kind, and returns it.
func (k *Kind) With(sources ...Source) *Kind {
	for _, source := range sources {
		for _, feature := range source.Features {
			if FeatureOf(k.Kind, feature.Name) != nil {
				panic(fmt.Sprintf("the kind %s has the feature %s twice", k.Name, feature.Name))
			}
			k.Features = append(k.Features, feature)
		}
	}
	k.sources = append(k.sources, sources...)
	return k
}

// NewKind returns one with the features that all have.
func NewKind(name, description string) *Kind {
	k := &Kind{Kind: client.Kind{Name: name, Description: description}}
	return k.With(Source{Features: common, Open: Each(func(reading *Reading, r *Resource) {
		r.Set("kind", name)
		r.Set("name", r.Name)
		r.Set("owner", r.Owner)
		r.Set("team", r.Team)
		r.Set("owner_is", reading.Roster.standingOf(r.Owner))
	})})
}

var common = []client.Feature{
	{Name: "kind", Type: client.TextFeature, Description: "The name of its kind."},
	{Name: "name", Type: client.TextFeature, Description: "Its name."},
	{Name: "owner", Type: client.TextFeature, Description: "The team or person that owns it, or empty."},
	{Name: "team", Type: client.TextFeature, Description: "Its owner if that is a team, and else its owner's team."},
	{Name: "owner_is", Type: client.TextFeature, Description: "One of team, person, departed (also a team whose people have all left), stranger (a name that the catalog does not know) and nobody."},
}

// FeatureOf returns nil if a kind has none of that name.
func FeatureOf(kind client.Kind, name string) *client.Feature {
	if at := slices.IndexFunc(kind.Features, func(f client.Feature) bool { return f.Name == name }); at >= 0 {
		return &kind.Features[at]
	}
	return nil
}

// FeatureNames lists a kind's.
func FeatureNames(kind client.Kind) (names []string) {
	for _, feature := range kind.Features {
		names = append(names, feature.Name)
	}
	return names
}

// Reader returns what reads some features, and those that come with them.
func (k *Kind) Reader(ctx context.Context, reading *Reading, features []string) func(page []*Resource) {
	var readers []func([]*Resource)
	for _, source := range k.sources {
		if !slices.ContainsFunc(source.Features, func(f client.Feature) bool { return slices.Contains(features, f.Name) }) {
			continue
		}
		read, unopened := source.Open(ctx, reading)
		readers = append(readers, func(page []*Resource) {
			err := unopened
			if err == nil {
				err = read(page)
			}
			for i := 0; i < len(page) && err != nil; i++ {
				for _, feature := range source.Features {
					page[i].Set(feature.Name, Unknown{Reason: fmt.Sprintf("%s cannot be read: %v", feature.Name, err), Failed: true})
				}
			}
		})
	}
	return func(page []*Resource) {
		for _, r := range page {
			r.Team = reading.Roster.TeamOf(r.Owner)
		}
		for i := 0; i < len(readers) && len(page) > 0; i++ {
			readers[i](page)
		}
	}
}

// Describe returns a resource of the kind, all of whose features have been read.
func (k *Kind) Describe(r *Resource) client.Resource {
	described := client.Resource{Name: r.Name, Owner: r.Owner, Features: map[string]any{}, Unknown: map[string]string{}}
	for _, feature := range k.Features {
		switch value := r.Value(feature.Name).(type) {
		case Unknown:
			described.Unknown[feature.Name] = value.Reason
		case time.Time:
			if described.Features[feature.Name] = nil; !value.IsZero() {
				described.Features[feature.Name] = value.UTC().Truncate(time.Second)
			}
		default:
			described.Features[feature.Name] = value
		}
	}
	return described
}
