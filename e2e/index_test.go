//go:build servers

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

func TestExampleArticles(t *testing.T) {
	t.Parallel()
	testenv.EachSearch(t, func(t *testing.T, search *testenv.Search) {
		e := newExample(t, "articles")
		e.useCache()
		e.env = append(e.env, "ZOOKEEPER="+testenv.SharedHBase(t).ZooKeeper, "BROKER="+testenv.SharedKafka(t).Addr, "SEARCH_URL="+search.URL)
		t.Cleanup(func() {
			e.spawnExactly(nil, "drop", e.file(), "articles", "store.articles", "--yes", "--server", e.addr).exits(0)
		})
		tour := exec.CommandContext(t.Context(), "../examples/articles/tour.sh")
		tour.Env = append(append(os.Environ(), e.env...), "MILLRACE_LISTEN="+e.addr, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
		shown, err := tour.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, shown)
		}
		contains(t, string(shown),
			`"field":"desk"`, `"field":"score"`, `"field":"title"`, `"body":"Water fills buckets`,
			`{"rows":[{"id":"a3","title":"The undershot wheel","score":9.5},{"id":"a2","title":"The overshot wheel","score":9.1}]}`,
			`{"desk":"history","count":2,"rows":[{"title":"Tide mills"}]}`, `"count":1,"best":8.8}`, `"body":"A pond fills`,
			"articles/articles: 5 rows, no difference")
	})
}

// Hazard 49.
func TestOtherClientsWritesReachTheIndex(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	p.hbase.CreateTable(t, p.stored, "d")
	p.hbase.Put(t, p.stored, "before", testenv.HBaseCells{"d:title": "was there", "d:body": "is not indexed"})
	p.hbase.Put(t, p.stored, "unindexed", testenv.HBaseCells{"d:body": "only"})
	p.tableOptions = "sweep: 200ms"
	p.save()
	running := p.start()
	want := documents{"before": {"id": "before", "title": "was there"}, "unindexed": {"id": "unindexed"}}
	p.comesToHold("the rows that were there", want)

	p.hbase.Put(t, p.stored, "r1", testenv.HBaseCells{"d:title": "one", "d:rank": "2"})
	p.comesToHold("a put", want.with(documents{"r1": {"id": "r1", "title": "one", "rank": "2"}}))
	p.hbase.Put(t, p.stored, "r1", testenv.HBaseCells{"d:title": "nine"})
	p.comesToHold("one column's change", want.with(documents{"r1": {"id": "r1", "title": "nine", "rank": "2"}}))
	p.hbase.Delete(t, p.stored, "r1", "d:title")
	p.comesToHold("one cell's deletion", want.with(documents{"r1": {"id": "r1", "rank": "2"}}))
	p.hbase.Delete(t, p.stored, "r1", "d:rank")
	p.hbase.Delete(t, p.stored, "before")
	delete(want, "r1")
	delete(want, "before")
	p.comesToHold("the deletion of two rows", want)
	if found := running.index().Requeued; found[status.BySweep] == 0 || found[status.ByComparison] > 0 {
		t.Errorf("they were found by %v", found)
	}
	running.terminate()

	// No sweep sees an expiry, or the old time stamps that a bulk load has.
	p.tableOptions = "sweep: 200ms, compare: 1s"
	p.save()
	running = p.startLive()
	p.hbase.Put(t, p.stored, "loaded", testenv.HBaseCells{"d:title": "long ago"}, testenv.StampedAt(time.Now().Add(-24*time.Hour)))
	p.comesToHold("a backdated row", want.with(documents{"loaded": {"id": "loaded", "title": "long ago"}}))
	p.hbase.Put(t, p.stored, "doomed", testenv.HBaseCells{"d:title": "for now"}, testenv.ExpiresIn(5*time.Second))
	testenv.Eventually(t, "the row's document, or its expiry", func() bool { return p.found()["doomed"] != nil || len(p.hbase.Cells(t, p.stored, "doomed")) == 0 })
	testenv.Eventually(t, "its expiry", func() bool { return len(p.hbase.Cells(t, p.stored, "doomed")) == 0 })
	p.comesToHold("an expired row", want)
	if found := running.index().Requeued; found[status.ByComparison] == 0 {
		t.Errorf("they were found by %v", found)
	}
}

