//go:build servers

package redis

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

func TestShardsShareASinkAndANewNumberShutsTheOldOut(t *testing.T) {
	server := testenv.StartRedis(t)
	config, ctx := Config{URL: server.URL()}, t.Context()
	shard := func(index, count int, fence connectors.Fence) tester {
		s := openTester(t, config, itemLayout)
		s.Share(connectors.Share{Index: index, Count: count, Owner: func() func([]byte) bool {
			return func(field []byte) bool { return field != nil && int(row.Int64(field))%count == index }
		}})
		equal(t, "a new shard's cursor", epoch(0), must(s.Claim(ctx, fence)))
		return s
	}
	wantShutOut := func(s tester, from uint64, fence connectors.Fence) {
		t.Helper()
		err := s.tryApply(from, 9, s.put(intField(0), []byte("undone")))
		if _, again := s.Claim(ctx, fence); err == nil || !errors.As(again, new(*connectors.FencedError)) {
			t.Fatalf("the write got %v, and the claim %v", err, again)
		}
	}
	single := claimed(t, config, itemLayout)
	single.apply(0, 1, single.items(6, "first")...)
	must(server.Client(t).HSet(ctx, "item:99999999999999999999999", "no", "row").Result())

	odd, even := shard(1, 2, 11), shard(0, 2, 10)
	wantShutOut(single, 1, 1)
	equal(t, "odd keys", []string{"item:1", "item:3", "item:5"}, slices.Sorted(maps.Keys(odd.scan())))
	equal(t, "even keys", []string{"item:0", "item:2", "item:4", "item:99999999999999999999999"}, slices.Sorted(maps.Keys(even.scan())))
	odd.apply(0, 1)
	even.apply(0, 5)
	equal(t, "a shard's own cursor", epoch(1), must(odd.Claim(ctx, 11)))

	third := shard(2, 3, 20)
	wantShutOut(odd, 1, 11)
	wantShutOut(even, 5, 10)
	third.apply(0, 1)

	layout := itemLayout
	layout.Columns = []row.Column{{Name: "id", Type: row.Type{Kind: row.Text, Collation: "utf8mb4_bin"}}, layout.Columns[1]}
	otherwise := openTester(t, config, layout)
	otherwise.Share(connectors.Share{Count: 3})
	must(otherwise.Claim(ctx, 21))
	wantShutOut(third, 1, 20)

	equal(t, "the cursor of one writer again", epoch(0), must(single.Claim(ctx, 30)))
	wantShutOut(third, 1, 20)
	equal(t, "a row", "first", single.scan()["item:0"]["name"])

	for _, s := range []tester{shard(0, 2, 40), shard(1, 2, 41)} {
		must(0, s.Erase(ctx))
	}
	equal(t, "keys left", []string{}, must(server.Client(t).Keys(ctx, "*").Result()))
}
