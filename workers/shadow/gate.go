package shadow

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"millrace/connectors"
)

// gate is a source that is read only as far as it is told to be. Between orders it holds no connection for its log.
type gate struct {
	connectors.Source
	// log is the same for gates whose positions mean the same.
	log    string
	stream bool
	// An order is a position to read up to, or the empty one for the end of the copy. arrivals answers each.
	orders   chan connectors.Position
	arrivals chan struct{}

	// at and partial are set before an arrival.
	at      connectors.Position
	partial bool

	// aimed is closed once there is a target.
	aimed  chan struct{}
	mu     sync.Mutex
	target connectors.Position
}

func newGate(source connectors.Source, log string, stream bool) *gate {
	return &gate{Source: source, log: log, stream: stream, orders: make(chan connectors.Position, 1), arrivals: make(chan struct{}, 1), aimed: make(chan struct{})}
}

// forTask keeps a topic one.
func (g *gate) forTask() connectors.Source {
	if topic, ok := g.Source.(connectors.Topic); ok {
		return topicGate{g, topic}
	}
	return g
}

type topicGate struct {
	*gate
	topic connectors.Topic
}

func (g topicGate) Decode(ctx context.Context, read connectors.TableRead, record connectors.Rejected, watermark time.Time) (connectors.Changes, error) {
	return g.topic.Decode(ctx, read, record, watermark)
}

func (g topicGate) Retains(ctx context.Context, from connectors.Position) (bool, error) {
	return g.topic.Retains(ctx, from)
}

func (g *gate) aim(target connectors.Position) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.target == "" {
		close(g.aimed)
	}
	g.target = target
}

// Head gives the target, since the task is to know of nothing beyond it.
func (g *gate) Head(ctx context.Context) (connectors.Position, error) {
	select {
	case <-g.aimed:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.target, nil
}

// Read implements connectors.Source.
func (g *gate) Read(ctx context.Context, request connectors.ReadRequest) error {
	notes := connectors.Notes{}
	for maps.Copy(notes, request.Notes); ; g.arrivals <- struct{}{} {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case target := <-g.orders:
			if g.at != "" && g.Reached(g.at, target) {
				continue
			}
			if err := g.readUpTo(ctx, request, notes, target); err != nil {
				return err
			}
			request.From, request.Stale = g.at, nil
		}
	}
}

var errArrived = errors.New("the source has been read far enough")

func (g *gate) readUpTo(ctx context.Context, request connectors.ReadRequest, notes connectors.Notes, target connectors.Position) error {
	emit, arrived := request.Emit, false
	if request.Notes = maps.Clone(notes); target != "" {
		request.Stops = append(slices.Clip(request.Stops), target)
	}
	request.Emit = func(batch *connectors.Batch) error {
		if arrived {
			return errArrived
		}
		for name, note := range batch.Notes {
			if notes[name] = note; note == nil {
				delete(notes, name)
			}
		}
		at, live := batch.Position, batch.Mode.Live()
		g.partial = g.partial || batch.Partial
		if err := emit(batch); err != nil || at == "" || !live || target != "" && !g.Reached(at, target) {
			return err
		}
		g.at, arrived = at, true
		return errArrived
	}
	if err := g.Source.Read(ctx, request); !arrived {
		return err
	}
	// The source has no later chance to say that its trouble is over.
	request.Trouble(nil)
	return nil
}
