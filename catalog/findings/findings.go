// Package findings keeps what rules have found, and tells those whom it concerns.
package findings

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"millrace/catalog/alert"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/suggest"
	"millrace/internal/web"
)

// Service keeps the findings.
type Service struct {
	DB  *store.DB
	Now func() time.Time
	// Alerts does the sending.
	Alerts *alert.Service
	// WebhookOf returns where a rule's findings are reported, or "".
	WebhookOf func(s store.Session, rule string) (string, error)
	Log       *slog.Logger
}

var states = []string{client.FindingOpen, client.FindingDisputed, client.FindingWaived, client.FindingUnknown, client.FindingResolved}

const selectFinding = "SELECT id, rule, kind, resource, owner, team, state, severity, account, opened_at, resolved_at, resolution, dispute, outcome FROM findings "

func fields(f *client.RuleFinding) []any {
	return []any{
		&f.ID, &f.Rule, &f.Kind, &f.Resource, &f.Owner, &f.Team, &f.State, &f.Severity, store.JSON(&f.Account),
		store.Time(&f.OpenedAt), store.Time(&f.ResolvedAt), &f.Resolution, store.JSON(&f.Dispute), store.JSON(&f.Outcome),
	}
}

// Numbered returns a finding, or a problem with the status 404.
func Numbered(s store.Session, id int64) (f client.RuleFinding, _ error) {
	found, err := s.Scan(selectFinding+"WHERE id = ?", store.Args{id}, fields(&f)...)
	if err == nil && !found {
		err = web.Problemf(http.StatusNotFound, "there is no finding %d; see `millrace findings`", id)
	}
	return f, err
}

// Get returns one.
func (s *Service) Get(ctx context.Context, id int64) (client.RuleFinding, error) {
	read := s.DB.Read(ctx)
	f, err := Numbered(read, id)
	if err == nil {
		_, err = read.Scan("SELECT error FROM notices WHERE finding = ? ORDER BY id LIMIT 1", store.Args{id}, &f.Undelivered)
	}
	return f, err
}

// List returns some, the newest first.
func (s *Service) List(ctx context.Context, q client.FindingQuery, paging client.Paging) (client.Page[client.RuleFinding], error) {
	if q.State != "" && !slices.Contains(states, q.State) {
		return client.Page[client.RuleFinding]{}, web.Problemf(http.StatusBadRequest, "unknown state %q%s", q.State, suggest.Clause(q.State, states))
	}
	read := s.DB.Read(ctx)
	// A dataset's findings stay under its first name, so that a rename closes none.
	alias, err := datasets.AliasOf(read, q.Resource)
	if err != nil {
		return client.Page[client.RuleFinding]{}, err
	}
	if q.Kind == "" || q.Kind == client.KindDataset {
		q.Resource = alias.Target
	}
	where, args := "resolved_at = 0", store.Args{}
	if q.State == client.FindingResolved {
		where = "1 = 1"
	}
	for _, filter := range [][2]string{{"rule", q.Rule}, {"kind", q.Kind}, {"resource", q.Resource}, {"team", q.Team}, {"state", q.State}} {
		if filter[1] != "" {
			where, args = where+" AND "+filter[0]+" = ?", append(args, filter[1])
		}
	}
	return store.NewestFirst(read, paging, selectFinding+"WHERE "+where+" AND id < ? ORDER BY id DESC", args, fields, func(f client.RuleFinding) int64 { return f.ID })
}

// Kinds names those that have findings which are not resolved.
func Kinds(s store.Session) ([]string, error) {
	return store.Values[string](s, "SELECT DISTINCT kind FROM findings WHERE resolved_at = 0")
}

// Records counts each rule's findings.
func Records(s store.Session) (map[string]client.RuleRecord, error) {
	type row struct {
		rule string
		client.RuleRecord
	}
	rows, err := store.List(s, "SELECT rule, COUNT(*), SUM(state IN (?, ?)), SUM(disputed_at > 0), SUM(state = ?) FROM findings GROUP BY rule",
		store.Args{client.FindingOpen, client.FindingDisputed, client.FindingWaived}, func(r *row) []any { return []any{&r.rule, &r.Raised, &r.Open, &r.Disputed, &r.Waived} })
	records := map[string]client.RuleRecord{}
	for _, r := range rows {
		r.DisputeRate = float64(r.Disputed) / float64(r.Raised)
		records[r.rule] = r.RuleRecord
	}
	return records, err
}

// Resolve ends a finding, unless it has ended.
func Resolve(tx store.Session, id int64, at time.Time, why string) error {
	return tx.Exec("UPDATE findings SET state = ?, resolved_at = ?, resolution = ? WHERE id = ? AND resolved_at = 0", client.FindingResolved, store.Millis(at), why, id)
}

// keepResolved is how long a finding that has ended can be looked up, and counts in its rule's record.
const keepResolved = 90 * 24 * time.Hour

// Prune drops the findings that ended long ago.
func (s *Service) Prune(ctx context.Context) error {
	ids, err := store.Values[int64](s.DB.Read(ctx), "SELECT id FROM findings WHERE resolved_at BETWEEN 1 AND ?", store.Millis(s.Now().Add(-keepResolved)))
	for some := range slices.Chunk(ids, writeBatch) {
		if list, args := store.In(some); err == nil {
			err = s.DB.Write(ctx, func(tx store.Session) error {
				return cmp.Or(tx.Exec("DELETE FROM callbacks WHERE finding IN "+list, args...), tx.Exec("DELETE FROM notices WHERE finding IN "+list, args...), tx.Exec("DELETE FROM findings WHERE id IN "+list, args...))
			})
		}
	}
	return err
}
