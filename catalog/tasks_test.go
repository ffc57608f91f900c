//go:build servers

package catalog_test

import (
	"fmt"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/catalog/diagnose"
	"millrace/client"
	"millrace/internal/status"
)

// shard is one of two of the topology sales.
func shard(number int, fence uint64) status.Report {
	return catalogtest.AsTask(live("sales"), status.ShardTask(number), 2, fence)
}

func mainTask(shards int, fence uint64) status.Report {
	return catalogtest.AsTask(status.Report{Topology: "sales", Owner: "shop-team", State: status.Live}, status.MainTask, shards, fence)
}

func unplaced(report status.Report) status.Report {
	report.State, report.Sources, report.Sinks = status.Starting, nil, nil
	report.Task.Fence, report.Task.Unplaced = 0, "no worker has 64 MiB free"
	return report
}

func (r rig) sales() client.Topology {
	r.t.Helper()
	return got(r.Topology(r.t.Context(), "sales"))(r.t)
}

func (r rig) owners() []string {
	r.t.Helper()
	return each(r.sales().Tasks, func(task client.Task) string { return task.Name + " " + task.Worker + " " + task.Health })
}

func alone(t *testing.T, options catalogtest.Options) rig {
	t.Parallel()
	return rig{Catalog: catalogtest.New(t, options), t: t}
}

func TestPartsAreJoinedOverShards(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		first, second := shard(1, 1), shard(2, 2)
		first.Sinks = append(first.Sinks, status.Sink{Name: "exchange:totals", Exchange: true, Condition: first.Sinks[0].Condition, RecordsPerSecond: 10})
		second.Sinks = stale("sales").Sinks
		second.Sinks[0].RecordsPerSecond, first.Sources[0].ChangesPerSecond, second.Sources[0].ChangesPerSecond = 5, 30, 29
		c.Worker("a", "").Beat(first, mainTask(2, 3))
		c.Worker("b", "").Beat(second)
		known := c.sales()
		equal(t, c.owners(), []string{"shard-1 a healthy", "shard-2 b failing", "main a healthy"})
		equal(t, []any{known.Health, known.LagSeconds, known.RecordsPerSecond, len(known.Workers)}, []any{client.Failing, 60.0, 10.0, 2})
		equal(t, each(known.Parts, func(p client.Part) string { return fmt.Sprint(p.ID, " ", p.Health, " ", p.RecordsPerSecond) }),
			[]string{"source:shop healthy 30", "sink:served failing 10", "sink:exchange:totals healthy 10"})
		equal(t, each(known.Tasks, func(task client.Task) float64 { return task.Share }), []float64{0.75, 0.25, 0})
		equal(t, known.Findings[0].Tasks, []string{"shard-2"})
		contains(t, known.Cause, "Sink served cannot be reached (task shard-2 on worker b).")
	})
}

func TestPlannedMovesAreNoTrouble(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	from, to := c.Worker("a", ""), c.Worker("b", "")
	from.Beat(mainTask(1, 1))
	for fence := uint64(2); fence < 10; fence++ {
		// The farewell may come before the claim, or after it.
		if fence%2 == 0 {
			from.Leave(mainTask(1, fence-1))
			equal(t, c.health("sales"), client.Loading)
			to.Beat(mainTask(1, 0))
		}
		to.Beat(mainTask(1, fence))
		from.Leave(mainTask(1, fence-1))
		equal(t, c.owners(), []string{"main " + to.Name + " healthy"})
		from, to = to, from
	}
	c.PassWith(time.Minute, func() { from.Beat(mainTask(1, 9)) })
	equal(t, []any{c.alerts(), c.sales().Health, c.sales().Restarts}, []any{[]string(nil), client.Healthy, 0})
}

func TestATakeOverSupersedesTheOldOwner(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	a, b := c.Worker("a", ""), c.Worker("b", "")
	a.Beat(shard(1, 1), shard(2, 2))
	c.PassWith(21*time.Second, func() { b.Beat(mainTask(2, 3)) })
	equal(t, []any{c.alerts(), c.sales().Health, c.sales().Findings[0].Tasks}, []any{[]string{"WorkerDown sales"}, client.Down, []string{"shard-1", "shard-2"}})

	all := []status.Report{shard(1, 4), shard(2, 5), mainTask(2, 3)}
	b.Beat(all...)
	equal(t, c.sales().Health, client.Healthy)
	c.PassWith(30*time.Second, func() { b.Beat(all...) })
	equal(t, []any{c.alerts(), c.sales().Restarts}, []any{[]string(nil), 1})

	woken := shard(1, 1)
	woken.State, woken.Error = status.Stopped, "taken over"
	a.Beat(woken, shard(2, 0))
	a.Leave(woken)
	equal(t, c.owners(), []string{"shard-1 b healthy", "shard-2 b healthy", "main b healthy"})
}

func TestOnlyOneTasksCrashesAreALoop(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	for i, report := range []status.Report{shard(1, 1), shard(2, 2), mainTask(2, 3)} {
		c.Worker(fmt.Sprint("east-", i), "").Beat(report)
	}
	for fence := uint64(10); fence <= 30; fence += 10 {
		heir := c.Worker("west", "")
		c.PassWith(21*time.Second, func() { heir.Beat(shard(1, fence), shard(2, fence+1), mainTask(2, fence+2)) })
		equal(t, len(c.sales().Findings), int(fence/30))
	}
	equal(t, c.sales().Findings[0].Cause, diagnose.CrashLoop)
}

