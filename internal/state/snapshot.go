package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
)

// Snapshot makes a new folder on the same disk that opens as this one would after a crash. Most of its files are links
// to ones that never change. It may be called from any goroutine.
func (s *Store) Snapshot(dir string) error {
	// A file is made or kept before Pebble names it, and removed after. Neither goes on without these locks.
	s.runs.mu.Lock()
	defer s.runs.mu.Unlock()
	s.large.mu.Lock()
	defer s.large.mu.Unlock()
	if err := s.db.Checkpoint(dir, pebble.WithFlushedWAL()); err != nil {
		return err
	}
	var paths []string
	for key := range s.large.sizes {
		paths = append(paths, s.large.path([]byte(key)))
	}
	for id, r := range s.runs.open {
		if r.kept {
			paths = append(paths, s.runs.path(id))
		}
	}
	for _, path := range paths {
		folder := filepath.Join(dir, filepath.Base(filepath.Dir(path)))
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		if err := os.Link(path, filepath.Join(folder, filepath.Base(path))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
