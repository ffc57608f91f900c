//go:build servers

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

const postsTable = "store.posts"

// posts is a project with one HBase table and its index. A rank is any text to HBase, so a row can
// have one that Elasticsearch refuses.
type posts struct {
	*project
	hbase  *testenv.HBase
	broker *testenv.Kafka
	search *testenv.Search
	// stored names the table, and index the index, its topic and its group.
	stored, index string

	// These go into the file.
	searchURL, tableOptions, fields, indexOptions, more string
}

func newPosts(t *testing.T, broker *testenv.Kafka, search *testenv.Search) *posts {
	t.Helper()
	return newPostsIn(t, testenv.SharedHBase(t), broker, search)
}

func newPostsIn(t *testing.T, hbase *testenv.HBase, broker *testenv.Kafka, search *testenv.Search) *posts {
	t.Helper()
	must(t, listSources())
	p := &posts{
		project: &project{
			t: t, redis: testenv.StartRedis(t, "--user", "app", "on", ">"+redisPassword, "~*", "+@all"),
			name: "press", fileName: "press.yaml", dir: t.TempDir(), addr: testenv.FreeAddr(t), env: []string{"REDIS_PASSWORD=" + redisPassword},
		},
		hbase: hbase, broker: broker, search: search, index: search.NewName(t), searchURL: search.URL,
		tableOptions: "sweep: 1h", fields: "title: keyword, rank: long", indexOptions: "repair: {every: 200ms, attempts: 3}",
	}
	p.state, p.stored = filepath.Join(p.dir, "state"), p.hbase.TableName()
	t.Cleanup(func() {
		p.hbase.DropTable(t, p.stored)
		_, err := broker.Admin.DeleteTopics(context.Background(), p.index)
		must(t, err)
	})
	p.save()
	return p
}

func newSharedPosts(t *testing.T) *posts {
	t.Helper()
	return newPosts(t, testenv.SharedKafka(t), testenv.SharedElasticsearch(t))
}

func (p *posts) save() {
	p.write(fmt.Sprintf(`version: 1
name: press
connections:
  store:
    type: hbase
    zookeeper: [%q]
    tables:
      posts: {table: %s, key: id, columns: {id: varchar(64), title: text, rank: text, body: text}, %s}
  bus: {type: kafka, brokers: [%q]}
  search: {type: elasticsearch, url: %q}
  cache: {type: redis, url: "redis://app:${REDIS_PASSWORD}@%s/0"}
indexes:
  %[7]s: {from: store.posts, via: {connection: bus, topic: %[7]s, group: %[7]s, partitions: 2}, to: search, failures: cache, fields: {%s}, %s}
policies:
  total: {type: count, index: %[7]s}
%[10]s`, p.hbase.ZooKeeper, p.stored, p.tableOptions, p.broker.Addr, p.searchURL, p.redis.Addr, p.index, p.fields, p.indexOptions, p.more))
}

// elsewhere is the same project for another process.
func (p *posts) elsewhere() *posts {
	other := *p
	other.project = p.project.elsewhere()
	return &other
}

func (p *posts) startRole(role string, env ...string) *process {
	p.t.Helper()
	return p.spawnExactly(env, "worker", role, p.file(), "--listen", p.addr)
}

// ask is command, for those that spawn does not give the address to.
func (p *posts) ask(code int, args ...string) string {
	p.t.Helper()
	asked := p.spawnExactly(nil, append(args, "--server", p.addr)...).exits(code)
	return asked.stdout.String() + asked.stderr.String()
}

func (p *posts) client(options ...client.Options) *client.Client {
	p.t.Helper()
	c, err := client.New("http://"+p.addr, append(options, client.Options{})[0])
	must(p.t, err)
	p.t.Cleanup(c.Close)
	return c
}

func postKey(number int) string { return fmt.Sprintf("p%06d", number) }

// putMany writes posts through the gateway, and returns the documents that they should give.
func (p *posts) putMany(first, count int, title string) documents {
	p.t.Helper()
	want, gateway := documents{}, p.client()
	var changes []client.Change
	for number := first; number < first+count; number++ {
		key := postKey(number)
		changes = append(changes, client.Change{Key: key, Row: client.Row{"title": title, "body": "of " + key}})
		want[key] = map[string]string{"id": key, "title": title}
	}
	for batch := range slices.Chunk(changes, 1000) {
		results, err := gateway.Batch(p.t.Context(), postsTable, batch)
		must(p.t, err)
		for _, result := range results {
			must(p.t, result.Err)
		}
	}
	return want
}

// documents holds each one's fields by its ID.
type documents map[string]map[string]string

func (d documents) with(more documents) documents {
	maps.Copy(d, more)
	return d
}

// found is all that a search of the alias finds. It asks Elasticsearch itself.
func (p *posts) found() documents {
	p.t.Helper()
	all := documents{}
	for after := ""; ; {
		query := `{"size": 5000, "sort": ["id"]` + after + `}`
		code, body := p.search.Request(p.t, http.MethodPost, "/"+p.index+"/_search", query)
		if code == http.StatusNotFound {
			return nil
		}
		var answer struct {
			Hits struct {
				Hits []struct {
					ID     string            `json:"_id"`
					Source map[string]string `json:"_source"`
				}
			}
		}
		if err := json.Unmarshal(body, &answer); err != nil || code != http.StatusOK {
			p.t.Fatalf("search: %d %.300s: %v", code, body, err)
		}
		for _, hit := range answer.Hits.Hits {
			all[hit.ID], after = hit.Source, fmt.Sprintf(`, "search_after": [%q]`, hit.ID)
		}
		if len(answer.Hits.Hits) < 5000 {
			return all
		}
	}
}

// holds waits, and then wants exactly these documents.
func (p *posts) holds(want documents) {
	p.t.Helper()
	p.wait()
	if difference := cmp.Diff(want, p.found()); difference != "" {
		p.t.Fatalf("the index (-want +got):\n%.3000s", difference)
	}
}

// comesToHold asks nothing of millrace, since `wait` does some of the work itself.
func (p *posts) comesToHold(what string, want documents) {
	p.t.Helper()
	testenv.Eventually(p.t, what, func() bool { return cmp.Equal(want, p.found()) })
}

func (c *process) index() status.Index {
	c.project.t.Helper()
	if indexes := c.report().Indexes; len(indexes) > 0 {
		return indexes[0]
	}
	return status.Index{}
}

func (c *process) awaitIndex(what string, condition func(status.Index) bool) {
	c.project.t.Helper()
	testenv.Eventually(c.project.t, what, func() bool { return condition(c.index()) })
}

func has(condition string) func(status.Index) bool {
	return func(x status.Index) bool { return slices.Contains(x.Conditions, condition) }
}

// metric spells a sample of the index, with at most one more label.
func (p *posts) metric(name, label string, value int) string {
	labels := slices.DeleteFunc([]string{fmt.Sprintf("index=%q", p.index), label, `topology="press"`}, func(l string) bool { return l == "" })
	slices.Sort(labels)
	return fmt.Sprintf("%s{%s} %d\n", name, strings.Join(labels, ","), value)
}
