package elasticsearch

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/connectors"
	"millrace/internal/jsontext"
	"millrace/internal/row"
	"millrace/internal/wide"
)

// What stands in an _id for a key that cannot be written out. No other _id starts like these.
const (
	nullID   = "%N"
	emptyID  = "%E"
	hashedID = "%H"
	// singleID is the _id in a view that has at most one row.
	singleID = "1"
	// keptOfHashed is how many bytes of a long key follow its hash, for people to know it by.
	keptOfHashed = 100
)

// codec makes a document's _id and source from a view's row. It has no state, so goroutines share it.
type codec struct {
	layout  connectors.Layout
	columns []wide.Column
	// names holds each column's name as it opens a member: "name":
	names [][]byte
}

func newCodec(layout connectors.Layout) (*codec, error) {
	c := &codec{layout: layout}
	for _, column := range layout.Columns {
		if slices.ContainsFunc(c.columns, func(earlier wide.Column) bool { return earlier.Name == column.Name }) {
			return nil, fmt.Errorf("two columns are named %q; rename one with AS", column.Name)
		}
		c.columns = append(c.columns, wide.Column{Name: column.Name, Type: column.Type})
		c.names = append(c.names, append(jsontext.AppendString(nil, []byte(column.Name)), ':'))
	}
	return c, nil
}

func isText(kind row.Kind) bool { return kind == row.Text || kind == row.Enum || kind == row.Set }

func checkText(column *wide.Column, field []byte) error {
	if isText(column.Type.Kind) && !utf8.Valid(field) {
		return fmt.Errorf("column %q holds text that is not UTF-8, which JSON cannot carry; select it as CAST(... AS BINARY)", column.Name)
	}
	return nil
}

// AppendKey implements connectors.Codec.
func (c *codec) AppendKey(dst []byte, fields [][]byte) ([]byte, error) {
	if len(c.layout.Key) == 0 {
		return append(dst, singleID...), nil
	}
	start := len(dst)
	for i, column := range c.layout.Key {
		if err := checkText(&c.columns[column], fields[column]); err != nil {
			return nil, err
		}
		if i > 0 {
			dst = append(dst, ':')
		}
		dst = c.appendKeyPart(dst, &c.columns[column], fields[column])
	}
	switch id := dst[start:]; {
	case len(id) == 0:
		return append(dst, emptyID...), nil
	case len(id) > maxID:
		return fmt.Appendf(dst[:start], "%s%x:%s", hashedID, sha256.Sum256(id), strings.ToValidUTF8(string(id[:keptOfHashed]), "")), nil
	}
	return dst, nil
}

func (c *codec) appendKeyPart(dst []byte, column *wide.Column, field []byte) []byte {
	switch kind := column.Type.Kind; {
	case field == nil:
		return append(dst, nullID...)
	case isText(kind), kind == row.JSON:
		return c.appendEscaped(dst, field)
	case kind == row.Bytes, kind == row.Geometry:
		return hex.AppendEncode(dst, field)
	case kind == row.Double:
		// Its type's scale could round two values into one.
		return strconv.AppendFloat(dst, row.Float64(field), 'g', -1, 64)
	case kind == row.Date, kind == row.Datetime, kind == row.Timestamp, kind == row.Time:
		// In UTC no hour repeats. The colons need no escape, as there are always as many.
		return row.AppendText(dst, &column.Type, field, time.UTC)
	}
	return column.AppendJSON(dst, field, time.UTC)
}

// appendEscaped leaves text that is a key by itself as it is, but for a % at its start.
func (c *codec) appendEscaped(dst, text []byte) []byte {
	isPart := len(c.layout.Key) > 1
	for at, b := range text {
		switch {
		case b == '%' && (isPart || at == 0):
			dst = append(dst, "%25"...)
		case b == ':' && isPart:
			dst = append(dst, "%3A"...)
		default:
			dst = append(dst, b)
		}
	}
	return dst
}

// AppendValue implements connectors.Codec.
func (c *codec) AppendValue(dst []byte, fields [][]byte) ([]byte, error) {
	dst = append(dst, '{')
	start := len(dst)
	for i := range c.columns {
		if fields[i] == nil {
			continue
		}
		if err := checkText(&c.columns[i], fields[i]); err != nil {
			return nil, err
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = c.columns[i].AppendJSON(append(dst, c.names[i]...), fields[i], c.layout.Zone)
	}
	return append(dst, '}'), nil
}

// AppendMarked implements connectors.Marker.
func (c *codec) AppendMarked(dst []byte, scanned connectors.Record, deletedAt []byte) ([]byte, bool) {
	return connectors.AppendMarkedObject(dst, scanned.Value, c.columns[len(c.columns)-1].AppendJSON(nil, deletedAt, c.layout.Zone))
}

// ShowKey implements connectors.Codec. A key that is not plain text is quoted.
func (*codec) ShowKey(key []byte) string {
	if strings.ContainsFunc(string(key), func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(string(key))
	}
	return string(key)
}

// ShowValue implements connectors.Codec.
func (c *codec) ShowValue(value []byte) map[string]string {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return map[string]string{"_source": fmt.Sprintf("is not a JSON object: %.100q", value)}
	}
	return connectors.ShowMembers(members, c.layout.Columns)
}
