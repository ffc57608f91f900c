package planner

import (
	"slices"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"
)

// token is a word or sign of the SQL. The parser's tree keeps no positions, so mistakes are
// placed by finding their tokens again.
type token struct {
	kind       int
	text       string
	start, end int
	depth      int
}

type tokens []token

func tokenize(parser *sqlparser.Parser, sql string) tokens {
	var all tokens
	scanner := parser.NewStringTokenizer(sql)
	for end, depth := 0, 0; end < len(sql); {
		kind, text := scanner.Scan()
		if kind == 0 {
			break
		}
		start := len(sql) - len(strings.TrimLeft(sql[end:], " \t\r\n"))
		end = max(min(scanner.Pos, len(sql)), min(start+1, len(sql)))
		if text == "" {
			text = sql[start:end]
		}
		if kind == ')' {
			depth--
		}
		if kind != sqlparser.COMMENT {
			all = append(all, token{kind, text, start, end, depth})
		}
		if kind == '(' {
			depth++
		}
	}
	return all
}

// clause returns the tokens from the outermost keyword of that kind on, or all if there is none.
func (ts tokens) clause(kind int) tokens {
	for i, t := range ts {
		if t.kind == kind && t.depth == ts[0].depth {
			return ts[i:]
		}
	}
	return ts
}

// nextSelect returns the tokens of the first SELECT, and those after its keyword.
func (ts tokens) nextSelect() (own, rest tokens) {
	start := slices.IndexFunc(ts, func(t token) bool { return t.kind == sqlparser.SELECT })
	if start < 0 {
		return ts, ts
	}
	own = ts[start:]
	if end := slices.IndexFunc(own, func(t token) bool {
		return t.depth < own[0].depth || t.depth == own[0].depth && (t.kind == sqlparser.UNION || t.kind == ';')
	}); end >= 0 {
		own = own[:end]
	}
	return own, ts[start+1:]
}

// past returns the tokens after the first of that kind, at any depth.
func (ts tokens) past(kind int) tokens {
	for i, t := range ts[:max(len(ts)-1, 0)] {
		if t.kind == kind {
			return ts[i+1:]
		}
	}
	return ts
}

// selectItems splits the select list at its commas.
func (ts tokens) selectItems() []tokens {
	var items []tokens
	list := ts.past(sqlparser.SELECT)
	if len(list) > 1 && (list[0].kind == sqlparser.DISTINCT || list[0].kind == sqlparser.ALL) {
		list = list[1:]
	}
	start := 0
	for i, t := range list {
		if t.depth == list[0].depth && (t.kind == ',' || t.kind == sqlparser.FROM) {
			if items, start = append(items, list[start:i]), i+1; t.kind == sqlparser.FROM {
				return items
			}
		}
	}
	return append(items, list[start:])
}

// find returns the offset of the first dotted name or single token that is spelled so, or else of
// the first token. Empty parts are skipped.
func (ts tokens) find(parts ...string) int {
	var want []string
	for _, part := range parts {
		if part != "" {
			want = append(want, ".", part)
		}
	}
	// A qualifier that has a namespace was written as several words.
	unfolded := want
	if len(want) > 2 {
		unfolded = nil
		for word := range strings.SplitSeq(want[1], ".") {
			unfolded = append(unfolded, ".", word)
		}
		unfolded = append(unfolded, want[2:]...)
	}
	for i := range ts {
		if len(want) > 0 && (ts[i:].startWith(want[1:]) || ts[i:].startWith(unfolded[1:])) && (i == 0 || ts[i-1].kind != '.') {
			return ts[i].start
		}
	}
	if len(ts) == 0 {
		return 0
	}
	return ts[0].start
}

func (ts tokens) startWith(texts []string) bool {
	if len(ts) < len(texts) {
		return false
	}
	for i, text := range texts {
		if !strings.EqualFold(ts[i].text, text) {
			return false
		}
	}
	return len(ts) == len(texts) || ts[len(texts)].kind != '.'
}
