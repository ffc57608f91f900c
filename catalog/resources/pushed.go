package resources

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// Limits on a push, which holds the writers' lock.
const (
	MaxPush          = 20_000
	maxResourceBytes = 64 << 10
	maxName          = 200
	shownMistakes    = 20
)

// Pushed returns a kind whose resources users send in.
func Pushed(definition client.Kind) *Kind {
	k := NewKind(definition.Name, definition.Description)
	k.Owner, k.Pushed = definition.Owner, true
	k.List = func(reading *Reading, after string, limit int) ([]*Resource, error) {
		return stored(reading.Session, k.Name, "name > ? ORDER BY name LIMIT ?", after, limit)
	}
	k.Find = func(_ context.Context, reading *Reading, name string) (*Resource, error) {
		found, err := stored(reading.Session, k.Name, "name = ?", name)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			return nil, errNotPushed(k.Name, name)
		}
		return found[0], nil
	}
	return k.With(Source{Features: definition.Features, Open: Each(func(_ *Reading, r *Resource) {
		for _, feature := range definition.Features {
			r.Set(feature.Name, storedValue(r.Item.(map[string]any), feature))
		}
	})})
}

func errNotPushed(kind, name string) error {
	return web.Problemf(http.StatusNotFound, "there is no %s %q; `millrace resources list %[1]s` lists them", kind, name)
}

func errFound(kind string) error {
	return web.Problemf(http.StatusBadRequest, "the catalog finds each %s by itself, and none can be pushed or deleted", kind)
}

func stored(read store.Session, kind, where string, args ...any) ([]*Resource, error) {
	type row struct {
		name, owner string
		values      map[string]any
	}
	rows, err := store.List(read, "SELECT name, owner, features FROM resources WHERE kind = ? AND "+where, append(store.Args{kind}, args...),
		func(r *row) []any { return []any{&r.name, &r.owner, store.JSON(&r.values)} })
	found := make([]*Resource, len(rows))
	for i, r := range rows {
		found[i] = &Resource{Name: r.name, Owner: r.owner, Item: r.values}
	}
	return found, err
}

func storedValue(values map[string]any, feature client.Feature) any {
	value, pushed := values[feature.Name]
	if !pushed && feature.Optional {
		return Zero(feature.Type)
	}
	if !pushed {
		return Unknown{Reason: "it was pushed without " + feature.Name}
	}
	converted, err := Convert(value, feature.Type)
	if err != nil {
		return Unknown{Reason: "it was pushed when " + feature.Name + " had another type"}
	}
	return converted
}

// entry is a resource as it is stored.
type entry struct {
	name, owner string
	features    []byte
}

func entryOf(kind client.Kind, sent client.Resource) (e entry, err error) {
	e.name, e.owner = strings.TrimSpace(sent.Name), strings.TrimSpace(sent.Owner)
	if e.name == "" {
		return e, errors.New("it has no name")
	}
	if len(e.name) > store.MaxName || len(e.owner) > maxName {
		return e, fmt.Errorf("its name has at most %d bytes, and its owner has at most %d", store.MaxName, maxName)
	}
	kind.Features = kind.Features[len(common):]
	values := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(sent.Features)) {
		value, feature := sent.Features[name], FeatureOf(kind, name)
		switch {
		case kind.Name == client.KindPerson && name == "team":
			text, isText := value.(string)
			if e.owner = cmp.Or(strings.TrimSpace(text), e.owner); value != nil && (!isText || len(text) > maxName) {
				return e, fmt.Errorf("a team is text of up to %d bytes", maxName)
			}
		case feature == nil:
			return e, fmt.Errorf("the kind %s has no feature %q%s", kind.Name, name, suggest.Clause(name, FeatureNames(kind)))
		case value != nil:
			if values[name], err = Convert(value, feature.Type); err != nil {
				return e, fmt.Errorf("%s: %w", name, err)
			}
			// As text, a whole number is read back with all its digits.
			if n, whole := values[name].(int64); whole {
				values[name] = strconv.FormatInt(n, 10)
			}
		}
	}
	if kind.Name == client.KindPerson {
		if _, err := personOf(&Resource{Item: values}); err != nil {
			return e, err
		}
	}
	if e.features, err = json.Marshal(values); err == nil && len(e.features) > maxResourceBytes {
		err = fmt.Errorf("its features have over %d KiB", maxResourceBytes>>10)
	}
	return e, err
}

