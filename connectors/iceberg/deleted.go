package iceberg

import (
	"millrace/connectors"
	"millrace/internal/row"
)

// AppendMarked implements connectors.Marker.
func (c *codec) AppendMarked(dst []byte, scanned connectors.Record, deletedAt []byte) ([]byte, bool) {
	last := len(c.sink.columns) - 1
	dst, _, err := c.appendHeld(append(dst, row.Prefix(scanned.Value, last)...), &c.sink.columns[last], deletedAt)
	return dst, err == nil
}
