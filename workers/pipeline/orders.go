package pipeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"millrace/internal/status"
)

const (
	ordersFile    = "orders.json"
	ordersVersion = 1
)

// orders is what must outlast a restart and is no part of any epoch. It is a stored format. It lies
// beside the checkpoint and not in it, so that a pause need not wait for a source's transaction to end.
type orders struct {
	Version int   `json:"version"`
	Paused  rules `json:"paused,omitempty"`
	Removed rules `json:"removed,omitempty"`
	// Verified has the sinks that are verified on a schedule.
	Verified map[string]status.Verification `json:"verified,omitempty"`
}

// orderBook is a task's orders as they are stored. Its lock is taken before the shared one.
type orderBook struct {
	sync.Mutex
	orders
}

// Covers reports whether a target names a sink. An empty one covers all, and a glob's name the sink of each of its tables.
func Covers(target, sink string) bool {
	return target == "" || target == sink || strings.HasPrefix(sink, target+".")
}

// rules says since when something holds for each target, and so for sinks that come later too. The
// narrowest target counts, and a zero time makes it an exception.
type rules map[string]time.Time

func (r rules) since(sink string) (since time.Time) {
	narrowest := -1
	for target, at := range r {
		if Covers(target, sink) && len(target) > narrowest {
			narrowest, since = len(target), at
		}
	}
	return since
}

// set makes it hold for all that the target covers, or with a zero time for none.
func (r rules) set(target string, since time.Time) {
	if earlier := r[target]; !since.IsZero() && !earlier.IsZero() {
		since = earlier
	}
	maps.DeleteFunc(r, func(other string, _ time.Time) bool { return Covers(target, other) })
	if !since.IsZero() || !r.since(target).IsZero() {
		r[target] = since
	}
}

func (o orders) clone() orders {
	next := orders{ordersVersion, rules{}, rules{}, map[string]status.Verification{}}
	maps.Copy(next.Paused, o.Paused)
	maps.Copy(next.Removed, o.Removed)
	maps.Copy(next.Verified, o.Verified)
	return next
}

// loadOrders forgets those for sinks that are gone, so that a later one of the same name starts afresh.
func (t *Task) loadOrders() error {
	path := filepath.Join(t.config.Dir, ordersFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	switch err := json.Unmarshal(text, &t.book.orders); {
	case t.book.Version > ordersVersion:
		return fmt.Errorf("%s has format %d and this millrace reads format %d; use the release that wrote it, or a later one", ordersFile, t.book.Version, ordersVersion)
	case err != nil || t.book.Version < 1:
		return fmt.Errorf("%s is damaged; remove it, which resumes every paused or removed sink", ordersFile)
	}
	return t.order(func(o orders) {
		gone := func(target string, _ time.Time) bool { return target != "" && len(t.covered(target)) == 0 }
		maps.DeleteFunc(o.Paused, gone)
		maps.DeleteFunc(o.Removed, gone)
		maps.DeleteFunc(o.Verified, func(sink string, _ status.Verification) bool { return gone(sink, time.Time{}) })
	})
}

// order stores a change, and then tells the sinks.
func (t *Task) order(change func(orders)) error {
	t.book.Lock()
	defer t.book.Unlock()
	next := t.book.clone()
	change(next)
	if !maps.Equal(next.Paused, t.book.Paused) || !maps.Equal(next.Removed, t.book.Removed) || !maps.Equal(next.Verified, t.book.Verified) {
		text, err := json.Marshal(next)
		if err == nil {
			err = renameio.WriteFile(filepath.Join(t.config.Dir, ordersFile), text, 0o600, renameio.WithTempDir(t.config.Dir))
		}
		if t.edits.Add(1); err != nil {
			return fmt.Errorf("nothing was changed, since it could not be stored: %w", err)
		}
	}
	t.book.orders = next
	t.shared.update(func() {
		for _, box := range t.covered("") {
			l := &box.levers
			l.pausedSince, l.removed, l.verified = next.Paused.since(box.Name), !next.Removed.since(box.Name).IsZero(), next.Verified[box.Name]
			if l.halted() && l.interrupt != nil {
				l.interrupted = true
				l.interrupt()
			}
		}
	})
	return nil
}
