//go:build servers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/client"
	"millrace/internal/testenv"
)

// editItems runs PyIceberg's statements on the table py.items of a project's lake, which has the identifier field id.
func (p *project) editItems(statements string) {
	p.t.Helper()
	must(p.t, os.MkdirAll(filepath.Dir(p.catalog()), 0o700))
	testenv.RunPython(p.t, "pyiceberg", statements, nil, "testdata/edit_items.py", filepath.Dir(p.catalog()))
}

const itemViews = `views:
  names: SELECT name, COUNT(*) AS n FROM lake.py.items GROUP BY name
sinks:
  names: {from: names, to: cache, key: "name:{name}"}
  items: {from: lake.py.items, to: cache, key: "item:{id}"}
tests:
  tables:
    lake.py.items: {columns: {id: bigint, name: text}, key: [id]}
  cases:
    counts:
      - insert: {lake.py.items: [{id: 1, name: a}, {id: 2, name: a}]}
        expect: {names: [{name: a, n: 2}]}
`

func TestATopologyFollowsWhatPyIcebergWrites(t *testing.T) {
	t.Parallel()
	p := newProject(t, testenv.SharedMySQL(t))
	p.write(p.header() + itemViews)
	p.command(0, "test", p.file())
	p.editItems("for n in 1, 2, 3: table.append(rows((n, 'b')))")
	contains(t, p.spawn([]string{"MILLRACE_KILL_AT=after-lake-file/py.items@2"}, "run", p.file()).exits(killed).stderr.String(), "killed at")
	running := p.startLive()
	wantLines(t, "names", p.cached("name", "name", "n"), "b|3")

	p.editItems("table.delete('id = 2'); table.upsert(rows((1, 'z'), (9, 'z'))); table.overwrite(rows((3, 'q')), overwrite_filter='id = 3')")
	p.wait()
	wantLines(t, "items", p.cached("item", "id", "name"), "1|z", "3|q", "9|z")
	wantLines(t, "names", p.cached("name", "name", "n"), "q|1", "z|2")

	t.Log("a repeated key stops the topology before any sink has it, in a commit and in a first copy")
	const repeated = `table lake.py.items: two rows have id = "3"`
	p.editItems("table.append(rows((3, 'again')))")
	contains(t, running.exits(1).stderr.String(), repeated)
	contains(t, p.elsewhere().command(1, "run", p.file(), "--once").stderr.String(), repeated)
	wantLines(t, "items", p.cached("item", "id", "name"), "1|z", "3|q", "9|z")
	contains(t, p.command(0, "query", "-f", p.file(), "--format", "csv", "SELECT id FROM lake.py.items GROUP BY id HAVING COUNT(*) > 1").stdout.String(), "id\n3\n")
	p.editItems(`table.delete("name = 'q'")`)
	p.command(0, "resync", p.file())
	wantLines(t, "items", p.cached("item", "id", "name"), "1|z", "3|again", "9|z")
}

const shardedItems = `version: 1
name: store
shards: 2
views:
  names: SELECT i.name, COUNT(*) AS n, SUM(l.n) AS likes FROM lake.py.items i LEFT JOIN bus.likes l ON l.item = i.id GROUP BY i.name
sinks:
  names: {from: names, to: cache, key: "name:{name}"}
  items: {from: lake.py.items, to: lake, table: mirror.items}
`

func TestAFleetReadsALakeTableInShards(t *testing.T) {
	t.Parallel()
	p, broker := newProject(t, testenv.SharedMySQL(t)), testenv.SharedKafka(t)
	c, topic := newCrew(p, broker), broker.NewTopic(t, 1)
	c.hire(client.PipelineRole)
	p.editItems("table.append(rows(*[(n, 'ab'[n % 2]) for n in range(10)]))")
	c.apply(c.connections() + fmt.Sprintf("  bus: {type: kafka, brokers: [%q], tables: {likes: {topic: %s, key: [item], columns: {item: bigint, n: int}}}}\n", broker.Addr, topic))
	broker.Produce(t, &kgo.Record{Topic: topic, Key: []byte(`{"item": 3}`), Value: []byte(`{"item": 3, "n": 7}`)})

	api := c.api()
	_, err := api.PutTeam(t.Context(), client.Team{Name: "web"})
	must(t, err)
	secret, err := api.CreateToken(t.Context(), client.Identity{Name: "web-deploy", Team: "web", Role: client.Editor})
	must(t, err)
	stranger := office{p, c.server, secret.Secret}
	contains(t, stranger.do(2, "apply", c.saved("peek.yaml", "{version: 1, name: peek, views: {v: SELECT id FROM lake.py.items}}"), "--yes"), "may not read the connection lake")
	sample, err := api.Preview(t.Context(), client.Draft{Text: shardedItems, View: "names"})
	if must(t, err); len(sample.Rows) != 2 {
		t.Errorf("the preview is %+v", sample)
	}

	c.apply(shardedItems)
	c.do(0, "wait", "store")
	wantLines(t, "names", p.cached("name", "name", "n", "likes"), "a|5|<nil>", "b|5|7")
	p.editItems("table.delete('id < 2'); table.update_schema().add_column('note', StringType()).commit()")
	testenv.Eventually(t, "the new column", func() bool {
		c.do(0, "wait", "store")
		mirrored := testenv.ReadIceberg(t, p.catalog(), "mirror.items")
		return len(mirrored) == 8 && len(mirrored[0]) == 3
	})
	wantLines(t, "names", p.cached("name", "name", "n", "likes"), "a|4|<nil>", "b|4|7")
	contains(t, c.do(0, "catalog", "lineage", "lake.py.items"), "lake.mirror.items", "store/names")
}
