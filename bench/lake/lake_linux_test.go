//go:build servers

package main

import (
	"strings"
	"testing"
)

// measure fails on any answer that differs from the model's.
func TestSmallRunIsCheckedAndReported(t *testing.T) {
	r, err := measure(t.Context(), settings{rows: 20_000, commits: 16, updates: 200, anywhere: 10, partition: "year(placed)", scans: 1}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if r.counted["compacted_bytes"] == 0 || r.counted["written_bytes"] <= r.counted["compacted_bytes"] || r.aged.deletes == 0 || r.fresh.deletes != 0 {
		t.Errorf("counted %v of the tables %+v and %+v", r.counted, r.aged, r.fresh)
	}
	if printed := r.markdown(); len(r.targets()) != 5 || strings.Contains(printed, "NaN") {
		t.Error(printed)
	}
}
