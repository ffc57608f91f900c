package pipeline

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"millrace/internal/status"
	"millrace/workers/reconcile"
)

func theSink(name string) bool { return name == "sink" }

func (r *rig) held() (rows map[string]string) {
	r.sink.with(func() { rows = maps.Clone(r.sink.rows) })
	return rows
}

func (r *rig) wantWaitRefused(reason string) {
	r.t.Helper()
	if err := r.task.Wait(r.t.Context(), func(string) bool { return true }); err == nil || !strings.Contains(err.Error(), reason) {
		r.t.Fatalf("Wait gave %v, want %q", err, reason)
	}
}

func (r *rig) resume(target string, allowDeletes bool) {
	r.t.Helper()
	_, err := r.task.Resume(target, allowDeletes)
	must(r.t, err)
}

func (r *rig) resync() Outcome {
	r.t.Helper()
	outcomes, err := r.task.Resync(r.t.Context(), theSink)
	must(r.t, err)
	return outcomes[0]
}

func TestAPauseOutlastsARestartAndLosesNothing(t *testing.T) {
	r := newRig(t)
	r.startLoaded()
	_, err := r.task.Pause(t.Context(), "sink")
	must(t, err)
	before := r.held()
	for _, name := range []string{"uno", "eins"} {
		r.name(1, name)
		r.send()
		r.wantWaitRefused("sink sink is paused")
		r.expect("witness", r.witness)
		r.start()
	}
	if sink := r.task.Report().Sinks[0]; sink.State != status.Paused || sink.PausedSince.IsZero() || sink.BacklogBytes == 0 || !maps.Equal(before, r.held()) {
		t.Fatalf("%+v holds %v", sink, r.held())
	}
	if outcome := r.resync(); outcome.Skipped != "it is paused" {
		t.Fatalf("%+v", outcome)
	}
	r.resume("", false)
	r.expect("sink", r.sink)
	r.expectResyncs(0)
}

func TestRulesGoByTheNarrowestTarget(t *testing.T) {
	r, now := rules{}, time.Now()
	want := func(held string) {
		t.Helper()
		names := slices.DeleteFunc([]string{"a", "ab", "m.x", "m.y"}, func(sink string) bool { return r.since(sink).IsZero() })
		if strings.Join(names, " ") != held {
			t.Fatalf("%v holds for %v, want %s", r, names, held)
		}
	}
	r.set("a", now)
	want("a")
	r.set("", now)
	r.set("m.x", time.Time{})
	want("a ab m.y")
	r.set("m", now)
	want("a ab m.x m.y")
	if r.set("", time.Time{}); len(r) > 0 {
		t.Fatalf("%v is left", r)
	}
}

func TestAResyncWritesOnlyTheDifferencesThatItsRehearsalCounts(t *testing.T) {
	r := newRig(t)
	r.startLoaded()
	r.sink.with(func() {
		r.sink.rows["1"], r.sink.rows["77"] = "wrong", "stray"
		delete(r.sink.rows, "2")
	})
	damaged, want := r.held(), reconcile.Tally{Held: 10, Written: 2, Deleted: 1}
	rehearsed, err := r.task.Rehearse(t.Context(), "sink", func(target reconcile.Target, rows reconcile.Rows) (reconcile.Target, reconcile.Rows) {
		return target, rows
	})
	if must(t, err); *rehearsed.Tally != want || !maps.Equal(damaged, r.held()) {
		t.Fatalf("the rehearsal counts %+v, and leaves %v", rehearsed.Tally, r.held())
	}
	if done := r.resync(); *done.Tally != want {
		t.Fatalf("the resync counts %+v", done.Tally)
	}
	r.expect("sink", r.sink)
	if written := r.sink.writes[len(r.sink.writes)-1]; len(written) != 3 {
		t.Fatalf("it wrote %v", written)
	}
}

func TestAResyncOverMaxDeleteWaitsForConsentThatServesOnce(t *testing.T) {
	r := newRig(t)
	r.config.Sinks[0].MaxDelete = &reconcile.DeleteLimit{Rows: 2}
	r.startLoaded()
	plant := func() {
		r.sink.with(func() {
			r.sink.rows["71"], r.sink.rows["72"], r.sink.rows["73"], r.sink.rows["1"] = "", "", "", "wrong"
		})
		if held := r.resync().Held; held == nil || held.Deletes != 3 || held.Rows != 13 {
			t.Fatalf("held: %+v", held)
		}
	}
	plant()
	damaged := r.held()
	r.start()
	r.resume("sink", false)
	r.wantWaitRefused("would delete 3 of its 13 rows")
	report := r.task.Report()
	if alarms := report.Alarms(); report.Healthy() || len(alarms) != 1 || alarms[0].Name != status.ResyncHeld || !maps.Equal(damaged, r.held()) {
		t.Fatalf("the alarms are %v, and the sink holds %v", alarms, r.held())
	}
	r.resume("sink", true)
	r.expect("sink", r.sink)

	plant()
	t.Log("it goes on without consent once the source has the rows")
	r.insert(1, 71, 1)
	r.send()
	r.expect("sink", r.sink)
}

