// Package pipeline runs one topology: it reads sources, applies their changes in epochs, and
// delivers each view's changes to its sinks.
//
// One goroutine owns the state. It commits the tables, the source positions and each sink's
// outbox together, and only between source transactions. Each sink has a goroutine that reads
// its outbox, so a sink that is down holds back nothing else.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors"
	"millrace/internal/engine"
	"millrace/internal/plan"
	"millrace/internal/state"
	"millrace/workers/dead"
	"millrace/workers/reconcile"
)

// Config is what a Task runs.
type Config struct {
	Name, Owner string
	Plan        *plan.Plan
	// Sources has an entry for each source that the plan's tables name.
	Sources map[string]connectors.Source
	// Lookups takes the place of Sources for remote tables.
	Lookups map[string]connectors.Lookup
	Sinks   []Sink
	Reports []Report
	// Dir is the task's own state folder, and Memory the bytes that its state may use.
	Dir    string
	Memory int64
	// OutboxLimit is how many undelivered bytes a sink may have before they are dropped for a resync.
	// If its view forgets, the view's topics pause instead.
	OutboxLimit int64
	// Resnapshot discards the stored tables and copies them again.
	Resnapshot bool
	// Recopy keeps them until each database's have been copied again, from wherever its log is now.
	Recopy bool
	// Altered, which may be nil, is that of a database's ReadRequest.
	Altered func(context.Context) error
	// ReplayOnly reads topics no further than Replay needs.
	ReplayOnly bool
	// Temporary says that the state, and so the dead list, is removed after the run.
	Temporary bool
	// Now, unless nil, is the clock that views read. It must not go back.
	Now func() time.Time
	Log *slog.Logger

	// The rest is for a fleet.

	// Fence, unless 0, is what sinks are claimed with. The state may then be behind them.
	Fence connectors.Fence
	// Exchanges names the sources that are shards' output.
	Exchanges []string
	// Origins says where other tasks of the topology began to read streams, for a state that has not read them.
	Origins map[string]connectors.Position
}

// Sink is a place to keep one of the plan's views.
type Sink struct {
	Name string
	reconcile.Target
	View      *plan.View
	Freshness time.Duration
	// MaxDelete, unless nil, is what a resync may delete without consent.
	MaxDelete *reconcile.DeleteLimit
	// VerifyEvery is zero unless the sink is verified on a schedule.
	VerifyEvery time.Duration
	// Exchange says that it leads to another task. No lever stops it.
	Exchange bool
}

// Task is one running topology.
type Task struct {
	config Config
	store  *state.Store
	engine *engine.Engine
	dead   *dead.List
	feeds  []*feed
	boxes  []*outbox
	// histories are the parts of reports, and kept their marks as they were last stored.
	reports   []*keptReport
	histories []*series
	kept      historyBook
	// lookups is indexed as the plan's tables are.
	lookups []*lookup
	// intake holds a few batches, which sources bound in bytes.
	intake chan arrival
	// turn is full while a feed is adding to the intake.
	turn chan struct{}
	// errands are taken until processed is closed.
	errands   chan errand
	processed chan struct{}
	epochs    epochs
	shared    shared
	openedAt  time.Time
	disk      disk
	book      orderBook
	// commits counts all, and edits what has changed more than a position.
	commits, edits atomic.Uint64
	// looking guards what feeds and outboxes keep from one look to the next. It is taken before the shared lock.
	looking sync.Mutex
}

const (
	intakeBatches = 8
	// drainTime is how long sinks get to take what is committed, once reading has ended.
	drainTime = 10 * time.Second
)

// Open opens the task's state. Close must follow. After an edit it may have to ask a source, and
// its error is a Retry while that is down.
func Open(ctx context.Context, config Config) (*Task, error) {
	disk := disk{dir: config.Dir}
	if err := disk.admit(); err != nil {
		return nil, err
	}
	store, err := state.Open(config.Dir, config.Memory)
	if err != nil {
		return nil, err
	}
	t := &Task{
		config: config, store: store, intake: make(chan arrival, intakeBatches), turn: make(chan struct{}, 1),
		errands: make(chan errand), processed: make(chan struct{}), openedAt: time.Now(), disk: disk,
	}
	t.shared.changed = make(chan struct{})
	t.feeds, t.lookups = newFeeds(config), newLookups(config)
	for _, sink := range config.Sinks {
		t.boxes = append(t.boxes, newOutbox(sink, store, t.feedsOf(sink.View)))
	}
	t.openReports()
	emits := make([]engine.Emit, len(config.Plan.Views))
	for i, view := range config.Plan.Views {
		emits[i] = t.keeping(view, t.emitter(view))
	}
	t.engine = engine.New(config.Plan, store, emits)
	t.engine.Observe = t.noteEffort
	if t.dead, err = dead.Open(store); err == nil {
		err = t.restore(ctx)
	}
	if err == nil {
		err = t.loadOrders()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("state folder %s: %w", config.Dir, err), store.Close())
	}
	if !config.Temporary {
		t.disk.loadBallast()
	}
	t.firstLook()
	return t, nil
}

