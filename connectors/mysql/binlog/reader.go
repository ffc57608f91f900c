// Package binlog reads MySQL's binary log in two separate steps. A Reader turns events into
// the steps of whole transactions, leaving row images as they are and knowing no schema. A
// Decoder turns the columns that someone wants of those images into packed rows.
package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Kind says what a Step is.
type Kind uint8

// A transaction is a Begin, any number of other steps, and a Commit, Rollback or Prepare.
const (
	// Other is an event that needs nothing done.
	Other Kind = iota
	// Idle is a heartbeat.
	Idle
	Begin
	// Insert, Update and Delete hold row images of a watched table.
	Insert
	Update
	Delete
	// Omitted says that rows of a watched table changed, and their images are not to be had.
	Omitted
	// Statement is DDL, or a write that was logged as its text.
	Statement
	// RollbackTo goes back to the savepoint of that Name.
	RollbackTo
	Commit
	Rollback
	// Prepare ends the first half of the XA transaction of that Name, whose steps are held back. A later
	// transaction has CommitPrepared or RollbackPrepared as its only step, unless those are Replayed.
	Prepare
	CommitPrepared
	RollbackPrepared
)

// Step is one thing that happened. Only the fields of its Kind are meaningful, and only until
// the Reader is used again.
type Step struct {
	Kind Kind

	// GTID and Committed, in microseconds since 1970, hold from a Begin until the next.
	GTID      GTID
	Committed int64

	Table *TableMap
	// Images are rows; an Update has each row before and then after.
	Images []byte
	// Before and After say what the images have.
	Before, After Extent
	// NoCascades says that foreign keys took no action that the log lacks.
	NoCascades bool

	Query Query
	Name  string
	// Held is what a prepared transaction did, for Replay.
	Held []byte
}

// Point is a place in one server's log.
type Point struct {
	File   string `json:"file,omitempty"`
	Offset uint64 `json:"offset,omitempty"`
}

// Before reports whether p comes before q. File numbers grow longer after 999999.
func (p Point) Before(q Point) bool {
	switch {
	case p.File == q.File:
		return p.Offset < q.Offset
	case len(p.File) != len(q.File):
		return len(p.File) < len(q.File)
	}
	return p.File < q.File
}

func (p Point) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Events is a dump: it returns one event at a time, each valid until the next.
type Events interface {
	Event() ([]byte, error)
}

// Reader turns a dump into steps.
type Reader struct {
	// At is the end of the last event. Its offset does not wrap at 4 GiB as the events' own do.
	At Point
	// Created is when the current file was started, in Unix seconds, or 0 until that is known.
	Created uint32
	// Open is true from a Begin until the step that ends its transaction.
	Open bool
	// Earlier is the encoded set of the GTIDs before the file, once its start has been read.
	Earlier []byte
	// Relayed says that the events' checksums were verified by Pass, and guarded by others since.
	Relayed bool

	events Events
	watch  func(database, table string) int
	from   Point

	step     Step
	checksum bool
	// explicit says that the open transaction began with BEGIN or XA START, and so has its own end.
	explicit bool
	// staged says that it is a stage of an ALTER, under MariaDB's binlog_alter_two_phase.
	staged bool
	// ending says that the last step was a transaction's only one.
	ending  bool
	xa      twoPhase
	tables  map[uint64]*TableMap
	payload payload
}

// NewReader reads events and ignores those before from. watch numbers the tables whose rows
// are wanted, and returns -1 for the others.
func NewReader(events Events, from Point, watch func(database, table string) int) *Reader {
	return &Reader{events: events, from: from, watch: watch, checksum: true, tables: map[uint64]*TableMap{}}
}

// Close frees what the Reader holds. It leaves the dump open.
func (r *Reader) Close() { r.payload.close() }

// Ready reports whether Next can answer without another event from the dump.
func (r *Reader) Ready() bool { return r.ending || r.payload.active || len(r.xa.replay) > 0 }

const (
	headerSize   = 19
	checksumSize = 4

	queryEvent         = 2
	stopEvent          = 3
	rotateEvent        = 4
	intVarEvent        = 5
	appendBlockEvent   = 9
	deleteFileEvent    = 11
	randEvent          = 13
	userVarEvent       = 14
	formatEvent        = 15
	xidEvent           = 16
	beginLoadEvent     = 17
	executeLoadEvent   = 18
	tableMapEvent      = 19
	writeRowsEventV1   = 23
	updateRowsEventV1  = 24
	deleteRowsEventV1  = 25
	incidentEvent      = 26
	heartbeatEvent     = 27
	rowsQueryEvent     = 29
	writeRowsEvent     = 30
	updateRowsEvent    = 31
	deleteRowsEvent    = 32
	gtidEvent          = 33
	anonymousGTIDEvent = 34
	previousGTIDsEvent = 35
	contextEvent       = 36
	viewChangeEvent    = 37
	prepareEvent       = 38
	partialUpdateEvent = 39
	payloadEvent       = 40
	taggedGTIDEvent    = 42
	ignorableEventFlag = 0x80
)