func TestARemovedSinkIsLeftAloneUntilItIsNamed(t *testing.T) {
	r := newRig(t)
	r.startLoaded()
	_, err := r.task.Remove(t.Context(), "sink", false)
	must(t, err)
	before := r.held()
	r.start()
	r.resume("", false)
	r.name(1, "uno")
	r.send()
	must(t, r.task.Wait(t.Context(), func(string) bool { return true }))
	report := r.task.Report()
	if sink := report.Sinks[0]; sink.State != status.Removed || sink.LagRecords != 0 || !report.Healthy() || !maps.Equal(before, r.held()) {
		t.Fatalf("%+v holds %v", sink, r.held())
	}
	r.resume("sink", false)
	r.expect("sink", r.sink)

	t.Log("a later sink of its name starts afresh")
	_, err = r.task.Remove(t.Context(), "sink", false)
	must(t, err)
	both := r.config.Sinks
	r.config.Sinks = both[1:]
	r.start()
	r.config.Sinks = both
	r.start()
	r.name(1, "eins")
	r.send()
	r.expect("sink", r.sink)
}

func TestStoredOrdersFormat1(t *testing.T) {
	r := newRig(t)
	r.config.Sinks[1].VerifyEvery = time.Hour
	r.startLoaded()
	r.stop()
	text, err := os.ReadFile("testdata/orders-v1.json")
	must(t, err)
	path := filepath.Join(r.config.Dir, ordersFile)
	must(t, os.WriteFile(path, text, 0o600))
	r.start()
	sinks, verifiedAt := r.task.Report().Sinks, time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	if sinks[0].State != status.Removed || sinks[1].State != status.Paused || *sinks[1].Verification != (status.Verification{At: verifiedAt, Differing: 4, Repaired: 1}) {
		t.Fatalf("%+v", sinks)
	}
	r.resume("witness", false)
	r.expect("witness", r.witness)
	r.expect("witness", r.witness)
	if early, due := r.task.DueForVerification(verifiedAt.Add(time.Minute)), r.task.DueForVerification(verifiedAt.Add(time.Hour)); len(early) != 0 || len(due) != 1 {
		t.Fatalf("due: %v, and then %v", early, due)
	}
	r.stop()
	must(t, os.WriteFile(path, []byte(`{"version": 2}`), 0o600))
	if _, err := Open(t.Context(), r.config); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Fatalf("a later format gave %v", err)
	}
}

func TestAnAppendSinkGetsEachRecordOnceThroughPauses(t *testing.T) {
	b := newBus(t)
	b.outlet("out", allOfA)
	b.config.OutboxLimit = 1000
	b.start()
	pause := func() {
		_, err := b.task.Pause(t.Context(), "out")
		must(t, err)
	}
	resume := func() {
		_, err := b.task.Resume("out", false)
		must(t, err)
	}
	for range 20 {
		b.a.events(20)
		pause()
		resume()
	}
	b.expectList("out", b.a.records...)

	t.Log("a pause that fills the outbox holds the topic up, and Wait says so")
	pause()
	b.a.events(3000)
	b.start()
	if err := b.wait("out"); err == nil || !strings.Contains(err.Error(), "sink out is paused") {
		t.Fatalf("Wait gave %v", err)
	}
	resume()
	b.expectList("out", b.a.records...)
}

func TestARemovedAppendSinkHoldsNoTopicUp(t *testing.T) {
	b := newBus(t)
	b.outlet("out", allOfA)
	gone := b.outlet("gone", allOfA)
	b.config.OutboxLimit = 1000
	b.start()
	_, err := b.task.Remove(t.Context(), "gone", false)
	must(t, err)
	b.a.events(3000)
	b.expectList("out", b.a.records...)
	b.resnapshot()
	b.a.events(10)
	b.expectList("out", b.a.records...)
	if got := gone.list(); len(got) > 0 {
		t.Fatalf("the removed sink was given %d records", len(got))
	}
}
