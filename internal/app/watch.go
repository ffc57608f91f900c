package app

import (
	"context"
	"time"

	"millrace/connectors"
)

// cursorWatch waits on a sink whose writer, if it has one, cannot be asked.
type cursorWatch struct {
	sink  connectors.Sink
	truth witness
	// last has stood since movedAt. They outlast a wait, so that a sink with no writer is waited for only once.
	last    connectors.Cursor
	movedAt time.Time
}

const (
	cursorPoll  = 100 * time.Millisecond
	cursorGrace = 2 * time.Second
)

// catchUp also returns when the cursor stands still, since changes that leave a view alone do not move it.
func (w *cursorWatch) catchUp(ctx context.Context) error {
	reached, err := w.truth.target(ctx)
	if err != nil {
		return err
	}
	for {
		cursor, err := w.sink.Cursor(ctx)
		if err != nil || cursor.History == "" || reached(cursor) {
			return err
		}
		if !cursor.Same(w.last) {
			w.last, w.movedAt = cursor, time.Now()
		}
		if time.Since(w.movedAt) > w.sink.Traits().Interval+cursorGrace {
			return nil
		}
		select {
		case <-time.After(cursorPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
