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
// Those are known by their names, so a later call needs no metadata to find the rest.
func (w *Steward) Purge(ctx context.Context, name string, seen client.Storage) (connectors.Purged, error) {
	if folder, isLoose := w.connection.LooseFolder(name); isLoose {
		return w.purgeLoose(ctx, folder, seen)
	}
	var doomed purge
	err := w.use(ParseTableName(name), func(opened *catalog) error {
		location, now, err := w.inspectTable(ctx, opened)
		if err == nil && now != nil {
			err = connectors.CheckSame(*now, seen)
		}
		if err == nil {
			doomed, err = opened.storage.sortOut(ctx, seen)
		}
		if kind, _ := w.connection.kind(); err == nil && now != nil && kind == restCatalog && doomed.Left != "" {
			return setupError("move that away, or drop the table yourself", "a REST catalog may delete a table's whole folder, and this one's also has %s", doomed.Left)
		}
		if err == nil && now != nil {
			err = opened.drop(ctx, location)
		}
		if err != nil {
			return err
		}
		return doomed.carryOut(ctx, opened.storage)
	})
	return doomed.Purged, err
}

// purge is the files that are to go from a folder, in order.
type purge struct {
	connectors.Purged
	folder string
	files  []string
}

// sortOut finds a table's own files in its folder, and puts its metadata last.
func (s *storage) sortOut(ctx context.Context, seen client.Storage) (purge, error) {
	p, left := purge{folder: seen.Path}, 0
	var versions []string
	for file, err := range s.walk(ctx, seen.Path, true) {
		isOwn, isVersion := isStamped(path.Base(file.location), seen.ID), isMetadata(file.location, seen.Path)
		if err == nil && isVersion && !isOwn {
			// A catalog service names these itself.
			metadata, unread := s.readMetadata(ctx, file.location)
			if isOwn = unread == nil && metadata.TableUUID().String() == seen.ID; connectors.IsRetry(unread) {
				err = unread
			}
		}
		switch {
		case err != nil:
			return p, err
		case !isOwn:
			if left++; left == 1 {
				p.Left = file.location
			}
		case isVersion:
			versions, p.Bytes = append(versions, file.location), p.Bytes+file.bytes
		default:
			p.files, p.Bytes = append(p.files, file.location), p.Bytes+file.bytes
		}
	}
	if p.files = append(p.files, versions...); left > 1 {
		p.Left += " and " + strconv.Itoa(left-1) + " more"
	}
	return p, nil
}

func (p purge) carryOut(ctx context.Context, s *storage) error {
	for _, location := range p.files {
		if err := s.remove(ctx, location); err != nil {
			return err
		}
		killpoint.Reach("iceberg-purge")
	}
	if !isObject(p.folder) {
		removeIfEmpty(p.folder)
	}
	return nil
}

func isMetadata(location, folder string) bool {
	return location == folder+"/"+metadataFolder+"/"+path.Base(location) && strings.HasSuffix(strings.TrimSuffix(location, ".gz"), ".metadata.json")
}
