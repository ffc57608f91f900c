package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

// Column is a column to decode, with what the log does not say about it.
type Column struct {
	// Index is its place in the table.
	Index int
	Name  string
	Type  row.Type
	// Charset is nil unless the column holds text in something other than UTF-8.
	Charset Charset
	// BareDoubles is that of AppendJSON.
	BareDoubles bool
}

// Decoder packs some columns of one table's images.
type Decoder struct {
	columns []Column
	layouts []layout
	text    []byte
}

// NewDecoder fails if the table's columns were not logged with the given types.
func NewDecoder(table *TableMap, columns []Column) (*Decoder, error) {
	decoder := &Decoder{columns: columns}
	for _, column := range columns {
		if column.Index >= len(table.columns) || !table.columns[column.Index].holds(&column.Type) {
			return nil, fmt.Errorf("column %s is not logged as %s", column.Name, column.Type)
		}
		decoder.layouts = append(decoder.layouts, table.columns[column.Index])
	}
	return decoder, nil
}

func (l layout) holds(t *row.Type) bool {
	switch l.kind {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		return t.Kind == row.Int && t.Size == l.size
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_VECTOR:
		return t.Kind == row.Text || t.Kind == row.Bytes
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return t.Kind == row.Decimal && t.Precision == l.precision && t.Scale == l.scale
	}
	return t.Kind == kinds[l.kind]
}

var kinds = [256]row.Kind{
	mysql.MYSQL_TYPE_FLOAT: row.Float, mysql.MYSQL_TYPE_DOUBLE: row.Double, mysql.MYSQL_TYPE_YEAR: row.Year,
	mysql.MYSQL_TYPE_BIT: row.Bit, mysql.MYSQL_TYPE_DATE: row.Date, mysql.MYSQL_TYPE_TIME2: row.Time,
	mysql.MYSQL_TYPE_DATETIME2: row.Datetime, mysql.MYSQL_TYPE_TIMESTAMP2: row.Timestamp, mysql.MYSQL_TYPE_ENUM: row.Enum,
	mysql.MYSQL_TYPE_SET: row.Set, mysql.MYSQL_TYPE_JSON: row.JSON, mysql.MYSQL_TYPE_GEOMETRY: row.Geometry,
}

// Same reports whether two images, as Split and Complete left them, are known to agree in the decoder's columns.
func (d *Decoder) Same(before, after [][]byte) bool {
	for i := range d.columns {
		a, b := before[d.columns[i].Index], after[d.columns[i].Index]
		if (a == nil) != (b == nil) || !bytes.Equal(a, b) || len(a) == 1 && (isUnknown(a) || isUnknown(b)) && !isLeftOut(b) {
			return false
		}
	}
	return true
}

// Known reports whether an image, as Split gave it, has all the decoder's columns.
func (d *Decoder) Known(cells [][]byte) bool {
	return !slices.ContainsFunc(d.columns, func(c Column) bool { return isUnknown(cells[c.Index]) })
}

// HasNull reports whether any of the decoder's columns is NULL in an image.
func (d *Decoder) HasNull(cells [][]byte) bool {
	for i := range d.columns {
		if cells[d.columns[i].Index] == nil {
			return true
		}
	}
	return false
}

// Only returns a decoder of one of this one's columns.
func (d *Decoder) Only(column int) *Decoder {
	return &Decoder{columns: d.columns[column : column+1], layouts: d.layouts[column : column+1]}
}

// Append appends the decoder's columns of an image, as Split gave it, as a packed row.
func (d *Decoder) Append(dst []byte, cells [][]byte) ([]byte, error) {
	for i := range d.columns {
		column, layout := &d.columns[i], &d.layouts[i]
		cell := cells[column.Index]
		if cell == nil {
			dst = row.AppendNull(dst)
			continue
		}
		switch column.Type.Kind {
		case row.Int:
			if column.Type.Unsigned {
				dst = row.AppendUint(dst, wire.LittleEndian(cell))
			} else {
				dst = row.AppendInt(dst, wire.Signed(cell))
			}
		case row.Decimal:
			dst = appendDecimal(dst, cell, layout.precision, layout.scale)
		case row.Bit:
			dst = row.AppendUint(dst, wire.BigEndian(cell))
		case row.Float:
			dst = row.AppendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(cell))))
		case row.Double:
			dst = row.AppendFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(cell)))
		case row.Year, row.Date, row.Datetime, row.Timestamp, row.Time:
			dst = row.AppendInt(dst, temporal(column.Type.Kind, cell))
		default:
			text, err := d.stringOf(column, layout, cell)
			if err != nil {
				return nil, fmt.Errorf("column %s: %w", column.Name, err)
			}
			if dst = row.AppendBytes(dst, text); cap(d.text) > 1<<20 {
				d.text = nil
			}
		}
	}
	return dst, nil
}

