package resources

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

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

// Roster is all teams and people at one moment. People's names are matched whatever their letter case, and however their accents are encoded.
type Roster struct {
	now    time.Time
	people map[string]Person
	teams  map[string]*team
	// registered has the names of the catalog's teams by their keys, since directories spell them in their own case.
	registered map[string]string
}

type team struct {
	present, departed int
	leads             []Person
}

func keyOf(person string) string { return strings.ToLower(norm.NFC.String(person)) }

// ReadRoster returns it.
func ReadRoster(read store.Session, now time.Time) (*Roster, error) {
	r := &Roster{now: now, people: map[string]Person{}, teams: map[string]*team{}, registered: map[string]string{}}
	names, err := store.Values[string](read, "SELECT name FROM teams")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		r.teams[name], r.registered[keyOf(name)] = &team{}, name
	}
	people, err := stored(read, client.KindPerson, "1 = 1 ORDER BY name")
	for _, pushed := range people {
		p, _ := personOf(pushed) // It was checked when it was pushed.
		p.Team = r.spell(p.Team)
		if r.people[keyOf(p.Name)] = p; p.Team == "" {
			continue
		}
		if r.teams[p.Team] == nil {
			r.teams[p.Team] = &team{}
		}
		if t := r.teams[p.Team]; r.hasLeft(p) {
			t.departed++
		} else if t.present++; p.Lead {
			t.leads = append(t.leads, p)
		}
	}
	return r, err
}

// spell returns a team's name as the catalog has it.
func (r *Roster) spell(name string) string {
	if registered, found := r.registered[keyOf(name)]; found && r.teams[name] == nil {
		return registered
	}
	return name
}

func (r *Roster) hasLeft(p Person) bool { return !p.Departed.IsZero() && !p.Departed.After(r.now) }

func (r *Roster) person(owner string) (Person, bool) {
	p, known := r.people[keyOf(owner)]
	return p, known && r.teams[owner] == nil
}

// Present returns the person that an owner is, unless that is none or has left.
func (r *Roster) Present(owner string) (Person, bool) {
	p, known := r.person(owner)
	return p, known && !r.hasLeft(p)
}

// TeamOf returns an owner's. A name that is not a person's is taken for a team's.
func (r *Roster) TeamOf(owner string) string {
	if p, known := r.person(owner); known {
		return p.Team
	}
	return r.spell(owner)
}

// Leads returns those of a team who have not left.
func (r *Roster) Leads(name string) []Person {
	if t := r.teams[name]; t != nil {
		return t.leads
	}
	return nil
}

func (r *Roster) standingOf(owner string) string {
	p, isPerson := r.person(owner)
	switch t := r.teams[r.spell(owner)]; {
	case owner == "":
		return "nobody"
	case isPerson && r.hasLeft(p), !isPerson && t != nil && t.present == 0 && t.departed > 0:
		return "departed"
	case isPerson:
		return "person"
	case t != nil:
		return "team"
	}
	return "stranger"
}
