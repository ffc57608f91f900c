package iceberg

import (
	"math/big"
	"slices"
	"unicode/utf8"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

const maxDecimalDigits = 38

// column is a view's column and the way the table holds it.
type column struct {
	name     string
	source   row.Type
	held     ice.Type
	required bool
	// limit is the least magnitude that a decimal cannot hold.
	limit *big.Int
}

func mapColumns(view []row.Column) ([]column, error) {
	const rename = "give the column another name with AS"
	columns := make([]column, len(view))
	for i, c := range view {
		if c.Name == "" || !utf8.ValidString(c.Name) {
			return nil, setupError(rename, "Iceberg cannot name a column %q", c.Name)
		}
		if slices.ContainsFunc(view[:i], func(other row.Column) bool { return other.Name == c.Name }) {
			return nil, setupError(rename, "the view has two columns named %q", c.Name)
		}
		// A zero date is held as NULL.
		required := !c.Type.Nullable && !isDate(c.Type.Kind) && c.Type.Kind != row.Null
		columns[i] = column{name: c.Name, source: c.Type, held: heldType(c), required: required}
		if decimal, ok := columns[i].held.(ice.DecimalType); ok {
			columns[i].limit = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimal.Precision())), nil)
		}
	}
	return columns, nil
}

func isDate(kind row.Kind) bool {
	return kind == row.Date || kind == row.Datetime || kind == row.Timestamp
}

// heldType takes the widest type of each family from the start: after Iceberg's own widening,
// readers fail on the bounds of the older files.
func heldType(c row.Column) ice.Type {
	t := c.Type
	switch t.Kind {
	case row.Int, row.Bit, row.Year, row.Time:
		if t.Kind == row.Int && t.Unsigned && t.Size == 8 || t.Kind == row.Bit && t.Precision == 64 {
			return ice.DecimalTypeOf(20, 0)
		}
		return ice.PrimitiveTypes.Int64
	case row.Decimal:
		if c.Computed {
			return ice.DecimalTypeOf(maxDecimalDigits, t.Scale)
		}
		if t.Precision <= maxDecimalDigits {
			return ice.DecimalTypeOf(max(t.Precision, t.Scale, 1), t.Scale)
		}
	case row.Float, row.Double:
		return ice.PrimitiveTypes.Float64
	case row.Date:
		return ice.PrimitiveTypes.Date
	case row.Datetime:
		return ice.PrimitiveTypes.Timestamp
	case row.Timestamp:
		return ice.PrimitiveTypes.TimestampTz
	case row.Bytes, row.Geometry:
		return ice.PrimitiveTypes.Binary
	}
	return ice.PrimitiveTypes.String
}

// schemaAfter returns the view's schema as a successor of old. A column that keeps its name and
// type, or only gains digits, keeps its field id and so its stored values. Any other gets an id above lastID.
func (s *Sink) schemaAfter(old *ice.Schema, lastID int, specs []ice.PartitionSpec) *ice.Schema {
	stored := old.Fields()
	fields := make([]ice.NestedField, len(s.columns))
	for i, c := range s.columns {
		at := slices.IndexFunc(stored, func(f ice.NestedField) bool {
			return f.Name == c.name && (f.Type.Equals(c.held) || widens(f, c.held, specs))
		})
		if at >= 0 {
			fields[i] = stored[at]
			fields[i].Type, fields[i].Required = c.held, fields[i].Required && c.required
			continue
		}
		lastID++
		// Earlier files lack the column, so only a new table can require it.
		fields[i] = ice.NestedField{ID: lastID, Name: c.name, Type: c.held, Required: c.required && len(stored) == 0}
	}
	var identifiers []int
	for _, i := range s.layout.Key {
		if !fields[i].Required || fields[i].Type.Equals(ice.PrimitiveTypes.Float64) {
			return ice.NewSchema(0, fields...)
		}
		identifiers = append(identifiers, fields[i].ID)
	}
	return ice.NewSchemaWithIdentifiers(0, identifiers, fields...)
}

// widens reports whether a column can take more digits in place. One that a spec names cannot,
// since manifests hold its values at a fixed width.
func widens(stored ice.NestedField, to ice.Type, specs []ice.PartitionSpec) bool {
	old, was := stored.Type.(ice.DecimalType)
	next, is := to.(ice.DecimalType)
	return was && is && old.Scale() == next.Scale() && old.Precision() < next.Precision() &&
		!slices.ContainsFunc(specs, func(spec ice.PartitionSpec) bool { return len(spec.FieldsBySourceID(stored.ID)) > 0 })
}

// fitSchema returns the schema in which the table holds the view, and whether that is a change.
func (s *Sink) fitSchema(metadata table.Metadata) (*ice.Schema, bool) {
	current := metadata.CurrentSchema()
	fitted := s.schemaAfter(current, metadata.LastColumnID(), metadata.PartitionSpecs())
	sorted := func(ids []int) []int { return slices.Sorted(slices.Values(ids)) }
	if slices.Equal(sorted(current.IdentifierFieldIDs), sorted(fitted.IdentifierFieldIDs)) &&
		slices.EqualFunc(current.Fields(), fitted.Fields(), func(a, b ice.NestedField) bool { return a.Equals(b) }) {
		return current, false
	}
	// The same numbering as the library's, since manifests need the id before it is assigned.
	for _, earlier := range metadata.Schemas() {
		if earlier.Equals(fitted) {
			return earlier, true
		}
		fitted.ID = max(fitted.ID, earlier.ID+1)
	}
	return fitted, true
}

// sameColumns reports whether a schema's successor adds and drops no column.
func sameColumns(old, next *ice.Schema) bool {
	return old.NumFields() == next.NumFields() && !slices.ContainsFunc(next.Fields(), func(f ice.NestedField) bool {
		_, kept := old.FindFieldByID(f.ID)
		return !kept
	})
}
