package sink

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"millrace/connectors"
	"millrace/internal/row"
	"millrace/internal/wide"
)

const (
	// singleKey is that of a view with one row and no key.
	singleKey = "row"
	// escapedPrefix starts the row key for values that a declared table's key cannot hold. It is not
	// UTF-8, and is longer than any number in the java encoding.
	escapedPrefix = "\xffescaped:"
	escapedNull   = "%N"
)

var keyEscaper = strings.NewReplacer("%", "%25", wide.DefaultSeparator, "%3A")

// codec has no state. A Record's Key is the row key. Its Value is each cell's qualifier and bytes as
// packed fields, in HBase's order.
type codec struct {
	// table is the view as it would be declared, but that the key's columns have cells too.
	table wide.Table
	// order lists the columns by qualifier.
	order []int
}

func newCodec(config Config, layout connectors.Layout) (*codec, error) {
	c := &codec{table: wide.Table{Key: wide.Key{Columns: layout.Key, Separator: wide.DefaultSeparator}, Zone: layout.Zone}}
	for _, column := range layout.Columns {
		if column.Name == wide.Marker {
			return nil, fmt.Errorf("the column name %s is kept for a row of nothing but NULLs; give the column another", wide.Marker)
		}
		c.table.Columns = append(c.table.Columns, wide.Column{Name: column.Name, Type: column.Type, Encoding: config.Encoding})
	}
	c.order = c.table.AllColumns()
	slices.SortFunc(c.order, func(a, b int) int { return strings.Compare(layout.Columns[a].Name, layout.Columns[b].Name) })
	return c, nil
}

func (c *codec) AppendKey(dst []byte, fields [][]byte) ([]byte, error) {
	columns := c.table.Key.Columns
	if len(columns) == 0 {
		return append(dst, singleKey...), nil
	}
	parts := make([][]byte, len(columns))
	for i, column := range columns {
		parts[i] = fields[column]
	}
	if key, err := c.table.PackedKey(parts); err == nil && !bytes.HasPrefix(key, []byte(escapedPrefix)) {
		return append(dst, key...), nil
	}
	spelled := make([]string, len(columns))
	for i, part := range parts {
		spelled[i] = escapedNull
		if column := c.table.Columns[columns[i]]; part != nil {
			column.Encoding = wide.Text
			text, err := column.AppendCell(nil, part, c.table.Zone)
			if err != nil {
				return dst, err
			}
			spelled[i] = keyEscaper.Replace(string(text))
		}
	}
	return append(append(dst, escapedPrefix...), strings.Join(spelled, wide.DefaultSeparator)...), nil
}

func (c *codec) AppendValue(dst []byte, fields [][]byte) (_ []byte, err error) {
	cell := make([]byte, 0, 64)
	for _, i := range c.order {
		if column := &c.table.Columns[i]; fields[i] != nil {
			if cell, err = column.AppendCell(cell[:0], fields[i], c.table.Zone); err != nil {
				return dst, fmt.Errorf("column %s: %w", column.Name, err)
			}
			dst = row.AppendBytes(row.AppendBytes(dst, []byte(column.Name)), cell)
		}
	}
	return dst, nil
}

// AppendMarked implements connectors.Marker. Cells that are no column are left out, as in any write.
func (c *codec) AppendMarked(dst []byte, scanned connectors.Record, deletedAt []byte) (_ []byte, ok bool) {
	cells := map[string][]byte{}
	for qualifier, cell := range cellsOf(scanned.Value) {
		cells[string(qualifier)] = cell
	}
	mark, err := c.table.Columns[len(c.table.Columns)-1].AppendCell(nil, deletedAt, c.table.Zone)
	cells[connectors.DeletedAt.Name] = mark
	for _, i := range c.order {
		name := c.table.Columns[i].Name
		if cell, has := cells[name]; has {
			dst = row.AppendBytes(row.AppendBytes(dst, []byte(name)), cell)
		}
	}
	return dst, err == nil
}

func (c *codec) ShowKey(key []byte) string {
	if len(c.table.Key.Columns) > 0 {
		if id, err := c.table.ID(key); err == nil && utf8.ValidString(id) {
			return id
		}
	}
	return strconv.Quote(string(key))
}

func (c *codec) ShowValue(value []byte) map[string]string {
	shown := map[string]string{}
	for qualifier, cell := range cellsOf(value) {
		name := string(qualifier)
		shown[name] = strconv.Quote(string(cell))
		if i := c.table.Find(name); i >= 0 {
			shown[name] = c.table.Columns[i].ShowCell(cell, c.table.Zone)
		}
	}
	return shown
}

// valueOf returns the Value for the cells of a stored row.
func valueOf(cells []wide.Cell) (value []byte) {
	for _, cell := range cells {
		if string(cell.Qualifier) != wide.Marker {
			value = row.AppendBytes(row.AppendBytes(value, cell.Qualifier), cell.Value)
		}
	}
	return value
}

// cellsOf yields a Value's qualifiers, each with its bytes.
func cellsOf(value []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func([]byte, []byte) bool) {
		for rest := value; len(rest) > 0; {
			var qualifier, cell []byte
			qualifier, rest = row.Next(rest)
			if cell, rest = row.Next(rest); !yield(qualifier, cell) {
				return
			}
		}
	}
}
