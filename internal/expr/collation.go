package expr

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"vitess.io/vitess/go/mysql/collations"
	"vitess.io/vitess/go/mysql/collations/charset"
	"vitess.io/vitess/go/mysql/collations/colldata"

	"millrace/internal/row"
)

const (
	connectionCollation = "utf8mb4_0900_ai_ci"
	binaryCollation     = "binary"
)

var knownCollations = collations.MySQL8()

// collation orders strings as we hold them: UTF-8 whatever the character set, or raw bytes for
// the binary one. It has scratch space, so it serves one goroutine.
type collation struct {
	name string
	// rules is nil for a collation that we cannot follow.
	rules colldata.Collation
	// bytewise says that the strings are their own weights.
	bytewise bool
	// ascii is nil unless each such character has its weight whatever stands beside it.
	ascii *asciiWeights
	// space is the weight that a PAD SPACE collation pads with, and empty for NO PAD.
	space   []byte
	encoded []byte
}

// collationNamed supports UTF-8 and the character sets of one byte.
func collationNamed(name string) *collation {
	c := &collation{name: name}
	rules := colldata.Lookup(knownCollations.LookupByName(name))
	if rules == nil || !isUTF8(name) && rules.Charset().MaxWidth() > 1 {
		return c
	}
	c.rules = rules
	c.bytewise = name == binaryCollation || isUTF8(name) && sortsByCode(name)
	if weights := asciiWeightsOf[name]; weights != nil {
		c.ascii = weights()
	}
	if name != binaryCollation && !strings.Contains(name, "_0900_") {
		c.space = c.appendWeights(nil, []byte(" "))
	}
	return c
}

// isUCA reports whether the collation follows the Unicode Collation Algorithm.
func (c *collation) isUCA() bool {
	return isUTF8(c.name) && !c.bytewise && !strings.Contains(c.name, "_general_")
}

func checkCollation(name string) error {
	if collationNamed(name).rules == nil {
		return fmt.Errorf("collation %s is unknown or not supported; use CONVERT(... USING utf8mb4) and a collation of that character set", name)
	}
	return nil
}

// canonicalName spells the name of a character set or collation as MySQL reports it.
func canonicalName(name string) string {
	name = strings.ToLower(strings.Trim(name, "'\"`"))
	if charsetName(name) == "utf8" {
		return "utf8mb3" + strings.TrimPrefix(name, "utf8")
	}
	return name
}

func defaultCollation(charsetName string) (*collation, error) {
	id := knownCollations.DefaultCollationForCharset(canonicalName(charsetName))
	c := collationNamed(canonicalName(knownCollations.LookupName(id)))
	if c.rules == nil {
		return nil, fmt.Errorf("character set %s is unknown or not supported; use utf8mb4", charsetName)
	}
	return c, nil
}

func charsetName(collation string) string {
	name, _, _ := strings.Cut(collation, "_")
	return name
}

func isUTF8(collation string) bool      { return strings.HasPrefix(collation, "utf8") }
func sortsByCode(collation string) bool { return strings.HasSuffix(collation, "_bin") }

func isASCII(text []byte) bool {
	for _, b := range text {
		if b >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// collationOf is the collation that e has as a string.
func collationOf(e *Expr) string {
	switch {
	case e.Type.Kind == row.Bytes || e.Type.Kind == row.Geometry:
		return binaryCollation
	case e.Type.Kind == row.JSON:
		return "utf8mb4_bin"
	case e.Type.Collation == "":
		return connectionCollation
	default:
		return canonicalName(e.Type.Collation)
	}
}

func textType(collation string, length int) row.Type {
	length = min(length, longText)
	if collation == binaryCollation {
		return row.Type{Kind: row.Bytes, Precision: length}
	}
	return row.Type{Kind: row.Text, Precision: length, Collation: collation}
}

// encode appends text in the character set, with a question mark for each character that it lacks.
func (c *collation) encode(dst, text []byte) []byte {
	set := c.rules.Charset()
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		end := len(dst)
		dst = append(dst, "????"...)
		width := set.EncodeRune(dst[end:], r)
		if width <= 0 {
			dst[end], width = '?', 1
		}
		dst = dst[:end+width]
	}
	return dst
}

// decode appends stored bytes as we hold them. It is not ok if they are not of the character set.
func (c *collation) decode(dst, stored []byte) ([]byte, bool) {
	if c.name == binaryCollation {
		return append(dst, stored...), true
	}
	set := c.rules.Charset()
	for len(stored) > 0 {
		r, size, ok := set.DecodeRune(stored)
		if !ok || r == 0 && stored[0] != 0 {
			return dst, false
		}
		dst, stored = utf8.AppendRune(dst, r), stored[size:]
	}
	return dst, true
}

// restrict appends text with a question mark for each character that the character set lacks.
func (c *collation) restrict(dst, text []byte) []byte {
	c.encoded = c.encode(c.encoded[:0], text)
	dst, _ = c.decode(dst, c.encoded)
	return dst
}

func (c *collation) appendWeights(dst, text []byte) []byte {
	if c.bytewise {
		return append(dst, text...)
	}
	if weights, ok := c.ascii.append(dst, text); ok {
		return weights
	}
	if !charset.IsUnicode(c.rules.Charset()) {
		c.encoded = c.encode(c.encoded[:0], text)
		text = c.encoded
	}
	return c.rules.WeightString(dst, text, 0)
}

// appendKey appends bytes that are equal exactly where the strings are. Padding is trimmed from
// the weights, not the text, since other characters can weigh what a space does.
func (c *collation) appendKey(dst, text []byte) []byte {
	start := len(dst)
	dst = c.appendWeights(dst, text)
	for len(c.space) > 0 && bytes.HasSuffix(dst[start:], c.space) {
		dst = dst[:len(dst)-len(c.space)]
	}
	return dst
}

// compareKeys orders two results of appendKey.
func (c *collation) compareKeys(a, b []byte) int {
	if len(c.space) == 0 {
		return bytes.Compare(a, b)
	}
	shared := min(len(a), len(b))
	if order := bytes.Compare(a[:shared], b[:shared]); order != 0 || len(a) == len(b) {
		return order
	}
	rest, sign := a[shared:], 1
	if len(rest) == 0 {
		rest, sign = b[shared:], -1
	}
	for bytes.HasPrefix(rest, c.space) {
		rest = rest[len(c.space):]
	}
	return sign * bytes.Compare(rest, c.space)
}
