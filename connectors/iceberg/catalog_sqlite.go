package iceberg

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	icecatalog "github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const whereTable = " WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?"

// sqliteFile is one table's row in Iceberg's SQL catalog, which points at its metadata file.
//
// iceberg-go lays the database out, but its commit is not used: that points the row at a file it
// has not synced, and percent-encodes the file's path, which other readers then cannot open.
type sqliteFile struct {
	path string
	// owner is the name of the catalog within the file.
	owner   string
	table   TableName
	storage *storage
	// patience is how long to wait for another connection's lock.
	patience time.Duration
	// afterSwap, if set, gives the reply to a swap that succeeded.
	afterSwap func() error
}

func newSQLite(path string, name TableName, files *storage) *sqliteFile {
	return &sqliteFile{path: path, owner: catalogName, table: name, storage: files, patience: 5 * time.Second}
}

func (c *sqliteFile) close() error { return nil }

func (c *sqliteFile) isMissing() bool {
	_, err := os.Stat(c.path)
	return errors.Is(err, fs.ErrNotExist)
}

// use connects for the length of work only, so a catalog that was replaced or removed is noticed.
func (c *sqliteFile) use(mode string, work func(*sql.DB) error) error {
	// Expired files are deleted right after a commit, which must therefore outlast a power cut.
	options := fmt.Sprintf("mode=%s&_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=synchronous(EXTRA)", mode, c.patience.Milliseconds())
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: c.path, RawQuery: options}).String())
	if err != nil {
		return err
	}
	if err := errors.Join(work(db), db.Close()); err != nil {
		return fmt.Errorf("catalog %s: %w", c.path, err)
	}
	return nil
}

// query visits the rows of a statement. There are none until the catalog has been created.
func (c *sqliteFile) query(ctx context.Context, statement string, args []any, visit func(*sql.Rows) error) error {
	if _, err := os.Stat(c.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return c.use("rw", func(db *sql.DB) error {
		err := db.QueryRowContext(ctx, "SELECT 1 FROM sqlite_master WHERE name = 'iceberg_tables'").Scan(new(int))
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		rows, err := db.QueryContext(ctx, statement, args...)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			err = visit(rows)
		}
		return errors.Join(err, rows.Err(), rows.Close())
	})
}

// pointer returns the location of the table's metadata, or "" if there is no table.
func (c *sqliteFile) pointer(ctx context.Context) (string, error) {
	var location sql.NullString
	err := c.query(ctx, "SELECT metadata_location FROM iceberg_tables"+whereTable, c.identity(), func(rows *sql.Rows) error { return rows.Scan(&location) })
	return location.String, err
}

func (c *sqliteFile) load(ctx context.Context, known string) (location string, metadata table.Metadata, err error) {
	location, err = c.follow(ctx, known, func(location string) error {
		loaded, err := table.NewFromLocation(ctx, nil, location, func(context.Context) (iceio.IO, error) { return c.storage.during(ctx), nil }, nil)
		if err == nil {
			metadata = loaded.Metadata()
		}
		return err
	})
	return location, metadata, err
}

func (c *sqliteFile) loadJSON(ctx context.Context) (location string, metadata []byte, err error) {
	location, err = c.follow(ctx, "", func(location string) (err error) {
		metadata, err = c.storage.readMetadataFile(ctx, location)
		return err
	})
	return location, metadata, err
}

// follow returns the pointer, having read the file there unless the pointer is empty or known.
func (c *sqliteFile) follow(ctx context.Context, known string, read func(location string) error) (string, error) {
	var missing string
	for {
		location, err := c.pointer(ctx)
		if err != nil || location == "" || location == known {
			return location, err
		}
		err = read(location)
		if errors.Is(err, fs.ErrNotExist) && location != missing {
			// A fast writer may have moved on and removed it.
			missing = location
			continue
		}
		if err != nil {
			return "", err
		}
		return location, nil
	}
}

func (c *sqliteFile) identity() []any { return []any{c.owner, c.table.Namespace, c.table.Name} }

func (c *sqliteFile) list(ctx context.Context) (names []TableName, _ error) {
	if c.isMissing() {
		return nil, setupError("correct the connection's url, or run a topology that writes to it", "there is no Iceberg catalog at %s", c.path)
	}
	err := c.query(ctx, "SELECT DISTINCT table_namespace, table_name FROM iceberg_tables", nil, func(rows *sql.Rows) error {
		var name TableName
		err := rows.Scan(&name.Namespace, &name.Name)
		names = append(names, name)
		return err
	})
	return names, err
}

