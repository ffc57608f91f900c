package connectors

import (
	"millrace/internal/jsonscan"
	"millrace/internal/jsontext"
	"millrace/internal/row"
)

// DeletedAt is the last of a Layout's Columns where it has KeepDeleted. It is NULL while the view has the row.
var DeletedAt = row.Column{Name: "_deleted_at", Type: row.Type{Kind: row.Timestamp, Nullable: true}}

// Marker is a Codec that can set DeletedAt in a row that only the sink still has.
type Marker interface {
	// AppendMarked appends a scanned record's Value, with this field as its DeletedAt. It is not ok
	// for what is no row at all, such as a text that should be JSON and is not.
	AppendMarked(dst []byte, scanned Record, deletedAt []byte) (_ []byte, ok bool)
}

// AppendMarkedObject is AppendMarked for a row that is stored as a JSON object. deletedAt is JSON too.
func AppendMarkedObject(dst, object, deletedAt []byte) (_ []byte, ok bool) {
	dst = append(dst, '{')
	member := func(name, value []byte) {
		dst = append(append(jsontext.AppendString(dst, name), ':'), value...)
	}
	err := jsonscan.Members(object, nil, func(name []byte, value jsonscan.Value) {
		if string(name) != DeletedAt.Name {
			member(name, value.Raw)
			dst = append(dst, ',')
		}
	})
	member([]byte(DeletedAt.Name), deletedAt)
	return append(dst, '}'), err == nil
}
