package plan

import (
	"github.com/cespare/xxhash/v2"

	"millrace/internal/expr"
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
	var key []byte
	return func(field []byte) bool {
		// A value that has no key fails wherever it goes.
		fields[0] = field
		key, _ = pack(key[:0], fields)
		return xxhash.Sum64(key)%uint64(s.Count) == uint64(s.Index)
	}
}
