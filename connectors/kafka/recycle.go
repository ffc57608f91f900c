package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// recycler lends the client the memory of an opened batch, which comes back when its last record is taken.
type recycler struct {
	bytes, records sync.Pool
}

var (
	recycling                         = &recycler{}
	_         kgo.PoolDecompressBytes = recycling
	_         kgo.PoolRecords         = recycling
)

// mostRecycled keeps one outsize batch from being held, and cleared, for every small one.
const mostRecycled = 4 << 20

func borrow[T any](from *sync.Pool) []T {
	if held, ok := from.Get().(*[]T); ok {
		return (*held)[:0]
	}
	return nil
}

func (r *recycler) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return borrow[byte](&r.bytes)
}

func (r *recycler) PutDecompressBytes(used []byte) {
	if cap(used) <= mostRecycled {
		r.bytes.Put(&used)
	}
}

func (r *recycler) GetRecords(int) []kgo.Record { return borrow[kgo.Record](&r.records) }

func (r *recycler) PutRecords(used []kgo.Record) { r.records.Put(&used) }