func TestAGatewayKilledBetweenItsWritesLosesNothing(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	worker := p.elsewhere()
	running := worker.startRole("index")
	worker.wait()
	for _, point := range []string{"after-note", "after-row-write"} {
		doomed := p.startRole("gateway", "MILLRACE_KILL_AT="+point+"@1")
		testenv.Eventually(t, "the gateway", func() bool { return doomed.report().State == status.Live })
		if p.client(client.Options{RetryFor: -1}).Put(t.Context(), postsTable, point, client.Row{"title": "unanswered"}) == nil {
			t.Fatal("the write was acknowledged")
		}
		contains(t, doomed.exits(killed).stderr.String(), "killed at "+point)
	}
	p.comesToHold("the row that was written", documents{"after-row-write": {"id": "after-row-write", "title": "unanswered"}})
	running.awaitIndex("both notes", func(x status.Index) bool { return x.Requeued[status.ByNote] >= 2 })
}

// Hazard 44.
func TestFailingKeysGoToTheDeadListAndVerifyMends(t *testing.T) {
	t.Parallel()
	testenv.EachSearch(t, func(t *testing.T, search *testenv.Search) {
		p := newPosts(t, testenv.SharedKafka(t), search)
		running, gateway, ctx := p.startLive(), p.client(), t.Context()
		want := p.putMany(0, 20, "good")
		for _, key := range []string{"bad/1", "bad 2", "bad3"} {
			must(t, gateway.Put(ctx, postsTable, key, client.Row{"rank": "many"}))
		}
		p.hbase.Put(t, p.stored, "\xff\xfe", testenv.HBaseCells{"d:title": "its key is not text"})
		p.holds(want)
		running.awaitIndex("four dead keys", func(x status.Index) bool { return x.Dead == 4 && x.Retrying == 0 && has(status.DeadKeys)(x) })
		contains(t, p.get(http.StatusOK, "/metrics"), p.metric("millrace_index_dead_keys", "", 4), p.metric("millrace_index_condition", `condition="dead_keys"`, 1))
		contains(t, p.ask(0, "dead", "list", "press"), p.index+"/bad/1", p.index+"/raw:fffe", "rank", "tried   3 times", "4 records")
		contains(t, p.ask(3, "dead", "replay", "press", "bad/1"), p.index+"/bad/1 stays", "0 records replayed, 1 kept")
		contains(t, p.ask(2, "dead", "replay", "press", postKey(1)), "has no record")
		contains(t, p.ask(3, "verify", "press"), "24 rows, 4 differing", "missing   bad3  refused:")
		must(t, p.redis.Client(t).FlushAll(ctx).Err())
		running.awaitIndex("the flushed list to be found again", func(x status.Index) bool {
			return x.Requeued[status.ByComparison] >= 4 && x.Dead == 4 && x.Retrying == 0
		})

		// One is corrected unannounced and replayed, one through the gateway, and two are deleted.
		p.hbase.Put(t, p.stored, "bad/1", testenv.HBaseCells{"d:rank": "1"})
		contains(t, p.ask(0, "dead", "replay", "press", p.index+"/bad/1"), "1 record replayed")
		must(t, gateway.Patch(ctx, postsTable, "bad 2", client.Row{"rank": "2"}))
		contains(t, p.ask(0, "dead", "drop", "press", "bad3"), "1 record dropped")
		must(t, gateway.Delete(ctx, postsTable, "bad3"))
		p.hbase.Delete(t, p.stored, "\xff\xfe")
		p.holds(want.with(documents{"bad/1": {"id": "bad/1", "rank": "1"}, "bad 2": {"id": "bad 2", "rank": "2"}}))
		running.awaitIndex("empty lists", func(x status.Index) bool { return x.Dead+x.Retrying == 0 && len(x.Conditions) == 0 })

		documentOf := func(id string) string { return "/" + p.index + "/_doc/" + id + "?refresh=true" }
		search.Do(t, http.MethodPut, documentOf(postKey(1)), `{"id": "p000001", "title": "tampered"}`)
		search.Do(t, http.MethodDelete, documentOf(postKey(2)), "")
		search.Do(t, http.MethodPut, documentOf("invented"), `{"id": "invented"}`)
		contains(t, p.ask(3, "verify", p.file()), "3 differing", `title is "good" in HBase, "tampered" in the sink`, "missing   p000002", "extra     invented")
		contains(t, p.ask(0, "verify", "press/"+p.index, "--repair"), "3 repaired, no difference")
		p.holds(want)

		running.terminate()
		contains(t, p.ask(0, "dead", "list", p.file()), "0 records")
	})
}

