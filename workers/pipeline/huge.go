package pipeline

import "context"

// hugeRow is the size from which a row's copies, about seven at each step of its way, weigh on the memory budget.
const hugeRow = 8 << 20

// hugeTurn is full while some goroutine of the process is handling huge rows.
var hugeTurn = make(chan struct{}, 1)

// takeTurn waits until no other is handling huge rows, if there are any. Its holder must not wait for the state's goroutine.
func takeTurn(ctx context.Context, huge bool) (release func(), err error) {
	if !huge {
		return func() {}, nil
	}
	return func() { <-hugeTurn }, send(ctx, hugeTurn, struct{}{})
}

func (o *outbox) noteHuge(epoch uint64, page []byte) {
	if len(page) > hugeRow {
		o.hugeUntil.Store(epoch)
	}
}
