//go:build servers

package iceberg

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"millrace/internal/testenv"
)

func TestCopyGoesIntoAndOutOfS3(t *testing.T) {
	t.Parallel()
	for name, ends := range map[string]func(testing.TB) (from, to *lake){
		"to a REST catalog":   func(t testing.TB) (_, _ *lake) { return newLake(t), restLake(t) },
		"from a REST catalog": func(t testing.TB) (_, _ *lake) { return restLake(t), newLake(t).inS3() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := ends(t)
			from.wantCopyFollows(t, to)
		})
	}
}

func TestCopyGoesIntoGlue(t *testing.T) {
	glue := httptest.NewServer(&fakeGlue{databases: map[string]map[string]map[string]any{}})
	t.Cleanup(glue.Close)
	t.Setenv("AWS_ENDPOINT_URL_GLUE", glue.URL)
	t.Setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false")
	to := newLake(t).inS3()
	to.URL = "glue:123456789012"
	newLake(t).wantCopyFollows(t, to)
}

// copiesOf copies each specimen, and points it at its copy.
func copiesOf(specimens []*specimen, to *lake) []*specimen {
	for _, s := range specimens {
		there := to.sibling(ParseTableName(s.Table).Name)
		s.copyTo(there)
		s.Connection, s.Table = there.Connection, there.Table
	}
	return specimens
}

func TestPyIcebergReadsCopiesOfEveryKindOnceTheTablesAreGone(t *testing.T) {
	t.Parallel()
	l, events := newLake(t), keyedEvents()
	kinds := testenv.Size(func() []*specimen {
		return []*specimen{l.sibling("").partitionBy(events, "day(at)", "name").specimen("events", events).stir(), l.everyType(), l.specimen("never written", itemLayout())}
	}, l.everyKind)
	specimens := copiesOf(kinds(), newLake(t))
	must(t, os.RemoveAll(l.Warehouse))
	wantRead(t, pyIceberg, specimens)
}

func TestCopiesOfWhatPyIcebergWroteStandAlone(t *testing.T) {
	t.Parallel()
	l, local, remote := newLake(t), newLake(t), restLake(t)
	must(t, os.Mkdir(l.Warehouse, 0o700))
	testenv.RunPython(t, "pyiceberg", nil, nil, "testdata/write_tables.py", l.Warehouse)
	for _, l.Table = range []string{"py.typed", "py.edited1", "py.edited2", "py.imported"} {
		l.copyTo(local.sibling(ParseTableName(l.Table).Name))
	}
	l.Table = "py.edited2"
	l.copyTo(remote)
	must(t, os.RemoveAll(l.Warehouse))
	catalog := filepath.Join(local.Warehouse, "catalog.db")
	for name, rows := range map[string]int{"typed": 2, "edited1": 2, "edited2": 2, "imported": 3} {
		equal(t, "rows of "+name, rows, len(testenv.ReadIceberg(t, catalog, "shop."+name)))
	}
	equal(t, "rows of one partition", 1, len(testenv.ReadIcebergWhere(t, catalog, "shop.edited1", "name = 'plain'")[0]))
	equal(t, "rows in the REST catalog", []string{"1|a b/c:é%41|NULL", "3|plain|NULL"}, remote.follow("item", "name", "note").rows())
}
