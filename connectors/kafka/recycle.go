package kafka

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// room is the memory of an opened batch, which is used again once the batch's last record has been taken.
// The client's own recycling clears every byte and counts every record back, at a tenth of the cost of reading.
type room struct {
	decompressor kgo.Decompressor
	decompressed []byte
	records      []kgo.Record
}

var (
	rooms = sync.Pool{New: func() any { return new(room) }}

	_ kgo.PoolRecords         = (*room)(nil)
	_ kgo.PoolDecompressBytes = (*spareBytes)(nil)
)

// Decompress notes which bytes the records will lie in.
func (r *room) Decompress(batch []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	decompressed, err := r.decompressor.Decompress(batch, codec)
	if codec != kgo.CodecNone {
		r.decompressed = decompressed
	}
	return decompressed, err
}

func (r *room) GetRecords(count int) []kgo.Record {
	r.records = slices.Grow(r.records[:0], count)
	return r.records
}

func (r *room) PutRecords([]kgo.Record) {}

func (r *room) leave() {
	recycling.PutDecompressBytes(r.decompressed)
	r.decompressor, r.decompressed = nil, nil
	rooms.Put(r)
}

// spareBytes is what the client decompresses into.
type spareBytes struct{ sync.Pool }

var recycling = &spareBytes{}

// mostRecycled keeps one outsize batch from being held for every small one.
const mostRecycled = 4 << 20

func (s *spareBytes) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	if held, ok := s.Get().(*[]byte); ok {
		return (*held)[:0]
	}
	return nil
}

func (s *spareBytes) PutDecompressBytes(used []byte) {
	if cap(used) > 0 && cap(used) <= mostRecycled {
		s.Put(&used)
	}
}
