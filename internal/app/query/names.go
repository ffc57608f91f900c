// Package query holds the parts of `millrace query` that a running topology has no use for:
// finding what the SQL names, a sink that collects the result, and printing.
package query

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/topology"
)

// Name is one or more words with dots between them: perhaps a view, a table or a column.
type Name struct{ Parts []string }

// Names lists all that could be a name, in order. It needs no valid SQL.
func Names(sql string) (names []Name, _ error) {
	parser, err := sqlparser.New(sqlparser.Options{MySQLServerVersion: "8.4.0"})
	if err != nil {
		return nil, err
	}
	scanner := parser.NewStringTokenizer(sql)
	scanner.SkipSpecialComments = true
	var afterWord, afterDot bool
	for end := 0; end < len(sql); {
		kind, text := scanner.Scan()
		start := len(sql) - len(strings.TrimLeft(sql[end:], " \t\r\n"))
		if kind == 0 || kind == sqlparser.LEX_ERROR || scanner.Pos <= start {
			break
		}
		end = min(scanner.Pos, len(sql))
		isWord := text != "" && kind != sqlparser.STRING && kind != sqlparser.COMMENT
		if isWord && !afterDot {
			names = append(names, Name{})
		}
		if isWord {
			last := &names[len(names)-1]
			last.Parts = append(last.Parts, text)
		}
		afterWord, afterDot = isWord, afterWord && kind == '.'
	}
	return names, nil
}

// Reach returns the views that SQL may read, at any remove, and the names in it and in them.
func Reach(views []topology.View, sql string) (reached []*topology.View, names []Name, err error) {
	if names, err = Names(sql); err != nil {
		return nil, nil, err
	}
	for i := 0; i < len(names); i++ {
		at := slices.IndexFunc(views, func(view topology.View) bool { return view.Name.Value == names[i].Parts[0] })
		if at < 0 || slices.Contains(reached, &views[at]) {
			continue
		}
		more, err := Names(views[at].SQL.Value)
		if err != nil {
			return nil, nil, err
		}
		reached, names = append(reached, &views[at]), append(names, more...)
	}
	return reached, names, nil
}
