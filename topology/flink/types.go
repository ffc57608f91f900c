package flink

import (
	"fmt"

	"millrace/internal/row"
)

const (
	maxDigits = 38
	// safeScale is what Flink leaves of the fraction when a result could have more than maxDigits.
	safeScale    = 6
	bigintDigits = 19
)

var (
	integerType = row.Type{Kind: row.Int, Size: 8, Precision: bigintDigits}
	doubleType  = row.Type{Kind: row.Double, Scale: row.FreeScale}
	textType    = row.Type{Kind: row.Text}
	dateType    = row.Type{Kind: row.Date}
)

// typeName is Flink's counterpart of a type, or empty if it has none. Every integer that fits is a BIGINT,
// since that is what MySQL computes in.
func typeName(t row.Type) string {
	switch t.Kind {
	case row.Int, row.Year:
		if t.Unsigned && t.Size == 8 {
			return "DECIMAL(20, 0)"
		}
		return "BIGINT"
	case row.Decimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", min(t.Precision, maxDigits), t.Scale)
	case row.Float:
		return "FLOAT"
	case row.Double:
		return "DOUBLE"
	case row.Date:
		return "DATE"
	case row.Datetime:
		return fmt.Sprintf("TIMESTAMP(%d)", t.Scale)
	case row.Timestamp:
		return fmt.Sprintf("TIMESTAMP_LTZ(%d)", t.Scale)
	case row.Text, row.Enum, row.Set, row.JSON, row.Null:
		return "STRING"
	case row.Bytes:
		return "BYTES"
	}
	return ""
}

// class groups the types that both systems compare with each other in the same way.
type class uint8

const (
	// opaque values can only be passed on.
	opaque class = iota
	null
	number
	text
	moment
	binary
)

func classOf(t row.Type) class {
	switch t.Kind {
	case row.Null:
		return null
	case row.Int, row.Decimal, row.Float, row.Double:
		return number
	case row.Text, row.Enum:
		return text
	case row.Date, row.Datetime, row.Timestamp:
		return moment
	case row.Bytes:
		return binary
	}
	return opaque
}

func isExact(t row.Type) bool { return t.Kind == row.Int || t.Kind == row.Decimal }

// digits is the precision of an exact number's type in Flink.
func digits(t row.Type) int {
	if t.Kind == row.Int {
		return bigintDigits + 1
	}
	return min(t.Precision, maxDigits)
}

// value is a translated expression.
type value struct {
	// sql is empty after a refusal, so that nothing built on it is refused again.
	sql string
	typ row.Type
	// condition says that sql is a BOOLEAN, where MySQL has 1 or 0.
	condition bool
}

func (v value) refused() bool { return v.sql == "" }

func (v value) class() class { return classOf(v.typ) }

func truth(format string, args ...any) value {
	return value{sql: fmt.Sprintf(format, args...), typ: integerType, condition: true}
}

// cast gives a result the type that MySQL would, whichever Flink has derived.
func cast(sql string, t row.Type) value {
	return value{sql: "CAST(" + sql + " AS " + typeName(t) + ")", typ: t}
}

// as converts a value, unless Flink has one type for both.
func (v value) as(t row.Type) value {
	switch {
	case v.refused():
		return v
	case v.typ.Kind == row.Null:
		return cast("NULL", t)
	case typeName(v.typ) == typeName(t):
		return value{sql: v.sql, typ: t}
	}
	return cast(v.sql, t)
}

// wallClock reads a moment as a DATETIME, in the session's zone.
func (v value) wallClock() value { return v.as(row.Type{Kind: row.Datetime, Scale: v.typ.Scale}) }