// locate finds the catalog name that the table is registered under. One file may hold several.
func (c *sqliteFile) locate(ctx context.Context) error {
	var owners []string
	err := c.query(ctx, "SELECT catalog_name FROM iceberg_tables WHERE table_namespace = ? AND table_name = ?", c.identity()[1:], func(rows *sql.Rows) error {
		owners = append(owners, "")
		return rows.Scan(&owners[len(owners)-1])
	})
	switch {
	case err != nil || len(owners) == 0 || slices.Contains(owners, catalogName):
		return err
	case len(owners) > 1:
		return setupError("rename one of them", "the catalogs %q of %s each have a table %s", owners, c.path, c.table)
	}
	c.owner = owners[0]
	return nil
}

func (c *sqliteFile) checkWritable() error {
	if err := checkWritable("the catalog", c.path, false); err != nil {
		return err
	}
	// SQLite keeps its journal beside the file.
	return checkWritable("the catalog's folder", filepath.Dir(c.path), true)
}

// prepare creates the catalog too, and leaves the table to the first commit.
func (c *sqliteFile) prepare(ctx context.Context, _ table.Metadata) error {
	if err := makeFolder(filepath.Dir(c.path)); err != nil {
		return err
	}
	return c.use("rwc", func(db *sql.DB) error {
		library, err := sqlcatalog.NewCatalog(catalogName, db, sqlcatalog.SQLite, nil)
		if err != nil {
			return err
		}
		if err = library.CreateNamespace(ctx, strings.Split(c.table.Namespace, "."), nil); errors.Is(err, icecatalog.ErrNamespaceAlreadyExists) {
			err = nil
		}
		return errors.Join(err, library.Close())
	})
}

func (c *sqliteFile) commit(ctx context.Context, made *change, updates []table.Update) (string, table.Metadata, error) {
	base := made.base
	metadata, err := table.UpdateTableMetadata(base.metadata, updates, base.location)
	if err != nil {
		return "", nil, err
	}
	out, err := made.createNamed(metadataFolder, fmt.Sprintf("%05d-%s.metadata.json", nextVersionNumber(base.location), made.stamp))
	if err != nil {
		return "", nil, err
	}
	if err := errors.Join(json.NewEncoder(out).Encode(metadata), out.finish(ctx), syncNames(made.outputs)); err != nil {
		return "", nil, err
	}
	switch err := c.swap(ctx, base.location, out.location); {
	case err == nil:
		return out.location, metadata, nil
	case swapRefused(err):
		made.discardIf(ctx, func(other *output) bool { return other == out })
		return "", nil, err
	default:
		return "", nil, inDoubt{err}
	}
}

func (c *sqliteFile) drop(ctx context.Context, location string) error {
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

// nextVersionNumber counts on from a metadata file's name, as every engine does.
func nextVersionNumber(location string) int {
	digits, _, _ := strings.Cut(path.Base(location), "-")
	number, err := strconv.Atoi(digits)
	if err != nil {
		return 0
	}
	return number + 1
}

// swap moves the pointer, or creates the table if from is "". It returns errConflict if the
// pointer is not at from. See swapRefused for its other errors.
func (c *sqliteFile) swap(ctx context.Context, from, to string) error {
	statement := "UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = ?" + whereTable + " AND metadata_location = ?"
	args := append(append([]any{to}, c.identity()...), from)
	if from == "" {
		statement = "INSERT OR IGNORE INTO iceberg_tables (metadata_location, catalog_name, table_namespace, table_name) VALUES (?, ?, ?, ?)"
		args = args[:len(args)-1]
	}
	return c.use("rw", func(db *sql.DB) error {
		result, err := db.ExecContext(ctx, statement, args...)
		if err != nil {
			return err
		}
		switch changed, err := result.RowsAffected(); {
		case err != nil:
			return err
		case changed == 0:
			return errConflict
		case c.afterSwap != nil:
			return c.afterSwap()
		}
		return nil
	})
}

// swapRefused reports whether swap's error proves that the pointer did not move.
func swapRefused(err error) bool {
	code := sqliteCode(err)
	return errors.Is(err, errConflict) || code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_READONLY
}

// sqliteCode returns the primary result code in err, or 0.
func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
