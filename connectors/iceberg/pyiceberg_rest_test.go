//go:build servers

package iceberg

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"millrace/catalog/icebergrest"
	"millrace/internal/testenv"
	"millrace/internal/web"
)

// guardedCatalog is the URL of a catalog, which it offers to the bearer of one token.
type guardedCatalog string

func (url guardedCatalog) Open(r *http.Request, _ string) (icebergrest.Warehouse, error) {
	if web.Bearer(r) != "secret" {
		return icebergrest.Warehouse{}, web.NewProblem(http.StatusUnauthorized, "the token is wrong")
	}
	return icebergrest.Warehouse{
		Name: "lake",
		Tables: func(ctx context.Context) (tables []icebergrest.Table, _ error) {
			names, err := Connection{URL: string(url)}.ListTables(ctx)
			for _, name := range names {
				tables = append(tables, icebergrest.Table(name))
			}
			return tables, err
		},
		Metadata: func(ctx context.Context, table icebergrest.Table) (string, []byte, error) {
			location, metadata, err := Connection{URL: string(url)}.CurrentMetadata(ctx, TableName(table))
			if err == nil && location == "" {
				err = icebergrest.ErrNoTable
			}
			return location, metadata, err
		},
	}, nil
}

func TestPyIcebergAttachesThroughTheRESTEndpoint(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	items := lakeIn(t, dir).claimed(itemLayout())
	items.apply(items.putRange(1, 20, "first")...)
	items.apply(items.put(3, "updated"), items.drop(4))
	other := lakeIn(t, dir)
	other.Table, other.CacheDir = "my café.100%.the items/#1+", t.TempDir()
	odd := other.claimed(itemLayout())
	odd.apply(odd.put(1, "odd"))

	server := httptest.NewServer(icebergrest.New(guardedCatalog(items.URL)))
	defer server.Close()
	type table struct {
		Name, Rows []string
		Deletes    bool
	}
	var seen struct {
		Tables   []table
		Refusals map[string]string
	}
	testenv.RunPython(t, "pyiceberg", nil, &seen, "testdata/attach.py", server.URL+"/iceberg", "secret")
	equal(t, "tables", []table{
		{[]string{"my café", "100%", "the items/#1+"}, odd.modelRows(), false},
		{[]string{"shop", "items"}, items.modelRows(), true},
	}, seen.Tables)
	const readOnly = "ForbiddenError: ForbiddenException: millrace's Iceberg endpoint is read-only"
	for what, want := range map[string]string{
		"wrong token": "UnauthorizedError: NotAuthorizedException: the token is wrong", "credential": "not as `credential`",
		"no table": "NoSuchTableError", "no namespace": "NoSuchNamespaceError", "append": readOnly, "create": readOnly, "drop": readOnly,
	} {
		if !strings.Contains(seen.Refusals[what], want) {
			t.Errorf("%s: got %q, want %q", what, seen.Refusals[what], want)
		}
	}
}
