package iceberg

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"millrace/client"
	"millrace/connectors"
)

var _ connectors.Erasable = (*Sink)(nil)

// Place implements connectors.Erasable.
func (s *Sink) Place() string { return "the Iceberg table " + s.config.Table + " with its snapshots" }

// Erase implements connectors.Erasable. The catalog lets go first, so no reader meets a table without its files.
func (s *Sink) Erase(ctx context.Context) error {
	s.stopUpkeep()
	current, err := s.load(ctx)
	switch {
	case err != nil || current == nil:
		return s.classify(err)
	case current.checkpoint == nil:
		return connectors.NotOwned(s.Place(), "")
	case current.checkpoint.Owner != s.layout.Owner:
		return connectors.NotOwned(s.Place(), current.checkpoint.Owner)
	}
	sweeper := &sweeper{storage: s.catalog.storage}
	files, err := sweeper.reach(ctx, current, map[holdings][]string{})
	if err != nil {
		return s.classify(err)
	}
	strays, err := sweeper.listOvertaken(ctx, current.metadata)
	if err == nil {
		err = s.dropAlone(ctx, current, files)
	}
	if err != nil || !current.metadata.Properties().GetBool("gc.enabled", true) {
		return s.classify(err)
	}
	if err := sweeper.removeUnneeded(ctx, current, append(files, strays...), nil); err != nil {
		return s.classify(err)
	}
	if folder, isLocal := localPath(current.metadata.Location()); isLocal {
		removeIfEmpty(folder)
	}
	return nil
}

// dropAlone drops the table, given the files that it uses.
func (s *Sink) dropAlone(ctx context.Context, v *version, files []string) (err error) {
	var sorted purge
	if folder, isPlain := plainLocation(v.metadata.Location()); isPlain && s.catalog.mayDeleteFolders() {
		used := make(map[string]bool, len(files))
		for _, location := range files {
			used[path.Base(location)] = true
		}
		if sorted, err = s.catalog.storage.sortOut(ctx, client.Storage{ID: v.metadata.TableUUID().String(), Path: folder}, used); err != nil {
			return err
		}
	}
	return s.catalog.dropSparing(ctx, v.location, sorted.Left)
}

// removeIfEmpty removes a folder that holds no file, at any depth.
func removeIfEmpty(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() {
			removeIfEmpty(filepath.Join(folder, entry.Name()))
		}
	}
	_ = os.Remove(folder) // It fails if anything is left.
}
