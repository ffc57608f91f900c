package plan

import (
	"hash/crc32"
	"strconv"

	"millrace/internal/expr"
	"millrace/internal/row"
)

// Shard is one of some equal parts. Index counts from 0.
type Shard struct{ Index, Count int }

// Split says which rows of a table or a view are a shard's.
type Split struct {
	Shard
	// Field decides, by the hash of Key, which reads it as slot 0. With no Key, the partitions of a topic do.
	Field int
	Key   *expr.Expr
}

// Owner returns a test of whether a row with some value in Field is the shard's. It serves one goroutine.
// States and sinks depend on its answers, so they must never change.
func (s *Split) Owner() func(field []byte) bool {
	pack, fields := expr.CompileRow([]*expr.Expr{s.Key}), make([][]byte, 1)
	_, bare := s.Key.Slot()
	var key, digits []byte
	return func(hashed []byte) bool {
		if !bare {
			// A value that has no key fails wherever it goes.
			fields[0] = hashed
			var err error
			if key, err = pack(key[:0], fields); err != nil {
				return s.Index == 0
			}
			hashed, _ = row.Next(key)
		}
		// What may be an integer is hashed as its digits, which MySQL can do too.
		if len(hashed) > 0 && row.IsInt64(hashed) {
			digits = strconv.AppendInt(digits[:0], row.Int64(hashed), 10)
			hashed = digits
		} else if len(hashed) == 9 && hashed[0] == 0 {
			digits = strconv.AppendUint(digits[:0], row.Uint64(hashed), 10)
			hashed = digits
		}
		return crc32.ChecksumIEEE(hashed)%uint32(s.Count) == uint32(s.Index)
	}
}
