//go:build servers

package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// guest is another engine's catalog, whose commits go through CommitFor.
type guest struct{ *lake }

func (g guest) LoadTable(context.Context, table.Identifier) (*table.Table, error) {
	direct := g.table()
	return table.New(direct.Identifier(), direct.Metadata(), direct.MetadataLocation(), direct.FS, g), nil
}

func (g guest) CommitTable(ctx context.Context, _ table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	request, err := json.Marshal(guestCommit{requirements, updates})
	must(g, err)
	location, encoded, err := g.CommitFor(ctx, ParseTableName(g.Table), request)
	if err != nil {
		return nil, "", err
	}
	metadata, err := table.ParseMetadataBytes(encoded)
	return metadata, location, err
}

func (l *lake) guestTable() *table.Table {
	loaded, err := guest{l}.LoadTable(l.Context(), nil)
	must(l, err)
	return loaded
}

func (l *lake) wantRefused(update, reason string) {
	l.Helper()
	before := l.table().MetadataLocation()
	_, _, err := l.CommitFor(l.Context(), ParseTableName(l.Table), fmt.Appendf(nil, `{"updates": [%s]}`, update))
	if !isSetup(err) || !strings.Contains(err.Error(), reason) || l.table().MetadataLocation() != before {
		l.Errorf("%s: %v", update, err)
	}
}

func TestAGuestCommitsRowsAndNothingThatIsMillraces(t *testing.T) {
	eachStore(t, func(t *testing.T, l *lake) {
		l.createForeign(itemSchema(ice.PrimitiveTypes.Int64))
		stale := l.guestTable()
		must(t, l.appendTo(l.guestTable(), `[{"id": 1, "name": "a"}]`))
		if err := l.appendTo(stale, `[{"id": 2, "name": "b"}]`); !errors.Is(err, ErrOutdated) {
			t.Errorf("an outdated commit: %v", err)
		}
		equal(t, "rows", []string{"1|a"}, l.libraryRows())

		snapshot := func(list string) string {
			return fmt.Sprintf(`{"action": "add-snapshot", "snapshot": {"snapshot-id": 7, "parent-snapshot-id": %d, "sequence-number": 2, "timestamp-ms": %d, "manifest-list": %q, "summary": {"operation": "append"}}}`,
				l.table().CurrentSnapshot().SnapshotID, l.table().Metadata().LastUpdatedMillis(), list)
		}
		for update, reason := range map[string]string{
			`{"action": "set-location", "location": "/elsewhere"}`:                   "location",
			`{"action": "upgrade-format-version", "format-version": 3}`:              "past format 2",
			`{"action": "set-properties", "updates": {"millrace.checkpoint": "{}"}}`: "millrace.checkpoint",
			`{"action": "set-properties", "updates": {"write.metadata.path": "/x"}}`: "write.metadata.path",
			`{"action": "set-current-schema", "schema-id": 9}`:                       "does not fit",
			`{"action": "fly"}`:                               "cannot be read",
			snapshot("/other/snap.avro"):                      "outside the table's folder",
			snapshot(l.table().Location() + "/../other.avro"): "outside the table's folder",
		} {
			l.wantRefused(update, reason)
		}

		copier := l.guestTable()
		_, _, err := l.library().CommitTable(t.Context(), copier.Identifier(), nil, []table.Update{table.NewSetPropertiesUpdate(ice.Properties{movedKey: "cold.shop.items"})})
		must(t, err)
		if err := l.appendTo(copier, `[{"id": 3, "name": "c"}]`); !errors.Is(err, ErrOutdated) || !strings.Contains(err.Error(), "cold.shop.items") {
			t.Errorf("a commit to a sealed table: %v", err)
		}

		l.Table += "_sunk"
		l.claimed(itemLayout())
		l.wantRefused(`{"action": "set-properties", "updates": {"comment": "mine"}}`, "a sink of millrace has claimed it")
	})
}

func TestAGuestIsNotToldOfAConflictWithItsOwnCommit(t *testing.T) {
	t.Parallel()
	l := restLake(t)
	l.createForeign(itemSchema(ice.PrimitiveTypes.Int64))
	var repeated atomic.Bool
	l.Access.SignAs, l.URL = "", inFrontOf(t, l.URL, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if !isCommit(r) {
			pass.ServeHTTP(w, r)
			return
		}
		pass.ServeHTTP(httptest.NewRecorder(), r)
		repeated.Store(true)
		http.Error(w, `{"error": {"message": "main has moved", "type": "CommitFailedException", "code": 409}}`, http.StatusConflict)
	})
	must(t, l.appendTo(l.guestTable(), `[{"id": 1, "name": "a"}]`))
	equal(t, "whether the reply was swapped", true, repeated.Load())
	equal(t, "rows", []string{"1|a"}, l.libraryRows())
}
