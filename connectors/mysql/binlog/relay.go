package binlog

import (
	"encoding/binary"
	"time"
)

// A log can be passed on as runs of its events. Rotations and formats are left out, and a Place stands for them.

// Place is all that a Reader must know to begin at an event.
type Place struct {
	Point
	Created  uint32 `json:"created"`
	Checksum bool   `json:"checksum,omitempty"`
}

// Place is where the Reader is. Its Created is 0 between two files.
func (r *Reader) Place() Place { return Place{r.At, r.Created, r.checksum} }

// Pass reads an event without interpreting it. It returns that whole, or nil if it is not to be passed on.
func (r *Reader) Pass() (event []byte, idle bool, err error) {
	if event, err = r.events.Event(); err != nil {
		return nil, false, err
	}
	bare, err := r.verify(event)
	if err != nil {
		return nil, false, err
	}
	if wanted, err := r.advance(bare); !wanted {
		return nil, bare[4] == heartbeatEvent, err
	}
	return event, false, nil
}

// Jump may be called by the Reader's Events, which then return a nil event.
func (r *Reader) Jump(to Place, idle bool) {
	if r.At, r.Created, r.checksum = to.Point, to.Created, to.Checksum; idle {
		r.step.Kind = Idle
	}
}

// Cut returns the first of some events that lie end to end, and the rest.
func Cut(events []byte) (first, rest []byte, _ error) {
	if len(events) < headerSize {
		return nil, nil, corrupt("run of events")
	}
	size := int64(binary.LittleEndian.Uint32(events[9:]))
	if size < headerSize || size > int64(len(events)) {
		return nil, nil, corrupt("run of events")
	}
	return events[:size:size], events[size:], nil
}

// LoggedAt is when the statement of an event that Pass gave began.
func LoggedAt(event []byte) time.Time { return time.Unix(int64(binary.LittleEndian.Uint32(event)), 0) }
