package iceberg

import (
	"context"
	"path"
	"strconv"
	"strings"

	"millrace/client"
	"millrace/connectors"
	"millrace/internal/killpoint"
)

// Purge implements connectors.Steward. The catalog lets go first, so no reader meets a table without its files.
// Those are then known by their names, so a later call needs no metadata to find the rest.
func (w *Steward) Purge(ctx context.Context, name string, seen client.Storage) (purged connectors.Purged, _ error) {
	if folder, isLoose := w.connection.LooseFolder(name); isLoose {
		return w.purgeLoose(ctx, folder, seen)
	}
	err := w.use(ParseTableName(name), func(opened *catalog) error {
		location, now, err := w.inspectTable(ctx, opened)
		if err == nil && now != nil {
			if err = connectors.CheckSame(*now, seen); err == nil {
				err = opened.drop(ctx, location)
			}
		}
		if err == nil {
			purged, err = opened.storage.purge(ctx, seen)
		}
		return err
	})
	return purged, err
}

// purge removes a table's files from its folder, and its metadata last.
func (s *storage) purge(ctx context.Context, seen client.Storage) (purged connectors.Purged, _ error) {
	var own, last []storedFile
	var left int
	for file, err := range s.walk(ctx, seen.Path, true) {
		switch name := path.Base(file.location); {
		case err != nil:
			return purged, err
		case isMetadata(file.location, seen.Path):
			// A catalog service names these itself.
			metadata, err := s.readMetadata(ctx, file.location)
			if isStamped(name, seen.ID) || err == nil && metadata.TableUUID().String() == seen.ID {
				last = append(last, file)
				continue
			}
			if connectors.IsRetry(err) {
				return purged, err
			}
		case isStamped(name, seen.ID):
			own = append(own, file)
			continue
		}
		if left++; left == 1 {
			purged.Left = file.location
		}
	}
	if left > 1 {
		purged.Left += " and " + strconv.Itoa(left-1) + " more files"
	}
	for _, file := range append(own, last...) {
		if err := s.remove(ctx, file.location); err != nil {
			return purged, err
		}
		killpoint.Reach("iceberg-purge")
		purged.Bytes += file.bytes
	}
	if !isObject(seen.Path) {
		removeIfEmpty(seen.Path)
	}
	return purged, nil
}

func isMetadata(location, folder string) bool {
	return location == folder+"/"+metadataFolder+"/"+path.Base(location) && strings.HasSuffix(strings.TrimSuffix(location, ".gz"), ".metadata.json")
}
