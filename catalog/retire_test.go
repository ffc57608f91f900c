//go:build servers

package catalog_test

import (
	"errors"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/client"
	"millrace/internal/status"
)

const aGiB = 1 << 30

func written(name, writer, mark string) client.Shape {
	return stored(name, client.Storage{Writer: writer + "/" + name, Mark: mark, Bytes: aGiB})
}

// retire agrees to the plan.
func (r rig) retire(as client.Catalog, asked client.Retiring) client.RetirementPlan {
	r.t.Helper()
	asked.DryRun = true
	asked.Consent = client.Consent{Expect: got(as.Retire(r.t.Context(), asked))(r.t).Digest}
	return got(as.Retire(r.t.Context(), asked))(r.t)
}

func (r rig) refusal(as client.Catalog, dataset string) string {
	r.t.Helper()
	plan := got(as.Retire(r.t.Context(), client.Retiring{Datasets: []string{dataset}, Consent: client.Consent{DryRun: true}}))(r.t)
	return append(plan.Refused, client.Refusal{})[0].Reason
}

// after lets time pass, has the catalog see to its retirements, and returns one.
func (r rig) after(span time.Duration, id int64) client.Retirement {
	r.t.Helper()
	r.Skip(span)
	check(r.t, r.Service.Retiring.Due(r.t.Context()))
	return got(r.Retirement(r.t.Context(), id))(r.t)
}

func (r rig) textOf(topology string) string {
	definition, _ := r.Definition(r.t.Context(), client.KindTopology, topology, 0)
	return definition.Text
}

// busy is a report of a topology that has read 200 changes, and given each sink 100 records.
func busy(name string, cores float64, sinks ...string) status.Report {
	report := live(name)
	report.Sources[0].Changes, report.Sinks, report.Process = 200, nil, &status.Process{Cores: &cores}
	for _, sink := range sinks {
		report.Sinks = append(report.Sinks, status.Sink{Name: sink, Condition: status.Condition{State: status.Live}, Records: 100, FreshnessSeconds: 10})
	}
	return report
}

func TestRetiringStopsJobsAndRestoringBringsThemBack(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx := t.Context()
		c.Setenv("ONCALL_URL", newHook(t).URL)
		c.withShop().MustApply(feeding("sales", "a", "b", "keys") + `notify: [{type: webhook, url: "${ONCALL_URL}"}]` + "\n")
		c.stock("lake", written("a", "sales", "1"), written("b", "sales", "1"))
		c.stock("cache", written("keys", "sales", "1"))
		editor, stranger := c.editor("shop-team"), c.editor("bi")
		contains(t, c.refusal(editor, "lake.a"), "may not write the connection lake")
		got(c.Grant(ctx, "lake", client.Grant{Team: "shop-team", Access: client.Write}))(t)
		contains(t, c.refusal(stranger, "cache.keys"), "only team shop-team")
		refused(t, errOf(c.As(c.Member("shop-team", client.Viewer)).Retire(ctx, client.Retiring{Datasets: []string{"lake.a"}})), http.StatusForbidden)
		refused(t, errOf(editor.Retire(ctx, client.Retiring{Datasets: []string{"lake.a"}, GraceSeconds: 60})), http.StatusForbidden, "less than a day")
		refused(t, errOf(editor.Retire(ctx, client.Retiring{Datasets: []string{"lake.a"}, Consent: client.Consent{Expect: "another"}})), http.StatusConflict)

		first := c.retire(editor, client.Retiring{Datasets: []string{"lake.a", "lake.a"}})
		contains(t, first.Steps[0].Diff, "-  a: {")
		contains(t, first.Warnings[0], "lake.a may have readers that the catalog cannot see")
		equal(t, first.Retirements[0].DeleteAt.Sub(first.Retirements[0].At), 7*aDay)
		contains(t, c.refusal(editor, "lake.a"), "retired already")
		code, message := c.load("a")
		equal(t, code, http.StatusForbidden)
		contains(t, message, "retired by shop-team-editor", "team shop-team", "`millrace restore lake.a`")

		second := c.retire(editor, client.Retiring{Datasets: []string{"lake.b", "cache.keys"}})
		equal(t, [3]any{len(second.Retirements), second.Steps[0].Action, c.textOf("sales")}, [3]any{1, client.Remove, ""})

		// The first comes back alone, although its topology has been withdrawn since.
		refused(t, errOf(stranger.Restore(ctx, first.Retirements[0].ID, client.Consent{})), http.StatusForbidden)
		got(editor.Restore(ctx, first.Retirements[0].ID, client.Consent{}))(t)
		equal(t, each(got(c.Lineage(ctx, "shop.orders", client.LineageQuery{}))(t).Edges, func(e client.Edge) string { return e.To.Dataset }), []string{"lake.a"})
		code, _ = c.load("a")
		equal(t, code, http.StatusOK)
		got(editor.Restore(ctx, second.Retirements[0].ID, client.Consent{}))(t)
		contains(t, c.textOf("sales"), "table: n.a", "table: n.b", "keys:{id}")
		refused(t, errOf(editor.Restore(ctx, second.Retirements[0].ID, client.Consent{})), http.StatusConflict, "restored already")

		c.Servers.OnPurge = func(table string) error { t.Error("purged", table); return nil }
		equal(t, c.after(30*aDay, second.Retirements[0].ID).State, client.Restored)
		equal(t, each(got(c.Audit(ctx, "dataset/lake.b", client.Paging{}))(t).Items, func(e client.AuditEntry) string { return e.Action }), []string{"restore", "retire"})
	})
}

