//go:build servers

package elasticsearch

import (
	"slices"
	"testing"

	"millrace/internal/testenv"
)

func TestStewardOfGenerations(t *testing.T) {
	testenv.EachSearch(t, func(t *testing.T, s *testenv.Search) {
		ctx, steward, x := t.Context(), Steward{openCluster(t, Config{URL: s.URL})}, newSubject(t, s)
		isUnlisted := func() bool {
			names, err := steward.Unlisted(ctx)
			must(t, err)
			return slices.Contains(names, x.declared.Name)
		}
		must(t, x.Create(ctx, 1, nil))
		want(t, isUnlisted(), true)
		must(t, x.Promote(ctx, 0, 1))
		must(t, x.Create(ctx, 2, nil))
		want(t, isUnlisted(), false)

		before, err := steward.Inspect(ctx, x.declared.Name)
		must(t, err)
		x.write(2, item("a", 1, 1))
		seen, err := steward.Inspect(ctx, x.declared.Name)
		if must(t, err); seen.Writer != testOwner || seen.Kept != "" || seen.Mark == before.Mark || seen.CreatedAt.IsZero() {
			t.Fatalf("inspected %+v, and after a write %+v", before, seen)
		}
		_, err = steward.Purge(ctx, x.declared.Name, *seen)
		must(t, err)
		want(t, x.generations(), "")
	})
}
