//go:build servers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/client"
	"millrace/internal/testenv"
)

const salesDataset = "lake.shop.sales"

// sharedLake is a running shop whose lake is registered, and whose sales table has position deletes.
type sharedLake struct {
	*project
	admin client.Catalog
	uri   string
}

func newSharedLake(t *testing.T) *sharedLake {
	t.Helper()
	p, writes := newShop(t, 300, salesLake)
	p.env = append(p.env, "MILLRACE_TOKEN="+token)
	p.startLive()
	writes.write(50)
	p.exec("DELETE FROM orders WHERE id BETWEEN 20 AND 30")
	p.wait()

	server, file := "http://"+p.addr, filepath.Join(p.dir, "connections.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "version: 1\nconnections:\n  lake: {type: iceberg, url: %q}\n", "sqlite:"+p.catalog()), 0o600))
	p.spawnExactly(nil, "apply", file, "--yes", "--server", server).exits(0)
	admin, err := client.New(server, client.Options{Token: token})
	must(t, err)
	return &sharedLake{p, admin.Catalog(), server + "/iceberg"}
}

// member makes a team, and returns the secret of a token that is named after it.
func (l *sharedLake) member(team, role string, granted bool) string {
	l.t.Helper()
	var access string
	if granted {
		access = client.Read
	}
	return newMember(l.t, l.admin, client.Identity{Name: team + "-token", Team: team, Role: role}, access)
}

// newMember makes a token and its team, which gets that access to the lake unless it is empty.
func newMember(t *testing.T, admin client.Catalog, holder client.Identity, access string) (secret string) {
	t.Helper()
	_, err := admin.PutTeam(t.Context(), client.Team{Name: holder.Team})
	must(t, err)
	if access != "" {
		_, err = admin.Grant(t.Context(), "lake", client.Grant{Team: holder.Team, Access: access})
		must(t, err)
	}
	made, err := admin.CreateToken(t.Context(), holder)
	must(t, err)
	return made.Secret
}

// wantSales compares rows of text with MySQL's answer for these columns of the view.
func (l *sharedLake) wantSales(rows [][]string, columns ...string) {
	l.t.Helper()
	var want [][]string
	for _, r := range l.answer(salesLake) {
		values := make([]string, len(columns))
		for i, column := range columns {
			var present bool
			if values[i], present = r[column]; !present {
				values[i] = "NULL"
			}
		}
		want = append(want, values)
	}
	slices.SortFunc(want, slices.Compare)
	slices.SortFunc(rows, slices.Compare)
	if diff := cmp.Diff(want, rows); diff != "" || len(want) == 0 {
		l.t.Errorf("%d sales (-MySQL +reader):\n%.4000s", len(want), diff)
	}
}

// wantReader wants the sales to have been loaded by one team's token, and by no other.
func (l *sharedLake) wantReader(team, agent string) {
	l.t.Helper()
	readers, err := l.admin.Readers(l.t.Context(), salesDataset, client.Paging{})
	must(l.t, err)
	if r := readers.Items; len(r) != 1 || r[0].Name != team+"-token" || r[0].Team != team || r[0].Reads == 0 || !strings.Contains(r[0].Agent, agent) {
		l.t.Errorf("readers are %+v, want only %s through %s", r, team, agent)
	}
}

type outcome = testenv.Outcome

func TestATeamAttachesToTheLakeWithItsToken(t *testing.T) {
	t.Parallel()
	l := newSharedLake(t)
	granted, other := l.member("bi", client.Viewer, true), l.member("sales", client.Editor, false)
	attempts := []map[string]string{
		{"token": granted, "warehouse": "lake"}, {"token": granted},
		{"token": other, "warehouse": "lake"}, {"token": "wrong", "warehouse": "lake"}, {"warehouse": "lake"}, {"token": granted, "warehouse": "pond"},
	}
	var got []outcome
	testenv.RunPython(t, "pyiceberg", attempts, &got, "testdata/attach.py", l.uri, "shop.sales")
	for _, read := range got[:2] {
		if read.Error != "" {
			t.Fatal(read.Error)
		}
		l.wantSales(read.Rows, "id", "customer", "total")
	}
	contains(t, got[2].Error, "ForbiddenError", "grant")
	contains(t, got[3].Error, "UnauthorizedError")
	contains(t, got[4].Error, "UnauthorizedError")
	contains(t, got[5].Error, "NoSuchWarehouseException")
	l.wantReader("bi", "PyIceberg")

	must(t, l.admin.RevokeGrant(t.Context(), "lake", "bi"))
	testenv.RunPython(t, "pyiceberg", attempts[:1], &got, "testdata/attach.py", l.uri, "shop.sales")
	contains(t, got[0].Error, "ForbiddenError")
}
