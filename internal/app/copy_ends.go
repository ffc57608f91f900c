package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"millrace/connectors/iceberg"
	"millrace/topology"
)

// copyEnds is what a copy's two names stand for.
type copyEnds struct {
	config iceberg.CopyConfig
	// source is the table's own name, where it was given by an alias.
	source string
	// registered says that the catalog has both connections, and switched that the source's name stands for the destination.
	registered, switched bool
}

func (o CopyOptions) resolve(ctx context.Context) (ends copyEnds, err error) {
	var tables [][2]string
	for _, name := range []string{o.Source, o.Destination} {
		connection, table, _ := strings.Cut(name, ".")
		if !strings.Contains(table, ".") || strings.Contains("."+name+".", "..") {
			return ends, Mistake(fmt.Errorf("%q does not name an Iceberg table; write CONNECTION.NAMESPACE.TABLE", name))
		}
		tables = append(tables, [2]string{connection, table})
	}
	if err := topology.CheckDatasetName(o.Destination); err != nil {
		return ends, Mistake(err)
	}
	file := topology.Source{File: "the copy", Content: []byte("{version: 1, name: copy}")}
	if o.File != "" {
		if file, err = topology.ReadSource(o.File); err != nil {
			return ends, Mistake(err)
		}
	}
	file, aliases, err := withRegistered(ctx, file, o.Catalog, tables)
	if err != nil {
		return ends, err
	}
	ends.source = cmp.Or(aliases[o.Source], o.Source)
	switch target := cmp.Or(aliases[o.Destination], o.Destination); {
	case o.Source == o.Destination:
		return ends, Mistake(errors.New("the source and the destination are one name; give another connection or table as the second"))
	case target != o.Destination && !o.Abandon:
		return ends, Mistake(fmt.Errorf("%s already stands for %s; choose another name", o.Destination, target))
	}
	t, problems, err := read(file)
	if err := cmp.Or(err, problems.Err()); err != nil {
		return ends, err
	}
	ends.switched, ends.registered = ends.source == o.Destination, true
	find := func(name string) (iceberg.Connection, iceberg.TableName, error) {
		connection, table, _ := strings.Cut(name, ".")
		c := t.Connection(connection)
		if c == nil || c.Type != topology.Iceberg {
			return iceberg.Connection{}, iceberg.TableName{}, Mistake(fmt.Errorf("%s is not an Iceberg connection; register one with `millrace apply`, or name a file that has it with --file", connection))
		}
		ends.registered = ends.registered && c.Registered
		return lakeOf(c), iceberg.ParseTableName(table), nil
	}
	ends.config = iceberg.CopyConfig{BytesPerSecond: o.Bandwidth, NoHistory: o.NoHistory}
	if ends.config.From, ends.config.FromTable, err = find(ends.source); err != nil {
		return ends, err
	}
	if ends.config.To, ends.config.ToTable, err = find(o.Destination); err == nil && o.Switch && !ends.registered {
		err = Mistake(errors.New("--switch moves a name in the catalog, so both connections must be its own; without one, stop the table's topology, copy, and edit its sink"))
	}
	return ends, err
}
