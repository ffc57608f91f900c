package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
	"millrace/internal/row"
)

// Source implements connectors.Source for one table, whichever engine writes it. It changes nothing.
type Source struct {
	catalog *catalog
	// opened is the table as it was described.
	opened table.Metadata
	// poll is how often the catalog is asked for a later snapshot.
	poll time.Duration
}

var _ connectors.Source = (*Source)(nil)

// OpenSource reads the description of a table in the catalog.
func (c Connection) OpenSource(ctx context.Context, name TableName) (*Source, error) {
	opened, err := c.open(name)
	if err != nil {
		return nil, err
	}
	s := &Source{catalog: opened, poll: time.Second}
	if err = opened.classify(opened.locate(ctx)); err == nil {
		_, s.opened, err = s.load(ctx, "")
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Table describes the table as it was when the source was opened.
func (s *Source) Table() row.Table { return tableOf(s.catalog.table, s.opened.CurrentSchema()) }

// Folder is where the table's files lie.
func (s *Source) Folder() string {
	folder, _ := plainLocation(s.opened.Location())
	return folder
}

// load returns the current metadata and its location, or only the location if that is known.
func (s *Source) load(ctx context.Context, known string) (string, table.Metadata, error) {
	const again = "run the query again"
	name := s.catalog.table
	location, metadata, err := s.catalog.load(ctx, known)
	switch {
	case err != nil:
		err = s.catalog.classify(err)
	case location == "":
		err = setupError("check its name", "the catalog has no table %s", name)
	case metadata == nil:
	case metadata.Version() > 2:
		err = setupError("read it with the engine that wrote it", "table %s has Iceberg format %d, and millrace reads formats 1 and 2", name, metadata.Version())
	case s.opened != nil && metadata.TableUUID() != s.opened.TableUUID():
		err = setupError(again, "table %s has been dropped and created anew", name)
	}
	return location, metadata, err
}

// fields returns the columns of a read, provided that the table still has them as they were.
func (s *Source) fields(read connectors.TableRead, metadata table.Metadata) ([]ice.NestedField, error) {
	fields := make([]ice.NestedField, len(read.Columns))
	for i, column := range read.Columns {
		fields[i] = s.opened.CurrentSchema().Field(column)
		now, kept := metadata.CurrentSchema().FindFieldByID(fields[i].ID)
		if !kept || !now.Type.Equals(fields[i].Type) || fields[i].Required && !now.Required {
			return nil, setupError("run the query again", "the column %s of table %s has been dropped or retyped", fields[i].Name, s.catalog.table)
		}
	}
	return fields, nil
}

// Check implements connectors.Source.
func (s *Source) Check(ctx context.Context, _ []connectors.TableRead, _ *time.Location) ([]string, error) {
	_, metadata, err := s.load(ctx, "")
	if err == nil {
		_, err = s.catalog.storage.readFileSet(ctx, metadata.CurrentSnapshot(), nil)
		err = s.catalog.classify(err)
	}
	return nil, err
}

// Head implements connectors.Source.
func (s *Source) Head(ctx context.Context) (connectors.Position, error) {
	_, metadata, err := s.load(ctx, "")
	if err != nil {
		return "", err
	}
	return positionOf(metadata).encode(), nil
}

// Reached implements connectors.Source.
func (s *Source) Reached(have, want connectors.Position) bool {
	a, haveErr := decodePosition(have)
	b, wantErr := decodePosition(want)
	if errors.Join(haveErr, wantErr) != nil {
		return false
	}
	return a.snapshot == b.snapshot || cmp.Or(cmp.Compare(a.sequence, b.sequence), cmp.Compare(a.updated, b.updated)) > 0
}

// Close implements connectors.Source.
func (s *Source) Close() error { return s.catalog.close() }

// position names the current snapshot of one version of the table, or 0. Snapshot ids have no
// order, and neither format 1 nor a rollback raises the sequence number, hence the time.
type position struct{ snapshot, sequence, updated int64 }

const positionFormat = "iceberg1 %d %d %d"

func positionOf(metadata table.Metadata) position {
	p := position{sequence: metadata.LastSequenceNumber(), updated: metadata.LastUpdatedMillis()}
	if snapshot := metadata.CurrentSnapshot(); snapshot != nil {
		p.snapshot = snapshot.SnapshotID
	}
	return p
}

func (p position) encode() connectors.Position {
	return connectors.Position(fmt.Sprintf(positionFormat, p.snapshot, p.sequence, p.updated))
}

func decodePosition(text connectors.Position) (p position, err error) {
	if _, err = fmt.Sscanf(string(text), positionFormat, &p.snapshot, &p.sequence, &p.updated); err != nil {
		err = setupError("use the release that wrote it, or start afresh", "%.80q is not a position in an Iceberg table", text)
	}
	return p, err
}
