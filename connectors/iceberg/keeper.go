package iceberg

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// closePatience lets a merge of a full file end, so that a table which only `run --once` writes is kept up too.
	closePatience = 15 * time.Second
	// idleUpkeep is how often a table without commits is looked at for expired rows.
	idleUpkeep = time.Minute
)

// keeper is the goroutine that sweeps and merges beside the writer. It runs only while there may
// be work. Since it does one thing at a time, it never sweeps what a merge is reading or writing.
type keeper struct {
	// desk is the goroutine's own.
	desk desk
	// beforeLanding, if set, is called when a merge's files are written.
	beforeLanding func()

	mu      sync.Mutex
	asked   bool
	askedAt time.Time
	// done and cancel are nil while it is not running.
	done   chan struct{}
	cancel context.CancelFunc
}

// wakeKeeper asks for a round of upkeep, unless one was asked for within the pause.
func (s *Sink) wakeKeeper(pause time.Duration) {
	k := &s.keeper
	k.mu.Lock()
	defer k.mu.Unlock()
	if s.now().Sub(k.askedAt).Abs() < pause {
		return
	}
	if k.asked, k.askedAt = true, s.now(); k.done != nil {
		return
	}
	var ctx context.Context
	ctx, k.cancel = context.WithCancel(context.Background())
	k.done = make(chan struct{})
	go func() {
		for k.goesOn(ctx) {
			s.keepUp(ctx)
		}
	}()
}

// goesOn takes a request for a round, or else marks the goroutine as ended.
func (k *keeper) goesOn(ctx context.Context) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.asked && ctx.Err() == nil {
		k.asked = false
		return true
	}
	k.cancel()
	close(k.done)
	k.done, k.cancel = nil, nil
	return false
}

func (k *keeper) running() (done <-chan struct{}, cancel context.CancelFunc) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.done, k.cancel
}

// keepUp does one round. Each commit asks for one, a merge's own too.
func (s *Sink) keepUp(ctx context.Context) {
	if s.turn.Acquire(ctx, 1) != nil {
		return
	}
	// The sweep goes by this writer's last commit, and the merge by that or a later version.
	left := s.sweeper.take()
	next, err := s.planMerge(ctx)
	s.turn.Release(1)

	if sweepErr := s.sweeper.sweep(ctx, left); ctx.Err() == nil && left.after != nil {
		s.noteUpkeep("removing old files", sweepErr)
	}
	if next != nil {
		err = next.run(ctx)
	}
	if ctx.Err() == nil && !errors.Is(err, errOvertaken) && !errors.Is(err, errConflict) {
		s.noteUpkeep("compaction", err)
	}
}

// Settle returns once upkeep has nothing left to do.
func (s *Sink) Settle(ctx context.Context) error {
	done, _ := s.keeper.running()
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Sink) stopUpkeep() {
	if done, cancel := s.keeper.running(); done != nil {
		defer time.AfterFunc(closePatience, cancel).Stop()
		<-done
	}
}
