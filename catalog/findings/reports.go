package findings

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"millrace/catalog/access"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
	"millrace/topology"
)

// What a rule's webhook has been sent of a finding, or is about to be. The numbers are stored.
const (
	reportedNothing = iota
	reportedStart
	reportedEnd
)

const (
	secretPrefix = "mrf_"
	// Only digests are stored, so each attempt has a secret of its own. One that seemed to fail may have arrived.
	keptSecrets = 20
)

// Report queues, for a rule's webhook, each finding that it has not been sent, and the end or the waiver of each that it has.
func (s *Service) Report(ctx context.Context, rule string, write Writer) error {
	type owed struct {
		id       int64
		reported int
	}
	all, err := store.List(s.DB.Read(ctx), "SELECT id, reported FROM findings WHERE rule = ? AND (reported = ? AND "+Counted+" OR reported = ? AND (resolved_at > 0 OR state = ?)) ORDER BY id",
		store.Args{rule, reportedNothing, reportedStart, client.FindingWaived}, func(o *owed) []any { return []any{&o.id, &o.reported} })
	var changes []func(store.Session) error
	for _, o := range all {
		notice, reported := client.Notice{Status: client.NoticeOpened}, reportedStart
		if o.reported == reportedStart {
			notice.Status, reported = client.NoticeResolved, reportedEnd
		}
		changes = append(changes, func(tx store.Session) error {
			return cmp.Or(s.enqueue(tx, o.id, client.Notify{}, notice), tx.Exec("UPDATE findings SET reported = ? WHERE id = ?", reported, o.id))
		})
	}
	return cmp.Or(err, InBatches(ctx, write, changes))
}

func digestOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// writeReport fills a letter in. It goes to the webhook that its rule has now, so that a wrong one can be corrected.
func (s *Service) writeReport(tx store.Session, l *letter) error {
	f, err := Numbered(tx, l.finding)
	if err != nil {
		return err
	}
	l.place.Type = topology.Webhook
	if l.place.URL, err = s.WebhookOf(tx, f.Rule); err != nil {
		return err
	}
	n := &l.notice
	n.Team, n.Count, n.Findings, n.URL = f.Team, 1, []client.RuleFinding{f}, s.Link(fmt.Sprint("/console/findings/", f.ID))
	if n.Status == client.NoticeResolved {
		n.Text = fmt.Sprintf("Resolved, since %s: %s on %s %s", cmp.Or(f.Resolution, "an admin has waived it"), f.Rule, f.Kind, f.Resource)
		return nil
	}
	if l.place.URL == "" {
		// A later webhook is to hear of it.
		return tx.Exec("UPDATE findings SET reported = ? WHERE id = ?", reportedNothing, f.ID)
	}
	n.Text = strings.TrimSpace(strings.Join(slices.Concat([]string{fmt.Sprintf("%s %s: %s", f.Kind, f.Resource, f.Summary)}, f.Evidence, []string{f.Remedy}), "\n"))
	path := fmt.Sprintf("/v1/findings/%d/outcome", f.ID)
	n.Callback = &client.Callback{URL: cmp.Or(s.Link(path), path), Secret: secretPrefix + rand.Text()}
	return cmp.Or(tx.Exec("DELETE FROM callbacks WHERE finding = ? AND attempt <= ?", f.ID, l.failures-keptSecrets),
		tx.Exec("INSERT INTO callbacks VALUES (?, ?, ?)", digestOf(n.Callback.Secret), f.ID, l.failures))
}

var outcomes = []string{client.OutcomeAccepted, client.OutcomeFixed, client.OutcomeDeclined, client.OutcomeDisputed}

// Caller recognises the system to which a finding was reported.
func (s *Service) Caller(ctx context.Context, id int64, secret string) (access.Actor, error) {
	found, err := s.DB.Read(ctx).Scan("SELECT 1 FROM callbacks WHERE digest = ? AND finding = ?", store.Args{digestOf(secret), id}, new(int))
	if err == nil && !found {
		err = web.NewProblem(http.StatusUnauthorized, "send the secret of this finding's callback, as `Authorization: Bearer SECRET`")
	}
	return access.Actor{Name: "webhook"}, err
}

// TakeOutcome records what its Caller has made of a finding. Whether it is mended is still the next patrol's to say.
func (s *Service) TakeOutcome(ctx context.Context, caller access.Actor, id int64, outcome client.Outcome) error {
	if !slices.Contains(outcomes, outcome.Status) {
		return web.Problemf(http.StatusBadRequest, "unknown status %.40q%s", outcome.Status, suggest.Clause(outcome.Status[:min(len(outcome.Status), 40)], outcomes))
	}
	page, err := url.Parse(outcome.URL)
	if max(len(outcome.Note), len(outcome.URL)) > maxReason || outcome.URL != "" && (err != nil || page.Scheme != "http" && page.Scheme != "https") {
		return web.Problemf(http.StatusBadRequest, "a note and a url have at most %d bytes each, and the url starts with http:// or https://", maxReason)
	}
	_, err = s.change(ctx, id, func(tx store.Session, f client.RuleFinding) error {
		if outcome.URL == "" && f.Outcome != nil {
			outcome.URL = f.Outcome.URL
		}
		// A repeat must not undo an admin's ruling.
		if had := f.Outcome; had != nil && had.Status == outcome.Status && had.Note == outcome.Note && had.URL == outcome.URL {
			return nil
		}
		if outcome.Status == client.OutcomeDisputed && f.State == client.FindingOpen {
			if err := s.dispute(tx, caller, f, cmp.Or(strings.TrimSpace(outcome.Note), "no reason was given")); err != nil {
				return err
			}
		}
		outcome.At = s.Now().UTC()
		return cmp.Or(tx.Exec("UPDATE findings SET outcome = ? WHERE id = ?", store.JSON(outcome), id), audit(tx, caller, "outcome", f, outcome.Status))
	})
	return err
}