func entriesOf(kind client.Kind, sent []client.Resource) (map[string]entry, error) {
	if len(sent) > MaxPush {
		return nil, web.Problemf(http.StatusBadRequest, "a push has at most %d resources; send them in parts", MaxPush)
	}
	entries, mistakes := map[string]entry{}, []string{}
	for i, r := range sent {
		e, err := entryOf(kind, r)
		if had, twice := entries[e.name]; twice && err == nil && !had.equal(e) {
			err = errors.New("it is named twice, with different values")
		}
		if entries[e.name] = e; err != nil && len(mistakes) < shownMistakes {
			mistakes = append(mistakes, fmt.Sprintf("resource %d (%.80q): %v", i+1, r.Name, err))
		}
	}
	if len(mistakes) > 0 {
		return nil, web.NewProblem(http.StatusBadRequest, strings.Join(mistakes, "\n"))
	}
	return entries, nil
}

func (e entry) equal(other entry) bool {
	return e.owner == other.owner && bytes.Equal(e.features, other.features)
}

func (s *Service) pushable(read store.Session, actor access.Actor, kind string) (*Kind, error) {
	k, err := s.Kind(read, kind)
	switch {
	case err != nil:
		return nil, err
	case !k.Pushed:
		return nil, errFound(kind)
	case k.Owner == "":
		return k, actor.Needs(client.Admin, "change the resources of the kind "+kind)
	}
	return k, actor.NeedsTeam(client.Editor, k.Owner, "change the resources of the kind "+kind)
}

// Push stores resources, all or none, and writes only those that have changed.
func (s *Service) Push(ctx context.Context, actor access.Actor, kind string, push client.Push) (done client.Pushed, _ error) {
	k, err := s.pushable(s.DB.Read(ctx), actor, kind)
	if err != nil {
		return done, err
	}
	entries, err := entriesOf(k.Kind, push.Resources)
	if err != nil {
		return done, err
	}
	if push.Replace && len(entries) == 0 {
		return done, web.NewProblem(http.StatusBadRequest, "the push is empty, and would remove every resource; delete them by name if that is meant")
	}
	err = s.DB.Write(ctx, func(tx store.Session) error {
		if _, err := s.Kind(tx, kind); err != nil {
			return err
		}
		for names := range slices.Chunk(slices.Sorted(maps.Keys(entries)), 200) {
			if err := put(tx, kind, names, entries, &done); err != nil {
				return err
			}
		}
		if push.Replace {
			if done.Removed, err = removeOthers(tx, kind, entries); err != nil {
				return err
			}
		}
		return cmp.Or(noteChange(tx, kind), actor.Did(tx, "push", "kind", kind, "%d added, %d changed, %d removed", done.Added, done.Changed, done.Removed))
	})
	return done, err
}

func noteChange(tx store.Session, kind string) error {
	if kind != client.KindPerson {
		return nil
	}
	return tx.Revise()
}

func put(tx store.Session, kind string, names []string, entries map[string]entry, done *client.Pushed) error {
	list, args := store.In(names)
	had, err := store.List(tx, "SELECT name, owner, features FROM resources WHERE name IN "+list+" AND kind = ?", append(args, kind),
		func(e *entry) []any { return []any{&e.name, &e.owner, &e.features} })
	if err != nil {
		return err
	}
	done.Added += len(names) - len(had)
	same := map[string]bool{}
	for _, e := range had {
		if same[e.name] = e.equal(entries[e.name]); same[e.name] {
			done.Unchanged++
		} else {
			done.Changed++
		}
	}
	var rows store.Args
	for _, name := range names {
		if !same[name] {
			rows = append(rows, kind, name, entries[name].owner, entries[name].features)
		}
	}
	if rows == nil {
		return nil
	}
	return tx.Exec("REPLACE INTO resources VALUES (?, ?, ?, ?)"+strings.Repeat(", (?, ?, ?, ?)", len(rows)/4-1), rows...)
}

func removeOthers(tx store.Session, kind string, kept map[string]entry) (int, error) {
	names, err := store.Values[string](tx, "SELECT name FROM resources WHERE kind = ?", kind)
	names = slices.DeleteFunc(names, func(name string) bool { return kept[name].name != "" })
	for some := range slices.Chunk(names, 500) {
		if list, args := store.In(some); err == nil {
			err = tx.Exec("DELETE FROM resources WHERE name IN "+list+" AND kind = ?", append(args, kind)...)
		}
	}
	return len(names), err
}

// Delete removes a resource that was pushed.
func (s *Service) Delete(ctx context.Context, actor access.Actor, kind, name string) error {
	return s.DB.Write(ctx, func(tx store.Session) error {
		if _, err := s.pushable(tx, actor, kind); err != nil {
			return err
		}
		found, err := tx.Change("DELETE FROM resources WHERE kind = ? AND name = ?", kind, name)
		if err != nil {
			return err
		}
		if !found {
			return errNotPushed(kind, name)
		}
		return cmp.Or(noteChange(tx, kind), actor.Did(tx, "delete", "kind", kind, "%s", name))
	})
}
