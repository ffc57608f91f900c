package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"millrace/catalog/icebergrest"
	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/internal/row"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
	"millrace/workers/reconcile"
)

func lakeOf(c *topology.Connection) iceberg.Connection {
	a := c.Lake
	return iceberg.Connection{URL: string(c.URL), Warehouse: c.Warehouse, Access: iceberg.Access{
		Token: string(a.Token), Credential: string(a.Credential), AuthURL: a.AuthURL, Scope: a.Scope, SignAs: a.SignAs,
		Endpoint: a.Endpoint, Region: a.Region, AccessKey: a.AccessKey, SecretKey: string(a.SecretKey), SessionToken: string(a.SessionToken),
	}}
}

func (o *sinkOpener) openIceberg(planned planner.Sink, to *topology.Connection, layout *connectors.Layout) connectors.Sink {
	declared, lake := planned.Declared, lakeOf(to)
	if err := lake.Validate(); err != nil {
		o.problems.Add(to.URLAt, "connection %s: %v", to.Name.Value, err)
		return nil
	}
	table, ok := o.reserve(planned, "table", lake.Address(), declared.Table)
	refuse := func(term topology.Text, err error) {
		o.problems.Add(term.Pos, "sink %s: %v", planned.Name, err)
		ok = false
	}
	if source, reads := o.readsLakeTable(lake.Address(), table); reads {
		refuse(declared.Table, fmt.Errorf("the topology reads %s, which this sink writes; read the sink's view instead, or move the reader to a topology of its own", source))
	}
	config := iceberg.Config{
		Connection: lake, Table: table, Commit: declared.Commit, CopyOnWrite: declared.Lake.CopyOnWrite,
		KeepSnapshots: declared.KeepSnapshots, SnapshotCount: declared.Lake.SnapshotCount, CacheDir: o.folder(planned), Memory: o.share,
		PartitionBy: parseTerms(declared.PartitionBy, layout.Columns, iceberg.ParsePartition, refuse),
		SortBy:      parseTerms(declared.Lake.SortBy, layout.Columns, iceberg.ParseOrder, refuse),
		Bloom:       parseTerms(declared.Lake.Bloom, layout.Columns, iceberg.ParseBloom, refuse),
	}
	if by, period := declared.Lake.KeepRowsBy, declared.Lake.KeepRowsFor; period > 0 {
		var err error
		if config.KeepRows, err = iceberg.ParseRetention(by.Value, period, layout.Columns); err != nil {
			refuse(by, err)
		}
	}
	if !ok {
		return nil
	}
	sink, err := iceberg.Open(config, *layout)
	if err != nil {
		refuse(declared.Name, err)
		return nil
	}
	return sink
}

func parseTerms[T any](terms []topology.Text, columns []row.Column, parse func(string, []row.Column, []T) (T, error), refuse func(topology.Text, error)) (parsed []T) {
	for _, term := range terms {
		if next, err := parse(term.Value, columns, parsed); err != nil {
			refuse(term, err)
		} else {
			parsed = append(parsed, next)
		}
	}
	return parsed
}

// withoutExpired takes the rows past an Iceberg sink's keep_rows out of both sides of a verification.
func withoutExpired(target reconcile.Target, rows reconcile.Rows) (reconcile.Target, reconcile.Rows) {
	lake, isLake := target.Sink.(*iceberg.Sink)
	if !isLake {
		return target, rows
	}
	unexpired := lake.Unexpired()
	target.Sink = unexpired
	return target, func(yield func([]byte, int64) error) error {
		return rows(func(packed []byte, weight int64) error {
			if !unexpired.Keeps(packed) {
				return nil
			}
			return yield(packed, weight)
		})
	}
}

// lakeLocation names a table by its folder, as other engines do in lineage. Where only the catalog
// knows the folder, it names it by the catalog.
func lakeLocation(c *topology.Connection, table string) client.Location {
	if lake := lakeOf(c); !lake.ChoosesFolders() {
		return client.Location{Namespace: lake.Address(), Name: table}
	}
	return folderLocation(iceberg.Folder(c.Warehouse, table))
}

// lakeHolds reports whether a dataset is a table of an Iceberg connection that another engine put
// in a folder of its own choice.
func lakeHolds(ctx context.Context, c *topology.Connection, shape client.Shape) bool {
	if c.Type != topology.Iceberg {
		return false
	}
	source, err := lakeOf(c).OpenSource(ctx, iceberg.ParseTableName(shape.Table))
	if err != nil {
		return false
	}
	defer source.Close()
	return folderLocation(source.Folder()) == shape.Location
}

func folderLocation(folder string) client.Location {
	if rest, inS3 := strings.CutPrefix(folder, "s3://"); inS3 {
		bucket, key, _ := strings.Cut(rest, "/")
		return client.Location{Namespace: "s3://" + bucket, Name: key}
	}
	return client.Location{Namespace: "file", Name: folder}
}

// WarehouseOf offers an Iceberg connection's tables to the REST endpoint. It leaves Loaded nil.
func WarehouseOf(c *topology.Connection) icebergrest.Warehouse {
	lake := lakeOf(c)
	return icebergrest.Warehouse{
		Name: c.Name.Value,
		Tables: func(ctx context.Context) ([]icebergrest.Table, error) {
			names, err := lake.ListTables(ctx)
			tables := make([]icebergrest.Table, len(names))
			for i, name := range names {
				tables[i] = icebergrest.Table(name)
			}
			return tables, err
		},
		Metadata: func(ctx context.Context, table icebergrest.Table) (string, []byte, error) {
			location, metadata, err := lake.CurrentMetadata(ctx, iceberg.TableName(table))
			if err == nil && location == "" {
				err = icebergrest.ErrNoTable
			}
			return location, metadata, err
		},
		Commit: func(ctx context.Context, table icebergrest.Table, request []byte) (string, []byte, error) {
			location, metadata, err := lake.CommitFor(ctx, iceberg.TableName(table), request)
			if errors.Is(err, iceberg.ErrOutdated) {
				err = web.NewProblem(http.StatusConflict, err.Error())
			} else if IsMistake(err) {
				err = web.NewProblem(http.StatusBadRequest, err.Error())
			}
			return location, metadata, err
		},
	}
}
