package redis

import (
	"fmt"
	"iter"
	"strings"

	"github.com/dustin/go-humanize"

	"millrace/connectors"
	"millrace/internal/status"
)

// largeRecord is the least that Redis lets its limits on a request be.
const largeRecord = 1 << 20

// largest is the largest record of a write, if that is large.
type largest struct {
	key  string
	size int
}

func (l *largest) among(chunks iter.Seq2[connectors.Chunk, error]) iter.Seq2[connectors.Chunk, error] {
	return func(yield func(connectors.Chunk, error) bool) {
		for chunk, err := range chunks {
			for i := range chunk {
				if r := &chunk[i]; r.Weight > 0 && len(r.Value) > max(l.size, largeRecord) {
					l.key, l.size = string(r.Key), len(r.Value)
				}
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// explain adds to a write's error what a large record may have to do with it. Redis hangs up on a
// request over its limits, mostly before its reason can be read, so that looks like an outage.
func (l *largest) explain(err error) error {
	refused := err != nil && strings.Contains(err.Error(), "Protocol error")
	if l.size == 0 || !refused && connectors.FailureOf(err) != status.Unreachable {
		return err
	}
	explained := &connectors.SetupError{
		Cause: fmt.Sprintf("%v, while the key %.200q was being given %s", err, l.key, humanize.IBytes(uint64(l.size))),
		Remedy: fmt.Sprintf("if the server is up, set its proto-max-bulk-len and client-query-buffer-limit to at least %dmb, or leave the large column out of the view",
			(l.size+atomicBytes)>>20+2),
		Guess: !refused,
	}
	if refused {
		return explained
	}
	return connectors.OfKind(status.Unreachable, explained)
}

// scanBytes is about how much one round trip of a scan reads.
const scanBytes = 8 << 20

// pace is how many keys a scan reads at once. Sizes are known only afterwards, so it starts small.
type pace struct{ keys int }

func (p *pace) next() int { return max(p.keys, 1) }

func (p *pace) learn(chunk connectors.Chunk) {
	size := 1
	for i := range chunk {
		size += len(chunk[i].Value)
	}
	p.keys = min(4*p.next(), scanPage, max(len(chunk), 1)*scanBytes/size)
}
