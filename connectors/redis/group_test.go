//go:build servers

package redis

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/testenv"
)

func urlOf(g *testenv.RedisGroup) string {
	return g.URL(testenv.RedisPassword, url.QueryEscape(testenv.SentinelPassword))
}

// documented returns the rules that the manual gives for some uses, with item:* for the keys.
func documented(t *testing.T, uses ...string) (rules string) {
	page := string(must(os.ReadFile("../../docs/redis.md")))
	for _, use := range uses {
		found := regexp.MustCompile(`(?m)^\| ` + use + " \\| `(.*)` \\|$").FindStringSubmatch(page)
		if found == nil {
			t.Fatalf("the manual has no rules for %s", use)
		}
		rules += " " + strings.NewReplacer(`\|`, "|", "~slot:", "~item:").Replace(found[1])
	}
	return rules
}

const (
	anyOnCluster  = "any on a cluster, also"
	sinkOnCluster = "a sink on a cluster, also"
)

func wantNothingDenied(t *testing.T, nodes ...*testenv.RedisNode) {
	t.Helper()
	for _, node := range nodes {
		for _, denied := range must(node.Admin.ACLLog(t.Context(), 10).Result()) {
			if denied.Username == testenv.RedisUser && denied.Reason != "auth" {
				t.Errorf("%s refused the %s %s", node.Addr, denied.Reason, denied.Object)
			}
		}
	}
}

// testEveryUse gives each use the manual's rules and no others. more and moreForSinks name the deployment's.
func testEveryUse(t *testing.T, g *testenv.RedisGroup, more, moreForSinks []string) {
	ctx, url := t.Context(), urlOf(g)
	use := func(name string, more []string, test func(t *testing.T)) {
		g.Grant(t, documented(t, append([]string{name}, more...)...))
		t.Run(name, test)
		wantNothingDenied(t, g.Nodes()...)
	}
	use("a sink", append(moreForSinks, more...), func(t *testing.T) {
		testContract(t, Config{URL: url})
		layout := itemLayout
		layout.Comparable = true
		for _, config := range []Config{{Format: "json", TTL: time.Hour}, {Format: "json"}, {TTL: time.Hour}, {}} {
			config.URL = url
			s := claimed(t, config, layout)
			must(0, s.Check(ctx))
			s.apply(0, 0, s.items(20, "a")...)
			equal(t, "keys", 20, len(s.scan()))
		}
	})
	use("a look-up", more, func(t *testing.T) {
		lookup, read := lookupOf(t, url, "item:{id}", "hash", itemLayout)
		must(0, lookup.Check(ctx))
		for i, row := range must(lookup.Fetch(ctx, read, idKeys(0, 1, 2, 3, 19, 20))) {
			equal(t, fmt.Sprint("whether row ", i, " is found"), i < 5, row != nil)
		}
	})
	use("an index's lists", more, func(t *testing.T) {
		f := openFailures(t, url, rand.Text())
		must(0, f.Check(ctx))
		add(t, f, failure{Key: []byte("a"), Due: minute(1)}, failure{Key: []byte("b"), Dead: true})
		equal(t, "removed", 1, must(f.Remove(ctx, must(f.Due(ctx, minute(2), 9)))))
		equal(t, "the dead", []string{"b"}, rowKeys(must(f.Dead(ctx, nil, 9))))
		must(0, f.Drop(ctx))
		wantCounts(t, f, 0, 0)
	})
	use("the cache", more, func(t *testing.T) {
		c := openCache(t, url, rand.Text())
		must(0, c.Check(ctx))
		for i := range 10 {
			key := fmt.Sprint("key ", i)
			_, _, err := c.Fetch(ctx, key, time.Hour, answer(key))
			must(0, err)
			wantFetch(t, c, key, key)
		}
	})
}

func TestTheManualHasTheRulesThatRemediesGive(t *testing.T) {
	for use, rules := range map[string]string{
		"a sink": neededCommands, "a look-up": lookupCommands, "an index's lists": failuresCommands, "the cache": cacheCommands,
		anyOnCluster: routingCommands, sinkOnCluster: listingCommands, "the sentinels' account": sentinelRights,
	} {
		equal(t, use, " "+rules, regexp.MustCompile(` ~\S+`).ReplaceAllString(documented(t, use), ""))
	}
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), testenv.StartRedisSentinel(t)
	g.GrantOnSentinel(t, documented(t, "the sentinels' account"))
	testEveryUse(t, g, nil, nil)

	g.Grant(t, documented(t, "a sink", "an index's lists"))
	for part, wrong := range map[string][2]string{
		`watches no primary named "other"`: {"master_name=main", "master_name=other"},
		"sentinel_password":                {"sentinel_password=", "sentinel_password=hunter2"},
		"password in the URL":              {testenv.RedisPassword, "hunter2"},
		"tls_ca":                           {"tls_ca=", "tls_server_name="},
	} {
		wantSetup(t, openTester(t, Config{URL: strings.Replace(urlOf(g), wrong[0], wrong[1], 1)}, itemLayout).Check(ctx), part)
	}

	t.Log("a failover to a replica that lacks the last write")
	s, f := claimed(t, Config{URL: urlOf(g)}, itemLayout), openFailures(t, urlOf(g), "lists")
	s.apply(0, 1, s.items(20, "old")...)
	add(t, f, failure{Key: []byte("a"), Dead: true})
	g.CutReplica(t)
	s.apply(1, 2, s.items(20, "lost")...)
	g.Promote(t)
	equal(t, "a write that would skip the lost one is refused", true, s.tryApply(2, 3) != nil)
	equal(t, "the cursor", epoch(1), s.claimAgain())
	s.apply(1, 3, s.items(20, "new")...)
	equal(t, "the new primary's key", "new", g.Primaries[0].Admin.HGet(ctx, "item:7", "name").Val())
	testenv.Eventually(t, "the lists to follow", func() bool { return f.Add(ctx, []failure{{Key: []byte("b"), Dead: true}}) == nil })
	wantCounts(t, f, 0, 2)
	wantNothingDenied(t, g.Sentinel)
}

// claimAgain retries as the pipeline does, and fails on an error that would stop the sink.
func (s tester) claimAgain() (cursor connectors.Cursor) {
	s.t.Helper()
	testenv.Eventually(s.t, "a claim", func() bool {
		var err error
		if cursor, err = s.Claim(s.t.Context(), 1); err != nil && !connectors.IsRetry(err) && !errors.Is(err, connectors.ErrCursorMoved) {
			s.t.Fatal(err)
		}
		return err == nil
	})
	return cursor
}
