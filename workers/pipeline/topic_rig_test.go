package pipeline

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/status"
	"millrace/internal/testenv"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/reconcile"
)

// Views of the streams a and b and the keyed topic k, each of which has the columns id and name.
const (
	allOfA = "SELECT id, name FROM bus.a"
	allOfB = "SELECT id, name FROM bus.b"
	allOfK = "SELECT id, name FROM bus.k"
	aJoinB = "SELECT a.id, CONCAT(a.name, b.name) AS name FROM bus.a JOIN bus.b ON b.id = a.id"
	aJoinK = "SELECT a.id, CONCAT(a.name, k.name) AS name FROM bus.a JOIN bus.k ON k.id = a.id"
)

// outlet is a view and its sink.
type outlet struct {
	*logSink
	sql string
	// forgets has the pipeline treat the view as one that does, whatever the planner found.
	forgets bool
}

// bus runs views over topics.
type bus struct {
	t       testing.TB
	config  Config
	a, b, k *logTopic
	outlets map[string]*outlet
	log     syncedText

	task *Task
	// end stops the task, and returns what Run did.
	end func() error
}

type syncedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *syncedText) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(line)
}

func (s *syncedText) has(part string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.text.String(), part)
}

func newBus(t testing.TB) *bus {
	b := &bus{t: t, a: &logTopic{}, b: &logTopic{}, k: &logTopic{keyed: true}, outlets: map[string]*outlet{}, end: func() error { return nil }}
	b.config = Config{
		Name: "t", Sources: map[string]connectors.Source{"a": b.a, "b": b.b, "k": b.k},
		Dir: t.TempDir(), Memory: 4 << 20, OutboxLimit: 1 << 30, Log: slog.New(slog.NewTextHandler(&b.log, nil)),
	}
	t.Cleanup(b.stop)
	return b
}

func (b *bus) outlet(name, sql string) *outlet {
	b.outlets[name] = &outlet{logSink: &logSink{keyed: sql == allOfK}, sql: sql}
	return b.outlets[name]
}

func (b *bus) plan() {
	views, sinks := "views:\n", "sinks:\n"
	for _, name := range slices.Sorted(maps.Keys(b.outlets)) {
		views += fmt.Sprintf("  v_%s: %q\n", name, b.outlets[name].sql)
		sinks += fmt.Sprintf("  %s: {from: v_%[1]s, to: lake, table: n.%[1]s}\n", name)
	}
	const head = "version: 1\nname: t\nconnections: {bus: {type: mysql, url: 'mysql://u@h/bus'}, lake: {type: iceberg, url: 'sqlite:c.db'}}\n"
	parsed, err := topology.Parse("t.yaml", []byte(head+views+sinks), os.LookupEnv)
	must(b.t, err)
	columns := []row.TableColumn{
		{Name: "id", Type: row.Type{Kind: row.Int, Size: 4, Precision: 10}},
		{Name: "name", Type: row.Type{Kind: row.Text, Precision: 99, Collation: "utf8mb4_bin"}},
	}
	planned, problems := planner.Plan(parsed, map[string]planner.Schema{"bus": {DeclaredBy: "the test", Sources: map[string]string{"a": "a", "b": "b", "k": "k"}, Tables: []row.Table{
		{Database: "bus", Name: "a", Columns: columns, Stream: true}, {Database: "bus", Name: "b", Columns: columns, Stream: true},
		{Database: "bus", Name: "k", Columns: columns, Key: []int{0}, Uniques: [][]int{{0}}},
	}}})
	must(b.t, problems.Err())
	b.config.Plan, b.config.Sinks = planned.Plan, nil
	for _, sink := range planned.Sinks {
		out, view := b.outlets[sink.Name], sink.View.View
		view.Forgets = view.Forgets || out.forgets
		layout := connectors.Layout{Columns: view.Columns, Append: view.Append}
		if layout.Single = out.single; out.keyed && !out.single {
			layout.Key = []int{0}
		}
		b.config.Sinks = append(b.config.Sinks, Sink{Name: sink.Name, View: view, Freshness: time.Minute, Target: reconcile.Target{Sink: out.logSink, Layout: layout}})
	}
}

func (b *bus) stop() { must(b.t, b.end()) }

func (b *bus) start() {
	b.stop()
	b.plan()
	b.run()
}

func (b *bus) run() {
	task, err := Open(b.context(), b.config)
	must(b.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- task.Run(ctx) }()
	b.task, b.end = task, func() error {
		b.end = func() error { return nil }
		cancel()
		err := <-done
		must(b.t, task.Close())
		return err
	}
}

func (b *bus) resnapshot() {
	b.config.Resnapshot = true
	b.start()
	b.config.Resnapshot = false
}

func (b *bus) loseState() {
	b.stop()
	b.config.Dir = b.t.TempDir()
}

// backUp stops the task, and returns a function that stops it again and restores its state.
func (b *bus) backUp() (restore func()) {
	b.stop()
	backup := filepath.Join(b.t.TempDir(), "backup")
	must(b.t, os.CopyFS(backup, os.DirFS(b.config.Dir)))
	return func() {
		b.loseState()
		must(b.t, os.CopyFS(b.config.Dir, os.DirFS(backup)))
	}
}

func (b *bus) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	b.t.Cleanup(cancel)
	return ctx
}

func (b *bus) wait(sink string) error {
	return b.task.Wait(b.context(), func(name string) bool { return name == sink })
}

// expectFailure waits for the task to stop by itself.
func (b *bus) expectFailure(part string) {
	b.t.Helper()
	testenv.Eventually(b.t, "the task stops", func() bool { return b.task.Report().State == status.Stopped })
	if err := b.end(); err == nil || !strings.Contains(err.Error(), part) {
		b.t.Fatalf("got %v, want an error with %q", err, part)
	}
}

// expectList waits for a sink, and compares all that it was ever given, in order.
func (b *bus) expectList(sink string, want ...string) {
	b.t.Helper()
	must(b.t, b.wait(sink))
	b.compare(sink, b.outlets[sink].list(), want)
}

// expectHeld waits for a sink, and compares what it holds.
func (b *bus) expectHeld(sink string, want ...string) {
	b.t.Helper()
	must(b.t, b.wait(sink))
	b.compare(sink, b.outlets[sink].held(), slices.Sorted(slices.Values(want)))
}

func (b *bus) compare(sink string, got, want []string) {
	b.t.Helper()
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if got, want = got[same:], want[same:]; len(got)+len(want) > 0 {
		b.t.Fatalf("after %d right rows, sink %s has %d from %q; want %d from %q", same, sink, len(got), got[:min(len(got), 8)], len(want), want[:min(len(want), 8)])
	}
}

func (b *bus) source(name string) status.Source {
	sources := b.task.Report().Sources
	return sources[slices.IndexFunc(sources, func(s status.Source) bool { return s.Name == name })]
}

// awaitRead waits until all of a topic is committed, without asking any sink.
func (b *bus) awaitRead(name string) {
	b.t.Helper()
	head, _ := b.config.Sources[name].Head(b.context())
	testenv.Eventually(b.t, "the topic is read", func() bool { return b.source(name).Position == string(head) })
}

// events adds records to a stream. Their ids go down, so that sorting would show.
func (l *logTopic) events(count int) {
	for range count {
		l.add(fmt.Sprintf("%d=x", 1_000_000-len(l.records)))
	}
}
