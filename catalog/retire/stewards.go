package retire

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/catalog/access"
	"millrace/catalog/usage"
	"millrace/client"
)

const (
	inspectTimeout = time.Minute
	inspectors     = 8
)

// stewards opens each connection once, for one piece of work.
type stewards struct {
	*Service
	mu     sync.Mutex
	opened map[string]Steward
}

func (s *Service) stewards() *stewards { return &stewards{Service: s, opened: map[string]Steward{}} }

func (w *stewards) close() {
	for _, steward := range w.opened {
		_ = steward.Close() // It has nothing to flush.
	}
}

func (w *stewards) of(ctx context.Context, name string) (Steward, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.opened[name] == nil {
		connection, err := w.Discovery.Connection(ctx, access.Root, name)
		var steward Steward
		if err == nil {
			steward, err = w.Servers.Steward(connection)
		}
		if err != nil {
			return nil, err
		}
		w.opened[name] = steward
	}
	return w.opened[name], nil
}

// inspection is what a server has said of a dataset. Without an error, a nil Storage is one that is not there.
type inspection struct {
	*client.Storage
	err error
}

// inspect asks about each item, in the same order.
func (w *stewards) inspect(ctx context.Context, items []item) []inspection {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	found := make([]inspection, len(items))
	var asking errgroup.Group
	asking.SetLimit(inspectors)
	for i, it := range items {
		asking.Go(func() error {
			steward, err := w.of(ctx, it.Shape.Connection)
			if err == nil {
				found[i].Storage, err = steward.Inspect(ctx, it.Shape)
			}
			if err != nil {
				found[i] = inspection{err: fmt.Errorf("the connection %s cannot be asked: %w", it.Shape.Connection, err)}
			}
			return nil
		})
	}
	_ = asking.Wait() // None returns an error.
	return found
}

// Inspect asks a dataset's server, for an actor who may read that.
func (s *Service) Inspect(ctx context.Context, actor access.Actor, shape client.Shape) (*client.Storage, error) {
	if err := actor.NeedsGrant(s.DB.Read(ctx), shape.Connection, client.Read); err != nil {
		return nil, err
	}
	stewards := s.stewards()
	defer stewards.close()
	found := stewards.inspect(ctx, []item{{Shape: shape}})[0]
	return found.Storage, found.err
}

// whyItStays returns "" if millrace may delete what is there.
func whyItStays(found *client.Storage, survey *usage.Survey, id int64) string {
	switch {
	case found == nil:
		return ""
	case found.Kept != "":
		return found.Kept
	case found.Writer == "":
		return "nothing shows that millrace wrote it"
	}
	if f := survey.Of(id); f != nil {
		for _, twin := range f.Twins {
			if other := survey.Of(twin.ID); twin.Same || survey.Keeper(f) == twin.Name || !other.Storage.Loose && found.ID != "" && other.Storage.ID == found.ID {
				return "its data may also be that of " + twin.Name
			}
		}
	}
	return ""
}
