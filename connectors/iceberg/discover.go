package iceberg

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"millrace/connectors/discover"
	"millrace/internal/row"
)

// Discover describes the catalog's tables, in order of name, from their metadata alone.
// A SQLite catalog that no sink has created yet has none.
func (c Connection) Discover(ctx context.Context) ([]discover.Dataset, error) {
	if err := c.Validate(); err != nil || c.IsUnmade() {
		return nil, err
	}
	names, err := c.ListTables(ctx)
	if err := errors.Join(err, discover.CheckCount(len(names))); err != nil {
		return nil, err
	}
	datasets := make([]discover.Dataset, len(names))
	for i, name := range names {
		datasets[i].Name = name.String()
	}
	return datasets, discover.Detail(ctx, datasets, func(ctx context.Context, d *discover.Dataset) error {
		source, err := c.OpenSource(ctx, ParseTableName(d.Name))
		if err != nil {
			return err
		}
		source.describe(d)
		return source.Close()
	})
}

func (s *Source) describe(d *discover.Dataset) {
	schema := s.opened.CurrentSchema()
	described := s.Table()
	d.Columns, _ = discover.ColumnsOf(&described)
	for i, field := range schema.Fields() {
		if readType(field.Type).Kind == row.Null {
			d.Columns[i].Type = field.Type.Type()
		}
		if slices.Contains(schema.IdentifierFieldIDs, field.ID) {
			d.Key = append(d.Key, field.Name)
		}
	}
	d.Folder = described.Folder
	snapshot := s.opened.CurrentSnapshot()
	if snapshot == nil {
		d.Rows, d.Bytes = new(int64), new(int64)
		return
	}
	total := func(name string) *int64 {
		if snapshot.Summary != nil {
			if value, err := strconv.ParseInt(snapshot.Summary.Properties[name], 10, 64); err == nil {
				return &value
			}
		}
		return nil
	}
	d.Rows, d.Bytes = total("total-records"), total("total-files-size")
	if deleted := total("total-position-deletes"); d.Rows != nil && deleted != nil {
		*d.Rows = max(*d.Rows-*deleted, 0)
	}
}
