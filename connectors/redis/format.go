package redis

import (
	"context"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"millrace/connectors"
)

// format is one way to keep a row under a key. It has no state, so goroutines share it.
type format interface {
	AppendValue(dst []byte, fields [][]byte) ([]byte, error)
	ShowValue(value []byte) map[string]string
	connectors.Marker
	// pack adds a Record.Value to the puts of a block.
	pack(puts *array, value []byte)
	// fields returns the script's array of field names, which is empty for a plain string.
	fields() []byte
	// read queues the reading of a key. Once the pipeline has run, the function returns the
	// key's Record.Value, or goredis.Nil.
	read(ctx context.Context, pipe goredis.Pipeliner, key string) func() ([]byte, error)
	// flag makes a value, or nil, differ from every row's, in a way that ShowValue explains.
	flag(value []byte, fault string) []byte
}

// faultField is where ShowValue says what is wrong with a key, apart from its columns.
const faultField = "(key)"

func newFormat(name string, layout connectors.Layout) (format, error) {
	seen := map[string]bool{}
	for _, column := range layout.Columns {
		if seen[column.Name] {
			return nil, fmt.Errorf("two columns are named %q; rename one with AS", column.Name)
		}
		seen[column.Name] = true
	}
	switch name {
	case "hash":
		return newHashFormat(layout)
	case "json":
		return newJSONFormat(layout), nil
	}
	return nil, unknownFormat(name)
}

func unknownFormat(name string) error {
	return fmt.Errorf("no Redis format %q; choose hash or json", name)
}

type codec struct {
	*keys
	format
}
