// Package jsonscan walks JSON without building anything. It checks the whole grammar, but leaves
// the encoding of a string to whoever reads that string.
package jsonscan

import (
	"bytes"
	"fmt"
	"slices"

	"millrace/internal/jsontext"
)

// Value is a JSON value as it was written. The zero Value is one that is absent.
type Value struct {
	Raw     []byte
	escaped bool
}

// Missing reports whether v is absent or null.
func (v Value) Missing() bool { return len(v.Raw) == 0 || v.Raw[0] == 'n' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return len(v.Raw) > 0 && v.Raw[0] == '"' }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return len(v.Raw) > 0 && v.Raw[0] == '{' }

// Text returns what a string says, and any other value as it was written.
func (v Value) Text() ([]byte, error) { return v.TextIn(new([]byte)) }

// TextIn is Text, built in room if the string has escapes.
func (v Value) TextIn(room *[]byte) ([]byte, error) {
	switch {
	case v.escaped:
		*room = slices.Grow((*room)[:0], len(v.Raw))
		return jsontext.UnquoteIn(*room, v.Raw)
	case v.IsString():
		return v.Raw[1 : len(v.Raw)-1], nil
	}
	return v.Raw, nil
}

// Is reports whether v is this string, written without escapes.
func (v Value) Is(text string) bool { return v.IsString() && string(v.Raw[1:len(v.Raw)-1]) == text }

// Parse returns the one value that text holds.
func Parse(text []byte) (Value, error) {
	s := scanner{text: text}
	v := s.value(0)
	if err := s.finish(); err != nil {
		return Value{}, err
	}
	return v, nil
}

// Members calls each for the members of the one object that text holds, and may have called it
// before it finds an error. An object that has been through here may be given as known: wherever
// it appears again it is passed over with one comparison.
func Members(text, known []byte, each func(name []byte, value Value)) error {
	s := scanner{text: text, known: known}
	if s.skipSpace(); !s.take('{') {
		s.fail("an object")
	} else {
		s.object(1, each)
	}
	return s.finish()
}

// Elements returns dst with the elements of the one array that text holds.
func Elements(dst []Value, text []byte) ([]Value, error) {
	s := scanner{text: text}
	if s.skipSpace(); !s.take('[') {
		s.fail("an array")
	} else {
		s.array(1, func(element Value) { dst = append(dst, element) })
	}
	return dst, s.finish()
}

// scanner keeps its first error, and then stands at the end of the text.
type scanner struct {
	text, known []byte
	at          int
	err         error
}

func (s *scanner) fail(expected string) {
	switch {
	case s.err != nil:
	case s.at >= len(s.text):
		s.err = fmt.Errorf("expected %s, but the text ends after %d bytes", expected, len(s.text))
	default:
		s.err = fmt.Errorf("expected %s at byte %d", expected, s.at+1)
	}
	s.at = len(s.text)
}

func (s *scanner) finish() error {
	if s.skipSpace(); s.at < len(s.text) {
		s.fail("the end of the text")
	}
	return s.err
}

func (s *scanner) skipSpace() {
	for ; s.at < len(s.text); s.at++ {
		if b := s.text[s.at]; b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' {
			return
		}
	}
}

func (s *scanner) take(b byte) bool {
	if s.at < len(s.text) && s.text[s.at] == b {
		s.at++
		return true
	}
	return false
}

func (s *scanner) value(depth int) Value {
	s.skipSpace()
	start, escaped := s.at, false
	if start == len(s.text) {
		s.fail("a value")
		return Value{}
	}
	switch first := s.text[start]; first {
	case '"':
		escaped = s.string()
	case '{', '[':
		s.nested(first, depth)
	case 't':
		s.word("true")
	case 'f':
		s.word("false")
	case 'n':
		s.word("null")
	default:
		s.number()
	}
	return Value{Raw: s.text[start:s.at], escaped: escaped}
}

// maxDepth bounds the stack, and lies well beyond what a json column holds.
const maxDepth = 1000

func (s *scanner) nested(first byte, depth int) {
	switch {
	case depth == maxDepth:
		s.fail(fmt.Sprint("at most ", maxDepth, " levels of nesting"))
	case len(s.known) > 0 && bytes.HasPrefix(s.text[s.at:], s.known):
		s.at += len(s.known)
	case first == '{':
		s.at++
		s.object(depth+1, nil)
	default:
		s.at++
		s.array(depth+1, nil)
	}
}

func (s *scanner) object(depth int, each func([]byte, Value)) {
	if s.skipSpace(); s.take('}') {
		return
	}
	for {
		start := s.at
		if start == len(s.text) || s.text[start] != '"' {
			s.fail("a name in double quotes")
			return
		}
		escaped := s.string()
		name := Value{Raw: s.text[start:s.at], escaped: escaped}
		if s.skipSpace(); !s.take(':') {
			s.fail("a colon")
			return
		}
		if value := s.value(depth); each != nil && s.err == nil {
			// A name that is not Unicode is no column's.
			if text, err := name.Text(); err == nil {
				each(text, value)
			}
		}
		if s.skipSpace(); s.take('}') {
			return
		}
		if !s.take(',') {
			s.fail("a comma or }")
			return
		}
		s.skipSpace()
	}
}

func (s *scanner) array(depth int, each func(Value)) {
	if s.skipSpace(); s.take(']') {
		return
	}
	for {
		if value := s.value(depth); each != nil && s.err == nil {
			each(value)
		}
		if s.skipSpace(); s.take(']') {
			return
		}
		if !s.take(',') {
			s.fail("a comma or ]")
			return
		}
	}
}

func (s *scanner) string() (escaped bool) {
	for s.at++; ; escaped = true {
		s.at += jsontext.PlainBytes(s.text[s.at:])
		switch {
		case s.take('"'):
			return escaped
		case !s.take('\\'):
			s.fail("a closing quote, or an escape in place of a control character")
			return false
		case !s.escape():
			s.fail(`an escape such as \n or \u00e9`)
			return false
		}
	}
}

func (s *scanner) escape() bool {
	if !s.take('u') {
		return s.takeAny(`"\/bfnrt`)
	}
	for range 4 {
		if !s.takeAny("0123456789abcdefABCDEF") {
			return false
		}
	}
	return true
}

func (s *scanner) takeAny(these string) bool {
	for i := range len(these) {
		if s.take(these[i]) {
			return true
		}
	}
	return false
}

func (s *scanner) word(word string) {
	if end := s.at + len(word); end <= len(s.text) && string(s.text[s.at:end]) == word {
		s.at = end
	} else {
		s.fail("a value")
	}
}

func (s *scanner) number() {
	s.take('-')
	if !s.take('0') {
		s.digits("a value")
	}
	if s.take('.') {
		s.digits("a digit")
	}
	if s.take('e') || s.take('E') {
		s.takeAny("+-")
		s.digits("a digit")
	}
}

func (s *scanner) digits(expected string) {
	at, text := s.at, s.text
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	if at == s.at {
		s.fail(expected)
	} else {
		s.at = at
	}
}
