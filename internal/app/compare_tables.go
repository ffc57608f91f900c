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

// CompareLakeTables compares the current snapshots of two Iceberg tables, in bounded memory. If they differ they are read
// again, in case a commit was on its way. Only the verdict client.Match says that all was compared, and is alike.
func CompareLakeTables(ctx context.Context, a, b *iceberg.Source) (outcome client.Compared, err error) {
	folder, err := newWorkFolder()
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, folder.remove()) }()
	c := reconcile.Comparison{A: sourceSide("the first table", a, a.Table()), B: sourceSide("the second table", b, b.Table())}
	return compareIn(ctx, folder, verifyMemory, c)
}

func compareIn(ctx context.Context, folder workFolder, memory int64, c reconcile.Comparison) (client.Compared, error) {
	store, err := state.Open(filepath.Join(folder.Name(), "sorted"), memory)
	if err != nil {
		return client.Compared{}, err
	}
	outcome, err := reconcile.Compare(ctx, c, store.Scratch())
	if errors.As(err, new(reconcile.KeyError)) {
		err = Mistake(err)
	}
	return outcome, errors.Join(err, store.Close())
}

// sourceSide is a table whose source gives each row once in a copy.
func sourceSide(name string, source connectors.Source, table row.Table) reconcile.Side {
	return tableSide(name, table, func(ctx context.Context, read connectors.TableRead, yield func([]byte, int64) error) error {
		return copyRows(ctx, source, []connectors.TableRead{read}, func(changes connectors.Changes) error {
			for change := range changes.All() {
				if err := yield(change.Row, change.Weight); err != nil {
					return err
				}
			}
			return nil
		})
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
