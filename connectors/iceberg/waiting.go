package iceberg

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/state"
)

// waitingRoom holds, on disk if need be, the rows that cannot go straight to the one open file.
// They are written at the end, a partition at a time.
type waitingRoom struct {
	dir    string
	memory int64

	store *state.Store
	rows  *state.Scratch
	// An item is its partition, sort key and ticket; then the row; then trailerBytes.
	head, rest []byte
}

// trailerBytes hold the place that a row comes from, and the row's length.
const trailerBytes = 12

func sortingFailed(err error) error { return connectors.Retry(fmt.Errorf("sorting rows: %w", err)) }

// nextTicket opens the room, and must precede each add.
func (w *waitingRoom) nextTicket() (ticket uint32, err error) {
	if w.store == nil {
		if err = os.RemoveAll(w.dir); err == nil {
			w.store, err = state.Open(w.dir, w.memory)
		}
		if err != nil {
			return 0, sortingFailed(err)
		}
		w.rows = w.store.Scratch()
	}
	if ticket = uint32(w.rows.Added()); int(ticket) != w.rows.Added() {
		return 0, errors.New("one commit to a partitioned or sorted table holds at most 4,294,967,296 rows; load the view in parts")
	}
	return ticket, nil
}

// add takes a row. Those of one partition leave in the order of their sort keys, and then as they came.
func (w *waitingRoom) add(partition, sortKey []byte, from place, packed []byte) {
	w.head = binary.BigEndian.AppendUint32(append(row.AppendBytes(w.head[:0], partition), sortKey...), uint32(w.rows.Added()))
	w.rest = append(w.rest[:0], packed...)
	for _, number := range [...]uint32{from.file, from.position, uint32(len(packed))} {
		w.rest = binary.BigEndian.AppendUint32(w.rest, number)
	}
	w.rows.Add(w.head, w.rest, 1)
}

// drain leaves the room empty. What it passes is valid only during the visit.
func (w *waitingRoom) drain(visit func(partition []byte, from place, packed []byte) error) error {
	if w.store == nil {
		return nil
	}
	w.head, w.rest = nil, nil
	return w.rows.Drain(func(item []byte, _ int64) error {
		partition, _ := row.Next(item)
		end := len(item) - trailerBytes
		from := place{binary.BigEndian.Uint32(item[end:]), binary.BigEndian.Uint32(item[end+4:])}
		return visit(partition, from, item[end-int(binary.BigEndian.Uint32(item[end+8:])):end])
	})
}

// abandon forgets the rows of a commit that failed.
func (w *waitingRoom) abandon() {
	if w.store != nil && w.rows.Added() > 0 {
		// The folder is emptied before its next use.
		_ = w.close()
	}
}

func (w *waitingRoom) close() error {
	if w.store == nil {
		return nil
	}
	err := errors.Join(w.rows.Reset(), w.store.Close(), os.RemoveAll(w.dir))
	w.store, w.rows = nil, nil
	return err
}
