//go:build servers

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"millrace/catalog/alert"
	"millrace/catalog/diagnose"
	"millrace/client"
	"millrace/internal/status"
	"millrace/internal/testenv"
)

func TestDiagnoseSourceBurst(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.run()
	f.order(40, 1000, anyCustomer)
	f.wantCause(diagnose.SourceBurst, nil, "Source shop", "the usual rate")
	f.wantBreach(diagnose.SourceBurst)
}

func TestDiagnoseHugeTransaction(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.run()
	f.order(1, 40_000, anyCustomer)
	f.wantCause(diagnose.HugeTransaction, nil, f.databases["shop"]+".orders")
	f.wantBreach(diagnose.HugeTransaction)

	t.Log("the evidence outlasts the transaction")
	f.wantRecovery()
	f.wantHealthy()
	f.wantBreach(diagnose.HugeTransaction)
}

func TestDiagnoseHotKey(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.order(1, 20_000, "7")
	f.run()
	f.exec("UPDATE customers SET name = 'a new name' WHERE id = 7")
	f.wantCause(diagnose.FanOut, nil, f.databases["shop"]+".customers has a hot key")
	f.wantBreach(diagnose.FanOut)
}

func TestDiagnoseSlowSink(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	route := newThrottle(t, f.redis.Addr)
	f.cacheAddr = route.addr
	f.run()
	route.set(time.Second)
	f.wantCause(diagnose.SlowSink, func() { f.order(1, 1, anyCustomer) }, "Sink cached")
	f.wantBreach(diagnose.SlowSink)
	route.set(0)
	f.wantRecovery()
}

func TestDiagnoseDeadSink(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.run()
	f.redis.Stop(t)
	f.order(3, 10, anyCustomer)
	f.wantCause(diagnose.DeadSink, nil, "Sink cached cannot be reached", f.redis.Addr)
	f.wantAlert(status.PipelineStalled, diagnose.DeadSink)
	testenv.Eventually(t, "the sink to lack each order, and its source none", func() bool {
		sink := f.running.sink("cached")
		return sink.LagRecords == 30 && sink.CatchUpSeconds == nil && f.running.source().LagRecords == 0
	})
	contains(t, f.get(http.StatusOK, "/metrics"), `millrace_alert_condition{alert="PipelineStalled",part="sink:cached",topology="store"} 1`,
		`millrace_alert_condition{alert="PipelineStalled",part="",topology="store"} 0`, `millrace_catch_up_seconds{sink="cached",topology="store"} +Inf`)
	contains(t, f.command(3, "status").stdout.String(), "PipelineStalled: sink cached keeps failing")
	f.wantCommand(diagnose.DeadSink)
	f.redis.Start(t)
	f.wantRecovery()
	f.wantMessage("the end", func(m alert.Message) bool {
		return m.Status == alert.Resolved && m.Name == status.PipelineStalled && first(m.Findings) == diagnose.DeadSink
	})
}

