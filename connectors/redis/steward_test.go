//go:build servers

package redis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/testenv"
)

func TestPurgeSparesWhatOthersWrote(t *testing.T) {
	ctx, server := t.Context(), testenv.StartRedis(t)
	client, steward := server.Client(t), must(OpenSteward(server.URL()))
	defer steward.Close()
	// Its keys are of text, so its pattern takes in those of its successor, which has the same columns.
	write := func(owner, key string, share *connectors.Share) {
		layout := connectors.Layout{Owner: owner, Key: []int{0}, Columns: []row.Column{{Name: "name", Type: textType}}}
		s := tester{must(Open(Config{URL: server.URL(), Key: must(ParseTemplate(key)), TTL: time.Hour}, layout)), t}
		defer s.Close()
		if share != nil {
			s.Share(*share)
		}
		must(s.Claim(ctx, 1))
		s.apply(0, 1, s.put([]byte("a")), s.put([]byte("b")))
	}
	write("shop/old", "item:{name}", &connectors.Share{Count: 2, Owner: func() func([]byte) bool { return func([]byte) bool { return true } }})
	write("shop/new", "item:v2:{name}", nil)
	must(client.Set(ctx, "item:counter", 7, 0).Result())
	must(client.HSet(ctx, "item:settings", "colour", "red").Result())
	must(client.HSet(ctx, "item:100%", "name", "not escaped").Result())

	seen := must(steward.Inspect(ctx, "item:*"))
	equal(t, "the retention", 3600, seen.RetentionSeconds)
	purged := must(steward.Purge(ctx, "item:*", *seen))
	if !strings.HasSuffix(purged.Left, " and 4 more keys") {
		t.Errorf("purged %+v", purged)
	}
	equal(t, "the keys", []string{"item:100%", "item:counter", "item:settings", "item:v2:a", "item:v2:b", recordPrefix + "item:v2:*"}, slices.Sorted(slices.Values(must(client.Keys(ctx, "*").Result()))))

	// This is the form in which a record tells of its keys.
	equal(t, "the record's field", `{"pattern":"item:v2:(?:%N|(?:[^\\x{25}]|%25)*)","fields":["name"],"ttl_seconds":3600}`, must(client.HGet(ctx, recordPrefix+"item:v2:*", "about").Result()))
	must(client.HDel(ctx, recordPrefix+"item:v2:*", "about").Result())
	if kept := must(steward.Inspect(ctx, "item:v2:*")).Kept; !strings.Contains(kept, "earlier release") {
		t.Errorf("a record without it is kept for %q", kept)
	}
}
