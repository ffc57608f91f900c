package app

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"millrace/connectors"
)

// stalledSink stands at epoch 1 until it wakes, and then gains one each second.
type stalledSink struct {
	connectors.Sink
	wakes time.Time
}

func (stalledSink) Traits() connectors.Traits { return connectors.Traits{} }

func (s stalledSink) Cursor(context.Context) (connectors.Cursor, error) {
	return connectors.Cursor{History: "h", Epoch: 1 + uint64(max(0, time.Since(s.wakes)/time.Second))}, nil
}

func TestAWriterThatStalledIsWaitedForOnceItMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stall, wanted = 5 * time.Second, 10
		sink := stalledSink{wakes: time.Now().Add(stall)}
		watch := &cursorWatch{sink: sink, truth: witness{target: func(context.Context) (func(connectors.Cursor) bool, error) {
			return func(c connectors.Cursor) bool { return c.Epoch >= wanted }, nil
		}}}
		wait := func() (time.Duration, uint64) {
			began := time.Now()
			if err := watch.catchUp(t.Context()); err != nil {
				t.Fatal(err)
			}
			cursor, _ := sink.Cursor(t.Context())
			return time.Since(began), cursor.Epoch
		}
		if took, epoch := wait(); took < cursorGrace || epoch != 1 {
			t.Errorf("the first wait ended after %s at epoch %d, want the grace and epoch 1", took, epoch)
		}
		if took, _ := wait(); took != 0 {
			t.Errorf("a cursor known to rest was waited for again, for %s", took)
		}
		time.Sleep(stall)
		if _, epoch := wait(); epoch != wanted {
			t.Errorf("the wait for a moving cursor ended at epoch %d, want %d", epoch, wanted)
		}
	})
}
