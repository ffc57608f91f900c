package iceberg

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go/table"

	"millrace/connectors"
)

// position is how far a table has been read. Its text is a stored format. It is valid wherever its
// snapshot is found, so it outlives a change of name and a copy to another warehouse.
type position struct {
	// snapshot is 0 for a table that has none. Snapshot ids have no order, and neither format 1 nor a
	// rollback raises the sequence number, hence the time.
	snapshot, sequence, updated int64
	// table is the start of the table's UUID. Sequence numbers compare only within one.
	table string
	// schema is the id of the schema by which the rows were read.
	schema int
	// copied counts the snapshot's data files that a copy has come past, or is wholeCopy.
	copied int
}

const (
	positionFormat = "iceberg1 %d %d %d %s %d %d"
	wholeCopy      = -1
)

// positionOf names a version's current snapshot.
func positionOf(metadata table.Metadata) position {
	p := position{sequence: metadata.LastSequenceNumber(), updated: metadata.LastUpdatedMillis(), schema: metadata.CurrentSchema().ID, copied: wholeCopy}
	p.table, _, _ = strings.Cut(metadata.TableUUID().String(), "-")
	if snapshot := metadata.CurrentSnapshot(); snapshot != nil {
		p.snapshot = snapshot.SnapshotID
	}
	return p
}

// at returns the position of an earlier snapshot of the same version.
func (p position) at(snapshot *table.Snapshot) position {
	if snapshot != nil && snapshot.SnapshotID != p.snapshot {
		p.snapshot, p.sequence, p.updated = snapshot.SnapshotID, snapshot.SequenceNumber, snapshot.TimestampMs
	}
	return p
}

func (p position) covers(other position) bool {
	switch {
	case p.copied != wholeCopy:
		return false
	case p.snapshot == other.snapshot && p.schema == other.schema:
		return true
	case p.table != other.table:
		return p.updated > other.updated
	}
	return cmp.Or(cmp.Compare(p.sequence, other.sequence), cmp.Compare(p.updated, other.updated)) > 0
}

func (p position) encode() connectors.Position {
	return connectors.Position(fmt.Sprintf(positionFormat, p.snapshot, p.sequence, p.updated, p.table, p.schema, p.copied))
}

func decodePosition(text connectors.Position) (p position, _ error) {
	_, err := fmt.Sscanf(string(text), positionFormat, &p.snapshot, &p.sequence, &p.updated, &p.table, &p.schema, &p.copied)
	if err != nil || p.copied < wholeCopy {
		return p, setupError("use the release that wrote it, or run with --resnapshot", "%.80q is not a position in an Iceberg table", text)
	}
	return p, nil
}
