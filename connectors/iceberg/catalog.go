package iceberg

import (
	"context"
	"path/filepath"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

const catalogName = "millrace"

// registry is one kind of catalog, opened for one table. Any goroutine may use it.
type registry interface {
	// list returns every table's name, in any order.
	list(ctx context.Context) ([]TableName, error)
	// locate readies it for reading a table that any program may have registered.
	locate(ctx context.Context) error
	// load returns the location of the table's metadata, or "" if there is no table. It also
	// returns the metadata, unless the location is known.
	load(ctx context.Context, known string) (location string, _ table.Metadata, _ error)
	// loadJSON is load for metadata that is passed on to readers.
	loadJSON(ctx context.Context) (location string, _ []byte, _ error)
	// prepare makes the namespace. It may make the table too, like blank, or leave that to the first commit.
	prepare(ctx context.Context, blank table.Metadata) error
	// commit applies updates to the change's base. It returns errConflict if that is no longer
	// current, and marks as inDoubt any error after which the updates may yet be in the table.
	commit(ctx context.Context, c *change, updates []table.Update) (location string, _ table.Metadata, _ error)
	// drop takes the table out of the catalog and leaves its files. It returns errConflict unless the
	// metadata is still at location.
	drop(ctx context.Context, location string) error
	// checkWritable tests what it can without writing.
	checkWritable() error
	close() error
}

// catalog is the way to one table: its entry in a catalog, and its files.
type catalog struct {
	registry
	table TableName
	// address tells catalogs apart, and holds no secret.
	address string
	storage *storage
	secrets []string
}

// open does no I/O. The name may be empty for a catalog that is only listed.
func (c Connection) open(name TableName) (*catalog, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	opened := &catalog{table: name, address: c.Address(), storage: &storage{}, secrets: c.Access.secrets()}
	opened.storage.objects.connect = c.openBucket
	kind, rest := c.kind()
	if kind == sqliteCatalog {
		opened.address = filepath.Clean(rest)
		opened.registry = newSQLite(opened.address, name, opened.storage)
		return opened, nil
	}
	remote := &service{connection: c, table: name}
	if opened.registry = remote; kind == restCatalog {
		opened.storage.objects.connect = remote.tableFiles
	}
	return opened, nil
}

func (c Connection) openBucket(ctx context.Context, location string) (iceio.IO, error) {
	bucket, _ := splitObject(location)
	files, err := iceio.LoadFS(ctx, c.Access.storageProperties(), "s3://"+bucket)
	return files, classifyRemote(err)
}
