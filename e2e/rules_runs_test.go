//go:build servers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/testenv"
)

// backdate edits the catalog's store, in the place of days that a test cannot wait for.
func (o office) backdate(statement string, args ...any) {
	o.t.Helper()
	db, err := store.OpenSQLite(o.t.Context(), filepath.Join(o.dir, "at-"+port(o.server), "catalog.db"))
	must(o.t, err)
	must(o.t, db.Read(o.t.Context()).Exec(statement, args...))
	must(o.t, db.Close())
}

// awaitVerdict waits for a rule's result on a resource, and returns its words.
func (o office) awaitVerdict(rule, result, kind, name string) (words string) {
	o.t.Helper()
	api := o.api()
	testenv.Eventually(o.t, fmt.Sprint(result, " of ", rule, " on ", name), func() bool {
		check, _ := api.Check(o.t.Context(), kind, name, true)
		words = ""
		for _, v := range check.Verdicts {
			if v.Rule == rule && v.Result == result {
				words = fmt.Sprintln(v.Summary, v.Evidence)
			}
		}
		return words != ""
	})
	return words
}

func TestRulesJudgeHowAFleetRunsAndItsTeamIsBarred(t *testing.T) {
	t.Parallel()
	k := newClicks(t)
	c := newCrew(k.project, k.broker)
	verdict := func(rule, result string) string {
		t.Helper()
		return c.awaitVerdict(rule, result, client.KindTopology, topologyName)
	}
	push := func(departed string) {
		c.do(0, "resources", "push", "person", c.saved("people.csv", "name,team,lead,departed\nu1,ads,,"+departed+"\nu2,ads,true,\n"))
	}
	push("")
	c.hire(client.PipelineRole)
	c.apply(c.connections() + fmt.Sprintf("  bus: {type: kafka, brokers: [%q], tables: {clicks: {topic: %s, columns: {id: bigint, slot: int}}}}\n", c.broker.Addr, k.topic))
	const repeats = `version: 1
name: store
owner: u1
shards: 2
freshness: 2s
views: {repeats: "SELECT id, COUNT(*) AS n FROM bus.clicks GROUP BY id"}
sinks:
  repeats: {from: repeats, to: cache, key: "click:{id}"}
`
	contains(t, c.apply(repeats+"  copy: {from: repeats, to: lake, table: ads.repeats, commit: 200ms}\n"), "advice: unbounded-state")
	k.until("the tasks", func() bool { return c.settled(topologyName, 3, 1, nil) })
	c.do(0, "wait", topologyName)

	verdict("no-owner", client.Passed)
	push("2025-03-31")
	contains(t, verdict("no-owner", client.Found), "u1, has left", "was in team ads")

	contains(t, verdict("over-provisioned", client.Unknown), "24 hours")
	c.do(0, "rules", "set", "over-provisioned", "least_hours=0")
	contains(t, verdict("over-provisioned", client.Found), "2 shards, and 1 would do")
	c.do(0, "rules", "set", "over-provisioned", "shard_rate=1")
	verdict("over-provisioned", client.Passed)

	contains(t, verdict("unbounded-state", client.Found), "can grow for ever", "repeats")
	c.do(0, "rules", "set", "unbounded-state", "proof_days=0")
	verdict("unbounded-state", client.Passed)
	c.do(0, "rules", "set", "unbounded-state", "small_mib=0")
	contains(t, verdict("unbounded-state", client.Found), "it holds")

	t.Log("Redis goes away, and no one answers")
	c.do(0, "rules", "set", "high-retry-rate", "least_minutes=0", "most_share=0.01")
	c.do(0, "rules", "set", "ignored-alerts", "most_hours=0")
	verdict("high-retry-rate", client.Passed)
	k.redis.Stop(t)
	k.send(10)
	contains(t, verdict("high-retry-rate", client.Found), "sink repeats", "in 1 spell")
	contains(t, verdict("ignored-alerts", client.Found), "sink:repeats", "sent nowhere")
	c.do(0, "alerts", "silence", topologyName, "--for", "1h")
	verdict("ignored-alerts", client.Passed)
	k.redis.Start(t)
	verdict("high-retry-rate", client.Passed)

	t.Log("the team is warned, and a week later barred")
	c.do(0, "rules", "patrol")
	contains(t, c.do(0, "board", "bar", "90", "--warn-after-days", "0"), "warned")
	another := c.saved("another.yaml", "{version: 1, name: another, owner: u2, views: {v: SELECT id FROM bus.clicks}, sinks: {v: {from: v, to: lake, table: ads.ids}}}")
	contains(t, c.do(0, "apply", another, "--dry-run"), "will be barred")
	c.backdate("UPDATE standings SET standing = CAST(json_set(CAST(standing AS TEXT), '$.until', ?) AS BLOB)", time.Now().UTC().Format(time.RFC3339))
	c.do(0, "rules", "patrol")
	contains(t, c.do(2, "apply", another, "--yes"), "team ads", "is barred from creating topologies")

	t.Log("it may still retire and mend, which ends that")
	c.do(0, "catalog", "discover", "lake")
	c.do(0, "retire", "lake.ads.repeats", "--grace", "1s", "--yes")
	c.apply(strings.Replace(repeats, "u1", "u2", 1))
	c.do(0, "rules", "set", "unbounded-state", "small_mib=64")
	testenv.Eventually(t, "the end of the barring", func() bool {
		c.do(0, "rules", "patrol")
		board, err := c.api().Board(t.Context())
		return err == nil && board.Teams[0].State == client.TeamFine
	})
	c.do(0, "apply", another, "--dry-run")
	contains(t, c.do(0, "catalog", "audit"), "warn", "bar", "lift")
	testenv.Eventually(t, "the deletion", func() bool {
		done, _ := c.api().Retirement(t.Context(), 1)
		return done.State == client.Finished
	})
	if _, err := os.Stat(filepath.Join(c.dir, "lake", "ads", "repeats")); !os.IsNotExist(err) {
		t.Errorf("the retired table's folder: %v", err)
	}
}

