package resources

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/topology"
)

// People returns the kind person. A person's owner is their team.
func People() *Kind {
	return Pushed(client.Kind{Name: client.KindPerson, Description: "Someone who may own resources, or lead a team.", Features: []client.Feature{
		{Name: "lead", Type: client.BoolFeature, Optional: true, Description: "Whether they lead their team, and so get its daily digest."},
		{Name: "departed", Type: client.TimeFeature, Optional: true, Description: "When they left or will leave, or None."},
		{Name: "email", Type: client.TextFeature, Optional: true, Description: "Their address, which is passed on to webhooks."},
		{Name: "notify", Type: client.TextFeature, Optional: true, Description: "Where their messages go, as slack=URL or webhook=URL. Without it they go to the team's places."},
	}})
}

// Person is one who was pushed.
type Person struct {
	Name, Team, Email string
	Lead              bool
	Departed          time.Time
	// Places is empty, or has one.
	Places []client.Notify
}

func personOf(r *Resource) (Person, error) {
	values := r.Item.(map[string]any)
	p := Person{Name: r.Name, Team: r.Owner}
	p.Lead, _ = values["lead"].(bool)
	p.Email, _ = values["email"].(string)
	departed, _ := Convert(values["departed"], client.TimeFeature)
	p.Departed, _ = departed.(time.Time)
	if place, _ := values["notify"].(string); place != "" {
		kind, url, _ := strings.Cut(place, "=")
		if kind != topology.Slack && kind != topology.Webhook {
			return p, fmt.Errorf("notify is %s=URL or %s=URL", topology.Slack, topology.Webhook)
		}
		p.Places = []client.Notify{{Type: kind, URL: url}}
		if err := topology.CheckNotify(p.Places[0]); err != nil {
			return p, fmt.Errorf("notify: %w", err)
		}
	}
	return p, nil
}

// Roster is all teams and people at one moment.
type Roster struct {
	*access.Directory
	now time.Time
	// people is by their keys.
	people map[string]Person
	teams  map[string]team
}

type team struct {
	present, departed int
	leads             []Person
}

// ReadRoster returns it.
func ReadRoster(read store.Session, now time.Time) (*Roster, error) {
	people, err := stored(read, client.KindPerson, "1 = 1 ORDER BY name")
	owners := make([]client.Owner, len(people))
	for i, p := range people {
		owners[i] = client.Owner{Name: p.Name, Team: p.Owner}
	}
	directory, failure := access.DirectoryOf(read, owners)
	if err = cmp.Or(err, failure); err != nil {
		return nil, err
	}
	r := &Roster{Directory: directory, now: now, people: map[string]Person{}, teams: map[string]team{}}
	for _, pushed := range people {
		p, _ := personOf(pushed) // It was checked when it was pushed.
		p.Team = r.Spell(p.Team)
		if r.people[access.KeyOf(p.Name)] = p; p.Team == "" {
			continue
		}
		t := r.teams[p.Team]
		if r.hasLeft(p) {
			t.departed++
		} else if t.present++; p.Lead {
			t.leads = append(t.leads, p)
		}
		r.teams[p.Team] = t
	}
	return r, nil
}

func (r *Roster) hasLeft(p Person) bool { return !p.Departed.IsZero() && !p.Departed.After(r.now) }

func (r *Roster) person(owner string) (Person, bool) {
	p, known := r.people[access.KeyOf(owner)]
	return p, known && !r.IsTeam(owner)
}

// Present returns the person that an owner is, unless that is none or has left.
func (r *Roster) Present(owner string) (Person, bool) {
	p, known := r.person(owner)
	return p, known && !r.hasLeft(p)
}

// Leads returns those of a team who have not left.
func (r *Roster) Leads(name string) []Person { return r.teams[name].leads }

func (r *Roster) standingOf(owner string) string {
	p, isPerson := r.person(owner)
	switch t := r.teams[r.Spell(owner)]; {
	case owner == "":
		return "nobody"
	case isPerson && r.hasLeft(p), !isPerson && t.present == 0 && t.departed > 0:
		return "departed"
	case isPerson:
		return "person"
	case r.IsTeam(r.Spell(owner)):
		return "team"
	}
	return "stranger"
}
