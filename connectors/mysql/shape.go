package mysql

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"millrace/connectors/mysql/binlog"
)

// The names of a Read's notes start with these. A shape's note is JSON, and a prepared transaction's its held events.
const (
	shapeNote    = "columns "
	preparedNote = "xa "
)

// shape names a table's columns at the reader's place in the log, which by default gives only their types.
// It follows the DDL that is read, and starts again from the catalog at each copy. Its JSON form is a stored format.
type shape struct {
	// Columns is nil if they are unknown.
	Columns []string `json:"columns"`
	// Next is what the catalog had at NextAt, a point that the reader has yet to reach.
	Next   []string     `json:"next,omitempty"`
	NextAt binlog.Point `json:"next_at,omitzero"`
}

func (s *shape) place(column string) int {
	return slices.IndexFunc(s.Columns, func(name string) bool { return strings.EqualFold(name, column) })
}

func (w *watched) noteName() string { return fmt.Sprintf("%s%q", shapeNote, w.name) }

func (w *watched) note() []byte {
	// Strings and numbers always encode.
	text, _ := json.Marshal(w.shape)
	return text
}

func (w *watched) reshape(columns []string) {
	w.shape.Columns = columns
	if w.read != nil {
		w.read.layout = nil
	}
	for _, link := range w.links {
		link.layout = nil
	}
}

// columnsAt must be given points in order.
func (w *watched) columnsAt(at binlog.Point) []string {
	if w.shape.Next != nil && !at.Before(w.shape.NextAt) {
		w.reshape(w.shape.Next)
		w.shape.Next, w.shape.NextAt = nil, binlog.Point{}
	}
	return w.shape.Columns
}

// projection is some columns of a watched table.
type projection struct {
	columns []binlog.Column
	// decoder was made for layout.
	decoder *binlog.Decoder
	layout  *binlog.TableMap
	// owns is nil unless only a share is wanted. deciding decodes its column, into field.
	owns     func(field []byte) bool
	column   int
	deciding *binlog.Decoder
	field    []byte
}

// fit makes the decoder for a layout of the table.
func (p *projection) fit(table *watched, layout *binlog.TableMap) (err error) {
	if p.layout == layout {
		return nil
	}
	names := table.shape.Columns
	if extra := layout.Width() - len(names); names == nil || extra != 0 && extra != table.hidden {
		return fmt.Errorf("it has %d columns, which are not those that its DDL left it with", layout.Width())
	}
	for i, column := range p.columns {
		at := table.shape.place(column.Name)
		if p.columns[i].Index = at; at < 0 {
			return fmt.Errorf("it has no column %s", column.Name)
		}
	}
	if p.decoder, err = binlog.NewDecoder(layout, p.columns); err != nil {
		return err
	}
	if p.layout = layout; p.owns != nil {
		p.deciding = p.decoder.Only(p.column)
	}
	return nil
}

// remember has a note stored with the batch's complete transactions. Nil removes it.
func (r *reading) remember(name string, note []byte) {
	if note == nil {
		delete(r.notes, name)
	} else {
		r.notes[name] = note
	}
	r.batch.note(name, note)
}

// recallShapes gives the watched tables their stored shapes, and forgets those of all others, whose DDL goes unread.
func (r *reading) recallShapes() {
	wanted := map[string]bool{}
	for _, table := range r.watch.tables {
		// A table without one is copied again when its rows are met.
		if wanted[table.noteName()] = true; json.Unmarshal(r.notes[table.noteName()], &table.shape) != nil {
			table.shape = shape{}
		}
	}
	for name := range r.notes {
		if strings.HasPrefix(name, shapeNote) && !wanted[name] {
			r.remember(name, nil)
		}
	}
}
