package flink

import (
	"slices"
	"strings"

	"millrace/internal/row"
	"millrace/internal/wide"
)

// javaIntegers has the type of each width of integer, which decides the bytes of its cell.
var javaIntegers = map[int]string{1: "TINYINT", 2: "SMALLINT", 3: "INT", 4: "INT", 8: "BIGINT"}

func (x *exporter) hbaseSink(s *sink) {
	declared := s.Declared
	x.differ(cells, s.Name)
	x.requireKey(s)
	var fields, values, keyParts []string
	keyType := "STRING"
	for i, c := range s.columns {
		stored := cellType(s.View.Columns[i].Type, declared.Encoding)
		if stored == "" {
			x.problems.Add(declared.Name.Pos, "Flink would encode the cell %s (%s) in another way; select it as text", c.Name, c.Type)
		}
		fields, values = append(fields, name(c.Name)+" "+stored), append(values, "CAST("+name(c.Name)+" AS "+stored+")")
		if slices.Contains(s.key, i) && stored != "STRING" {
			if keyType = stored; len(s.key) > 1 || c.Type.Kind != row.Int {
				x.problems.Add(declared.Name.Pos, "Flink cannot put %s in a row key as millrace does; use `encoding: text`, and a key of numbers, dates or text", c.Name)
			}
		}
	}
	for _, column := range s.key {
		keyParts = append(keyParts, values[column])
	}
	const rowKey = "row key"
	parts := []string{name(rowKey) + " " + keyType, name(declared.Family) + " ROW<" + strings.Join(fields, ", ") + ">", primaryKey([]string{rowKey})}
	var with options
	with.add("connector", "hbase-2.2")
	with.add("table-name", s.fill(declared.Table.Value))
	with.add("zookeeper.quorum", strings.Join(s.to.ZooKeeper, ","))
	with.add("zookeeper.znode.parent", s.to.ZNode)
	x.write(s, parts, with, []string{strings.Join(keyParts, " || ':' || "), "ROW(" + strings.Join(values, ", ") + ")"})
}

// cellType is the type whose cells Flink encodes as millrace does, or empty if there is none.
func cellType(t row.Type, encoding wide.Encoding) string {
	switch {
	case typeName(t) == "STRING", t.Kind == row.Bytes:
		return typeName(t)
	case encoding == wide.Text && printsAlike(t):
		return "STRING"
	case encoding == wide.Java && t.Kind == row.Int && !t.Unsigned:
		return javaIntegers[t.Size]
	case encoding == wide.Java && classOf(t) == number && t.Kind != row.Int:
		return typeName(t)
	}
	return ""
}
