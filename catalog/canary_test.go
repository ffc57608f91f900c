//go:build servers

package catalog_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/catalog/catalogtest"
	"millrace/catalog/trials"
	"millrace/client"
	"millrace/internal/status"
)

// aviary is a catalog in which team ads has applied version 1 of the topology slots.
type aviary struct {
	*catalogtest.Catalog
	t      *testing.T
	editor client.Catalog
}

func slotsAbove(id int) string {
	return fmt.Sprintf("version: 1\nname: slots\nowner: ads\nviews: {v: SELECT id FROM db.slots WHERE id > %d}\nsinks: {out: {from: v, to: cache, key: 's:{id}'}}\n", id)
}

func newAviary(t *testing.T) aviary { return aviaryIn(t, catalogtest.New(t, catalogtest.Options{})) }

func aviaryIn(t *testing.T, c *catalogtest.Catalog) aviary {
	a := aviary{Catalog: c, t: t}
	a.editor = a.As(a.Member("ads", client.Editor))
	a.Servers.Set("db", catalogtest.Table("slots", "id"))
	a.MustApply("version: 1\nconnections: {db: {type: mysql, url: 'mysql://cdc@db/ads'}, cache: {type: redis, url: 'redis://cache'}}")
	for _, connection := range []string{"db", "cache"} {
		_, err := a.Grant(t.Context(), connection, client.Grant{Team: "ads", Access: client.Write})
		check(a.t, err)
	}
	a.MustApply(slotsAbove(1))
	return a
}

func comparisonOf(version int, text, verdict string) client.Comparison {
	return client.Comparison{
		Pair: client.Pair{A: fmt.Sprint("slots@", version), B: "new.yaml"}, Topology: "slots", Version: version, Digest: trials.Digest(text), Verdict: verdict,
		Results: []client.Compared{{Sink: "out", Verdict: verdict, Rows: []client.Difference{{Key: []*string{new("private")}}}}},
	}
}

func (a aviary) apply(compared client.Comparison, text string) (client.CanaryPlan, error) {
	a.t.Helper()
	recorded, err := a.editor.RecordComparison(a.t.Context(), compared)
	check(a.t, err)
	return a.editor.ApplyCanary(a.t.Context(), client.CanaryRequest{Application: client.Application{Text: text}, Comparison: recorded.ID, WatchSeconds: 60})
}

// live lets some seconds pass, in which a worker sends a report.
func (a aviary) live(seconds int, reports ...status.Report) {
	a.t.Helper()
	for range seconds / 3 {
		a.Pass(3*time.Second, reports...)
		check(a.t, a.Service.Trials.Watch(a.t.Context()))
	}
}

func slotsReport(version int, change func(*status.Report, *status.Sink)) status.Report {
	live := status.Condition{State: status.Live}
	r := status.Report{Topology: "slots", Owner: "ads", Version: version, State: status.Live, Sources: []status.Source{{Name: "db", Condition: live}}}
	if r.Sinks = []status.Sink{{Name: "out", Condition: live, FreshnessSeconds: 10}}; change != nil {
		change(&r, &r.Sinks[0])
	}
	return r
}

