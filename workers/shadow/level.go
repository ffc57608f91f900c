package shadow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"millrace/internal/plan"
)

// View is one of a shadow's.
type View struct {
	*Shadow
	*plan.View
}

// Level reports whether two views have been given the same changes. One may read logs that the other does not. If
// each does, as after a move to another server, nothing says which of their positions go together.
func Level(a, b View) bool {
	shared := 0
	for _, name := range a.Sources {
		ours := a.gates[name]
		for _, other := range b.Sources {
			theirs := b.gates[other]
			if ours.log == theirs.log && (!ours.Reached(ours.at, theirs.at) || !theirs.Reached(theirs.at, ours.at)) {
				return false
			}
		}
		if slices.ContainsFunc(b.Sources, func(other string) bool { return b.gates[other].log == ours.log }) {
			shared++
		}
	}
	return shared >= min(len(a.Sources), len(b.Sources))
}

// LookedUpApart reports whether two views may have been given different rows of a table that both look up on its server.
func LookedUpApart(a, b View) bool {
	for _, ours := range a.lookedUp() {
		for _, theirs := range b.lookedUp() {
			if m := a.memories[ours]; a.version.Logs[ours] == b.version.Logs[theirs] && (m != b.memories[theirs] || m.forgot) {
				return true
			}
		}
	}
	return false
}

func (v View) lookedUp() (names []string) {
	for _, table := range v.version.Plan.Tables {
		if table.Schema.Remote && v.Reads(table) {
			names = append(names, table.Source)
		}
	}
	return names
}

// Partial reports whether the view reads a topic that was not read from its first record.
func (v View) Partial() bool {
	return slices.ContainsFunc(v.Sources, func(name string) bool { return v.gates[name].partial })
}

// Omissions tells of the records that the shadow has not seen, and counts those that it rejected.
func (s *Shadow) Omissions() (notes []string, rejected int64) {
	for _, name := range slices.Sorted(maps.Keys(s.gates)) {
		if s.gates[name].partial {
			notes = append(notes, name+" was not read from the first record that it ever had")
		}
	}
	for _, source := range s.task.Report().Sources {
		if rejected += source.Dead; source.Late+source.Dead > 0 {
			notes = append(notes, fmt.Sprintf("%s has %s late and %s rejected records, which %s leaves out",
				source.Name, humanize.Comma(source.Late), humanize.Comma(source.Dead), s.version.Name))
		}
	}
	return notes, rejected
}
