package access

import (
	"context"
	"strings"

	"golang.org/x/text/unicode/norm"

	"millrace/catalog/store"
	"millrace/client"
)

// Directory tells which team answers for an owner, who may be a person. It does not change once it is read.
type Directory struct {
	// teamOf is by a person's key.
	teamOf map[string]string
	// teams has the catalog's, and those that only people name. registered has the first by their keys.
	teams      map[string]bool
	registered map[string]string
	revision   int64
}

// KeyOf is the same for a name whatever its letter case, and however its accents are encoded.
func KeyOf(name string) string { return strings.ToLower(norm.NFC.String(name)) }

// ReadDirectory returns it.
func ReadDirectory(s store.Session) (*Directory, error) {
	people, err := store.List(s, "SELECT name, owner FROM resources WHERE kind = ? ORDER BY name", store.Args{client.KindPerson},
		func(p *client.Owner) []any { return []any{&p.Name, &p.Team} })
	if err != nil {
		return nil, err
	}
	return DirectoryOf(s, people)
}

// DirectoryOf is ReadDirectory for one who has read the people already.
func DirectoryOf(s store.Session, people []client.Owner) (*Directory, error) {
	d := &Directory{teamOf: map[string]string{}, teams: map[string]bool{}, registered: map[string]string{}}
	names, err := store.Values[string](s, "SELECT name FROM teams")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		d.teams[name], d.registered[KeyOf(name)] = true, name
	}
	for _, p := range people {
		team := d.Spell(p.Team)
		d.teamOf[KeyOf(p.Name)], d.teams[team] = team, team != ""
	}
	return d, nil
}

// Spell returns a team's name as the catalog has it, since other directories have their own letter case.
func (d *Directory) Spell(team string) string {
	if registered, found := d.registered[KeyOf(team)]; found && !d.teams[team] {
		return registered
	}
	return team
}

// IsTeam reports whether the catalog has a team, or some person is in it.
func (d *Directory) IsTeam(name string) bool { return d.teams[name] }

// TeamOf takes a name that is not a person's for a team's.
func (d *Directory) TeamOf(owner string) string {
	if d == nil || d.teams[owner] {
		return owner
	}
	if team, isPerson := d.teamOf[KeyOf(owner)]; isPerson {
		return team
	}
	return d.Spell(owner)
}

// TeamOf is Directory.TeamOf, and reads no people for a team's own name.
func TeamOf(s store.Session, owner string) (string, error) {
	if isTeam, err := s.Scan("SELECT 1 FROM teams WHERE name = ?", store.Args{owner}, new(int)); isTeam || err != nil || owner == "" {
		return owner, err
	}
	d, err := ReadDirectory(s)
	return d.TeamOf(owner), err
}

// directory returns the one that was read last, unless the revision has risen, as each change of teams or people makes it.
func (s *Service) directory(read store.Session) (*Directory, error) {
	revision, err := read.Revision()
	if last := s.lastDirectory.Load(); err != nil || last != nil && last.revision == revision {
		return last, err
	}
	d, err := ReadDirectory(read)
	if err == nil {
		d.revision = revision
		s.lastDirectory.Store(d)
	}
	return d, err
}

// Owner describes one.
func (s *Service) Owner(ctx context.Context, name string) (client.Owner, error) {
	d, err := s.directory(s.db.Read(ctx))
	return client.Owner{Name: name, Team: d.TeamOf(name)}, err
}
