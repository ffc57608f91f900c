package statement

import (
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	word tokenKind = iota
	quotedName
	literal
	symbol
)

type token struct {
	kind tokenKind
	// text is without quotes.
	text string
	// start and end bound it in the statement.
	start, end int
}

type tokens []token

// is reports whether the token at i is one of the given keywords or symbols.
func (t tokens) is(i int, options ...string) bool {
	if i >= len(t) || t[i].kind == quotedName || t[i].kind == literal {
		return false
	}
	for _, option := range options {
		if strings.EqualFold(t[i].text, option) {
			return true
		}
	}
	return false
}

// after returns what follows the first of the given keywords, or nil if none is there.
func (t tokens) after(options ...string) tokens {
	for i := range t {
		if t.is(i, options...) {
			return t[i+1:]
		}
	}
	return nil
}

// without drops the first token if it is one of the given keywords.
func (t tokens) without(options ...string) tokens {
	if t.is(0, options...) {
		return t[1:]
	}
	return t
}

// clauses splits t at the commas outside parentheses.
func (t tokens) clauses() (clauses []tokens) {
	depth, start := 0, 0
	for i := range t {
		switch {
		case t.is(i, "("):
			depth++
		case t.is(i, ")"):
			depth--
		case t.is(i, ",") && depth == 0:
			clauses, start = append(clauses, t[start:i]), i+1
		}
	}
	return append(clauses, t[start:])
}

func isWordByte(b byte) bool {
	return b >= utf8.RuneSelf || b == '_' || b == '$' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
}

// tokens drops comments, but not the content of /*! ones: the server blanks the mark of those it did not run.
func (s *Logged) tokens() (out tokens) {
	text, versioned := s.Text, false
	skipPast := func(from int, end string) int {
		if i := strings.Index(text[from:], end); i >= 0 {
			return from + i + len(end)
		}
		return len(text)
	}
	for at := 0; at < len(text); {
		rest, next := text[at:], at+1
		switch b := rest[0]; {
		case b <= ' ':
		case strings.HasPrefix(rest, "/*!"), strings.HasPrefix(rest, "/*M!"):
			_, content, _ := strings.Cut(rest, "!")
			versioned, next = true, len(text)-len(strings.TrimLeft(content, "0123456789"))
		case versioned && strings.HasPrefix(rest, "*/"):
			versioned, next = false, at+2
		case strings.HasPrefix(rest, "/*"):
			next = skipPast(at+2, "*/")
		case b == '#' || strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			next = skipPast(at, "\n")
		case b == '`' || b == '"' || b == '\'':
			quoted := s.quoted(at)
			out, next = append(out, quoted), quoted.end
		case isWordByte(b):
			for next < len(text) && isWordByte(text[next]) {
				next++
			}
			out = append(out, token{word, text[at:next], at, next})
		default:
			out = append(out, token{symbol, rest[:1], at, next})
		}
		at = next
	}
	return out
}

func (s *Logged) quoted(start int) token {
	text, quote, kind := s.Text, s.Text[start:start+1], literal
	if quote == "`" || quote == `"` && s.ANSIQuotes {
		kind = quotedName
	}
	for at := start + 1; at < len(text); at++ {
		switch {
		case text[at] == '\\' && kind == literal && !s.NoBackslashEscapes, strings.HasPrefix(text[at:], quote+quote):
			at++
		case text[at] == quote[0]:
			return token{kind, strings.ReplaceAll(text[start+1:at], quote+quote, quote), start, at + 1}
		}
	}
	return token{kind, text[start+1:], start, len(text)}
}
