package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"millrace/connectors"
	"millrace/internal/status"
)

// watchInterval is the time between looks at the lag, the generations, the limits and the lists.
const watchInterval = 500 * time.Millisecond

// ErrSuperseded ends a Worker whose index another process has begun to rebuild with other fields.
var ErrSuperseded = errors.New("another process is building the index with other fields, and feeds it from now on; restart this one with the new file")

// Worker is one member of an index's group. The member that has partition 0 also leads: it builds,
// sweeps, repairs and compares. Two that both think they lead only repeat each other.
type Worker struct {
	*Index
	backlog  *backlog
	troubles *troubles
	// running has every goroutine, and stop ends them all.
	running sync.WaitGroup
	stop    context.CancelCauseFunc
	// rejected is on its way to the retry list.
	rejected *mailbox[rejection]
	// looked holds a token once the log has been looked at.
	looked chan struct{}
	// halted ends, with the cause, if the worker cannot go on.
	halted context.Context
	halt   context.CancelCauseFunc

	done, rowBytes atomic.Int64
	pushback       atomic.Bool
	// skipped says that notices were lost, so that only a comparison can tell what they named.
	skipped atomic.Bool

	mu   sync.Mutex
	seen observations

	sighting sighting
}

// observations is what a Worker last learned. Its maps are replaced, never changed.
type observations struct {
	log       connectors.Log
	committed connectors.Offsets
	lineup    lineup
	build     buildProgress
	limits    status.Limits

	retrying, dead int64
	// growth follows dead, and newlyDead is its last answer.
	growth    status.Growth
	newlyDead int64
	scaling   scaling
}

// NewWorker returns a Worker, which can run once.
func (x *Index) NewWorker() *Worker {
	w := &Worker{Index: x, backlog: newBacklog(), troubles: newTroubles(x.Log), rejected: newMailbox[rejection](), seen: observations{limits: x.Limits}}
	w.looked = make(chan struct{}, 1)
	w.halted, w.halt = context.WithCancelCause(context.Background())
	return w
}

func (w *Worker) observed() observations {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

func (w *Worker) observe(edit func(*observations)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.seen)
}

// Run returns nil once ctx has ended, or else why it cannot go on. It rides out every outage.
// The table must exist, and so must the ledger.
func (w *Worker) Run(outer context.Context) error {
	ctx, stop := context.WithCancelCause(outer)
	w.stop = stop
	w.running.Go(func() { w.scale(ctx) })
	w.running.Go(func() { w.listRejections(ctx) })
	for job, watch := range map[string]func(context.Context) error{
		readingLag:             w.watchLog,
		"looking at the index": (&generationWatch{Worker: w}).watch,
		"reading the ledger":   w.watchLedger,
		"counting failed keys": w.watchLists,
	} {
		w.running.Go(func() { w.repeat(ctx, job, watchInterval, watch) })
	}
	w.running.Go(func() { w.lead(ctx) })
	w.running.Go(func() {
		if w.awaitTopic(ctx) == nil {
			stop(w.Queue.Consume(ctx, member{w.backlog, w}))
		}
	})
	<-ctx.Done()
	w.running.Wait()
	if outer.Err() != nil {
		return nil
	}
	w.halt(context.Cause(ctx))
	return context.Cause(ctx)
}

// Wait is Index.Wait, but returns the cause if the worker cannot go on.
func (w *Worker) Wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.halted, cancel)()
	err := w.Index.Wait(ctx)
	return cmp.Or(context.Cause(w.halted), err)
}

// soon is the time between looks at the worker's own observations.
const soon = 20 * time.Millisecond

func (w *Worker) awaitTopic(ctx context.Context) (err error) {
	for err == nil && w.observed().log.ID == "" {
		err = sleep(ctx, soon)
	}
	return err
}

// errNotYet is what a job returns when another's work must come first.
var errNotYet = errors.New("not yet")

// repeat runs a job until ctx ends. After an error it tries again sooner or later than usual, as back-off has it.
func (w *Worker) repeat(ctx context.Context, job string, interval time.Duration, run func(context.Context) error) {
	defer w.troubles.set(job, nil)
	for pauses := newPauses(); ; {
		pause, err := interval, run(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errNotYet):
			pause, err = soon, nil
		case err != nil:
			pause = pauses.NextBackOff()
		default:
			pauses.Reset()
		}
		if w.troubles.set(job, err); sleep(ctx, pause) != nil {
			return
		}
	}
}

type member struct {
	*backlog
	worker *Worker
}

func (m member) Trouble(err error) { m.worker.troubles.set("reading the topic", err) }

func (m member) Skipped() {
	m.worker.Log.Warn("the topic dropped keys before they were read, so the whole table will be compared")
	m.worker.skipped.Store(true)
}

func (w *Worker) watchLog(ctx context.Context) error {
	log, err := w.Queue.Describe(ctx)
	if err != nil {
		if err := w.Queue.Create(ctx); err != nil {
			return err
		}
		if log, err = w.Queue.Describe(ctx); err != nil {
			return err
		}
	}
	committed, err := w.Queue.Committed(ctx)
	if err == nil {
		w.observe(func(o *observations) { o.log, o.committed = log, committed })
		select {
		case w.looked <- struct{}{}:
		default:
		}
	}
	return err
}

func (w *Worker) watchLedger(ctx context.Context) error {
	if w.skipped.Swap(false) {
		if err := w.requestComparison(ctx); err != nil {
			w.skipped.Store(true)
			return err
		}
	}
	limits, err := w.currentLimits(ctx)
	if err != nil {
		return err
	}
	build, err := load[buildProgress](ctx, w.ledger, buildRecord)
	if err == nil {
		w.observe(func(o *observations) { o.limits, o.build = limits, build })
	}
	return err
}

func (w *Worker) watchLists(ctx context.Context) error {
	retrying, dead, err := w.Failures.Count(ctx)
	if w.Failures.Lost() {
		w.Log.Warn("Redis has lost keys of the retry list or the dead list, so the whole table will be compared")
		w.skipped.Store(true)
	}
	if err == nil {
		w.observe(func(o *observations) {
			o.retrying, o.dead, o.newlyDead = retrying, dead, o.growth.See(time.Now(), dead)
		})
	}
	return err
}

// generationWatch sees to it that there is a generation with the worker's fields. Between files
// that disagree, the one that was started last wins.
type generationWatch struct {
	*Worker
	// earlier has the IDs of the generations that were there at the start.
	earlier map[string]bool
}

func (g *generationWatch) watch(ctx context.Context) error {
	log := g.observed().log
	if log.ID == "" {
		return errNotYet
	}
	l, err := g.lineup(ctx, log)
	if err != nil {
		return err
	}
	if g.earlier == nil {
		g.earlier = map[string]bool{}
		for _, generation := range l.all {
			g.earlier[generation.ID] = true
		}
	}
	if len(l.all) > 0 {
		if newest := l.all[len(l.all)-1]; newest.Definition != g.definition && !g.earlier[newest.ID] {
			g.stop(ErrSuperseded)
			return nil
		}
	}
	if g.observe(func(o *observations) { o.lineup = l }); l.wanted != nil {
		return nil
	}
	switch err := g.createGeneration(ctx); {
	case errors.As(err, new(*connectors.SetupError)):
		g.stop(fmt.Errorf("the index cannot be created: %w", err))
		return nil
	case err != nil:
		return err
	}
	return errNotYet
}
