package app

import (
	"context"

	"millrace/catalog/icebergrest"
	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/topology"
	"millrace/topology/planner"
)

func (o *sinkOpener) openIceberg(planned planner.Sink, to *topology.Connection, layout *connectors.Layout) connectors.Sink {
	declared := planned.Declared
	table, ok := o.reserve(planned, "table", string(to.URL), declared.Table)
	var partitions []iceberg.Partition
	for _, term := range declared.PartitionBy {
		if partition, err := iceberg.ParsePartition(term.Value, layout.Columns, partitions); err != nil {
			o.problems.Add(term.Pos, "sink %s: %v", planned.Name, err)
			ok = false
		} else {
			partitions = append(partitions, partition)
		}
	}
	if !ok {
		return nil
	}
	sink, err := iceberg.Open(iceberg.Config{
		URL: string(to.URL), Warehouse: to.Warehouse, Table: table, Commit: declared.Commit, KeepSnapshots: declared.KeepSnapshots,
		PartitionBy: partitions, CacheDir: o.folder(planned), Memory: o.share,
	}, *layout)
	if err != nil {
		o.problems.Add(declared.Name.Pos, "sink %s: %v", planned.Name, err)
		return nil
	}
	return sink
}

// WarehouseOf offers an Iceberg connection's tables to the REST endpoint. It leaves Loaded nil.
func WarehouseOf(c *topology.Connection) icebergrest.Warehouse {
	url := string(c.URL)
	return icebergrest.Warehouse{
		Name: c.Name.Value,
		Tables: func(ctx context.Context) ([]icebergrest.Table, error) {
			names, err := iceberg.ListTables(ctx, url)
			tables := make([]icebergrest.Table, len(names))
			for i, name := range names {
				tables[i] = icebergrest.Table(name)
			}
			return tables, err
		},
		Metadata: func(ctx context.Context, table icebergrest.Table) (string, []byte, error) {
			location, metadata, err := iceberg.CurrentMetadata(ctx, url, iceberg.TableName(table))
			if err == nil && location == "" {
				err = icebergrest.ErrNoTable
			}
			return location, metadata, err
		},
	}
}
