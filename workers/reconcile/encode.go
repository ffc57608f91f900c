package reconcile

import (
	"errors"
	"iter"

	"millrace/connectors"
	"millrace/internal/row"
)

// Records is a stream of records, as sinks take and give them.
type Records = iter.Seq2[connectors.Chunk, error]

// A chunk is handed on at either size.
const (
	chunkRecords = 1024
	chunkBytes   = 256 << 10
)

// Encoder turns a view's rows into streams of one sink's records. It serves one stream at a time.
type Encoder struct {
	codec  connectors.Codec
	nested connectors.Nested
	layout connectors.Layout
	fields [][]byte
	chunk  connectors.Chunk
	arena  []byte
	yield  func(connectors.Chunk, error) bool
}

// NewEncoder returns an Encoder for a sink that was opened with layout.
func NewEncoder(sink connectors.Sink, layout connectors.Layout) *Encoder {
	e := &Encoder{codec: sink.NewCodec(), layout: layout, fields: make([][]byte, len(layout.Columns)), arena: []byte{}}
	e.nested, _ = e.codec.(connectors.Nested)
	return e
}

var errUnwanted = errors.New("the consumer wants no more")

// Stream yields the records that produce gives to Row, Delete, Change and Record.
func (e *Encoder) Stream(produce func() error) Records {
	return func(yield func(connectors.Chunk, error) bool) {
		e.yield, e.chunk, e.arena = yield, e.chunk[:0], e.arena[:0]
		err := produce()
		if err == nil && len(e.chunk) > 0 {
			err = e.flush()
		}
		if err != nil && !errors.Is(err, errUnwanted) {
			yield(nil, err)
		}
	}
}

// Row adds a packed row of the view.
func (e *Encoder) Row(packed []byte, weight int64) error {
	row.Split(e.fields, packed)
	r, err := e.encode(true)
	if r.Weight = weight; err != nil {
		return err
	}
	return e.add(r)
}

// Delete adds the removal of the row whose key columns are packed in key.
func (e *Encoder) Delete(key []byte) error {
	clear(e.fields)
	for _, column := range e.layout.Key {
		e.fields[column], key = row.Next(key)
	}
	r, err := e.encode(false)
	if r.Weight = -1; err != nil {
		return err
	}
	return e.add(r)
}

// Change adds the replacement of one key's packed row, with Record.Before. An empty row is none.
func (e *Encoder) Change(before, after []byte) (err error) {
	if len(before) == 0 {
		return e.Row(after, 1)
	}
	row.Split(e.fields, before)
	old, err := e.encode(true)
	r := connectors.Record{Key: old.Key, Weight: -1}
	if err == nil && len(after) > 0 {
		row.Split(e.fields, after)
		r, err = e.encode(true)
		r.Weight = 1
	}
	if r.Before = old.Value; err != nil {
		return err
	}
	return e.add(r)
}

// Record adds a copy of a record that is in the sink's form already.
func (e *Encoder) Record(r connectors.Record) error {
	if r.Key, r.Value = e.keep(r.Key), e.keep(r.Value); r.Before != nil {
		r.Before = e.keep(r.Before)
	}
	return e.add(r)
}

func (e *Encoder) keep(bytes []byte) []byte {
	start := len(e.arena)
	e.arena = append(e.arena, bytes...)
	return e.arena[start:]
}

func (e *Encoder) encode(withValue bool) (r connectors.Record, err error) {
	start := len(e.arena)
	if e.nested != nil && withValue {
		var valueAt int
		if e.arena, valueAt, err = e.nested.AppendNested(e.arena, e.fields); err != nil {
			return r, err
		}
		return connectors.Record{Key: e.arena[start:], Value: e.arena[valueAt:]}, nil
	}
	if e.arena, err = e.codec.AppendKey(e.arena, e.fields); err != nil {
		return r, err
	}
	keyEnd := len(e.arena)
	if withValue {
		if e.arena, err = e.codec.AppendValue(e.arena, e.fields); err != nil {
			return r, err
		}
	}
	return connectors.Record{Key: e.arena[start:keyEnd], Value: e.arena[keyEnd:]}, nil
}

func (e *Encoder) add(r connectors.Record) error {
	e.chunk = append(e.chunk, r)
	if len(e.chunk) < chunkRecords && len(e.arena) < chunkBytes {
		return nil
	}
	return e.flush()
}

func (e *Encoder) flush() error {
	wanted := e.yield(e.chunk, nil)
	clear(e.chunk)
	clear(e.fields)
	e.chunk, e.arena = e.chunk[:0], row.Reuse(e.arena)
	if !wanted {
		return errUnwanted
	}
	return nil
}
