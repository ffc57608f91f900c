package exchange

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"iter"

	"millrace/connectors"
	"millrace/internal/row"
)

// copyBytes is how much of a copy goes into one transaction.
const copyBytes = 32 << 20

// Sink is the sender. Its layout must be a bag.
type Sink struct {
	journal connectors.Journal
	// appender is nil until a claim, and after an error. last is the head that it last committed.
	appender connectors.Appender
	last     head
	// seen is the extent at which last was known to be the last.
	seen connectors.Extent
}

var _ connectors.Sink = (*Sink)(nil)

// NewSink takes ownership of the journal.
func NewSink(journal connectors.Journal) *Sink { return &Sink{journal: journal} }

// Traits implements connectors.Sink.
func (s *Sink) Traits() connectors.Traits { return connectors.Traits{Fingerprint: s.journal.String()} }

// NewCodec implements connectors.Sink.
func (*Sink) NewCodec() connectors.Codec { return codec{} }

// Check implements connectors.Sink. Nothing can be told before a claim.
func (*Sink) Check(context.Context) error { return nil }

// Counters implements connectors.Sink.
func (*Sink) Counters() map[string]int64 { return nil }

// Scan yields nothing, so that a resync writes every row.
func (*Sink) Scan(context.Context, [][]byte) iter.Seq2[connectors.Chunk, error] {
	return func(func(connectors.Chunk, error) bool) {}
}

// Close implements connectors.Sink.
func (s *Sink) Close() error {
	s.dropAppender()
	return s.journal.Close()
}

func (s *Sink) dropAppender() {
	if s.appender != nil {
		s.appender.Close()
	}
	s.appender = nil
}

func (h head) cursor() connectors.Cursor {
	if h.Cursor == nil {
		return connectors.Cursor{}
	}
	return *h.Cursor
}

func (s *Sink) lastOf(ctx context.Context, extent connectors.Extent) (head, error) {
	entry, err := s.journal.Last(ctx, extent)
	if entry == nil || err != nil {
		return head{Journal: extent.ID}, err
	}
	h, err := parseHead(entry)
	if h.Journal != extent.ID {
		// Its writer went on into a new topic of the old one's name.
		h.Journal, h.Cursor = extent.ID, nil
	}
	return h, err
}

// Cursor implements connectors.Sink.
func (s *Sink) Cursor(ctx context.Context) (connectors.Cursor, error) {
	extent, err := s.journal.Extent(ctx)
	if err != nil {
		return connectors.Cursor{}, err
	}
	last, err := s.lastOf(ctx, extent)
	return last.cursor(), err
}

// Claim implements connectors.Sink.
func (s *Sink) Claim(ctx context.Context, fence connectors.Fence) (connectors.Cursor, error) {
	err := s.claim(ctx, fence)
	if err != nil {
		s.dropAppender()
	}
	return s.last.cursor(), err
}

func (s *Sink) claim(ctx context.Context, fence connectors.Fence) error {
	look := func(extent connectors.Extent) (head, error) {
		last, err := s.lastOf(ctx, extent)
		if err == nil && last.Fence > fence {
			err = &connectors.FencedError{By: last.Fence}
		}
		return last, err
	}
	// To take the journal would abort the present writer's work, so look first.
	extent, err := s.journal.Extent(ctx)
	held := s.appender != nil && s.last.Fence == fence && extent.ID == s.last.Journal
	if err != nil || held && extent.End == s.seen.End {
		return err
	}
	last, err := look(extent)
	// The latest commit may not show yet.
	if err != nil || held && last.Fence == fence && last.Serial <= s.last.Serial {
		s.seen = extent
		return err
	}
	s.dropAppender()
	if s.appender, extent, err = s.journal.Claim(ctx); err != nil {
		return err
	}
	if s.last, err = look(extent); err != nil {
		return err
	}
	s.last.Fence = fence
	return s.commit(ctx, head{Cursor: new(s.last.cursor())}, nil)
}

func (s *Sink) append(ctx context.Context, h head, changes connectors.Changes) error {
	h.Version, h.Journal, h.Fence, h.Serial = formatVersion, s.last.Journal, s.last.Fence, s.last.Serial+1
	text, err := json.Marshal(h)
	if s.last = h; err != nil {
		return err
	}
	return s.appender.Append(ctx, text, changes)
}

func (s *Sink) commit(ctx context.Context, h head, changes connectors.Changes) error {
	if err := s.append(ctx, h, changes); err != nil {
		return err
	}
	return s.appender.Commit(ctx)
}

// Apply implements connectors.Sink. A write from the zero cursor is a copy.
func (s *Sink) Apply(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	if s.appender == nil || !from.Same(s.last.cursor()) {
		return connectors.ErrCursorMoved
	}
	err := s.write(ctx, chunks, from.Same(connectors.Cursor{}), to)
	if err != nil {
		s.dropAppender()
	}
	return err
}

func (s *Sink) write(ctx context.Context, chunks iter.Seq2[connectors.Chunk, error], copying bool, to connectors.Cursor) error {
	next, uncommitted := head{Copy: copying}, 0
	var changes connectors.Changes
	for chunk, err := range chunks {
		for i := 0; i < len(chunk) && err == nil; i++ {
			for left := max(chunk[i].Weight, -chunk[i].Weight); left > 0 && err == nil; left-- {
				if changes.Add(0, chunk[i].Weight, chunk[i].Key); len(changes) < connectors.BatchBytes/2 {
					continue
				}
				send := s.append
				if uncommitted += len(changes); copying && uncommitted > copyBytes {
					send, uncommitted = s.commit, 0
				}
				err = send(ctx, next, changes)
				next, changes = head{}, make(connectors.Changes, 0, cap(changes))
			}
		}
		if err != nil {
			return err
		}
	}
	next.Cursor = &to
	return s.commit(ctx, next, changes)
}

// codec leaves a row packed.
type codec struct{}

func (codec) AppendKey(dst []byte, fields [][]byte) ([]byte, error) {
	for _, field := range fields {
		dst = row.AppendField(dst, field)
	}
	return dst, nil
}

func (codec) AppendValue(dst []byte, _ [][]byte) ([]byte, error) { return dst, nil }
func (codec) ShowKey(key []byte) string                          { return hex.EncodeToString(key) }
func (codec) ShowValue([]byte) map[string]string                 { return nil }
