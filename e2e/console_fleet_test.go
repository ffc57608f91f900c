//go:build servers

package e2e

import (
	"testing"

	"millrace/catalog/catalogtest"
)

func TestBrowserShowsAFleet(t *testing.T) {
	t.Parallel()
	c := catalogtest.New(t, catalogtest.Options{})
	b := newBrowser(t, c.URL)
	b.open("/console/fleet")
	b.reads("main", "No fleet reports here")
	c.SkewedFleet("pipeline-west-7d9c5b6f4-x2x8q")
	b.reads("#fleet", "pipeline-spare", "128 MiB")
	b.fitsAPhone()
	b.follow("#fleet .duties a")
	b.reads("#task-shard-2", "skewed", "80%")
	b.fitsAPhone()
	if complaints := b.complaints.String(); complaints != "" {
		t.Error(complaints)
	}
}
