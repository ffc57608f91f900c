package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"millrace/client"
)

func printComparison(cmd *cobra.Command, made client.Comparison) {
	say := func(format string, args ...any) { cmd.Println(harmless(fmt.Sprintf(format, args...))) }
	say("A is %s, and B is %s.", made.A, made.B)
	for _, r := range made.Results {
		if cmd.Println(); r.Sink != "" {
			say("%s: %s", r.Sink, r.Verdict)
		}
		if r.A != nil && r.B != nil {
			width := len(humanize.Comma(max(r.A.Rows, r.B.Rows)))
			say("  A  %*s rows  checksum %s", width, humanize.Comma(r.A.Rows), r.A.Checksum)
			say("  B  %*s rows  checksum %s", width, humanize.Comma(r.B.Rows), r.B.Checksum)
		}
		for _, line := range slices.Concat(remarksOn(r), r.Notes) {
			say("  %s", line)
		}
		for _, d := range r.Rows {
			say("    %-9s  %s", strings.NewReplacer("_a", " A", "_b", " B", "_", " ").Replace(d.Kind), describeDifference(r.Key, d))
		}
		if len(r.Rows) > 0 && r.OnlyInA+r.OnlyInB+r.Changed+r.Undecided > rowsShown(r) {
			say("    and more")
		}
	}
	cmd.Println()
	for _, note := range made.Notes {
		say("note: %s", note)
	}
	say("%s", map[string]string{
		client.Match: "They match.", client.Differs: "They differ.", client.Undecided: "Undecided: no difference is certain, but not all could be compared.",
	}[made.Verdict])
}

// rowsShown counts as the totals of a result do.
func rowsShown(r client.Compared) (shown int64) {
	for _, d := range r.Rows {
		if shown++; d.Kind == client.OnlyInA || d.Kind == client.OnlyInB {
			shown += max(d.RowsInA-d.RowsInB, d.RowsInB-d.RowsInA) - 1
		}
	}
	return shown
}

func remarksOn(r client.Compared) (lines []string) {
	list := func(what string, names []string) {
		if len(names) > 0 {
			lines = append(lines, what+": "+strings.Join(names, ", "))
		}
	}
	list("columns added in B", r.Added)
	list("columns dropped in B", r.Dropped)
	list("columns that cannot be read", r.Unread)
	list("columns ignored", r.Ignored)
	var counts, columns []string
	count := func(n int64, what string) {
		if n > 0 {
			counts = append(counts, humanize.Comma(n)+" "+what)
		}
	}
	count(r.OnlyInA, "only in A")
	count(r.OnlyInB, "only in B")
	count(r.Changed, "changed")
	count(r.Undecided, "undecided")
	count(r.Settled, "alike once a change had arrived")
	list("rows", counts)
	for _, name := range slices.Sorted(maps.Keys(r.Columns)) {
		columns = append(columns, name+" in "+humanize.Comma(r.Columns[name]))
	}
	list("columns that differ", columns)
	return lines
}

func describeDifference(key []string, d client.Difference) string {
	assigned := func(names []string, values []*string) string {
		var pairs []string
		for i := range min(len(names), len(values)) {
			pairs = append(pairs, printable(names[i])+"="+showValue(values[i]))
		}
		return strings.Join(pairs, " ")
	}
	var details []string
	switch {
	case len(key) > 0 && len(d.A) == len(d.Columns) && len(d.B) == len(d.Columns):
		for i, name := range d.Columns {
			details = append(details, fmt.Sprintf("%s is %s in A, %s in B", printable(name), showValue(d.A[i]), showValue(d.B[i])))
		}
	case len(d.A) > 0:
		details = []string{assigned(d.Columns, d.A)}
	default:
		details = []string{assigned(d.Columns, d.B)}
	}
	if max(d.RowsInA, d.RowsInB) > 1 {
		details = append(details, fmt.Sprintf("%d in A, %d in B", d.RowsInA, d.RowsInB))
	}
	return strings.TrimSpace(assigned(key, d.Key) + "  " + strings.Join(details, "; "))
}

// showValue quotes all but numbers, so that NULL is told from its name and from empty text.
func showValue(value *string) string {
	const most = 80
	if value == nil {
		return "NULL"
	}
	if _, err := strconv.ParseFloat(*value, 64); err == nil && len(*value) <= most {
		return *value
	}
	if runes := []rune(*value); len(runes) > most {
		return strconv.Quote(string(runes[:most])) + "..."
	}
	return strconv.Quote(*value)
}
