//go:build servers

package catalog_test

import (
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/catalog/store"
	"millrace/client"
)

var create = flag.Bool("create", false, "write the stored fixture, if there is none")

const fixture = "testdata/catalog-v1.db"

func fill(c rig) {
	c.withShop().notifying("webhook", 3600)
	c.editor("shop-team")
	c.MustApply(strings.Replace(sales, "o.total", "o.memo", 1))
	c.MustApply(sales)
	c.tag("shop.customers", "email", client.Personal)
	c.Pass(6*time.Second, stale("sales"))
}

func TestTheStoredFixtureOpensWhole(t *testing.T) {
	t.Parallel()
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "catalog.db")
	if _, err := os.Stat(fixture); err != nil && *create {
		db := got(store.OpenSQLite(ctx, fixture))(t)
		fill(rig{Catalog: catalogtest.New(t, catalogtest.Options{DB: db}), t: t})
		check(t, db.Close())
	}
	check(t, os.WriteFile(path, got(os.ReadFile(fixture))(t), 0o600))
	c := rig{t: t, open: func() (*store.DB, error) { return store.OpenSQLite(ctx, path) }}.replica(catalogtest.Options{})

	bundle := got(c.Assignments(ctx, ""))(t).Topologies[0]
	equal(t, []any{bundle.Version, bundle.Text, len(bundle.Connections)}, []any{2, sales, 2})
	equal(t, got(c.Connection(ctx, "cache"))(t).Grants, []client.Grant{{Team: "shop-team", Access: client.Write}})
	equal(t, got(c.Teams(ctx, client.Paging{}))(t).Items[0].Notify, []client.Notify{{Type: "webhook", URL: "${ONCALL_URL}", AfterSeconds: 3600}})
	equal(t, got(c.PutTeam(ctx, client.Team{Name: "shop-team", Quota: &client.Capacity{Tasks: 1}}))(t).Usage.Tasks, 1)
	equal(t, got(c.Workers(ctx))(t), nil)
	equal(t, got(c.Tokens(ctx, client.Paging{}))(t).Items[0].Role, client.Editor)
	equal(t, c.found("tag:personal"), []string{"shop.customers", "cache.served"})
	equal(t, got(c.Schemas(ctx, "cache.served", client.Paging{}))(t).Items[0].Changes, []string{"added total, bigint not null", "dropped memo"})
	equal(t, got(c.Impact(ctx, "shop.customers", "email"))(t).Breaks[0].Columns, []string{"email"})
	equal(t, c.alerts(), []string{"FreshnessBreached sales"})
	known := got(c.Topology(ctx, "sales"))(t)
	equal(t, []any{known.Workers[0].Name, known.Parts[1].FreshnessSeconds, len(known.Flow.Nodes)}, []any{"worker-1", 10.0, 4})
	if text := string(got(os.ReadFile(fixture))(t)); strings.Contains(text, "hunter2") || strings.Contains(text, "secret-path") || strings.Contains(text, "mrt_") {
		t.Error("the catalog holds a secret")
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		db := got(c.open())(t)
		check(t, db.Read(t.Context()).Exec("INSERT INTO goose_db_version (version_id, is_applied) VALUES (99, true)"))
		check(t, db.Close())
		if _, err := c.open(); err == nil || !strings.Contains(err.Error(), "it has format 99") {
			t.Errorf("got %v", err)
		}
	})
}

func TestReplicasMayStartTogetherAndFinishAMigration(t *testing.T) {
	t.Parallel()
	url := mysqlURL(t)
	for round := range 2 {
		var starting sync.WaitGroup
		for range 3 {
			starting.Go(func() {
				db, err := store.OpenMySQL(t.Context(), url)
				if err == nil {
					err = db.Close()
				}
				if err != nil {
					t.Error(round, err)
				}
			})
		}
		starting.Wait()
		db := got(store.OpenMySQL(t.Context(), url))(t)
		for _, undo := range []string{"DELETE FROM goose_db_version WHERE version_id > 0", "DROP TABLE silences"} {
			check(t, db.Read(t.Context()).Exec(undo))
		}
		check(t, db.Close())
	}
	if _, err := store.OpenMySQL(t.Context(), "mysql://root:hun/ter2@db/x"); err == nil || strings.Contains(err.Error(), "ter2") {
		t.Errorf("got %v", err)
	}
}

func TestOpenAPIIsValidAndTheClientCoversIt(t *testing.T) {
	t.Parallel()
	document := got(catalogtest.New(t, catalogtest.Options{}).Service.OpenAPI())(t)
	path := filepath.Join(t.TempDir(), "openapi.json")
	check(t, os.WriteFile(path, got(json.Marshal(document))(t), 0o600))
	if output, err := exec.CommandContext(t.Context(), "openapi-spec-validator", path).CombinedOutput(); err != nil {
		t.Fatalf("%v: %.3000s", err, output)
	}

	called := map[string]bool{}
	for _, file := range got(filepath.Glob("../client/catalog_*.go"))(t) {
		ast.Inspect(got(parser.ParseFile(token.NewFileSet(), file, nil, 0))(t), func(node ast.Node) bool {
			if call, ok := node.(*ast.CallExpr); ok && spelling(call.Fun) == "route" {
				called["/v1/"+strings.Join(each(call.Args, func(arg ast.Expr) string { return literal(arg) }), "/")] = true
			}
			called[literal(node)] = true
			return true
		})
	}
	for route := range document["paths"].(map[string]any) {
		if !called[regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route, "{}")] {
			t.Errorf("the client has no call for %s", route)
		}
	}
}

func spelling(node ast.Node) string {
	if name, ok := node.(*ast.Ident); ok {
		return name.Name
	}
	return ""
}

func literal(node ast.Node) string {
	if text, ok := node.(*ast.BasicLit); ok {
		return strings.Trim(text.Value, `"`)
	}
	return "{}"
}
