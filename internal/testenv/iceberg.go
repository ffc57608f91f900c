package testenv

import (
	_ "embed"
	"testing"
)

//go:embed read_iceberg.py
var readIcebergScript string

var icebergReader = resident{installed: "pyiceberg", script: readIcebergScript}

// ReadIceberg returns the rows that PyIceberg reads from a table of a SQLite catalog.
//
// A NULL is nil, and any other value is text as the mysql client prints it, as far as the Iceberg
// type tells: bytes are as they are, instants are in UTC, a timestamp has six digits of a second
// or none, and a TIME is its microseconds.
func ReadIceberg(t testing.TB, catalogPath, table string) []map[string]*string {
	t.Helper()
	return ReadIcebergWhere(t, catalogPath, table, "true")[0]
}

// ReadIcebergWhere is ReadIceberg once for each filter, written in PyIceberg's expression syntax.
func ReadIcebergWhere(t testing.TB, catalogPath, table string, filters ...string) [][]map[string]*string {
	t.Helper()
	// Values come as base64, since JSON's strings cannot hold every byte.
	var scans [][]map[string]*[]byte
	icebergReader.ask(t, append([]string{catalogPath, table}, filters...), &scans)
	results := make([][]map[string]*string, len(scans))
	for i, scan := range scans {
		for _, encoded := range scan {
			values := make(map[string]*string, len(encoded))
			for name, value := range encoded {
				if values[name] = nil; value != nil {
					values[name] = new(string(*value))
				}
			}
			results[i] = append(results[i], values)
		}
	}
	return results
}
