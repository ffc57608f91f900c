package topology

import (
	"regexp"
	"strings"
	"unicode"
)

// A fragment is a piece of SQL that is to stand inside a larger statement.

var selectPattern = regexp.MustCompile(`(?i)(^|[^\pL_$.])select\b`)

// slice returns Value[start:end], standing where it stood.
func (t Text) slice(start, end int) Text {
	part := Text{Value: t.Value[start:end], Pos: t.At(start)}
	if len(t.places) >= end {
		part.places = t.places[start:end]
	}
	return part
}

func (t Text) trimmed() Text {
	start := len(t.Value) - len(strings.TrimLeftFunc(t.Value, unicode.IsSpace))
	return t.slice(start, start+len(strings.TrimSpace(t.Value)))
}

// scan visits each byte that is outside quotes and parentheses. It returns the first thing that could reach
// beyond the fragment, or nil.
func (t Text) scan(visit func(offset int)) *Problem {
	var open []int
	for i, sql := 0, t.Value; i < len(sql); i++ {
		switch c, rest := sql[i], sql[i:]; {
		case c == '\'' || c == '"' || c == '`':
			start := i
			for i++; i < len(sql) && sql[i] != c; i++ {
				if sql[i] == '\\' && c != '`' {
					i++
				}
			}
			if i >= len(sql) {
				return &Problem{t.At(start), "this quote is never closed"}
			}
		case c == '#' || strings.HasPrefix(rest, "/*") || strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, "--"):
			return &Problem{t.At(i), "a report's SQL takes no comment; write it as one of the YAML's"}
		case (c == 's' || c == 'S') && selectPattern.MatchString(sql[max(i-1, 0):min(i+len("select")+1, len(sql))]):
			// So `from` is all that a report reads, for grants and for renames.
			return &Problem{t.At(i), "a report's SQL takes no subquery; put that in a view, and report on the view"}
		case c == ';':
			return &Problem{t.At(i), "this takes one expression, with no semicolon"}
		case c == '(':
			open = append(open, i)
		case c == ')' && len(open) == 0:
			return &Problem{t.At(i), "this parenthesis was never opened"}
		case c == ')':
			open = open[:len(open)-1]
		case len(open) == 0:
			visit(i)
		}
	}
	if len(open) > 0 {
		return &Problem{t.At(open[0]), "this parenthesis is never closed; inside { } or [ ], SQL that has a comma must be in quotes"}
	}
	return nil
}

func (t Text) flaw() *Problem { return t.scan(func(int) {}) }

// split cuts a sound fragment at some one-byte operators, and returns those too.
func (t Text) split(at string) (pieces []Text, operators string) {
	start := 0
	t.scan(func(i int) {
		if strings.IndexByte(at, t.Value[i]) >= 0 {
			pieces, operators, start = append(pieces, t.slice(start, i).trimmed()), operators+t.Value[i:i+1], i+1
		}
	})
	return append(pieces, t.slice(start, len(t.Value)).trimmed()), operators
}

func (d *decoder) checkFragment(sql Text) bool {
	flaw := sql.flaw()
	if flaw != nil {
		d.problems = append(d.problems, *flaw)
	}
	return flaw == nil
}
