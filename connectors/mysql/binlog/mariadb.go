package binlog

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
)

// MariaDB's own events.
const (
	mariaAnnotationEvent       = 160
	mariaCheckpointEvent       = 161
	mariaGTIDEvent             = 162
	mariaGTIDListEvent         = 163
	mariaEncryptionEvent       = 164
	mariaCompressedQueryEvent  = 165
	mariaCompressedWriteEvent  = 166
	mariaCompressedUpdateEvent = 167
	mariaCompressedDeleteEvent = 168
)

// readMariaGTID reads the event that is also MariaDB's BEGIN and XA START.
func (r *Reader) readMariaGTID(event []byte) error {
	const standalone, hasCommitID, preparedXA, alterStages = 1, 2, 64, 2 | 4 | 8
	body, le := event[headerSize:], binary.LittleEndian
	if len(body) < 13 {
		return corrupt("GTID")
	}
	r.step.GTID = GTID{Number: int64(le.Uint64(body)), Domain: le.Uint32(body[8:]), Origin: le.Uint32(event[5:])}
	// More flags follow. Those of an XA transaction lie further on, and do not matter.
	more := 13 + 8*int(body[12]&hasCommitID/hasCommitID)
	r.staged = body[12]&standalone != 0 && more < len(body) && body[more]&alterStages != 0
	if r.explicit = body[12]&standalone == 0; body[12]&preparedXA != 0 {
		r.beginTwoPhase()
	}
	return nil
}

// maxEvent is the largest that a server sends.
const maxEvent = 1 << 30

// inflate undoes log_bin_compress. The first byte says how many give the length, and zlib's data follows.
func inflate(data []byte) (plain []byte, err error) {
	if len(data) == 0 || len(data) <= int(data[0]&7) {
		return nil, corrupt("compressed event")
	}
	in, err := zlib.NewReader(bytes.NewReader(data[1+data[0]&7:]))
	if err == nil {
		plain, err = io.ReadAll(io.LimitReader(in, maxEvent))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", corrupt("compressed event"), err)
	}
	return plain, nil
}
