package redis

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
	"millrace/internal/row"
)

// emptyRowField keeps a row of NULLs in being, since Redis has no empty hash. store.lua adds it.
const emptyRowField = "_"

// hashFormat keeps a row as a hash. A Record.Value is a MessagePack string for each column, or
// false for NULL. A scanned one goes on with the name and value of each field that is no column.
type hashFormat struct {
	layout connectors.Layout
	names  []byte
	// canBeEmpty says that every column may be NULL.
	canBeEmpty bool
}

func newHashFormat(layout connectors.Layout) (format, error) {
	f := &hashFormat{layout: layout}
	f.canBeEmpty = !slices.ContainsFunc(layout.Columns, func(c row.Column) bool { return !c.Type.Nullable })
	var names array
	names.reset()
	for _, column := range layout.Columns {
		if f.canBeEmpty && column.Name == emptyRowField {
			return nil, fmt.Errorf("the field %q marks a row of nothing but NULLs; rename that column with AS", emptyRowField)
		}
		names.add([]byte(column.Name))
	}
	f.names = names.bytes()
	return f, nil
}

func (f *hashFormat) AppendValue(dst []byte, fields [][]byte) ([]byte, error) {
	for i := range f.layout.Columns {
		switch t, field := &f.layout.Columns[i].Type, fields[i]; {
		case field == nil:
			dst = append(dst, packFalse)
		case isString(t):
			dst = appendString(dst, field)
		default:
			head := len(dst)
			dst = closeString(row.AppendText(append(dst, 0), t, field, f.layout.Zone), head)
		}
	}
	return dst, nil
}

func (f *hashFormat) ShowValue(value []byte) map[string]string {
	shown := map[string]string{}
	for i := 0; len(value) > 0; i++ {
		var name, text []byte
		if i < len(f.layout.Columns) {
			name = []byte(f.layout.Columns[i].Name)
		} else {
			name, value = nextString(value)
		}
		if text, value = nextString(value); text != nil {
			shown[string(name)] = string(text)
		}
	}
	return shown
}

// AppendMarked implements connectors.Marker. Fields that are no column are left out, as in any write.
func (f *hashFormat) AppendMarked(dst []byte, scanned connectors.Record, deletedAt []byte) (_ []byte, isRow bool) {
	rest := scanned.Value
	for range len(f.layout.Columns) - 1 {
		var text []byte
		text, rest = nextString(rest)
		isRow = isRow || text != nil
	}
	dst = append(dst, scanned.Value[:len(scanned.Value)-len(rest)]...)
	// A key of another type has no column, and then a fault.
	_, beyond := nextString(rest)
	return appendString(dst, row.AppendText(nil, &connectors.DeletedAt.Type, deletedAt, f.layout.Zone)), isRow || len(beyond) == 0
}

func (f *hashFormat) pack(puts *array, value []byte) { puts.addPacked(value, len(f.layout.Columns)) }

func (f *hashFormat) fields() []byte { return f.names }

func (f *hashFormat) read(ctx context.Context, pipe goredis.Pipeliner, key string) func() ([]byte, error) {
	reply := pipe.HGetAll(ctx, key)
	return func() ([]byte, error) {
		hash, err := reply.Result()
		switch {
		case err != nil:
			return nil, err
		case len(hash) == 0:
			return nil, goredis.Nil
		}
		return f.valueOf(hash), nil
	}
}

// valueOf consumes a hash.
func (f *hashFormat) valueOf(hash map[string]string) []byte {
	if text, marked := hash[emptyRowField]; f.canBeEmpty && marked && text == "" && len(hash) == 1 {
		clear(hash)
	}
	value := make([]byte, 0, 16*len(f.layout.Columns))
	for i := range f.layout.Columns {
		name := f.layout.Columns[i].Name
		if text, found := hash[name]; found {
			value = appendString(value, text)
			delete(hash, name)
		} else {
			value = append(value, packFalse)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(hash)) {
		value = appendString(appendString(value, name), hash[name])
	}
	return value
}

func (f *hashFormat) flag(value []byte, fault string) []byte {
	if value == nil {
		value = bytes.Repeat([]byte{packFalse}, len(f.layout.Columns))
	}
	return appendString(appendString(value, faultField), fault)
}
