package pipeline

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"millrace/connectors"
)

// Snapshot makes a new folder beside the task's from which another task can go on. It holds nothing up, and may be
// called at any time before Close.
func (t *Task) Snapshot(dir string) error {
	if err := t.store.Snapshot(dir); err != nil {
		return err
	}
	// The file is only ever replaced.
	if err := os.Link(filepath.Join(t.config.Dir, ordersFile), filepath.Join(dir, ordersFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Progress returns two counts that tell whether a Snapshot would be other than the last: of all commits, and of those
// that changed more than a position.
func (t *Task) Progress() (commits, edits uint64) { return t.commits.Load(), t.edits.Load() }

// Origins returns where the reading of each topic began.
func (t *Task) Origins() map[string]connectors.Position {
	origins := map[string]connectors.Position{}
	t.shared.look(func() {
		for _, f := range t.feeds {
			if f.published.Origin != "" {
				origins[f.name] = f.published.Origin
			}
		}
	})
	return origins
}
