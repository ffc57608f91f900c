package client

import (
	"context"
	"net/http"
	"time"
)

// The kinds of definition.
const (
	KindConnection = "connection"
	KindTopology   = "topology"
	KindPolicy     = "policy"
)

// Definition is one version of a connection, a topology or a policy.
type Definition struct {
	Kind string `json:"kind"`
	// Name is TOPOLOGY.POLICY for a policy.
	Name    string `json:"name"`
	Version int    `json:"version"`
	Owner   string `json:"owner,omitempty"`
	// Text is YAML, with references in place of secrets. Lists leave it out.
	Text string `json:"text,omitempty"`
	// Removed marks the version that records a removal.
	Removed bool      `json:"removed,omitempty"`
	Author  string    `json:"author"`
	At      time.Time `json:"at"`
	Note    string    `json:"note,omitempty"`
}

// Consent says how far a change may go.
type Consent struct {
	// DryRun only returns the plan.
	DryRun bool `json:"dry_run,omitempty"`
	// Expect, unless empty, is the Digest of a plan. If the plan is now another, the status is 409.
	Expect string `json:"expect,omitempty"`
	Note   string `json:"note,omitempty"`
}

// Application is a topology file to store. One that has only connections stores only those.
type Application struct {
	Text string `json:"text"`
	// File names it in messages.
	File string `json:"file,omitempty"`
	Consent
}

// Rollback stores an earlier version again, as a new one.
type Rollback struct {
	// Version 0 is the one before the current one.
	Version int `json:"version,omitempty"`
	Consent
}

// Plan is what a change does. With any Mistakes, nothing is stored.
type Plan struct {
	Steps    []Step    `json:"steps"`
	Mistakes []Mistake `json:"mistakes,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	// Advice has what the rules find in the topology, and each gate that could not tell. A gate's refusal is among the Mistakes.
	Advice []Verdict `json:"advice,omitempty"`
	// Flow is the topology as planned. It is nil if there is none, or a source could not be asked.
	Flow    *Flow  `json:"flow,omitempty"`
	Digest  string `json:"digest"`
	Applied bool   `json:"applied"`
}

// The actions of a step.
const (
	Create = "create"
	Update = "update"
	Remove = "remove"
)

// Step is the change to one definition.
type Step struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action string `json:"action"`
	// Version is the one that it makes.
	Version int `json:"version"`
	// Diff is in unified form.
	Diff string `json:"diff"`
	// Effects say what happens to running topologies.
	Effects []string `json:"effects,omitempty"`
}

// Mistake is one in a file. Lines and columns count from 1.
type Mistake struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
}

// Draft is a topology that need not be stored.
type Draft struct {
	Text string `json:"text"`
	// View names the one to preview.
	View string `json:"view,omitempty"`
}

// Sample is a few rows, each value as text or nil for NULL.
type Sample struct {
	Columns []string    `json:"columns"`
	Rows    [][]*string `json:"rows"`
	// Note says why there are fewer rows than might be expected.
	Note string `json:"note,omitempty"`
}

// Connection describes one that is registered, or that a running topology declares.
type Connection struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Address holds no secret. It is empty until the connection has been read.
	Address string `json:"address,omitempty"`
	// Version is 0 unless it is registered.
	Version  int     `json:"version"`
	Owner    string  `json:"owner,omitempty"`
	Datasets int     `json:"datasets"`
	Grants   []Grant `json:"grants,omitempty"`
	// DiscoveredAt is when its datasets were last listed, and Error why the last attempt failed.
	DiscoveredAt time.Time `json:"discovered_at,omitzero"`
	Error        string    `json:"error,omitempty"`
}

// Bundle is a topology with the registered connections that it uses.
type Bundle struct {
	Name    string `json:"name,omitempty"`
	Version int    `json:"version,omitempty"`
	Owner   string `json:"owner,omitempty"`
	Text    string `json:"text,omitempty"`
	// Connections maps names to YAML.
	Connections map[string]string `json:"connections,omitempty"`
	// Aliases has the target of each alias that Resolve was asked about. Text has none left.
	Aliases map[string]string `json:"aliases,omitempty"`
}

// Assignments is the topologies that are applied.
type Assignments struct {
	// Revision changes with any definition. If it is the one that was asked with, Topologies is left out.
	Revision   string   `json:"revision"`
	Topologies []Bundle `json:"topologies,omitempty"`
}

// Apply stores a file's connections, topology and policies, all or none.
func (c Catalog) Apply(ctx context.Context, application Application) (Plan, error) {
	return submit[Plan](ctx, c, http.MethodPost, route("apply"), application)
}

// RollBack returns a definition to an earlier version.
func (c Catalog) RollBack(ctx context.Context, kind, name string, rollback Rollback) (Plan, error) {
	return submit[Plan](ctx, c, http.MethodPost, route("definitions", kind, name, "rollback"), rollback)
}

// Remove withdraws a definition. Its versions stay, and so does whatever a topology has written.
func (c Catalog) Remove(ctx context.Context, kind, name string, consent Consent) (Plan, error) {
	return submit[Plan](ctx, c, http.MethodPost, route("definitions", kind, name, "remove"), consent)
}

// Definitions lists the current ones of a kind, by name.
func (c Catalog) Definitions(ctx context.Context, kind string, paging Paging) (Page[Definition], error) {
	return get[Page[Definition]](ctx, c, route("definitions", kind)+paging.with())
}

// Definition returns one version, or with 0 the current one.
func (c Catalog) Definition(ctx context.Context, kind, name string, version int) (Definition, error) {
	return get[Definition](ctx, c, route("definitions", kind, name)+query("version", number(version)))
}

// Versions lists a definition's, newest first.
func (c Catalog) Versions(ctx context.Context, kind, name string, paging Paging) (Page[Definition], error) {
	return get[Page[Definition]](ctx, c, route("definitions", kind, name, "versions")+paging.with())
}

// Preview returns some rows of a draft's view.
func (c Catalog) Preview(ctx context.Context, draft Draft) (Sample, error) {
	return submit[Sample](ctx, c, http.MethodPost, route("preview"), draft)
}

// Connections lists them by name.
func (c Catalog) Connections(ctx context.Context, paging Paging) (Page[Connection], error) {
	return get[Page[Connection]](ctx, c, route("connections")+paging.with())
}

// Connection returns one, with its grants.
func (c Catalog) Connection(ctx context.Context, name string) (Connection, error) {
	return get[Connection](ctx, c, route("connections", name))
}

// Discover lists a registered connection's datasets now. A failure to is the result's Error.
func (c Catalog) Discover(ctx context.Context, name string) (Connection, error) {
	return submit[Connection](ctx, c, http.MethodPost, route("connections", name, "discover"), struct{}{})
}

// Needs names the connections that a file uses and does not declare, each with the tables that it names.
type Needs struct {
	Tables map[string][]string `json:"tables"`
	// Names lists the datasets that it names, in any connection.
	Names []string `json:"names,omitempty"`
}

// Resolve returns those of the connections that are registered.
func (c Catalog) Resolve(ctx context.Context, needs Needs) (Bundle, error) {
	return submit[Bundle](ctx, c, http.MethodPost, route("resolve"), needs)
}

// Assignments returns the applied topologies that the caller may run: its team's, or an admin all.
func (c Catalog) Assignments(ctx context.Context, revision string) (Assignments, error) {
	return get[Assignments](ctx, c, route("assignments")+query("revision", revision))
}
