//go:build servers

package catalog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
	"millrace/internal/status"
)

const clicksBySlot = `version: 1
name: %s
owner: shop-team
connections:
  bus: {type: kafka, brokers: ["kafka:9092"], tables: {clicks: {format: json, columns: {slot: bigint, at: datetime}, time: {column: at, lateness: 1m}}}}
views:
  counted: SELECT %s
sinks:
  %[1]s: {from: counted, to: cache, key: "%[1]s:%[3]s"}
`

// The faults and their look-alikes come in as users' files and workers' heartbeats do, over a day and a half.
func TestShippedRulesFindFaultsAndNotLookAlikes(t *testing.T) {
	t.Parallel()
	c, ctx := rig{t: t, Catalog: catalogtest.New(t, catalogtest.Options{})}.withShop(), t.Context()
	c.editor("shop-team")
	c.Servers.Set("kafka", catalogtest.Table("clicks", "slot"))
	c.push(client.KindPerson, person("u1", "shop-team", map[string]any{"departed": "2020-01-31"}), person("u2", "shop-team", map[string]any{"departed": c.Now().Add(30 * day)}))
	declare := func(name, owner, more string) {
		c.MustApply(strings.NewReplacer("name: sales", "name: "+name, "served", name, "owner: shop-team\n", owner).Replace(sales) + more)
	}
	declare("unowned", "", "")
	declare("orphaned", "owner: U1\n", "")
	declare("leaving", "owner: u2\n", "")
	declare("roomy", "owner: shop-team\n", "shards: 8\n")
	declare("peaking", "owner: shop-team\n", "shards: 8\n")
	c.MustApply(fmt.Sprintf(clicksBySlot, "endless", "slot, COUNT(*) AS n FROM bus.clicks GROUP BY slot", "{slot}"))
	c.MustApply(fmt.Sprintf(clicksBySlot, "windowed", "TUMBLE(at, '1m') AS m, COUNT(*) AS n FROM bus.clicks GROUP BY m", "{m}"))

	send := func(worker string, started time.Time, left bool, reports ...status.Report) {
		beat := c.Heartbeat(worker, &client.Flow{}, reports...)
		beat.Worker.StartedAt, beat.EverySeconds = started, 300
		for i := range beat.Topologies {
			beat.Topologies[i].Left = left
		}
		equal(t, got(c.Report(ctx, beat))(t).Refused, nil)
	}
	retrying := func(name string, does bool) status.Report {
		report := live(name)
		if does {
			report.Sinks[0].Condition = status.Condition{State: status.Retrying, Error: "busy"}
		}
		return report
	}
	indexing := func(name string, rate float64) status.Report {
		up := status.Condition{State: status.Live}
		return status.Report{Topology: name, Owner: "shop-team", State: status.Live, Indexes: []status.Index{{Name: "x", Condition: up, Threads: 16, Limits: status.Limits{Min: 16, Max: 32}, RecordsPerSecond: rate}}}
	}
	const steps = 108
	for step, started := 0, c.Now(); step < steps; step++ {
		peaking, rate := live("peaking"), 10.0
		if step == 30 {
			peaking.Sources[0].ChangesPerSecond, rate = 150_000, 4000
		}
		send("steady", started, false, live("roomy"), peaking, indexing("idle-threads", 10), indexing("busy-threads", rate), stale("ignored"), stale("acknowledged"), stale("silenced"),
			retrying("flaky", step%3 == 0), retrying("one-outage", step > 70 && step < 100))
		if step >= steps-5 {
			now := c.Now()
			send("crashes", now, false, live("crashing"))
			send("stops", now, false, live("redeployed"))
			send("stops", now, true, live("redeployed"))
		}
		if step == 1 {
			for _, a := range got(c.Alerts(ctx, client.AlertQuery{Topology: "acknowledged"}, client.Paging{}))(t).Items {
				got(c.Acknowledge(ctx, a.ID))(t)
			}
			got(c.Silence(ctx, client.Silence{Topology: "silenced", Until: c.Now().Add(3 * day)}))(t)
		}
		c.Skip(20 * time.Minute)
	}
	c.patrol()
	for rule, want := range map[string][]string{
		"repeated-failures": {"crashing"},
		"high-retry-rate":   {"acknowledged", "flaky", "ignored", "silenced"},
		"ignored-alerts":    {"ignored"},
		"no-owner":          {"bus.clicks", "cache.orphaned", "cache.unowned", "orphaned", "shop.customers", "shop.orders", "unowned"},
		"unbounded-state":   {"endless"},
		"over-provisioned":  {"idle-threads", "roomy"},
	} {
		equal(t, c.flagged(rule), each(want, func(name string) string { return name + " open" }))
	}
	for rule, tally := range got(c.LastPatrol(ctx))(t).Rules {
		equal(t, rule+tally.Error, rule)
	}
	equal(t, c.patrol(), [3]int{})
}
