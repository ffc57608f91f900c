//go:build servers

package e2e

import (
	"testing"

	"millrace/client"
	"millrace/internal/testenv"
)

// member returns the secret of a token, which is named after its team and its role.
func (o office) member(team, role, access string) string {
	o.t.Helper()
	return newMember(o.t, o.api(), client.Identity{Name: team + "-" + role, Team: team, Role: role}, access)
}

// newItems is a catalog whose topology follows PyIceberg's table lake.py.items, which team etl owns and also calls lake.py.goods.
func newItems(t *testing.T) office {
	p := newProject(t, testenv.SharedMySQL(t))
	p.env = append(p.env, "MILLRACE_TOKEN="+token)
	p.editItems("table.append(rows((1, 'a')))")
	o := office{p, p.addr, token}
	o.serve("run")
	o.apply(o.connections())
	o.do(0, "alias", "add", "lake.py.goods", "lake.py.items")
	o.do(0, "catalog", "annotate", "lake.py.goods", "--owner", "etl")
	o.apply(`{version: 1, name: store, sinks: {items: {from: lake.py.goods, to: cache, key: "item:{id}"}}}`)
	return o
}

func TestPyIcebergCommitsAtTheEndpointUnderEitherName(t *testing.T) {
	t.Parallel()
	o := newItems(t)
	write := func(attempts ...[3]string) (got []outcome) {
		testenv.RunPython(t, "pyiceberg", attempts, &got, "testdata/write_items.py", "http://"+o.addr+"/iceberg")
		return got
	}
	const stray = "table.append(rows((9, 'stray')))"
	etl := o.member("etl", client.Editor, client.Write)
	contains(t, write([3]string{etl, "py.goods", stray})[0].Error, "ForbiddenError", "read-only", client.Writable)

	o.do(0, "catalog", "annotate", "lake.py.goods", "--tags", client.Writable)
	got := write(
		[3]string{etl, "py.goods", "table.append(rows((2, 'b')))"},
		[3]string{etl, "py.items", "table.upsert(rows((1, 'z'), (3, 'c')))"},
		[3]string{etl, "py.goods", "table.delete('id = 2'); table.update_schema().add_column('note', StringType()).commit()"},
		[3]string{etl, "py.goods", "catalog.load_table('py.items').update_schema().add_column('a', StringType()).commit(); table.update_schema().add_column('b', StringType()).commit()"},
		[3]string{o.member("etl", client.Viewer, client.Write), "py.goods", stray},
		[3]string{o.member("bi", client.Editor, client.Write), "py.goods", stray},
		[3]string{etl, "py.goods", "catalog.drop_table('py.goods')"},
	)
	for _, written := range got[:3] {
		written.Must(t)
	}
	contains(t, got[3].Error, "CommitFailedException")
	contains(t, got[4].Error, "it takes the role editor")
	contains(t, got[5].Error, "only team etl")
	contains(t, got[6].Error, "read-only")
	o.do(0, "catalog", "grant", "lake", "etl", client.Read)
	contains(t, write([3]string{etl, "py.goods", stray})[0].Error, "may not write the connection lake")

	o.do(0, "wait", topologyName)
	wantLines(t, "items", o.cached("item", "id", "name"), "1|z", "3|c")
	contains(t, o.do(0, "alias", "users", "lake.py.items"), "etl-editor")
	contains(t, o.do(0, "catalog", "audit"), "commit", "as lake.py.goods")
}
