//go:build servers

package e2e

import (
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"millrace/internal/testenv"
)

// scores is a project whose views read an HBase table that native clients write.
type scores struct {
	*project
	hbase *testenv.HBase
	table string
	puts  int
}

const scoreSinks = `views:
  totals: SELECT author, SUM(score) AS total FROM wide.scores GROUP BY author
sinks:
  copy:   {from: wide.scores, to: lake, table: ods.scores, commit: 200ms}
  totals: {from: totals, to: cache, key: "total:{author}"}
`

func newScores(t *testing.T) *scores {
	s := &scores{project: newProject(t, testenv.SharedMySQL(t)), hbase: testenv.SharedHBase(t)}
	s.table = s.hbase.TableName()
	s.hbase.CreateTable(t, s.table, "d")
	t.Cleanup(func() { s.hbase.DropTable(t, s.table) })
	return s
}

func (s *scores) save(options, rest string) {
	s.write(s.header() + fmt.Sprintf("  wide:\n    type: hbase\n    zookeeper: %q\n    tables:\n"+
		"      scores: {table: %s, key: id, %s, columns: {id: varchar(16), author: varchar(16), score: int}}\n", s.hbase.ZooKeeper, s.table, options) + rest)
}

func (s *scores) put(id, author string, score int, options ...testenv.HBasePut) {
	s.t.Helper()
	s.hbase.Put(s.t, s.table, id, testenv.HBaseCells{"d:author": author, "d:score": strconv.Itoa(score)}, options...)
}

// churn adds, changes or deletes one of 200 rows.
func (s *scores) churn() {
	s.t.Helper()
	s.puts++
	if id := fmt.Sprintf("r%03d", s.puts*37%200); s.puts%7 == 0 {
		s.hbase.Delete(s.t, s.table, id)
	} else {
		s.put(id, fmt.Sprint("a", s.puts%3), s.puts)
	}
}

func (s *scores) until(what string, condition func() bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool {
		s.churn()
		return condition()
	})
}

func (s *scores) total(author string) string {
	return s.cache.HGet(s.t.Context(), "total:"+author, "total").Val()
}

