package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"millrace/connectors"
)

const (
	heartbeat = time.Second
	// staleAfter is how long a leader's word that it has no more is good for.
	staleAfter = 5 * time.Second
)

// reader is one call of Read. Its helpers only talk to brokers; all else happens on one goroutine.
type reader struct {
	*Source
	request      connectors.ReadRequest
	decoder      *decoder
	decompressor kgo.Decompressor
	stops        []position

	helpers sync.WaitGroup
	brokers map[int32]*broker
	replies chan reply
	layouts chan sighting

	id         topicID
	partitions []*partition
	copyEnds   []int64
	partial    bool
	watermark  time.Time
	// arrival is the latest among the records taken.
	arrival time.Time
	through time.Time

	// Of the last batch.
	emitted   connectors.Position
	emittedAt time.Time
	caughtUp  bool
	lastBytes int

	layoutErr, registryErr, reported error
	registryRetryAt                  time.Time
}

// sighting is the outcome of describe.
type sighting struct {
	layout layout
	err    error
}

// Read emits the topic's records in the order in which they reached it.
func (s *Source) Read(ctx context.Context, request connectors.ReadRequest) error {
	if len(request.Tables) != 1 {
		return fmt.Errorf("topic %s is one table, and %d were asked of it", s.topic, len(request.Tables))
	}
	r := s.newReader(request)
	err := r.begin(ctx)
	for ; connectors.IsRetry(err); err = cmp.Or(pause(ctx, heartbeat), r.begin(ctx)) {
		r.report(err)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer r.helpers.Wait()
	defer cancel()
	r.helpers.Go(func() { r.watchLayout(ctx) })
	if s.table.Group != "" && request.Stored != nil {
		r.helpers.Go(func() { s.publish(ctx, request.Stored) })
	}
	tick := time.NewTicker(heartbeat / 4)
	defer tick.Stop()
	return r.run(ctx, tick.C)
}

func (s *Source) newReader(request connectors.ReadRequest) *reader {
	return &reader{
		Source: s, request: request, decoder: s.newDecoder(request.Tables[0]),
		decompressor: s.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor),
		brokers:      map[int32]*broker{}, replies: make(chan reply, 1), layouts: make(chan sighting, 1),
	}
}

func (r *reader) watchLayout(ctx context.Context) {
	for pause(ctx, heartbeat) == nil {
		l, err := r.describe(ctx)
		send(ctx, r.layouts, sighting{l, err})
	}
}

func (r *reader) run(ctx context.Context, tick <-chan time.Time) error {
	// The first batch is empty, and pins the start.
	r.endCopy()
	if err := r.emit(r.newBatch()); err != nil {
		return err
	}
	for {
		r.ask(ctx)
		busy, err := r.step(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		// The step has made room, and without an open fetch only the tick would end the wait.
		r.ask(ctx)
		if err := r.listen(ctx, tick, !busy); err != nil {
			return err
		}
		r.report(r.trouble())
	}
}

// step emits a batch if there is cause to, and reports whether another may follow at once.
func (r *reader) step(ctx context.Context) (busy bool, err error) {
	r.endCopy()
	r.setLimits()
	batch := r.newBatch()
	full, failure := r.fill(ctx, batch)
	if err := r.emit(batch); err != nil {
		return false, err
	}
	return full || r.copied() || len(r.stops) > 0 && r.reached(r.stops[0]), failure
}

// listen takes in all that the helpers have to say. With wait, it first waits for something or a tick.
func (r *reader) listen(ctx context.Context, tick <-chan time.Time, wait bool) error {
	for {
		if !wait && len(r.replies)+len(r.layouts) == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		case answer := <-r.replies:
			r.receive(ctx, answer)
		case seen := <-r.layouts:
			if r.layoutErr = seen.err; seen.err == nil {
				r.layoutErr = r.adopt(seen.layout)
			}
			if r.layoutErr != nil && !connectors.IsRetry(r.layoutErr) {
				return r.layoutErr
			}
		}
		wait = false
	}
}

func (r *reader) trouble() error {
	err := cmp.Or(r.layoutErr, r.registryErr)
	for _, p := range r.partitions {
		if err == nil && connectors.IsRetry(p.err) {
			err = p.err
		}
	}
	return err
}

func (r *reader) report(err error) {
	if err != r.reported && r.request.Trouble != nil { //nolint:errorlint // Each failure is its own value, and is told once.
		r.request.Trouble(err)
	}
	r.reported = err
}

func (r *reader) reached(stop position) bool {
	return !slices.ContainsFunc(r.partitions, func(p *partition) bool { return !p.foreign && p.next.offset < stop.offset(int(p.id)) })
}

// setLimits holds the partitions to the first stop that the last batch did not reach.
func (r *reader) setLimits() {
	r.stops = slices.DeleteFunc(r.stops, r.reached)
	for i, p := range r.partitions {
		if p.limit = math.MaxInt64; len(r.stops) > 0 {
			p.limit = r.stops[0].offset(i)
		}
	}
}

// copied reports whether the next batch is the first that follows the copy.
func (r *reader) copied() bool {
	return r.copyEnds != nil && r.reached(position{next: placesAt(r.copyEnds)})
}

func (r *reader) endCopy() {
	if r.copied() {
		r.copyEnds = nil
	}
}

func (r *reader) newBatch() *connectors.Batch {
	batch := &connectors.Batch{Mode: connectors.Upsert, Partial: r.partial}
	if r.schema.Stream {
		batch.Mode = connectors.Exact
	} else if r.copyEnds != nil {
		batch.Mode = connectors.Overlay
	}
	return batch
}

// emit completes a batch and hands it over, unless it says nothing new and no heartbeat is due.
func (r *reader) emit(batch *connectors.Batch) error {
	now := time.Now()
	at := position{topic: r.id, copyEnds: r.copyEnds, partial: r.partial, next: make([]place, len(r.partitions))}
	through := now
	batch.CaughtUp = r.copyEnds == nil
	for i, p := range r.partitions {
		if at.next[i] = p.next; p.foreign {
			continue
		}
		batch.Behind += max(p.stable, p.fetched.offset) - p.next.offset
		batch.CaughtUp = batch.CaughtUp && !p.unread() && p.err == nil && now.Sub(p.drainedAt) < staleAfter
		through = earlier(through, p.through())
	}
	if r.decoder.timed() {
		r.advanceWatermark()
		at.watermark, at.seen, batch.Watermark = r.watermark, r.seenTimes(), r.watermark
	}
	r.through = later(r.through, through)
	batch.Position, batch.Through = at.encode(), r.through
	if batch.Position == r.emitted && batch.CaughtUp == r.caughtUp && now.Sub(r.emittedAt) < heartbeat {
		return nil
	}
	r.emitted, r.emittedAt, r.caughtUp = batch.Position, now, batch.CaughtUp
	return r.request.Emit(batch)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