func (t *Task) emitter(view *plan.View) engine.Emit {
	var boxes []*outbox
	for _, box := range t.boxes {
		if box.View == view {
			boxes = append(boxes, box)
		}
	}
	return func(packed []byte, weight int64) error {
		for _, box := range boxes {
			if err := box.add(t.epochs.current+1, packed, weight); err != nil {
				return err
			}
		}
		return nil
	}
}

// Run works until ctx ends, when it returns nil, or until it must stop. Either way the sinks
// are first given what has been committed.
func (t *Task) Run(ctx context.Context) error {
	reading, stopReading := context.WithCancelCause(ctx)
	delivering, stopDelivering := context.WithCancel(context.WithoutCancel(ctx))
	defer stopDelivering()
	// Sources outlast the last commit, so that they can publish its position.
	fetching, stopFetching := context.WithCancel(context.WithoutCancel(ctx))

	var workers sync.WaitGroup
	for _, f := range t.feeds {
		workers.Go(func() {
			if err := connectors.Contained(func() error { t.read(fetching, f); return nil }); err != nil {
				stopReading(stopError{err})
			}
		})
		if gauge, ok := f.source.(connectors.Gauge); ok && !t.config.Temporary {
			workers.Go(func() { t.measure(fetching, f, gauge) })
		}
	}
	workers.Go(func() { t.watch(fetching) })
	for _, box := range t.boxes {
		workers.Go(func() {
			if err := connectors.Contained(func() error { return t.deliver(delivering, reading, box) }); err != nil {
				stopReading(stopError{err})
			}
		})
	}
	t.engine.Fetch = func(table int, keys [][]byte) ([][]byte, error) { return t.fetch(reading, t.lookups[table], keys) }
	err := connectors.Contained(func() error { return t.process(reading) })
	close(t.processed)
	stopFetching()
	if errors.Is(err, errInterrupted) {
		err = nil
	}
	var stop stopError
	if err == nil && errors.As(context.Cause(reading), &stop) {
		err = stop.error
	}
	stopReading(nil)
	t.shared.update(func() { t.shared.draining = true })
	timer := time.AfterFunc(drainTime, stopDelivering)
	defer timer.Stop()
	workers.Wait()
	t.shared.update(func() { t.shared.ended, t.shared.failure = true, err })
	return err
}

// errInterrupted ends a step that was waiting when the task was told to end. None of it is committed.
var errInterrupted = errors.New("the topology is shutting down")

// stopError is a sink's reason to end the whole task.
type stopError struct{ error }

// Close releases the state. Run must have returned, and no other call may be under way.
func (t *Task) Close() error { return t.store.Close() }

// Wait returns once the named sinks and reports, or all, hold everything that their sources have now.
func (t *Task) Wait(ctx context.Context, wanted func(sink string) bool) error {
	boxes := slices.DeleteFunc(slices.Clone(t.boxes), func(box *outbox) bool { return !wanted(box.Name) })
	feeds := slices.DeleteFunc(slices.Clone(t.feeds), func(f *feed) bool {
		return !t.readsFor(f, wanted) && !slices.ContainsFunc(boxes, func(box *outbox) bool { return slices.Contains(box.feeds, f) })
	})
	if err := t.awaitHeads(ctx, feeds, func() error { return stopped(boxes) }); err != nil {
		return err
	}
	if err := t.awaitClock(ctx); err != nil {
		return err
	}
	return t.flush(ctx, boxes)
}

// awaitHeads returns once the views have all that these feeds' sources have now, or once hopeless,
// which runs under the shared lock, fails.
func (t *Task) awaitHeads(ctx context.Context, feeds []*feed, hopeless func() error) error {
	heads := make([]connectors.Position, len(feeds))
	for i, f := range feeds {
		var err error
		if heads[i], err = persist(ctx, func() (connectors.Position, error) { return f.source.Head(ctx) }); err != nil {
			return fmt.Errorf("source %s: %w", f.name, err)
		}
	}
	return t.shared.await(ctx, func() (bool, error) {
		reached := t.shared.live
		for i, f := range feeds {
			reached = reached && f.covers(f.published.Position, heads[i])
		}
		return reached, hopeless()
	})
}

// flush returns once these sinks hold all that is committed.
func (t *Task) flush(ctx context.Context, boxes []*outbox) error {
	tickets := make([]uint64, len(boxes))
	t.shared.update(func() {
		for i, box := range boxes {
			box.asked++
			tickets[i] = box.asked
		}
	})
	return t.shared.await(ctx, func() (bool, error) { return t.flushed(boxes, tickets) })
}
