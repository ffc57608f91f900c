// Package exchange carries a bag of rows from one task to another through a journal.
//
// The sender is a sink like any other. It writes its view's changes, and whenever its cursor is not in its history, as
// after a take-over, all its rows again. The receiver is a source that takes those for a new copy of a table, of which
// only the difference has any effect. So no output waits for a checkpoint. A receiver that cannot go on drops the
// journal, which the sender notices as it would a flushed Redis.
package exchange

import (
	"encoding/json"
	"fmt"

	"millrace/connectors"
)

const formatVersion = 1

// head is that of each entry, whose body is connectors.Changes. It is a stored format.
type head struct {
	Version int `json:"exchange"`
	// Journal is the ID of the one that it was meant for, and Serial counts its entries.
	Journal string           `json:"journal"`
	Serial  uint64           `json:"serial"`
	Fence   connectors.Fence `json:"fence"`
	// Copy says that it is the first entry of all the rows.
	Copy bool `json:"copy,omitempty"`
	// Cursor ends a write. The entries that follow a zero one, until the next Copy, are of no use.
	Cursor *connectors.Cursor `json:"cursor,omitempty"`
}

func parseHead(entry *connectors.Entry) (h head, _ error) {
	if err := json.Unmarshal(entry.Head, &h); err != nil || h.Version != formatVersion {
		return h, fmt.Errorf("offset %d is no exchange record of format %d; run the release that wrote it on all workers, or delete the topic", entry.Offset, formatVersion)
	}
	return h, nil
}

// position is a receiver's. It is a stored format.
type position struct {
	Version int `json:"exchange"`
	// Journal is empty until one has been found.
	Journal string `json:"journal,omitempty"`
	Next    int64  `json:"next,omitempty"`
	// Serial is that of the last entry taken, or 0 while waiting for a copy to begin.
	Serial uint64 `json:"serial,omitempty"`
	// Exact says that the copy has ended.
	Exact bool `json:"exact,omitempty"`
}

func (p position) text() connectors.Position {
	p.Version = formatVersion
	text, _ := json.Marshal(p) // Strings and numbers always encode.
	return connectors.Position(text)
}

func parsePosition(text connectors.Position) (p position, _ error) {
	if err := json.Unmarshal([]byte(text), &p); err != nil || p.Version != formatVersion {
		return p, fmt.Errorf("the stored position %.60q is no exchange's of format %d; use the release that wrote it, or a later one", text, formatVersion)
	}
	return p, nil
}
