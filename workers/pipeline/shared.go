package pipeline

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"millrace/connectors"
	"millrace/internal/status"
)

// shared is what a task's goroutines tell each other. Its lock also guards the fields of feeds
// and outboxes that are marked as shared.
type shared struct {
	mu sync.Mutex
	// changed is closed and replaced at every update.
	changed chan struct{}

	// live says that every table is exact, so views can be computed.
	// loaded says that this has been so since the task was opened.
	live, loaded bool
	epoch        uint64
	// draining says that no more epochs will come, and ended that Run has returned.
	draining, ended bool
	failure         error
	// held has an error while reading waits for room on the disk.
	held     status.Condition
	activity activity
}

func (s *shared) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// look runs read under the lock, and returns a channel that is closed by the next update.
func (s *shared) look(read func()) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	read()
	return s.changed
}

// await returns once condition, which runs under the lock, holds or fails.
func (s *shared) await(ctx context.Context, condition func() (bool, error)) error {
	for {
		var done bool
		var err error
		changed := s.look(func() {
			if done, err = condition(); !done && err == nil && s.ended {
				err = errInterrupted
				if s.failure != nil {
					err = fmt.Errorf("the topology has stopped: %w", s.failure)
				}
			}
		})
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// fail records an error, and reports whether it is news.
func fail(c *status.Condition, state status.State, err error) bool {
	news := c.Error != err.Error()
	if c.FailingSince.IsZero() {
		c.FailingSince = time.Now()
	}
	c.State, c.Error, c.Kind = state, err.Error(), connectors.FailureOf(err)
	return news
}

func newBackOff() *backoff.ExponentialBackOff {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 100*time.Millisecond, 5*time.Second
	return pauses
}

// persist calls try until it succeeds, fails for good, or ctx ends.
func persist[T any](ctx context.Context, try func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		value, err := try()
		if err != nil && !connectors.IsRetry(err) {
			err = backoff.Permanent(err)
		}
		return value, err
	}, backoff.WithBackOff(newBackOff()), backoff.WithMaxElapsedTime(0))
}