func TestRetiringIsRefusedOrWarnedOf(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, adopted := t.Context(), written("adopted", "sales", "1")
		adopted.Storage.Kept = "it was adopted"
		c.withShop().MustApply(feeding("sales", "read", "kept", "adopted", "shared"))
		c.stock("lake", written("read", "sales", "1"), written("kept", "sales", "1"), adopted, written("shared", "sales", "1"), written("filed", "filed", "1"), stored("foreign", client.Storage{}))
		got(c.Annotate(ctx, "lake.kept", client.Annotation{Tags: &[]string{client.Keep}}))(t)
		c.load("read")
		c.tellJob("patch", "s3://x y", "iceberg:// shared")
		filed := got(c.Apply(ctx, client.Application{Text: feeding("filed", "filed"), Consent: client.Consent{DryRun: true}}))(t)
		c.Beat("worker-1", filed.Flow, busy("filed", 1, "filed"))

		all := []string{"lake.read", "lake.kept", "lake.shared", "lake.filed", "lake.foreign", "lake.adopted"}
		plan := c.retire(c.Catalog.Catalog, client.Retiring{Datasets: all})
		for i, want := range []string{"it is read by local (Iceberg endpoint, ", "the tag keep", "spark/patch, writes it", "runs from a file", "nothing shows that millrace wrote it"} {
			contains(t, plan.Refused[i].Reason, want)
			equal(t, plan.Refused[i].Forcible, i == 0 || i == 2)
		}
		equal(t, plan.Retirements[0].Datasets, []client.RetiredDataset{{Name: "lake.adopted", Type: "iceberg", Stays: "it was adopted"}})
		forced := c.retire(c.Catalog.Catalog, client.Retiring{Datasets: all[:5], Force: true})
		equal(t, [2]int{len(forced.Retirements[0].Datasets), len(forced.Refused)}, [2]int{2, 3})
		refused(t, errOf(c.Retire(ctx, client.Retiring{Datasets: all[1:2]})), http.StatusConflict, "nothing was retired")

		// Readers that were overruled do not hold it later.
		var purged []string
		c.Servers.OnPurge = func(table string) error { purged = append(purged, table); return nil }
		c.load("read")
		c.after(0, 1)
		equal(t, [2]string{c.after(7*aDay, 1).State, c.after(0, 2).State}, [2]string{client.Finished, client.Finished})
		equal(t, purged, []string{"read", "shared"})
	})
}

func TestAJobThatReadsOnlyForWhatGoesIsNoReader(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		c.withShop().Servers.Set("db", orders, catalogtest.Table("up", "id"))
		c.MustApply(feeding("first", "up"))
		c.MustApply(feeding("second", "down"))
		c.stock("lake", written("up", "first", "1"), written("down", "second", "1"))
		flow := got(c.Topology(t.Context(), "second"))(t).Flow
		flow.Nodes[0].Shape = got(c.Topology(t.Context(), "first"))(t).Flow.Nodes[2].Shape
		c.Beat("worker-1", flow, busy("second", 1, "down"))

		contains(t, c.refusal(c.Catalog.Catalog, "lake.up"), "it is read by the job second")
		plan := c.retire(c.Catalog.Catalog, client.Retiring{Datasets: []string{"lake.up", "lake.down"}})
		equal(t, [2]int{len(plan.Retirements), len(plan.Refused)}, [2]int{2, 0})
	})
}

