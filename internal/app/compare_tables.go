package app

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"millrace/client"
	"millrace/connectors"
	"millrace/connectors/iceberg"
	"millrace/internal/row"
	"millrace/internal/state"
	"millrace/workers/reconcile"
)

// compareLakeRows compares a table with its copy, in bounded memory. Neither changes meanwhile.
func compareLakeRows(ctx context.Context, source, copied iceberg.Rows) (outcome client.Compared, err error) {
	folder, err := newWorkFolder()
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, folder.remove()) }()
	store, err := state.Open(filepath.Join(folder.Name(), "sorted"), verifyMemory)
	if err != nil {
		return outcome, err
	}
	outcome, err = reconcile.Compare(ctx, reconcile.Comparison{A: lakeSide("the table", source), B: lakeSide("the copy", copied), Level: func() bool { return true }}, store.Scratch())
	return outcome, errors.Join(err, store.Close())
}

// lakeRows is an Iceberg table as it is now, or as it was at one snapshot.
type lakeRows interface {
	Table() row.Table
	ScanAsStored(ctx context.Context, read connectors.TableRead, yield func(packed []byte) error) error
}

func lakeSide(name string, source lakeRows) reconcile.Side {
	return tableSide(name, source.Table(), func(ctx context.Context, read connectors.TableRead, yield func([]byte, int64) error) error {
		return source.ScanAsStored(ctx, read, func(packed []byte) error { return yield(packed, 1) })
	})
}

// tableSide reads only the key and the columns that are compared.
func tableSide(name string, table row.Table, scan func(context.Context, connectors.TableRead, func([]byte, int64) error) error) reconcile.Side {
	side := reconcile.Side{Name: name}
	for _, c := range table.Columns {
		side.Columns = append(side.Columns, reconcile.Column{Name: c.Name, Type: c.Type, Unreadable: c.Unreadable != ""})
	}
	for _, i := range table.Key {
		side.Key = append(side.Key, table.Columns[i].Name)
	}
	side.Read = func(ctx context.Context, columns []int, yield func([][]byte, int64) error) error {
		read, places := connectors.TableRead{Table: table, Columns: slices.Clone(table.Key)}, make([]int, len(columns))
		for i, column := range columns {
			if places[i] = slices.Index(read.Columns, column); places[i] < 0 {
				places[i], read.Columns = len(read.Columns), append(read.Columns, column)
			}
		}
		if len(read.Columns) == 0 {
			read.Columns = []int{max(slices.IndexFunc(side.Columns, func(c reconcile.Column) bool { return !c.Unreadable }), 0)}
		}
		return scan(ctx, read, picking(len(read.Columns), places, yield))
	}
	return side
}

// picking returns a function that passes on some fields of packed rows, which have so many.
func picking(width int, places []int, yield func([][]byte, int64) error) func([]byte, int64) error {
	all, picked := make([][]byte, width), make([][]byte, len(places))
	return func(packed []byte, weight int64) error {
		row.Split(all, packed)
		for i, at := range places {
			picked[i] = all[at]
		}
		return yield(picked, weight)
	}
}
