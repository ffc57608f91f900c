package mysql

import (
	"encoding/binary"
	"fmt"

	"millrace/connectors/mysql/binlog"
	"millrace/connectors/mysql/wire"
	"millrace/internal/row"
)

func isUTF8(charset string) bool {
	return charset == "utf8mb4" || charset == "utf8mb3" || charset == "utf8"
}

// charsets makes the converters that the log's text needs, each once.
type charsets map[string]binlog.Charset

func newCharsets() charsets {
	return charsets{
		"ucs2":    binlog.Unicode{Width: 2, Order: binary.BigEndian},
		"utf16":   binlog.Unicode{Width: 2, Order: binary.BigEndian, Pairs: true},
		"utf16le": binlog.Unicode{Width: 2, Order: binary.LittleEndian, Pairs: true},
		"utf32":   binlog.Unicode{Width: 4, Order: binary.BigEndian},
	}
}

// columns describes some of a table's columns to the row decoder, but for their places.
func (c charsets) columns(conn *session, t *row.Table, indexes []int) ([]binlog.Column, error) {
	columns := make([]binlog.Column, len(indexes))
	for i, index := range indexes {
		column := t.Columns[index]
		if column.Unreadable != "" {
			return nil, fmt.Errorf("column %s of %s cannot be read: %s", column.Name, nameOf(t), column.Unreadable)
		}
		columns[i] = binlog.Column{Name: column.Name, Type: column.Type, BareDoubles: column.Type.Kind == row.JSON && !conn.isMySQL(8)}
		name := charsetOf(column.Type.Collation)
		if column.Type.Kind != row.Text || isUTF8(name) {
			continue
		}
		if c[name] == nil {
			table, err := conn.codeTable(name)
			if err != nil {
				return nil, err
			}
			c[name] = table
		}
		columns[i].Charset = c[name]
	}
	return columns, nil
}

// everyByte is a table of the numbers from 0 to 255 that needs no WITH, which 5.7 lacks.
const (
	zeroToThree = "(SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3)"
	everyByte   = "(SELECT ((p.n * 4 + q.n) * 4 + r.n) * 4 + s.n AS n FROM " + zeroToThree + " p, " + zeroToThree + " q, " + zeroToThree + " r, " + zeroToThree + " s)"
)

// codeTable asks the server what every character of a set is in UTF-8. Other tables of the
// same name differ from MySQL's in places, and the log must read as a SELECT does.
func (c *session) codeTable(charset string) (*binlog.CodeTable, error) {
	facts, err := c.Row("SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = " + quoteText(charset))
	if err != nil {
		return nil, err
	}
	// Longer characters start with a high byte, and those of three bytes with 0x8f.
	pairs := " FROM " + everyByte + " a, " + everyByte + " b WHERE a.n >= 128"
	codes := "SELECT n FROM " + everyByte + " a"
	if number(facts[0]) >= 2 {
		codes += " UNION ALL SELECT a.n * 256 + b.n" + pairs
	}
	if number(facts[0]) >= 3 {
		codes += " UNION ALL SELECT (143 * 256 + a.n) * 256 + b.n" + pairs
	}
	characters := map[string]string{}
	// The test is not in a WHERE, because MySQL loses the USING when it pushes one into a UNION.
	err = c.Stream(fmt.Sprintf("SELECT CHAR(n), IF(CHAR_LENGTH(%[1]s) = 1 AND LENGTH(%[1]s) = LENGTH(CHAR(n)), CONVERT(%[1]s USING utf8mb4), NULL) FROM (%[2]s) codes",
		"CHAR(n USING "+quoteName(charset)+")", codes),
		func(_ []wire.Field, values [][]byte) error {
			if values[1] != nil {
				characters[string(values[0])] = string(values[1])
			}
			return nil
		})
	return binlog.NewCodeTable(characters), err
}
