package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"millrace/client"
	"millrace/connectors"
)

// loosePrefix, and then a path under the warehouse, names files that no table owns.
const loosePrefix = "files:"

// maxLoose bounds those of one warehouse.
const maxLoose = 10_000

// warehouse is empty where only a REST catalog knows it.
func (c Connection) warehouse() string {
	if folder, isPlain := plainLocation(c.Warehouse); isPlain {
		return folder
	}
	return ""
}

// LooseFolder returns where the files lie, if a name is one that Unlisted gives.
func (c Connection) LooseFolder(name string) (string, bool) {
	under, isLoose := strings.CutPrefix(name, loosePrefix)
	return c.warehouse() + "/" + under, isLoose && c.warehouse() != "" && filepath.IsLocal(under)
}

// ownership says what tables have to do with a path.
type ownership int

const (
	unowned ownership = iota
	// aboveOwned is a folder on the way to an owned one.
	aboveOwned
	owned
)

// owners fails unless it knows the folders of every table.
func (w *Steward) owners(ctx context.Context) (map[string]ownership, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paths != nil {
		return w.paths, nil
	}
	names, err := w.connection.ListTables(ctx)
	if err != nil {
		return nil, err
	}
	paths := map[string]ownership{}
	for _, name := range names {
		if _, known := w.folders.Load(name.String()); !known {
			if _, err := w.Inspect(ctx, name.String()); err != nil {
				return nil, err
			}
		}
		stored, _ := w.folders.Load(name.String())
		folders, _ := stored.(map[string]bool)
		for folder := range folders {
			for paths[folder] = owned; strings.Contains(folder, "/"); {
				folder = folder[:strings.LastIndexByte(folder, '/')]
				paths[folder] = max(paths[folder], aboveOwned)
			}
		}
	}
	w.paths = paths
	return paths, nil
}

// Unlisted implements connectors.Scavenger. It names a folder as deep as a table's, or else a single file.
func (w *Steward) Unlisted(ctx context.Context) (names []string, _ error) {
	root := w.connection.warehouse()
	kind, database := w.connection.kind()
	if root == "" || kind == sqliteCatalog && (&sqliteFile{path: database}).isMissing() {
		return nil, nil
	}
	paths, err := w.owners(ctx)
	if err != nil || paths[root] == owned {
		return nil, err
	}
	err = w.use(TableName{}, func(opened *catalog) error {
		for folders := []string{root}; len(folders) > 0; folders = folders[1:] {
			for file, err := range opened.storage.walk(ctx, folders[0], false) {
				isCatalog := kind == sqliteCatalog && strings.HasPrefix(file.location, filepath.Clean(database))
				switch {
				case err != nil || len(names) == maxLoose:
					return err
				case paths[file.location] == owned, isCatalog, strings.HasPrefix(path.Base(file.location), "."):
				case file.isFolder && (folders[0] == root || paths[file.location] == aboveOwned):
					folders = append(folders, file.location)
				default:
					names = append(names, loosePrefix+file.location[len(root)+1:])
				}
			}
		}
		return nil
	})
	return names, err
}

// checkUnowned refuses a folder that some table has to do with.
func (w *Steward) checkUnowned(ctx context.Context, folder string) error {
	paths, err := w.owners(ctx)
	taken := paths[folder] != unowned
	for above := folder; strings.Contains(above, "/") && !taken; taken = paths[above] == owned {
		above = above[:strings.LastIndexByte(above, '/')]
	}
	if taken {
		return connectors.ErrRewritten
	}
	return err
}

func (w *Steward) inspectLoose(ctx context.Context, folder string) (found *client.Storage, _ error) {
	err := w.use(TableName{}, func(opened *catalog) (err error) {
		found, err = opened.storage.inspectFolder(ctx, folder)
		return err
	})
	if err == nil && found != nil {
		if err = w.checkUnowned(ctx, folder); errors.Is(err, connectors.ErrRewritten) {
			return nil, nil
		}
	}
	return found, err
}

// inspectFolder takes the writer from the last metadata that a dropped table has left there.
func (s *storage) inspectFolder(ctx context.Context, folder string) (*client.Storage, error) {
	found := &client.Storage{Path: folder, Loose: true}
	var versions []string
	for file, err := range s.walk(ctx, folder, true) {
		if err != nil {
			return nil, err
		}
		if found.Files, found.Bytes = found.Files+1, found.Bytes+file.bytes; file.modified.After(found.WrittenAt) {
			found.WrittenAt = file.modified
		}
		if found.CreatedAt.IsZero() || file.modified.Before(found.CreatedAt) {
			found.CreatedAt = file.modified
		}
		if isMetadata(file.location, folder) {
			versions = append(versions, file.location)
		}
	}
	if found.Files == 0 {
		return nil, nil
	}
	if found.Mark = fmt.Sprint(found.Files, "/", found.Bytes); versions == nil {
		return found, nil
	}
	// Their names start with a number of five digits, and longer names have higher ones.
	metadata, err := s.readMetadata(ctx, slices.MaxFunc(versions, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }))
	var dropped *client.Storage
	if err == nil {
		dropped, err = storageOf(metadata)
	}
	if err == nil && dropped.Path == folder {
		if _, err = s.weigh(ctx, metadata, dropped); err == nil || errors.Is(err, fs.ErrNotExist) {
			found.ID, found.Writer, found.Fence, found.Kept = dropped.ID, dropped.Writer, dropped.Fence, dropped.Kept
		}
	}
	if connectors.IsRetry(err) {
		return nil, err
	}
	return found, ctx.Err()
}

func (s *storage) readMetadata(ctx context.Context, location string) (table.Metadata, error) {
	content, err := s.readMetadataFile(ctx, location)
	if err != nil {
		return nil, err
	}
	return table.ParseMetadataBytes(content)
}

func (w *Steward) purgeLoose(ctx context.Context, folder string, seen client.Storage) (purged connectors.Purged, _ error) {
	if seen.Path != folder {
		return purged, connectors.ErrRewritten
	}
	// What this steward knows of the tables may be old.
	if err := w.connection.Steward().checkUnowned(ctx, folder); err != nil {
		return purged, err
	}
	err := w.use(TableName{}, func(opened *catalog) error {
		doomed, err := opened.storage.sortOut(ctx, seen, nil)
		if purged = doomed.Purged; err != nil {
			return err
		}
		return doomed.carryOut(ctx, opened.storage)
	})
	return purged, err
}