func TestATaskWithoutAWorkerIsDownAfterAGrace(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	a := c.Worker("a", "")
	beat := func() { a.Beat(shard(1, 1), unplaced(shard(2, 0))) }
	c.PassWith(9*time.Second, beat)
	equal(t, []any{c.alerts(), c.owners()}, []any{[]string(nil), []string{"shard-1 a healthy", "shard-2  loading", "main  loading"}})
	c.PassWith(15*time.Second, beat)
	known := c.sales()
	equal(t, []any{c.alerts(), known.Health, known.Findings[0].Cause}, []any{[]string{"TaskWithoutWorker sales", "TaskWithoutWorker sales"}, client.Down, diagnose.VacantTask})
	equal(t, known.Findings[0].Evidence, []string{"shard-2 cannot be placed: no worker has 64 MiB free", "no worker has reported main"})
	contains(t, string(got(c.Status(t.Context()))(t)), `"unplaced":"no worker has 64 MiB free"`, `"unplaced":"no worker has taken it"`)

	b := c.Worker("b", "")
	b.Beat(shard(2, 0), mainTask(2, 2))
	beat()
	a.Leave(unplaced(shard(2, 0)))
	equal(t, c.owners(), []string{"shard-1 a healthy", "shard-2 b healthy", "main b healthy"})
}

func TestTheLatestClaimSaysWhichTasksExist(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	a, b := c.Worker("a", ""), c.Worker("b", "")
	a.Beat(shard(1, 1), shard(2, 2), mainTask(2, 3))
	c.PassWith(time.Minute, func() { b.Beat(mainTask(1, 4)) })
	equal(t, []any{c.alerts(), c.owners()}, []any{[]string(nil), []string{"main b healthy"}})
	contains(t, b.Beat(shard(3, 5)).Refused["sales"], `no task "shard-3"`)

	// With another Kafka, fences start again.
	c.PassWith(66*time.Second, func() { a.Beat(mainTask(1, 1)) })
	equal(t, c.owners(), []string{"main a healthy"})
}

func TestACapturedServerIsForgottenWithItsLastWorker(t *testing.T) {
	c := alone(t, catalogtest.Options{})
	a, b := c.Worker("a", ""), c.Worker("b", "")
	a.Role, b.Role = client.CaptureRole, client.CaptureRole
	server := func(fence uint64) status.Report {
		return catalogtest.AsTask(status.Report{Topology: "capture-db-3306", State: status.Live, Sources: live("").Sources}, status.MainTask, 0, fence)
	}
	a.Beat(server(1))
	b.Beat(server(2))
	a.Leave(server(1))
	equal(t, c.health("capture-db-3306"), client.Healthy)
	b.Leave(server(2))
	refused(t, errOf(c.Topology(t.Context(), "capture-db-3306")), 404)
}

func TestAllTasksShareOneRun(t *testing.T) {
	server, options := newHook(t), catalogtest.Options{}
	options.OpenLineageURL = server.URL
	c := alone(t, options).withShop()
	c.MustApply(sales)
	a, b := c.Worker("a", ""), c.Worker("b", "")
	a.Flow, b.Flow = *passing("east", "in", "out"), *passing("east", "in", "out")
	a.Beat(shard(1, 1), shard(2, 2), mainTask(2, 3))
	a.Leave(shard(2, 2), mainTask(2, 3))
	b.Beat(shard(2, 4), mainTask(2, 5))
	got(c.Remove(t.Context(), client.KindTopology, "sales", client.Consent{}))(t)
	b.Leave(shard(2, 4), mainTask(2, 5))
	a.Leave(shard(1, 1))
	c.Pass(0)
	type event struct {
		EventType string
		Run       struct{ RunID string }
	}
	events := taken[event](t, server)
	equal(t, events, []event{{"START", events[0].Run}, {"COMPLETE", events[0].Run}})
	refused(t, errOf(c.Topology(t.Context(), "sales")), 404)
}

func TestTheFleetListsIdleWorkersAndSilentOnesWithTasks(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		busy, idle, lost, gone := c.Worker("busy", ""), c.Worker("idle", ""), c.Worker("lost", ""), c.Worker("gone", "")
		idle.Zone = "west"
		lost.Beat(mainTask(2, 3))
		gone.Beat()
		c.Beat("no-fleets", nil, live("other"))
		c.PassWith(21*time.Second, func() {
			busy.Beat(shard(1, 1), shard(2, 2))
			idle.Beat()
		})
		equal(t, each(got(c.Workers(t.Context()))(t), func(w client.FleetWorker) string {
			return fmt.Sprintln(w.Name, w.Zone, w.Silent, w.ReservedBytes>>20, w.Duties)
		}), []string{"busy  false 128 [{sales shard-1 healthy} {sales shard-2 healthy}]\n", "lost  true 64 [{sales main down}]\n", "idle west false 0 []\n"})
		check(t, c.Service.Health.PruneWorkers(t.Context()))
		equal(t, len(got(c.Workers(t.Context()))(t)), 3)
	})
}
