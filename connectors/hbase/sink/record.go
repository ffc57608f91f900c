package sink

import (
	"context"
	"encoding/json"
	"fmt"

	"millrace/connectors"
	"millrace/connectors/hbase"
)

const (
	// formatVersion is that of the record, and of the rows' keys and cells.
	formatVersion = 1
	ledgerName    = "sink"
	recordName    = "record"
)

// record says who writes a table and what it holds. It is a stored format.
type record struct {
	Version int               `json:"version"`
	Owner   string            `json:"owner"`
	Fence   connectors.Fence  `json:"fence,string"`
	Cursor  connectors.Cursor `json:"cursor"`
	// Adopted says that one of the table's sinks has had adopt.
	Adopted bool `json:"adopted,omitempty"`
	// encoded is what the ledger has, or nil for no record.
	encoded []byte
}

func (s *Sink) readRecord(ctx context.Context) (stored record, err error) {
	if stored.encoded, err = s.ledger.Get(ctx, recordName); stored.encoded == nil {
		return stored, err
	}
	if json.Unmarshal(stored.encoded, &stored) != nil || stored.Version != formatVersion {
		return record{}, &connectors.SetupError{
			Cause:  fmt.Sprintf("the record of the HBase table %s is in a format that this version does not know", s.config.Table),
			Remedy: "run the version of millrace that wrote it, or give the sink another table",
		}
	}
	return stored, nil
}

// swap replaces the record if it is still old, and then holds the new one.
func (s *Sink) swap(ctx context.Context, old, next record) (swapped bool, err error) {
	next.Version = formatVersion
	if next.encoded, err = json.Marshal(next); err != nil {
		return false, fmt.Errorf("encode the cursor: %w", err)
	}
	if swapped, err = s.ledger.Swap(ctx, recordName, old.encoded, next.encoded); swapped {
		s.held = next
	}
	return swapped, err
}

func (s *Sink) explainRefusal(ctx context.Context) error {
	stored, err := s.readRecord(ctx)
	if err != nil {
		return err
	}
	return s.refusalBy(stored)
}

func (s *Sink) refusalBy(stored record) error {
	if stored.Fence > s.held.Fence {
		return &connectors.FencedError{By: stored.Fence}
	}
	return connectors.ErrCursorMoved
}

func (s *Sink) tableExists(ctx context.Context) (bool, error) {
	_, err := s.store.Get(ctx, [][]byte{[]byte(singleKey)}, nil)
	if hbase.IsMissing(err) {
		return false, nil
	}
	return err == nil, err
}

// Cursor implements connectors.Sink. The record outlives a table that is dropped by hand.
func (s *Sink) Cursor(ctx context.Context) (connectors.Cursor, error) {
	if exists, err := s.tableExists(ctx); !exists {
		return connectors.Cursor{}, err
	}
	stored, err := s.readRecord(ctx)
	return stored.Cursor, err
}

// Check implements connectors.Sink.
func (s *Sink) Check(ctx context.Context) error {
	if err := s.store.Check(ctx); err != nil {
		return err
	}
	_, _, err := s.inspect(ctx)
	return err
}

// Claim implements connectors.Sink.
func (s *Sink) Claim(ctx context.Context, fence connectors.Fence) (connectors.Cursor, error) {
	for {
		stored, exists, err := s.inspect(ctx)
		if err != nil {
			return connectors.Cursor{}, err
		}
		next := record{Owner: s.layout.Owner, Fence: fence, Adopted: s.layout.Adopt || exists && stored.Adopted}
		if exists && stored.Owner == next.Owner {
			next.Cursor = stored.Cursor
		}
		switch {
		case stored.Fence > fence:
			return connectors.Cursor{}, &connectors.FencedError{By: stored.Fence}
		case exists && stored.Owner == next.Owner && stored.Fence == fence:
			s.held = stored
			return stored.Cursor, nil
		case stored.encoded == nil:
			if err := s.ledger.Create(ctx); err != nil {
				return connectors.Cursor{}, err
			}
		}
		// The cursor is cleared before a lost table is made again, so that no crash leaves it with an empty one.
		swapped, err := s.swap(ctx, stored, next)
		if swapped {
			if err = s.store.Create(ctx); err == nil {
				return next.Cursor, nil
			}
		}
		if err != nil {
			return connectors.Cursor{}, err
		}
	}
}

// inspect reads the record, and refuses a table that is not this sink's to take.
func (s *Sink) inspect(ctx context.Context) (stored record, exists bool, err error) {
	if exists, err = s.tableExists(ctx); err != nil {
		return stored, false, err
	}
	if stored, err = s.readRecord(ctx); err != nil || !exists || s.layout.Adopt {
		return stored, exists, err
	}
	refuse := func(reason string) error {
		return &connectors.SetupError{
			Cause:  fmt.Sprintf("the HBase table %s %s", s.config.Table, reason),
			Remedy: "give the sink another table, or set adopt: true to let it overwrite and delete that one's rows",
		}
	}
	if stored.encoded == nil {
		if filled, err := s.hasRows(ctx); !filled {
			return stored, true, err
		}
		// A writer may have claimed the table and written to it meanwhile.
		if stored, err = s.readRecord(ctx); err != nil {
			return stored, true, err
		}
		if stored.encoded == nil {
			return stored, true, refuse("already has rows, and no record that a sink wrote them")
		}
	}
	if stored.Owner != s.layout.Owner {
		return stored, true, refuse("belongs to the sink " + stored.Owner)
	}
	return stored, true, nil
}

func (s *Sink) hasRows(ctx context.Context) (bool, error) {
	for _, err := range s.store.Scan(ctx, connectors.KeyRange{}, nil) {
		return err == nil, err
	}
	return false, nil
}
