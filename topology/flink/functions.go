package flink

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"vitess.io/vitess/go/vt/sqlparser"

	"millrace/internal/row"
)

// call is a function's arguments, as written and as translated.
type call struct {
	nodes []sqlparser.Expr
	args  []value
}

// translation says how Flink computes a function.
type translation struct {
	// takes is the class of the first argument, or opaque if spell looks at that itself.
	takes class
	// spell returns nothing for arguments with which the two differ, and needs then says which will do.
	spell   func(call) string
	needs   string
	differs difference
}

var classNames = map[class]string{number: "a number", text: "text", moment: "a date"}

var functions = map[string]translation{
	"abs":   {takes: number, spell: same("ABS")},
	"ceil":  {takes: number, spell: same("CEIL")},
	"floor": {takes: number, spell: same("FLOOR")},
	"sign":  {takes: number, spell: same("SIGN")},
	"round": {spell: round, needs: "an integer or a decimal, and a constant number of digits that is not negative"},

	"concat":      {spell: concatenate("CONCAT"), needs: "text, integers, decimals or dates"},
	"concat_ws":   {spell: concatenate("CONCAT_WS"), needs: "text, integers, decimals or dates"},
	"char_length": {takes: text, spell: same("CHAR_LENGTH")},
	"upper":       {takes: text, spell: same("UPPER"), differs: letterCase},
	"lower":       {takes: text, spell: same("LOWER"), differs: letterCase},
	"trim":        {takes: text, spell: trim("BOTH"), needs: "text, and nothing but spaces to remove"},
	"ltrim":       {takes: text, spell: trim("LEADING"), needs: "text, and nothing but spaces to remove"},
	"rtrim":       {takes: text, spell: trim("TRAILING"), needs: "text, and nothing but spaces to remove"},
	"replace":     {takes: text, spell: replace, needs: "text, and a constant to look for that is not empty"},
	"substring":   {takes: text, spell: substring, needs: "text, a constant position from 1, and a constant length"},
	"left":        {takes: text, spell: left, needs: "text and a constant length"},

	"year": datePart("YEAR"), "quarter": datePart("QUARTER"), "month": datePart("MONTH"), "day": datePart("DAYOFMONTH"),
	"dayofweek": datePart("DAYOFWEEK"), "dayofyear": datePart("DAYOFYEAR"),
	"hour": datePart("HOUR"), "minute": datePart("MINUTE"), "second": datePart("SECOND"),
	"date":        {takes: moment, spell: func(c call) string { return c.args[0].wallClock().sql }},
	"datediff":    {takes: moment, spell: dateDifference, needs: "two dates"},
	"date_format": {takes: moment, spell: dateFormat, needs: "a date, and a constant format of %Y, %m, %d, %H, %i, %s, %T, digits and punctuation"},
}

var synonyms = map[string]string{
	"ceiling": "ceil", "character_length": "char_length", "ucase": "upper", "lcase": "lower", "dayofmonth": "day", "ifnull": "coalesce",
	"substr": "substring", "mid": "substring",
}

func (b *block) function(node sqlparser.Expr) value {
	var nodes []sqlparser.Expr
	word := strings.ToLower(b.wordOf(node))
	function := word
	switch n := node.(type) {
	case *sqlparser.FuncExpr:
		nodes = n.Exprs
	case *sqlparser.SubstrExpr:
		nodes = []sqlparser.Expr{n.Name, n.From, n.To}
	case *sqlparser.TrimFuncExpr:
		if nodes = []sqlparser.Expr{n.StringArg, n.TrimArg}; n.Type == sqlparser.LeadingTrimType {
			function = "ltrim"
		} else if n.Type == sqlparser.TrailingTrimType {
			function = "rtrim"
		}
	default:
		return b.untranslated(word)
	}
	if known, is := synonyms[function]; is {
		function = known
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n sqlparser.Expr) bool { return n == nil })
	switch function {
	case "mod":
		return b.arithmetic(node, "%", nodes[0], nodes[1])
	case "if":
		return b.branches(node, word, nil, []*sqlparser.When{{Cond: nodes[0], Val: nodes[1]}}, nodes[2])
	case "nullif":
		return b.branches(node, word, nodes[0], []*sqlparser.When{{Cond: nodes[1], Val: &sqlparser.NullVal{}}}, nodes[0])
	case "coalesce", "greatest", "least":
		chosen := b.choice(node, word, nodes, func(options []string) string {
			return strings.ToUpper(function) + "(" + strings.Join(options, ", ") + ")"
		})
		if function != "coalesce" {
			b.equates(word, chosen)
		}
		return chosen
	}
	return b.listed(node, word, functions[function], nodes)
}

