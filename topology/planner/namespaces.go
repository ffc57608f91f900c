package planner

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/sqlescape"
	"vitess.io/vitess/go/vt/sqlparser"
)

// The parser takes one qualifier before a table, and an Iceberg table has a connection and a namespace.
// So it is given lake.ads.slots as `lake.ads`.slots.

// NameOf returns the connection and the table that a parsed name stands for. The table has its namespace, if any.
func NameOf(name sqlparser.TableName) (connection, table string) {
	connection, namespace, nested := strings.Cut(name.Qualifier.String(), ".")
	if nested {
		return connection, namespace + "." + name.Name.String()
	}
	return connection, name.Name.String()
}

// folding is SQL as the parser is given it.
type folding struct {
	text string
	// shifts has, for each folded qualifier, its end in text and how much longer the text is by then.
	shifts [][2]int
}

// offset returns where a place in the folded text is in the SQL as written.
func (f folding) offset(folded int) int {
	for _, shift := range slices.Backward(f.shifts) {
		if shift[0] <= folded {
			return folded - shift[1]
		}
	}
	return folded
}

// nesting is how far the reading is within one pair of parentheses.
type nesting struct{ selects, inFrom bool }

// fold joins the qualifiers of each table, and of each column's table, that has several.
func fold(sql string, ts tokens) (f folding) {
	var text strings.Builder
	levels, atTable, copied := []nesting{{}}, false, 0
	for i := 0; i < len(ts); i++ {
		parts := ts[i:].dotted()
		if len(parts) == 1 {
			levels, atTable = advance(levels, ts[i].kind, atTable)
			continue
		}
		// What is not a table is a column, or a star.
		qualifiers := parts[:len(parts)-2]
		if atTable {
			qualifiers = parts[:len(parts)-1]
		}
		if len(qualifiers) > 1 && qualifiers[0].start >= copied && parts[len(parts)-1].end <= len(sql) {
			names := make([]string, len(qualifiers))
			for n, part := range qualifiers {
				names[n] = part.text
			}
			text.WriteString(sql[copied:qualifiers[0].start] + sqlescape.EscapeID(strings.Join(names, ".")))
			copied = qualifiers[len(qualifiers)-1].end
			f.shifts = append(f.shifts, [2]int{text.Len(), text.Len() - copied})
		}
		i, atTable = i+2*(len(parts)-1), false
	}
	f.text = text.String() + sql[copied:]
	return f
}

// advance takes a token that is no part of a dotted name, and says whether a table may follow it.
func advance(levels []nesting, kind int, atTable bool) (_ []nesting, beforeTable bool) {
	here := &levels[len(levels)-1]
	switch kind {
	case '(':
		return append(levels, nesting{inFrom: atTable}), atTable
	case ')':
		return levels[:max(len(levels)-1, 1)], false
	case sqlparser.SELECT:
		*here = nesting{selects: true}
	case sqlparser.FROM:
		// EXTRACT, TRIM and SUBSTRING have one too.
		here.inFrom = here.selects
		return levels, here.inFrom
	case sqlparser.JOIN, sqlparser.STRAIGHT_JOIN, ',':
		return levels, here.inFrom
	case sqlparser.WHERE, sqlparser.GROUP, sqlparser.HAVING, sqlparser.WINDOW, sqlparser.ORDER, sqlparser.LIMIT, sqlparser.UNION:
		here.inFrom = false
	}
	return levels, false
}

// dotted returns the first token, and the words or the star that follow it with dots between.
func (ts tokens) dotted() tokens {
	parts := ts[:1:1]
	for i := 0; i+2 < len(ts) && ts[i].isWord() && ts[i+1].kind == '.' && (ts[i+2].isWord() || ts[i+2].kind == '*'); i += 2 {
		parts = append(parts, ts[i+2])
	}
	return parts
}

func (t token) isWord() bool { return t.kind == sqlparser.ID || sqlparser.KeywordString(t.kind) != "" }
