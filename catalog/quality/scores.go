// Package quality scores each team by its findings, holds it to the admins' bar, and sends its lead a digest.
package quality

import (
	"cmp"
	"context"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"millrace/catalog/findings"
	"millrace/catalog/resources"
	"millrace/catalog/store"
	"millrace/client"
)

// Service keeps the teams' standings.
type Service struct {
	DB       *store.DB
	Findings *findings.Service
	Now      func() time.Time
}

// Census counts the resources that a patrol has judged, by team and kind.
type Census map[string]map[string]int

// Count adds one.
func (c Census) Count(team, kind string) {
	if team == "" {
		return
	}
	if c[team] == nil {
		c[team] = map[string]int{}
	}
	c[team][kind]++
}

// rounded keeps one decimal, and never rounds up to a score that was not reached.
func rounded(score float64) float64 { return math.Floor(score*10+1e-9) / 10 }

// score returns each team's standing, without its state. Each kind counts the same, so that thousands of sound
// tables cannot hide ten failing topologies.
func score(read store.Session, census Census) (map[string]client.Standing, error) {
	type faults struct {
		team, kind      string
		quarters, count int
	}
	rows, err := store.List(read, "SELECT team, kind, SUM(worst), SUM(n) FROM (SELECT team, kind, MAX("+findings.Weight+") AS worst, COUNT(*) AS n FROM findings WHERE "+
		findings.Counted+" GROUP BY team, kind, resource) w GROUP BY team, kind", nil, func(f *faults) []any { return []any{&f.team, &f.kind, &f.quarters, &f.count} })
	found := map[[2]string]faults{}
	for _, f := range rows {
		found[[2]string{f.team, f.kind}] = f
	}
	standings := map[string]client.Standing{}
	for team, kinds := range census {
		standing := client.Standing{Team: team}
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			f := found[[2]string{team, kind}]
			h := client.KindScore{Kind: kind, Resources: kinds[kind], Faults: float64(f.quarters) / 4}
			exact := 100 * max(1-h.Faults/float64(h.Resources), 0)
			h.Score = rounded(exact)
			standing.Score, standing.Findings, standing.Kinds = standing.Score+exact, standing.Findings+f.count, append(standing.Kinds, h)
		}
		standing.Score = rounded(standing.Score / float64(len(kinds)))
		standings[team] = standing
	}
	return standings, err
}

func readBoard(read store.Session) (board client.Board, err error) {
	board.Bar, err = readBar(read)
	if err == nil {
		board.Teams, err = store.List(read, "SELECT standing FROM standings", nil, func(s *client.Standing) []any { return []any{store.JSON(s)} })
	}
	slices.SortFunc(board.Teams, func(a, b client.Standing) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), a.Findings-b.Findings, strings.Compare(a.Team, b.Team))
	})
	return board, err
}

// Board returns it.
func (s *Service) Board(ctx context.Context) (client.Board, error) { return readBoard(s.DB.Read(ctx)) }

// Review ends a patrol: it stores the scores, warns and bars, and sends the digests that are due.
func (s *Service) Review(ctx context.Context, census Census, roster *resources.Roster, write findings.Writer) error {
	read := s.DB.Read(ctx)
	scored, err := score(read, census)
	board, failure := readBoard(read)
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	var changes []func(store.Session) error
	stale := maps.Clone(scored)
	for _, was := range board.Teams {
		if now, owns := scored[was.Team]; !owns {
			// It has no fault left, and is told if that ends a warning or a barring.
			changes = append(changes, func(tx store.Session) error {
				clean := client.Standing{Team: was.Team, Score: 100, State: client.TeamFine}
				return cmp.Or(s.put(tx, patrol, roster, board.Bar, was, clean), tx.Exec("DELETE FROM standings WHERE team = ?", was.Team))
			})
		} else if reflect.DeepEqual(advance(rescored(was, now), board.Bar, s.Now()), was) {
			delete(stale, was.Team)
		}
	}
	for _, team := range slices.Sorted(maps.Keys(stale)) {
		// An admin may have moved the bar, or lifted a barring, since they were read.
		changes = append(changes, func(tx store.Session) error {
			was, _, err := standingOf(tx, team)
			bar, failure := readBar(tx)
			if err = cmp.Or(err, failure); err != nil {
				return err
			}
			return s.put(tx, patrol, roster, bar, was, advance(rescored(was, scored[team]), bar, s.Now()))
		})
	}
	if err := findings.InBatches(ctx, write, changes); err != nil {
		return err
	}
	return s.sendDigests(ctx, roster, write)
}

func rescored(was, now client.Standing) client.Standing {
	now.State, now.Since, now.Until = was.State, was.Since, was.Until
	return now
}
