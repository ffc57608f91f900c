package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"millrace/connectors"
)

var _ connectors.Erasable = (*Sink)(nil)

// Place implements connectors.Erasable.
func (s *Sink) Place() string { return "the Iceberg table " + s.config.Table + " with its snapshots" }

// Erase implements connectors.Erasable. The catalog lets go first, so no reader meets a table without its files.
func (s *Sink) Erase(ctx context.Context) error {
	current, err := s.load(ctx)
	switch {
	case err != nil || current == nil:
		return s.classify(err)
	case current.checkpoint == nil:
		return connectors.NotOwned(s.Place(), "")
	case current.checkpoint.Owner != s.layout.Owner:
		return connectors.NotOwned(s.Place(), current.checkpoint.Owner)
	}
	files, err := new(sweeper).reach(current, map[holdings][]string{})
	if err != nil {
		return s.classify(err)
	}
	strays, err := listOvertaken(current.metadata)
	if err == nil {
		err = s.catalog.drop(ctx, current.location)
	}
	if err != nil || !current.metadata.Properties().GetBool("gc.enabled", true) {
		return s.classify(err)
	}
	folder, _ := localPath(current.metadata.Location())
	for _, location := range append(files, strays...) {
		// Files that someone added from elsewhere are not ours to remove.
		if file, ok := localPath(location); ok && strings.HasPrefix(file, folder+"/") {
			if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			removeEmptyFolders(filepath.Dir(file), folder)
		}
	}
	return nil
}

// removeEmptyFolders goes up from one, as far as top.
func removeEmptyFolders(folder, top string) {
	for strings.HasPrefix(folder, top) && os.Remove(folder) == nil {
		folder = filepath.Dir(folder)
	}
}

// drop takes the table out of the catalog, if its metadata is still at location.
func (c *catalog) drop(ctx context.Context, location string) error {
	return c.use("rw", func(db *sql.DB) error {
		result, err := db.ExecContext(ctx, "DELETE FROM iceberg_tables"+whereTable+" AND metadata_location = ?", append(c.identity(), location)...)
		if err != nil {
			return err
		}
		dropped, err := result.RowsAffected()
		if err == nil && dropped == 0 {
			return errConflict
		}
		return err
	})
}
