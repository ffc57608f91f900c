package iceberg

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

// originKey is a property of a table that was copied from another warehouse: the folder in which it began.
const originKey = "millrace.origin"

// Source implements connectors.Source for one table, whichever engine writes it. It changes nothing.
type Source struct {
	catalog *catalog
	// opened is the table as it was described.
	opened table.Metadata
	// last spares reading the metadata again while the catalog points at the same file.
	last atomic.Pointer[version]
	// poll is how often the catalog is asked for a later snapshot, unless wanted says that someone waits for one.
	poll   time.Duration
	wanted chan struct{}
}

var (
	_ connectors.Versioned = (*Source)(nil)
	_ connectors.Gauge     = (*Source)(nil)
)

// OpenSource reads the description of a table in the catalog.
func (c Connection) OpenSource(ctx context.Context, name TableName) (*Source, error) {
	s, err := c.FindSource(ctx, name)
	if s == nil && err == nil {
		err = setupError("check its name", "the catalog has no table %s", name)
	}
	return s, err
}

// FindSource is OpenSource for a table that may not exist, and returns nil if it does not.
func (c Connection) FindSource(ctx context.Context, name TableName) (*Source, error) {
	opened, err := c.open(name)
	if err != nil {
		return nil, err
	}
	opened.storage.readsEqualities = true
	s := &Source{catalog: opened, poll: time.Second, wanted: make(chan struct{}, 1)}
	if err = opened.classify(opened.locate(ctx)); err == nil {
		s.opened, err = s.current(ctx)
	}
	if err == nil {
		return s, nil
	}
	if _ = s.Close(); errors.Is(err, errDropped) {
		err = nil
	}
	return nil, err
}

// IsUnmade reports whether the catalog is a SQLite file that no writer has created yet.
func (c Connection) IsUnmade() bool {
	kind, path := c.kind()
	return kind == sqliteCatalog && (&sqliteFile{path: path}).isMissing()
}

// Table describes the table as it was when the source was opened.
func (s *Source) Table() row.Table {
	t := tableOf(s.catalog.table, s.opened.CurrentSchema())
	t.Identity = identityOf(s.opened)
	if _, ours := s.opened.Properties()[checkpointKey]; !ours {
		t.Folder = s.Folder()
	}
	return t
}

// identityOf is by folder, since that outlasts both a new name and being dropped and made anew, and a UUID only the first.
func identityOf(metadata table.Metadata) string {
	folder, _ := plainLocation(metadata.Location())
	return cmp.Or(metadata.Properties()[originKey], folder)
}

// Folder is where the table's files lie.
func (s *Source) Folder() string {
	folder, _ := plainLocation(s.opened.Location())
	return folder
}

var errDropped = errors.New("it has been dropped; its last rows stand until it is made anew")

func (s *Source) current(ctx context.Context) (table.Metadata, error) {
	latest, err := s.latest(ctx)
	if err != nil {
		return nil, err
	}
	return latest.metadata, nil
}

func (s *Source) latest(ctx context.Context) (*version, error) {
	last := cmp.Or(s.last.Load(), &version{})
	location, metadata, err := s.catalog.load(ctx, last.location)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// It is the metadata that is missing, which is not to be taken for a snapshot that has expired.
		return nil, s.catalog.classify(connectors.Retry(errors.New(err.Error())))
	case err != nil:
		return nil, s.catalog.classify(err)
	case location == "":
		return nil, s.catalog.classify(connectors.Retry(errDropped))
	case metadata == nil:
		return last, nil
	case metadata.Version() > 2:
		return nil, setupError("read it with the engine that wrote it", "table %s has Iceberg format %d, and millrace reads formats 1 and 2", s.catalog.table, metadata.Version())
	}
	last = &version{location: location, metadata: metadata}
	s.last.Store(last)
	return last, nil
}