func TestIdleThreadsOfAnIndexAreFound(t *testing.T) {
	t.Parallel()
	p := newSharedPosts(t)
	p.indexOptions += ", threads: {min: 8}"
	p.save()
	p.startLive()
	p.holds(p.putMany(0, 10, "a"))
	o := office{project: p.project, server: p.addr}
	o.do(0, "rules", "set", "over-provisioned", "least_hours=0")
	contains(t, o.awaitVerdict("over-provisioned", client.Found, client.KindTopology, p.name), "keeps 8 threads, and 1 would do")
}

func TestATableIsIdleOnlyIfNoReaderCouldGoUnseen(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 20)
	o := office{project: p, server: p.addr}
	o.serve("run")
	o.apply(o.connections() + fmt.Sprintf("  nest: {type: iceberg, url: \"sqlite:%s/nest.db\", warehouse: %[1]s/lake/old/outer}\n", o.dir))
	for job, tables := range map[string][]string{"pair": {"read", "sibling"}, "lone": {"lone"}, "bi": {"loaded"}, "outer": {"outer"}, "feeder": {"fed"}, "archive": {"kept"}} {
		text := fmt.Sprintf("version: 1\nname: %s\nsinks:\n", job)
		for _, table := range tables {
			text += fmt.Sprintf("  %s: {from: shop.products, to: lake, table: old.%[1]s, commit: 100ms}\n", table)
		}
		o.apply(text)
		o.do(0, "wait", job)
	}
	o.apply("{version: 1, name: inner, sinks: {inner: {from: shop.products, to: nest, table: old.inner}}}")
	o.apply(`{version: 1, name: cached, sinks: {items: {from: lake.old.fed, to: cache, key: "item:{sku}"}}}`)
	o.apply("{version: 1, name: young, views: {v: 'SELECT id, placed FROM shop.orders'}, sinks: {young: {from: v, to: lake, table: old.young, keep_rows: {column: placed, for: 365d}}}}")
	o.do(0, "catalog", "annotate", "lake.old.kept", "--tags", client.Keep)
	o.do(0, "wait", "young")
	o.do(0, "wait", "inner")
	o.do(0, "wait", "cached")
	discover := func() {
		for _, connection := range []string{"lake", "nest", "cache"} {
			o.do(0, "catalog", "discover", connection)
		}
	}
	wantIdle := func(want ...string) {
		t.Helper()
		o.do(0, "rules", "patrol")
		page, err := o.api().Findings(t.Context(), client.FindingQuery{Rule: "idle-table", State: client.FindingOpen}, client.Paging{})
		must(t, err)
		var got []string
		for _, f := range page.Items {
			got = append(got, strings.TrimPrefix(f.Resource, "lake.old."))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("%q are idle, want %q", got, want)
		}
	}
	importLog := func(reads string, flags ...string) {
		o.do(0, append([]string{"catalog", "reads", "import", o.saved("reads.csv", "time,path,reader\n"+reads)}, flags...)...)
	}
	readOf := func(folder string, daysAgo int) string {
		return fmt.Sprintf("%d,%s/lake/%s/data/1.parquet,finance\n", time.Now().AddDate(0, 0, -daysAgo).Unix(), o.dir, folder)
	}
	discover()
	wantIdle()
	o.backdate("UPDATE holdings SET watched_since = ? WHERE watched_since > 0", time.Now().AddDate(0, 0, -100).UnixMilli())
	discover()
	wantIdle()
	contains(t, o.awaitVerdict("idle-table", client.Unknown, client.KindDataset, "lake.old.lone"), "no imported log covers")

	importLog(readOf("old/lone", 61), "--covers", o.dir+"/lake", "--from", time.Now().AddDate(0, 0, -90).Format(time.DateOnly), "--to", time.Now().UTC().Format(time.DateOnly))
	wantIdle("loaded", "lone", "nest.old.inner", "outer", "read", "sibling")
	importLog(readOf("old/read", 59) + readOf("old/outer/old/inner", 1))
	p.get(200, "/iceberg/v1/lake/namespaces/old/tables/loaded")
	wantIdle("lone")
	o.awaitVerdict("idle-table", client.Passed, client.KindDataset, "lake.old.young")
	contains(t, o.do(0, "findings", "--rule", "idle-table", "--json"), "its last reader was finance (imported log")

	o.do(0, "rules", "set", "idle-table", "days=0")
	contains(t, o.awaitVerdict("idle-table", client.Unknown, client.KindDataset, "cache.item"), "does not tell the catalog who reads it")
}
