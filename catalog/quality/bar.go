package quality

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
)

const (
	day = 24 * time.Hour
	// notice is the time from a warning to a barring.
	notice           = 7 * day
	defaultWarnAfter = 3
	maxWarnAfter     = 365
)

// patrol stands in the audit log for what no person did.
var patrol = access.Actor{Name: "patrol"}

func readBar(read store.Session) (client.Bar, error) {
	bar := client.Bar{WarnAfterDays: defaultWarnAfter}
	_, err := read.Scan("SELECT bar FROM quality_bar", nil, store.JSON(&bar))
	return bar, err
}

func standingOf(read store.Session, team string) (standing client.Standing, found bool, err error) {
	standing.State = client.TeamFine
	found, err = read.Scan("SELECT standing FROM standings WHERE team = ?", store.Args{team}, store.JSON(&standing))
	return standing, found, err
}

func isHeld(s client.Standing) bool {
	return s.State == client.TeamWarned || s.State == client.TeamBarred
}

// advance returns a standing in the state that its score and the time call for. A barring always comes a whole
// week after a warning that told of it.
func advance(s client.Standing, bar client.Bar, now time.Time) client.Standing {
	now = now.UTC().Truncate(time.Second)
	if s.Score >= bar.Score {
		s.State, s.Since, s.Until = client.TeamFine, time.Time{}, time.Time{}
		return s
	}
	if s.State == client.TeamFine {
		s.State, s.Since = client.TeamBelow, now
	}
	if s.State == client.TeamBelow {
		if s.Until = s.Since.Add(time.Duration(bar.WarnAfterDays) * day); now.Before(s.Until) {
			return s
		}
		s.State, s.Since, s.Until = client.TeamWarned, now, time.Time{}
	}
	switch {
	case bar.OnlyWarn:
		s.State, s.Until = client.TeamWarned, time.Time{}
	case s.State == client.TeamBarred:
	case s.Until.IsZero():
		s.Until = now.Add(notice)
	case !now.Before(s.Until):
		s.State, s.Since, s.Until = client.TeamBarred, now, time.Time{}
	}
	return s
}

// describe says where a team stands.
func describe(s client.Standing, bar client.Bar) string {
	said := fmt.Sprintf("team %s has a quality score of %g", s.Team, s.Score)
	if s.State == client.TeamFine {
		return said
	}
	said += fmt.Sprintf(", below the bar of %g", bar.Score)
	switch {
	case s.State == client.TeamBarred:
		return said + ", and is barred from creating topologies"
	case s.State == client.TeamWarned && !s.Until.IsZero():
		return said + ", and unless that changes will be barred from creating topologies on " + s.Until.Format(time.DateOnly)
	}
	return said
}

// put stores a standing, and tells the team and its leads of a warning, a barring or the end of one.
func (s *Service) put(tx store.Session, actor access.Actor, roster *resources.Roster, bar client.Bar, was, now client.Standing) error {
	err := tx.Exec("REPLACE INTO standings VALUES (?, ?)", now.Team, store.JSON(now))
	if err != nil || !isHeld(was) && !isHeld(now) || was.State == now.State && was.Until.Equal(now.Until) {
		return err
	}
	action, text := "lift", fmt.Sprintf("No longer %s: %s.", was.State, describe(now, bar))
	if isHeld(now) {
		action = map[string]string{client.TeamWarned: "warn", client.TeamBarred: "bar"}[now.State]
		text = fmt.Sprintf("Warning: %s. `millrace findings --team %s` lists what to mend.", describe(now, bar), now.Team)
	}
	message := client.Notice{Status: client.NoticeStanding, Team: now.Team, Text: text, URL: s.Findings.TeamPage(now.Team), Standing: &now}
	_, err = s.Findings.Send(tx, message)
	for _, lead := range roster.Leads(now.Team) {
		if len(lead.Places) > 0 && err == nil {
			_, err = s.Findings.Send(tx, message, lead)
		}
	}
	return cmp.Or(err, actor.Did(tx, action, "team", now.Team, "%s", describe(now, bar)))
}

// SetBar changes it, and holds the last patrol's scores to it at once.
func (s *Service) SetBar(ctx context.Context, actor access.Actor, bar client.Bar) (client.Board, error) {
	err := actor.Needs(client.Admin, "set the bar")
	if err == nil && (bar.Score < 0 || bar.Score > 100 || bar.WarnAfterDays < 0 || bar.WarnAfterDays > maxWarnAfter) {
		err = web.Problemf(http.StatusBadRequest, "the bar is a score from 0 to 100, and a warning comes after 0 to %d days", maxWarnAfter)
	}
	if err != nil {
		return client.Board{}, err
	}
	err = s.DB.Write(ctx, func(tx store.Session) error {
		board, err := readBoard(tx)
		roster, failure := resources.ReadRoster(tx, s.Now())
		err = cmp.Or(err, failure, tx.Exec("REPLACE INTO quality_bar VALUES (1, ?)", store.JSON(bar)),
			actor.Did(tx, "set", "board", "bar", "score %g, a warning after %d days, barring %t", bar.Score, bar.WarnAfterDays, !bar.OnlyWarn))
		for i := 0; i < len(board.Teams) && err == nil; i++ {
			err = s.put(tx, actor, roster, bar, board.Teams[i], advance(board.Teams[i], bar, s.Now()))
		}
		return err
	})
	if err != nil {
		return client.Board{}, err
	}
	return s.Board(ctx)
}

// Lift ends a team's warning or barring, and starts its time below the bar again.
func (s *Service) Lift(ctx context.Context, actor access.Actor, team string) (now client.Standing, err error) {
	if err := actor.Needs(client.Admin, "lift a barring"); err != nil {
		return now, err
	}
	err = s.DB.Write(ctx, func(tx store.Session) error {
		was, _, err := standingOf(tx, team)
		bar, unread := readBar(tx)
		roster, failure := resources.ReadRoster(tx, s.Now())
		if err = cmp.Or(err, unread, failure); err != nil {
			return err
		}
		if !isHeld(was) {
			return web.Problemf(http.StatusConflict, "team %q is neither warned nor barred; see `millrace board`", team)
		}
		now = was
		now.State, now.Since = client.TeamBelow, s.Now().UTC().Truncate(time.Second)
		now.Until = now.Since.Add(time.Duration(bar.WarnAfterDays) * day)
		return s.put(tx, actor, roster, bar, was, now)
	})
	return now, err
}

// Admit refuses a new topology of a team that is barred, and returns a warning for any other of one that is held.
func (s *Service) Admit(read store.Session, owner string, creates bool) (warning string, _ error) {
	bar, err := readBar(read)
	if err != nil || bar.Score == 0 {
		return "", err
	}
	team, err := access.TeamOf(read, owner)
	if err != nil {
		return "", err
	}
	standing, _, err := standingOf(read, team)
	switch {
	case err != nil, !isHeld(standing):
		return "", err
	case creates && standing.State == client.TeamBarred:
		return "", web.Problemf(http.StatusForbidden, "%s; mend what `millrace findings --team %s` lists and run `millrace rules patrol`, or ask an admin for `millrace board lift %[2]s`",
			describe(standing, bar), standing.Team)
	}
	return fmt.Sprintf("%s; `millrace findings --team %s` lists what to mend", describe(standing, bar), standing.Team), nil
}
