package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/row"
)

// lookupCommands is all that a look-up of either format runs, once connected.
const lookupCommands = "+hgetall +get +select"

// LookupConfig is a look-up table's own settings.
type LookupConfig struct {
	URL string
	Key Template
	// Format is "hash", the default, or "json".
	Format string
	// Zone is the one in which keys and values spell a TIMESTAMP.
	Zone *time.Location
}

// Lookup is a connectors.Lookup on Redis. It reads keys as a Sink writes them.
type Lookup struct {
	*deployment
	table      row.Table
	keys       *keys
	formatName string
	stored     storedForm
}

var _ connectors.Lookup = (*Lookup)(nil)

// OpenLookup returns a look-up without connecting. The table's Key must be the columns that the
// template names, in any order. Errors are as Open's.
func OpenLookup(config LookupConfig, table row.Table) (*Lookup, error) {
	l := &Lookup{table: table, formatName: cmp.Or(config.Format, "hash")}
	if l.stored = storedForms[l.formatName]; l.stored == nil {
		return nil, unknownFormat(l.formatName)
	}
	layout, err := lookupLayout(config, table)
	if err != nil {
		return nil, err
	}
	if l.keys, err = newKeys(config.Key, layout); err != nil {
		return nil, err
	}
	if l.deployment, err = openDeployment(config.URL, lookupCommands, config.Key.glob()); err != nil {
		return nil, err
	}
	return l, nil
}

// lookupLayout is that of a sink which would write the table's keys.
func lookupLayout(config LookupConfig, table row.Table) (connectors.Layout, error) {
	layout := connectors.Layout{Zone: cmp.Or(config.Zone, time.UTC)}
	for _, column := range table.Columns {
		layout.Columns = append(layout.Columns, row.Column{Name: column.Name, Type: column.Type})
	}
	for _, p := range config.Key.placeholders {
		column := slices.IndexFunc(layout.Columns, func(c row.Column) bool { return strings.EqualFold(c.Name, p.Name) })
		if column < 0 {
			return layout, templateErrorf(p.Offset, "the table has no column %q; declare it under columns", p.Name)
		}
		layout.Key = append(layout.Key, column)
	}
	if !slices.Equal(slices.Sorted(slices.Values(layout.Key)), slices.Sorted(slices.Values(table.Key))) {
		return layout, templateErrorf(0, "the key must name each of the table's key columns once, and no other")
	}
	return layout, nil
}

// Check implements connectors.Lookup. A server that is down gives a connectors.Retry; a replica will do.
func (l *Lookup) Check(ctx context.Context) error {
	if _, err := l.checkMode(ctx); err != nil {
		return err
	}
	pipe := l.client.Pipeline()
	l.stored.read(ctx, pipe, l.keys.template.sample())
	return l.exec(ctx, pipe)
}

// Fetch implements connectors.Lookup. A row's key columns are those asked for, so the stored
// value need not repeat them.
func (l *Lookup) Fetch(ctx context.Context, read connectors.TableRead, keys [][]byte) ([][]byte, error) {
	rows := make([][]byte, 0, len(keys))
	for page := range slices.Chunk(keys, scanPage) {
		names, err := l.spell(page)
		if err != nil {
			return nil, err
		}
		pipe := l.client.Pipeline()
		replies := make([]func() (map[string]string, error), len(page))
		for i, name := range names {
			replies[i] = l.stored.read(ctx, pipe, name)
		}
		if err := l.exec(ctx, pipe); err != nil {
			return nil, err
		}
		for i, reply := range replies {
			values, err := reply()
			var packed []byte
			if err == nil {
				packed, err = l.pack(page[i], read.Columns[len(l.table.Key):], values)
			}
			if err != nil && !errors.Is(err, goredis.Nil) {
				return nil, l.explain(names[i], err)
			}
			rows = append(rows, packed)
		}
	}
	return rows, nil
}

// spell turns packed keys into Redis's.
func (l *Lookup) spell(keys [][]byte) ([]string, error) {
	names, fields := make([]string, len(keys)), make([][]byte, len(l.table.Columns))
	var name []byte
	for i, key := range keys {
		for _, column := range l.table.Key {
			fields[column], key = row.Next(key)
		}
		var err error
		if name, err = l.keys.AppendKey(name[:0], fields); err != nil {
			return nil, err
		}
		names[i] = string(name)
	}
	return names, nil
}

func (l *Lookup) pack(key []byte, columns []int, values map[string]string) (packed []byte, err error) {
	packed = append(make([]byte, 0, len(key)+16*len(columns)), key...)
	for _, i := range columns {
		column := &l.table.Columns[i]
		value, found := values[column.Name]
		switch {
		case found:
			if packed, err = l.stored.appendField(packed, &column.Type, value, l.keys.layout.Zone); err != nil {
				return nil, fmt.Errorf("field %q: %w; correct the value, or the column's type", column.Name, err)
			}
		case column.Type.Nullable:
			packed = row.AppendNull(packed)
		default:
			return nil, fmt.Errorf("field %q has no value; give it one, or let the column be NULL", column.Name)
		}
	}
	return packed, nil
}

func (l *Lookup) explain(key string, err error) error {
	if isWrongType(err) {
		err = fmt.Errorf("it is of another Redis type than format: %s reads; correct the table's key or format, or delete that key", l.formatName)
	}
	return fmt.Errorf("key %q in %s: %w", key, l.server(), err)
}
