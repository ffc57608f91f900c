package findings

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"millrace/catalog/access"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/topology"
)

// maxListed is how many findings one message spells out.
const maxListed = 20

// Counted is the condition of the findings that count against a team.
const Counted = "resolved_at = 0 AND state IN ('" + client.FindingOpen + "', '" + client.FindingDisputed + "')"

// Weight is what a finding's severity weighs, in quarters.
const Weight = "CASE severity WHEN '" + client.High + "' THEN 4 WHEN '" + client.Medium + "' THEN 2 ELSE 1 END"

// Link returns the address of a page of the console, or "" if the catalog does not know its own.
func (s *Service) Link(page string) string {
	if s.Alerts.PublicURL == "" {
		return ""
	}
	return strings.TrimRight(s.Alerts.PublicURL, "/") + page
}

// TeamPage is the Link to a team's findings.
func (s *Service) TeamPage(team string) string {
	return s.Link("/console/findings?team=" + url.QueryEscape(team))
}

// Send queues a notice for some people of its team, each at their own place. Those who have none, and the team
// itself if there is no one, share one at the team's places. It reports whether there was any place.
func (s *Service) Send(tx store.Session, notice client.Notice, people ...resources.Person) (sent bool, _ error) {
	queue := func(places []client.Notify, to, email string) (err error) {
		notice.To, notice.Email = to, email
		for _, place := range places {
			// Alertmanager wakes people up, which no finding should.
			if place.Type != topology.Alertmanager {
				sent, err = true, cmp.Or(err, s.enqueue(tx, 0, place, notice))
			}
		}
		return err
	}
	var names, emails []string
	for _, p := range people {
		if len(p.Places) == 0 {
			names, emails = append(names, p.Name), append(emails, p.Email)
		} else if err := queue(p.Places, p.Name, p.Email); err != nil {
			return false, err
		}
	}
	if len(people) > 0 && names == nil {
		return sent, nil
	}
	places, err := access.NotifyOf(tx, notice.Team)
	if err == nil {
		err = queue(places, strings.Join(names, ", "), strings.Join(slices.DeleteFunc(emails, func(e string) bool { return e == "" }), ", "))
	}
	return sent, err
}

// Worst returns the first few findings that meet a condition, the most severe first.
func Worst(s store.Session, where string, args ...any) ([]client.RuleFinding, error) {
	return store.List(s, selectFinding+"WHERE "+where+" ORDER BY "+Weight+" DESC, id LIMIT ?", append(args, maxListed), fields)
}

// Lines spells some findings out, of a count in all.
func Lines(listed []client.RuleFinding, count int) (text string) {
	for _, f := range listed {
		text += fmt.Sprintf("\n- %s %s: %s (%s, finding %d)", f.Kind, f.Resource, f.Summary, f.Rule, f.ID)
	}
	if count > len(listed) {
		text += fmt.Sprintf("\n- and %d more", count-len(listed))
	}
	return text
}

// TellOwners sends each owner one message with all the findings that they have not been told of. Those of an
// owner who has no place wait until there is one.
func (s *Service) TellOwners(ctx context.Context, roster *resources.Roster, write Writer) error {
	type group struct {
		owner, team string
		count       int
	}
	const untold = "told = 0 AND " + Counted
	read := s.DB.Read(ctx)
	groups, err := store.List(read, "SELECT owner, team, COUNT(*) FROM findings WHERE "+untold+" AND owner <> '' GROUP BY owner, team", nil,
		func(g *group) []any { return []any{&g.owner, &g.team, &g.count} })
	reachable, failure := store.Values[string](read, "SELECT name FROM teams WHERE INSTR(notify, '{') > 0")
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	var changes []func(store.Session) error
	for _, g := range groups {
		var people []resources.Person
		person, present := roster.Present(g.owner)
		if present {
			people = append(people, person)
		}
		if !slices.Contains(reachable, g.team) && (!present || len(person.Places) == 0) {
			continue
		}
		const theirs = "team = ? AND owner = ? AND " + untold
		listed, err := Worst(read, theirs, g.team, g.owner)
		if err != nil {
			return err
		}
		notice := client.Notice{Status: client.NoticeFindings, Team: g.team, Count: g.count, Findings: listed, URL: s.TeamPage(g.team)}
		notice.Text = fmt.Sprintf("%s for %s:%s", english.Plural(g.count, "new finding", ""), g.owner, Lines(listed, g.count))
		changes = append(changes, func(tx store.Session) error {
			if sent, err := s.Send(tx, notice, people...); err != nil || !sent {
				return err
			}
			return tx.Exec("UPDATE findings SET told = 1 WHERE "+theirs, g.team, g.owner)
		})
	}
	return InBatches(ctx, write, changes)
}
