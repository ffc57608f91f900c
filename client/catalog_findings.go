package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// The states of a rule's finding.
const (
	FindingOpen = "open"
	// FindingDisputed waits for an admin, and FindingWaived is one whose dispute an admin has agreed with.
	FindingDisputed = "disputed"
	FindingWaived   = "waived"
	// FindingUnknown was open, and its rule can no longer tell.
	FindingUnknown  = "unknown"
	FindingResolved = "resolved"
)

// RuleFinding is a fault that a rule has found in a resource, from the patrol that saw it to the one that did not.
type RuleFinding struct {
	ID       int64  `json:"id"`
	Rule     string `json:"rule"`
	Kind     string `json:"kind"`
	Resource string `json:"resource"`
	// Owner is the resource's, and Team that or its team.
	Owner    string `json:"owner,omitempty"`
	Team     string `json:"team,omitempty"`
	State    string `json:"state"`
	Severity string `json:"severity"`
	Account
	OpenedAt   time.Time `json:"opened_at"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
	Resolution string    `json:"resolution,omitempty"`
	Dispute    *Dispute  `json:"dispute,omitempty"`
	Outcome    *Outcome  `json:"outcome,omitempty"`
	// Undelivered says why its rule's webhook has not taken it yet. Lists leave it out.
	Undelivered string `json:"undelivered,omitempty"`
}

// Account is what a rule last said of a finding.
type Account struct {
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence,omitempty"`
	Remedy   string   `json:"remedy,omitempty"`
	// Doubt is why the rule can no longer tell.
	Doubt string `json:"doubt,omitempty"`
}

// Dispute is an owner's objection to a finding.
type Dispute struct {
	Reason string    `json:"reason"`
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Ruling *Ruling   `json:"ruling,omitempty"`
}

// Ruling is an admin's answer to a dispute.
type Ruling struct {
	// Waive agrees with the owner. Otherwise the finding is open again.
	Waive bool      `json:"waive"`
	Note  string    `json:"note,omitempty"`
	By    string    `json:"by,omitempty"`
	At    time.Time `json:"at,omitzero"`
}

// What another system can say of a finding that was reported to it.
const (
	OutcomeAccepted = "accepted"
	OutcomeFixed    = "fixed"
	OutcomeDeclined = "declined"
	// OutcomeDisputed disputes it, with the note as the reason.
	OutcomeDisputed = "disputed"
)

// Outcome is what another system has made of a finding.
type Outcome struct {
	Status string `json:"status"`
	Note   string `json:"note,omitempty"`
	// URL is its page there.
	URL string    `json:"url,omitempty"`
	At  time.Time `json:"at,omitzero"`
}

// FindingQuery narrows the findings. With no State it has all but the resolved ones.
type FindingQuery struct{ Rule, Kind, Resource, Team, State string }

// Findings lists them, newest first.
func (c Catalog) Findings(ctx context.Context, q FindingQuery, paging Paging) (Page[RuleFinding], error) {
	return get[Page[RuleFinding]](ctx, c, route("findings")+paging.with("rule", q.Rule, "kind", q.Kind, "resource", q.Resource, "team", q.Team, "state", q.State))
}

// Finding returns one.
func (c Catalog) Finding(ctx context.Context, id int64) (RuleFinding, error) {
	return get[RuleFinding](ctx, c, route("findings", strconv.FormatInt(id, 10)))
}

// Dispute objects to a finding of the caller's team.
func (c Catalog) Dispute(ctx context.Context, id int64, reason string) (RuleFinding, error) {
	return submit[RuleFinding](ctx, c, http.MethodPost, route("findings", strconv.FormatInt(id, 10), "dispute"), Dispute{Reason: reason})
}

// SettleDispute answers one.
func (c Catalog) SettleDispute(ctx context.Context, id int64, ruling Ruling) (RuleFinding, error) {
	return submit[RuleFinding](ctx, c, http.MethodPost, route("findings", strconv.FormatInt(id, 10), "ruling"), ruling)
}

// TellOutcome says what has become of a finding that was reported. The client's token is the secret of its Callback.
func (c Catalog) TellOutcome(ctx context.Context, id int64, outcome Outcome) error {
	return c.client.callWith(ctx, http.MethodPost, route("findings", strconv.FormatInt(id, 10), "outcome"), outcome, nil)
}

// The statuses of a Notice.
const (
	// NoticeFindings tells an owner of new ones, and NoticeDigest a team's lead of all that stand.
	NoticeFindings = "findings"
	NoticeDigest   = "digest"
	// NoticeStanding says that a team is warned, barred, or so no longer.
	NoticeStanding = "standing"
	// NoticeHeld says that a retirement of the team's cannot go on to its deletion.
	NoticeHeld = "retirement_held"
	// NoticeOpened and NoticeResolved are what a rule's webhook gets, each with one finding.
	NoticeOpened   = "finding_opened"
	NoticeResolved = "finding_resolved"
)

// Notice is what a webhook is sent of findings.
type Notice struct {
	Status string `json:"status"`
	Team   string `json:"team,omitempty"`
	// To names the person whom it is for, if it is for one.
	To    string `json:"to,omitempty"`
	Email string `json:"email,omitempty"`
	// Text is all of it, for people, and URL its page in the console.
	Text string `json:"text"`
	URL  string `json:"url,omitempty"`
	// Findings has up to 20 of the Count that it is about.
	Count    int           `json:"count,omitempty"`
	Findings []RuleFinding `json:"findings,omitempty"`
	Standing *Standing     `json:"standing,omitempty"`
	Callback *Callback     `json:"callback,omitempty"`
}

// Callback is where another system posts an Outcome, with the secret as its bearer token. That is good for nothing else.
type Callback struct {
	URL    string `json:"url"`
	Secret string `json:"secret"`
}
