package resources

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
	"millrace/topology"
)

// Limits on a kind that a user defines.
const (
	maxKinds       = 200
	maxFeatures    = 200
	maxDescription = 1000
)

// Service knows the kinds, and keeps what users push.
type Service struct {
	DB      *store.DB
	Now     func() time.Time
	builtIn []*Kind
}

// Add makes kinds built in. Like Extend, it is for a catalog that is being put together.
func (s *Service) Add(kinds ...*Kind) {
	for _, k := range kinds {
		k.BuiltIn, s.builtIn = true, append(s.builtIn, k)
	}
}

// Extend adds features to a built-in kind.
func (s *Service) Extend(kind string, sources ...Source) { Named(s.builtIn, kind).With(sources...) }

// BuiltIn describes the kinds that need no database to be known.
func (s *Service) BuiltIn() []client.Kind { return Described(s.builtIn) }

// Described returns what a client is told of kinds.
func Described(kinds []*Kind) (described []client.Kind) {
	for _, k := range kinds {
		described = append(described, k.Kind)
	}
	return described
}

// Named returns nil if there is no such kind.
func Named(kinds []*Kind, name string) *Kind {
	if at := slices.IndexFunc(kinds, func(k *Kind) bool { return k.Name == name }); at >= 0 {
		return kinds[at]
	}
	return nil
}

// Kinds returns the built-in ones, and then the users'.
func (s *Service) Kinds(read store.Session) ([]*Kind, error) {
	defined, err := store.List(read, "SELECT definition FROM resource_kinds ORDER BY name", nil, func(k *client.Kind) []any { return []any{store.JSON(k)} })
	kinds := slices.Clone(s.builtIn)
	for _, definition := range defined {
		kinds = append(kinds, Pushed(definition))
	}
	return kinds, err
}

// Kind returns one, or a problem with the status 404.
func (s *Service) Kind(read store.Session, name string) (*Kind, error) {
	kinds, err := s.Kinds(read)
	if k := Named(kinds, name); k != nil || err != nil {
		return k, err
	}
	var names []string
	for _, k := range kinds {
		names = append(names, k.Name)
	}
	return nil, web.Problemf(http.StatusNotFound, "there is no kind %q%s", name, suggest.Clause(name, names))
}

// Begin starts a reading.
func (s *Service) Begin(ctx context.Context, actor access.Actor) (_ *Reading, err error) {
	reading := &Reading{Session: s.DB.Read(ctx), Now: s.Now(), Actor: actor}
	reading.Roster, err = ReadRoster(reading.Session, reading.Now)
	return reading, err
}

// List returns a page of a kind's resources, with all their features.
func (s *Service) List(ctx context.Context, actor access.Actor, kind string, paging client.Paging) (page client.Page[client.Resource], _ error) {
	reading, err := s.Begin(ctx, actor)
	if err != nil {
		return page, err
	}
	k, err := s.Kind(reading.Session, kind)
	if err != nil {
		return page, err
	}
	limit := store.Limit(paging)
	found, err := k.List(reading, paging.Cursor, limit+1)
	if len(found) > limit {
		found, page.Next = found[:limit], found[limit-1].Name
	}
	reading.Single, page.Items = true, []client.Resource{}
	k.Reader(ctx, reading, FeatureNames(k.Kind))(found)
	for _, r := range found {
		page.Items = append(page.Items, k.Describe(r))
	}
	return page, err
}

var featureName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// CheckKind refuses a definition that rules could not use.
func CheckKind(kind client.Kind) error {
	if err := topology.CheckName(kind.Name, "kind"); err != nil {
		return web.NewProblem(http.StatusBadRequest, err.Error())
	}
	if len(kind.Features) > maxFeatures || len(kind.Description) > maxDescription {
		return web.Problemf(http.StatusBadRequest, "a kind has at most %d features, and its description at most %d bytes", maxFeatures, maxDescription)
	}
	taken := FeatureNames(client.Kind{Features: common})
	for _, f := range kind.Features {
		switch {
		case !featureName.MatchString(f.Name):
			return web.Problemf(http.StatusBadRequest, "%q cannot name a feature; use up to 64 small letters, digits and _, starting with a letter", f.Name)
		case slices.Contains(taken, f.Name):
			return web.Problemf(http.StatusBadRequest, "the kind has the feature %s already; every kind has kind, name, owner, team and owner_is", f.Name)
		case !slices.Contains(types, f.Type):
			return web.Problemf(http.StatusBadRequest, "the feature %s has the unknown type %q%s", f.Name, f.Type, suggest.Clause(f.Type, types))
		case len(f.Description) > maxDescription:
			return web.Problemf(http.StatusBadRequest, "the description of %s has over %d bytes", f.Name, maxDescription)
		}
		taken = append(taken, f.Name)
	}
	return nil
}

// Define stores a user's kind. vet is given all kinds as they would then be, and may refuse.
func (s *Service) Define(ctx context.Context, actor access.Actor, kind client.Kind, vet func(store.Session, []client.Kind) error) (client.Kind, error) {
	// What was read from the catalog can be sent back.
	kind.Features = slices.DeleteFunc(kind.Features, func(f client.Feature) bool { return slices.Contains(common, f) })
	if err := cmp.Or(actor.Needs(client.Admin, "define a kind"), CheckKind(kind)); err != nil {
		return kind, err
	}
	defined := Pushed(kind).Kind
	return defined, s.DB.Write(ctx, func(tx store.Session) error {
		others, err := s.allBut(tx, kind.Name)
		if err == nil && len(others) >= maxKinds {
			err = web.Problemf(http.StatusBadRequest, "a catalog has at most %d kinds; remove one first", maxKinds)
		}
		if err == nil && kind.Owner != "" {
			_, err = access.TeamNamed(tx, kind.Owner)
		}
		if err == nil {
			err = vet(tx, append(others, defined))
		}
		if err != nil {
			return err
		}
		if err := tx.Exec("REPLACE INTO resource_kinds VALUES (?, ?)", kind.Name, store.JSON(kind)); err != nil {
			return err
		}
		return actor.Did(tx, "define", "kind", kind.Name, "%d features", len(kind.Features))
	})
}

// Undefine removes a user's kind with its resources, unless vet refuses.
func (s *Service) Undefine(ctx context.Context, actor access.Actor, name string, vet func(store.Session, []client.Kind) error) error {
	if err := actor.Needs(client.Admin, "remove a kind"); err != nil {
		return err
	}
	return s.DB.Write(ctx, func(tx store.Session) error {
		_, missing := s.Kind(tx, name)
		others, err := s.allBut(tx, name)
		if err = cmp.Or(missing, err); err == nil {
			err = vet(tx, others)
		}
		if err != nil {
			return err
		}
		return cmp.Or(tx.Exec("DELETE FROM resources WHERE kind = ?", name), tx.Exec("DELETE FROM resource_kinds WHERE name = ?", name), actor.Did(tx, "remove", "kind", name, ""))
	})
}

func (s *Service) allBut(tx store.Session, name string) ([]client.Kind, error) {
	if Named(s.builtIn, name) != nil {
		return nil, web.Problemf(http.StatusBadRequest, "the kind %s is built in, and cannot be changed; choose another name", name)
	}
	kinds, err := s.Kinds(tx)
	return slices.DeleteFunc(Described(kinds), func(k client.Kind) bool { return k.Name == name }), err
}
