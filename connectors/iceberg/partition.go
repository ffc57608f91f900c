package iceberg

import (
	"bytes"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"

	"millrace/internal/row"
)

const (
	microsPerHour = int64(time.Hour / time.Microsecond)
	epochYear     = 1970
)

// appendPartition appends a held row's value for each term of partition_by, packed.
func (s *Sink) appendPartition(dst, packed []byte) []byte {
	for _, p := range s.config.PartitionBy {
		field := fieldAt(packed, p.column)
		if field == nil || p.byValue() {
			dst = row.AppendField(dst, field)
			continue
		}
		hours := floorDiv(row.Int64(field), microsPerHour)
		if s.columns[p.column].source.Kind == row.Date {
			hours = 24 * row.Int64(field)
		}
		dst = row.AppendInt(dst, countUnits(p.transform, hours))
	}
	return dst
}

// countUnits turns hours since 1970 into whole units since then.
func countUnits(unit ice.Transform, hours int64) int64 {
	switch unit.(type) {
	case ice.HourTransform:
		return hours
	case ice.DayTransform:
		return floorDiv(hours, 24)
	}
	year, month, _ := time.Unix(hours*3600, 0).UTC().Date()
	if unit == (ice.YearTransform{}) {
		return int64(year - epochYear)
	}
	return int64((year-epochYear)*12 + int(month) - 1)
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// partitionValues unpacks what appendPartition gave, into the types that a manifest is read as.
func partitionValues(spec ice.PartitionSpec, schema *ice.Schema, packed []byte) map[int]any {
	values := map[int]any{}
	for _, result := range spec.PartitionType(schema).FieldList {
		var field []byte
		if field, packed = row.Next(packed); field == nil {
			continue
		}
		switch t := result.Type.(type) {
		case ice.Int32Type:
			values[result.ID] = int32(row.Int64(field))
		case ice.Int64Type:
			values[result.ID] = row.Int64(field)
		case ice.DateType:
			values[result.ID] = ice.Date(row.Int64(field))
		case ice.TimestampType, ice.TimestampTzType:
			values[result.ID] = ice.Timestamp(row.Int64(field))
		case ice.DecimalType:
			values[result.ID] = ice.DecimalLiteral{Val: decimal128.FromBigInt(row.Big(new(big.Int), field)), Scale: t.Scale()}
		case ice.StringType:
			values[result.ID] = string(field)
		default:
			values[result.ID] = bytes.Clone(field)
		}
	}
	return values
}

// partitionID is equal for the files of one partition of one spec.
type partitionID string

func partitionOf(file ice.DataFile) partitionID {
	id, values := fmt.Append(nil, file.SpecID()), file.Partition()
	for _, field := range slices.Sorted(maps.Keys(values)) {
		id = fmt.Appendf(id, " %#v", values[field])
	}
	return partitionID(id)
}
