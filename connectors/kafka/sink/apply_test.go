package sink

import (
	"bytes"
	"runtime"
	"testing"
)

func TestAPieceHoldsLittleMoreThanItsBytes(t *testing.T) {
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	value := func(n int) []byte { return bytes.Repeat([]byte{byte(n)}, 4000) }
	w, before := &write{room: new(room), Sink: &Sink{writer: &writer{batchBytes: usualBatchBytes}}}, live()
	for w.pieceSize < pieceBytes {
		must(0, w.addRecord(0, nil, nil, value(len(w.piece))))
	}
	if held := live() - before; held > 2*pieceBytes {
		t.Errorf("%d bytes of records hold %d", w.pieceSize, held)
	}
	for n := range w.piece {
		if !bytes.Equal(w.piece[n].Value, value(n)) {
			t.Fatalf("record %d has changed", n)
		}
	}
}
