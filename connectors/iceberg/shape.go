package iceberg

import (
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// shape is a table's columns, and the arrangement of its new files.
type shape struct {
	schema *ice.Schema
	spec   ice.PartitionSpec
	order  table.SortOrder
	// retired has the ids of the specs that name a column which the schema lacks. Readers fail on
	// such a spec, so it leaves the table, with its files, in the commit that drops the column.
	retired []int
}

// fitShape returns the shape in which a table holds the view, and whether its schema is a change.
func (s *Sink) fitShape(metadata table.Metadata) (fitted shape, evolves bool, err error) {
	fitted.schema, evolves = s.fitSchema(metadata)
	fitted.spec = s.fitSpec(metadata, fitted.schema)
	for _, spec := range metadata.PartitionSpecs() {
		if slices.ContainsFunc(fieldsOf(spec), func(field ice.PartitionField) bool {
			_, kept := fitted.schema.FindFieldByID(field.SourceID())
			return !kept
		}) {
			fitted.retired = append(fitted.retired, spec.ID())
		}
	}
	fitted.order, err = s.fitOrder(metadata, fitted.schema)
	return fitted, evolves, err
}

func (v *version) storedShape() shape {
	return shape{schema: v.metadata.CurrentSchema(), spec: v.metadata.PartitionSpec(), order: v.metadata.SortOrder()}
}

func (h shape) same(other shape) bool {
	return h.schema.ID == other.schema.ID && h.spec.ID() == other.spec.ID() && h.order.OrderID() == other.order.OrderID() && slices.Equal(h.retired, other.retired)
}

// updates returns what gives a table this shape, but for the removal of retired specs.
func (h shape) updates(base table.Metadata) (updates []table.Update) {
	if h.schema.ID != base.CurrentSchema().ID {
		// A copy, because the library writes to it.
		schema := ice.NewSchemaWithIdentifiers(h.schema.ID, h.schema.IdentifierFieldIDs, h.schema.Fields()...)
		updates = append(updates, table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(h.schema.ID))
	}
	if base.PartitionSpecByID(h.spec.ID()) == nil {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&h.spec, false))
	}
	if h.spec.ID() != base.DefaultPartitionSpec() {
		updates = append(updates, table.NewSetDefaultSpecUpdate(h.spec.ID()))
	}
	if id := h.order.OrderID(); id != base.DefaultSortOrder() {
		if !slices.ContainsFunc(base.SortOrders(), func(known table.SortOrder) bool { return known.OrderID() == id }) {
			updates = append(updates, table.NewAddSortOrderUpdate(&h.order))
		}
		updates = append(updates, table.NewSetDefaultSortOrderUpdate(id))
	}
	return updates
}