// wantCopied compares both sinks with what a native client reads.
func (s *scores) wantCopied() {
	s.t.Helper()
	want, totals := s.hbase.Rows(s.t, s.table), map[string]int{}
	for cells := range maps.Values(want) {
		score, _ := strconv.Atoi(cells["d:score"])
		totals[cells["d:author"]] += score
	}
	rows, got := testenv.ReadIceberg(s.t, s.catalog(), "ods.scores"), map[string]testenv.HBaseCells{}
	for _, r := range rows {
		got[*r["id"]] = testenv.HBaseCells{"d:author": *r["author"], "d:score": *r["score"]}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(rows) != len(want) {
		s.t.Errorf("Iceberg has %d rows and HBase %d (-HBase +Iceberg):\n%s", len(rows), len(want), diff)
	}
	for author, total := range totals {
		if got := s.total(author); got != strconv.Itoa(total) {
			s.t.Errorf("the total of %s is %q, want %d", author, got, total)
		}
	}
	if keys := s.cache.Keys(s.t.Context(), "total:*").Val(); len(keys) != len(totals) {
		s.t.Errorf("Redis has %v, want the totals %v", keys, totals)
	}
}

func TestHBaseTableIsCopiedLive(t *testing.T) {
	t.Parallel()
	s := newScores(t)
	longAgo := testenv.StampedAt(time.Now().Add(-24 * time.Hour))
	for range 150 {
		s.churn()
	}
	s.hbase.Split(t, s.table, "r100")

	// Only sweeps find these.
	s.save("sweep: 100ms", scoreSinks)
	running := s.startLive()
	s.put("new", "swept", 5)
	testenv.Eventually(t, "the put", func() bool { return s.total("swept") == "5" })
	s.hbase.Delete(t, s.table, "new")
	testenv.Eventually(t, "the delete", func() bool { return s.total("swept") == "" })
	// No sweep finds this, but wait does.
	s.put("old", "backdated", 7, longAgo)
	s.wait()
	if got := s.total("backdated"); got != "7" {
		t.Errorf("after wait, the backdated row's total is %q", got)
	}
	s.comparing("wide.scores", "lake.ods.scores").exits(0)
	s.comparing(s.name, s.file()).exits(0)
	running.terminate()

	// Only comparisons find these.
	s.save("sweep: 1h, compare: 200ms", scoreSinks)
	running = s.startLive()
	s.put("brief", "expiring", 9, testenv.ExpiresIn(2*time.Second))
	testenv.Eventually(t, "the put", func() bool { return s.total("expiring") == "9" || len(s.hbase.Cells(t, s.table, "brief")) == 0 })
	testenv.Eventually(t, "the expiry", func() bool { return s.total("expiring") == "" })
	s.hbase.Delete(t, s.table, "old")
	s.put("older", "loaded", 1, longAgo)
	testenv.Eventually(t, "the delete and the backdated put", func() bool { return s.total("backdated") == "" && s.total("loaded") == "1" })
	running.terminate()

	s.save("sweep: 100ms, compare: 300ms", scoreSinks)
	for _, point := range []string{"before-state-commit@2", "after-state-commit@2", "before-census-end@2"} {
		s.killAt(point, s)
	}
	s.command(0, "run", s.file(), "--once")
	s.wantCopied()

	// A run that ends at once finds what no sweep can, and writes nothing else.
	s.save("sweep: 1h", scoreSinks)
	s.hbase.Delete(t, s.table, "older")
	s.hbase.Compact(t, s.table)
	s.put("oldest", "backdated", 1, longAgo)
	contains(t, s.command(3, "verify", s.file()).stdout.String(), "total:backdated", "total:loaded")
	must(t, s.cache.HSet(t.Context(), "total:a0", "untouched", "yes").Err())
	s.command(0, "run", s.file(), "--once")
	if s.cache.HDel(t.Context(), "total:a0", "untouched").Val() != 1 {
		t.Error("a total that did not change was written again")
	}
	s.wantCopied()
	s.command(0, "verify", s.file())
}

func TestHBaseTableInQueriesAndLookups(t *testing.T) {
	t.Parallel()
	s, broker := newScores(t), testenv.SharedKafka(t)
	topic := broker.NewTopic(t, 1)
	s.put("k1", "ann", 1)
	s.put("k2", "bob", 2)
	s.save("sweep: 1h", fmt.Sprintf(`  bus: {type: kafka, brokers: [%q], tables: {reads: {topic: %s, columns: {n: int, id: varchar(16)}}}}
views:
  seen: SELECT /*+ LOOKUP(s) */ r.n, s.author FROM bus.reads r LEFT JOIN wide.scores s ON s.id = r.id
sinks:
  seen: {from: seen, to: lake, table: ads.seen, commit: 200ms}
tests:
  rows: {wide.scores: [{id: k1, author: ann}]}
  cases:
    later changes do not reach back:
      - insert: {bus.reads: [{n: 1, id: k1}]}
      - insert: {wide.scores: [{id: k1, author: cy}]}
      - insert: {bus.reads: [{n: 2, id: k1}]}
        expect: {seen: [[1, ann], [2, cy]]}
`, broker.Addr, topic))
	s.command(0, "test", s.file())
	contains(t, s.command(0, "plan", s.file()).stdout.String(), "look up")
	contains(t, s.command(0, "query", "--file", s.file(), "--format", "csv", "SELECT MAX(author), SUM(score) FROM wide.scores").stdout.String(), "bob,3")

	// A row that no event asks for is never read.
	s.hbase.Put(t, s.table, "bad", testenv.HBaseCells{"d:author": "\xff"})
	broker.ProduceValues(t, topic, 0, `{"n":1,"id":"k1"}`, `{"n":2,"id":"K1"}`, `{"n":3,"id":""}`, `{"n":4}`)
	s.command(0, "run", s.file(), "--once")
	s.put("k1", "cy", 1)
	broker.ProduceValues(t, topic, 0, `{"n":5,"id":"k1"}`)
	s.command(0, "run", s.file(), "--once")
	got := map[string]string{}
	for _, r := range testenv.ReadIceberg(t, s.catalog(), "ads.seen") {
		if got[*r["n"]] = "NULL"; r["author"] != nil {
			got[*r["n"]] = *r["author"]
		}
	}
	if diff := cmp.Diff(map[string]string{"1": "ann", "2": "NULL", "3": "NULL", "4": "NULL", "5": "cy"}, got); diff != "" {
		t.Error(diff)
	}

	contains(t, s.command(1, "query", "--file", s.file(), "SELECT author FROM wide.scores").stderr.String(), `column author of row "bad"`, "rewrite the cell")
}
