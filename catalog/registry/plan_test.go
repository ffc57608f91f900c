package registry

import (
	"cmp"
	"errors"
	"path/filepath"
	"testing"

	"millrace/catalog/store"
	"millrace/client"
)

// An apply and the removal of its connection may each pass their checks before either has the lock.
func TestTheLaterOfAnApplyAndARemovalIsOvertaken(t *testing.T) {
	db, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "catalog.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	changing := func(kind, name, text string) change {
		return changeTo(version{Definition: client.Definition{Kind: kind, Name: name}}, text, "")
	}
	err = db.Write(t.Context(), func(tx store.Session) error {
		err := cmp.Or(
			tx.Exec("INSERT INTO definitions VALUES (?, 'shop', 1)", client.KindConnection),
			tx.Exec("INSERT INTO uses VALUES ('shop', 'sales'), ('cache', 'sales'), ('shop', 'stock')"))
		for _, c := range []struct {
			change
			want error
		}{
			{changing(client.KindTopology, "sales", "text"), errOvertaken},
			{changing(client.KindConnection, "cache", ""), errOvertaken},
			// These read no row of sales, or each change would take as long as the catalog is large.
			{changing(client.KindTopology, "stock", "text"), nil},
			{changing(client.KindConnection, "unused", ""), nil},
		} {
			if got := checkUses(tx, []change{c.change}); !errors.Is(got, c.want) {
				t.Errorf("%s: got %v, want %v", c.next.Name, got, c.want)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
