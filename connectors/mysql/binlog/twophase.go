package binlog

import (
	"encoding/binary"

	"millrace/internal/row"
)

const (
	// maxHeld bounds the row images that are held back of one XA transaction.
	maxHeld = 16 << 20
	// omittedRowsEvent is our own, and stands for rows that were not held. It has their event's table id and flags.
	omittedRowsEvent = 255
)

// twoPhase holds back the events of an XA transaction, since the log has them before it is decided.
// Held events are a stored format: each is a packed field.
type twoPhase struct {
	holding bool
	name    string
	held    []byte
	// replay is the events that are yet to be interpreted.
	replay []byte
}

func (r *Reader) beginTwoPhase() { r.explicit, r.xa.holding, r.xa.held = true, true, nil }

// hold keeps an event if it may change a table. Of a table that is not watched it keeps no rows.
func (r *Reader) hold(event []byte) (held bool, err error) {
	kind, body := event[4], event[headerSize:]
	switch {
	case kind == tableMapEvent:
		err = r.readTableMap(body)
	case kind == queryEvent, kind == executeLoadEvent, kind == mariaCompressedQueryEvent:
		if err = r.readQuery(kind, body); r.step.Kind != Statement && r.step.Kind != RollbackTo {
			return true, err
		}
		r.step.Kind = Other
	case rowsKinds[kind] == Other || len(body) < tableIDSize+4:
		return false, nil
	default:
		if table := r.tables[tableID(body)]; table == nil || table.Watched < 0 || len(r.xa.held)+len(event) > maxHeld {
			event = append([]byte(nil), event[:headerSize+tableIDSize+4]...)
			event[4] = omittedRowsEvent
			binary.LittleEndian.PutUint16(event[headerSize+tableIDSize+2:], 0)
		}
	}
	r.xa.held = row.AppendBytes(r.xa.held, event)
	return true, err
}

func (r *Reader) prepare(onePhase bool) error {
	held := r.xa.held
	if r.xa.holding, r.xa.held = false, nil; onePhase {
		r.Replay(held)
		r.ending = true
		return nil
	}
	r.step.Name, r.step.Held = r.xa.name, held
	return r.end(Prepare)
}

// Replay makes the steps that a Prepare held the next ones. It follows a CommitPrepared.
func (r *Reader) Replay(held []byte) { r.xa.replay = held }

func (r *Reader) replayNext() error {
	var event []byte
	if event, r.xa.replay = row.Next(r.xa.replay); len(event) < headerSize {
		return corrupt("prepared transaction")
	}
	// A statement among them does not end the transaction.
	ending := r.ending
	err := r.interpret(event)
	r.ending = ending
	return err
}
