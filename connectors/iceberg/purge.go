package iceberg

import (
	"context"
	"path"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go/table"

	"millrace/client"
	"millrace/connectors"
	"millrace/internal/killpoint"
)

// Purge implements connectors.Steward. The catalog lets go first, so no reader meets a table without its files.
// Those are known by their names, so a later call needs no manifest to find the rest.
func (w *Steward) Purge(ctx context.Context, name string, seen client.Storage) (connectors.Purged, error) {
	if folder, isLoose := w.connection.LooseFolder(name); isLoose {
		return w.purgeLoose(ctx, folder, seen)
	}
	var doomed purge
	err := w.use(ParseTableName(name), func(opened *catalog) error {
		location, now, err := w.inspectTable(ctx, opened)
		if err == nil && now != nil {
			err = connectors.CheckSame(*now, seen)
		} else if err == nil {
			// An earlier call has dropped it, unless someone has renamed it.
			err = w.connection.Steward().checkUnowned(ctx, seen.Path)
		}
		if err == nil {
			doomed, err = opened.storage.sortOut(ctx, seen, nil)
		}
		if err == nil && now != nil {
			err = opened.dropSparing(ctx, location, doomed.Left)
		}
		if err != nil {
			return err
		}
		return doomed.carryOut(ctx, opened.storage)
	})
	return doomed.Purged, err
}

// mayDeleteFolders reports whether a drop can take more than the table with it.
func (c *catalog) mayDeleteFolders() bool {
	remote, isService := c.registry.(*service)
	return isService && remote.isREST()
}

// dropSparing drops the table unless that endangers the other files in its folder, which others names.
func (c *catalog) dropSparing(ctx context.Context, location, others string) error {
	if others != "" && c.mayDeleteFolders() {
		return setupError("move that away, or drop the table yourself", "a REST catalog may delete a table's whole folder, and this one's also has %s", others)
	}
	return c.drop(ctx, location)
}

// purge is the files that are to go from a folder, in order.
type purge struct {
	connectors.Purged
	folder string
	files  []string
}

// sortOut finds a table's own files in its folder, and puts its metadata last. Those are the ones that millrace
// named for it, and any whose base name is in alsoOwn.
func (s *storage) sortOut(ctx context.Context, seen client.Storage, alsoOwn map[string]bool) (purge, error) {
	p, left := purge{folder: seen.Path}, 0
	source, err := s.sourceOf(ctx, seen)
	if err != nil {
		return p, err
	}
	var versions []string
	for file, err := range s.walk(ctx, seen.Path, true) {
		name := path.Base(file.location)
		isOwn, isVersion := alsoOwn[name] || isStamped(name, seen.ID, source), isMetadata(file.location, seen.Path)
		if err == nil && isVersion && !isOwn {
			// A catalog service names these itself.
			var metadata table.Metadata
			metadata, err = s.versionOf(ctx, seen, file.location)
			isOwn = metadata != nil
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

// versionOf returns nil for a metadata file that is not the table's.
func (s *storage) versionOf(ctx context.Context, seen client.Storage, location string) (table.Metadata, error) {
	switch metadata, err := s.readMetadata(ctx, location); {
	case connectors.IsRetry(err):
		return nil, err
	case err == nil && metadata.TableUUID().String() == seen.ID:
		return metadata, nil
	}
	return nil, nil
}

// sourceOf returns the UUID of the table that one is a copy of, or "". Each of a copy's versions has that.
func (s *storage) sourceOf(ctx context.Context, seen client.Storage) (source string, _ error) {
	for file, err := range s.walk(ctx, seen.Path+"/"+metadataFolder, true) {
		var metadata table.Metadata
		if err == nil && isMetadata(file.location, seen.Path) {
			metadata, err = s.versionOf(ctx, seen, file.location)
		}
		if metadata != nil {
			source, _ = copiedFrom(metadata)
		}
		if metadata != nil || err != nil {
			return source, err
		}
	}
	return "", nil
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
