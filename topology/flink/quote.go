package flink

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

const commentWidth = 116

// quote returns a string literal of one line, in which nothing looks like a variable.
func quote(text string) string {
	text = strings.ReplaceAll(text, "'", "''")
	if !strings.ContainsFunc(text, needsEscape) {
		return "'" + text + "'"
	}
	var escaped strings.Builder
	for _, r := range text {
		if needsEscape(r) || r == '\\' {
			fmt.Fprintf(&escaped, `\%04X`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return "U&'" + escaped.String() + "'"
}

func needsEscape(r rune) bool { return r == '$' || unicode.IsControl(r) }

// name returns an identifier. Flink's cannot hold a line's end, which only an expression's text would have.
func name(text string) string {
	return "`" + strings.ReplaceAll(oneLine(text), "`", "``") + "`"
}

func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func names(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = name(text)
	}
	return strings.Join(quoted, ", ")
}

func comment(text string) string {
	lines := []string{"--"}
	for word := range strings.FieldsSeq(oneLine(text)) {
		if len(lines[len(lines)-1])+len(word) >= commentWidth {
			lines = append(lines, "--  ")
		}
		lines[len(lines)-1] += " " + word
	}
	return strings.Join(lines, "\n") + "\n"
}

func indent(sql string) string { return "  " + strings.ReplaceAll(sql, "\n", "\n  ") }

func parenthesized(sql string) string { return "(\n" + indent(sql) + "\n)" }

// exactly returns a Java pattern for just these names. It has no comma, at which Flink CDC would split it.
func exactly(texts ...string) string {
	patterns := make([]string, len(texts))
	for i, text := range texts {
		for _, r := range text {
			if r < unicode.MaxASCII && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) {
				patterns[i] += fmt.Sprintf(`\x%02x`, r)
			} else {
				patterns[i] += string(r)
			}
		}
	}
	if len(patterns) == 1 {
		return patterns[0]
	}
	return "(" + strings.Join(patterns, "|") + ")"
}

const (
	day = 24 * time.Hour
	// maxInterval is the first that Flink's literals cannot spell.
	maxInterval = 1000 * day
)

func interval(d time.Duration) string {
	for _, unit := range []struct {
		name   string
		length time.Duration
	}{{"DAY", day}, {"HOUR", time.Hour}, {"MINUTE", time.Minute}, {"SECOND", time.Second}} {
		if d%unit.length == 0 && d/unit.length < 100 {
			return fmt.Sprintf("INTERVAL '%d' %s", d/unit.length, unit.name)
		}
	}
	return fmt.Sprintf("INTERVAL '%d %s' DAY(3) TO SECOND(3)", d/day, time.Time{}.Add(d%day).Format("15:04:05.000"))
}

// options is a WITH clause, each line quoted already.
type options []string

// add leaves out an empty value.
func (o *options) add(key, value string) {
	if value != "" {
		o.addQuoted(key, quote(value))
	}
}

func (o *options) addQuoted(key, literal string) { *o = append(*o, quote(key)+" = "+literal) }

func (o options) String() string { return "WITH " + parenthesized(strings.Join(o, ",\n")) }

func temporaryTable(table string, parts []string, with options) string {
	return "CREATE TEMPORARY TABLE " + name(table) + " " + parenthesized(strings.Join(parts, ",\n")) + " " + with.String()
}

func temporaryView(view, query string) string {
	return "CREATE TEMPORARY VIEW " + name(view) + " AS\n" + query
}

func primaryKey(columns []string) string { return "PRIMARY KEY (" + names(columns) + ") NOT ENFORCED" }
