//go:build servers

package iceberg

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

func TestAMovedTableAndItsCopyAreEachPurgedWhole(t *testing.T) {
	t.Parallel()
	w, to, ctx := newLake(t).claimed(itemLayout()), newLake(t), t.Context()
	w.apply(w.put(1, "a"))
	c := w.copyTo(to)
	if copied := to.inspect(to.Table); copied.Writer != "" || !strings.Contains(copied.Kept, "it is a copy") {
		t.Errorf("a copy that no sink has written is %+v", copied)
	}
	must(t, errors.Join(c.Seal(ctx, "cold.items"), c.Sync(ctx)))
	moved := w.movedTo(to)
	moved.apply(moved.put(2, "b"))
	moved.settle()
	for _, l := range []*lake{w.lake, to} {
		moved.wantModel()
		seen := l.inspect(l.Table)
		equal(t, "why it is kept", "", seen.Kept)
		purged, err := l.Steward().Purge(ctx, l.Table, *seen)
		must(t, err)
		equal(t, "what is left", "", purged.Left)
	}
}

func TestATableWithATagIsKept(t *testing.T) {
	t.Parallel()
	w := newLake(t).claimed(itemLayout())
	w.apply(w.put(1, "a"))
	w.updateForeign(table.NewSetSnapshotRefUpdate("audited", w.table().CurrentSnapshot().SnapshotID, table.TagRef, 0, 0, 0))
	if kept := w.inspect(w.Table).Kept; !strings.Contains(kept, "the tag audited") {
		t.Errorf("it is kept for %q", kept)
	}
}

func TestAPurgeSparesATableThatHasBeenRenamed(t *testing.T) {
	t.Parallel()
	w, ctx := newLake(t).claimed(itemLayout()), t.Context()
	w.apply(w.put(1, "a"))
	w.settle()
	// To the steward that is a name which the catalog no longer has, and a folder which is another table's.
	if _, err := w.Steward().Purge(ctx, "shop.former", *w.inspect(w.Table)); err == nil || err.Error() != connectors.ErrRewritten.Error() {
		t.Errorf("the purge gave %v", err)
	}
	w.wantModel()
}