func TestDeletionWaitsChecksAgainAndRecordsSavings(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, names := t.Context(), []string{"clean", "loaded", "logged", "rewritten", "refed"}
		list := func(marks ...string) {
			tables := []client.Shape{written("stays", "sales", "1")}
			for i, name := range names {
				tables = append(tables, written(name, "sales", marks[i]))
			}
			c.stock("lake", tables...)
		}
		c.withShop().MustApply(feeding("sales", append(names, "stays")...))
		list("1", "1", "1", "1", "1")
		c.Beat("worker-1", nil, busy("sales", 2, append(names, "stays")...))
		for _, name := range names {
			c.retire(c.Catalog.Catalog, client.Retiring{Datasets: []string{"lake." + name}})
		}
		// The jobs' own last writes hold nothing up.
		c.after(0, 1)
		list("2", "2", "2", "2", "2")
		c.Beat("worker-1", nil, busy("sales", 2, "stays"))
		c.after(2*time.Second, 1)

		c.load("loaded")
		got(c.importLog(0, c.logLine(3, "s3://lake/logged/data/1.parquet", "finance")))(t)
		list("2", "2", "2", "3", "2")
		refeeding := got(c.Apply(ctx, client.Application{Text: feeding("sales", "stays", "refed")}))(t)
		equal(t, refeeding.Warnings, []string{"lake.refed is retired, and waits to be deleted; leave it out, or bring it back with `millrace restore 5`"})
		listed := got(c.Retirements(ctx, client.RetirementQuery{Pending: true}, client.Paging{}))(t)
		equal(t, each(listed.Items, func(r client.Retirement) int { return len(r.Obstacles) }), []int{1, 0, 1, 1, 0})
		contains(t, c.after(6*aDay, 2).Obstacles[0], "lake.loaded has been read, or asked for, by local")
		equal(t, c.after(0, 1).State, client.Waiting)

		equal(t, c.after(aDay, 1).State, client.Finished)
		for id, want := range map[int64]string{2: "by local", 3: "by finance (imported log", 4: "has been written to", 5: "is written by the job sales"} {
			held := c.after(0, id)
			contains(t, held.State+" "+held.Obstacles[0], client.Held, want)
		}
		refused(t, errOf(c.Restore(ctx, 1, client.Consent{})), http.StatusConflict, "its data is deleted")
		for id, want := range map[int64]string{2: client.Finished, 4: client.Finished, 5: client.Held} {
			equal(t, len(got(c.ConfirmRetirement(ctx, id))(t).Obstacles) > 0, want == client.Held)
			equal(t, c.after(time.Second, id).State, want)
		}
		c.MustApply(strings.Replace(feeding("sales", "stays", "refed"), "shop-team", "heirs", 1))
		equal(t, got(c.editor("heirs").Restore(ctx, 5, client.Consent{}))(t).Warnings, nil)
		c.Pass(0)
		equal(t, [2]bool{got(c.Dataset(ctx, "lake.clean"))(t).Gone, got(c.Dataset(ctx, "lake.logged"))(t).Gone}, [2]bool{true, false})

		// Each sink had an eighth of the work of two cores. Prices that come late are applied, and later ones are not.
		refused(t, errOf(c.editor("bi").SetPrices(ctx, client.Prices{Currency: "USD"})), http.StatusForbidden)
		refused(t, errOf(c.SetPrices(ctx, client.Prices{Currency: "USD", GiBMonth: map[string]float64{"icebreg": 1}})), http.StatusBadRequest, "iceberg")
		got(c.SetPrices(ctx, client.Prices{Currency: "USD", CoreHour: 0.04, GiBMonth: map[string]float64{"iceberg": 0.5}}))(t)
		got(c.SetPrices(ctx, client.Prices{Currency: "USD", GiBMonth: map[string]float64{"iceberg": 2}}))(t)
		report := got(c.Savings(ctx))(t)
		report.Teams[0].Saved.Monthly = math.Round(report.Teams[0].Saved.Monthly*100) / 100
		equal(t, report.Teams, []client.TeamSavings{{
			Team: "shop-team", Finished: 3, Saved: client.Savings{Bytes: 3 * aGiB, Cores: 0.75, Monthly: 23.4, Currency: "USD"},
			Pending: 1, Expected: client.Savings{Bytes: aGiB, Cores: 0.25, Monthly: 2, Currency: "USD"},
		}})
		equal(t, report.Total.Saved.Bytes, 3*aGiB)
	})
}

func TestOneReplicaDeletesAndAnotherFinishesForIt(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		ctx, other := t.Context(), c.replica(catalogtest.Options{})
		c.withShop().stock("lake", written("left", "gone", "1"))
		// The first replica had deleted some of it, which moves its mark.
		other.Servers.Set("", written("left", "gone", "2"))
		id := c.retire(c.Catalog.Catalog, client.Retiring{Datasets: []string{"lake.left"}}).Retirements[0].ID

		begun, stuck := make(chan struct{}), make(chan struct{})
		c.Servers.OnPurge = func(string) error {
			close(begun)
			<-stuck
			return errors.New("too late")
		}
		var first sync.WaitGroup
		c.Skip(7 * aDay)
		first.Go(func() { _ = c.Service.Retiring.Due(ctx) })
		<-begun
		attempts := 0
		other.Servers.OnPurge = func(string) error {
			if attempts++; attempts == 1 {
				return errors.New("access denied")
			}
			return nil
		}
		equal(t, [2]any{other.after(7*aDay+10*time.Minute, id).State, attempts}, [2]any{client.Deleting, 0})
		refused(t, errOf(other.Restore(ctx, id, client.Consent{})), http.StatusConflict)
		contains(t, other.after(6*time.Minute, id).Obstacles[0], "lake.left cannot be deleted: access denied")
		contains(t, got(other.Restore(ctx, id, client.Consent{DryRun: true}))(t).Warnings[0], "had begun")
		equal(t, other.after(time.Minute, id).State, client.Finished)

		close(stuck)
		first.Wait()
		done := other.after(aDay, id)
		equal(t, [4]any{done.State, len(done.Obstacles), done.Savings.Bytes, attempts}, [4]any{client.Finished, 0, int64(aGiB), 2})
	})
}
