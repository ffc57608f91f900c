package iceberg

import (
	"cmp"
	"context"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// version is the table as one metadata file has it, seen from this sink. It never changes.
type version struct {
	// location is empty for a table that is yet to be created.
	location string
	metadata table.Metadata
	// checkpoint is nil if millrace has never claimed the table.
	checkpoint *checkpoint
	// rowsAt is the cursor of the stored rows, if this sink's owner wrote them.
	rowsAt connectors.Cursor
	// shape is the one that fits the view, and evolves says that its schema is not yet the table's.
	// It becomes so with the next Apply, so readers keep the old result until the new one is there.
	shape
	evolves bool
	// isLog says that the cursor outlives a change of schema: no resync could take its place.
	isLog bool
}

func (v *version) cursor() connectors.Cursor {
	if v.evolves && !v.isLog {
		return connectors.Cursor{}
	}
	return v.rowsAt
}

// head returns the current snapshot's id, or 0.
func (v *version) head() int64 {
	if snapshot := v.metadata.CurrentSnapshot(); snapshot != nil {
		return snapshot.SnapshotID
	}
	return 0
}

// load returns the current version, or nil if there is no table.
func (s *Sink) load(ctx context.Context) (*version, error) {
	latest, known := s.latest.Load(), ""
	if latest != nil {
		known = latest.location
	}
	location, metadata, err := s.catalog.load(ctx, known)
	switch {
	case err != nil || location == "":
		return nil, err
	case metadata == nil:
		return latest, nil
	}
	current, err := s.newVersion(location, metadata)
	if err == nil {
		// A commit that came meanwhile has stored a later one.
		s.latest.CompareAndSwap(latest, current)
	}
	return current, err
}

func (s *Sink) newVersion(location string, metadata table.Metadata) (*version, error) {
	stored, err := readCheckpoint(metadata.Properties())
	if err != nil {
		return nil, err
	}
	v := &version{location: location, metadata: metadata, checkpoint: stored, isLog: s.appends()}
	if stored != nil && stored.Owner == s.layout.Owner {
		v.rowsAt = stored.cursorIn(metadata, v.isLog)
	}
	v.shape, v.evolves, err = s.fitShape(metadata)
	return v, err
}

// blankVersion returns the base of the commit that creates the table.
func (s *Sink) blankVersion() (*version, error) {
	schema := s.schemaAfter(ice.NewSchema(0), 0, nil)
	spec := s.specAfter(nil, schema, ice.PartitionDataIDStart-1)
	metadata, err := table.NewMetadata(schema, &spec, table.UnsortedSortOrder, folderLocation(s.folder), ice.Properties{
		table.PropertyFormatVersion:               "2",
		table.MetadataPreviousVersionsMaxKey:      "10",
		table.MetadataDeleteAfterCommitEnabledKey: "true",
	})
	if err != nil {
		return nil, err
	}
	return s.newVersion("", metadata)
}

// checkSupported refuses a table that this package would damage or misread.
func (s *Sink) checkSupported(v *version) error {
	if format := v.metadata.Version(); format != 2 {
		return setupError(startAfresh, "table %s has Iceberg format %d, and millrace writes format 2", s.config.Table, format)
	}
	if _, ok := plainLocation(v.metadata.Location()); !ok {
		return setupError(startAfresh, "table %s lies at %s, which is not a plain folder, local or in S3", s.config.Table, v.metadata.Location())
	}
	if err := cmp.Or(checkUnsealed(v), s.checkSpecs(v)); err != nil {
		return err
	}
	return s.checkLastingColumns(v)
}

// checkLastingColumns refuses a change that loses what the view could not give again: a column of
// events, or the key that tells a sink's deleted rows apart.
func (s *Sink) checkLastingColumns(v *version) error {
	snapshot, stored := v.metadata.CurrentSnapshot(), v.metadata.CurrentSchema()
	if s.layout.Adopt || snapshot == nil || snapshot.Summary != nil && snapshot.Summary.Properties["total-records"] == "0" {
		return nil
	}
	for _, field := range stored.Fields() {
		if _, kept := v.schema.FindFieldByID(field.ID); !kept && v.isLog {
			return setupError("keep the column as it was, give the sink another table, or set adopt: true to let its values go",
				"table %s holds events with the column %s (%s), which the view drops or retypes", s.config.Table, field.Name, field.Type)
		}
	}
	for _, field := range s.keyFields(v.schema) {
		if _, had := stored.FindFieldByID(field.ID); !had && s.layout.KeepDeleted && v.checkpoint != nil {
			return setupError("keep the key as it was, give the sink another table, or set adopt: true to let the deleted rows go",
				"table %s keeps deleted rows, which have no value for the new or retyped key column %s", s.config.Table, field.Name)
		}
	}
	return nil
}
