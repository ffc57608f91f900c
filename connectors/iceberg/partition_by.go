package iceberg

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"millrace/internal/row"
)

// Partition is one term of partition_by: a column, or a unit of a time column.
type Partition struct {
	// column indexes the view's columns.
	column    int
	transform ice.Transform
}

var (
	timeUnits = map[string]ice.Transform{
		"hour": ice.HourTransform{}, "day": ice.DayTransform{}, "month": ice.MonthTransform{}, "year": ice.YearTransform{},
	}
	unitCall = regexp.MustCompile(`(?s)^(\w+)\s*\(\s*(.*?)\s*\)$`)
)

// ParsePartition reads a term such as day(at) or province, which follows the earlier ones in
// partitioning a view of these columns. An error gives the cause and the remedy.
func ParsePartition(text string, columns []row.Column, earlier []Partition) (Partition, error) {
	text = strings.TrimSpace(text)
	name, transform := text, ice.Transform(ice.IdentityTransform{})
	if call := unitCall.FindStringSubmatch(text); call != nil && findColumn(columns, text) < 0 {
		if name, transform = call[2], timeUnits[strings.ToLower(call[1])]; transform == nil {
			return Partition{}, setupError("write a column's name, alone or inside hour(), day(), month() or year()", "a table cannot be partitioned by %s()", call[1])
		}
	}
	column, err := needColumn(columns, name)
	if err != nil {
		return Partition{}, err
	}
	p, c := Partition{column, transform}, columns[column]
	switch kind := c.Type.Kind; {
	case !p.byValue() && !isDate(kind):
		return Partition{}, setupError("make it one in the view, as with CAST or FROM_UNIXTIME", "%s() needs a DATE, DATETIME or TIMESTAMP, and %s is %s", transform, c.Name, c.Type)
	case transform == timeUnits["hour"] && kind == row.Date:
		return Partition{}, setupError(fmt.Sprintf("write day(%s)", c.Name), "%s is a DATE, which has no hours", c.Name)
	case kind == row.Float || kind == row.Double:
		return Partition{}, setupError("cast it to an integer or a DECIMAL in the view", "%s is %s, which is too inexact to partition by", c.Name, c.Type)
	case slices.ContainsFunc(earlier, func(other Partition) bool { return other.column == p.column }):
		return Partition{}, setupError("keep only the finer term, which also serves filters on the coarser", "the table is already partitioned by %s", c.Name)
	case isDecimal(c) && slices.ContainsFunc(earlier, func(other Partition) bool { return isDecimal(columns[other.column]) }):
		// The library gives all decimals of a manifest one Avro name.
		return Partition{}, setupError("cast it to SIGNED or CHAR in the view", "%s is the second DECIMAL or BIGINT UNSIGNED column, and a table can be partitioned by only one", c.Name)
	}
	return p, nil
}

func isDecimal(c row.Column) bool {
	_, is := heldType(c).(ice.DecimalType)
	return is
}

// findColumn goes by SQL's rules for names.
func findColumn(columns []row.Column, name string) int {
	if len(name) > 2 && name[0] == '`' && name[len(name)-1] == '`' {
		name = strings.ReplaceAll(name[1:len(name)-1], "``", "`")
	}
	return slices.IndexFunc(columns, func(c row.Column) bool { return strings.EqualFold(c.Name, name) })
}

func needColumn(columns []row.Column, name string) (int, error) {
	if column := findColumn(columns, name); column >= 0 {
		return column, nil
	}
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return 0, setupError("choose from "+strings.Join(names, ", "), "the view has no column %q", name)
}

func (p Partition) byValue() bool { return p.transform == ice.IdentityTransform{} }

