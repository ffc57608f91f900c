package pipeline

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/rollup"
	"millrace/internal/row"
	"millrace/internal/status"
	"millrace/topology"
	"millrace/topology/planner"
)

// counter runs a report of one count over a scripted stream.
type counter struct {
	t      *testing.T
	source *scriptSource
	task   *Task
	stop   func()
}

func startCounter(t *testing.T, dir string, source *scriptSource) *counter {
	const file = "version: 1\nname: t\nconnections: {bus: {type: kafka, brokers: [k:1], tables: {a: {columns: {at: datetime}}}}}\nreports: {r: {from: bus.a, time: at}}\n"
	parsed, err := topology.Parse("t.yaml", []byte(file), os.LookupEnv)
	must(t, err)
	planned, problems := planner.Plan(parsed, planner.Declared(parsed))
	must(t, problems.Err())
	c := &counter{t: t, source: source}
	c.task, err = Open(t.Context(), Config{
		Name: "t", Plan: planned.Plan, Sources: map[string]connectors.Source{"bus.a:r": source}, Dir: dir, Memory: 4 << 20, Temporary: true, Log: slog.New(slog.DiscardHandler),
		Reports: []Report{{
			Name: "r", Parts: planned.Plan.Views, Horizons: planned.Reports[0].Horizons, Retention: 24 * time.Hour, Lateness: time.Minute, Quiet: time.Hour, Freshness: time.Hour,
		}},
	})
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- c.task.Run(ctx) }()
	c.stop = func() {
		c.stop = func() {}
		cancel()
		must(t, <-done)
		must(t, c.task.Close())
	}
	t.Cleanup(func() { c.stop() })
	return c
}

// eventsAt is a batch whose watermark is a minute before the last of its events.
func eventsAt(through time.Time, times ...time.Time) *connectors.Batch {
	batch := &connectors.Batch{Through: through}
	for _, at := range times {
		batch.Changes.Add(0, 1, row.AppendInt(nil, int64(row.CivilOf(at.UTC().Truncate(time.Second)))))
		batch.Watermark = at.Add(-time.Minute)
	}
	return batch
}

// see returns the report once it has taken a batch.
func (c *counter) see(batch *connectors.Batch) status.LiveReport {
	c.t.Helper()
	c.source.add(batch, true)
	must(c.t, c.task.Wait(c.t.Context(), func(string) bool { return true }))
	return c.task.Report().LiveReports[0]
}

func TestAMinuteIsCompleteByItsEventsOrBySilenceButNeverByLag(t *testing.T) {
	c, now := startCounter(t, t.TempDir(), &scriptSource{more: make(chan struct{}, 1)}), time.Now()
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	want := func(why string, got status.LiveReport, complete time.Time, current bool) {
		t.Helper()
		if !got.CompleteUntil.Equal(complete) || got.Current != current {
			t.Fatalf("%s: %+v; want complete until %s, and current %t", why, got, complete, current)
		}
	}
	want("at the end of a backlog", c.see(eventsAt(now, ago(600), ago(300))), ago(301), false)
	want("behind a writer that lags", c.see(eventsAt(time.Now(), ago(299))), ago(300), true)
	want("in a short silence", c.see(eventsAt(now.Add(59*time.Minute))), ago(300), true)
	want("in a long one", c.see(eventsAt(now.Add(2*time.Hour))), now.Add(119*time.Minute), true)
	want("after that", c.see(eventsAt(now.Add(2*time.Hour), ago(298))), now.Add(119*time.Minute), true)
}

// The fixture's minutes are far enough ahead not to be past their retention.
func TestStoredFormat1HasAReportsMinutes(t *testing.T) {
	const fixture = "testdata/state-v1/report"
	dir, source, first := t.TempDir(), &scriptSource{more: make(chan struct{}, 1)}, time.Date(2200, 1, 31, 8, 0, 0, 0, time.UTC)
	events := []time.Time{first, first, first.Add(5 * time.Minute)}
	if *writeFixture {
		c := startCounter(t, dir, source)
		c.see(eventsAt(time.Now(), events...))
		c.stop()
		must(t, os.CopyFS(fixture, os.DirFS(dir)))
		return
	}
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	source.add(eventsAt(time.Now()), true)
	c := startCounter(t, dir, source)
	c.see(eventsAt(time.Now(), events[2]))
	var stored []string
	must(t, c.task.ReadReport(t.Context(), "r", func(h rollup.History, _ status.LiveReport) error {
		items := h.Sets[0].Cursor()
		for items.Scan(); items.Next(); {
			minute, rest := row.Next(items.Item())
			count, _ := row.Next(rest)
			stored = append(stored, fmt.Sprint(rollup.MinuteIn(minute).Time(time.UTC).Format("15:04="), row.Int64(count)))
		}
		return items.Err()
	}))
	if fmt.Sprint(stored) != "[08:00=2 08:05=2]" {
		t.Errorf("the report has %s", stored)
	}
}
