package mysql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"millrace/internal/row"
)

// columnFacts are the parts of information_schema.columns that describeColumn takes.
const columnFacts = "data_type, column_type, is_nullable, numeric_precision, numeric_scale, datetime_precision, " +
	"character_maximum_length, collation_name, extra, privileges"

const extraFact = 8

var (
	intSizes = map[string]int{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8}
	kinds    = map[string]row.Kind{
		"tinyint": row.Int, "smallint": row.Int, "mediumint": row.Int, "int": row.Int, "bigint": row.Int,
		"decimal": row.Decimal, "float": row.Float, "double": row.Double, "bit": row.Bit, "year": row.Year,
		"date": row.Date, "datetime": row.Datetime, "timestamp": row.Timestamp, "time": row.Time,
		"char": row.Text, "varchar": row.Text, "tinytext": row.Text, "text": row.Text, "mediumtext": row.Text, "longtext": row.Text,
		"enum": row.Enum, "set": row.Set, "json": row.JSON,
		"binary": row.Bytes, "varbinary": row.Bytes, "tinyblob": row.Bytes, "blob": row.Bytes, "mediumblob": row.Bytes, "longblob": row.Bytes,
		"geometry": row.Geometry, "point": row.Geometry, "linestring": row.Geometry, "polygon": row.Geometry, "multipoint": row.Geometry,
		"multilinestring": row.Geometry, "multipolygon": row.Geometry, "geomcollection": row.Geometry, "geometrycollection": row.Geometry,
	}
)

func describeColumn(name string, facts []string) row.TableColumn {
	dataType, declared, nullable, collation, extra, privileges := facts[0], facts[1], facts[2], facts[7], facts[extraFact], facts[9]
	// Older servers call utf8mb3 utf8.
	if rest, ok := strings.CutPrefix(collation, "utf8_"); ok {
		collation = "utf8mb3_" + rest
	}
	digits, scale, fractionDigits, length := int(number(facts[3])), facts[4], int(number(facts[5])), int(number(facts[6]))
	column := row.TableColumn{Name: name, Invisible: strings.Contains(extra, "INVISIBLE")}
	t := row.Type{Kind: kinds[dataType], Nullable: nullable == "YES"}
	switch t.Kind {
	case row.Int, row.Decimal, row.Float, row.Double:
		t.Size, t.Precision, t.Scale = intSizes[dataType], digits, int(number(scale))
		describeNumber(&t, declared, scale != "")
	case row.Bit:
		t.Precision, t.Unsigned = digits, true
	case row.Year:
		t.Precision, t.Unsigned = 4, true
	case row.Datetime, row.Timestamp, row.Time:
		t.Scale = fractionDigits
	case row.Text, row.Bytes:
		t.Precision, t.Collation = length, collation
	case row.Enum, row.Set:
		t.Precision, t.Collation = length, cmp.Or(collation, "binary")
		t.Labels, column.Unreadable = parseLabels(declared, charsetOf(t.Collation))
	case row.Null:
		t.Kind, column.Unreadable = row.Bytes, fmt.Sprintf("its type, %s, is not supported; leave the column out", dataType)
	}
	if t.Kind == row.Text && charsetOf(collation) == "gb18030" {
		column.Unreadable = "its character set, gb18030, is not supported; leave the column out, or convert it to utf8mb4"
	}
	if !strings.Contains(privileges, "select") {
		column.Unreadable = "the MySQL account may not read it; grant SELECT on the whole table"
	}
	column.Type = t
	return column
}

func describeNumber(t *row.Type, declared string, hasScale bool) {
	t.Unsigned = strings.Contains(declared, " unsigned")
	width := t.Precision
	switch {
	case t.Kind == row.Int:
		if t.Size == 3 {
			// The catalog says 7, but expressions count 8, which an unsigned one needs.
			t.Precision = 8
		}
		_, inside, _ := strings.Cut(declared, "(")
		inside, _, _ = strings.Cut(inside, ")")
		width = int(number(inside))
	case t.Kind == row.Decimal && t.Scale > 0:
		width++
	case t.Kind != row.Decimal && !hasScale:
		t.Scale = row.FreeScale
	}
	if strings.Contains(declared, " zerofill") {
		t.ZeroFill = width
	}
}

func charsetOf(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}

var labelEscapes = map[byte]byte{'0': 0, 'n': '\n', 'r': '\r'}

// parseLabels reads enum('a','b') or set('a','b'), and says if they may not be the true labels.
func parseLabels(declared, charset string) (labels []string, unreadable string) {
	_, list, _ := strings.Cut(declared, "(")
	for at := 0; at < len(list) && list[at] == '\''; at += 2 {
		var label []byte
		for at++; at+1 < len(list) && (list[at] != '\'' || list[at+1] == '\''); at++ {
			b := list[at]
			if b == '\'' || b == '\\' {
				at++
				if escaped, ok := labelEscapes[list[at]]; ok {
					b = escaped
				} else {
					b = list[at]
				}
			}
			label = append(label, b)
		}
		if labels = append(labels, string(label)); at+2 == len(list) {
			// The catalog is in utf8mb3, and shows a character that needs four bytes as a question mark.
			if slices.Contains([]string{"utf8mb4", "utf16", "utf16le", "utf32", "gb18030", "binary"}, charset) && strings.Contains(list, "?") {
				return labels, "a label has a '?', which is also how MySQL's catalog shows an emoji; leave the column out, " +
					"make it a VARCHAR, or if the '?' is real give it CHARACTER SET utf8mb3"
			}
			return labels, ""
		}
	}
	return labels, "its labels are not text; leave the column out, or make it a VARBINARY"
}
