package mysql

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"millrace/connectors"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

// cursor is the value of a key: numbers and times as printed, and strings as the hex of their stored bytes.
type cursor []string

// scan is how one table is copied. Only the server compares keys, so collations need no care here.
type scan struct {
	index    int
	table    *table
	columns  []row.Column
	selected string
	// share is the condition on the rows, which one in thinning meets.
	share    string
	thinning int
	// key is what a cursor is read from, and keyAt is where that starts in selected. It is
	// empty for a table that must be read in one go.
	key       []row.Column
	keyValues []string
	keyAt     int
	rangeRows int
	// after is the key up to which the rows are stored.
	after cursor
	// pinned says that it is read whole from one moment, and together that it shares that with the others so marked.
	pinned, together bool
}

// rangeBytes is about what a range should hold, by the table's statistics.
const rangeBytes = 2 * queuedPieces * connectors.BatchBytes

func newScan(index int, t *table, read *connectors.TableRead, maxRows int, together bool) *scan {
	s := &scan{index: index, table: t, rangeRows: min(maxRows, max(int(rangeBytes/max(t.averageBytes, 1)), 64))}
	s.pinned, s.together = together || len(t.Key) == 0, together
	var values []string
	for _, i := range t.resolve(read) {
		s.columns = append(s.columns, row.Column{Name: t.Columns[i].Name, Type: t.Columns[i].Type})
		values = append(values, quoteName(t.Columns[i].Name))
	}
	s.share, s.thinning = shareCondition(read.Share, s.columns)
	s.chooseKey()
	if s.keyAt > 0 {
		values = append(values, s.keyValues...)
	}
	if s.selected = strings.Join(values, ", "); len(values) == 0 {
		s.selected = "1"
	}
	return s
}

func (s *scan) chooseKey() {
	if s.table.keyIndex == "" || s.pinned {
		return
	}
	for _, i := range s.table.Key {
		column := row.Column{Name: s.table.Columns[i].Name, Type: s.table.Columns[i].Type}
		value := quoteName(column.Name)
		switch column.Type.Kind {
		case row.Enum, row.Set, row.Bit, row.Float, row.Double:
			// The server does not compare these with a literal as their index does.
			s.key, s.keyValues, s.keyAt = nil, nil, 0
			return
		case row.Text:
			// Converting to UTF-8 and back need not give the same key.
			if !isUTF8(charsetOf(column.Type.Collation)) {
				value, s.keyAt = "CAST("+value+" AS BINARY)", len(s.columns)
			}
		}
		column.Type.ZeroFill = 0
		s.key, s.keyValues = append(s.key, column), append(s.keyValues, value)
	}
}

func (s *scan) cursorOf(fields []wire.Field, values [][]byte) (cursor, error) {
	packed, err := appendRow(nil, s.key, fields, values, time.UTC)
	if err != nil {
		return nil, err
	}
	at := make(cursor, len(s.key))
	for i := range s.key {
		var field []byte
		if field, packed = row.Next(packed); s.key[i].Type.Kind >= row.Text {
			at[i] = hex.EncodeToString(field)
		} else {
			at[i] = string(row.AppendText(nil, &s.key[i].Type, field, time.UTC))
		}
	}
	return at, nil
}

func literal(t *row.Type, part string) string {
	switch t.Kind {
	case row.Text:
		return "_" + charsetOf(t.Collation) + " x'" + part + "'"
	case row.Bytes:
		return "x'" + part + "'"
	case row.Date, row.Datetime, row.Timestamp, row.Time:
		return "'" + part + "'"
	}
	return part
}

// compare spells out a comparison of the whole key, since MySQL uses no index range for (a, b) > (1, 2).
func (s *scan) compare(at cursor, strict, last string) string {
	var condition string
	for i := len(s.key) - 1; i >= 0; i-- {
		name, value := quoteName(s.key[i].Name), literal(&s.key[i].Type, at[i])
		if condition == "" {
			condition = name + last + value
		} else {
			condition = fmt.Sprintf("(%[1]s%[2]s%[3]s OR %[1]s = %[3]s AND %[4]s)", name, strict, value, condition)
		}
	}
	return condition
}

// query selects from the rows whose keys are after one cursor and up to another. Either may be empty.
func (s *scan) query(values, condition string, after, through cursor) string {
	query := "SELECT " + values + " FROM " + quoteTable(s.table.Database, s.table.Name)
	if len(s.key) == 0 {
		return query + " WHERE " + condition
	}
	query += " FORCE INDEX (" + quoteName(s.table.keyIndex) + ") WHERE " + condition
	if len(after) > 0 {
		query += " AND " + s.compare(after, " > ", " > ")
	}
	if len(through) > 0 {
		query += " AND " + s.compare(through, " < ", " <= ")
	}
	order := make([]string, len(s.key))
	for i, column := range s.key {
		order[i] = quoteName(column.Name)
	}
	return query + " ORDER BY " + strings.Join(order, ", ")
}

// rangeEnd returns the last key of the range that follows after, or none if that range is the last.
// Counting rows, rather than dividing values, suits sparse, skewed and composite keys alike.
func (s *scan) rangeEnd(conn *session, after cursor) (end cursor, err error) {
	query := fmt.Sprintf("%s LIMIT 1 OFFSET %d", s.query(strings.Join(s.keyValues, ", "), "TRUE", after, nil), s.rangeRows-1)
	err = conn.Stream(query, func(fields []wire.Field, values [][]byte) (err error) {
		end, err = s.cursorOf(fields, values)
		return err
	})
	return end, err
}
