package engine

import "millrace/internal/state"

// Effort is some of the work that joins have done for the changes of one table or derived relation.
type Effort struct {
	Input string
	// Changes and Rows, the stored rows that were visited for them, count from the last Effort.
	Changes, Rows int64
	// Hottest is the most rows for the changes of one key.
	Hottest int64
}

// effortRows is how many rows are visited between reports, so that a long Step is seen to move.
const effortRows = 1024

// tally counts visits, and hands them to the engine's Observe.
type tally struct {
	Effort
	// keyRows counts those for the key now being joined.
	keyRows int64
	engine  *Engine
}

func (t *tally) visit() {
	if t.Rows, t.keyRows = t.Rows+1, t.keyRows+1; t.Rows == effortRows {
		t.report()
	}
}

func (t *tally) nextKey() { t.Hottest, t.keyRows = max(t.Hottest, t.keyRows), 0 }

func (t *tally) report() {
	if t.Hottest = max(t.Hottest, t.keyRows); t.Rows > 0 && t.engine.Observe != nil {
		t.engine.Observe(t.Effort)
	}
	t.Changes, t.Rows = 0, 0
}

// follow sends changes along routes, and reports what that took.
func (t *tally) follow(input string, routes []*route, changes *state.Delta) error {
	t.Effort, t.keyRows = Effort{Input: input, Changes: int64(changes.Len())}, 0
	for _, r := range routes {
		if err := r.run(changes); err != nil {
			return err
		}
	}
	t.report()
	return nil
}

// countWith has a route's visits counted.
func (r *route) countWith(t *tally) *route {
	r.tally = t
	for _, p := range r.probes {
		p.tally = t
	}
	return r
}

// checkWith has a route call check, unless that is nil, for each row that it looks at.
func (r *route) checkWith(check func() error) *route {
	for i := 0; check != nil && i < len(r.probes); i++ {
		on := r.probes[i].on
		r.probes[i].on = func(slots [][]byte) (bool, error) {
			if err := check(); err != nil {
				return false, err
			}
			return on(slots)
		}
	}
	return r
}
