package testenv

import "testing"

// Outcome is the rows that an engine answered a statement with, as text, or its error.
type Outcome struct {
	Rows  [][]string
	Error string
}

// Must returns the rows, and fails the test if there was an error.
func (o Outcome) Must(t testing.TB) [][]string {
	t.Helper()
	if o.Error != "" {
		t.Fatal(o.Error)
	}
	return o.Rows
}
