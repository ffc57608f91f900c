package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// The states of a retirement.
const (
	// Waiting is in its grace period.
	Waiting = "waiting"
	// Held is past that, and something has begun to read or write its data. It is looked at again from time to time.
	Held     = "held"
	Deleting = "deleting"
	// Finished has deleted what millrace wrote.
	Finished = "finished"
	Restored = "restored"
)

// Retiring asks for datasets to be retired, with the jobs that feed them.
type Retiring struct {
	Datasets []string `json:"datasets"`
	// GraceSeconds is how long it can be undone. The default is 7 days.
	GraceSeconds int64 `json:"grace_seconds,omitempty"`
	// Force goes on in spite of readers, and of other engines' jobs.
	Force bool `json:"force,omitempty"`
	Consent
}

// RetirementPlan is what retiring, or restoring, does.
type RetirementPlan struct {
	// Retirements has one for each set of datasets that share jobs. Each has an ID once it is Applied.
	Retirements []Retirement `json:"retirements"`
	// Refused has the datasets that are left as they are.
	Refused []Refusal `json:"refused"`
	// Steps are the changes to topologies.
	Steps    []Step   `json:"steps"`
	Warnings []string `json:"warnings,omitempty"`
	Digest   string   `json:"digest"`
	Applied  bool     `json:"applied"`
}

// Refusal says why a dataset is not retired.
type Refusal struct {
	Dataset string `json:"dataset"`
	Reason  string `json:"reason"`
	// Forcible says that Force would overrule it.
	Forcible bool `json:"forcible,omitempty"`
}

// Retirement is some datasets that go, or come back, together.
type Retirement struct {
	ID       int64            `json:"id,omitempty"`
	State    string           `json:"state"`
	Team     string           `json:"team,omitempty"`
	Datasets []RetiredDataset `json:"datasets"`
	Jobs     []RetiredJob     `json:"jobs"`
	By       string           `json:"by"`
	At       time.Time        `json:"at"`
	Note     string           `json:"note,omitempty"`
	// DeleteAt is the end of the grace period, and EndedAt when it was finished or restored.
	DeleteAt time.Time `json:"delete_at"`
	EndedAt  time.Time `json:"ended_at,omitzero"`
	// Obstacles say why it is Held, or why the last attempt at it failed.
	Obstacles []string `json:"obstacles,omitempty"`
	// Savings is what it should save, until it is Finished.
	Savings Savings `json:"savings"`
}

// RetiredDataset is one of a retirement's.
type RetiredDataset struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Bytes is what deleting it frees.
	Bytes int64 `json:"bytes"`
	// Stays says why its data is not deleted. Left names what others had put in its place, which was not.
	Stays   string `json:"stays,omitempty"`
	Left    string `json:"left,omitempty"`
	Deleted bool   `json:"deleted,omitempty"`
}

// RetiredJob is what a retirement has taken out of a topology.
type RetiredJob struct {
	Topology string `json:"topology"`
	// Version is the last that had the Outputs, which are sinks and indexes.
	Version int      `json:"version"`
	Outputs []string `json:"outputs"`
	// Withdrawn says that it had nothing else.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Cores is the processor time that they took, in seconds a second, or nil if no worker reported it.
	Cores *float64 `json:"cores,omitempty"`
}

// Savings is what is no longer spent.
type Savings struct {
	Bytes int64   `json:"bytes"`
	Cores float64 `json:"cores"`
	// Monthly is their price for 730 hours. Currency is empty if there were no prices.
	Monthly  float64 `json:"monthly"`
	Currency string  `json:"currency,omitempty"`
}

// TeamSavings adds up some retirements.
type TeamSavings struct {
	Team string `json:"team,omitempty"`
	// Saved is that of the Finished ones, and Expected that of those that are Pending.
	Finished int     `json:"finished"`
	Saved    Savings `json:"saved"`
	Pending  int     `json:"pending"`
	Expected Savings `json:"expected"`
}

// SavingsReport lists the teams, those that have saved most first.
type SavingsReport struct {
	Total  TeamSavings   `json:"total"`
	Teams  []TeamSavings `json:"teams"`
	Prices Prices        `json:"prices"`
}

// Prices turn savings into money.
type Prices struct {
	Currency string  `json:"currency"`
	CoreHour float64 `json:"core_hour"`
	// GiBMonth is by the type of connection, such as iceberg or redis.
	GiBMonth map[string]float64 `json:"gib_month"`
}

// RetirementQuery narrows a list. With Pending it has only those that are neither finished nor restored.
type RetirementQuery struct {
	Team    string
	Pending bool
}

// Retire stops the jobs that feed some datasets, whose data is deleted after a grace period.
func (c Catalog) Retire(ctx context.Context, retiring Retiring) (RetirementPlan, error) {
	return submit[RetirementPlan](ctx, c, http.MethodPost, route("retirements"), retiring)
}

// Retirements lists them, newest first.
func (c Catalog) Retirements(ctx context.Context, q RetirementQuery, paging Paging) (Page[Retirement], error) {
	return get[Page[Retirement]](ctx, c, route("retirements")+paging.with("team", q.Team, "pending", strconv.FormatBool(q.Pending)))
}

// Retirement returns one.
func (c Catalog) Retirement(ctx context.Context, id int64) (Retirement, error) {
	return get[Retirement](ctx, c, route("retirements", strconv.FormatInt(id, 10)))
}

// Restore undoes a retirement whose data has not been deleted.
func (c Catalog) Restore(ctx context.Context, id int64, consent Consent) (RetirementPlan, error) {
	return submit[RetirementPlan](ctx, c, http.MethodPost, route("retirements", strconv.FormatInt(id, 10), "restore"), consent)
}

// ConfirmRetirement lets one that is held go on, in spite of the reads and writes so far.
func (c Catalog) ConfirmRetirement(ctx context.Context, id int64) (Retirement, error) {
	return submit[Retirement](ctx, c, http.MethodPost, route("retirements", strconv.FormatInt(id, 10), "confirm"), struct{}{})
}

// Savings adds up the retirements.
func (c Catalog) Savings(ctx context.Context) (SavingsReport, error) {
	return get[SavingsReport](ctx, c, route("savings"))
}

// SetPrices replaces them. Finished retirements keep theirs, unless they had none in this currency.
func (c Catalog) SetPrices(ctx context.Context, prices Prices) (Prices, error) {
	return submit[Prices](ctx, c, http.MethodPut, route("prices"), prices)
}
