package testenv

import (
	_ "embed"
	"testing"
)

//go:embed clickhouse.py
var clickHouseScript string

// RunClickHouse runs statements in one embedded ClickHouse. It may read what lies in the temporary folder.
func RunClickHouse(t testing.TB, statements ...string) (outcomes []Outcome) {
	t.Helper()
	RunPython(t, "chdb", statements, &outcomes, "-c", clickHouseScript)
	return outcomes
}
