package binlog

import (
	"encoding/binary"
	"math/bits"

	"millrace/connectors/mysql/wire"
)

// GTID names a transaction on every server that has it. An anonymous one has Number 0.
type GTID struct {
	Server [16]byte
	Tag    string
	Number int64
	// Domain and Origin, a server id, are MariaDB's, and take the place of Server and Tag.
	Domain, Origin uint32
}

// The top bit of a commit time says whether the original server's time follows.
const commitTimeMask = 1<<55 - 1

func (r *Reader) readGTID(event []byte) error {
	kind, body := event[4], event[headerSize:]
	// Before MySQL 8, and in MariaDB, there is only the event's own time.
	r.step.Committed = int64(binary.LittleEndian.Uint32(event)) * 1e6
	switch kind {
	case taggedGTIDEvent:
		return r.readTaggedGTID(body)
	case mariaGTIDEvent:
		return r.readMariaGTID(event)
	}
	// Flags, server, number, the logical clock, then the commit time.
	const clockAt, timeAt, timeSize = 1 + 16 + 8, 1 + 16 + 8 + 17, 7
	if len(body) < clockAt {
		return corrupt("GTID")
	}
	r.step.GTID = GTID{Server: [16]byte(body[1:]), Number: int64(binary.LittleEndian.Uint64(body[17:]))}
	if len(body) >= timeAt+timeSize {
		r.step.Committed = int64(wire.LittleEndian(body[timeAt:timeAt+timeSize]) & commitTimeMask)
	}
	if number := r.step.GTID.Number; number < 0 || (number == 0) != (kind == anonymousGTIDEvent) {
		return corrupt("GTID")
	}
	return nil
}

// readTaggedGTID reads the serialisation that 8.3 introduced: a header of three integers, and
// then fields, each after its number.
func (r *Reader) readTaggedGTID(body []byte) error {
	in := serialised{rest: body}
	in.skip(3)
	in.field(0)
	in.skip(1)
	in.field(1)
	for i := range r.step.GTID.Server {
		r.step.GTID.Server[i] = byte(in.next())
	}
	in.field(2)
	r.step.GTID.Number = int64(in.next() >> 1)
	in.field(3)
	size := in.next()
	if in.failed || size > uint64(len(in.rest)) {
		return corrupt("tagged GTID")
	}
	if tag := in.rest[:size]; string(tag) != r.step.GTID.Tag {
		r.step.GTID.Tag = string(tag)
	}
	in.rest = in.rest[size:]
	in.skip(4)
	in.field(6)
	r.step.Committed = int64(in.next() & commitTimeMask)
	if in.failed || r.step.GTID.Number == 0 {
		return corrupt("tagged GTID")
	}
	return nil
}

type serialised struct {
	rest   []byte
	failed bool
}

// next reads an integer whose trailing one bits count its further bytes.
func (s *serialised) next() uint64 {
	if len(s.rest) == 0 || len(s.rest) <= bits.TrailingZeros8(^s.rest[0]) {
		s.failed = true
		return 0
	}
	size := bits.TrailingZeros8(^s.rest[0]) + 1
	encoded := s.rest[:size]
	s.rest = s.rest[size:]
	if size == 9 {
		return wire.LittleEndian(encoded[1:])
	}
	return wire.LittleEndian(encoded) >> size
}

func (s *serialised) skip(count int) {
	for range count {
		s.next()
	}
}

func (s *serialised) field(number uint64) {
	if s.next() != number {
		s.failed = true
	}
}
