package reconcile

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/client"
	"millrace/internal/row"
	"millrace/internal/suggest"
)

// Column is one of a Side's.
type Column struct {
	Name string
	Type row.Type
	// Unreadable says that its values cannot be had.
	Unreadable bool
	// Spelled says that they come as text, and Coarse that this has only six digits of a FLOAT.
	Spelled, Coarse bool
}

// KeyError is a key that cannot be compared by.
type KeyError string

func (e KeyError) Error() string { return string(e) }

// pairing is the columns that are compared, in the order of their names.
type pairing struct {
	names []string
	// key indexes names. With none, each row is its own key.
	key []int
	// places has the index of each in either side's columns.
	places   [2][]int
	spellers [][2]speller
}

// find prefers the very spelling, where two names differ only in case.
func find(columns []Column, name string) int {
	if at := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); at >= 0 {
		return at
	}
	return slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// pair matches the columns by name, and notes in outcome those that are left over.
func (c Comparison) pair(outcome *client.Compared) (p pairing, _ error) {
	ignored := func(name string) bool {
		return slices.ContainsFunc(c.Ignore, func(other string) bool { return strings.EqualFold(name, other) })
	}
	var shared [][2]int
	unmatched := slices.Clone(c.B.Columns)
	for i, column := range c.A.Columns {
		at := find(unmatched, column.Name)
		switch {
		case ignored(column.Name):
			outcome.Ignored = append(outcome.Ignored, column.Name)
		case at < 0:
			outcome.Dropped = append(outcome.Dropped, column.Name)
		case column.Unreadable || unmatched[at].Unreadable:
			outcome.Unread = append(outcome.Unread, column.Name)
		default:
			shared = append(shared, [2]int{i, at})
		}
		if at >= 0 {
			unmatched[at].Name = ""
		}
	}
	for _, column := range unmatched {
		if ignored(column.Name) && column.Name != "" {
			outcome.Ignored = append(outcome.Ignored, column.Name)
		} else if column.Name != "" {
			outcome.Added = append(outcome.Added, column.Name)
		}
	}
	slices.SortStableFunc(shared, func(x, y [2]int) int {
		return strings.Compare(strings.ToLower(c.A.Columns[x[0]].Name), strings.ToLower(c.A.Columns[y[0]].Name))
	})
	zones := [2]*time.Location{cmp.Or(c.A.Zone, time.UTC), cmp.Or(c.B.Zone, time.UTC)}
	for _, at := range shared {
		a, b := c.A.Columns[at[0]], c.B.Columns[at[1]]
		p.names, p.spellers = append(p.names, a.Name), append(p.spellers, spellers(a, b, zones))
		p.places[0], p.places[1] = append(p.places[0], at[0]), append(p.places[1], at[1])
	}
	return p, c.chooseKey(&p)
}

// chooseKey takes the key that was asked for, or else the first of the sides' own that is all compared.
func (c Comparison) chooseKey(p *pairing) error {
	locate := func(key []string) (at []int, lacking string) {
		for _, name := range key {
			i := slices.IndexFunc(p.names, func(known string) bool { return strings.EqualFold(known, name) })
			if i < 0 {
				return nil, cmp.Or(name, " ")
			}
			at = append(at, i)
		}
		return at, ""
	}
	var lacking string
	if p.key, lacking = locate(c.Key); lacking != "" {
		return KeyError(fmt.Sprintf("the key %q is not among the columns that are compared%s", lacking, suggest.Clause(lacking, p.names)))
	}
	for _, own := range [...][]string{c.A.Key, c.B.Key} {
		if len(p.key) == 0 {
			p.key, _ = locate(own)
		}
	}
	return nil
}

// describe takes a key's rows as drain gives them.
func (p *pairing) describe(kind string, rows [2]bundle) client.Difference {
	d := client.Difference{Kind: kind, RowsInA: rows[0].count, RowsInB: rows[1].count}
	var fields [2][][]byte
	for side, b := range rows {
		if b.count != 0 {
			fields[side] = make([][]byte, len(p.names))
			row.Split(fields[side], b.sample)
		}
	}
	some := fields[0]
	if some == nil {
		some = fields[1]
	}
	for _, i := range p.key {
		d.Key = append(d.Key, show(some[i]))
	}
	for i, name := range p.names {
		both := fields[0] != nil && fields[1] != nil && len(p.key) > 0
		if slices.Contains(p.key, i) || both && sameField(fields[0][i], fields[1][i]) {
			continue
		}
		if d.Columns = append(d.Columns, name); fields[0] != nil {
			d.A = append(d.A, show(fields[0][i]))
		}
		if fields[1] != nil {
			d.B = append(d.B, show(fields[1][i]))
		}
	}
	return d
}

func sameField(a, b []byte) bool { return (a == nil) == (b == nil) && string(a) == string(b) }

// shownBytes is how much of a value a Difference has.
const shownBytes = 1000

func show(field []byte) *string {
	if field == nil {
		return nil
	}
	head := field[:min(len(field), shownBytes)]
	text := strings.ToValidUTF8(string(head), "")
	if !utf8.Valid(field) {
		text = "0x" + hex.EncodeToString(head)
	}
	if len(head) < len(field) {
		text += fmt.Sprintf("... (%d bytes)", len(field))
	}
	return &text
}
