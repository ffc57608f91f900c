package findings

import (
	"context"
	"slices"

	"millrace/catalog/store"
	"millrace/client"
)

// writeBatch keeps heartbeats from waiting long for the writers' lock.
const writeBatch = 200

// Span is what a patrol has made of all the resources of a kind between two names.
type Span struct {
	// After is before the first name. Last is the last one, or empty if the span has no end.
	Kind, After, Last string
	// Rules has those that are on for the kind, with false for one that cannot run.
	Rules  map[string]bool
	Judged []Judged
}

// Judged is a resource, with each verdict on it that is not a pass.
type Judged struct {
	Resource, Owner, Team string
	Verdicts              []client.Verdict
}

// Written counts findings.
type Written struct{ Opened, Changed, Resolved int }

// Writer is DB.Write, or the same under a lease.
type Writer func(context.Context, func(store.Session) error) error

// Reconcile brings the findings of a span in line with its verdicts, and writes only those that differ.
func (s *Service) Reconcile(ctx context.Context, span Span, write Writer) (written Written, _ error) {
	where, args := "WHERE resolved_at = 0 AND kind = ? AND resource > ?", store.Args{span.Kind, span.After}
	if span.Last != "" {
		where, args = where+" AND resource <= ?", append(args, span.Last)
	}
	standing, err := store.List(s.DB.Read(ctx), selectFinding+where, args, fields)
	if err != nil {
		return written, err
	}
	unmatched, present := map[[2]string]*client.RuleFinding{}, map[string]bool{}
	for i, f := range standing {
		unmatched[[2]string{f.Resource, f.Rule}] = &standing[i]
	}
	var changes []func(store.Session) error
	for _, judged := range span.Judged {
		present[judged.Resource] = true
		for _, verdict := range judged.Verdicts {
			key := [2]string{judged.Resource, verdict.Rule}
			switch f := unmatched[key]; {
			case f == nil && verdict.Result == client.Found:
				written.Opened, changes = written.Opened+1, append(changes, s.opening(span.Kind, judged, verdict))
			case f != nil && verdict.Result != client.Failed:
				if change := updating(*f, judged, verdict); change != nil {
					written.Changed, changes = written.Changed+1, append(changes, change)
				}
			}
			delete(unmatched, key)
		}
	}
	for _, f := range standing {
		why := "the rule passes"
		switch runs, on := span.Rules[f.Rule]; {
		case unmatched[[2]string{f.Resource, f.Rule}] == nil, on && !runs:
			continue
		case !on:
			why = "the rule is off, or no longer for this kind"
		case !present[f.Resource]:
			why = "the " + f.Kind + " is gone"
		}
		written.Resolved, changes = written.Resolved+1, append(changes, func(tx store.Session) error { return Resolve(tx, f.ID, s.Now(), why) })
	}
	return written, InBatches(ctx, write, changes)
}

// InBatches makes changes, a few in each transaction.
func InBatches(ctx context.Context, write Writer, changes []func(store.Session) error) error {
	for some := range slices.Chunk(changes, writeBatch) {
		err := write(ctx, func(tx store.Session) error {
			for _, change := range some {
				if err := change(tx); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func accountOf(v client.Verdict) client.Account {
	return client.Account{Summary: v.Summary, Evidence: v.Evidence, Remedy: v.Remedy}
}

func (s *Service) opening(kind string, judged Judged, v client.Verdict) func(store.Session) error {
	return func(tx store.Session) error {
		return tx.Exec(`INSERT INTO findings (rule, kind, resource, owner, team, state, severity, account, opened_at, resolved_at, resolution, told, reported, disputed_at, dispute, outcome)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, '', 0, 0, 0, ?, ?)`,
			v.Rule, kind, judged.Resource, judged.Owner, judged.Team, client.FindingOpen, v.Severity, store.JSON(accountOf(v)), store.Millis(s.Now()), store.JSON(nil), store.JSON(nil))
	}
}

// updating returns nil if the finding already says all that the verdict does.
func updating(f client.RuleFinding, judged Judged, v client.Verdict) func(store.Session) error {
	account, from, to := accountOf(v), client.FindingUnknown, client.FindingOpen
	if v.Result == client.Unknown {
		account, from, to = f.Account, to, from
		account.Doubt = v.Summary
	}
	sameAccount := account.Summary == f.Summary && account.Remedy == f.Remedy && account.Doubt == f.Doubt && slices.Equal(account.Evidence, f.Evidence)
	if sameAccount && f.State != from && f.Severity == v.Severity && f.Owner == judged.Owner && f.Team == judged.Team {
		return nil
	}
	// A new owner is told too. Someone may have disputed it since it was read.
	return func(tx store.Session) error {
		return tx.Exec(`UPDATE findings SET told = CASE WHEN owner = ? THEN told ELSE 0 END, owner = ?, team = ?, severity = ?, account = ?, state = CASE WHEN state = ? THEN ? ELSE state END WHERE id = ?`,
			judged.Owner, judged.Owner, judged.Team, v.Severity, store.JSON(account), from, to, f.ID)
	}
}