func TestDiagnoseLostCredentials(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.user = f.databases["shop"]
	f.exec("CREATE USER "+f.user+" IDENTIFIED BY '"+testenv.ReaderPassword+"'", "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+f.user)
	f.run()

	t.Log("a sink's")
	must(t, f.cache.ACLSetUser(t.Context(), "app", "resetpass", ">rotated").Err())
	must(t, f.cache.ClientKillByFilter(t.Context(), "USER", "app").Err())
	f.order(1, 10, anyCustomer)
	f.wantCause(diagnose.LostCredentials, nil, "sink cached", "WRONGPASS")
	f.wantAlert(status.PipelineStalled, diagnose.LostCredentials)
	must(t, f.cache.ACLSetUser(t.Context(), "app", ">"+redisPassword).Err())
	f.wantRecovery()

	t.Log("a source's")
	f.exec("ALTER USER " + f.user + " IDENTIFIED BY 'rotated'")
	root := f.mysql.Root(t, "")
	sessions, err := root.Execute("SELECT id FROM information_schema.processlist WHERE user = '" + f.user + "'")
	must(t, err)
	for _, session := range sessions.Values {
		_, _ = root.Execute(fmt.Sprint("KILL ", session[0].Value())) // It may have ended by now.
	}
	f.running.exits(2)
	f.wantCommand(diagnose.LostCredentials, "Access denied")
	f.wantMessage("the stop", func(m alert.Message) bool {
		return m.Name == status.PipelineStalled && m.Part == "" && first(m.Findings) == diagnose.LostCredentials
	})
}

func TestDiagnoseSchemaChange(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.order(1, 10, anyCustomer)
	f.run()
	f.exec("ALTER TABLE customers RENAME COLUMN name TO title")
	f.running.exits(1)
	f.wantCommand(diagnose.SchemaChange, "ALTER TABLE customers", "undo the change")
	f.wantAlert(status.PipelineStalled, diagnose.SchemaChange)

	t.Log("the remedy works")
	f.exec("ALTER TABLE customers RENAME COLUMN title TO name")
	f.order(1, 10, anyCustomer)
	f.run()
	f.wantRecovery()
}

func TestDiagnoseCrashLoop(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.freshness = "1m"
	f.run()
	for restarts := 1; restarts <= 3; restarts++ {
		if findings := f.diagnosis().Findings; len(findings) > 0 {
			t.Errorf("before kill %d:\n%s", restarts, diagnose.Text(findings))
		}
		f.running.Kill()
		f.order(1, 10, anyCustomer)
		f.running = f.start()
		testenv.Eventually(t, "the restart to be counted", func() bool { return f.diagnosis().Restarts == restarts })
	}
	f.wantCommand(diagnose.CrashLoop, "restarted 3 times", "without a word")
	f.wantAlert(status.PipelineStalled, diagnose.CrashLoop)
	f.wantRecovery()
}

func TestDiagnoseMemoryPressure(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.SharedMySQL(t))
	f.view, f.freshness = "SELECT id, MD5(memo) AS digest FROM shop.orders", "100ms"
	f.order(1, 1, anyCustomer)
	f.run("--memory", "128MiB")
	var writes int64
	f.wantCause(diagnose.MemoryPressure, func() {
		if source := f.running.source(); source.Changes == 2*writes {
			writes++
			f.exec(fmt.Sprintf("UPDATE orders SET memo = REPEAT('%d', 20 << 20)", writes%10))
		}
	}, "budget of 128 MiB", "--memory")
	f.wantBreach(diagnose.MemoryPressure)
	f.wantRecovery()
}

func TestDiagnoseSilentSource(t *testing.T) {
	t.Parallel()
	f := newFaulty(t, testenv.StartMySQL(t, testenv.MySQLOptions{Flags: []string{"--binlog-expire-logs-seconds=16"}}))
	route := newThrottle(t, f.mysql.Addr)
	f.source = route.addr
	f.run()
	testenv.Eventually(t, "an idle source to have no lag", func() bool {
		s := f.running.source()
		return s.LagSeconds == 0 && s.LagRecords == 0 && s.CatchUpSeconds != nil && *s.CatchUpSeconds == 0 && s.RetentionSeconds == 16
	})

	route.set(time.Hour)
	f.order(1, 10, anyCustomer)
	f.wantCause(diagnose.DeadSource, nil, "Source shop")
	testenv.Eventually(t, "the lag to grow", func() bool {
		s := f.running.source()
		return s.LagSeconds > 8 && s.Unanswered && s.CatchUpSeconds == nil && f.running.sink("cached").LagSeconds > 8
	})
	f.wantAlert(status.BinlogRetentionAtRisk, diagnose.DeadSource)
	f.wantAlert(status.PipelineStalled, diagnose.DeadSource)
	route.set(0)
	f.wantRecovery()
}

func TestAPausedTopicHasItsTrueLag(t *testing.T) {
	t.Parallel()
	c := newClicks(t, clickLake)
	running := c.startLive("--outbox-limit", "1KiB")
	unlock := c.lockCatalog()
	c.until("the topic to pause", func() bool { return running.source().State == status.Paused })
	c.send(500)
	testenv.Eventually(t, "all that is unread to be counted", func() bool {
		s := running.source()
		return s.LagRecords >= 500 && s.LagRecords == int64(c.sent)-s.Changes && s.LagSeconds > 0 && running.sink("lake_out").LagRecords > s.LagRecords
	})
	unlock()

	t.Log("a record that cannot be read")
	c.sendWide()
	c.wait()
	report := running.report()
	if findings := diagnose.Findings(diagnose.Case{Topology: c.name, Reports: []status.Report{report}}); report.Sources[0].LagRecords != 0 ||
		!slices.ContainsFunc(findings, func(f client.Finding) bool { return f.Cause == diagnose.GrowingDeadList }) {
		t.Errorf("%+v\n%s", report, diagnose.Text(findings))
	}
	const condition = `millrace_alert_condition{alert="DeadListGrowing",part="source:bus.clicks",topology="store"} `
	contains(t, c.get(http.StatusOK, "/metrics"), condition+"1")
	c.dead(0, "drop", topologyName, "--all")
	contains(t, c.get(http.StatusOK, "/metrics"), condition+"0")
}
