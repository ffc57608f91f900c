package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"millrace/catalog/store"
	"millrace/client"
)

func TestAPatrolFindsExactlyWhatIsPlanted(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := store.OpenSQLite(ctx, filepath.Join(t.TempDir(), "catalog.db"))
	must(err)
	defer db.Close()
	r, err := newRig(db)
	must(err)
	defer r.server.Close()
	w := plant(2, 2, time.Now())
	must(r.fill(ctx, w))
	planted := expected{w.want, 2 * teamTopologies, 2 * teamDatasets}
	p, err := r.Patrol(ctx)
	must(err)
	must(planted.checkPatrol(ctx, r, p))
	must(planted.checkUnknowns(ctx, r))

	// A rule that is a little off, either way, must not get past the check.
	for days, want := range map[int]string{58: "59_days_ago} is not planted", 62: "61_days_ago} is planted as finding, and was missed"} {
		must(errOf(r.ChangeRule(ctx, idleTable, client.RuleChange{Params: map[string]any{"days": days}})))
		p, err := r.Patrol(ctx)
		must(err)
		if err := planted.checkPatrol(ctx, r, p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %d days: got %v, want %q", days, err, want)
		}
	}
}
