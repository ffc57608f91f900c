//go:build servers

package policy

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"millrace/connectors"
	"millrace/internal/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the generated policies")
	seeds     = flag.Uint64("seeds", 15, "how many policies of each type to generate")
)

// TestOnServers has its cases share one table, and one index in each engine.
func TestOnServers(t *testing.T) {
	stored := newBench(t)
	t.Run("by key", stored.testByKey)
	testenv.EachSearch(t, func(t *testing.T, server *testenv.Search) {
		b := stored.on(t, server, allFields)
		b.build(t, 1, b.articles)
		t.Run("generated", b.testGenerated)
		t.Run("deep pages", b.testDeepPages)
		t.Run("many shards", stored.on(t, server, allFields).testManyShards)
		t.Run("search", b.testSearch)
		t.Run("hostile text", b.testHostileText)
		t.Run("wrong cursors", b.testWrongCursors)
		t.Run("approximate", b.testApproximate)
		t.Run("explain", b.testExplain)
		t.Run("stampede", b.testStampede)
		t.Run("rebuild", func(t *testing.T) { stored.on(t, server, "{n: long, title: text, author: text}").testRebuild(t) })
	})
}

func expect(t *testing.T, p *Policy, query, want string) {
	t.Helper()
	if got, err := run(t, p, query, ""); got != want || err != nil {
		t.Errorf("?%s gave %v and\n%s\nwant\n%s", query, err, got, want)
	}
}

func (b *bench) testByKey(t *testing.T) {
	x, y := b.articles[0], b.articles[1]
	value := b.compile(t, "  p: {type: value, table: store.articles, select: body}")
	expect(t, value, "id="+x.id, `{"rows":[`+x.object("body")+`],"value":`+x.member("body")+`}`)
	expect(t, value, "id=nobody", `{"rows":[],"value":null}`)

	unscored := b.articles[slices.IndexFunc(b.articles, func(a article) bool { return a.ranks["score"] == nil })]
	expect(t, b.compile(t, "  p: {type: value, INDEX, select: score}"), "id="+unscored.id, `{"rows":[{}],"value":null}`)

	row := b.compile(t, "  p: {type: row, table: store.articles}")
	expect(t, row, "id="+x.id, `{"rows":[`+x.object(columnNames(row.declared.Table, row.declared.Select)...)+`]}`)

	rows := b.compile(t, "  p: {type: rows, table: store.articles, select: id}")
	expect(t, rows, fmt.Sprintf("id=%s&id=nobody&id=%s&id=%[1]s", y.id, x.id), `{"rows":[`+strings.Join(objects([]article{y, x, y}, "id"), ",")+`]}`)
}

func (b *bench) testGenerated(t *testing.T) {
	for name, generate := range map[string]func(*trial) (string, []string){"list": (*trial).list, "feed": (*trial).feed, "top": (*trial).top, "count": (*trial).count} {
		compared := 0
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				tr := &trial{Rand: rand.New(rand.NewPCG(seed, 0)), articles: b.articles, query: url.Values{}}
				policies, want := generate(tr)
				t.Logf("replay with -seed %d -seeds 1\n%s\n?%s", seed, policies, tr.query.Encode())
				got := allPages(t, b.compile(t, policies), tr.query, func() int { return 1 + tr.IntN(2+len(want)/3) })
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("(-want +got):\n%.3000s", diff)
				}
				compared += len(want)
			})
		}
		t.Logf("%d rows of %s policies were compared", compared, name)
	}
}

// With thousands of hits the engines skip documents by their sort values, which NULLs have misled.
func (b *bench) testDeepPages(t *testing.T) {
	for _, order := range []ordering{
		{{"big", true}, {"author", false}}, {{"author", true}}, {{"score", false}}, {{"small", true}}, {{"at", true}}, {{"fine", false}}, {{"fine", true}}, {{"ratio", true}},
	} {
		p := b.compile(t, fmt.Sprintf("  p: {type: list, INDEX, select: id, %s}", order))
		got, want := allPages(t, p, url.Values{}, func() int { return 1000 }), objects(order.sorted(b.articles), "id")
		if !slices.Equal(got, want) {
			t.Errorf("%s gave %d rows of %d, or another order", order, len(got), len(want))
		}
	}
	groups := allPages(t, b.compile(t, "  p: {type: count, INDEX, group_by: n}"), url.Values{}, func() int { return 1000 })
	for n := range articleCount {
		if want := fmt.Sprintf(`{"n":%d,"count":1}`, n); len(groups) != articleCount || groups[n] != want {
			t.Fatalf("%d groups lack %s in its place", len(groups), want)
		}
	}
}

