package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"millrace/connectors/mysql/wire"
)

// TableMap says how one table's row images are laid out. A Reader returns the same *TableMap
// for as long as the server describes the table in the same way.
type TableMap struct {
	// Watched is the number that the Reader's watch function gave the table.
	Watched int

	description []byte
	columns     []layout
}

// layout is how a column is stored in an image: in size bytes, or after a length of prefix bytes.
type layout struct {
	kind             byte
	size, prefix     int
	precision, scale int
}

const (
	tableIDSize = 6
	// A server gives a table a new id whenever it reopens it, so old ones must be forgotten.
	maxTableMaps = 4096
)

func (r *Reader) readTableMap(body []byte) error {
	if len(body) < tableIDSize+2 {
		return corrupt("table map")
	}
	id, description := tableID(body), body[tableIDSize+2:]
	if known := r.tables[id]; known != nil && bytes.Equal(known.description, description) {
		return nil
	}
	database, rest := cutName(description)
	name, rest := cutName(rest)
	if rest == nil {
		return corrupt("table map")
	}
	table := &TableMap{Watched: r.watch(database, name), description: bytes.Clone(description)}
	if table.Watched >= 0 {
		if err := table.readColumns(rest); err != nil {
			return fmt.Errorf("table %s.%s: %w", database, name, err)
		}
	}
	r.tables[id] = table
	return nil
}

func tableID(body []byte) uint64 { return binary.LittleEndian.Uint64(body) & (1<<(8*tableIDSize) - 1) }

func cutName(data []byte) (name string, rest []byte) {
	if len(data) == 0 || len(data) < int(data[0])+2 {
		return "", nil
	}
	end := 1 + int(data[0])
	return string(data[1:end]), data[end+1:]
}

func (t *TableMap) readColumns(data []byte) error {
	count, data, ok := wire.LengthEncoded(data)
	if !ok || count == 0 || count > uint64(len(data)) {
		return corrupt("table map")
	}
	kinds := data[:count]
	size, metadata, ok := wire.LengthEncoded(data[count:])
	if !ok || size > uint64(len(metadata)) {
		return corrupt("table map")
	}
	metadata = metadata[:size]
	t.columns = make([]layout, count)
	for i, kind := range kinds {
		var meta [2]byte
		if len(metadata) < metadataSizes[kind] {
			return corrupt("table map")
		}
		metadata = metadata[copy(meta[:metadataSizes[kind]], metadata):]
		if t.columns[i], ok = layoutOf(kind, int(meta[0]), int(meta[1])); !ok {
			return fmt.Errorf("%w: column %d has the unknown type %d", ErrUnreadable, i+1, kind)
		}
	}
	return nil
}

var metadataSizes = [256]int{
	mysql.MYSQL_TYPE_FLOAT: 1, mysql.MYSQL_TYPE_DOUBLE: 1, mysql.MYSQL_TYPE_BLOB: 1, mysql.MYSQL_TYPE_JSON: 1,
	mysql.MYSQL_TYPE_GEOMETRY: 1, mysql.MYSQL_TYPE_VECTOR: 1, mysql.MYSQL_TYPE_TIME2: 1, mysql.MYSQL_TYPE_DATETIME2: 1,
	mysql.MYSQL_TYPE_TIMESTAMP2: 1, mysql.MYSQL_TYPE_VARCHAR: 2, mysql.MYSQL_TYPE_STRING: 2, mysql.MYSQL_TYPE_BIT: 2,
	mysql.MYSQL_TYPE_NEWDECIMAL: 2,
}

// baseSizes are the sizes of fixed types, less any fraction of a second.
var baseSizes = [256]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3, mysql.MYSQL_TYPE_LONG: 4,
	mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_FLOAT: 4, mysql.MYSQL_TYPE_DOUBLE: 8, mysql.MYSQL_TYPE_YEAR: 1,
	mysql.MYSQL_TYPE_DATE: 3, mysql.MYSQL_TYPE_TIME2: 3, mysql.MYSQL_TYPE_TIMESTAMP2: 4, mysql.MYSQL_TYPE_DATETIME2: 5,
}

func layoutOf(kind byte, first, second int) (l layout, ok bool) {
	l = layout{kind: kind, size: baseSizes[kind]}
	switch kind {
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_DATETIME2:
		l.scale, l.size = first, l.size+(first+1)/2
		return l, first <= 6
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		l.precision, l.scale = first, second
		l.size, ok = decimalSize(first, second)
		return l, ok
	case mysql.MYSQL_TYPE_BIT:
		l.precision = second*8 + first
		l.size = (l.precision + 7) / 8
		return l, l.size >= 1 && l.size <= 8
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		l.prefix = first
		return l, first >= 1 && first <= 4
	case mysql.MYSQL_TYPE_VARCHAR:
		l.precision = second<<8 | first
	case mysql.MYSQL_TYPE_STRING:
		if first == int(mysql.MYSQL_TYPE_ENUM) || first == int(mysql.MYSQL_TYPE_SET) {
			return layout{kind: byte(first), size: second}, second >= 1 && second <= 8
		}
		// The top bits of a CHAR's length are kept, inverted, in its real type.
		l.precision = (first&0x30^0x30)<<4 | second
	default:
		return l, l.size > 0
	}
	if l.prefix = 1; l.precision > 255 {
		l.prefix = 2
	}
	return l, true
}

// Width is the number of columns.
func (t *TableMap) Width() int { return len(t.columns) }
