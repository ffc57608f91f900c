package rollup

import (
	"encoding/hex"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"millrace/internal/expr"
	"millrace/internal/row"
)

const (
	maxFilters      = 1000
	maxPatternBytes = 64 << 10
)

// keyer gives bytes that are the same for two rows of values exactly where GROUP BY calls those equal.
type keyer func(dst []byte, fields [][]byte) ([]byte, error)

func newKeyer(types ...row.Type) (keyer, error) {
	keys := make([]*expr.Expr, len(types))
	for i, t := range types {
		t.Nullable = true
		var err error
		if keys[i], err = expr.GroupKey(expr.Column(i, t)); err != nil {
			return nil, err
		}
	}
	return expr.CompileRow(keys), nil
}

// dimension is one as a question sees it.
type dimension struct {
	row.Column
	zone *time.Location
	key  keyer
	// A value must be one of wanted, unless that is nil, and none of unwanted. Both are by key.
	wanted, unwanted map[string]bool
	patterns         []pattern
}

type pattern struct {
	*regexp.Regexp
	negated bool
}

var filterPattern = regexp.MustCompile(`(?s)^\s*(\w+)(?:(!?[=~])(.*)|(?i: is (not )?null)\s*)$`)

// filtered returns the report's dimensions under some filters.
func (r *Report) filtered(filters []string) (dimensions []*dimension, err error) {
	if len(filters) > maxFilters {
		return nil, mistakef("a question has at most %d filters; group by the dimension instead", maxFilters)
	}
	for _, column := range r.Dimensions {
		d := &dimension{Column: column, zone: r.Zone}
		if d.key, err = newKeyer(column.Type); err != nil {
			return nil, err
		}
		dimensions = append(dimensions, d)
	}
	for _, filter := range filters {
		parts := filterPattern.FindStringSubmatch(filter)
		if parts == nil {
			return nil, mistakef("%.80q is no filter; write dimension=value, dimension!=value, dimension~regexp, or dimension is null", filter)
		}
		at, err := find("dimension", parts[1], r.dimensionNames())
		if err == nil {
			err = dimensions[at].narrow(parts[2], parts[3], strings.HasPrefix(parts[2], "!") || parts[4] != "")
		}
		if err != nil {
			return nil, err
		}
	}
	return dimensions, nil
}

// CheckFilter says why a filter could not be used.
func (r *Report) CheckFilter(filter string) error {
	_, err := r.filtered([]string{filter})
	return err
}

// narrow takes a value or a pattern, or with no operator NULL.
func (d *dimension) narrow(operator, text string, negated bool) (err error) {
	var field []byte
	switch strings.TrimPrefix(operator, "!") {
	case "~":
		return d.narrowByPattern(text, negated)
	case "=":
		if field, err = d.parse(text); err != nil {
			return mistakef("the dimension %s is %s: %v", d.Name, d.Type, err)
		}
	}
	key, err := d.key(nil, [][]byte{field})
	values := &d.wanted
	if negated {
		values = &d.unwanted
	}
	if *values == nil {
		*values = map[string]bool{}
	}
	(*values)[string(key)] = true
	return err
}

func (d *dimension) narrowByPattern(text string, negated bool) error {
	if len(text) > maxPatternBytes {
		return mistakef("a regexp has at most %d KiB", maxPatternBytes>>10)
	}
	flags := "(?s)"
	if strings.HasSuffix(d.Type.Collation, "_ci") {
		// Otherwise it would take a part of a group.
		flags = "(?si)"
	}
	// By itself first, so that it cannot close the group around it.
	compiled, err := regexp.Compile(text)
	if err == nil {
		compiled, err = regexp.Compile(flags + "^(?:" + text + ")$")
	}
	if err != nil {
		return mistakef("the filter on %s: %.200v", d.Name, err)
	}
	d.patterns = append(d.patterns, pattern{compiled, negated})
	return nil
}

func (d *dimension) parse(text string) ([]byte, error) {
	digits, prefixed := strings.CutPrefix(text, "0x")
	if decoded, err := hex.DecodeString(digits); d.Type.Kind == row.Bytes && prefixed && err == nil && !utf8.Valid(decoded) {
		return decoded, nil
	}
	if d.Type.Kind == row.Text || d.Type.Kind == row.Bytes {
		// One that is too long for the column is no mistake, and finds nothing.
		return []byte(strings.ToValidUTF8(text, "\uFFFD")), nil
	}
	packed, err := row.AppendParsed(nil, &d.Type, []byte(text), d.zone)
	if err != nil {
		return nil, err
	}
	field, _ := row.Next(packed)
	return field, nil
}

// show spells a value as parse reads it, or returns nil for NULL.
func (d *dimension) show(field []byte) *string {
	if field == nil {
		return nil
	}
	text := row.AppendText(nil, &d.Type, field, d.zone)
	if !utf8.Valid(text) {
		return new("0x" + hex.EncodeToString(text))
	}
	return new(string(text))
}

// admits is given a value and its key. To a pattern, NULL is the empty text.
func (d *dimension) admits(field, key []byte) bool {
	if d.wanted != nil && !d.wanted[string(key)] || d.unwanted[string(key)] {
		return false
	}
	for _, p := range d.patterns {
		text := ""
		if field != nil {
			text = *d.show(field)
		}
		if p.MatchString(text) == p.negated {
			return false
		}
	}
	return true
}
