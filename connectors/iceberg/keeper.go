package iceberg

import (
	"context"
	"errors"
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

	asked   bool
	askedAt time.Time
	// done and cancel are nil while it is not running.
	done   chan struct{}
	cancel context.CancelFunc
}

// wakeKeeper needs the turn.
func (s *Sink) wakeKeeper() {
	k := &s.keeper
	if k.asked, k.askedAt = true, s.now(); k.done != nil {
		return
	}
	var ctx context.Context
	ctx, k.cancel = context.WithCancel(context.Background())
	k.done = make(chan struct{})
	go func() {
		for s.keepUp(ctx) {
		}
	}()
}

// keepUp does one round, if it has been asked for one. Each commit asks, a merge's own too.
func (s *Sink) keepUp(ctx context.Context) bool {
	k := &s.keeper
	s.turn.Lock()
	if !k.asked || ctx.Err() != nil {
		k.cancel()
		close(k.done)
		k.done, k.cancel = nil, nil
		s.turn.Unlock()
		return false
	}
	k.asked = false
	// Both see the same version, so the sweep spares the merge's inputs.
	left := s.sweeper.take()
	next, err := s.planMerge(ctx)
	s.turn.Unlock()

	if sweepErr := s.sweeper.sweep(ctx, left); ctx.Err() == nil {
		s.noteUpkeep("removing old files", sweepErr)
	}
	if next != nil {
		err = next.run(ctx)
	}
	if ctx.Err() == nil && !errors.Is(err, errOvertaken) && !errors.Is(err, errConflict) {
		s.noteUpkeep("compaction", err)
	}
	return true
}

// Settle returns once upkeep has nothing left to do.
func (s *Sink) Settle(ctx context.Context) error {
	s.turn.Lock()
	done := s.keeper.done
	s.turn.Unlock()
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
	s.turn.Lock()
	done, cancel := s.keeper.done, s.keeper.cancel
	s.turn.Unlock()
	if done != nil {
		defer time.AfterFunc(closePatience, cancel).Stop()
		<-done
	}
}