func TestProbation(t *testing.T) {
	failing := func(_ *status.Report, s *status.Sink) { s.State, s.Error = status.Retrying, "a private value" }
	behind := func(_ *status.Report, s *status.Sink) { s.LagSeconds = 11 }
	stopped := func(r *status.Report, _ *status.Sink) { r.State, r.Error = status.Stopped, "a private value" }
	loading := func(r *status.Report, s *status.Sink) { r.State, s.LagSeconds = status.Snapshot, 100 }
	for name, c := range map[string]struct {
		before func(*status.Report, *status.Sink)
		then   func(aviary)
		// want has the state, the applied version, and part of the reason.
		want string
	}{
		"runs well":          {nil, func(a aviary) { a.live(63, slotsReport(2, nil)) }, "passed 2 ran well for 1m"},
		"stops":              {nil, func(a aviary) { a.live(3, slotsReport(2, stopped)) }, "fell_back 3 it has stopped"},
		"keeps failing":      {nil, func(a aviary) { a.live(36, slotsReport(2, failing)) }, "fell_back 3 sink out is failing"},
		"falls behind":       {nil, func(a aviary) { a.live(36, slotsReport(2, behind)) }, "fell_back 3 sink out is behind"},
		"was behind before":  {behind, func(a aviary) { a.live(63, slotsReport(2, behind)) }, "passed 2 "},
		"fails for a moment": {nil, func(a aviary) { a.live(15, slotsReport(2, failing)); a.live(63, slotsReport(2, nil)) }, "passed 2 "},
		"loads for long":     {nil, func(a aviary) { a.live(90, slotsReport(2, loading)) }, "watching 2 still loading"},
		"the old one stops":  {nil, func(a aviary) { a.live(6, slotsReport(1, stopped)); a.live(63, slotsReport(2, nil)) }, "passed 2 "},
		"is never taken up":  {nil, func(a aviary) { a.live(126, slotsReport(1, nil)) }, "fell_back 3 another version"},
		"goes silent":        {nil, func(a aviary) { a.live(54) }, "fell_back 3 is silent"},
		"the catalog is down": {nil, func(a aviary) {
			a.Skip(time.Hour)
			a.live(6, slotsReport(2, nil))
		}, "watching 2 "},
		"keeps crashing": {nil, func(a aviary) {
			for i := range 3 {
				beat := a.Heartbeat("worker-1", nil, slotsReport(2, nil))
				beat.Worker.StartedAt = beat.Worker.StartedAt.Add(time.Duration(i+1) * time.Second)
				a.Skip(time.Second)
				_, err := a.Report(a.t.Context(), beat)
				check(a.t, err)
			}
			a.live(3)
		}, "fell_back 3 crashed 3 times"},
		"someone applies": {nil, func(a aviary) {
			a.Pass(time.Second, slotsReport(2, stopped))
			a.MustApply(slotsAbove(3))
			a.live(6, slotsReport(2, stopped))
		}, "superseded 3 local made version 3"},
		"the old one no longer fits": {nil, func(a aviary) {
			a.Servers.Set("db", catalogtest.Table("slots", "renamed"))
			a.live(3, slotsReport(2, stopped))
		}, `stuck 2 cannot be applied again: no column "id"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAviary(t)
			a.live(3, slotsReport(1, c.before))
			answer, err := a.apply(comparisonOf(1, slotsAbove(2), client.Match), slotsAbove(2))
			check(a.t, err)
			c.then(a)
			canary, err := a.As(a.Member("other", client.Viewer)).Canary(t.Context(), answer.Canary.ID)
			check(a.t, err)
			current, err := a.Definition(t.Context(), client.KindTopology, "slots", 0)
			check(a.t, err)
			want := strings.SplitN(c.want, " ", 3)
			if canary.State != want[0] || fmt.Sprint(current.Version) != want[1] || !strings.Contains(canary.Reason, want[2]) || canary.Error != "" {
				t.Fatalf("version %d is applied, after %+v", current.Version, canary)
			}
			if canary.State == client.CanaryFellBack && (current.Text != slotsAbove(1) || !strings.Contains(current.Note, canary.Reason)) {
				t.Errorf("it fell back to %+v", current)
			}
			alerted := func() bool {
				open, err := a.Alerts(t.Context(), client.AlertQuery{}, client.Paging{})
				check(a.t, err)
				return strings.Contains(fmt.Sprint(open), status.CanaryFailed)
			}
			if failed := canary.State == client.CanaryFellBack || canary.State == client.CanaryStuck; failed {
				a.live(15, slotsReport(current.Version, nil))
				wasOpen := alerted()
				a.Servers.Set("db", catalogtest.Table("slots", "id"))
				a.MustApply(slotsAbove(9))
				if a.live(3); !wasOpen || alerted() {
					t.Errorf("the alert is open: %t, and after the next version: %t", wasOpen, alerted())
				}
			} else if alerted() {
				t.Error("there is an alert")
			}
		})
	}
}

func TestReplicasFallBackOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, c rig) {
		a := aviaryIn(t, c.Catalog)
		_, err := a.apply(comparisonOf(1, slotsAbove(2), client.Match), slotsAbove(2))
		check(a.t, err)
		a.Pass(time.Second, slotsReport(2, func(r *status.Report, _ *status.Sink) { r.State = status.Stopped }))
		var watching sync.WaitGroup
		for _, replica := range []rig{c, c.replica(catalogtest.Options{}), c.replica(catalogtest.Options{})} {
			watching.Go(func() {
				if err := replica.Service.Trials.Watch(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		watching.Wait()
		canaries, versions := got(a.Canaries(t.Context(), "slots", client.Paging{}))(t), got(a.Versions(t.Context(), client.KindTopology, "slots", client.Paging{}))(t)
		logged, alerts := fmt.Sprint(got(a.Audit(t.Context(), "topology/slots", client.Paging{}))(t)), fmt.Sprint(got(a.Alerts(t.Context(), client.AlertQuery{}, client.Paging{}))(t))
		if canaries.Items[0].State != client.CanaryFellBack || len(versions.Items) != 3 || strings.Count(logged, "fell_back") != 1 || strings.Count(alerts, "failed its probation") != 1 {
			t.Errorf("%+v\n%+v\n%s\n%s", canaries, versions, logged, alerts)
		}
	})
}

func TestACanaryFallsBackToAClosedName(t *testing.T) {
	t.Parallel()
	a, renamed := newAviary(t), strings.Replace(slotsAbove(1), "db.slots", "db.places", 1)
	got(a.ChangeAlias(t.Context(), "db.places", client.AliasChange{Target: "db.slots"}))(t)
	got(a.ChangeAlias(t.Context(), "db.slots", client.AliasChange{State: client.NameClosed}))(t)
	answer := got(a.apply(comparisonOf(1, renamed, client.Match), renamed))(t)
	a.live(3, slotsReport(2, func(r *status.Report, _ *status.Sink) { r.State = status.Stopped }))
	if canary := got(a.Canary(t.Context(), answer.Canary.ID))(t); canary.State != client.CanaryFellBack {
		t.Errorf("%+v", canary)
	}
}

func TestACanaryNeedsAMatchOfThatTextWithTheVersionThatItReplaces(t *testing.T) {
	t.Parallel()
	a := newAviary(t)
	refused := func(err error, wanted string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("got %v, want %q", err, wanted)
		}
	}
	_, err := a.apply(comparisonOf(1, slotsAbove(2), client.Undecided), slotsAbove(2))
	refused(err, "needs a match")
	_, err = a.apply(comparisonOf(1, slotsAbove(2), client.Match), slotsAbove(3))
	refused(err, "another text")
	a.MustApply(slotsAbove(4))
	_, err = a.apply(comparisonOf(1, slotsAbove(2), client.Match), slotsAbove(2))
	refused(err, "would replace version 2 of slots, and was compared with slots@1")
	if current, _ := a.Definition(t.Context(), client.KindTopology, "slots", 0); current.Version != 2 {
		t.Errorf("version %d is applied", current.Version)
	}

	stranger := a.As(a.Member("other", client.Editor))
	_, err = stranger.RecordComparison(t.Context(), comparisonOf(2, slotsAbove(2), client.Match))
	refused(err, "only team ads")
	_, err = stranger.Bundle(t.Context(), "slots", 1)
	refused(err, "may not read the connection")

	// A caller other than package client may send rows.
	body, err := json.Marshal(comparisonOf(2, "", client.Differs))
	check(a.t, err)
	response, err := http.Post(a.URL+"/v1/comparisons", "application/json", strings.NewReader(string(body)))
	check(a.t, err)
	check(a.t, response.Body.Close())
	all, err := stranger.Comparisons(t.Context(), "slots", client.Paging{})
	if check(a.t, err); len(all.Items) != 4 || all.Items[0].Verdict != client.Differs || all.Items[0].Results[0].Rows != nil {
		t.Errorf("the record is %+v", all.Items)
	}
}
