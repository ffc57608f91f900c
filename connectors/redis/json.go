package redis

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/row"
)

// jsonFormat keeps a row as a string that holds a JSON object, which is also its Record.Value.
type jsonFormat struct {
	layout connectors.Layout
	// openings holds the text before each column's value, such as `,"name":`.
	openings [][]byte
}

func newJSONFormat(layout connectors.Layout) format {
	layout.Columns = slices.Clone(layout.Columns)
	f := &jsonFormat{layout: layout}
	separator := byte('{')
	for i := range layout.Columns {
		// A JSON number has no leading zeros.
		column := &layout.Columns[i]
		column.Type.ZeroFill = 0
		if column.Type.Kind == row.Year {
			column.Type.Kind = row.Int
		}
		f.openings = append(f.openings, append(appendJSONString([]byte{separator}, []byte(column.Name)), ':'))
		separator = ','
	}
	return f
}

func (f *jsonFormat) AppendValue(dst []byte, fields [][]byte) ([]byte, error) {
	for i, opening := range f.openings {
		dst = append(dst, opening...)
		column, field := &f.layout.Columns[i], fields[i]
		if field == nil {
			dst = append(dst, "null"...)
			continue
		}
		switch column.Type.Kind {
		case row.Text, row.Enum, row.Set:
			if !utf8.Valid(field) {
				return nil, fmt.Errorf("column %q holds text that is not UTF-8, which JSON cannot carry; use format: hash", column.Name)
			}
			dst = appendJSONString(dst, field)
		case row.Bytes, row.Geometry:
			dst = append(base64.StdEncoding.AppendEncode(append(dst, '"'), field), '"')
		case row.Date, row.Datetime, row.Timestamp, row.Time:
			dst = append(row.AppendText(append(dst, '"'), &column.Type, field, f.layout.Zone), '"')
		default:
			dst = row.AppendText(dst, &column.Type, field, f.layout.Zone)
		}
	}
	return append(dst, '}'), nil
}

// appendJSONString quotes UTF-8 text without the allocations of encoding/json, and in one
// spelling that no library upgrade changes: Scan compares these bytes.
func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	done := 0
	for at, b := range text {
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		dst, done = append(dst, text[done:at]...), at+1
		if short := bytes.IndexByte([]byte("\"\\\n\r\t"), b); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[b>>4], hexDigits[b&15])
		}
	}
	return append(append(dst, text[done:]...), '"')
}

func (f *jsonFormat) ShowValue(value []byte) map[string]string {
	shown := map[string]string{}
	document, fault, flagged := bytes.Cut(value, []byte(jsonFaultMark))
	var members map[string]json.RawMessage
	if len(document) > 0 && json.Unmarshal(document, &members) != nil {
		shown[faultField] = fmt.Sprintf("is not a JSON object: %.100q", document)
	}
	if flagged {
		shown[faultField] = string(fault)
	}
	maps.Copy(shown, connectors.ShowMembers(members, f.layout.Columns))
	return shown
}

// AppendMarked implements connectors.Marker.
func (f *jsonFormat) AppendMarked(dst []byte, scanned connectors.Record, deletedAt []byte) ([]byte, bool) {
	document, _, _ := bytes.Cut(scanned.Value, []byte(jsonFaultMark))
	return connectors.AppendMarkedObject(dst, document, appendJSONString(nil, row.AppendText(nil, &connectors.DeletedAt.Type, deletedAt, f.layout.Zone)))
}

func (*jsonFormat) pack(puts *array, value []byte) { puts.add(value) }

func (*jsonFormat) fields() []byte { return []byte{packArray32, 0, 0, 0, 0} }

func (*jsonFormat) read(ctx context.Context, pipe goredis.Pipeliner, key string) func() ([]byte, error) {
	return pipe.Get(ctx, key).Bytes
}

// jsonFaultMark is in no JSON text.
const jsonFaultMark = "\x00fault\x00"

func (*jsonFormat) flag(value []byte, fault string) []byte {
	return slices.Concat(value, []byte(jsonFaultMark+fault))
}
