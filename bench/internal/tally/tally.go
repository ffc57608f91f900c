// Package tally compares results, whichever system wrote them and wherever to.
package tally

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Row is a row's fields as NAME=VALUE, in the order of their names, and spelled alike wherever they come from.
// No benchmark has a value with a bar, or with anything that JSON would escape.
type Row string

// Field is one of a row's.
type Field struct{ Name, Value string }

// NewRow reorders fields.
func NewRow(fields []Field) Row {
	slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	text := make([]byte, 0, 256)
	for _, field := range fields {
		text = append(appendValue(append(append(text, field.Name...), '='), field.Value), '|')
	}
	return Row(text)
}

// appendValue drops what formats leave open: the zeros that end a fraction, and the letters of a time.
func appendValue(dst []byte, value string) []byte {
	const dateLength = len("2006-01-02")
	isTime := len(value) >= len("2006-01-02 15:04:05") && value[4] == '-' && value[13] == ':'
	if isTime {
		dst, value = append(append(dst, value[:dateLength]...), ' '), strings.TrimSuffix(value[dateLength+1:], "Z")
	}
	if strings.Contains(value, ".") && strings.Trim(value, "-.:0123456789") == "" {
		value = strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
	}
	return append(dst, value...)
}

// Fields returns them in the order of their names.
func (r Row) Fields() (fields []Field) {
	for field := range strings.SplitSeq(strings.TrimSuffix(string(r), "|"), "|") {
		name, value, _ := strings.Cut(field, "=")
		fields = append(fields, Field{name, value})
	}
	return fields
}

// Value returns that of one field.
func (r Row) Value(name string) string {
	_, rest, _ := strings.Cut("|"+string(r), "|"+name+"=")
	value, _, _ := strings.Cut(rest, "|")
	return value
}

// Tally counts the copies of each row of a result.
type Tally map[Row]int

// Adder returns what adds a row with these columns, which are parted by spaces.
func (t Tally) Adder(columns string) func(values ...any) {
	names := strings.Fields(columns)
	fields := make([]Field, len(names))
	return func(values ...any) {
		for i, value := range values {
			fields[i] = Field{names[i], fmt.Sprint(value)}
		}
		t[NewRow(fields)]++
	}
}

// ErrWrong says that a result is not the right one.
var ErrWrong = errors.New("wrong result")

// MustEqual says how a result differs from the right one, with an example of each kind.
func (t Tally) MustEqual(want Tally) error {
	missing, extra := want.Beyond(t), t.Beyond(want)
	if len(missing)+len(extra) == 0 {
		return nil
	}
	example := func(rows []Row) Row {
		if len(rows) == 0 {
			return ""
		}
		return slices.Min(rows)
	}
	return fmt.Errorf("%w: %d rows are missing and %d are extra\nmissing: %s\nextra:   %s", ErrWrong, len(missing), len(extra), example(missing), example(extra))
}

// Beyond lists the copies that other lacks, and once each row that was taken away more often than it was added.
func (t Tally) Beyond(other Tally) (rows []Row) {
	for row, copies := range t {
		if copies < 0 {
			rows = append(rows, row)
		}
		for range copies - max(other[row], 0) {
			rows = append(rows, row)
		}
	}
	return rows
}

// Rows counts all copies.
func (t Tally) Rows() (count int) {
	for _, copies := range t {
		count += copies
	}
	return count
}