// Five shards are asked at once. Each later one is told the last value so far, and may be passed over by it.
func (b *bench) testManyShards(t *testing.T) {
	articles := b.articles[:40]
	b.shards = 16
	b.build(t, 1, articles)
	for _, name := range singles {
		for _, order := range []ordering{{{name, false}}, {{name, true}}} {
			p := b.compile(t, fmt.Sprintf("  p: {type: list, INDEX, select: id, %s}", order))
			if diff := cmp.Diff(objects(order.sorted(articles), "id"), allPages(t, p, url.Values{}, func() int { return 2 })); diff != "" {
				t.Errorf("%s (-want +got):\n%s", order, diff)
			}
		}
	}
}

func (b *bench) testSearch(t *testing.T) {
	const policy = "  p: {type: search, INDEX, select: title, where: {n: {lt: 50}}, words: %s}"
	titled := func(places ...int) (rows []string) {
		for _, i := range places {
			rows = append(rows, slices.Repeat([]string{b.articles[i].object("title")}, 10)...)
		}
		return rows
	}
	for words, want := range map[string][]string{"any": titled(0, 2, 1), "all": titled(0)} {
		got := allPages(t, b.compile(t, fmt.Sprintf(policy, words)), url.Values{"q": {"Wheel, water"}}, func() int { return 7 })
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s word (-want +got):\n%s", words, diff)
		}
	}
	// A feed gives what a search finds once, though a list finds it too.
	feed := b.compile(t, `
  found: {type: search, INDEX, select: n, where: {n: {lt: 5}}}
  rest: {type: list, INDEX, select: n, where: {n: {lt: 3}}, order_by: n}
  p: {type: feed, of: [found, rest], merge: interleaved}`)
	want := []string{`{"n":4,"_policy":"found"}`, `{"n":0,"_policy":"rest"}`, `{"n":1,"_policy":"found"}`, `{"n":2,"_policy":"rest"}`}
	if diff := cmp.Diff(want, allPages(t, feed, url.Values{"q": {"mill"}}, func() int { return 1 })); diff != "" {
		t.Errorf("the feed (-want +got):\n%s", diff)
	}
}

