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
	// A file is made before its key and removed after it. Neither goes on without this lock.
	s.large.mu.Lock()
	defer s.large.mu.Unlock()
	if err := s.db.Checkpoint(dir, pebble.WithFlushedWAL()); err != nil {
		return err
	}
	large := filepath.Join(dir, filepath.Base(s.large.dir))
	if err := os.Mkdir(large, 0o700); err != nil {
		return err
	}
	for key := range s.large.sizes {
		path := s.large.path([]byte(key))
		if err := os.Link(path, filepath.Join(large, filepath.Base(path))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