// findFields finds the columns of a read by name, provided that the table still has them as they were described.
func findFields(name TableName, read connectors.TableRead, schema *ice.Schema) ([]ice.NestedField, error) {
	now := tableOf(name, schema)
	fields := make([]ice.NestedField, len(read.Columns))
	for i, column := range read.Columns {
		was := read.Table.Columns[column]
		at := slices.IndexFunc(now.Columns, func(c row.TableColumn) bool { return c.Name == was.Name })
		if at < 0 || !holdsAll(was.Type, now.Columns[at].Type) {
			return nil, setupError("start again, so that its new columns are read", "the column %s of table %s has been dropped or retyped", was.Name, name)
		}
		fields[i] = schema.Field(at)
	}
	return fields, nil
}

func holdsAll(wide, narrow row.Type) bool {
	narrow.Nullable = narrow.Nullable || wide.Nullable
	return wide.Identity() == narrow.Identity()
}

// Check implements connectors.Source.
func (s *Source) Check(ctx context.Context, _ []connectors.TableRead, _ *time.Location) ([]string, error) {
	_, err := s.currentRows(ctx)
	return nil, err
}

func (s *Source) currentRows(ctx context.Context) (Rows, error) {
	metadata, err := s.current(ctx)
	if err != nil {
		return Rows{}, err
	}
	return readRows(ctx, s.catalog, metadata, metadata.CurrentSnapshot())
}

// Scan implements connectors.Versioned.
func (s *Source) Scan(ctx context.Context, read connectors.TableRead, yield func(packed []byte) error) error {
	return s.scan(ctx, read, false, yield)
}

// ScanAsStored is Scan for a reader that computes nothing, and so can be given NaN and the infinities.
func (s *Source) ScanAsStored(ctx context.Context, read connectors.TableRead, yield func(packed []byte) error) error {
	return s.scan(ctx, read, true, yield)
}

func (s *Source) scan(ctx context.Context, read connectors.TableRead, anyFloat bool, yield func(packed []byte) error) error {
	rows, err := s.currentRows(ctx)
	if err != nil {
		return err
	}
	return rows.scan(ctx, read, anyFloat, yield)
}

// Head implements connectors.Source.
func (s *Source) Head(ctx context.Context) (connectors.Position, error) {
	metadata, err := s.current(ctx)
	if err != nil {
		return "", err
	}
	select {
	case s.wanted <- struct{}{}:
	default:
	}
	return positionOf(metadata).encode(), nil
}

// Reached implements connectors.Source.
func (s *Source) Reached(have, want connectors.Position) bool {
	a, haveErr := decodePosition(have)
	b, wantErr := decodePosition(want)
	return errors.Join(haveErr, wantErr) == nil && a.covers(b)
}

// Backlog implements connectors.Gauge. Its bytes are those of the files that the unread snapshots add.
func (s *Source) Backlog(ctx context.Context, from connectors.Position) (backlog connectors.Backlog, err error) {
	metadata, err := s.current(ctx)
	if err != nil || from == "" {
		return backlog, err
	}
	at, err := decodePosition(from)
	if err != nil {
		return backlog, err
	}
	steps, _ := descent(metadata, at.snapshot)
	for _, snapshot := range steps {
		backlog.Bytes += addedBytes(snapshot)
	}
	backlog.None = at.covers(positionOf(metadata))
	return backlog, nil
}

func addedBytes(snapshot *table.Snapshot) int64 {
	if snapshot == nil || snapshot.Summary == nil || keepsRows(snapshot) {
		return 0
	}
	size, _ := strconv.ParseInt(snapshot.Summary.Properties["added-files-size"], 10, 64) // An engine may leave it out.
	return size
}

func keepsRows(snapshot *table.Snapshot) bool {
	return snapshot != nil && snapshot.Summary != nil && snapshot.Summary.Operation == table.OpReplace
}

// Close implements connectors.Source.
func (s *Source) Close() error { return s.catalog.close() }