func (b *bench) testHostileText(t *testing.T) {
	for _, policy := range []string{
		"type: search", `type: list, params: {q: text}, where: {title: {match: "{q}"}}`,
		`type: list, params: {q: text}, where: {title: "{q}"}`, `type: list, params: {q: text}, where: {title: {prefix: "{q}"}}`,
	} {
		p := b.compile(t, "  p: {INDEX, "+policy+"}")
		if len(ask(t, p, "q=water").Rows) == 0 {
			t.Errorf("%s finds no water", policy)
		}
		for _, text := range []string{"*", "*:*", "wat*", "wate?", "watex~1", "/w.*/", "author:ann", "x OR NOT y", `"}},{"match_all":{}}]}}`, `\`, "{q}", "\x00\n", strings.Repeat("x ", 128)} {
			expect(t, p, url.Values{"q": {text}}.Encode(), `{"rows":[]}`)
		}
	}
	// Only the server knows what a mapping can hold.
	_, err := run(t, b.compile(t, `  p: {type: list, INDEX, params: {n: double}, where: {small: {gt: "{n}"}}}`), "n=1e300", "")
	if _, refused := errors.AsType[*ParamError](err); err != nil && !refused {
		t.Errorf("a number out of range gave %v", err)
	}
}

func (b *bench) testWrongCursors(t *testing.T) {
	const policy = `  p: {type: list, INDEX, params: {author: text}, where: {author: "{author}"}, order_by: %s}`
	p := b.compile(t, fmt.Sprintf(policy, "score"))
	cursor := "&cursor=" + ask(t, p, "author=ann").Next
	if _, err := run(t, b.compile(t, fmt.Sprintf(policy, "score")), "limit=3"+cursor, `{"author": "ann"}`); err != nil {
		t.Errorf("another process refused the cursor: %v", err)
	}
	for other, query := range map[*Policy]string{p: "author=anne", b.compile(t, fmt.Sprintf(policy, "price")): "author=ann"} {
		if _, err := run(t, other, query+cursor, ""); !errors.Is(err, errCursor) {
			t.Errorf("a cursor of another query gave %v", err)
		}
	}
}

func (b *bench) testApproximate(t *testing.T) {
	p := b.compile(t, `  p: {type: count, INDEX, params: {big: bigint}, where: {big: "{big}"}, measures: {most: max(big)}}`)
	for query, want := range map[string]string{"big=-1": `"most":-1}`, "big=9007199254740993": `"most":9007199254740992,"approximate":true}`, "big=5": `{"count":0}`} {
		if got := string(ask(t, p, query).Rows[0]); !strings.HasSuffix(got, want) {
			t.Errorf("?%s gave %s, want %s", query, got, want)
		}
	}
}

func servers(a answer) (asked []string) {
	for _, q := range a.Explain.Asked {
		asked = append(asked, q.Server+": "+q.Why)
	}
	return append(asked, a.Explain.Cache)
}

func (b *bench) testExplain(t *testing.T) {
	const covered, uncovered = "elasticsearch: the index finds the rows, and holds every selected column", "elasticsearch: the index finds the rows' keys"
	for _, c := range []struct {
		policy string
		want   []string
	}{
		{"type: row, key: {id: a00001}", []string{"hbase: the policy reads by key", "none"}},
		{"type: list, select: [id, title]", []string{covered, "none"}},
		{"type: top, group_by: live, select: body", []string{uncovered, "hbase: the index does not hold body", "none"}},
		{"type: count, cache: 1h", []string{"elasticsearch: the index counts the rows", "miss"}},
		{"type: count, cache: 1h", []string{"hit"}},
		{"type: count, cache: 1h, group_by: live", []string{"elasticsearch: the index counts the rows", "miss"}},
	} {
		p := b.compile(t, "  p: {INDEX, "+c.policy+"}")
		got := ask(t, p, "explain")
		if diff := cmp.Diff(c.want, servers(got)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.policy, diff)
		}
		if plain := ask(t, p, ""); !cmp.Equal(plain.Rows, got.Rows) || plain.Explain.Cache != "" {
			t.Errorf("%s gives %v without explain", c.policy, plain)
		}
	}
}

type countingSearcher struct {
	connectors.Searcher
	searches *atomic.Int32
}

func (s countingSearcher) Search(ctx context.Context, body []byte) ([]byte, error) {
	s.searches.Add(1)
	return s.Searcher.Search(ctx, body)
}

func (b *bench) testStampede(t *testing.T) {
	declared := b.declare(t, `  p: {type: list, INDEX, params: {n: int}, where: {n: {gte: "{n}"}}, select: n, order_by: n, limit: 1, cache: 1h}`)
	backends, index := b.backends(declared), declared.Indexes[0].Def
	var searches atomic.Int32
	backends.Indexes[index] = countingSearcher{backends.Indexes[index], &searches}
	p := must(Compile(declared.Policies, backends))[0]

	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			// These are two spellings of one request.
			got, err := run(t, p, []string{"n=7", "limit=1"}[i%2], []string{"", `{"n": 7}`}[i%2])
			if err != nil || !strings.HasPrefix(got, `{"rows":[{"n":7}],"next":`) {
				t.Errorf("got %s, %v", got, err)
			}
		})
	}
	group.Wait()
	if n := searches.Load(); n != 1 {
		t.Errorf("50 equal requests made %d searches", n)
	}
	for query, want := range map[string]string{"n=8": `[{"n":8}]`, "n=7&limit=2": `[{"n":7} {"n":8}]`, "n=7&cursor=" + ask(t, p, "n=7").Next: `[{"n":8}]`} {
		if got := fmt.Sprintf("%s", ask(t, p, query).Rows); got != want {
			t.Errorf("?%s gave %s, want %s", query, got, want)
		}
	}
}

func (b *bench) testRebuild(t *testing.T) {
	if _, err := run(t, b.compile(t, "  p: {type: count, INDEX}"), "", ""); !connectors.IsRetry(err) {
		t.Errorf("before the first build: %v", err)
	}
	// HBase has no row for the last.
	articles := append(slices.Clone(b.articles[:20]), article{id: "deleted", n: 1})
	b.build(t, 1, articles)
	b.fields = allFields

	const selecting = `  p: {type: list, INDEX, params: {s: {type: int, optional: true}}, where: {n: {lt: 3}, small: "{s}"}, order_by: n, select: [n, price]}`
	got := ask(t, b.compile(t, selecting), "explain")
	if want := fmt.Sprint(objects(articles[:3], "n", "price")); fmt.Sprintf("%s", got.Rows) != want || servers(got)[1] != "hbase: the index does not hold price" {
		t.Errorf("got %s from %v, want %s", got.Rows, servers(got), want)
	}
	needing := []string{
		"type: list, where: {not: {small: 3}}", "type: list, order_by: score", "type: list, where: {author: ann}", "type: list, where: {title: water}",
		"type: top, group_by: attrs.color", "type: count, measures: {total: sum(price)}", "type: count, group_by: {field: score, ranges: 1}",
	}
	for _, policy := range needing {
		if _, err := run(t, b.compile(t, "  p: {INDEX, "+policy+"}"), "", ""); !connectors.IsRetry(err) || !strings.Contains(err.Error(), "is being rebuilt") {
			t.Errorf("%s gave %v", policy, err)
		}
	}
	b.build(t, 2, articles)
	for _, policy := range needing {
		if len(ask(t, b.compile(t, "  p: {INDEX, "+policy+"}"), "").Rows) == 0 {
			t.Errorf("%s gives nothing after the rebuild", policy)
		}
	}
}
