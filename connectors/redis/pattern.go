package redis

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	"millrace/internal/row"
)

// pattern returns a regular expression for the template's keys, given one for each placeholder's values.
func (t Template) pattern(values func(placeholder int) string) string { return t.capturing(-1, values) }

// capturing is pattern, with one placeholder as its only group.
func (t Template) capturing(captured int, values func(placeholder int) string) string {
	pattern := regexp.QuoteMeta(t.literals[0])
	for i, literal := range t.literals[1:] {
		group := "(?:"
		if i == captured {
			group = "("
		}
		pattern += group + nullInKey + "|" + values(i) + ")" + regexp.QuoteMeta(literal)
	}
	return pattern
}

func (t Template) textPattern() string {
	var raw, encoded string
	for _, delimiter := range t.delimiters() {
		raw += fmt.Sprintf(`\x{%x}`, delimiter)
		encoded += "|" + string(appendPercents(nil, []byte(string(delimiter))))
	}
	return "(?:[^" + raw + "]" + encoded + ")*"
}

// printedPattern matches what row.AppendText prints for a number or a time.
func printedPattern(t *row.Type) string {
	const date, minutes = `\d{4}-\d\d-\d\d`, `:\d\d:\d\d`
	sign, whole, fraction := "-?", `(?:0|[1-9]\d*)`, ""
	if t.Unsigned {
		sign = ""
	}
	if t.ZeroFill > 0 {
		whole = `\d+`
	}
	if t.Scale > 0 {
		fraction = `\.` + strings.Repeat(`\d`, t.Scale)
	}
	switch t.Kind {
	case row.Year:
		return `\d{4}`
	case row.Date:
		return date
	case row.Datetime, row.Timestamp:
		return date + ` \d\d` + minutes + fraction
	case row.Time:
		return `-?\d\d+` + minutes + fraction
	case row.Double:
		return sign + whole + `(?:\.\d+)?(?:e-?\d+)?`
	default:
		return sign + whole + fraction
	}
}

// intersects reports whether some string matches the whole of two patterns, by walking their
// automata side by side. A pattern too large to compile counts as matching.
func intersects(first, second string) bool {
	a, errA := compile(first)
	b, errB := compile(second)
	if errA != nil || errB != nil {
		return true
	}
	type pair struct{ a, b uint32 }
	seen := map[pair]bool{}
	for open := []pair{{uint32(a.Start), uint32(b.Start)}}; len(open) > 0; {
		at := open[len(open)-1]
		open = open[:len(open)-1]
		if seen[at] {
			continue
		}
		seen[at] = true
		x, y := &a.Inst[at.a], &b.Inst[at.b]
		for _, next := range freeMoves(x) {
			open = append(open, pair{next, at.b})
		}
		for _, next := range freeMoves(y) {
			open = append(open, pair{at.a, next})
		}
		if x.Op == syntax.InstMatch && y.Op == syntax.InstMatch {
			return true
		}
		if takesLowEnd(x, y) || takesLowEnd(y, x) {
			open = append(open, pair{x.Out, y.Out})
		}
	}
	return false
}

func compile(pattern string) (*syntax.Prog, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	return syntax.Compile(parsed.Simplify())
}

// freeMoves lists where an instruction leads without reading a character.
func freeMoves(inst *syntax.Inst) []uint32 {
	switch inst.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		return []uint32{inst.Out, inst.Arg}
	case syntax.InstNop, syntax.InstCapture:
		return []uint32{inst.Out}
	default:
		return nil
	}
}

// takesLowEnd reports whether x reads the low end of one of y's ranges. Of two ranges that
// meet, one holds the other's low end.
func takesLowEnd(x, y *syntax.Inst) bool {
	for i := 0; i < len(y.Rune); i += 2 {
		if x.MatchRune(y.Rune[i]) {
			return true
		}
	}
	return false
}
