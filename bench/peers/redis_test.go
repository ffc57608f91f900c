//go:build servers

package main

import (
	"errors"
	"strconv"
	"testing"

	"millrace/bench/internal/shop"
	"millrace/bench/internal/tally"
)

func TestTheCheckRefusesEveryKindOfWrongResult(t *testing.T) {
	ctx, join := t.Context(), workloads[0]
	source, err := shop.Open(ctx, "", t.TempDir(), shop.Stock{Orders: 1000, Skewed: true})
	must(t, err)
	defer source.Close()
	_, err = source.WriteBacklog(ctx, 1000)
	must(t, err)
	markers, err := source.WriteMarkers()
	must(t, err)
	want, err := source.Answer(join.view)
	must(t, err)
	out, err := openRedis(ctx, t.TempDir(), join)
	must(t, err)
	defer out.close()
	copyView, err := out.bare(nil, want.Beyond(nil))
	must(t, err)

	cache, key := out.(*redisOutput).client, keyPrefix+strconv.Itoa(markers[0])
	for name, change := range map[string][]any{
		"nothing":        {"SET", ownKeys + "cursor", "is not a row"},
		"a wrong value":  {"HSET", key, "qty", "-1"},
		"an extra field": {"HSET", key, "extra", "1"},
		"a moved key":    {"RENAME", key, key + "0"},
		"an extra key":   {"COPY", key, key + "0"},
		"a lost key":     {"DEL", key},
	} {
		must(t, errors.Join(cache.FlushDB(ctx).Err(), copyView(ctx), cache.Do(ctx, change...).Err()))
		got, err := out.rows(ctx)
		must(t, err)
		if err := got.MustEqual(want); errors.Is(err, tally.ErrWrong) != (name != "nothing") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
