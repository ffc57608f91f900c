package redis

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/connectors"
	"millrace/internal/row"
)

const nullInKey = "%N"

// keys prints rows' keys, and tells them from other keys in the same Redis.
type keys struct {
	template   Template
	layout     connectors.Layout
	delimiters []rune
	// suspect marks the first byte of each delimiter.
	suspect [256]bool
	pattern string
	own     *regexp.Regexp
}

func newKeys(template Template, layout connectors.Layout) (*keys, error) {
	if len(template.placeholders) == 0 && !layout.Single {
		return nil, templateErrorf(0, `the key names no column, so every row would get the same one; name columns in braces, as in "slot:{id}"`)
	}
	if len(layout.Key) != len(template.placeholders) {
		return nil, fmt.Errorf("the key template names %d columns, but the layout's key has %d", len(template.placeholders), len(layout.Key))
	}
	k := &keys{template: template, layout: layout, delimiters: template.delimiters()}
	for i := range layout.Key {
		if err := k.checkOneToOne(i); err != nil {
			return nil, err
		}
	}
	for _, delimiter := range k.delimiters {
		k.suspect[string(delimiter)[0]] = true
	}
	k.pattern = template.pattern(k.valuesOf)
	var err error
	k.own, err = regexp.Compile("^" + k.pattern + "$")
	return k, err
}

func (k *keys) valuesOf(placeholder int) string {
	if t := k.typeOf(placeholder); !isString(t) {
		return printedPattern(t)
	}
	return k.template.textPattern()
}

func (k *keys) typeOf(placeholder int) *row.Type {
	return &k.layout.Columns[k.layout.Key[placeholder]].Type
}

// isString reports whether a field of the type is printed as it is.
func isString(t *row.Type) bool { return t.Kind >= row.Text }

// checkOneToOne refuses a placeholder whose different values could give one key.
func (k *keys) checkOneToOne(i int) error {
	t, p := k.typeOf(i), k.template.placeholders[i]
	last := i == len(k.layout.Key)-1
	switch {
	case t.Kind == row.Float, t.Kind == row.Double && t.Scale < row.FreeScale:
		return templateErrorf(p.Offset, "{%s} is a %s that is rounded when printed, so two rows could get one key; use an integer, decimal or text column", p.Name, t)
	case t.Kind == row.Double && !last && strings.ContainsAny(k.template.literals[i+1][:1], ".e"):
		return k.template.ambiguousAfter(i)
	case t.Kind == row.Timestamp && turnsBack(k.layout.Zone):
		return templateErrorf(p.Offset, "{%s} is a timestamp and clocks have gone back in %s, so two rows could get one key; set timezone to UTC or to an offset such as +08:00", p.Name, k.layout.Zone)
	}
	return nil
}

// turnsBack reports whether a zone's clocks repeat some time within TIMESTAMP's range.
func turnsBack(zone *time.Location) bool {
	for at := time.Unix(0, 0).In(zone); ; {
		_, next := at.ZoneBounds()
		if !next.After(at) || next.Year() > 2038 {
			return false
		}
		_, before := at.Zone()
		if _, after := next.Zone(); after < before {
			return true
		}
		at = next
	}
}

// AppendKey implements connectors.Codec.
func (k *keys) AppendKey(dst []byte, fields [][]byte) ([]byte, error) {
	dst = append(dst, k.template.literals[0]...)
	for i, column := range k.layout.Key {
		switch t, field := k.typeOf(i), fields[column]; {
		case field == nil:
			dst = append(dst, nullInKey...)
		case isString(t):
			dst = k.appendEscaped(dst, field)
		default:
			dst = row.AppendText(dst, t, field, k.layout.Zone)
		}
		dst = append(dst, k.template.literals[i+1]...)
	}
	return dst, nil
}

func (k *keys) appendEscaped(dst, text []byte) []byte {
	done := 0
	for at, b := range text {
		if !k.suspect[b] {
			continue
		}
		if r, size := utf8.DecodeRune(text[at:]); slices.Contains(k.delimiters, r) {
			dst = appendPercents(append(dst, text[done:at]...), text[at:at+size])
			done = at + size
		}
	}
	return append(dst, text[done:]...)
}

const hexDigits = "0123456789ABCDEF"

func appendPercents(dst, character []byte) []byte {
	for _, b := range character {
		dst = append(dst, '%', hexDigits[b>>4], hexDigits[b&15])
	}
	return dst
}

// ShowKey implements connectors.Codec. A key that is not plain text is quoted.
func (*keys) ShowKey(key []byte) string {
	if text := string(key); utf8.Valid(key) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(string(key))
}
