package quality

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"millrace/catalog/findings"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
)

// sendDigests sends one for each team that has had none today, in UTC, and has something to be told.
func (s *Service) sendDigests(ctx context.Context, roster *resources.Roster, write findings.Writer) error {
	read, now := s.DB.Read(ctx), s.Now()
	board, err := readBoard(read)
	type sent struct {
		team string
		at   time.Time
	}
	rows, failure := store.List(read, "SELECT team, at FROM digests", nil, func(d *sent) []any { return []any{&d.team, store.Time(&d.at)} })
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	last := map[string]time.Time{}
	for _, d := range rows {
		last[d.team] = d.at
	}
	var changes []func(store.Session) error
	for _, standing := range board.Teams {
		team := standing.Team
		if !last[team].Before(now.Truncate(day)) {
			continue
		}
		message, err := s.digest(read, standing, board.Bar, cmp.Or(last[team], now.Add(-day)))
		if err != nil {
			return err
		}
		if message != nil {
			changes = append(changes, func(tx store.Session) error {
				_, err := s.Findings.Send(tx, *message, roster.Leads(team)...)
				return cmp.Or(err, tx.Exec("REPLACE INTO digests VALUES (?, ?)", team, store.Millis(now)))
			})
		}
	}
	return findings.InBatches(ctx, write, changes)
}

// digest returns nil for a team with no finding, and none resolved since its last digest.
func (s *Service) digest(read store.Session, standing client.Standing, bar client.Bar, since time.Time) (*client.Notice, error) {
	var resolved, fresh int
	_, err := read.Scan("SELECT COUNT(*) FROM findings WHERE team = ? AND resolved_at > ?", store.Args{standing.Team, store.Millis(since)}, &resolved)
	if err != nil || resolved+standing.Findings == 0 {
		return nil, err
	}
	type tally struct {
		rule         string
		count, fresh int
	}
	const theirs = "team = ? AND " + findings.Counted
	tallies, err := store.List(read, "SELECT rule, COUNT(*), SUM(opened_at > ?) FROM findings WHERE "+theirs+" GROUP BY rule ORDER BY 2 DESC, 1", store.Args{store.Millis(since), standing.Team},
		func(t *tally) []any { return []any{&t.rule, &t.count, &t.fresh} })
	worst, failure := findings.Worst(read, theirs, standing.Team)
	var byRule []string
	for _, t := range tallies {
		byRule, fresh = append(byRule, fmt.Sprint(t.rule, " ", t.count)), fresh+t.fresh
	}
	text := fmt.Sprintf("Daily digest: %s.\nFindings: %d open, of which %d new; %d resolved.", describe(standing, bar), standing.Findings, fresh, resolved)
	if byRule != nil {
		text += "\nBy rule: " + strings.Join(byRule, ", ") + "." + findings.Lines(worst, standing.Findings)
	}
	return &client.Notice{
		Status: client.NoticeDigest, Team: standing.Team, Text: text, URL: s.Findings.TeamPage(standing.Team), Count: standing.Findings, Findings: worst, Standing: &standing,
	}, cmp.Or(err, failure)
}