func (b *block) listed(node sqlparser.Expr, word string, how translation, nodes []sqlparser.Expr) value {
	if how.spell == nil {
		return b.untranslated(word)
	}
	args, ok := b.values(nodes...)
	if !ok {
		return value{}
	}
	sql := ""
	if how.takes == opaque || args[0].class() == how.takes {
		sql = how.spell(call{nodes, args})
	}
	if sql == "" {
		if how.needs == "" {
			how.needs = classNames[how.takes]
		}
		return b.refuse(word, "%s means something else in Flink with these arguments; give it %s", strings.ToUpper(word), how.needs)
	}
	if how.differs != "" {
		b.note(how.differs)
	}
	return b.typed(node, word, func(t row.Type) value { return cast(sql, t) })
}

// countOf reads a constant that is a whole number, from 0 up to what Flink takes as a length.
func countOf(node sqlparser.Expr) (int, bool) {
	literal, ok := node.(*sqlparser.Literal)
	if !ok || literal.Type != sqlparser.IntVal {
		return 0, false
	}
	count, err := strconv.ParseUint(literal.Val, 10, 24)
	return int(count), err == nil
}

func allCounts(nodes []sqlparser.Expr) bool {
	return !slices.ContainsFunc(nodes, func(node sqlparser.Expr) bool {
		_, is := countOf(node)
		return !is
	})
}

func same(function string) func(call) string {
	return func(c call) string {
		list := make([]string, len(c.args))
		for i, arg := range c.args {
			list[i] = arg.sql
		}
		return function + "(" + strings.Join(list, ", ") + ")"
	}
}

func round(c call) string {
	if !isExact(c.args[0].typ) || !allCounts(c.nodes[1:]) {
		return ""
	}
	if len(c.args) == 1 {
		return "ROUND(" + c.args[0].sql + ", 0)"
	}
	return same("ROUND")(c)
}

func concatenate(function string) func(call) string {
	return func(c call) string {
		for i, arg := range c.args {
			if arg.class() != null && !printsAlike(arg.typ) {
				return ""
			}
			c.args[i] = arg.as(textType)
		}
		return same(function)(c)
	}
}

func trim(side string) func(call) string {
	return func(c call) string {
		if len(c.args) > 1 {
			return ""
		}
		return fmt.Sprintf("TRIM(%s ' ' FROM %s)", side, c.args[0].sql)
	}
}

func replace(c call) string {
	if sought, _ := stringOf(c.nodes[1]); sought == "" || c.args[2].class() != text {
		return ""
	}
	return same("REPLACE")(c)
}

func substring(c call) string {
	if position, _ := countOf(c.nodes[1]); position == 0 || !allCounts(c.nodes[1:]) {
		return ""
	}
	return same("SUBSTRING")(c)
}

func left(c call) string {
	if !allCounts(c.nodes[1:]) {
		return ""
	}
	return "SUBSTRING(" + c.args[0].sql + ", 1, " + c.args[1].sql + ")"
}

func dateDifference(c call) string {
	if c.args[1].class() != moment {
		return ""
	}
	return "TIMESTAMPDIFF(DAY, " + dateOf(c.args[1]) + ", " + dateOf(c.args[0]) + ")"
}
