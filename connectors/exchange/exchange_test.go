//go:build servers

package exchange

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/journal"
	"millrace/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type bag map[string]int64

// pipe is one exchange, and a consumer of it that keeps its table as a task does.
type pipe struct {
	*testing.T
	broker *testenv.Kafka
	config journal.Config

	mu sync.Mutex
	// stored and at are as of the last position. open has the changes since, or while copying the fresh copy.
	stored, open bag
	at           connectors.Position
	copying      bool
	source       *Source
	stop         func()
}

func newPipe(t *testing.T) *pipe {
	t.Parallel()
	p := &pipe{T: t, broker: testenv.SharedKafka(t), stored: bag{}, open: bag{}, copying: true}
	p.config = journal.Config{Cluster: kafka.Config{Brokers: []string{p.broker.Addr}}, Topic: rand.Text(), Partition: 1, Partitions: 2}
	return p
}

func (p *pipe) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pipe) journal() *journal.Journal {
	log, err := journal.Open(p.config)
	p.must(err)
	return log
}

func epoch(n uint64) connectors.Cursor {
	if n == 0 {
		return connectors.Cursor{}
	}
	return connectors.Cursor{History: "h", Epoch: n}
}

func (p *pipe) awaitClaim(sink *Sink, fence connectors.Fence, want uint64) {
	p.Helper()
	testenv.Eventually(p, "the cursor", func() bool {
		cursor, err := sink.Claim(p.Context(), fence)
		if !connectors.IsRetry(err) {
			p.must(err)
		}
		return err == nil && cursor.Same(epoch(want))
	})
}

func (p *pipe) sender(fence connectors.Fence, want uint64) *Sink {
	p.Helper()
	sink := NewSink(p.journal())
	p.Cleanup(func() { p.must(sink.Close()) })
	p.awaitClaim(sink, fence, want)
	return sink
}

// send calls between once the rows are out, and before the commit.
func (p *pipe) send(sink *Sink, from, to uint64, rows bag, between func() error) error {
	return sink.Apply(p.Context(), func(yield func(connectors.Chunk, error) bool) {
		for packed, weight := range rows {
			if !yield(connectors.Chunk{{Key: []byte(packed), Weight: weight}}, nil) {
				return
			}
		}
		if between != nil {
			yield(nil, between())
		}
	}, epoch(from), epoch(to))
}

func (p *pipe) take(batch *connectors.Batch) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(batch.Clear) > 0 {
		p.open, p.copying = bag{}, true
	}
	for change := range batch.Changes.All() {
		p.open[string(change.Row)] += change.Weight
	}
	if batch.Position == "" {
		return nil
	}
	if p.at = batch.Position; !batch.Mode.Live() {
		return nil
	}
	if p.copying {
		p.stored, p.copying = bag{}, false
	}
	for packed, weight := range p.open {
		if p.stored[packed] += weight; p.stored[packed] == 0 {
			delete(p.stored, packed)
		}
	}
	clear(p.open)
	return nil
}

func (p *pipe) receive() {
	ctx, cancel := context.WithCancel(p.Context())
	source, request, done := NewSource(p.journal()), connectors.ReadRequest{From: p.at, Emit: p.take, Trouble: func(error) {}}, make(chan error, 1)
	go func() { done <- source.Read(ctx, request) }()
	p.source, p.stop = source, sync.OnceFunc(func() {
		if cancel(); !errors.Is(<-done, context.Canceled) {
			p.Error("Read had ended")
		}
		p.must(source.Close())
	})
	p.Cleanup(p.stop)
}

func (p *pipe) want(rows bag) {
	p.Helper()
	head, err := p.source.Head(p.Context())
	p.must(err)
	testenv.Eventually(p, "the receiver", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.source.Reached(p.at, head)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if !maps.Equal(rows, p.stored) {
		p.Fatalf("the table has %.200v, want %.200v", p.stored, rows)
	}
}

var huge = strings.Repeat(rand.Text(), 200_000)

func TestWritesArriveWholeAndOnceThroughATakeOver(t *testing.T) {
	p := newPipe(t)
	p.receive()
	first := p.sender(1, 0)
	p.must(p.send(first, 0, 1, bag{"a": 2, huge: 1}, nil))
	p.must(p.send(first, 1, 2, bag{"a": -1, "b": 1}, nil))
	p.want(bag{"a": 1, "b": 1, huge: 1})

	var second *Sink
	err := p.send(first, 2, 3, bag{huge + "lost": 2}, func() error {
		second = p.sender(2, 2)
		return nil
	})
	if _, again := first.Claim(t.Context(), 1); err == nil || !errors.As(again, new(*connectors.FencedError)) {
		t.Fatalf("the replaced writer got %v, and then %v", err, again)
	}
	p.stop()
	p.must(p.send(second, 2, 3, bag{huge: -1}, nil))
	p.receive()
	p.want(bag{"a": 1, "b": 1})

	t.Log("a resync replaces the rows")
	p.must(p.send(second, 3, 0, nil, nil))
	p.must(p.send(second, 0, 9, bag{"b": 1, "c": 1}, nil))
	p.want(bag{"b": 1, "c": 1})
}

func TestAReceiverThatLacksTheStartHasItSentAgain(t *testing.T) {
	p := newPipe(t)
	sink := p.sender(1, 0)
	p.must(p.send(sink, 0, 1, bag{"a": 1}, nil))
	p.receive()
	p.want(bag{"a": 1})
	p.stop()
	p.must(p.send(sink, 1, 2, bag{"b": 1}, nil))
	var all kadm.Offsets
	all.AddOffset(p.config.Topic, 1, -1, -1)
	_, err := p.broker.Admin.DeleteRecords(t.Context(), all)
	p.must(err)

	p.receive()
	testenv.Eventually(t, "the topic to go", func() bool {
		extent, err := sink.journal.Extent(t.Context())
		return err == nil && extent.ID == ""
	})
	p.awaitClaim(sink, 1, 0)
	p.must(p.send(sink, 0, 2, bag{"a": 1, "b": 1}, nil))
	p.want(bag{"a": 1, "b": 1})
}
