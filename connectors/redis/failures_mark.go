package redis

import (
	"strconv"
	"sync"
)

// mark shows how much a server has of an index's lists. It is a stored format: a hash beside them,
// whose birth is drawn by the first Add, and whose serial counts each. The zero mark is none.
type mark struct {
	birth  string
	serial int64
}

func parseMark(birth, serial string) mark {
	number, _ := strconv.ParseInt(serial, 10, 64) // One that is missing counts as 0.
	return mark{birth, number}
}

// markWatch notices a mark that has gone back.
type markWatch struct {
	mu   sync.Mutex
	seen mark
	lost bool
}

// expect returns a function for the mark that a call then finds. Calls overlap, so each is held
// only to what was known when it began.
func (w *markWatch) expect() func(found, left mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := w.seen
	return func(found, left mark) {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case known != mark{} && (found.birth != known.birth || found.serial < known.serial):
			w.seen, w.lost = left, true
		case w.seen == mark{} || left.birth == w.seen.birth && left.serial > w.seen.serial:
			w.seen = left
		}
	}
}

// Lost implements connectors.Failures.
func (f *Failures) Lost() (lost bool) {
	w := &f.marks
	w.mu.Lock()
	defer w.mu.Unlock()
	lost, w.lost = w.lost, false
	return lost
}