// ErrUnreadable marks a place in the log past which its changes cannot be known.
var ErrUnreadable = errors.New("the binary log cannot be followed")

func corrupt(what string) error { return fmt.Errorf("%w: malformed %s", ErrUnreadable, what) }

// Next reads at most one event, and returns the step that it makes.
func (r *Reader) Next() (*Step, error) {
	r.step.Kind = Other
	if len(r.xa.replay) > 0 {
		return &r.step, r.replayNext()
	}
	if r.ending {
		r.ending = false
		return &r.step, r.end(Commit)
	}
	if r.payload.active {
		event, err := r.payload.next()
		if err != nil {
			return nil, err
		}
		if err := r.interpret(event); err != nil {
			return nil, err
		}
		r.payload.active = r.Open && !r.ending
		return &r.step, nil
	}
	event, err := r.events.Event()
	if err != nil {
		return nil, err
	}
	if event == nil {
		return &r.step, nil
	}
	if event, err = r.verify(event); err != nil {
		return nil, err
	}
	wanted, err := r.advance(event)
	if wanted {
		err = r.interpret(event)
	}
	return &r.step, err
}

// verify checks an event's length and checksum, and returns it without the checksum.
func (r *Reader) verify(event []byte) ([]byte, error) {
	if len(event) < headerSize || int(binary.LittleEndian.Uint32(event[9:])) != len(event) {
		return nil, corrupt("event header")
	}
	end := len(event) - checksumSize
	if event[4] == formatEvent {
		const crc32Algorithm = 1
		r.checksum = event[end-1] == crc32Algorithm
	}
	if !r.checksum {
		return event, nil
	}
	if end < headerSize || !r.Relayed && crc32.ChecksumIEEE(event[:end]) != binary.LittleEndian.Uint32(event[end:]) {
		return nil, fmt.Errorf("%w: an event fails its checksum", ErrUnreadable)
	}
	return event[:end], nil
}

// advance moves At past an event, and reports whether the event is still to be interpreted.
func (r *Reader) advance(event []byte) (bool, error) {
	body := event[headerSize:]
	if event[4] == rotateEvent {
		if len(body) <= 8 || r.Open {
			return false, corrupt("rotation")
		}
		r.At, r.Created = Point{File: string(body[8:]), Offset: binary.LittleEndian.Uint64(body)}, 0
		return false, nil
	}
	// An event that is sent out of place has no position. One that ends on a multiple of 4 GiB only seems to.
	end, size := binary.LittleEndian.Uint32(event[13:]), binary.LittleEndian.Uint32(event[9:])
	if event[4] == heartbeatEvent {
		r.step.Kind = Idle
		if string(body) != r.At.File {
			return false, nil
		}
	}
	if end != 0 || event[4] != formatEvent && uint32(r.At.Offset)+size == 0 {
		r.At.Offset += uint64(end - uint32(r.At.Offset))
	}
	if event[4] == formatEvent {
		r.Created = binary.LittleEndian.Uint32(event)
		return false, nil
	}
	return event[4] != heartbeatEvent && r.from.Before(r.At), nil
}

func (r *Reader) interpret(event []byte) error {
	body := event[headerSize:]
	if r.xa.holding {
		if held, err := r.hold(event); held {
			return err
		}
	}
	switch kind := event[4]; kind {
	case gtidEvent, anonymousGTIDEvent, taggedGTIDEvent, mariaGTIDEvent:
		if r.Open {
			return corrupt("transaction, which has no end")
		}
		r.step.Kind, r.Open, r.explicit = Begin, true, false
		return r.readGTID(event)
	case tableMapEvent:
		return r.readTableMap(body)
	case xidEvent:
		return r.end(Commit)
	case queryEvent, executeLoadEvent, mariaCompressedQueryEvent:
		return r.readQuery(kind, body)
	case prepareEvent:
		return r.prepare(len(body) > 0 && body[0] != 0)
	case payloadEvent:
		if r.payload.active {
			return corrupt("compressed transaction")
		}
		return r.payload.open(body)
	case incidentEvent:
		return fmt.Errorf("%w: the server logged an incident, which means that changes are missing: %q", ErrUnreadable, bytes.TrimSpace(body[min(3, len(body)):]))
	case previousGTIDsEvent:
		r.Earlier = bytes.Clone(body)
		return nil
	case stopEvent, rowsQueryEvent, intVarEvent, randEvent, userVarEvent,
		beginLoadEvent, appendBlockEvent, deleteFileEvent, contextEvent, viewChangeEvent,
		mariaAnnotationEvent, mariaCheckpointEvent, mariaGTIDListEvent, mariaEncryptionEvent:
		return nil
	default:
		if rowsKinds[kind] != Other {
			return r.readRows(kind, body)
		}
		if event[17]&ignorableEventFlag != 0 {
			return nil
		}
		return fmt.Errorf("%w: an event has the unknown type %d", ErrUnreadable, kind)
	}
}

func (r *Reader) end(kind Kind) error {
	if !r.Open {
		return corrupt("transaction, which has no beginning")
	}
	r.step.Kind, r.Open, r.xa.holding = kind, false, false
	return nil
}
