package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// The modes of a rule.
const (
	// Off is not run.
	Off = "off"
	// Advice is run by patrols and checks, and shows in a topology's plan.
	Advice = "advice"
	// Gate is Advice, and has apply refuse a topology on which it makes a finding.
	Gate = "gate"
)

// The severities of a rule.
const (
	Low    = "low"
	Medium = "medium"
	High   = "high"
)

// The results of a rule on one resource.
const (
	Passed  = "pass"
	Found   = "finding"
	Unknown = "unknown"
	// Failed is a fault of the rule, or of reading its features.
	Failed = "error"
)

// Rule is one version of a Starlark script, with its settings.
type Rule struct {
	Name string `json:"name"`
	// Version is 0 for a shipped rule that no one has changed.
	Version int `json:"version"`
	// Shipped says that its text is millrace's own.
	Shipped     bool     `json:"shipped,omitempty"`
	Title       string   `json:"title"`
	Description string   `json:"description,omitempty"`
	Kinds       []string `json:"kinds"`
	Severity    string   `json:"severity"`
	Remedy      string   `json:"remedy,omitempty"`
	// Features names those that it reads.
	Features []string `json:"features"`
	Params   []Param  `json:"params,omitempty"`
	Mode     string   `json:"mode"`
	// Webhook is the URL to which each of its findings is reported.
	Webhook string `json:"webhook,omitempty"`
	// Text is left out of lists.
	Text string `json:"text,omitempty"`
	// Broken says why it cannot run, as after its kind has lost a feature.
	Broken  string    `json:"broken,omitempty"`
	Removed bool      `json:"removed,omitempty"`
	Author  string    `json:"author,omitempty"`
	At      time.Time `json:"at,omitzero"`
	Note    string    `json:"note,omitempty"`
	// Record and LastPatrol are only the current version's.
	Record     RuleRecord `json:"record,omitzero"`
	LastPatrol *Tally     `json:"last_patrol,omitempty"`
}

// Param is a setting that a rule declares.
type Param struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	Default     any    `json:"default"`
	Value       any    `json:"value"`
}

// RuleRecord counts a rule's findings: those that stand, and those that were resolved in the last 90 days.
type RuleRecord struct {
	Raised   int `json:"raised"`
	Open     int `json:"open"`
	Disputed int `json:"disputed"`
	// Waived counts the disputes that an admin has agreed with.
	Waived int `json:"waived"`
	// DisputeRate is Disputed over Raised.
	DisputeRate float64 `json:"dispute_rate"`
}

// RuleChange makes a new version of a rule. What it leaves out stays as it is.
type RuleChange struct {
	// Text is the script, whose tests must pass. File names it in messages.
	Text string `json:"text,omitempty"`
	File string `json:"file,omitempty"`
	Mode string `json:"mode,omitempty"`
	// Params sets some, and with nil returns one to its default.
	Params  map[string]any `json:"params,omitempty"`
	Webhook *string        `json:"webhook,omitempty"`
	// Restore starts from that version, and not from the current one.
	Restore int    `json:"restore,omitempty"`
	Note    string `json:"note,omitempty"`
}

// Verdict is what one rule says of one resource.
type Verdict struct {
	Rule     string `json:"rule"`
	Mode     string `json:"mode"`
	Severity string `json:"severity"`
	Result   string `json:"result"`
	// Summary is the finding, why the result is unknown, or the error.
	Summary  string   `json:"summary,omitempty"`
	Evidence []string `json:"evidence,omitempty"`
	Remedy   string   `json:"remedy,omitempty"`
}

// Check is one resource with all its features, and each rule's verdict.
type Check struct {
	Kind string `json:"kind"`
	Resource
	Verdicts []Verdict `json:"verdicts"`
	// Notes say what could not be read live.
	Notes []string `json:"notes,omitempty"`
	// Mistakes are those of a file, which then has no verdicts.
	Mistakes []Mistake `json:"mistakes,omitempty"`
}

