package jsontext

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	shortEscapes = [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}
	escapedBytes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}
)

// AppendString appends text as a JSON string.
func AppendString(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		plain := PlainBytes(text)
		if dst = append(dst, text[:plain]...); plain == len(text) {
			return append(dst, '"')
		}
		if b := text[plain]; shortEscapes[b] != 0 {
			dst = append(dst, '\\', shortEscapes[b])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		}
		text = text[plain+1:]
	}
}

// PlainBytes counts the bytes before the first quote, backslash or control character, eight at a time.
func PlainBytes(text []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		// A byte that is below what is subtracted from it turns its high bit on.
		if found := ((word - ones*' ') | (word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)) &^ word & highs; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// AppendOpaque appends bytes of an SQL type that JSON lacks. sqlType is its number in MySQL's protocol.
func AppendOpaque(dst []byte, sqlType byte, content []byte) []byte {
	const bytesPerLine = 57
	dst = append(strconv.AppendUint(append(dst, `"base64:type`...), uint64(sqlType), 10), ':')
	for ; len(content) > bytesPerLine; content = content[bytesPerLine:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, content[:bytesPerLine]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, content), '"')
}

// Unquote returns what a JSON string says. That is a part of quoted unless it has escapes.
func Unquote(quoted []byte) ([]byte, error) {
	var room []byte
	if bytes.IndexByte(quoted, '\\') >= 0 {
		room = make([]byte, 0, len(quoted))
	}
	return UnquoteIn(room, quoted)
}

// UnquoteIn is Unquote, with room to build a string that has escapes.
func UnquoteIn(room, quoted []byte) ([]byte, error) {
	p := parser{text: quoted}
	text, _, err := p.unquoted(room[:0])
	if err == nil && p.at < len(quoted) {
		return nil, p.expected("the end of the text")
	}
	return text, err
}

// quoted copies a string to the output, and returns what it says.
func (p *parser) quoted() ([]byte, error) {
	start := p.at
	text, escaped, err := p.unquoted(nil)
	if escaped {
		p.out = AppendString(p.out, text)
	} else {
		p.out = append(p.out, p.text[start:p.at]...)
	}
	return text, err
}

// unquoted builds a string that has escapes in text, which is empty.
func (p *parser) unquoted(text []byte) (_ []byte, escaped bool, err error) {
	if !p.take('"') {
		return nil, false, p.expected("a string in double quotes")
	}
	for {
		start := p.at
		p.at += PlainBytes(p.text[p.at:])
		run := p.text[start:p.at]
		switch {
		case !utf8.Valid(run):
			p.at = start
			return nil, false, p.expected("UTF-8 text")
		case p.take('"'):
			if escaped {
				run = append(text, run...)
			}
			return run, escaped, nil
		case !p.take('\\'):
			return nil, false, p.expected("a closing quote, or an escape in place of a control character")
		}
		r, ok := p.escape()
		if !ok {
			return nil, false, p.expected(`an escape such as \n or \u00e9, with surrogates in pairs`)
		}
		text, escaped = utf8.AppendRune(append(text, run...), r), true
	}
}

// escape reads what follows a backslash.
func (p *parser) escape() (rune, bool) {
	if b := escapedBytes[p.peek()]; b != 0 {
		p.at++
		return rune(b), true
	}
	r, ok := p.codeUnit()
	if !ok || !utf16.IsSurrogate(r) {
		return r, ok
	}
	if !p.take('\\') {
		return 0, false
	}
	low, ok := p.codeUnit()
	r = utf16.DecodeRune(r, low)
	return r, ok && r != utf8.RuneError
}

func (p *parser) codeUnit() (rune, bool) {
	if !p.take('u') || len(p.text)-p.at < 4 {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(p.text[p.at:p.at+4]), 16, 16)
	if err != nil {
		return 0, false
	}
	p.at += 4
	return rune(unit), true
}
