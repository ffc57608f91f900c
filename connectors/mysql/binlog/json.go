package binlog

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors/mysql/wire"
	"millrace/internal/jsontext"
	"millrace/internal/row"
)

// The types of a value in MySQL's binary JSON.
const (
	smallObject = iota
	largeObject
	smallArray
	largeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15

	maxJSONDepth = 150
)

var (
	scalarSizes = [256]int{jsonLiteral: 1, jsonInt16: 2, jsonUint16: 2, jsonInt32: 4, jsonUint32: 4, jsonInt64: 8, jsonUint64: 8, jsonDouble: 8}
	literals    = [...]string{"null", "true", "false"}
)

// AppendJSON appends a stored JSON document as the text that MySQL prints for it.
// With bareDoubles, a double that is a whole number has no ".0".
func AppendJSON(dst, document []byte, bareDoubles bool) ([]byte, error) {
	if len(document) == 0 {
		return append(dst, "null"...), nil
	}
	printer := jsonPrinter{text: dst, limit: len(dst) + 16*len(document) + 64, bareDoubles: bareDoubles}
	if !printer.value(document[0], document[1:], 0) {
		return nil, corrupt("JSON value")
	}
	return printer.text, nil
}

// jsonPrinter's methods report whether what they were given is well formed.
type jsonPrinter struct {
	text []byte
	// limit is more than any sound document prints. Damaged offsets could repeat a part endlessly.
	limit       int
	bareDoubles bool
}

func (p *jsonPrinter) value(kind byte, data []byte, depth int) bool {
	if depth > maxJSONDepth || len(p.text) > p.limit || len(data) < scalarSizes[kind] {
		return false
	}
	scalar := data[:scalarSizes[kind]]
	switch kind {
	case smallObject, largeObject, smallArray, largeArray:
		return p.container(kind, data, depth)
	case jsonLiteral:
		if int(scalar[0]) >= len(literals) {
			return false
		}
		p.text = append(p.text, literals[scalar[0]]...)
	case jsonInt16, jsonInt32, jsonInt64:
		p.text = strconv.AppendInt(p.text, wire.Signed(scalar), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		p.text = strconv.AppendUint(p.text, wire.LittleEndian(scalar), 10)
	case jsonDouble:
		p.text = jsontext.AppendDouble(p.text, math.Float64frombits(binary.LittleEndian.Uint64(scalar)))
		if p.bareDoubles {
			p.text = bytes.TrimSuffix(p.text, []byte(".0"))
		}
	case jsonString:
		text, ok := sized(data)
		p.text = jsontext.AppendString(p.text, text)
		return ok
	case jsonOpaque:
		if len(data) == 0 {
			return false
		}
		content, ok := sized(data[1:])
		return ok && p.opaque(data[0], content)
	default:
		return false
	}
	return true
}

func sized(data []byte) ([]byte, bool) {
	size, width := binary.Uvarint(data)
	if width <= 0 || size > uint64(len(data)-width) {
		return nil, false
	}
	return data[width:][:size], true
}

// container prints a count, a size, an entry for each key, an entry for each value, and what those point to.
func (p *jsonPrinter) container(kind byte, data []byte, depth int) bool {
	width, keyEntry, brackets := 2, 0, "[]"
	if kind == largeObject || kind == largeArray {
		width = 4
	}
	if kind == smallObject || kind == largeObject {
		keyEntry, brackets = width+2, "{}"
	}
	if len(data) < 2*width {
		return false
	}
	count := int(wire.LittleEndian(data[:width]))
	if 2*width+count*(keyEntry+1+width) > len(data) {
		return false
	}
	keys, values := data[2*width:], data[2*width+count*keyEntry:]
	p.text = append(p.text, brackets[0])
	for i := range count {
		if i > 0 {
			p.text = append(p.text, ", "...)
		}
		if keyEntry > 0 {
			entry := keys[i*keyEntry:]
			start := int(wire.LittleEndian(entry[:width]))
			end := start + int(binary.LittleEndian.Uint16(entry[width:]))
			if end > len(data) {
				return false
			}
			p.text = jsontext.AppendString(p.text, data[start:end])
			p.text = append(p.text, ": "...)
		}
		entry := values[i*(1+width):]
		kind, value := entry[0], entry[1:1+width]
		if inlined := scalarSizes[kind] > 0 && scalarSizes[kind] <= width; !inlined {
			value = data[min(int(wire.LittleEndian(value)), len(data)):]
		}
		if !p.value(kind, value, depth+1) {
			return false
		}
	}
	p.text = append(p.text, brackets[1])
	return true
}

// opaque prints a value of an SQL type that JSON does not have.
func (p *jsonPrinter) opaque(sqlType byte, content []byte) bool {
	switch sqlType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return p.decimal(content)
	case mysql.MYSQL_TYPE_DATE:
		return p.temporal(row.Date, content)
	case mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		return p.temporal(row.Datetime, content)
	case mysql.MYSQL_TYPE_TIME:
		return p.temporal(row.Time, content)
	case mysql.MYSQL_TYPE_VAR_STRING:
		p.text = jsontext.AppendString(p.text, content)
		return true
	}
	p.text = jsontext.AppendOpaque(p.text, sqlType, content)
	return true
}

func (p *jsonPrinter) decimal(content []byte) bool {
	if len(content) < 2 {
		return false
	}
	precision, scale := int(content[0]), int(content[1])
	if size, ok := decimalSize(precision, scale); !ok || size != len(content)-2 {
		return false
	}
	var buffer [48]byte
	field, _ := row.Next(appendDecimal(buffer[:0], content[2:], precision, scale))
	p.text = row.AppendText(p.text, &row.Type{Kind: row.Decimal, Scale: scale}, field, time.UTC)
	return true
}

func (p *jsonPrinter) temporal(kind row.Kind, content []byte) bool {
	if len(content) != 8 {
		return false
	}
	value, sign := wire.Signed(content), int64(1)
	if value < 0 && kind == row.Time {
		value, sign = -value, -1
	}
	if year, _, _ := row.Civil(value).Date(); value < 0 || year > 9999 || value&(1<<24-1) > 999999 {
		return false
	}
	if kind == row.Time {
		value = sign * (clockMicros(value>>24) + value&(1<<24-1))
	}
	var buffer [16]byte
	field, _ := row.Next(row.AppendInt(buffer[:0], value))
	p.text = append(row.AppendText(append(p.text, '"'), &row.Type{Kind: kind, Scale: 6}, field, time.UTC), '"')
	return true
}