// fitSpec returns the partition spec for new files: one of the table's if it has the sink's terms,
// or else the next.
func (s *Sink) fitSpec(metadata table.Metadata, schema *ice.Schema) ice.PartitionSpec {
	specs := append([]ice.PartitionSpec{metadata.PartitionSpec()}, metadata.PartitionSpecs()...)
	lastID := ice.PartitionDataIDStart - 1
	if stored := metadata.LastPartitionSpecID(); stored != nil {
		lastID = max(lastID, *stored)
	}
	return s.specAfter(specs, schema, lastID)
}

// specAfter keeps the id and the name of each field that an old spec has. Others get ids above lastID.
func (s *Sink) specAfter(old []ice.PartitionSpec, schema *ice.Schema, lastID int) ice.PartitionSpec {
	fields := make([]ice.PartitionField, len(s.config.PartitionBy))
	for i, p := range s.config.PartitionBy {
		fields[i] = ice.PartitionField{SourceIDs: []int{schema.Field(p.column).ID}, Transform: p.transform}
	}
	var known []ice.PartitionField
	specID := 0
	for _, spec := range old {
		if slices.EqualFunc(fieldsOf(spec), fields, sameTerm) {
			return spec
		}
		known, specID = append(known, fieldsOf(spec)...), max(specID, spec.ID()+1)
	}
	for i, p := range s.config.PartitionBy {
		if at := slices.IndexFunc(known, func(field ice.PartitionField) bool { return sameTerm(field, fields[i]) }); at >= 0 {
			fields[i] = known[at]
			continue
		}
		lastID++
		fields[i].FieldID, fields[i].Name = lastID, p.fieldName(schema, known)
		known = append(known, fields[i])
	}
	return ice.NewPartitionSpecID(specID, fields...)
}

func fieldsOf(spec ice.PartitionSpec) (fields []ice.PartitionField) {
	for _, field := range spec.Fields() {
		fields = append(fields, field)
	}
	return fields
}

func sameTerm(a, b ice.PartitionField) bool {
	return a.SourceID() == b.SourceID() && a.Transform.Equals(b.Transform)
}

var notAvroName = regexp.MustCompile(`^\d|\W`)

// fieldName follows other engines, as in at_day, as far as the manifests' Avro can spell it.
func (p Partition) fieldName(schema *ice.Schema, taken []ice.PartitionField) string {
	source := schema.Field(p.column)
	name := notAvroName.ReplaceAllString(source.Name, "_")
	if !p.byValue() {
		name += "_" + p.transform.String()
	}
	for {
		column, isColumn := schema.FindFieldByName(name)
		if (!isColumn || column.ID == source.ID) && !slices.ContainsFunc(taken, func(field ice.PartitionField) bool { return field.Name == name }) {
			return name
		}
		name += "_"
	}
}

// showSpec spells a spec as partition_by does.
func showSpec(spec ice.PartitionSpec, schema *ice.Schema) string {
	var terms []string
	for _, field := range spec.Fields() {
		term, _ := schema.FindColumnName(field.SourceID())
		if !field.Transform.Equals(ice.IdentityTransform{}) {
			term = fmt.Sprintf("%s(%s)", field.Transform, term)
		}
		terms = append(terms, term)
	}
	return "[" + strings.Join(terms, ", ") + "]"
}

// checkSpecs refuses a view that would leave a spec of the table, or a tag, unreadable.
func (s *Sink) checkSpecs(v *version) error {
	for _, spec := range v.metadata.PartitionSpecs() {
		if slices.Contains(v.retired, spec.ID()) {
			for name := range v.metadata.Refs() {
				if name != table.MainBranch {
					return setupError("remove that tag or branch, or keep the column as it was", "the view drops or retypes a column that table %s is or was partitioned by (%s), which %s needs",
						s.config.Table, showSpec(spec, v.metadata.CurrentSchema()), name)
				}
			}
			continue
		}
		for _, field := range spec.Fields() {
			if column, clashes := v.schema.FindFieldByName(field.Name); clashes && column.ID != field.SourceID() {
				return setupError("give the column another name with AS", "table %s has a partition field named %s, and the view a column", s.config.Table, field.Name)
			}
		}
	}
	return nil
}
