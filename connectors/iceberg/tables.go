package iceberg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"millrace/internal/row"
)

// TableName names a table of a catalog. A Namespace of several levels has dots between them.
type TableName struct{ Namespace, Name string }

func (n TableName) String() string { return n.Namespace + "." + n.Name }

// ParseTableName reads namespace.table, where the namespace may have dots of its own.
func ParseTableName(name string) TableName {
	dot := strings.LastIndexByte(name, '.')
	return TableName{name[:max(dot, 0)], name[dot+1:]}
}

// ListTables returns the names in the catalog, in order, whichever program registered them.
func (c Connection) ListTables(ctx context.Context) ([]TableName, error) {
	opened, err := c.open(TableName{})
	if err != nil {
		return nil, err
	}
	names, err := opened.list(ctx)
	slices.SortFunc(names, func(a, b TableName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return names, opened.classify(errors.Join(err, opened.close()))
}

// tableOf describes a schema. Its key is the identifier fields, if all are plain columns that cannot be NULL.
func tableOf(name TableName, schema *ice.Schema) row.Table {
	t := row.Table{Database: name.Namespace, Name: name.Name}
	for _, field := range schema.Fields() {
		column := row.TableColumn{Name: field.Name, Type: readType(field.Type)}
		if column.Type.Nullable = !field.Required; column.Type.Kind == row.Null {
			column.Unreadable = fmt.Sprintf("its Iceberg type is %s, which millrace does not read; name the columns that you need", field.Type.Type())
		}
		if slices.Contains(schema.IdentifierFieldIDs, field.ID) && field.Required && column.Unreadable == "" {
			t.Key = append(t.Key, len(t.Columns))
		}
		t.Columns = append(t.Columns, column)
	}
	if len(t.Key) != len(schema.IdentifierFieldIDs) {
		t.Key = nil
	} else if t.Key != nil {
		t.Uniques, t.Unenforced = [][]int{t.Key}, true
	}
	return t
}

// readType returns the Null type where SQL has none to match. Text compares by code point, as it
// does in other engines.
func readType(t ice.Type) row.Type {
	const collation, longest, microDigits = "utf8mb4_0900_bin", 1<<24 - 1, 6
	switch t := t.(type) {
	case ice.BooleanType:
		return row.Type{Kind: row.Int, Size: 1, Precision: 3}
	case ice.Int32Type:
		return row.Type{Kind: row.Int, Size: 4, Precision: 10}
	case ice.Int64Type:
		return row.Type{Kind: row.Int, Size: 8, Precision: 19}
	case ice.Float32Type:
		return row.Type{Kind: row.Float, Scale: row.FreeScale}
	case ice.Float64Type:
		return row.Type{Kind: row.Double, Scale: row.FreeScale}
	case ice.DecimalType:
		return row.Type{Kind: row.Decimal, Precision: t.Precision(), Scale: t.Scale()}
	case ice.DateType:
		return row.Type{Kind: row.Date}
	case ice.TimeType:
		return row.Type{Kind: row.Time, Scale: microDigits}
	case ice.TimestampType:
		return row.Type{Kind: row.Datetime, Scale: microDigits}
	case ice.TimestampTzType:
		return row.Type{Kind: row.Timestamp, Scale: microDigits}
	case ice.StringType:
		return row.Type{Kind: row.Text, Precision: longest, Collation: collation}
	case ice.UUIDType:
		return row.Type{Kind: row.Text, Precision: len(uuid.Nil.String()), Collation: collation}
	case ice.FixedType:
		return row.Type{Kind: row.Bytes, Precision: t.Len()}
	case ice.BinaryType:
		return row.Type{Kind: row.Bytes, Precision: longest}
	}
	return row.Type{}
}

// appendDecoded turns a row as the table holds it into one of readType's types. anyFloat admits NaN and the infinities.
func appendDecoded(dst []byte, fields []ice.NestedField, anyFloat bool, held []byte) (_ []byte, err error) {
	for i := range fields {
		var field []byte
		if field, held = row.Next(held); field == nil {
			if fields[i].Required {
				return dst, fmt.Errorf("column %s is required, and a row has NULL", fields[i].Name)
			}
			dst = row.AppendNull(dst)
		} else if dst, err = appendDecodedField(dst, fields[i].Type, anyFloat, field); err != nil {
			return dst, setupError("leave the column out, or mend the value with the engine that wrote it", "column %s holds %v, which MySQL's types cannot", fields[i].Name, err)
		}
	}
	return dst, nil
}

func appendDecodedField(dst []byte, t ice.Type, anyFloat bool, field []byte) ([]byte, error) {
	switch t.(type) {
	case ice.DateType:
		return appendCivil(dst, time.Unix(row.Int64(field)*secondsPerDay, 0))
	case ice.TimestampType, ice.TimestampTzType:
		return appendCivil(dst, time.UnixMicro(row.Int64(field)))
	case ice.Float32Type, ice.Float64Type:
		if v := row.Float64(field); !anyFloat && (math.IsNaN(v) || math.IsInf(v, 0)) {
			return dst, fmt.Errorf("%v", v)
		}
	case ice.UUIDType:
		id, err := uuid.FromBytes(field)
		return row.AppendBytes(dst, []byte(id.String())), err
	}
	return row.AppendBytes(dst, field), nil
}

func appendCivil(dst []byte, at time.Time) ([]byte, error) {
	if at = at.UTC(); at.Year() < 0 || at.Year() > 9999 {
		return dst, fmt.Errorf("a date in the year %d", at.Year())
	}
	return row.AppendInt(dst, int64(row.CivilOf(at))), nil
}