// Patrol is one run of all rules over all resources.
type Patrol struct {
	// At is zero if there has been none.
	At      time.Time `json:"at,omitzero"`
	Seconds float64   `json:"seconds"`
	NextAt  time.Time `json:"next_at,omitzero"`
	// Resources counts them by kind.
	Resources map[string]int   `json:"resources"`
	Rules     map[string]Tally `json:"rules"`
	// Opened, Changed and Resolved count the findings that it wrote.
	Opened   int `json:"opened"`
	Changed  int `json:"changed"`
	Resolved int `json:"resolved"`
}

// Tally counts one rule's results in a patrol.
type Tally struct {
	Passed  int `json:"passed"`
	Found   int `json:"found"`
	Unknown int `json:"unknown"`
	Failed  int `json:"failed"`
	// Reasons counts the unknown results by the first few reasons, and Error is the first failure.
	Reasons map[string]int `json:"reasons,omitempty"`
	Error   string         `json:"error,omitempty"`
}

// Rules lists the current ones, by name.
func (c Catalog) Rules(ctx context.Context) ([]Rule, error) {
	return get[[]Rule](ctx, c, route("rules"))
}

// Rule returns one version, or with 0 the current one.
func (c Catalog) Rule(ctx context.Context, name string, version int) (Rule, error) {
	return get[Rule](ctx, c, route("rules", name)+query("version", number(version)))
}

// RuleVersions lists a rule's, newest first.
func (c Catalog) RuleVersions(ctx context.Context, name string, paging Paging) (Page[Rule], error) {
	return get[Page[Rule]](ctx, c, route("rules", name, "versions")+paging.with())
}

// ChangeRule stores, tunes or turns off a rule. A script's mistakes are a problem with the status 400, a line for each.
func (c Catalog) ChangeRule(ctx context.Context, name string, change RuleChange) (Rule, error) {
	return submit[Rule](ctx, c, http.MethodPatch, route("rules", name), change)
}

// RemoveRule withdraws one. A shipped rule returns to its own text and settings.
func (c Catalog) RemoveRule(ctx context.Context, name string) error {
	return c.remove(ctx, route("rules", name))
}

// Check runs the rules on one resource, and stores nothing. With live its features are as fresh as can be had.
func (c Catalog) Check(ctx context.Context, kind, name string, live bool) (Check, error) {
	return get[Check](ctx, c, route("kinds", kind, "resources", name)+query("live", strconv.FormatBool(live)))
}

// Patrol runs one now. While another is under way the status is 409.
func (c Catalog) Patrol(ctx context.Context) (Patrol, error) {
	return submit[Patrol](ctx, c, http.MethodPost, route("patrol"), struct{}{})
}

// LastPatrol describes the last one that ended.
func (c Catalog) LastPatrol(ctx context.Context) (Patrol, error) {
	return get[Patrol](ctx, c, route("patrol"))
}

// CheckFile runs the rules on a topology's file, as Apply would, and stores nothing.
func (c Catalog) CheckFile(ctx context.Context, file Application) (Check, error) {
	return submit[Check](ctx, c, http.MethodPost, route("check"), file)
}

// Clearance lets a dataset hold personal data.
type Clearance struct {
	// Dataset need not exist yet. With * at its end, it stands for all names that start so.
	Dataset string    `json:"dataset"`
	Reason  string    `json:"reason"`
	By      string    `json:"by,omitempty"`
	At      time.Time `json:"at,omitzero"`
}

// Clearances lists them by dataset.
func (c Catalog) Clearances(ctx context.Context, paging Paging) (Page[Clearance], error) {
	return get[Page[Clearance]](ctx, c, route("clearances")+paging.with())
}

// Clear gives one. Only an admin may.
func (c Catalog) Clear(ctx context.Context, clearance Clearance) (Clearance, error) {
	return submit[Clearance](ctx, c, http.MethodPut, route("clearances", clearance.Dataset), clearance)
}

// RevokeClearance takes one away.
func (c Catalog) RevokeClearance(ctx context.Context, dataset string) error {
	return c.remove(ctx, route("clearances", dataset))
}