func (d *Decoder) stringOf(column *Column, layout *layout, cell []byte) (_ []byte, err error) {
	// The log leaves out the padding of CHAR and BINARY. A SELECT does so only for CHAR.
	padded := layout.kind == mysql.MYSQL_TYPE_STRING
	switch kind := column.Type.Kind; {
	case kind == row.Enum || kind == row.Set:
		d.text, err = appendLabels(d.text[:0], &column.Type, wire.LittleEndian(cell))
	case kind == row.JSON:
		d.text, err = AppendJSON(d.text[:0], cell, column.BareDoubles)
	case kind == row.Bytes && padded && len(cell) < layout.precision:
		d.text = slices.Grow(d.text[:0], layout.precision)[:layout.precision]
		clear(d.text[copy(d.text, cell):])
	case column.Charset != nil:
		d.text = column.Charset.AppendUTF8(d.text[:0], cell)
	default:
		return cell, nil
	}
	return d.text, err
}

func appendLabels(dst []byte, t *row.Type, stored uint64) ([]byte, error) {
	if t.Kind == row.Enum && stored > uint64(len(t.Labels)) || t.Kind == row.Set && stored>>len(t.Labels) != 0 {
		return nil, fmt.Errorf("the value %d has no label", stored)
	}
	if t.Kind == row.Enum {
		// 0 stands for an invalid value that was let in.
		if stored == 0 {
			return dst, nil
		}
		return append(dst, t.Labels[stored-1]...), nil
	}
	for i, label := range t.Labels {
		if stored>>i&1 == 0 {
			continue
		}
		// As in MySQL, an empty first label is not followed by a comma.
		if len(dst) > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, label...)
	}
	return dst, nil
}

// microsPerUnit is by the number of bytes that a fraction of a second takes.
var microsPerUnit = [4]int64{0, 10000, 100, 1}

func micros(fraction []byte) int64 {
	return int64(wire.BigEndian(fraction)) * microsPerUnit[len(fraction)]
}

func temporal(kind row.Kind, cell []byte) int64 {
	switch kind {
	case row.Year:
		if cell[0] == 0 {
			return 0
		}
		return 1900 + int64(cell[0])
	case row.Date:
		date := int(wire.LittleEndian(cell))
		return int64(row.NewCivil(date>>9, date>>5&15, date&31, 0, 0, 0, 0))
	case row.Datetime:
		// Below its sign bit, the stored form has a Civil's layout.
		return int64(wire.BigEndian(cell[:5])&(1<<39-1))<<24 | micros(cell[5:])
	case row.Timestamp:
		seconds, fraction := int64(binary.BigEndian.Uint32(cell)), micros(cell[4:])
		if seconds == 0 {
			return 0
		}
		return int64(row.CivilOf(time.Unix(seconds, 0).UTC())) | fraction
	}
	// A TIME and its fraction are one number, offset so as not to be negative.
	fractionBits := 8 * (len(cell) - 3)
	value, sign := int64(wire.BigEndian(cell))-1<<(23+fractionBits), int64(1)
	if value < 0 {
		value, sign = -value, -1
	}
	return sign * (clockMicros(value>>fractionBits) + value&(1<<fractionBits-1)*microsPerUnit[len(cell)-3])
}

// clockMicros reads hours, minutes and seconds that are packed in 10, 6 and 6 bits.
func clockMicros(clock int64) int64 { return (clock>>12&1023*3600 + clock>>6&63*60 + clock&63) * 1e6 }
