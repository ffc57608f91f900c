package shadow

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"os"
	"sync"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/workers/reconcile"
)

// Sink stands in for a real one. It is a file of all the view's changes, whose weights its readers add up.
type Sink struct {
	// trial, unless it has no Sink, is the real one. Its codec is given each row, and nothing is written to it.
	trial reconcile.Target
	// width is that of the stored rows, which may end in a NULL that the view lacks.
	width int
	file  *os.File

	mu     sync.Mutex
	size   int64
	cursor connectors.Cursor
}

var _ connectors.Sink = (*Sink)(nil)

// Rows yields every change so far.
func (s *Sink) Rows(yield func(packed []byte, weight int64) error) error {
	s.mu.Lock()
	in := bufio.NewReader(io.NewSectionReader(s.file, 0, s.size))
	s.mu.Unlock()
	var packed []byte
	for {
		weight, err := binary.ReadVarint(in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		length, lengthErr := binary.ReadUvarint(in)
		if err = errors.Join(err, lengthErr); err == nil {
			packed = append(row.Reuse(packed), make([]byte, length)...)
			_, err = io.ReadFull(in, packed)
		}
		if err == nil {
			err = yield(packed, weight)
		}
		if err != nil {
			return err
		}
	}
}

// Apply implements connectors.Sink.
func (s *Sink) Apply(_ context.Context, chunks iter.Seq2[connectors.Chunk, error], from, to connectors.Cursor) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.cursor.Same(from) {
		return connectors.ErrCursorMoved
	}
	size, out := s.size, bufio.NewWriter(io.NewOffsetWriter(s.file, s.size))
	for chunk, err := range chunks {
		if err != nil {
			return err
		}
		for _, r := range chunk {
			head := binary.AppendUvarint(binary.AppendVarint(out.AvailableBuffer(), r.Weight), uint64(len(r.Key)))
			size += int64(len(head) + len(r.Key))
			// Flush reports what goes wrong.
			_, _ = out.Write(head)
			_, _ = out.Write(r.Key)
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	s.size, s.cursor = size, to
	return nil
}

// Scan implements connectors.Sink, with weights that a comparison adds up.
func (s *Sink) Scan(context.Context, [][]byte) iter.Seq2[connectors.Chunk, error] {
	out := reconcile.NewEncoder(s, connectors.Layout{})
	return out.Stream(func() error {
		return s.Rows(func(packed []byte, weight int64) error {
			return out.Record(connectors.Record{Key: packed, Weight: weight})
		})
	})
}

// Claim implements connectors.Sink.
func (s *Sink) Claim(ctx context.Context, _ connectors.Fence) (connectors.Cursor, error) {
	return s.Cursor(ctx)
}

// Cursor implements connectors.Sink.
func (s *Sink) Cursor(context.Context) (connectors.Cursor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cursor, nil
}

// Traits implements connectors.Sink.
func (s *Sink) Traits() connectors.Traits { return connectors.Traits{} }

// Check implements connectors.Sink.
func (s *Sink) Check(context.Context) error { return nil }

// Counters implements connectors.Sink.
func (s *Sink) Counters() map[string]int64 { return nil }

// Close implements connectors.Sink.
func (s *Sink) Close() error { return s.file.Close() }

// NewCodec implements connectors.Sink.
func (s *Sink) NewCodec() connectors.Codec {
	c := &codec{fields: make([][]byte, s.width)}
	if s.trial.Sink != nil {
		c.trial = s.trial.Sink.NewCodec()
	}
	return c
}

// codec makes the packed row itself a record's key.
type codec struct {
	trial  connectors.Codec
	fields [][]byte
	tried  []byte
}

func (c *codec) AppendKey(dst []byte, fields [][]byte) (_ []byte, err error) {
	if copy(c.fields, fields); c.trial != nil {
		if c.tried, err = c.trial.AppendKey(row.Reuse(c.tried), c.fields); err == nil {
			c.tried, err = c.trial.AppendValue(c.tried, c.fields)
		}
	}
	for _, field := range c.fields {
		dst = row.AppendField(dst, field)
	}
	return dst, err
}

func (*codec) AppendValue(dst []byte, _ [][]byte) ([]byte, error) { return dst, nil }
func (*codec) ShowKey([]byte) string                              { return "" }
func (*codec) ShowValue([]byte) map[string]string                 { return nil }
