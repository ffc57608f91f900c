package sink

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/connectors"
	"millrace/connectors/kafka"
	"millrace/internal/jsontext"
	"millrace/internal/row"
)

// codec spells a row as a JSON object, which is its Record.Value. In a keyed view a Record.Key is
// the object of the key columns. In any other it is that object, if there are such columns, and
// then the row's. A codec has no state, so goroutines share it.
type codec struct {
	columns []row.Column
	// names holds the text before each column's value, such as `"name":`.
	names                  [][]byte
	keyColumns, allColumns []int
	keyed                  bool
	// quotesJSON has a JSON column written as a string, as Debezium does.
	quotesJSON bool
}

func newCodec(config Config, layout connectors.Layout) (*codec, error) {
	c := &codec{
		columns: slices.Clone(layout.Columns), keyColumns: slices.Concat(layout.Key, config.AppendKey),
		keyed: layout.Keyed(), quotesJSON: config.Format == kafka.Debezium,
	}
	for i := range c.columns {
		column := &c.columns[i]
		if slices.ContainsFunc(c.columns[:i], func(earlier row.Column) bool { return earlier.Name == column.Name }) {
			return nil, fmt.Errorf("two columns are named %q; rename one with AS", column.Name)
		}
		// A JSON number has no leading zeros.
		column.Type.ZeroFill = 0
		if column.Type.Kind == row.Year {
			column.Type.Kind = row.Int
		}
		c.names = append(c.names, append(jsontext.AppendString(nil, []byte(column.Name)), ':'))
		c.allColumns = append(c.allColumns, i)
	}
	return c, nil
}

// AppendKey implements connectors.Codec.
func (c *codec) AppendKey(dst []byte, fields [][]byte) (_ []byte, err error) {
	if c.keyed {
		return c.appendObject(dst, c.keyColumns, fields)
	}
	dst, _, err = keylessCodec{c}.AppendNested(dst, fields)
	return dst, err
}

type keylessCodec struct{ *codec }

// AppendNested implements connectors.Nested.
func (c keylessCodec) AppendNested(dst []byte, fields [][]byte) (_ []byte, valueAt int, err error) {
	if len(c.keyColumns) > 0 {
		if dst, err = c.appendObject(dst, c.keyColumns, fields); err != nil {
			return dst, 0, err
		}
	}
	valueAt = len(dst)
	dst, err = c.AppendValue(dst, fields)
	return dst, valueAt, err
}

// AppendValue implements connectors.Codec.
func (c *codec) AppendValue(dst []byte, fields [][]byte) ([]byte, error) {
	return c.appendObject(dst, c.allColumns, fields)
}

// AppendMarked implements connectors.Marker. A key in the wrong partition is no row, since its
// readers would take it for the one in the right partition.
func (c *codec) AppendMarked(dst []byte, scanned connectors.Record, deletedAt []byte) ([]byte, bool) {
	if _, _, stray := cutStray(scanned.Key); stray {
		return dst, false
	}
	return connectors.AppendMarkedObject(dst, scanned.Value, c.appendField(nil, &connectors.DeletedAt.Type, deletedAt))
}

func (c *codec) appendObject(dst []byte, columns []int, fields [][]byte) ([]byte, error) {
	dst = append(dst, '{')
	for n, i := range columns {
		if n > 0 {
			dst = append(dst, ',')
		}
		column, field := &c.columns[i], fields[i]
		if kind := column.Type.Kind; kind >= row.Text && kind <= row.JSON && !utf8.Valid(field) {
			return nil, fmt.Errorf("column %q holds text that is not UTF-8, which JSON cannot carry; select it as CAST(... AS BINARY)", column.Name)
		}
		dst = c.appendField(append(dst, c.names[i]...), &column.Type, field)
	}
	return append(dst, '}'), nil
}

func (c *codec) appendField(dst []byte, t *row.Type, field []byte) []byte {
	if field == nil {
		return append(dst, "null"...)
	}
	switch t.Kind {
	case row.Text, row.Enum, row.Set:
		return jsontext.AppendString(dst, field)
	case row.JSON:
		if c.quotesJSON {
			return jsontext.AppendString(dst, field)
		}
		return append(dst, field...)
	case row.Bytes, row.Geometry:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), field), '"')
	case row.Float, row.Double:
		return appendReal(dst, t, row.Float64(field))
	case row.Date, row.Datetime, row.Timestamp, row.Time:
		return append(appendTime(append(dst, '"'), t, field), '"')
	}
	return row.AppendText(dst, t, field, time.UTC)
}

// appendReal gives every digit, where MySQL would round a FLOAT to six.
func appendReal(dst []byte, t *row.Type, v float64) []byte {
	format := byte('f')
	if size := max(v, -v); size >= 1e15 || size < 1e-6 && size > 0 {
		format = 'e'
	}
	if t.Kind == row.Float {
		// Readers take a JSON number as a double first, which a few short forms do not survive.
		short := strconv.AppendFloat(dst, v, format, -1, 32)
		if wide, _ := strconv.ParseFloat(string(short[len(dst):]), 64); max(wide, -wide) <= math.MaxFloat32 && float64(float32(wide)) == v {
			return short
		}
	}
	return strconv.AppendFloat(dst, v, format, -1, 64)
}

// appendTime writes ISO 8601. A TIMESTAMP is in UTC, where no hour comes twice.
func appendTime(dst []byte, t *row.Type, field []byte) []byte {
	start := len(dst)
	dst = row.AppendText(dst, t, field, time.UTC)
	if t.Kind == row.Datetime || t.Kind == row.Timestamp {
		dst[start+len(time.DateOnly)] = 'T'
	}
	if t.Kind == row.Timestamp {
		dst = append(dst, 'Z')
	}
	return dst
}

// ShowKey implements connectors.Codec. A key that is not plain text is quoted.
func (*codec) ShowKey(key []byte) string {
	if partition, stray, found := cutStray(key); found {
		return fmt.Sprintf("%q in partition %d", stray, partition)
	}
	if text := string(key); utf8.Valid(key) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(string(key))
}

// ShowValue implements connectors.Codec.
func (c *codec) ShowValue(value []byte) map[string]string {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return map[string]string{"(record)": fmt.Sprintf("is not in the sink's format: %.100q", value)}
	}
	if c.quotesJSON {
		return connectors.ShowMembers(members, nil)
	}
	return connectors.ShowMembers(members, c.columns)
}