func TestAChangedTopicKeepsTheIndexRight(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	running := p.startLive()
	for range 3 {
		p.putMany(0, 200, "raises the offsets")
	}
	// Any producer may announce a row, in any partition.
	p.hbase.Put(t, p.stored, "announced", testenv.HBaseCells{"d:title": "by hand"})
	for partition := range int32(2) {
		key := fmt.Sprint("stray", partition)
		p.hbase.Put(t, p.stored, key, testenv.HBaseCells{"d:title": "by hand"})
		p.broker.Produce(t, &kgo.Record{Topic: p.index, Partition: 1 - partition, Key: []byte(key)}, &kgo.Record{Topic: p.index, Partition: partition, Key: []byte("announced")})
	}
	want := p.putMany(0, 200, "first")
	for _, key := range []string{"announced", "stray0", "stray1"} {
		want[key] = map[string]string{"id": key, "title": "by hand"}
	}
	p.comesToHold("the rows announced by hand", want)

	p.broker.GrowTopic(t, p.index, 5)
	p.holds(want.with(p.putMany(0, 200, "after growing")))
	running.awaitIndex("a second generation", func(x status.Index) bool { return x.Generation == 2 })

	_, err := p.broker.Admin.DeleteTopics(context.Background(), p.index)
	must(t, err)
	want.with(p.putMany(100, 200, "without a topic"))
	running.awaitIndex("a third generation", func(x status.Index) bool { return x.Generation == 3 })
	p.holds(want.with(p.putMany(0, 150, "on the new topic")))

	p.search.Do(t, http.MethodDelete, "/"+p.index+"-millrace-3", "")
	p.holds(want.with(p.putMany(250, 100, "without an index")))
	contains(t, running.stderr.String(), "the topic has gained partitions", "the topic was made anew", "there is none to search")
}

func TestCreateRunOnceAndDrop(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	contains(t, p.command(0, "check", p.file()).stdout.String(), "index "+p.index+": store.posts -> search", "rank   long", "policy total(): count")
	contains(t, p.command(0, "create", p.file()).stdout.String(), p.index+", store.posts")
	p.hbase.Put(t, p.stored, "a", testenv.HBaseCells{"d:title": "first"})
	p.hbase.Put(t, p.stored, "b", testenv.HBaseCells{"d:title": "first"})
	p.command(0, "run", p.file(), "--once")
	p.hbase.Delete(t, p.stored, "b")
	p.hbase.Put(t, p.stored, "c", testenv.HBaseCells{"d:title": "old"}, testenv.StampedAt(time.Unix(1000, 0)))
	p.command(0, "run", p.file(), "--once")
	if found := p.found(); len(found) != 2 || found["a"] == nil || found["c"] == nil {
		t.Errorf("after --once the index has %v", found)
	}
	contains(t, p.ask(0, "verify", p.file()), "2 rows, no difference")

	// The refusal comes before anything listens.
	contains(t, p.spawnExactly(nil, "run", p.file(), "--listen", "0.0.0.0:0").exits(2).stderr.String(), "beyond loopback with no token")

	contains(t, p.ask(2, "drop", p.file(), p.index), "add --yes")
	contains(t, p.ask(2, "drop", p.file(), "store.post", "--yes"), `try "store.posts"`)
	contains(t, p.ask(2, "drop", p.file(), postsTable, "--yes"), "name "+p.index+" as well")
	p.ask(0, "drop", p.file(), p.index, "--yes")
	if left := string(p.search.Do(t, http.MethodGet, "/"+p.index+"*/_alias", "")); strings.TrimSpace(left) != "{}" || len(p.hbase.Rows(t, p.stored)) != 2 {
		t.Errorf("only the index was to go, and Elasticsearch has %s", left)
	}
	p.ask(0, "drop", p.file(), p.index, postsTable, "--yes")
	p.command(0, "run", p.file(), "--once")
	if rows, found := p.hbase.Rows(t, p.stored), p.found(); len(rows) > 0 || found == nil || len(found) > 0 {
		t.Errorf("made anew, the table has %v and the index %v", rows, found)
	}
}

func TestTokensOfTheFileGuardTheGateway(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	const writer, reader = "writer-" + token, "reader-" + token
	p.env = append(p.env, "WRITER="+writer, "READER="+reader)
	p.more = `gateway: {tokens: {in: {secret: "${WRITER}", write: [store.posts]}, out: {secret: "${READER}", policies: [total]}}}`
	p.save()
	p.startLive()
	p.get(http.StatusUnauthorized, "/v1/policies/total")
	if p.client(client.Options{Token: reader}).Put(t.Context(), postsTable, "a", client.Row{"title": "no"}) == nil {
		t.Error("a reader's token wrote a row")
	}
	must(t, p.client(client.Options{Token: writer}).Put(t.Context(), postsTable, "a", client.Row{"title": "yes"}))
	p.wait()
	var answer struct{ Rows []struct{ Count int } }
	if must(t, p.client(client.Options{Token: reader}).Query(t.Context(), "total", nil, &answer)); answer.Rows[0].Count != 1 {
		t.Errorf("got %+v", answer)
	}
}
