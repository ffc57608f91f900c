package iceberg

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

// Order is one term of sort_by. NULL is the least value, as in MySQL.
type Order struct {
	// column indexes the view's columns.
	column     int
	descending bool
}

var directed = regexp.MustCompile(`(?is)^(.*?)\s+(asc|desc)$`)

// ParseOrder reads a term such as customer or placed desc, which follows the earlier ones in
// sorting a view of these columns. An error gives the cause and the remedy.
func ParseOrder(text string, columns []row.Column, earlier []Order) (o Order, err error) {
	name := strings.TrimSpace(text)
	if parts := directed.FindStringSubmatch(name); parts != nil && findColumn(columns, name) < 0 {
		name, o.descending = parts[1], strings.EqualFold(parts[2], "desc")
	}
	if o.column, err = needColumn(columns, name); err != nil {
		return Order{}, err
	}
	if slices.ContainsFunc(earlier, func(other Order) bool { return other.column == o.column }) {
		return Order{}, setupError("name it once", "the table is already sorted by %s", columns[o.column].Name)
	}
	return o, nil
}

// fitOrder returns one of the table's sort orders if it has the sink's terms, or else the next.
// Without sort_by, an order that someone has declared for another engine's use stays while it can.
func (s *Sink) fitOrder(metadata table.Metadata, schema *ice.Schema) (table.SortOrder, error) {
	if declared := metadata.SortOrder(); len(s.config.SortBy) == 0 {
		if declared.CheckCompatibility(schema) == nil {
			return declared, nil
		}
		return table.UnsortedSortOrder, nil
	}
	fields := make([]table.SortField, len(s.config.SortBy))
	for i, o := range s.config.SortBy {
		fields[i] = table.SortField{SourceIDs: []int{schema.Field(o.column).ID}, Transform: ice.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst}
		if o.descending {
			fields[i].Direction, fields[i].NullOrder = table.SortDESC, table.NullsLast
		}
	}
	id := table.UnsortedSortOrderID + 1
	for _, known := range metadata.SortOrders() {
		var terms []table.SortField
		for _, term := range known.Fields() {
			terms = append(terms, term)
		}
		if slices.EqualFunc(terms, fields, table.SortField.Equals) {
			return known, nil
		}
		id = max(id, known.OrderID()+1)
	}
	return table.NewSortOrder(id, fields)
}

// appendSortKey appends bytes that compare as held rows do under sort_by. No key starts another.
func (s *Sink) appendSortKey(dst, packed []byte) []byte {
	for _, o := range s.config.SortBy {
		start := len(dst)
		dst = appendOrdered(dst, s.columns[o.column].held, fieldAt(packed, o.column))
		for i := start; o.descending && i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

func appendOrdered(dst []byte, t ice.Type, field []byte) []byte {
	if field == nil {
		return append(dst, 0)
	}
	switch t.(type) {
	case ice.StringType, ice.BinaryType:
		dst = append(dst, 1)
		for _, b := range field {
			if dst = append(dst, b); b == 0 {
				dst = append(dst, 0xff)
			}
		}
		return append(dst, 0, 0)
	case ice.Float64Type:
		bits := binary.BigEndian.Uint64(field)
		return binary.BigEndian.AppendUint64(append(dst, 1), bits^(uint64(int64(bits)>>63)|1<<63))
	}
	// The rest are integers in the fewest bytes, so a longer one is further from zero.
	length := len(field)
	if int8(field[0]) < 0 {
		length = -length
	}
	return append(append(dst, byte(0x80+length)), field...)
}

func fieldAt(packed []byte, column int) []byte {
	field, _ := row.Next(packed[len(row.Prefix(packed, column)):])
	return field
}
