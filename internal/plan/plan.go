// Package plan is the plain data that the planner makes and the engine runs.
//
// A plan is a graph of relations. Tables come from sources, and each derived relation from joins of
// earlier ones. A join is kept up to date by a Route from each input that changes: starting at the
// changed rows, it looks up the rows they join with. Its own result is not stored.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"millrace/internal/row"
)

// Plan is all that one topology stores and computes.
type Plan struct {
	Tables []*Table
	// Derived lists each relation after those that it reads.
	Derived []*Derived
	Views   []*View
	Zone    *time.Location
}

// Table is a source's table, cut down to the columns in use.
type Table struct {
	// ID is the fingerprint of which table it is, and Fields has one of each of Columns.
	ID     string
	Fields []string
	Source string
	// Declared says that it is its source's only table, which can be read again only from the start.
	Declared bool
	// Schema.Time is empty unless some state expires by it.
	Schema row.Table
	// Columns index Schema.Columns, the key's first.
	Columns []int
	Copies  []*Relation
	// Referrers has, for each of Schema.Cascades, an index of the first copy by its columns.
	Referrers []*Index
	// Split is set in a shard's plan, if the shard has only some of its rows.
	Split *Split
}

// View is a join whose changes go to sinks.
type View struct {
	*Join
	// ID is the fingerprint of the view's meaning.
	ID      string
	Columns []row.Column
	// Sources names those of the tables that it reads, at any depth, but for Remote ones.
	Sources []string
	// Append says that no row ever leaves the view.
	Append bool
	// Forgets says that the state does not hold all that the view was computed from. Evaluating
	// it then gives some of its rows, or none; the others are known only to its sinks.
	Forgets bool
	// Lasting is Sources without those whose rows all age out of the view by NOW().
	Lasting []string
	// LooksUp says that rows which never age out were enriched on arrival, so reading them again may give others.
	LooksUp bool
	// Kept says that it is a part of a report, whose rows the task keeps in place of a sink.
	Kept bool
}

// fingerprintVersion changes with anything that alters what a fingerprint stands for.
const fingerprintVersion = 1

// Fingerprint is a short, stable name for the parts as fmt prints them.
func Fingerprint(parts ...any) string {
	hash := sha256.New()
	for _, part := range append([]any{fingerprintVersion}, parts...) {
		text := fmt.Sprint(part)
		_, _ = fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// StateID is the fingerprint of everything that the plan stores, and of the tables that it reads.
func (p *Plan) StateID() string {
	held := p.Inventory()
	for _, view := range p.Views {
		delete(held.Parts, view.ID)
	}
	return Fingerprint(slices.Sorted(maps.Keys(held.Tables)), slices.Sorted(maps.Keys(held.Parts)))
}

// Clocked reports whether anything reads the time of day.
func (p *Plan) Clocked() bool {
	return slices.ContainsFunc(p.Derived, func(d *Derived) bool { return d.Clock })
}
